use super::help::step_names;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A folder below a per-user root that is made without `umask 077` and `chmod 700`.
    ///
    /// The caller's umask decides the mode of a new folder, and `mkdir -p -m 700` repairs nothing that
    /// exists. A folder that is private by itself stays so when it is moved or the root is loosened.
    ///
    /// Bad:
    ///
    /// ```sh
    /// root="${TMPDIR:-/tmp}/tool-$(id -u)"
    /// (umask 077; mkdir -p "$root") && [ ! -L "$root" ] && [ -O "$root" ] && chmod 700 "$root" || exit 1
    /// mkdir -p "$root/runs"
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// (umask 077; mkdir -p "$root/runs") && chmod 700 "$root/runs" || exit 1
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for subdir in &facts.subdirs {
        let message =
            format!("this folder below the scratch root lacks {}", step_names(subdir.unproven));
        let help = "write `(umask 077; mkdir -p \"$dir\") && chmod 700 \"$dir\" || exit 1`";
        found.push(Violation::new(Rule::UnguardedSubdir, &subdir.span, message, help));
    }
}
