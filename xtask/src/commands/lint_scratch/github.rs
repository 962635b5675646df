//! Findings as GitHub Actions workflow commands, which show as annotations on a pull request.

use testbay_harness::lint::{Finding, Report};
use testbay_harness::printable;

use super::level;

pub(super) fn render(report: &Report) -> String {
    report.findings.iter().map(command).collect()
}

fn command(finding: &Finding) -> String {
    let Finding { line, column, end_column, rule, .. } = finding;
    let file =
        escape(finding.path.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
    let message = escape(&format!("{}\nhelp: {}", finding.message, finding.help));
    format!(
        "::{} file={file},line={line},col={column},endColumn={end_column},title={rule}::{message}\n",
        level(finding.severity)
    )
}

fn escape(text: &str) -> String {
    printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).into_owned()
}
