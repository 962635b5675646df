//! The lint's files import each other in one direction.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each module's code without comments, by its path, such as `shell/ast`.
fn modules() -> BTreeMap<PathBuf, String> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for entry in ignore::WalkBuilder::new(&source).standard_filters(false).build() {
        let file = entry.unwrap().into_path();
        let mut module = file.strip_prefix(&source).unwrap().with_extension("");
        if file.extension().is_none_or(|end| end != "rs") || module.starts_with("tests") {
            continue;
        }
        if module.ends_with("mod") || module.ends_with("lib") {
            module.pop();
        }
        let text = std::fs::read_to_string(&file).unwrap();
        let code: Vec<&str> = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
        modules.insert(module, code.join(" "));
    }
    modules
}

/// Every `a::b` path in `code`, with `a::{b, c}` expanded. Nested lists are not supported.
fn paths(code: &str) -> Vec<String> {
    let lists = code.split(';').filter_map(|statement| statement.split_once("::{"));
    let expanded = lists.flat_map(|(before, list)| {
        let prefix = before.rsplit(' ').next().unwrap();
        list.split([',', '}', ' '])
            .filter(|name| !name.is_empty())
            .map(move |name| format!("{prefix}::{name}"))
    });
    let words = code.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    let plain = words.filter(|word| word.contains("::") && !word.ends_with("::"));
    plain.map(str::to_owned).chain(expanded).collect()
}

/// `path`, as written in `module`, from the crate's root.
fn resolve(module: &Path, path: &str) -> PathBuf {
    let mut resolved = module.to_owned();
    for segment in path.split("::") {
        match segment {
            "crate" => resolved.clear(),
            "super" => drop(resolved.pop()),
            "self" => {}
            name => resolved.push(name),
        }
    }
    resolved
}

#[test]
fn there_is_no_import_cycle() {
    let modules = modules();
    let mut imports: BTreeMap<&Path, BTreeSet<&Path>> = BTreeMap::new();
    for (module, code) in &modules {
        let owners = paths(code).into_iter().filter_map(|path| {
            let item = resolve(module, &path);
            item.ancestors().find_map(|owner| Some(modules.get_key_value(owner)?.0.as_path()))
        });
        imports.insert(module, owners.filter(|owner| owner != module).collect());
    }
    assert!(imports[Path::new("source")].contains(Path::new("shell")));

    // A module that imports nothing, or that nothing imports, is on no cycle.
    while let Some(acyclic) = imports.keys().copied().find(|module| {
        imports[module].is_empty() || imports.values().all(|used| !used.contains(module))
    }) {
        imports.remove(acyclic);
        imports.values_mut().for_each(|used| used.retain(|module| *module != acyclic));
    }
    assert!(imports.is_empty(), "these modules import each other: {imports:#?}");
}
