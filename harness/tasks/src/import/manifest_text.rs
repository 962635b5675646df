//! Formatting a manifest: a table for each task, mount and check, and every other value inline.

use serde_json::Value;
use toml_edit::Item;

pub(super) fn render(
    top_level_keys: &Value,
    tasks: &[Value],
) -> Result<String, toml_edit::ser::Error> {
    let mut manifest = top_level_keys.clone();
    manifest["task"] = tasks.into();
    let mut document = toml_edit::ser::to_document(&manifest)?;
    document.iter_mut().for_each(|(_, item)| expand(item));
    Ok(document.to_string())
}

/// Turns an inline table into a `[table]`, and a list of them into `[[tables]]`.
fn expand(item: &mut Item) {
    if let Ok(table) = item.clone().into_table() {
        *item = Item::Table(table);
    } else if let Ok(mut tables) = item.clone().into_array_of_tables() {
        for (key, nested) in tables.iter_mut().flat_map(|table| table.iter_mut()) {
            if matches!(key.get(), "mount" | "check" | "fallback") {
                expand(nested);
            }
        }
        *item = Item::ArrayOfTables(tables);
    }
}
