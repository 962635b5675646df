//! The library's modules depend in one direction, as the table in docs/architecture.md says.

use std::path::Path;

use crate::support::repository;

fn sources(path: &Path) -> Vec<String> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path)
            .ok()
            .filter(|_| path.extension().is_some_and(|e| e == "rs"))
            .into_iter()
            .collect(),
    }
}

#[test]
fn each_module_uses_only_the_rows_above_it() {
    let page = std::fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let table =
        page.split("## The library").nth(1).unwrap().lines().filter(|line| line.starts_with("| `"));
    let rows: Vec<Vec<&str>> = table
        .map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect())
        .collect();
    let row_of = |module: &str| {
        rows.iter()
            .position(|row| row.contains(&module))
            .unwrap_or_else(|| panic!("{module} is not in the table"))
    };

    for entry in std::fs::read_dir(repository().join("harness/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        for source in sources(&path).iter().filter(|_| !matches!(module, "lib" | "testkit")) {
            // A re-export keeps a released path working, and is no dependency.
            let source = source.replace("pub use crate::", "");
            let used = source
                .split("crate::")
                .skip(1)
                .map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap());
            for used in used.filter(|used| *used != module && *used != "testkit") {
                assert!(row_of(used) < row_of(module), "`{module}` must not use `{used}`");
            }
        }
    }
}
