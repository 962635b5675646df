use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// `install -d` making a scratch folder.
    ///
    /// `install -d -m 700` is reported to fail on Git Bash, which stops the guard for every Windows user.
    ///
    /// `--fix` rewrites it when the mode is 700 and no owner or group is given.
    ///
    /// Bad:
    ///
    /// ```sh
    /// [ ! -L "$root" ] && install -d -m 700 "$root" || exit 1
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// [ ! -L "$root" ] && (umask 077; mkdir -p "$root" && chmod 700 "$root") || exit 1
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for install in &facts.installs {
        let good = install
            .rewrite
            .as_deref()
            .unwrap_or("(umask 077; mkdir -p \"$dir\" && chmod 700 \"$dir\")");
        let (message, help) =
            ("`install -d` with a mode fails on Git Bash", format!("write `{}`", good.trim()));
        found.push(Violation {
            fix: install.rewrite.clone(),
            ..Violation::new(Rule::InstallDir, &install.span, message, help)
        });
    }
}
