//! Deciding what a code block holds: a script, a terminal session, more Markdown, or output.

use std::ops::Range;

use super::examples::{self, DocumentContext};
use super::{lost_variables, settings};
use crate::hooks;
use crate::reader::Reader;
use crate::shell::looks_like_command;
use crate::syntax::{Language, Snippet, TooComplex, mentions_temp, variables_read};
use crate::value::read_by;

/// Whether the block mentions a temp path, or a variable that an earlier block set to a root.
fn is_relevant(reader: &Reader, text: &str) -> bool {
    mentions_temp(text)
        || (text.contains("mkdir") && !read_by(&reader.root_variables, text).is_empty())
}

/// The first word of a fence's info string, in lower case.
pub(super) fn label_of(info: &str) -> String {
    let mut words = info.split(|c: char| !c.is_ascii_alphanumeric() && !"-!".contains(c));
    words.find(|word| !word.is_empty()).unwrap_or_default().to_ascii_lowercase()
}

pub(super) fn is_session(label: &str) -> bool {
    matches!(label, "console" | "terminal" | "shell-session" | "sh-session" | "shellsession")
}

/// Whether [`read`] could find anything in a block with this text.
pub(super) fn may_matter(reader: &Reader, text: &str) -> bool {
    is_relevant(reader, text)
        || variables_read(text).any(|(_, name)| reader.fence_variables.contains(name))
}

pub(super) fn read(
    reader: &mut Reader,
    info: &str,
    block: &Snippet<'_>,
    context: &DocumentContext,
) -> Result<(), TooComplex> {
    let is_bad_example = context.is_bad_example();
    let exempt = examples::bad_lines(block, is_bad_example);
    reader.facts.exempt.extend(exempt.into_iter().map(|range| block.span(range)));

    let label = label_of(info);
    let language = Language::of_label(&label)
        .or_else(|| Language::of_shebang(&block.text).filter(|_| label.is_empty()));
    if language == Some(Language::Shell) && !is_bad_example {
        lost_variables::read(
            block,
            "mktemp",
            &mut reader.fence_variables,
            &mut reader.facts.lost_variables,
        );
    }
    if !is_relevant(reader, &block.text) {
        return Ok(());
    }
    if settings::LABELS.contains(&&*label) {
        settings::read(reader, block, context.intro())?;
    }
    reader.fence_label.clone_from(&label);
    let is_session = is_session(&label);
    let is_plain = matches!(&*label, "" | "text" | "txt" | "plaintext");
    if (language == Some(Language::Shell) || is_session || is_plain)
        && let Some(commands) = prompted_lines(block)
    {
        return read_shell(reader, &block.gather(commands));
    }
    match language {
        Some(Language::Shell) => read_shell(reader, block),
        Some(language) => reader.read(language, block),
        None if label == "!" => read_shell(reader, block),
        None if matches!(&*label, "json" | "jsonc") => hooks::read(reader, block),
        None if is_plain && looks_like_python(&block.text) => reader.read(Language::Python, block),
        None if is_plain || is_session => read_unlabelled(reader, block),
        None => Ok(()),
    }
}

fn read_shell(reader: &mut Reader, script: &Snippet<'_>) -> Result<(), TooComplex> {
    let inherited = read_by(&reader.root_variables, &script.text);
    reader.read_shell(script, inherited)
}

/// The commands of a terminal session, without prompts or output. `None` if it has no prompt.
pub(super) fn prompted_lines(block: &Snippet<'_>) -> Option<Vec<Range<usize>>> {
    let mut commands: Vec<Range<usize>> = Vec::new();
    let mut continues = false;
    for (range, line) in block.lines() {
        let trimmed = line.trim_start();
        let follows_command = commands.last().is_some_and(|last| last.end == range.start);
        let command = after_prompt(trimmed)
            .or_else(|| trimmed.strip_prefix("> ").filter(|_| follows_command))
            .or(continues.then_some(line));
        commands.extend(command.map(|command| range.end - command.len()..range.end));
        continues =
            command.is_some() && ["\\", "&&", "|"].iter().any(|end| line.trim_end().ends_with(end));
    }
    if commands.is_empty() { None } else { Some(commands) }
}

fn after_prompt(line: &str) -> Option<&str> {
    let (prompt, command) = line.split_once(' ')?;
    let is_prompt =
        matches!(prompt, "$" | "%" | "❯") || (prompt.ends_with('$') && prompt.contains('@'));
    if is_prompt { Some(command) } else { None }
}

/// An unlabelled block is shell if it reads like it. Otherwise it may be a prompt for a sub-agent,
/// with its own fences and instructions, or just output, in which nothing will be found.
fn read_unlabelled(reader: &mut Reader, block: &Snippet<'_>) -> Result<(), TooComplex> {
    let mut continues = false;
    let (mut commands, mut others) = (Vec::new(), 0);
    for (range, line) in block.lines() {
        let line = line.trim();
        if continues || looks_like_command(line) {
            commands.push(range);
            continues = line.ends_with('\\');
        } else if !line.is_empty() && !line.starts_with('#') {
            others += 1;
        }
    }
    // Lines of `key=value` with no command among them are the content of a file.
    let is_setting = |line: &Range<usize>| {
        let line = block.text[line.clone()].trim();
        line.split_once('=')
            .is_some_and(|(key, _)| !key.contains(|c: char| c.is_ascii_uppercase() || c == ' '))
            && !line.contains(['$', '`', ';', '"'])
    };
    if commands.len() > 1 && commands.iter().all(is_setting) {
        return Ok(());
    }
    let has_fence = block.text.contains("```") || block.text.contains("~~~");
    let starts_a_heredoc = commands.iter().any(|line| block.text[line.clone()].contains("<<"));
    if !has_fence && (commands.len() > others || starts_a_heredoc) {
        return read_shell(reader, block);
    }
    if !has_fence {
        read_shell(reader, &block.gather(commands))?;
    }
    // Indented text would parse as another unlabelled block and recurse, so it is unindented first.
    let unindented = block
        .lines()
        .map(|(range, line)| range.end - line.trim_start_matches([' ', '\t']).len()..range.end);
    reader.read(Language::Markdown, &block.gather(unindented))
}

fn looks_like_python(text: &str) -> bool {
    let is_statement = |line: &str| {
        ["import ", "def ", "with open("].iter().any(|start| line.starts_with(start))
            || (line.starts_with("from ") && line.contains(" import "))
    };
    !text.contains("```") && text.lines().any(is_statement) && !text.contains("<<")
}
