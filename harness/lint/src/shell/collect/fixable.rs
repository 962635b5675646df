//! The two commands that `--fix` can rewrite, and when that is safe.

use std::collections::HashSet;
use std::ops::Range;

use crate::facts::{InstallDir, Mktemp, TmpdirProblem};
use crate::shell::ast::{Command, Word};
use crate::shell::expand::expand;
use crate::shell::mktemp;
use crate::shell::programs::{FolderArguments, is_private_mode};
use crate::syntax::Snippet;
use crate::value::Variables;

pub(super) fn mktemp_call(
    code: &Snippet<'_>,
    command: &Command,
    arguments: &[Word],
    variables: &Variables,
    has_tried_tmpdir: bool,
) -> Option<Mktemp> {
    let mut call = mktemp::analyse(arguments, variables, &code.text)?;
    if has_tried_tmpdir && call.ignores_tmpdir.take().is_some() {
        call.rewrite = None;
    }
    // In `TMPDIR=x mktemp`, a `$TMPDIR` in the new template would expand to the old value.
    let is_depended_on = !command.assignments.is_empty();
    if matches!(call.ignores_tmpdir, Some(TmpdirProblem::Literal(_))) {
        let template =
            arguments.last().map(|word| code.text[word.range.clone()].replace(['"', '\''], ""));
        let name = template.as_deref().and_then(|template| template.rsplit('/').next());
        call.moved_name = name
            .map(|name| name.trim_end_matches('X').trim_end_matches(['-', '_', '.']).to_owned());
    }
    let name = &command.words[command.words.len() - arguments.len() - 1];
    let range = name.range.start..arguments.last().unwrap_or(name).range.end;
    let is_plain = &code.text[name.range.clone()] == "mktemp" && range.end <= command.range.end;
    let rewrite = call.rewrite.filter(|_| is_plain && !is_depended_on && can_rewrite(code, &range));
    Some(Mktemp { span: code.span(range), rewrite, ..call })
}

/// `None` unless an operand is a temp path or is in `guarded`, the paths tested with `-L` or `-O`.
pub(super) fn install_call(
    code: &Snippet<'_>,
    command: &Command,
    arguments: &FolderArguments<'_>,
    variables: &Variables,
    guarded: &HashSet<String>,
) -> Option<InstallDir> {
    let is_guard = |word: &&Word| {
        let value = expand(word, variables);
        value.temp().is_some() || guarded.contains(&value.to_string())
    };
    if !arguments.operands.iter().any(is_guard) {
        return None;
    }
    let operands: Vec<&str> =
        arguments.operands.iter().map(|word| &code.text[word.range.clone()]).collect();
    let operands = operands.join(" ");
    // The operands are written twice, so they must expand the same both times.
    let is_repeatable =
        !operands.replace("$(id -u)", "").contains(['(', '`']) && !operands.contains("RANDOM");
    let is_plain = code.text[command.range.clone()].starts_with("install")
        && command.words.last().is_some_and(|last| last.range.end <= command.range.end)
        && arguments.flags == "d"
        && arguments.mode.is_some_and(is_private_mode);
    // `((` would start arithmetic.
    let gap = if code.text[..command.range.start].ends_with('(') { " " } else { "" };
    let rewrite = if is_plain && is_repeatable && can_rewrite(code, &command.range) {
        Some(format!("{gap}(umask 077; mkdir -p {operands} && chmod 700 {operands}){gap}"))
    } else {
        None
    };
    Some(InstallDir { span: code.span(command.range.clone()), rewrite })
}

fn can_rewrite(code: &Snippet<'_>, range: &Range<usize>) -> bool {
    // If anything but a command terminator follows, the grammar ended the command too early.
    let next = code.text[range.end..].trim_start_matches([' ', '\t']);
    let is_whole = next.is_empty()
        || next.starts_with(['\n', ';', '|', '&', ')', '`', '#', '<', '>'])
        || next.starts_with("2>");
    is_whole && code.is_editable(range) && !code.text[range.clone()].contains(['\n', '\r'])
}
