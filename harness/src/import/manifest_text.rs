//! Writing a manifest as a person would: a table for each task and check, and all else on one line.

use serde_json::Value;

pub(super) fn render(top: &Value, tasks: &[Value]) -> String {
    let mut text = String::new();
    for (name, keys) in top.as_object().into_iter().flatten() {
        text += &table(&format!("[{name}]"), keys);
    }
    for task in tasks {
        text += &table("[[task]]", task);
        for name in NESTED {
            text.extend(
                task[name]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|keys| table(&format!("[[task.{name}]]"), keys)),
            );
        }
    }
    format!("{}\n", text.trim_end())
}

const NESTED: [&str; 2] = ["mount", "check"];

fn table(header: &str, keys: &Value) -> String {
    let own =
        keys.as_object().into_iter().flatten().filter(|(key, _)| !NESTED.contains(&key.as_str()));
    let lines = own.filter_map(|(key, value)| {
        Some(format!("{key} = {}\n", toml::Value::try_from(value).ok()?))
    });
    format!("{header}\n{}\n", lines.collect::<String>())
}
