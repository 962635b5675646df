use std::path::Path;

use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A variable that gets a `mktemp` result in one code fence, and is used in another.
    ///
    /// An agent runs each fence in a new shell, where the variable is empty: `"$work/notes.md"` is then
    /// `/notes.md`. The rule is quiet if the first fence prints the path, if the text says how to carry it
    /// over, and in a README and its kin, whose reader keeps one shell. In a `SKILL.md`, `testbay lint` also warns
    /// of the result of any other command.
    ///
    /// Bad:
    ///
    /// ````md
    /// ```sh
    /// work=$(mktemp -d "${TMPDIR:-/tmp}/draft.XXXXXX") || exit 1
    /// ```
    ///
    /// ```sh
    /// git log > "$work/draft.md"
    /// ```
    /// ````
    ///
    /// Good:
    ///
    /// ````md
    /// ```sh
    /// mktemp -d "${TMPDIR:-/tmp}/draft.XXXXXX"
    /// ```
    ///
    /// ```sh
    /// git log > "<the folder printed above>/draft.md"
    /// ```
    /// ````
}

/// Whether an agent, and not a person at one shell, is likely to follow this document.
pub(crate) fn applies_to(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    !["readme", "contributing", "install", "development", "releasing"]
        .iter()
        .any(|start| name.starts_with(start))
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    let others = facts.skill.lost_variables.iter().map(|lost| (lost, true));
    for (lost, is_advice) in facts.lost_variables.iter().map(|lost| (lost, false)).chain(others) {
        let message = format!(
            "`{}` was set in an earlier fence, and is empty in the new shell that runs this one",
            lost.name
        );
        let help = "print the value where it is set, and tell the agent to put that here; or join the fences";
        found.push(
            Violation::new(Rule::LostVariable, &lost.span, message, help).advice_if(is_advice),
        );
    }
}
