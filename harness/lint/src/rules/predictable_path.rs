use super::help::private_folder;
use super::shared_root;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::syntax::Language;
use crate::value::Naming;
use crate::violation::Violation;

manual! {
    /// A file in the shared temp folder whose name is fixed or can be guessed.
    ///
    /// Two runs overwrite each other's file, and another user can put a file or a symlink there first.
    /// `$$`, a time, `$RANDOM`, a port or an item's name does not make a name safe. The rule covers
    /// `/tmp`, `/var/tmp`, `/private/tmp`, `${TMPDIR:-/tmp}`, `gettempdir()`, `os.tmpdir()` and `$env:TEMP`.
    ///
    /// There is no automatic fix: an agent's next shell call would not have the variable, so the skill
    /// must also say how the path is passed on.
    ///
    /// Bad:
    ///
    /// ```sh
    /// cat > /tmp/comment.md; gh pr comment 1 --body-file /tmp/comment.md
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// body=$(mktemp "${TMPDIR:-/tmp}/comment.XXXXXX") || exit 1
    /// cat > "$body"; gh pr comment 1 --body-file "$body"
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    let paths = facts.shared_paths().filter(|path| {
        path.is_written_or_reserved() && !path.is_root() && !shared_root::applies_to(path)
    });
    for path in paths {
        let (place, name) = (path.temp.truncated_to(1), path.temp.stem());
        let (shown, problem) = match path.naming {
            // On Windows each user has a temp folder of their own.
            _ if path.language == Language::PowerShell => {
                (place.replace("${TMPDIR:-/tmp}/", "$env:TEMP\\"), "can be the same for two runs")
            }
            Naming::Fixed => (place.clone(), "is the same for every run and every user"),
            _ => (place.clone(), "can be guessed, and taken first"),
        };
        let help =
            format!("keep it in a private folder from `{}`", private_folder(path.language, &name));
        let violation = Violation::new(
            Rule::PredictablePath,
            &path.span,
            format!("the temp path `{shown}` {problem}"),
            help,
        );
        found.push(Violation { cause: Some(place), ..violation });
    }
}
