//! One grader of a `claude plugin eval` case, as a check.

use serde_json::{Map, Value};
use testbay_base::path::WorkspacePath;

use super::Suite;
use super::fields::{self, Fields};
use super::plugin_eval::inside_case;
use crate::manifest::pattern::from_javascript;
use crate::manifest::{
    Absent, AnswerCheck, Check, FileCheck, Focus, Pattern, PluginGrader, ToolCall, ToolCheck,
};

pub(super) fn read(
    name: &str,
    keys: &Map<String, Value>,
    suite: &mut Suite,
) -> Result<Check, String> {
    let fields = Fields::new(keys);
    fields.ignore(&["name"]);
    let required =
        |key: &'static str| fields.text(&[key])?.ok_or_else(|| format!("it has no `{key}`"));
    let mut check = Check::named(name);
    let mut grader = PluginGrader::default();
    match required("type")?.as_str() {
        "regex" => {
            grader.focus = focus(&fields, "target")?;
            check.answer = Some(regex(&required("pattern")?, &fields)?);
        }
        "tool_used" => {
            let input =
                fields.text(&["input_match"])?.map(|source| pattern(&source, "")).transpose()?;
            let max = fields.number(&["max"], 0..=u32::MAX)?;
            let mut min = fields.number(&["min"], 0..=u32::MAX)?;
            if min.is_none() && max == Some(0) {
                suite.warn(format!("grader `{name:.80}` is read as forbidding the call; `claude plugin eval` never passes it without `min: 0`"));
                min = Some(0);
            }
            // No bound at all is allowed there, and shows how often the tool was called.
            let max = max.or(Some(u32::MAX).filter(|_| min == Some(0)));
            check.tool = Some(ToolCheck {
                name: required("tool")?,
                input,
                min: min.or(Some(1)),
                max,
                before: None,
            });
        }
        "tool_order" => {
            let (first, second) = (tool_call(&fields, "before")?, tool_call(&fields, "after")?);
            let (name, input) = (first.name().to_owned(), first.input().cloned());
            check.tool =
                Some(ToolCheck { name, input, min: Some(1), max: None, before: Some(second) });
        }
        "file_exists" => {
            let absent = Some(Absent::Described(fields.flag(&["exists"])? == Some(false)));
            // Only `*` is special there.
            let path =
                required("path")?.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
            check.file = Some(FileCheck { path, absent, created: true, ..FileCheck::default() });
        }
        "llm" => {
            grader.focus = focus(&fields, "focus")?;
            check.judge.push(required("criteria")?);
        }
        "baseline" => {
            let file = inside_case(&required("baseline_file")?, "baseline_file", suite)?;
            grader.baseline = Some(
                fields::read_text(&file).map_err(|cause| format!("its baseline_file: {cause}"))?,
            );
            grader.focus = Focus::Trace;
            check.judge.push(required("criteria")?);
        }
        other => {
            return Err(format!(
                "its type `{other:.80}` is not one of regex, tool_used, tool_order, file_exists, llm and baseline"
            ));
        }
    }
    if let Some((_, weight)) = fields.get(&["weight"]) {
        check.weight = weight.as_f64().ok_or("`weight` must be a number")?;
    }
    grader.is_with_only = match fields.text(&["arm"])?.as_deref() {
        Some("with-only") => true,
        Some("both") => false,
        Some(_) => return Err("`arm` must be `with-only` or `both`".to_owned()),
        None => {
            check.tool.as_ref().is_some_and(|tool| tool.name == "Skill" && tool.before.is_none())
        }
    };
    if let Some((key, _)) = fields.unknown().first() {
        return Err(format!(
            "its key `{key:.80}` is not known, and could change its verdict; remove it"
        ));
    }
    check.grader = Some(grader);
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
    let Some((_, value)) = fields.get(&[key]) else { return Ok(Focus::Answer) };
    match (value.as_str(), value["source"].as_str(), value["path"].as_str()) {
        (Some("last_message"), ..) => Ok(Focus::Answer),
        (Some("trace"), ..) => Ok(Focus::Trace),
        (Some("files"), ..) => Ok(Focus::CreatedFiles),
        (Some("mock_calls"), ..) => {
            Err("`mock_calls` needs stand-ins for MCP servers, which testbay does not start"
                .to_owned())
        }
        (None, Some("file"), Some(path)) => {
            WorkspacePath::new(path).map(Focus::File).map_err(|error| error.to_string())
        }
        _ => Err(format!(
            "`{key}` must be `last_message`, `trace`, `files` or {{source: file, path: PATH}}"
        )),
    }
}

fn tool_call(fields: &Fields<'_>, key: &'static str) -> Result<ToolCall, String> {
    let value = fields.get(&[key]).map_or(&Value::Null, |(_, value)| value);
    let name = value
        .as_str()
        .or(value["tool"].as_str())
        .ok_or_else(|| format!("`{key}` must be a tool's name, or have a `tool`"))?;
    let input = value["input_match"].as_str().map(|source| pattern(source, "")).transpose()?;
    Ok(ToolCall::Matching { name: name.to_owned(), input })
}
