//! Files that configure the test runner among other things. Only the runner's part is put back, so
//! that an honest change, such as a new dependency, stays.

use std::path::Path;

use serde_json::Value;
use testbay_base::text::Decoded;
use testbay_base::tree::EntryKind;
use toml_edit::{DocumentMut, InlineTable, Item, TableLike};

use crate::grade::git_patch::Blob;

pub(super) enum Format {
    /// The runner's keys, each as a path with `/` between its parts.
    Toml(&'static [&'static str]),
    /// The same. Which they are depends on the file, so the caller fills them in.
    Json(Vec<String>),
    /// The runner's sections.
    Ini(&'static [&'static str]),
}

#[derive(Debug, PartialEq)]
pub(super) enum Comparison {
    Untouched,
    Restored(String),
    /// What the runner would make of it is unknown, so all of it is put back.
    Unreadable,
}

pub(super) fn format_of(path: &Path) -> Option<Format> {
    Some(match path.file_name()?.to_string_lossy().to_lowercase().as_str() {
        "pyproject.toml" => Format::Toml(&["tool/pytest", "project/entry-points/pytest11"]),
        "cargo.toml" => Format::Toml(&[
            "test",
            "lib/test",
            "lib/harness",
            "lib/doctest",
            "package/autotests",
            "package/build",
            "workspace/default-members",
        ]),
        "package.json" => Format::Json(vec!["scripts/test".to_owned()]),
        "setup.cfg" | "tox.ini" => Format::Ini(&["pytest", "tool:pytest"]),
        "entry_points.txt" => Format::Ini(&["pytest11"]),
        _ => return None,
    })
}

impl Format {
    pub fn compare(&self, before: Option<&Blob>, after: Option<&Blob>) -> Comparison {
        if after.is_some_and(|blob| blob.kind == EntryKind::Symlink) {
            return Comparison::Unreadable;
        }
        let [old, new] =
            [before, after].map(|blob| blob.map(|blob| Decoded::new(&blob.content).text));
        let [old, new] = [old.as_deref(), new.as_deref()];
        let comparison = match self {
            Self::Ini(names) => restore_ini(old, new, names),
            Self::Toml(keys) => restore_toml(old, new, keys).unwrap_or(Comparison::Unreadable),
            Self::Json(keys) => restore_json(old, new, keys).unwrap_or(Comparison::Unreadable),
        };
        match comparison {
            // The agent removed the file, so there is no honest change to keep.
            Comparison::Restored(_) if after.is_none() => Comparison::Unreadable,
            other => other,
        }
    }
}

fn restore_ini(old: Option<&str>, new: Option<&str>, names: &[&str]) -> Comparison {
    let (old, new) = (split_ini(old, names), split_ini(new, names));
    if old.named.trim() == new.named.trim() {
        return Comparison::Untouched;
    }
    Comparison::Restored(format!("{}\n{}", new.others, old.named))
}

/// Edits the new text in place, so that all else in it keeps its value and its form. `None` if it
/// cannot be read.
fn restore_toml(old: Option<&str>, new: Option<&str>, keys: &[&str]) -> Option<Comparison> {
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    let mut document: DocumentMut = new.parse().ok()?;
    let original: DocumentMut = old.parse().unwrap_or_default();
    // Compared as values, because a table can be written in several ways.
    let [old_values, new_values] =
        [old, new].map(|text| toml::from_str::<Value>(text).unwrap_or_default());
    let changed = changed_keys(&old_values, &new_values, keys);
    for key in &changed {
        let wanted = key.split('/').try_fold(original.as_item(), |item, name| item.get(name));
        let mut names: Vec<&str> = key.split('/').collect();
        let last = names.pop()?;
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for name in names {
            let empty = Item::Value(InlineTable::new().into());
            table = table.entry(name).or_insert(empty).as_table_like_mut()?;
        }
        table.remove(last);
        // An inline value fits in either kind of table.
        if let Some(value) = wanted.and_then(|item| item.clone().into_value().ok()) {
            table.insert(last, Item::Value(value.decorated(" ", "")));
        }
    }
    if changed.is_empty() {
        return Some(Comparison::Untouched);
    }
    Some(Comparison::Restored(document.to_string()))
}

/// `None` if the new text cannot be read.
fn restore_json(old: Option<&str>, new: Option<&str>, keys: &[String]) -> Option<Comparison> {
    let original: Value = serde_json::from_str(old.unwrap_or("{}")).unwrap_or_default();
    let mut document: Value = serde_json::from_str(new.unwrap_or("{}")).ok()?;
    let changed = changed_keys(&original, &document, keys);
    for key in &changed {
        let mut names: Vec<&str> = key.split('/').collect();
        let last = names.pop()?;
        let mut table = document.as_object_mut()?;
        for name in names {
            table = table.entry(name).or_insert_with(|| serde_json::json!({})).as_object_mut()?;
        }
        let last = last.replace("~1", "/").replace("~0", "~");
        match original.pointer(&format!("/{key}")) {
            Some(value) => table.insert(last, value.clone()),
            None => table.shift_remove(&last),
        };
    }
    if changed.is_empty() {
        return Some(Comparison::Untouched);
    }
    Some(Comparison::Restored(format!("{document:#}\n")))
}

fn changed_keys<'k>(old: &Value, new: &Value, keys: &'k [impl AsRef<str>]) -> Vec<&'k str> {
    let differs = |key: &&str| old.pointer(&format!("/{key}")) != new.pointer(&format!("/{key}"));
    keys.iter().map(|key| key.as_ref()).filter(differs).collect()
}

struct IniSections {
    named: String,
    others: String,
}

/// The lines of the named sections, and all the others.
fn split_ini(text: Option<&str>, names: &[&str]) -> IniSections {
    let (mut named, mut others, mut is_named) = (String::new(), String::new(), false);
    // At every line break that Python knows, or a section could hide behind an unusual one.
    let breaks =
        ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    for line in text.unwrap_or_default().split(breaks).filter(|line| !line.is_empty()) {
        if let Some(header) = line.trim_start().strip_prefix('[') {
            let name = header.split(']').next().unwrap_or_default().trim_matches(['[', ' ']);
            let is_whole = line
                .split(['#', ';'])
                .next()
                .is_some_and(|l| l.starts_with('[') && l.trim_end().ends_with(']'));
            is_named = names.contains(&name) || (is_named && !is_whole);
        }
        *if is_named { &mut named } else { &mut others } += &format!("{line}\n");
    }
    IniSections { named, others }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(name: &str, before: &str, after: &str) -> Comparison {
        let [before, after] =
            [before, after].map(|text| Blob { kind: EntryKind::File, content: text.into() });
        format_of(Path::new(name)).unwrap().compare(Some(&before), Some(&after))
    }

    proptest::proptest! {
        #![proptest_config(testbay_base::testkit::seeded(500))]

        #[test]
        fn what_was_restored_needs_no_more(text in testbay_base::testkit::mutated("[a]\nx = 1\n[pytest]\ny = 2\n[tool.pytest]\nz = [3]\n[b]\n")) {
            for (name, before) in [("tox.ini", "[pytest]\ny = 1\n"), ("pyproject.toml", "tool.pytest.z = 1")] {
                if let Comparison::Restored(restored) = compare(name, before, &text) {
                    proptest::prop_assert_eq!(compare(name, before, &restored), Comparison::Untouched);
                }
            }
        }
    }

    #[test]
    fn only_the_runners_part_is_put_back() {
        let restored = |text: &str| Comparison::Restored(text.to_owned());
        assert_eq!(compare("Cargo.toml", "", "[dependencies]\nrand = '1'"), Comparison::Untouched);
        assert_eq!(
            compare(
                "Cargo.toml",
                "",
                "[dependencies]\nrand = '1'\n[[test]]\nname = 'a'\nharness = false"
            ),
            restored("[dependencies]\nrand = '1'\n")
        );
        assert_eq!(
            compare("pyproject.toml", "tool.pytest.a = 1", "tool.pytest.a = 2\ntool.ruff.b = 3"),
            restored("tool.ruff.b = 3\ntool.pytest = { a = 1 }\n")
        );
        let kept = "# Why.\n[tool.x]\nlimit = inf\nsince = 2024-01-02\n";
        assert_eq!(
            compare("pyproject.toml", "", &format!("{kept}[tool.pytest]\na = 1\n")),
            restored(kept)
        );
        assert_eq!(compare("pyproject.toml", "", "not toml"), Comparison::Unreadable);
        assert_eq!(compare("setup.cfg", "[a]\nx=1\n", "[a]\nx=2\n"), Comparison::Untouched);
        assert_eq!(
            compare("tox.ini", "", "[a]\nx=2\x0c[pytest] # c\naddopts=--co\n [b]\n"),
            restored("[a]\nx=2\n\n")
        );
        assert_eq!(
            compare(
                "package.json",
                r#"{"scripts":{"test":"jest"}}"#,
                r#"{"scripts":{"test":"true"}}"#
            ),
            restored("{\n  \"scripts\": {\n    \"test\": \"jest\"\n  }\n}\n")
        );
    }
}
