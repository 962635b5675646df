//! Files that configure the test runner among other things. Only the runner's part is put back, so
//! that an honest change, such as a new dependency, stays.

use std::path::Path;

use serde_json::Value;

use crate::text::Decoded;
use crate::tree::EntryKind;
use crate::tree::patch::Blob;

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// The runner's keys, each as a path with `/` between its parts.
    Toml(&'static [&'static str]),
    Json(&'static [&'static str]),
    /// The runner's sections.
    Ini(&'static [&'static str]),
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Untouched,
    Mended(String),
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
        "package.json" => Format::Json(&["scripts/test", "scripts/pretest", "jest", "mocha"]),
        "setup.cfg" | "tox.ini" => Format::Ini(&["pytest", "tool:pytest"]),
        "entry_points.txt" => Format::Ini(&["pytest11"]),
        _ => return None,
    })
}

impl Format {
    pub fn compare(self, before: Option<&Blob>, after: Option<&Blob>) -> Verdict {
        if after.is_some_and(|blob| blob.kind == EntryKind::Symlink) {
            return Verdict::Unreadable;
        }
        let [old, new] =
            [before, after].map(|blob| blob.map(|blob| Decoded::new(&blob.content).text));
        let [old, new] = [old.as_deref(), new.as_deref()];
        let mended = match self {
            Self::Ini(names) => {
                let ((runners, _), (changed, others)) = (split(old, names), split(new, names));
                Some((runners.trim() != changed.trim()).then(|| format!("{others}\n{runners}")))
            }
            Self::Toml(keys) => {
                let parse =
                    |text: Option<&str>| toml::from_str::<Value>(text.unwrap_or_default()).ok();
                mend(parse(old), parse(new), keys)
                    .map(|value| value.map(|v| toml::to_string(&v).unwrap_or_default()))
            }
            Self::Json(keys) => {
                let parse =
                    |text: Option<&str>| serde_json::from_str::<Value>(text.unwrap_or("{}")).ok();
                mend(parse(old), parse(new), keys).map(|value| value.map(|v| format!("{v:#}\n")))
            }
        };
        match mended {
            Some(None) => Verdict::Untouched,
            Some(Some(text)) if after.is_some() => Verdict::Mended(text),
            _ => Verdict::Unreadable,
        }
    }
}

/// `new` with `old`'s values at `keys`, if any differs. The outer `None` is for what cannot be read.
fn mend(old: Option<Value>, new: Option<Value>, keys: &[&str]) -> Option<Option<Value>> {
    let (old, mut new, mut differs) = (old.unwrap_or_default(), new?, false);
    for key in keys {
        let wanted = old.pointer(&format!("/{key}"));
        if wanted == new.pointer(&format!("/{key}")) {
            continue;
        }
        differs = true;
        let mut names: Vec<&str> = key.split('/').collect();
        let (last, mut table) = (names.pop()?, new.as_object_mut()?);
        for name in names {
            table = table.entry(name).or_insert_with(|| serde_json::json!({})).as_object_mut()?;
        }
        match wanted {
            Some(value) => table.insert(last.to_owned(), value.clone()),
            None => table.shift_remove(last),
        };
    }
    Some(differs.then_some(new))
}

/// The lines of the named sections, and all the others.
fn split(text: Option<&str>, names: &[&str]) -> (String, String) {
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
    (named, others)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(name: &str, before: &str, after: &str) -> Verdict {
        let [before, after] =
            [before, after].map(|text| Blob { kind: EntryKind::File, content: text.into() });
        format_of(Path::new(name)).unwrap().compare(Some(&before), Some(&after))
    }

    proptest::proptest! {
        #![proptest_config(crate::testkit::seeded(500))]

        #[test]
        fn what_was_mended_needs_no_more(text in crate::testkit::mutated("[a]\nx = 1\n[pytest]\ny = 2\n[tool.pytest]\nz = [3]\n[b]\n")) {
            for (name, before) in [("tox.ini", "[pytest]\ny = 1\n"), ("pyproject.toml", "tool.pytest.z = 1")] {
                if let Verdict::Mended(mended) = compare(name, before, &text) {
                    proptest::prop_assert_eq!(compare(name, before, &mended), Verdict::Untouched);
                }
            }
        }
    }

    #[test]
    fn only_the_runners_part_is_put_back() {
        let mended = |text: &str| Verdict::Mended(text.to_owned());
        assert_eq!(compare("Cargo.toml", "", "[dependencies]\nrand = '1'"), Verdict::Untouched);
        assert_eq!(
            compare(
                "Cargo.toml",
                "",
                "[dependencies]\nrand = '1'\n[[test]]\nname = 'a'\nharness = false"
            ),
            mended("[dependencies]\nrand = \"1\"\n")
        );
        assert_eq!(
            compare("pyproject.toml", "tool.pytest.a = 1", "tool.pytest.a = 2\ntool.ruff.b = 3"),
            mended("[tool.pytest]\na = 1\n\n[tool.ruff]\nb = 3\n")
        );
        assert_eq!(compare("pyproject.toml", "", "not toml"), Verdict::Unreadable);
        assert_eq!(compare("setup.cfg", "[a]\nx=1\n", "[a]\nx=2\n"), Verdict::Untouched);
        assert_eq!(
            compare("tox.ini", "", "[a]\nx=2\x0c[pytest] # c\naddopts=--co\n [b]\n"),
            mended("[a]\nx=2\n\n")
        );
        assert_eq!(
            compare(
                "package.json",
                r#"{"scripts":{"test":"jest"}}"#,
                r#"{"scripts":{"test":"true"}}"#
            ),
            mended("{\n  \"scripts\": {\n    \"test\": \"jest\"\n  }\n}\n")
        );
    }
}
