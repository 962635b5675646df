//! The safe rewrites as a patch.

use std::io::IsTerminal;

use similar::TextDiff;
use testbay_base::text::printable;
use testbay_lint::{FileFix, Report};

use crate::exit::Error;
use crate::ui::Ui;

/// In a pipe the patch is exact, so that it applies. On a terminal it is made safe to show.
pub(super) fn print(report: &Report, ui: &Ui) -> Result<(), Error> {
    let patch: String = report.fixes.iter().map(render).collect();
    if std::io::stdout().is_terminal() {
        ui.print(
            &patch
                .lines()
                .map(|line| format!("{}\n", printable(&line.replace('\t', "    "))))
                .collect::<String>(),
        )
    } else {
        ui.print_raw(patch.as_bytes())
    }
}

fn render(fix: &FileFix) -> String {
    let path = fix.path.to_string_lossy();
    let path = printable(path.trim_start_matches("./"));
    let diff = TextDiff::from_lines(&fix.before, &fix.after);
    // `patch` ends a name at its first space, unless a tab follows it.
    let end = if path.contains(' ') { "\t" } else { "" };
    diff.unified_diff().header(&format!("a/{path}{end}"), &format!("b/{path}{end}")).to_string()
}
