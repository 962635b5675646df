//! The shell commands of hooks, in YAML front matter and in JSON or YAML examples.
//!
//! The text is scanned line by line instead of parsed, because front matter is often invalid YAML
//! that agents still load.

use super::reader::Reader;
use super::syntax::{Language, Snippet, TooComplex, mentions_temp};

pub(super) fn read(reader: &mut Reader, settings: &Snippet<'_>) -> Result<(), TooComplex> {
    // Other `command` keys belong to containers, servers and sample payloads.
    if !settings.text.contains("hooks") || !mentions_temp(&settings.text) {
        return Ok(());
    }
    let lines: Vec<_> = settings.lines().collect();
    for (index, (range, line)) in lines.iter().enumerate() {
        let Some(CommandKey { key_column, value }) = command_value(line) else { continue };
        let start = range.end - value.len();
        let command =
            match value.chars().next() {
                Some('|' | '>') => {
                    let indentation = |line: &str| line.len() - line.trim_start().len();
                    let body = lines[index + 1..].iter();
                    let body = body.take_while(|(_, line)| {
                        line.trim().is_empty() || indentation(line) > key_column
                    });
                    settings.gather(body.map(|(range, line)| {
                        range.end - line.trim_start_matches(' ').len()..range.end
                    }))
                }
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
        reader.read(Language::Shell, &command)?;
    }
    Ok(())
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
