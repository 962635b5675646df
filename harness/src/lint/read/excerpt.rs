//! Cutting a long script down to the top-level statements that can bear on a finding.
//!
//! Parsing is a hundred times slower than scanning, and a script of a thousand lines typically has
//! two that matter. The excerpt keeps those, what gives values to their names, and what uses the
//! names that they set.

use std::collections::HashMap;
use std::ops::Range;

use super::outline::{self, Line};
use super::{Language, mentions_temp};

/// How many assignments away from a temp word a line may be.
const HOPS: usize = 4;
const CLOSERS: [&str; 13] = [
    "fi", "done", "esac", "else", "elif", "then", "do", "except", "finally", "catch", "}", ")",
    ";;",
];
const DECLARERS: [&str; 7] = ["def", "function", "class", "const", "let", "var", "for"];

/// The parts of `text` worth parsing, or `None` if the whole must be.
pub(crate) fn relevant_parts(language: Language, text: &str) -> Option<Vec<Range<usize>>> {
    let lines = outline::lines(language, text)?;
    let code = |line: &Line| &text[line.range.start..line.code_end];
    // A docstring is a statement that starts with a quote.
    let is_docstring =
        |line: &Line| language == Language::Python && code(line).trim_start().starts_with("\"\"\"");
    let mut hot: Vec<usize> = (0..lines.len())
        .filter(|i| mentions_temp(code(&lines[*i])) && !is_docstring(&lines[*i]))
        .collect();
    if hot.is_empty() {
        return Some(Vec::new());
    }

    // For each line, the first line of its top-level statement.
    let mut heads = Vec::with_capacity(lines.len());
    for (index, line) in lines.iter().enumerate() {
        let follows_decorator = index > 0 && code(&lines[index - 1]).starts_with('@');
        let is_head = line.is_outermost && !follows_decorator && starts_statement(code(line));
        heads.push(if is_head { index } else { heads.last().copied().unwrap_or(0) });
    }
    let names: Vec<Vec<Name<'_>>> = lines
        .iter()
        .map(|line| if is_docstring(line) { Vec::new() } else { names(language, code(line)) })
        .collect();
    let mut places: HashMap<&str, Vec<(usize, bool)>> = HashMap::new();
    for (index, name) in names
        .iter()
        .enumerate()
        .flat_map(|(index, names)| names.iter().map(move |name| (index, name)))
    {
        places.entry(name.text).or_default().push((index, name.is_set));
    }
    let is_function = |head: usize| {
        code(&lines[head]).contains('(') && !code(&lines[head]).starts_with(['i', 't', 'w'])
    };
    let is_local = |index: usize| {
        language != Language::Shell && heads[index] != index && is_function(heads[index])
    };

    let mut needed = vec![false; lines.len()];
    let mut unspread = places.clone();
    let mut reached = hot.clone();
    for hop in 0..HOPS {
        let mut next = Vec::new();
        for index in hot {
            let gives_result = hop == 0 || code(&lines[index]).contains("return");
            let own = names[index].iter().filter(|_| !is_local(index));
            let function =
                names[heads[index]].iter().filter(|_| gives_result && is_function(heads[index]));
            let uses = own
                .chain(function)
                .filter(|name| name.is_set)
                .filter_map(|name| unspread.remove(name.text));
            next.extend(uses.flatten().map(|(index, _)| index));
        }
        reached.extend(&next);
        hot = next;
    }
    for _ in 0..=HOPS {
        reached.retain(|index| !std::mem::replace(&mut needed[*index], true));
        let wanted =
            reached.iter().flat_map(|index| names[*index].iter().map(|name| (*index, name.text)));
        let mut sources = Vec::new();
        for (user, name) in wanted {
            let setters = places.remove(name).into_iter().flatten();
            // Another function's local variable is not this one's, and shell functions are run, not read.
            sources.extend(
                setters
                    .filter(|(index, is_set)| {
                        *is_set && (!is_local(*index) || heads[*index] == heads[user])
                    })
                    .map(|place| place.0),
            );
        }
        reached = sources;
    }

    let mut kept = vec![false; lines.len()];
    for (index, line) in lines.iter().enumerate() {
        let sets_mode = index == 0
            || ["set -", "set +", "cd ", "from tempfile"]
                .iter()
                .any(|start| code(line).starts_with(start));
        kept[heads[index]] |= needed[index] || sets_mode;
    }
    Some(
        lines
            .into_iter()
            .zip(heads)
            .filter(|(_, head)| kept[*head])
            .map(|(line, _)| line.range)
            .collect(),
    )
}

fn starts_statement(code: &str) -> bool {
    let is_closer = |closer: &&str| {
        code.strip_prefix(*closer)
            .is_some_and(|rest| !rest.starts_with(is_name_character) || closer.len() == 1)
    };
    code.starts_with(|c: char| !c.is_whitespace() && c != '{') && !CLOSERS.iter().any(is_closer)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

struct Name<'a> {
    text: &'a str,
    /// Whether the line assigns or defines it.
    is_set: bool,
}

fn names(language: Language, code: &str) -> Vec<Name<'_>> {
    let is_shell = language == Language::Shell;
    // Past the first bracket, `name=` is a keyword argument.
    let targets_end = if is_shell { code.len() } else { code.find('(').unwrap_or(code.len()) };
    let (mut names, mut end, mut previous) = (Vec::new(), 0, "");
    let bytes = code.as_bytes();
    while let Some(gap) = bytes[end..].iter().position(|byte| is_name_character(char::from(*byte)))
    {
        let start = end + gap;
        end = start
            + bytes[start..]
                .iter()
                .take_while(|byte| is_name_character(char::from(**byte)))
                .count();
        let (text, after) =
            (&code[start..end], if is_shell { &code[end..] } else { code[end..].trim_start() });
        let is_assigned = (after.starts_with('=') && !after.starts_with("=="))
            || after.starts_with(":=")
            || (after.starts_with(':') && names.is_empty());
        let is_defined = (gap == 1 && DECLARERS.contains(&previous))
            || (is_shell && after.trim_start().starts_with("()"));
        names.push(Name { text, is_set: start < targets_end && (is_assigned || is_defined) });
        previous = text;
    }
    names
}
