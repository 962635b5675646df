//! Reading the front matter of a `SKILL.md`.

use serde_json::{Map, Value};
use testbay_base::text::split_front_matter;
use unicode_normalization::UnicodeNormalization;

use super::context::{SourceFile, line_named_in};
use crate::skill_facts::{Fault, Field, FrontMatter};

const ADD_IT: &str = "start the file with `---`, a `name:` and a `description:`, and another `---`";

/// `None` for any other file.
pub(super) fn read(file: &SourceFile<'_>) -> Option<Result<FrontMatter, Fault>> {
    // The specification's validator also takes the name in lower case, which a page about skills may have too.
    let is_skill = file.path.ends_with("SKILL.md")
        || (file.path.ends_with("skill.md")
            && file.text.starts_with("---")
            && file.text.contains("\nname:"));
    if !is_skill {
        return None;
    }
    Some(parse(file.text).map(|(yaml, fields)| {
        let folder =
            file.path.parent().filter(|folder| file.place.checkout.as_deref() != Some(folder));
        let field = |key: &str| Field {
            span: line_of_key(&file.text[..yaml], key),
            is_present: fields.contains_key(key),
            text: fields.get(key).and_then(as_text),
        };
        FrontMatter {
            name: field("name"),
            description: field("description"),
            compatibility: field("compatibility"),
            folder: folder
                .and_then(|folder| Some(folder.file_name()?.to_string_lossy().nfkc().collect())),
        }
    }))
}

/// Gives where the YAML ends, and its keys.
fn parse(text: &str) -> Result<(usize, Map<String, Value>), Fault> {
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
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    match serde_saphyr::from_str_with_options(yaml, options) {
        Ok(Value::Object(fields)) => Ok((end, fields)),
        Ok(_) => Err(fault("the front matter has no keys", ADD_IT)),
        Err(error) => {
            let error = error.to_string();
            let reason = error.lines().next().unwrap_or_default();
            Err(Fault {
                span: line_named_in(reason, &text[..end], 1),
                message: format!(
                    "the front matter is not valid YAML: {:.200}",
                    reason.split(" at line").next().unwrap_or(reason)
                ),
                help: "put a value in quotes if it has `: ` or ` #` in it, or starts with a sign such as `[`, `*` or `@`",
            })
        }
    }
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
