use super::help::good_mktemp;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A call that gives a temporary name without creating anything.
    ///
    /// Between `mktemp -u` and the first write, another process can take the name or plant a symlink.
    /// The same holds for Python's `tempfile.mktemp`, `os.tempnam` and `os.tmpnam`, and for `tmp.tmpName`
    /// in JavaScript. A suffix joined to what `mktemp` printed makes such a name too, and leaves the real file behind.
    ///
    /// Bad:
    ///
    /// ```sh
    /// pipe=$(mktemp -u "${TMPDIR:-/tmp}/pipe.XXXXXX"); mkfifo "$pipe"
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// work=$(mktemp -d "${TMPDIR:-/tmp}/pipe.XXXXXX") || exit 1; mkfifo "$work/pipe"
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for call in facts.mktemps.iter().filter(|call| call.racy) {
        let help = match call.in_shell {
            true => format!(
                "drop `-u`, or choose the name inside a folder from `{}`",
                good_mktemp(true)
            ),
            false => "use `mkstemp`, or choose the name inside a folder from `mkdtemp`".to_owned(),
        };
        let message = "this gives a name without creating it, so another process can take it first";
        found.push(Violation::new(Rule::MktempRacy, &call.span, message, help));
    }
    for span in &facts.extended_mktemps {
        let message = "this is not the file that `mktemp` made: that one is left behind, and this name is not reserved";
        found.push(Violation::new(
            Rule::MktempRacy,
            span,
            message,
            format!("name the file inside a folder from `{}`", good_mktemp(true)),
        ));
    }
}
