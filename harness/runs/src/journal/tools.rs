//! What the vendors' tool calls have in common, under their different names.

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolKind {
    Shell,
    Read,
    Write,
    Edit,
    Search,
    Web,
    Skill,
}

use ToolKind::{Edit, Read, Search, Shell, Skill, Web, Write};

/// The names that work for every agent, and then each vendor's own.
const VOCABULARIES: [&[(&str, ToolKind)]; 5] = [
    &[
        ("shell", Shell),
        ("read", Read),
        ("write", Write),
        ("edit", Edit),
        ("search", Search),
        ("web", Web),
        ("skill", Skill),
    ],
    &[
        ("Bash", Shell),
        ("Read", Read),
        ("NotebookRead", Read),
        ("Write", Write),
        ("Edit", Edit),
        ("MultiEdit", Edit),
        ("NotebookEdit", Edit),
        ("Grep", Search),
        ("Glob", Search),
        ("WebFetch", Web),
        ("WebSearch", Web),
        ("Skill", Skill),
    ],
    &[(CODEX_SHELL, Shell), (CODEX_PATCH, Edit), ("web_search", Web)],
    &[
        ("run_shell_command", Shell),
        ("read_file", Read),
        ("read_many_files", Read),
        ("write_file", Write),
        ("replace", Edit),
        ("grep_search", Search),
        ("search_file_content", Search),
        ("glob", Search),
        ("web_fetch", Web),
        ("google_web_search", Web),
        ("activate_skill", Skill),
    ],
    // OpenCode, Copilot CLI, Qwen Code and pi, where their names are not among those above.
    &[
        ("view", Read),
        ("create", Write),
        ("notebook_edit", Edit),
        (APPLY_PATCH, Edit),
        ("find", Search),
        ("rg", Search),
    ],
];
const COMMON: usize = 0;
const CLAUDE: usize = 1;
const CODEX_SHELL: &str = "command_execution";
const CODEX_PATCH: &str = "file_change";
const APPLY_PATCH: &str = "apply_patch";
pub const READERS: [&str; 8] = ["cat", "sed", "head", "tail", "nl", "less", "more", "bat"];
const SEARCHERS: [&str; 5] = ["rg", "grep", "egrep", "find", "fd"];
/// A longer command is not split into words.
const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// The vocabulary that a name is from, and its kind.
fn look_up(name: &str) -> Option<(usize, ToolKind)> {
    VOCABULARIES.iter().enumerate().find_map(|(vocabulary, names)| {
        names.iter().find(|(known, _)| *known == name).map(|(_, kind)| (vocabulary, *kind))
    })
}

pub fn kind_of(name: &str) -> Option<ToolKind> {
    // An agent of the user's own may spell a known name in another case.
    let known = VOCABULARIES
        .iter()
        .flat_map(|names| *names)
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    known.map(|(_, kind)| *kind)
}

pub fn is_claude_tool(name: &str) -> bool {
    look_up(name).is_some_and(|(vocabulary, _)| vocabulary == CLAUDE)
}

/// Whether a call is one of the tool that a check names.
///
/// A vendor's name also matches another vendor's tool of the same kind. Otherwise a check that forbids
/// `Bash` would pass for every agent that calls its shell something else.
pub fn is_call_of(wanted: &str, name: &str, input: &Value) -> bool {
    // Claude Code lists its sub-agent tool as `Task`, and calls it `Agent`.
    let is_sub_agent = |name| matches!(name, "Task" | "Agent" | "task" | "agent");
    if wanted.eq_ignore_ascii_case(name) || (is_sub_agent(wanted) && is_sub_agent(name)) {
        return true;
    }
    let Some(kind) = kind_of(wanted) else { return false };
    let vocabulary = look_up(wanted).map_or(COMMON, |(vocabulary, _)| vocabulary);
    if vocabulary != COMMON && look_up(name).is_some_and(|(own, _)| own == vocabulary) {
        return false;
    }
    let runs_any =
        |programs: &[&str]| commands(input).iter().any(|words| programs.contains(&program(words)));
    let changes = || input["changes"].as_array().into_iter().flatten();
    let patch_has = |heading| strings(input).iter().any(|patch| patch.contains(heading));
    match (name, kind) {
        // Codex has no tools to read or search with, and one tool for all changes to files.
        (CODEX_SHELL, Read) => runs_any(&READERS),
        // Claude Code searches through its shell too.
        (_, Search) if kind_of(name) == Some(Shell) => runs_any(&SEARCHERS),
        (CODEX_PATCH, Write) => changes().any(|change| change["kind"] == "add"),
        (CODEX_PATCH, Edit) => changes().any(|change| change["kind"] != "add"),
        (APPLY_PATCH, Write) => patch_has("*** Add File:"),
        (APPLY_PATCH, Edit) => patch_has("*** Update File:") || patch_has("*** Delete File:"),
        _ => kind_of(name) == Some(kind),
    }
}

/// Every string in a call's input.
pub fn strings(input: &Value) -> Vec<&str> {
    match input {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// The script of a shell call, without the `bash -lc '...'` that Codex wraps it in.
pub fn script(input: &Value) -> Option<String> {
    let command = input.as_str().or(input["command"].as_str()).or(input["cmd"].as_str())?;
    if command.len() <= MAX_SCRIPT_BYTES
        && let Some([shell, flag, script]) = shlex::split(command).as_deref()
        && shell.ends_with("sh")
        && flag.starts_with('-')
        && flag.ends_with('c')
    {
        return Some(script.clone());
    }
    Some(command.to_owned())
}

/// The words of each simple command in a shell call. Here-documents and the targets of output
/// redirections are left out, because they are written and not run or read.
pub fn commands(input: &Value) -> Vec<Vec<String>> {
    let script =
        script(input).filter(|script| script.len() <= MAX_SCRIPT_BYTES).unwrap_or_default();
    let mut pieces = vec![String::new()];
    let (mut quote, mut is_escaped) = (None, false);
    for character in without_here_documents(&script).chars() {
        let is_plain = quote.is_none() && !is_escaped;
        if !is_escaped
            && matches!(character, '\'' | '"')
            && quote.is_none_or(|open| open == character)
        {
            quote = quote.xor(Some(character));
        }
        is_escaped = character == '\\' && !is_escaped && quote != Some('\'');
        match pieces.last_mut() {
            Some(piece) if is_plain && character == '>' => *piece += " > ",
            Some(piece) if !(is_plain && ";&|\n()`".contains(character)) => piece.push(character),
            _ => pieces.push(String::new()),
        }
    }
    let words_of = |piece: &String| {
        let words: Vec<String> = shlex::Shlex::new(piece).collect();
        let is_output =
            |index: usize| words[index] == ">" || (index > 0 && words[index - 1] == ">");
        let kept =
            (0..words.len()).filter(|index| !is_output(*index)).map(|index| words[index].clone());
        kept.skip_while(|word| {
            word.contains('=') || matches!(&**word, "then" | "do" | "else" | "{")
        })
        .collect::<Vec<_>>()
    };
    pieces.iter().map(words_of).filter(|words| !words.is_empty()).collect()
}

fn without_here_documents(script: &str) -> String {
    let (mut kept, mut lines) = (String::new(), script.lines());
    while let Some(line) = lines.next() {
        kept.extend([line, "\n"]);
        let marker = line
            .split_once("<<")
            .and_then(|(_, rest)| rest.trim_start_matches('-').split_whitespace().next());
        if let Some(marker) = marker
            .map(|marker| marker.trim_matches(['\'', '"']))
            .filter(|marker| marker.starts_with(char::is_alphabetic))
        {
            lines.find(|line| line.trim() == marker);
        }
    }
    kept
}

/// A command's program, without its folder.
pub fn program(words: &[String]) -> &str {
    words.first().and_then(|first| first.rsplit('/').next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_name_finds_each_vendors_tool() {
        let codex = json!({ "command": "/bin/bash -lc \"cd a && sed -n '1,9p' b\"" });
        let added = json!({ "changes": [{ "path": "a", "kind": "add" }] });
        for (wanted, name, input, expected) in [
            ("shell", "Bash", &Value::Null, true),
            ("shell", "run_shell_command", &Value::Null, true),
            ("Bash", "command_execution", &codex, true),
            ("read", "command_execution", &codex, true),
            ("search", "command_execution", &codex, false),
            ("write", "file_change", &added, true),
            ("edit", "file_change", &added, false),
            ("search", "Glob", &Value::Null, true),
            ("Grep", "Glob", &Value::Null, false),
            ("web", "google_web_search", &Value::Null, true),
            ("read", "Bash", &codex, false),
            ("Bash", "bash", &Value::Null, true),
            ("Read", "view", &Value::Null, true),
            ("Write", "apply_patch", &json!({ "patchText": "*** Add File: a" }), true),
            ("Edit", "apply_patch", &json!({ "patchText": "*** Add File: a" }), false),
            ("mine", "mine", &Value::Null, true),
        ] {
            assert_eq!(is_call_of(wanted, name, input), expected, "{wanted} for {name}");
        }
    }

    #[test]
    fn a_script_is_split_into_the_commands_that_it_runs() {
        let script = "A=1 cat 'a;b' >out | wc\ncat <<'E'\nrm x\nE\necho $(date)";
        let commands: Vec<_> =
            commands(&json!({ "command": script })).iter().map(|words| words.join(" ")).collect();
        assert_eq!(commands, ["cat a;b", "wc", "cat <<E", "echo $", "date"]);
    }
}
