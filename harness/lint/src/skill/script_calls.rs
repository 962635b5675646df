//! Whether a script that a page runs can run: its execute bit and its line ends.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::context::{Around, SourceFile, has_word};
use crate::skill_facts::ReferenceFault;
use crate::syntax::{Language, Span};

/// Only this much of a page is searched again for each call, which keeps the time linear.
const SEARCHED_BYTES: usize = 64 << 10;

/// What keeps the script at `real` from running, if the text at `span` runs it.
pub(super) fn fault_of(file: &SourceFile<'_>, span: &Span, real: &Path) -> Option<ReferenceFault> {
    let around = file.around(span);
    let command = command_before(&around);
    let is_given_to_shell =
        matches!(command.rsplit(' ').next(), Some("bash" | "sh" | "source" | "zsh"));
    let is_first_word = command.split(' ').all(|word| {
        matches!(word, "" | "sudo" | "exec" | "nohup" | "if" | "!" | "then" | "do" | "$")
            || is_assignment(word)
    });
    let language = real.extension().and_then(|end| Language::named(end.to_str()?));
    if !(is_first_word || is_given_to_shell)
        || (real.extension().is_some()
            && language.is_none_or(|language| language == Language::Markdown))
    {
        return None;
    }
    let metadata = real.metadata().ok().filter(|metadata| metadata.is_file())?;
    let mut head = Vec::new();
    let _ = std::fs::File::open(real).and_then(|script| script.take(256).read_to_end(&mut head));
    let has_crlf = head
        .split_inclusive(|byte| *byte == b'\n')
        .next()
        .is_some_and(|line| line.ends_with(b"\r\n"));
    let fault = if has_crlf && (head.starts_with(b"#!") || language == Some(Language::Shell)) {
        ReferenceFault::Crlf
    } else if is_first_word && metadata.permissions().mode() & 0o111 == 0 && !file.mentions_chmod()
    {
        ReferenceFault::NotExecutable
    } else {
        return None;
    };
    let is_run = is_given_to_shell || is_command(file, span, &around);
    (is_run && !file.is_ignored(span.start)).then_some(fault)
}

/// Whether a path at the start of its line or code span is run, as opposed to listed.
fn is_command(file: &SourceFile<'_>, span: &Span, around: &Around<'_>) -> bool {
    let next = around.after.trim_start_matches(['"', '\\']);
    let has_arguments = next.starts_with(' ')
        && next
            .trim_start()
            .starts_with(|c: char| c.is_ascii_alphanumeric() || "-\"'<$[{./~|>".contains(c))
        && !next.trim_start().starts_with("- ");
    let is_continued = file
        .lines_before(span.start, 1)
        .lines()
        .next()
        .is_some_and(|line| line.trim_end().ends_with('\\'));
    match file.fence_at(span) {
        _ if !file.is_markdown() => around.before.contains("\"command\""),
        Some(fence) if fence.language() == Some(Language::Shell) => {
            !is_continued && !around.is_in_comment()
        }
        Some(fence) => {
            fence.label.is_empty()
                && !is_continued
                && (next.starts_with(" --") || file.text[span.clone()].starts_with("./"))
        }
        None if !around.is_in_code_span() => {
            span.start < file.outline().body_start && around.before.contains("command:")
        }
        None => {
            let lead = around
                .before
                .rsplit_once('`')
                .map_or("", |(lead, _)| lead)
                .trim_end()
                .to_lowercase();
            // Prose may leave out the interpreter that the page's full commands have.
            let is_shorthand = || {
                let name = file.text[span.clone()].rsplit('/').next().unwrap_or_default();
                let start = &file.text[..file.text.floor_char_boundary(SEARCHED_BYTES)];
                start.lines().filter(|line| line.contains(name)).any(|line| {
                    has_word(line, &["python", "python3", "node", "bash", "uv run", "bun"])
                })
            };
            // `script.py SOME_NAME` points at a name in the script.
            let is_a_name = next.trim_start().starts_with(|c: char| c.is_ascii_uppercase())
                || lead.ends_with("see");
            (has_arguments && !is_a_name && !is_shorthand())
                || lead.ends_with('!')
                || (["run", "execute"]
                    .iter()
                    .any(|verb| lead.trim_end_matches(':').ends_with(verb))
                    && (file.text[span.clone()].starts_with("./")
                        || file.text[span.clone()].ends_with(".sh")))
        }
    }
}

/// The words of the same simple command before a path.
fn command_before<'t>(around: &Around<'t>) -> &'t str {
    let before = around.before.trim_end_matches(['"', '\\']);
    let before = before
        .rsplit_once("\"command\":")
        .or(before.rsplit_once("command:"))
        .map_or(before, |(_, command)| command.trim_start_matches([' ', '"']));
    before.rsplit(['`', '|', '&', ';', '(']).next().unwrap_or_default().trim()
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| {
        // An open quote means that the path is part of the value.
        !value.is_empty()
            && value.matches(['"', '\'']).count() % 2 == 0
            && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
    })
}
