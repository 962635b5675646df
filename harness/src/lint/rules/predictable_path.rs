use super::shared_root;
use crate::lint::facts::Facts;
use crate::lint::rule::Rule;
use crate::lint::value::Naming;
use crate::lint::violation::Violation;

manual! {
    /// A file in the shared temp folder whose name is fixed or can be guessed.
    ///
    /// Two runs overwrite each other's file, and another user can put a file or a symlink there first.
    /// `$$`, a time, `$RANDOM`, a port or an item's name does not make a name safe. The rule covers
    /// `/tmp`, `/var/tmp`, `/private/tmp`, `${TMPDIR:-/tmp}`, `gettempdir()` and `os.tmpdir()`.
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
    let paths = facts.paths.iter().filter(|path| {
        path.is_written_or_reserved() && !path.is_root() && !shared_root::applies_to(path)
    });
    for path in paths {
        let (place, name) = (path.temp.truncated_to(1), path.temp.stem());
        let problem = if path.naming == Naming::Fixed {
            "is the same for every run and every user"
        } else {
            "can be guessed, and taken first"
        };
        let help = format!(
            "keep it in a private folder from `mktemp -d \"${{TMPDIR:-/tmp}}/{name}.XXXXXX\"` (in Python or JavaScript, `mkdtemp`)"
        );
        let violation = Violation::new(
            Rule::PredictablePath,
            &path.span,
            format!("the temp path `{place}` {problem}"),
            help,
        );
        found.push(Violation { cause: Some(place), ..violation });
    }
}
