//! Reading the front matter of a `SKILL.md`.

use serde_json::{Map, Value};
use testbay_base::text::{Decoded, split_front_matter};
use unicode_normalization::UnicodeNormalization;

use super::context::{SourceFile, line_named_in};
use crate::skill_facts::{Fault, Field, FrontMatter};

type Keys = Map<String, Value>;

const ADD_IT: &str = "start the file with `---`, a `name:` and a `description:`, and another `---`";

/// A page about skills may be called `skill.md` too.
pub(super) fn is_skill(file: &SourceFile<'_>) -> bool {
    let is_in_other_case =
        file.path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"));
    file.path.ends_with("SKILL.md")
        || (is_in_other_case
            && file.text.starts_with("---")
            && file.text.contains("\nname:")
            && !is_command_or_page(file))
}

fn is_command_or_page(file: &SourceFile<'_>) -> bool {
    let folder = file.path.parent().unwrap_or(file.path);
    ["commands", "agents"].iter().any(|name| folder.ends_with(name))
        || file.place.skill.as_ref().is_some_and(|skill| skill.root != folder)
}

/// What keeps an agent from finding or decoding the file.
pub(super) fn file_faults(file: &SourceFile<'_>, decoded: &Decoded<'_>) -> Vec<Fault> {
    // On macOS, `SKILL.md` seems to exist in any case.
    let has_sibling = || {
        file.path
            .parent()
            .into_iter()
            .flat_map(std::path::Path::read_dir)
            .flatten()
            .flatten()
            .any(|entry| entry.file_name() == "SKILL.md")
    };
    let name = (!file.path.ends_with("SKILL.md") && !has_sibling()).then_some((
        "on Linux, no agent loads a skill whose file has this name",
        "rename it to `SKILL.md`",
    ));
    let encoding = match decoded.utf8_prefix {
        Some([]) => None,
        Some(_) => Some("Codex skips a skill that starts with a byte order mark"),
        None => Some("Codex skips a skill that is not in UTF-8"),
    };
    let faults = name
        .into_iter()
        .chain(encoding.map(|message| (message, "save it as UTF-8, without a byte order mark")));
    faults.map(|(message, help)| Fault { span: 0..0, message: message.to_owned(), help }).collect()
}

/// `None` for any other file.
pub(super) fn read(file: &SourceFile<'_>) -> Option<Result<FrontMatter, Fault>> {
    if !is_skill(file) {
        return None;
    }
    Some(parse(file.text).map(|(yaml, fields, tolerated)| {
        let folder =
            file.path.parent().filter(|folder| file.place.checkout.as_deref() != Some(folder));
        let field = |key: &str| Field {
            span: line_of_key(&file.text[..yaml], key),
            is_present: fields.contains_key(key),
            is_cut_short: file.text[line_of_key(&file.text[..yaml], key)]
                .split_once(" #")
                .is_some_and(|(before, after)| {
                    !after.starts_with(' ')
                        && fields
                            .get(key)
                            .and_then(Value::as_str)
                            .is_some_and(|value| before.trim_end().ends_with(value))
                }),
            text: fields.get(key).and_then(as_text),
        };
        FrontMatter {
            name: field("name"),
            description: field("description"),
            compatibility: field("compatibility"),
            odd_metadata: fields
                .get("metadata")
                .filter(|value| !value.is_object() && !value.is_null())
                .map(|_| field("metadata").span),
            tolerated,
            folder: folder
                .and_then(|folder| Some(folder.file_name()?.to_string_lossy().nfkc().collect())),
        }
    }))
}

/// Gives where the YAML ends, its keys, and a fault that agents forgive.
fn parse(text: &str) -> Result<(usize, Keys, Option<Fault>), Fault> {
    let first = text.split_inclusive('\n').next().unwrap_or_default();
    let fault = |message: &str, help| Fault {
        span: 0..first.trim_end().len(),
        message: message.to_owned(),
        help,
    };
    if first.trim_end() != "---" {
        let is_late =
            text.trim_start().starts_with("---\n") || text.trim_start().starts_with("---\r");
        return Err(if is_late {
            fault("the front matter is not on the first line", "remove the blanks before it")
        } else {
            fault("the skill has no front matter", ADD_IT)
        });
    }
    let (yaml, _) = split_front_matter(text)
        .ok_or_else(|| fault("the front matter is never closed", "end it with a line of `---`"))?;
    let end = first.len() + yaml.len();
    let read = |yaml: &str| {
        serde_saphyr::from_str_with_options::<Value>(
            yaml,
            serde_saphyr::options! { strict_booleans: true, with_snippet: false },
        )
    };
    match read(yaml) {
        Ok(Value::Object(fields)) => Ok((end, fields, None)),
        Ok(_) => Err(fault("the front matter has no keys", ADD_IT)),
        Err(error) => {
            let error = error.to_string();
            let reason = error.lines().next().unwrap_or_default();
            let fault = Fault {
                span: line_named_in(reason, &text[..end], 1),
                message: format!(
                    "the front matter is not valid YAML: {:.200}",
                    reason.split(" at line").next().unwrap_or(reason)
                ),
                help: "put a value in quotes if it has `: ` or ` #` in it, or starts with a sign such as `[`, `*` or `@`",
            };
            match read(&String::from_iter(yaml.lines().map(with_prose_quoted))) {
                Ok(Value::Object(fields)) => Ok((end, fields, Some(fault))),
                _ => Err(fault),
            }
        }
    }
}

/// The line with its value in quotes, if that starts as prose and has a `: ` in it.
fn with_prose_quoted(line: &str) -> String {
    let is_prose = |(key, value): &(&str, &str)| {
        !key.contains(' ') && value.starts_with(char::is_alphanumeric) && value.contains(": ")
    };
    line.split_once(": ")
        .filter(is_prose)
        .map_or(format!("{line}\n"), |(key, value)| format!("{key}: {}\n", Value::from(value)))
}

/// The specification's validator reads every scalar as text.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Null => Some(String::new()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

fn line_of_key(yaml: &str, key: &str) -> std::ops::Range<usize> {
    let start = yaml.find(&format!("\n{key}:")).map_or(0, |newline| newline + 1);
    start..start + yaml[start..].lines().next().unwrap_or_default().len()
}
