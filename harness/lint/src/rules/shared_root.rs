use std::collections::HashSet;

use super::help::{private_folder, snippet_hint};
use crate::facts::{Facts, TempPath};
use crate::rule::Rule;
use crate::syntax::Language;
use crate::value::Naming;
use crate::violation::Violation;

manual! {
    /// A folder in the temp folder that every user of the machine would share.
    ///
    /// Whoever runs the skill first owns `/tmp/tool`, and the second user is locked out. A user who
    /// gets there first on purpose can read or replace all that the skill keeps in it.
    ///
    /// Bad:
    ///
    /// ```sh
    /// mkdir -p /tmp/tool/cache
    /// ```
    ///
    /// Good, for one run. State that must be found again needs a guarded root: see `unguarded-root`.
    ///
    /// ```sh
    /// cache=$(mktemp -d "${TMPDIR:-/tmp}/tool.XXXXXX") || exit 1
    /// ```
}

pub(super) fn applies_to(path: &TempPath) -> bool {
    path.naming == Naming::Fixed && path.is_folder && path.language != Language::PowerShell
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    let folders = facts.shared_paths().filter(|path| applies_to(path));
    // If a file writes to a root, every other place where it names that root must change too.
    let claimed: HashSet<String> = folders
        .clone()
        .filter(|path| path.is_written_or_reserved())
        .map(|path| path.temp.truncated_to(1))
        .collect();
    for path in
        folders.filter(|path| path.is_named() && claimed.contains(&path.temp.truncated_to(1)))
    {
        let (root, name) = (path.temp.truncated_to(1), path.temp.stem());
        let message = format!("`{root}` is shared by every user of the machine");
        let for_one_run = format!("use `{}`", private_folder(path.language, &name));
        let help = match path.language {
            Language::Python => format!(
                "{for_one_run}; for state that must be found again, `testbay scratch snippet {name} --lang python` prints a guard"
            ),
            Language::JavaScript | Language::TypeScript | Language::Tsx => format!(
                "{for_one_run}, or keep state that must be found again under `os.homedir()`"
            ),
            _ => format!(
                "{for_one_run}, or for state that must be found again, a guarded `/tmp/{name}-$(id -u)`: {}",
                snippet_hint(&name)
            ),
        };
        found.push(Violation {
            cause: Some(root),
            ..Violation::new(Rule::SharedRoot, &path.span, message, help)
        });
    }
}
