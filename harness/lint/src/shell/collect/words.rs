//! Faults that show in a single word: its use of TMPDIR, text after `$(mktemp)`, and a pattern to delete.

use crate::facts::{Assumption, TmpdirAssumption};
use crate::shell::ast::{Modifier, Piece, Word};
use crate::shell::expand::expand;
use crate::shell::programs::runs_mktemp;
use crate::syntax::Snippet;
use crate::value::{Value, Variables};

/// Whether `text` sets TMPDIR or tests that it is set.
pub(crate) fn settles_tmpdir(text: &str) -> bool {
    text.match_indices("TMPDIR").any(|(at, name)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let operator = before.trim_end_matches(['$', '{', '"', ' ']);
        !before.ends_with(|c: char| c.is_alphanumeric() || c == '_')
            && (["=", ":=", ":?", "?", ":+", "+", ":-}", "-}"]
                .iter()
                .any(|end| after.starts_with(end))
                || ([" -n", " -z", " -v", "[ -d", "[ -w", "! -d", "test -d"]
                    .iter()
                    .any(|test| operator.ends_with(test))))
    })
}

/// `is_settled` says that TMPDIR is known to be set.
pub(super) fn tmpdir_assumption(
    code: &Snippet<'_>,
    word: &Word,
    is_settled: bool,
) -> Option<TmpdirAssumption> {
    let [Piece::Variable { name, modifier }, Piece::Text(next), ..] = &word.pieces[..] else {
        return None;
    };
    let lacks_slash = next.starts_with(|c: char| c.is_alphanumeric() || c == '.');
    let assumption = match modifier {
        _ if name != "TMPDIR" => return None,
        Modifier::None if !is_settled && (lacks_slash || next.starts_with('/')) => {
            Assumption::IsSet
        }
        Modifier::Default { .. } if lacks_slash => Assumption::EndsInSlash,
        _ => return None,
    };
    let written = &code.text[word.range.clone()];
    let start = written.find('$')?;
    let length = if written[start..].starts_with("${") {
        written[start..].find('}')? + 1
    } else {
        "$TMPDIR".len()
    };
    let range = word.range.start + start..word.range.start + start + length;
    let is_usual = ["$TMPDIR", "${TMPDIR}", "${TMPDIR:-/tmp}", "${TMPDIR:-/tmp/}"]
        .contains(&code.text.get(range.clone())?);
    let rewrite = format!("${{TMPDIR:-/tmp}}{}", if lacks_slash { "/" } else { "" });
    let rewrite = Some(rewrite).filter(|_| is_usual && code.is_editable(&range));
    Some(TmpdirAssumption { span: code.span(range), assumption, rewrite })
}

/// Whether the word is `$(mktemp ...)` with more of a name after it.
pub(super) fn extends_mktemp(code: &Snippet<'_>, word: &Word) -> bool {
    let [Piece::Substitution(call, _), Piece::Text(next), ..] = &word.pieces[..] else {
        return false;
    };
    // `mktemp -u` has its own finding, and after `| sed` the name is something else.
    let is_plain = || {
        !code.text[call.range.clone()].contains('|')
            && call.first_command().is_some_and(|command| {
                !command
                    .arguments()
                    .iter()
                    .any(|option| option.prefix().starts_with('-') && option.prefix().contains('u'))
            })
    };
    runs_mktemp(call) && next.starts_with(['.', '-', '_']) && is_plain()
}

/// The arguments with which `rm` or `find` deletes what other runs made in the temp folder.
pub(super) fn shared_patterns<'w>(
    program: &str,
    arguments: &'w [Word],
    variables: &Variables,
) -> Vec<&'w Word> {
    let is_pattern = |text: &str| text.contains(['*', '?']);
    match program {
        "rm" => arguments
            .iter()
            .filter(|word| is_shared(&expand(word, variables), is_pattern))
            .collect(),
        "find" => {
            let has = |options: &[&str]| {
                arguments.iter().any(|word| options.contains(&word.program_name()))
            };
            let deletes_all = arguments
                .first()
                .is_some_and(|word| expand(word, variables).is_temp_folder())
                && has(&["-delete", "rm"])
                && !has(&[
                    "-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin", "-newer", "-newermt",
                ]);
            let names = arguments.windows(2).filter(|pair| {
                deletes_all && matches!(pair[0].literal(), Some("-name" | "-iname"))
            });
            names
                .map(|pair| &pair[1])
                .filter(|name| name.literal().is_some_and(is_pattern))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Whether the path has a pattern, with nothing up to the end of that name that could belong to one run.
fn is_shared(path: &Value, is_pattern: impl Fn(&str) -> bool) -> bool {
    path.temp().is_some_and(|temp| temp.names.iter().map_while(Value::literal).any(is_pattern))
}
