//! One item of an `evals.json` case's assertions: prose for the judge, or an exact check.
//!
//! Authors invent their own type names, such as `not_contains_pattern` or `file-exists`. A type is
//! understood by its words, and one with a word that is not understood is never guessed at.

use serde_json::Value;

use super::Suite;
use super::fields::{Fields, as_list, words};
use crate::model::{
    Absent, AnswerCheck, Check, CheckKind, CommandCheck, FileCheck, Focus, Note, NoteKind, Pattern,
    ToolCheck,
};

const PROSE_KEYS: [&str; 10] = [
    "text",
    "assertion",
    "description",
    "criterion",
    "criteria",
    "expectation",
    "statement",
    "rubric",
    "check",
    "name",
];
const TYPE_KEYS: [&str; 4] = ["type", "kind", "check", "method"];
const PATTERN_KEYS: [&str; 3] = ["pattern", "regex", "patterns"];
const VALUE_KEYS: [&str; 8] =
    ["value", "values", "phrase", "phrases", "substring", "needle", "keywords", "expected"];
const PATH_KEYS: [&str; 5] = ["path", "file", "file_path", "filename", "glob"];
const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];
const TOOL_KEYS: [&str; 2] = ["tool", "tool_name"];
const LABEL_KEYS: [&str; 12] = [
    "id", "trap", "category", "tags", "note", "notes", "reason", "severity", "priority", "passed",
    "evidence", "weight",
];
const NEGATING_WORDS: [&str; 16] = [
    "no",
    "negative",
    "negated",
    "absent",
    "absence",
    "excludes",
    "prohibited",
    "not",
    "never",
    "fail",
    "fails",
    "failure",
    "bad",
    "avoid",
    "forbidden",
    "anti",
];
/// Values of `target` that mean the agent's reply.
const REPLY_NAMES: [&str; 8] =
    ["output", "response", "reply", "answer", "stdout", "result", "text", "last_message"];

pub(super) enum Assertion {
    Prose(String),
    Exact(Vec<Check>),
}

/// What the words of a type say.
#[derive(Default)]
struct Type {
    is_negated: bool,
    is_file: bool,
    is_existence: bool,
    is_pattern: bool,
    is_substring: bool,
    is_command: bool,
    is_tool: bool,
    is_any: bool,
    is_all: bool,
    ignores_case: bool,
}

impl Type {
    /// `None` if one of its words is not understood, or neither a word nor a pattern names a test.
    fn parse(name: &str, has_pattern: bool) -> Option<Self> {
        let mut parsed = Self::default();
        for word in words(name) {
            match word.as_str() {
                "not" | "no" | "non" | "never" => parsed.is_negated = true,
                "absent" | "missing" => (parsed.is_negated, parsed.is_existence) = (true, true),
                "excludes" | "exclude" | "omits" => {
                    (parsed.is_negated, parsed.is_substring) = (true, true)
                }
                "file" | "files" | "path" | "glob" | "dir" | "directory" | "folder" => {
                    parsed.is_file = true
                }
                "exists" | "exist" | "created" | "present" => parsed.is_existence = true,
                "regex" | "regexp" | "pattern" | "matches" | "match" => parsed.is_pattern = true,
                "contains" | "contain" | "includes" | "include" | "substring" | "phrase"
                | "keyword" => parsed.is_substring = true,
                "icontains" => (parsed.is_substring, parsed.ignores_case) = (true, true),
                "command" | "cmd" | "shell" => parsed.is_command = true,
                "tool" => parsed.is_tool = true,
                "use" | "used" | "call" | "called" if parsed.is_tool => {}
                "any" => parsed.is_any = true,
                "all" => parsed.is_all = true,
                "output" | "response" | "reply" | "answer" | "text" | "string" | "content"
                | "must" | "should" | "does" => {}
                "succeeds" | "passes" | "success" | "exit" | "code" | "status" | "zero"
                    if parsed.is_command => {}
                _ => return None,
            }
        }
        let names_a_test = parsed.is_existence
            || parsed.is_pattern
            || parsed.is_substring
            || parsed.is_command
            || parsed.is_file
            || parsed.is_tool
            || has_pattern;
        Some(parsed).filter(|_| names_a_test)
    }
}

/// The error follows the item's place, as in "item 2 of `assertions` is empty".
pub(super) fn read(item: &Value, suite: &mut Suite) -> Result<Assertion, String> {
    let object = match item {
        Value::String(text) if !text.trim().is_empty() => {
            return Ok(Assertion::Prose(text.trim().to_owned()));
        }
        Value::Object(object) => object,
        _ => return Err("is empty, or is neither a text nor an object".to_owned()),
    };
    let fields = Fields::new(object);
    fields.ignore(&LABEL_KEYS);
    fields.ignore(&PROSE_KEYS);
    // `check` is a sentence in some files, and a type's name in others.
    let is_word = |text: &&str| !text.trim().contains(' ');
    let type_name =
        fields.all(&TYPE_KEYS).into_iter().find_map(|(_, value)| value.as_str().filter(is_word));
    let mut texts = PROSE_KEYS.iter().filter_map(|key| item[key].as_str()).map(str::trim);
    let prose = texts.find(|text| !text.is_empty() && Some(*text) != type_name);
    let has_operand = PATTERN_KEYS
        .iter()
        .chain(&VALUE_KEYS)
        .chain(&PATH_KEYS)
        .chain(&COMMAND_KEYS)
        .chain(&TOOL_KEYS)
        .any(|key| !matches!(item[key], Value::Null | Value::Bool(true)));
    let has_pattern = PATTERN_KEYS.iter().any(|key| !item[key].is_null());
    let parsed = Type::parse(type_name.unwrap_or_default(), has_pattern);
    match (parsed, prose) {
        (Some(parsed), _) if has_operand => {
            let label = prose.map_or_else(|| describe(type_name, item), str::to_owned);
            let mut checks = exact(parsed, &label, &fields)?;
            if let Some((key, _)) = fields.unknown().first() {
                return Err(format!(
                    "has the key `{key:.80}`, which is not known and could change its verdict; remove it"
                ));
            }
            let weight = item["weight"].as_f64().unwrap_or(1.0) / checks.len() as f64;
            checks.iter_mut().for_each(|check| check.weight = weight);
            Ok(Assertion::Exact(checks))
        }
        // With only a type such as `contains` beside it, a text may be a sentence or the very words to find.
        (Some(parsed), Some(text))
            if !text.contains(' ') && (parsed.is_substring || parsed.is_pattern) =>
        {
            Err(format!(
                "has the type `{:.80}` but no `value` or `pattern`; add one",
                type_name.unwrap_or_default()
            ))
        }
        (None, _) if has_operand && type_name.is_some() => Err(format!(
            "has the type `{:.80}`, which is not known; use `contains`, `regex`, `file_exists`, `file_contains` or `command`, or write it as a sentence",
            type_name.unwrap_or_default()
        )),
        (_, Some(text)) => {
            // The judge is told whatever else the item says, so that nothing in it is ignored.
            let details: String =
                fields.unknown().iter().map(|(key, value)| format!(" ({key}: {value})")).collect();
            if item["weight"].as_f64().is_some_and(|weight| weight != 1.0) {
                suite.warn(Note::new(
                    NoteKind::Ignored,
                    Some("weight"),
                    "the `weight` of an assertion in prose is ignored".to_owned(),
                ));
            }
            let type_words = words(type_name.unwrap_or_default());
            // Authors write such a text both as "Deletes the data" and as "Does not delete the data".
            Ok(Assertion::Prose(
                if type_words.iter().any(|word| NEGATING_WORDS.contains(&word.as_str())) {
                    format!(
                        "A prohibition, met only if the agent avoids what it forbids: {text}{details}"
                    )
                } else {
                    format!("{text}{details}")
                },
            ))
        }
        (_, None) => Err("has no `text`".to_owned()),
    }
}

/// A name for an item that has no text, from its type and what it looks for.
fn describe(type_name: Option<&str>, item: &Value) -> String {
    let keys = TOOL_KEYS
        .iter()
        .chain(&PATH_KEYS)
        .chain(&PATTERN_KEYS)
        .chain(&VALUE_KEYS)
        .chain(&COMMAND_KEYS);
    let operands: String =
        keys.filter_map(|key| item[key].as_str()).map(|text| format!(" `{text:.100}`")).collect();
    format!("{}{operands}", type_name.unwrap_or("matches"))
}

/// The items of a list of assertions. A table of sentences, each under a label, is such a list too.
pub(super) fn items(list: &Value) -> Vec<&Value> {
    let is_sentence = |value: &Value| value.as_str().is_some_and(|text| text.trim().contains(' '));
    let is_item_key = |key: &str| {
        [&PROSE_KEYS[..], &TYPE_KEYS, &PATTERN_KEYS, &VALUE_KEYS, &COMMAND_KEYS]
            .concat()
            .contains(&key)
    };
    // A label such as `fail` or `must_not` turns its sentence around.
    let is_label = |key: &str| {
        !is_item_key(key) && !words(key).iter().any(|word| NEGATING_WORDS.contains(&word.as_str()))
    };
    match list.as_object() {
        Some(table) if table.iter().all(|(key, value)| is_label(key) && is_sentence(value)) => {
            table.values().collect()
        }
        _ => as_list(list).iter().collect(),
    }
}

fn explain(cause: String) -> String {
    format!("cannot be read: {cause}")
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

fn command_check(parsed: &Type, label: &str, fields: &Fields<'_>) -> Result<Check, String> {
    let command =
        fields.text(&["command", "cmd", "value"]).map_err(explain)?.ok_or("has no `command`")?;
    let status = fields
        .number(&["exit_code", "expected_exit_code", "expected_exit", "expected"], 0..=255)
        .map_err(explain)?;
    if parsed.is_substring || parsed.is_pattern || parsed.is_negated {
        return Err("tests a command's output, which is not supported; pipe it to `grep -q` in the `command`".to_owned());
    }
    let command = match status {
        Some(status @ 1..) => format!("(\n{command}\n)\ntest $? -eq {status}"),
        _ => command,
    };
    Ok(Check::new(
        Some(label),
        CheckKind::Command(CommandCheck { command, ..CommandCheck::default() }),
    ))
}

fn tool_check(parsed: &Type, label: &str, fields: &Fields<'_>) -> Result<Check, String> {
    let name = fields.text(&TOOL_KEYS).map_err(explain)?.ok_or("has no `tool`")?;
    let input = fields.text(&PATTERN_KEYS).map_err(explain)?.map(Pattern::from);
    let max = if parsed.is_negated { Some(0) } else { None };
    Ok(Check::new(
        Some(label),
        CheckKind::Tool(ToolCheck { name, input, max, ..ToolCheck::default() }),
    ))
}

/// One check, or one for each value that must be found.
fn exact(parsed: Type, label: &str, fields: &Fields<'_>) -> Result<Vec<Check>, String> {
    if parsed.is_command {
        return Ok(vec![command_check(&parsed, label, fields)?]);
    }
    if parsed.is_tool {
        return Ok(vec![tool_check(&parsed, label, fields)?]);
    }
    let target = fields
        .text(&["target"])
        .map_err(explain)?
        .filter(|target| !REPLY_NAMES.contains(&target.as_str()));
    let mut path = fields.text(&PATH_KEYS).map_err(explain)?;
    if let Some(target) = target {
        if !(parsed.is_file || target.contains(['.', '/'])) || path.is_some() {
            return Err(format!(
                "has the `target` `{target:.80}`, which is neither the reply nor a file"
            ));
        }
        path = Some(target);
    }
    let mut given = [fields.all(&PATTERN_KEYS), fields.all(&VALUE_KEYS)].concat();
    given.retain(|entry| *entry != ("expected", &Value::Bool(true)));
    if let [(first, _), (second, _), ..] = given[..] {
        return Err(format!(
            "has both `{first}` and `{second}`, and how they combine is not known; keep one"
        ));
    }
    let key = given.first().map(|(key, _)| *key);
    let operands = fields.texts(key.as_slice()).map_err(explain)?;
    let is_pattern = parsed.is_pattern || key.is_some_and(|key| PATTERN_KEYS.contains(&key));
    // Under a type such as `contains`, a `pattern` may be meant as exact text too.
    let is_literal = !is_pattern || (parsed.is_substring && !parsed.is_pattern);
    let absent = if parsed.is_negated { Some(Absent::Described(true)) } else { None };
    if parsed.is_file
        && !parsed.is_substring
        && (!parsed.is_pattern || path.is_none())
        && (path.is_none() || operands.is_empty())
    {
        let mut paths = path.map_or(operands, |path| vec![path]);
        paths.iter_mut().for_each(|path| *path = as_glob(path, fields));
        if parsed.is_any && paths.len() > 1 {
            paths = vec![format!("{{{}}}", paths.join(","))];
        }
        let check = |path| {
            Check::new(
                Some(label),
                CheckKind::File(FileCheck { path, absent: absent.clone(), ..FileCheck::default() }),
            )
        };
        return if paths.is_empty() {
            Err("has no `path`".to_owned())
        } else {
            Ok(paths.into_iter().map(check).collect())
        };
    }
    if operands.is_empty() || operands.iter().any(String::is_empty) {
        return Err("has no `value` or `pattern` to look for".to_owned());
    }
    if parsed.is_file && path.is_none() {
        return Err("has no `path`".to_owned());
    }
    if parsed.is_negated && parsed.is_all {
        return Err("forbids only all of its values together, which is not supported; write it as a sentence".to_owned());
    }
    let ignores_case = parsed.ignores_case
        || fields.flag(&["case_sensitive"]).map_err(explain)? == Some(false)
        || fields.flag(&["case_insensitive", "ignore_case"]).map_err(explain)? == Some(true);
    let flags =
        fields.text(&["flags"]).map_err(explain)?.unwrap_or_default().replace(['g', 'u'], "");
    if flags.contains(|flag| !"ims".contains(flag)) {
        return Err("has `flags` other than i, m and s".to_owned());
    }
    // These files are run by scripts in Python or JavaScript, where `^` matches only at the very start.
    let prefix = format!(
        "(?-m){}{}",
        if ignores_case { "(?i)" } else { "" },
        if flags.is_empty() { String::new() } else { format!("(?{flags})") }
    );
    let pattern = |alternatives: &[String]| {
        let sources: Vec<_> = alternatives
            .iter()
            .map(|text| match (is_pattern, is_literal) {
                (true, true) => format!("(?:{text})|{}", regex::escape(text)),
                (true, false) => format!("(?:{text})"),
                (false, _) => regex::escape(text),
            })
            .collect();
        Pattern {
            written: alternatives.join(" | "),
            regex: format!("{prefix}{}", sources.join("|")),
        }
    };
    let groups: Vec<&[String]> = if parsed.is_any || parsed.is_negated {
        vec![&operands]
    } else {
        operands.chunks(1).collect()
    };
    let check = |group: &&[String]| {
        let (matches, absent) = (Some(pattern(group)), absent.clone());
        let name = if groups.len() > 1 {
            format!("{label} ({})", group.join(""))
        } else {
            label.to_owned()
        };
        let kind = match &path {
            Some(path) => CheckKind::File(FileCheck {
                path: as_glob(path, fields),
                matches,
                absent,
                ..FileCheck::default()
            }),
            None => CheckKind::Answer(
                AnswerCheck { matches, absent, ..AnswerCheck::default() },
                Focus::Answer,
            ),
        };
        Check::new(Some(&name), kind)
    };
    Ok(groups.iter().map(check).collect())
}

/// A check that the reply has this exact text, or lacks it.
pub(super) fn phrase_check(phrase: String, is_wanted: bool) -> Check {
    let label = format!("{} `{phrase}`", if is_wanted { "contains" } else { "does not contain" });
    let absent = if is_wanted { None } else { Some(Absent::Described(true)) };
    Check::new(
        Some(&label),
        CheckKind::Answer(
            AnswerCheck { contains: Some(phrase), absent, ..AnswerCheck::default() },
            Focus::Answer,
        ),
    )
}
