//! One item of a JSON case's assertions: a sentence for the judge, or exact checks.

use serde_json::{Map, Value, json};

use super::fields::{Fields, as_list, texts_of};
use super::spellings::{self as keys, Operand, Sense, Subject, Type};
use crate::model::{
    Absent, AnswerCheck, Check, CheckKind, CommandCheck, FileCheck, Focus, Note, Pattern, ToolCheck,
};

const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];
const TOOL_KEYS: [&str; 2] = ["tool", "tool_name"];
/// Values of `target` that mean the agent's reply.
const REPLY_NAMES: [&str; 8] =
    ["output", "response", "reply", "answer", "stdout", "result", "text", "last_message"];

const MOCK_CALLS: &str = "mock_calls";

pub(super) enum Assertion {
    Sentence { text: String, weight: f64, is_prohibition: bool },
    Exact(Vec<Check>),
}

/// The items of a list of assertions. A table of sentences is such a list too, whose keys go with their sentences.
pub(super) fn items(list: &Value) -> Vec<Value> {
    let is_item_key = |key: &str| {
        [keys::SENTENCE, keys::TYPE, keys::PATTERN, keys::VALUE, &COMMAND_KEYS]
            .concat()
            .contains(&key)
    };
    let labelled = |(key, value): (&String, &Value)| {
        value
            .as_str()
            .filter(|text| !is_item_key(key) && text.trim().contains(' '))
            .map(|text| json!(format!("{key}: {text}")))
    };
    // These keys make a scale of the table, and not a list of things that must all hold.
    let is_scale = |table: &&Map<String, Value>| {
        table.keys().any(|key| {
            ["pass", "fail", "good", "bad"].contains(&&*key.to_lowercase())
                || key.parse::<f64>().is_ok()
        })
    };
    let table = list.as_object().filter(|table| !is_scale(table));
    table
        .and_then(|table| table.iter().map(labelled).collect())
        .unwrap_or_else(|| as_list(list).to_vec())
}

pub(super) fn read(item: &Value) -> Result<Assertion, Note> {
    let object = match item {
        Value::String(text) if !text.trim().is_empty() => {
            return Ok(Assertion::Sentence {
                text: text.trim().to_owned(),
                weight: 1.0,
                is_prohibition: false,
            });
        }
        Value::Object(object) => object,
        _ => return Err("it is empty, or is neither a text nor an object".into()),
    };
    let fields = Fields::new(object);
    fields.ignore(keys::ASSERTION_LABELS);
    let weight = fields
        .get(&["weight"])?
        .map_or(Some(1.0), |(_, weight)| weight.as_f64())
        .ok_or("`weight` must be a number")?;
    // `check` is a sentence in some files, a type in others, and a table of tests in yet others.
    let is_type = |key: &str, text: &str| key != "check" || Type::named(text).is_some();
    let types: Vec<&str> = fields
        .all(keys::TYPE)
        .into_iter()
        .filter_map(|(key, value)| value.as_str().filter(|text| is_type(key, text)))
        .collect();
    let type_name =
        types.iter().find(|name| Type::named(name).is_some()).or(types.first()).copied();
    let known_type = type_name.and_then(Type::named);
    let sentence = sentence_of(&fields, &types)?;
    let operand_keys = [keys::PATTERN, keys::VALUE, keys::PATH, &COMMAND_KEYS, &TOOL_KEYS].concat();
    let has_operand =
        operand_keys.iter().any(|key| !matches!(item[key], Value::Null | Value::Bool(true)));
    if item["expected"] == true {
        fields.ignore(&["expected"]);
    }

    if has_operand || item["check"].is_object() {
        require_one_sense(&types, known_type.filter(|_| !item["check"].is_object()))?;
    }
    let label = sentence.clone().unwrap_or_else(|| describe(type_name, item));
    let mut checks = match (known_type, type_name) {
        _ if item["check"].is_object() => table_of_tests(&item["check"], &label)?,
        (Some(known), _) if has_operand => exact(known, &label, &fields)?,
        (None, None) if !fields.all(keys::PATTERN).is_empty() => {
            exact(Type(Subject::Reply, Operand::Pattern, Sense::Wanted), &label, &fields)?
        }
        (None, Some(name)) if has_operand => {
            return Err(format!("its type `{name:.80}` is not known; use `contains`, `not_contains`, `regex`, `file_exists`, `file_contains` or `command`, or write it as a sentence").into());
        }
        _ => {
            fields.require_known()?;
            let text = sentence.ok_or("it has no `text`")?;
            // Beside a type such as `contains`, one word may be the very text to find.
            if known_type.is_some() && !text.contains(' ') {
                return Err(format!(
                    "it has the type `{:.80}` but no `value` or `pattern`; add one",
                    type_name.unwrap_or_default()
                )
                .into());
            }
            let is_prohibition = types.iter().any(|name| forbids(name));
            return Ok(Assertion::Sentence { text, weight, is_prohibition });
        }
    };
    fields.require_known()?;
    let share = weight / checks.len() as f64;
    checks.iter_mut().for_each(|check| check.weight = share);
    Ok(Assertion::Exact(checks))
}

fn forbids(type_name: &str) -> bool {
    Type::named(type_name).is_some_and(|Type(.., sense)| sense == Sense::Forbidden)
        || keys::PROHIBITION_TYPES.contains(&&*keys::normal(type_name))
}

/// A second type beside the test that is `applied` may negate it, or only repeat it.
fn require_one_sense(types: &[&str], applied: Option<Type>) -> Result<(), String> {
    let could_negate = |name: &&&str| {
        let is_other = Type::named(name).zip(applied).is_some_and(|(own, applied)| own != applied);
        let is_negative = forbids(name) || keys::NEGATIVE_LABELS.contains(&&*keys::normal(name));
        is_other || (is_negative && applied.is_none_or(|Type(.., sense)| sense != Sense::Forbidden))
    };
    types.iter().find(could_negate).map_or(Ok(()), |name| {
        Err(format!("it is not known how `{name:.80}` combines with its test; write one `type`, such as `not_contains` or `not_regex`, with a `value` or a `pattern`"))
    })
}

/// Whether a key inside an assertion has a meaning, so that `--ignore-key` must leave it.
pub(super) fn is_known_key(key: &str) -> bool {
    let options = [
        "weight",
        "target",
        "flags",
        "case_sensitive",
        "case_insensitive",
        "ignore_case",
        "exit_code",
        "expected_exit_code",
        "expected_exit",
    ];
    let known = [
        keys::SENTENCE,
        keys::TYPE,
        keys::PATTERN,
        keys::VALUE,
        keys::PATH,
        &COMMAND_KEYS,
        &TOOL_KEYS,
        &options,
    ];
    known.concat().contains(&key) || Type::named(key).is_some()
}

/// All that the item says in words. Its `name` counts only if it says nothing else.
fn sentence_of(fields: &Fields<'_>, types: &[&str]) -> Result<Option<String>, String> {
    let mut parts: Vec<&str> = Vec::new();
    for (key, value) in fields
        .all(keys::SENTENCE)
        .into_iter()
        .filter(|(key, value)| !(*key == "check" && value.is_object()))
    {
        let text = value.as_str().ok_or_else(|| format!("`{key}` must be text"))?.trim();
        if !parts.contains(&text) && !types.contains(&text) {
            parts.push(text);
        }
    }
    if parts.is_empty() { fields.text(&["name"]) } else { Ok(Some(parts.join(": "))) }
}

/// A name for an item that has no text, from its type and what it looks for.
fn describe(type_name: Option<&str>, item: &Value) -> String {
    let operand_keys = [&TOOL_KEYS, keys::PATH, keys::PATTERN, keys::VALUE, &COMMAND_KEYS].concat();
    let operands: String = operand_keys
        .iter()
        .filter_map(|key| item[key].as_str())
        .map(|text| format!(" `{text:.100}`"))
        .collect();
    format!("{}{operands}", type_name.unwrap_or("matches"))
}

/// `{"contains_any": [...], "files_exist": [...]}`, all of which must hold. Its runner ignores letter case in the reply.
fn table_of_tests(table: &Value, label: &str) -> Result<Vec<Check>, Note> {
    let mut checks = Vec::new();
    for (name, operands) in table.as_object().into_iter().flatten() {
        let known = Type::named(name).filter(|_| name != "pattern").ok_or_else(|| format!("its `check` has the test `{name:.80}`, which is not known; write the assertion with a `type`"))?;
        let tests = match known.0 {
            Subject::Reply => vec![json!({ "values": operands, "ignore_case": true })],
            Subject::File => vec![json!({ "paths": operands })],
            _ => as_list(operands).to_vec(),
        };
        for test in &tests {
            let fields = Fields::new(
                test.as_object()
                    .ok_or_else(|| format!("`{name:.80}` in its `check` must be an object"))?,
            );
            checks.extend(exact(known, label, &fields)?);
            fields.require_known()?;
        }
    }
    if checks.is_empty() { Err("its `check` is empty".into()) } else { Ok(checks) }
}

/// One check, or one for each value that must be found.
fn exact(
    Type(subject, operand, sense): Type,
    label: &str,
    fields: &Fields<'_>,
) -> Result<Vec<Check>, String> {
    let check = |name: &str, kind| Check::new(Some(name), kind);
    let absent = (sense == Sense::Forbidden).then_some(Absent::Described(true));
    match subject {
        Subject::Command => return Ok(vec![check(label, CheckKind::Command(command(fields)?))]),
        Subject::Tool => {
            let name = fields.text(&TOOL_KEYS)?.ok_or("it has no `tool`")?;
            let (input, max) = (fields.text(keys::PATTERN)?.map(Pattern::from), absent.map(|_| 0));
            return Ok(vec![check(
                label,
                CheckKind::Tool(ToolCheck { name, input, max, ..ToolCheck::default() }),
            )]);
        }
        _ => {}
    }
    let mut paths = paths(subject, fields)?;
    let mut given = [fields.all(keys::PATTERN), fields.all(keys::VALUE)].concat();
    given.retain(|entry| *entry != ("expected", &Value::Bool(true)));
    let (key, values) = match given[..] {
        [] => ("", Vec::new()),
        [(key, values)] => (
            key,
            texts_of(values).ok_or_else(|| format!("`{key}` must be text, or a list of texts"))?,
        ),
        [(first, _), (second, _), ..] => {
            return Err(format!(
                "it has both `{first}` and `{second}`, and how they combine is not known; keep one"
            ));
        }
    };
    if subject == Subject::File && (paths.is_empty() || values.is_empty()) {
        paths.extend(values.iter().map(|path| as_glob(path, fields)));
        if sense == Sense::AnyOf && paths.len() > 1 {
            paths = vec![format!("{{{}}}", paths.join(","))];
        }
        let exists = |path| {
            check(
                label,
                CheckKind::File(FileCheck { path, absent: absent.clone(), ..FileCheck::default() }),
            )
        };
        return if paths.is_empty() {
            Err("it has no `path`".to_owned())
        } else {
            Ok(paths.into_iter().map(exists).collect())
        };
    }
    if values.is_empty() || values.iter().any(String::is_empty) {
        return Err("it has no `value` or `pattern` to look for".to_owned());
    }
    if paths.len() > 1 || (subject != Subject::Reply && paths.is_empty()) {
        return Err("it needs one `path`".to_owned());
    }
    let prefix = pattern_flags(operand, fields)?;
    let focus = if fields.text(&["target"])?.as_deref() == Some(MOCK_CALLS) {
        Focus::MockCalls
    } else {
        Focus::Answer
    };
    let source = |text: &String| match operand {
        Operand::Pattern => format!("(?:{text})"),
        // Under a type such as `contains`, a `pattern` may be meant as exact text too.
        // A text such as `[TODO]` is a marker, and not a class that any one of its letters matches.
        _ if keys::PATTERN.contains(&key)
            && !(text.starts_with('[') && text.find(']') == Some(text.len() - 1))
            && Pattern::from(text.clone()).validate().is_ok() =>
        {
            format!("(?:{text})|{}", regex::escape(text))
        }
        _ => regex::escape(text),
    };
    let groups: Vec<&[String]> =
        if sense == Sense::Wanted { values.chunks(1).collect() } else { vec![&values] };
    let has = |group: &&[String]| {
        let regex = format!("{prefix}{}", group.iter().map(source).collect::<Vec<_>>().join("|"));
        let (matches, absent) =
            (Some(Pattern { written: group.join(" | "), regex }), absent.clone());
        let kind = match paths.first() {
            Some(path) => CheckKind::File(FileCheck {
                path: path.clone(),
                matches,
                absent,
                ..FileCheck::default()
            }),
            None => CheckKind::Answer(
                AnswerCheck { matches, absent, ..AnswerCheck::default() },
                focus.clone(),
            ),
        };
        check(
            &if groups.len() > 1 {
                format!("{label} ({})", group.join(""))
            } else {
                label.to_owned()
            },
            kind,
        )
    };
    Ok(groups.iter().map(has).collect())
}

fn command(fields: &Fields<'_>) -> Result<CommandCheck, String> {
    let command = fields.text(&["command", "cmd", "value"])?.ok_or("it has no `command`")?;
    let command = match fields
        .number(&["exit_code", "expected_exit_code", "expected_exit", "expected"], 0..=255)?
    {
        Some(status @ 1..) => format!("(\n{command}\n)\ntest $? -eq {status}"),
        _ => command,
    };
    Ok(CommandCheck { command, ..CommandCheck::default() })
}

/// The globs of the files that the item is about.
fn paths(subject: Subject, fields: &Fields<'_>) -> Result<Vec<String>, String> {
    let mut paths = fields.texts(keys::PATH)?;
    if let Some(target) = fields
        .text(&["target"])?
        .filter(|target| !REPLY_NAMES.contains(&target.as_str()) && target != MOCK_CALLS)
    {
        if (subject == Subject::Reply && !target.contains(['.', '/'])) || !paths.is_empty() {
            return Err(format!("its `target` `{target:.80}` is neither the reply nor a file"));
        }
        paths.push(target);
    }
    Ok(paths.iter().map(|path| as_glob(path, fields)).collect())
}

/// Brackets in a path are more often part of a name, as in `app/[id]/page.tsx`, than a class of letters.
fn as_glob(path: &str, fields: &Fields<'_>) -> String {
    if fields.has("glob") {
        return path.to_owned();
    }
    path.chars()
        .map(|c| if matches!(c, '[' | ']') { format!("[{c}]") } else { c.to_string() })
        .collect()
}

/// These files are run by scripts in Python or JavaScript, where `^` matches only at the very start.
fn pattern_flags(operand: Operand, fields: &Fields<'_>) -> Result<String, String> {
    let ignores_case = (fields.flag(&["case_sensitive"])? == Some(false))
        | (fields.flag(&["case_insensitive", "ignore_case"])? == Some(true))
        || operand == Operand::Caseless;
    let flags = fields.text(&["flags"])?.unwrap_or_default().replace(['g', 'u'], "");
    if flags.contains(|flag| !"ims".contains(flag)) {
        return Err("it has `flags` other than i, m and s".to_owned());
    }
    Ok(format!(
        "(?-m){}{}",
        if ignores_case { "(?i)" } else { "" },
        if flags.is_empty() { flags } else { format!("(?{flags})") }
    ))
}

/// One item of a list such as `must_contain`, whose items all have the type of this name.
pub(super) fn reply_check(type_name: &str, text: String) -> Check {
    let Type(_, operand, sense) =
        Type::named(type_name).expect("the table of lists names known types");
    let mut answer = AnswerCheck {
        absent: (sense == Sense::Forbidden).then_some(Absent::Described(true)),
        ..AnswerCheck::default()
    };
    let verb = match (operand, sense) {
        (Operand::Pattern, Sense::Forbidden) => "does not match",
        (Operand::Pattern, _) => "matches",
        (_, Sense::Forbidden) => "does not contain",
        _ => "contains",
    };
    let label = format!("{verb} `{text}`");
    if operand == Operand::Pattern {
        answer.matches = Some(Pattern { regex: format!("(?-m){text}"), written: text });
    } else {
        answer.contains = Some(text);
    }
    Check::new(Some(&label), CheckKind::Answer(answer, Focus::Answer))
}
