use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A delete by wildcard in the shared temp folder.
    ///
    /// It also removes the files of every other run, including those still at work. A pattern with a
    /// variable in its name is not reported, nor is a `find` that asks for old files. In Markdown it is a warning.
    ///
    /// Bad:
    ///
    /// ```sh
    /// rm -rf /tmp/render-*
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// work=$(mktemp -d "${TMPDIR:-/tmp}/render-XXXXXX") || exit 1
    /// rm -rf "$work"
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for span in &facts.glob_deletes {
        let help = "keep this run's files in a folder from `mktemp -d`, and remove that one folder";
        found.push(Violation::new(
            Rule::GlobDelete,
            span,
            "this pattern also removes the files of other runs",
            help,
        ));
    }
}
