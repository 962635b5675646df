use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `mktemp` result assigned to `TMPDIR`.
    ///
    /// `TMPDIR` is usually exported, so every later program puts its own files there, and fails once the
    /// script has removed the folder. In a shell that lives on, as an agent's does, so does the damage;
    /// and a clean-up that runs without the assignment removes the user's whole temp folder.
    ///
    /// Setting it for one command, as in `TMPDIR=$(mktemp ...) make`, is not reported.
    ///
    /// Bad:
    ///
    /// ```sh
    /// TMPDIR=$(mktemp -d "${TMPDIR:-/tmp}/tool.XXXXXX")
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// work_dir=$(mktemp -d "${TMPDIR:-/tmp}/tool.XXXXXX")
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for span in &facts.tmpdir_overwrites {
        let message = "this replaces TMPDIR, which every later program reads";
        found.push(Violation::new(
            Rule::TmpdirClobbered,
            span,
            message,
            "use a name of your own, such as `work_dir`",
        ));
    }
}
