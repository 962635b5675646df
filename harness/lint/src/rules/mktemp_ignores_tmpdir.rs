use super::help::good_mktemp;
use crate::facts::{Facts, TmpdirProblem};
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `mktemp` call that does not put its file under `$TMPDIR` everywhere.
    ///
    /// Agent sandboxes allow writing to `$TMPDIR` and often to nothing else. With no template, or with
    /// `-t`, macOS ignores that variable; a template under a literal `/tmp` ignores it on every system.
    ///
    /// `--fix` rewrites the call, unless it also has text after the Xs, or a file of the skill looks for its
    /// result under `/tmp`.
    ///
    /// Bad:
    ///
    /// ```sh
    /// work=$(mktemp -d -t tool-XXXXXX)
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// work=$(mktemp -d "${TMPDIR:-/tmp}/tool-XXXXXX")
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for call in &facts.mktemps {
        let message = match call.ignores_tmpdir {
            None => continue,
            Some(TmpdirProblem::NoTemplate) => {
                "`mktemp` with no template ignores TMPDIR on macOS".to_owned()
            }
            Some(TmpdirProblem::DashT) => "`mktemp -t` ignores TMPDIR on macOS".to_owned(),
            Some(TmpdirProblem::Literal(base)) => {
                format!("a template under a literal `{base}` ignores TMPDIR")
            }
        };
        let help = match &call.rewrite {
            _ if !call.in_shell => {
                "leave the folder to the library, or start from `os.tmpdir()`".to_owned()
            }
            rewrite => format!(
                "write `{}`",
                rewrite.clone().unwrap_or_else(|| good_mktemp(call.makes_folder))
            ),
        };
        found.push(Violation {
            fix: call.rewrite.clone(),
            moved_name: call.moved_name.clone(),
            ..Violation::new(Rule::MktempIgnoresTmpdir, &call.span, message, help)
        });
    }
}
