use super::help::good_mktemp;
use crate::facts::{Facts, TemplateProblem};
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `mktemp` template or option that only some systems accept.
    ///
    /// With text after the Xs, BusyBox fails and macOS uses the name as it stands, so that the second
    /// run fails. BusyBox also needs six Xs, and only GNU has `--suffix`.
    ///
    /// `--fix` adds missing Xs. It never drops an extension, which another program may depend on.
    ///
    /// Bad:
    ///
    /// ```sh
    /// notes=$(mktemp "${TMPDIR:-/tmp}/notes-XXXXXX.md")
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// work=$(mktemp -d "${TMPDIR:-/tmp}/notes-XXXXXX") || exit 1
    /// notes="$work/notes.md"
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for call in &facts.mktemps {
        let for_extension = || {
            format!(
                "end the template with the Xs; for an extension, name a file inside `{}`",
                good_mktemp(true)
            )
        };
        let (message, help) = match call.unportable {
            None => continue,
            Some(TemplateProblem::TextAfterXs) => (
                "text after the Xs fails on BusyBox, and macOS does not honour it",
                for_extension(),
            ),
            Some(TemplateProblem::SuffixOption) => {
                ("`mktemp --suffix` fails on macOS and BusyBox", for_extension())
            }
            Some(TemplateProblem::TooFewXs) => {
                let good = call.rewrite.clone().unwrap_or_else(|| good_mktemp(call.makes_folder));
                ("a template with fewer than six Xs fails on BusyBox", format!("write `{good}`"))
            }
        };
        found.push(Violation {
            fix: call.rewrite.clone(),
            moved_name: call.moved_name.clone(),
            ..Violation::new(Rule::MktempNotPortable, &call.span, message, help)
        });
    }
}
