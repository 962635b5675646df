//! One grader of a `claude plugin eval` case, as a check.

use serde_json::{Map, Value};
use testbay_base::path::WorkspacePath;

use super::Suite;
use super::fields::{self, Fields};
use super::plugin_eval::inside_case;
use crate::model::pattern::from_javascript;
use crate::model::{
    Absent, AnswerCheck, Check, CheckKind, FileCheck, Focus, JudgeCheck, Note, NoteKind, Pattern,
    ToolCall, ToolCheck,
};

/// `claude plugin eval` passes a grader on two votes of three.
const VOTES: u32 = 3;

pub(super) fn read(
    name: &str,
    keys: &Map<String, Value>,
    suite: &mut Suite,
) -> Result<Check, Note> {
    let fields = Fields::new(keys);
    fields.ignore(&["name"]);
    let required =
        |key: &'static str| fields.text(&[key])?.ok_or_else(|| format!("it has no `{key}`"));
    let judged = |focus, baseline| {
        Ok::<_, String>(CheckKind::Judge(JudgeCheck {
            assertions: vec![required("criteria")?],
            focus: Some(focus),
            baseline,
            votes: Some(VOTES),
        }))
    };
    let kind = match required("type")?.as_str() {
        "regex" => {
            CheckKind::Answer(regex(&required("pattern")?, &fields)?, focus(&fields, "target")?)
        }
        "tool_used" => {
            let input =
                fields.text(&["input_match"])?.map(|source| pattern(&source, "")).transpose()?;
            let max = fields.number(&["max"], 0..=u32::MAX)?;
            let mut min = fields.number(&["min"], 0..=u32::MAX)?;
            if min.is_none() && max == Some(0) {
                let message = format!(
                    "grader `{name:.80}` is read as forbidding the call; `claude plugin eval` never passes it without `min: 0`"
                );
                suite.warn(Note::new(NoteKind::Caveat, Some(name), message));
                min = Some(0);
            }
            // No bound at all is allowed there, and shows how often the tool was called.
            let max = max.or(Some(u32::MAX).filter(|_| min == Some(0)));
            CheckKind::Tool(ToolCheck {
                name: required("tool")?,
                input,
                min: min.or(Some(1)),
                max,
                before: None,
                json_only: true,
            })
        }
        "tool_order" => {
            let (first, second) = (tool_call(&fields, "before")?, tool_call(&fields, "after")?);
            let (name, input) = (first.name().to_owned(), first.input().cloned());
            CheckKind::Tool(ToolCheck {
                name,
                input,
                min: Some(1),
                max: None,
                before: Some(second),
                json_only: true,
            })
        }
        "file_exists" => {
            let absent = Some(Absent::Described(fields.flag(&["exists"])? == Some(false)));
            // Only `*` is special there.
            let path =
                required("path")?.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
            CheckKind::File(FileCheck {
                path,
                absent,
                created: true,
                files_only: true,
                ..FileCheck::default()
            })
        }
        "llm" => judged(focus(&fields, "focus")?, None)?,
        "baseline" => {
            let file = inside_case(&required("baseline_file")?, "baseline_file", suite)?;
            judged(
                Focus::Trace,
                Some(
                    fields::read_text(&file)
                        .map_err(|cause| format!("its baseline_file: {cause}"))?,
                ),
            )?
        }
        other => {
            return Err(format!("its type `{other:.80}` is not one of regex, tool_used, tool_order, file_exists, llm and baseline").into());
        }
    };
    let mut check = Check::new(Some(name), kind);
    if let Some((_, weight)) = fields.get(&["weight"])? {
        check.weight = weight.as_f64().ok_or("`weight` must be a number")?;
    }
    check.needs_skills = match fields.text(&["arm"])?.as_deref() {
        Some("with-only") => true,
        Some("both") => false,
        Some(_) => return Err("`arm` must be `with-only` or `both`".into()),
        None => {
            matches!(&check.kind, CheckKind::Tool(tool) if tool.name == "Skill" && tool.before.is_none())
        }
    };
    fields.require_known()?;
    Ok(check)
}

fn pattern(source: &str, flags: &str) -> Result<Pattern, String> {
    Ok(Pattern { written: source.to_owned(), regex: from_javascript(source, flags)? })
}

fn regex(source: &str, fields: &Fields<'_>) -> Result<AnswerCheck, String> {
    let flags = fields.text(&["flags"])?.unwrap_or_default();
    let check = AnswerCheck { matches: Some(pattern(source, &flags)?), ..AnswerCheck::default() };
    match fields.text(&["match"])?.as_deref() {
        None | Some("contains") => Ok(check),
        Some("not_contains") => Ok(AnswerCheck { absent: Some(Absent::Described(true)), ..check }),
        Some(other) => {
            match other.strip_prefix("count:").and_then(|count| count.trim().parse().ok()) {
                Some(count) => Ok(AnswerCheck { count: Some(count), ..check }),
                None => Err("`match` must be `contains`, `not_contains` or `count:N`".to_owned()),
            }
        }
    }
}

fn focus(fields: &Fields<'_>, key: &'static str) -> Result<Focus, String> {
    let Some((_, value)) = fields.get(&[key])? else { return Ok(Focus::Answer) };
    match (value.as_str(), value["source"].as_str(), value["path"].as_str()) {
        (Some("last_message"), ..) => Ok(Focus::Answer),
        (Some("trace"), ..) => Ok(Focus::Trace),
        (Some("files"), ..) => Ok(Focus::CreatedFiles),
        (Some("mock_calls"), ..) => Ok(Focus::MockCalls),
        (None, Some("file"), Some(path)) => {
            WorkspacePath::new(path).map(Focus::File).map_err(|error| error.to_string())
        }
        _ => Err(format!(
            "`{key}` must be `last_message`, `trace`, `files`, `mock_calls` or {{source: file, path: PATH}}"
        )),
    }
}

fn tool_call(fields: &Fields<'_>, key: &'static str) -> Result<ToolCall, String> {
    let value = fields.get(&[key])?.map_or(&Value::Null, |(_, value)| value);
    let name = value
        .as_str()
        .or(value["tool"].as_str())
        .ok_or_else(|| format!("`{key}` must be a tool's name, or have a `tool`"))?;
    let input = value["input_match"].as_str().map(|source| pattern(source, "")).transpose()?;
    Ok(ToolCall::Matching { name: name.to_owned(), input })
}
