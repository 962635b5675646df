//! The commands of hooks and of `run:` steps, in YAML and JSON files, front matter and examples.
//!
//! The text is scanned line by line instead of parsed, because front matter is often invalid YAML
//! that agents still load.

use std::ops::Range;

use super::reader::Reader;
use super::syntax::{Language, Snippet, TooComplex, mentions_temp};

/// A step's `shell:` is this close to its `run:`, or to the end of that block.
const MAX_STEP_LINES: usize = 12;

pub(super) fn read(reader: &mut Reader, settings: &Snippet<'_>) -> Result<(), TooComplex> {
    if !mentions_temp(&settings.text) {
        return Ok(());
    }
    // Other `command` keys belong to containers, servers and sample payloads.
    let has_hooks = settings.text.contains("hooks");
    let first_call = reader.facts.mktemps.len();
    let lines: Vec<_> = settings.lines().collect();
    let mut block_end = 0;
    for (index, (range, line)) in lines.iter().enumerate() {
        let key = run_value(line).or_else(|| command_value(line).filter(|_| has_hooks));
        let Some(CommandKey { key_column, value }) = key.filter(|_| index >= block_end) else {
            continue;
        };
        let is_in_block = |(_, line): &&(Range<usize>, &str)| {
            line.trim().is_empty() || indentation(line) > key_column
        };
        let block = if value.starts_with(['|', '>']) {
            lines[index + 1..].iter().take_while(is_in_block).count()
        } else {
            0
        };
        block_end = index + 1 + block;
        let start = range.end - value.len();
        let command = match value.chars().next() {
            Some('|' | '>') => settings.gather(
                lines[index + 1..block_end]
                    .iter()
                    .map(|(range, line)| range.end - line.trim_start_matches(' ').len()..range.end),
            ),
            Some(quote @ ('"' | '\'')) => {
                let length = quoted_length(&value[1..], quote);
                settings.unescaped(
                    start + 1..start + 1 + length,
                    if quote == '"' { "\"\\/" } else { "" },
                )
            }
            // `unescaped` turns fixes off: a rewrite could add `: ` or ` #`, which would end a
            // plain YAML scalar.
            _ => settings.unescaped(start..range.end, ""),
        };
        if mentions_temp(&command.text)
            && let Some(language) = step_language(&lines[..=index], &lines[block_end..], key_column)
        {
            // A workflow's `${{ ... }}` is filled in before the shell sees it.
            let mut command = command;
            command.has_placeholders |= command.text.contains("${{");
            reader.read(language, &command)?;
        }
    }
    // A workflow chooses its machines, and every form of mktemp works on Linux.
    if settings.text.contains("runs-on:") && !settings.text.to_ascii_lowercase().contains("macos") {
        for call in &mut reader.facts.mktemps[first_call..] {
            (call.ignores_tmpdir, call.unportable) = (None, None);
        }
    }
    Ok(())
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The language that the step's `shell:` key names, or shell without one. `before` ends with the command's key.
fn step_language(
    before: &[(Range<usize>, &str)],
    after: &[(Range<usize>, &str)],
    key_column: usize,
) -> Option<Language> {
    let starts_step = |(_, line): &(Range<usize>, &str)| {
        !line.trim().is_empty() && indentation(line) < key_column
    };
    let own_before = before
        .iter()
        .rev()
        .take(MAX_STEP_LINES)
        .position(starts_step)
        .map_or(before.len().min(MAX_STEP_LINES), |first| first + 1);
    let own_after = after.iter().take(MAX_STEP_LINES).take_while(|line| !starts_step(line));
    let mut own = before[before.len() - own_before..].iter().chain(own_after);
    match own.find_map(|(_, line)| {
        line.get(key_column..)?.strip_prefix("shell:")?.split_whitespace().next()
    }) {
        Some(shell) => Language::of_label(shell.trim_matches(['"', '\'']))
            .or(Language::of_shebang(&format!("#!{shell}"))),
        None => Some(Language::Shell),
    }
}

fn run_value(line: &str) -> Option<CommandKey<'_>> {
    let key = line.trim_start_matches([' ', '-']);
    let value = key.strip_prefix("run:")?.trim_start_matches([' ', '\t']);
    Some(CommandKey { key_column: line.len() - key.len(), value })
}

struct CommandKey<'a> {
    key_column: usize,
    /// The rest of the line after the colon.
    value: &'a str,
}

fn command_value(line: &str) -> Option<CommandKey<'_>> {
    line.match_indices("command").find_map(|(column, key)| {
        let starts_word = !line[..column].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let value = line[column + key.len()..].trim_start_matches('"').strip_prefix(':')?;
        if !starts_word {
            return None;
        }
        Some(CommandKey { key_column: column, value: value.trim_start_matches([' ', '\t']) })
    })
}

fn quoted_length(text: &str, quote: char) -> usize {
    if quote == '\'' {
        return text.rfind(quote).unwrap_or(text.len());
    }
    let mut escaped = false;
    let closes = |c: char| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    };
    text.find(closes).unwrap_or(text.len())
}
