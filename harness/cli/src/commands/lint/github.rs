//! Findings as GitHub Actions workflow commands, which show as annotations on a pull request.

use std::io::Write;

use testbay_base::text::{counted, escape_markdown, printable};
use testbay_lint::{Finding, Report, Severity};

use super::level;
use crate::exit::Error;
use crate::ui::Ui;

/// GitHub shows this many annotations of each level for a step. The rest are only in its log.
const SHOWN: usize = 10;
/// GitHub drops a summary of over 1 MiB.
const MAX_SUMMARY_BYTES: usize = 900 << 10;

/// Errors come first, and what GitHub will not show also goes to the job's summary.
pub(super) fn print(report: &Report, ui: &Ui) -> Result<(), Error> {
    let (errors, warnings): (Vec<_>, Vec<_>) =
        report.findings.iter().partition(|finding| finding.severity == Severity::Error);
    ui.print_raw(
        errors
            .iter()
            .chain(&warnings)
            .map(|finding| command(finding))
            .collect::<String>()
            .as_bytes(),
    )?;
    let hidden: Vec<_> =
        errors.into_iter().skip(SHOWN).chain(warnings.into_iter().skip(SHOWN)).collect();
    if let Some(file) = std::env::var_os("GITHUB_STEP_SUMMARY")
        .filter(|file| !file.is_empty() && !hidden.is_empty())
    {
        let opened = std::fs::File::options().create(true).append(true).open(file);
        if let Err(error) = opened.and_then(|mut file| file.write_all(summary(&hidden).as_bytes()))
        {
            ui.warn(&format!("cannot write to GITHUB_STEP_SUMMARY: {error}"));
        }
    }
    Ok(())
}

fn summary(findings: &[&Finding]) -> String {
    let mut text = format!(
        "\n### testbay: {} without an annotation\n\n| level | place | rule | message |\n|---|---|---|---|\n",
        counted(findings.len(), "finding")
    );
    for (index, Finding { severity, path, line, rule, message, .. }) in findings.iter().enumerate()
    {
        if text.len() > MAX_SUMMARY_BYTES {
            return text + &format!("\n{} more are only in the log.\n", findings.len() - index);
        }
        text += &format!(
            "| {} | {}:{line} | {rule} | {} |\n",
            level(*severity),
            escape_markdown(path),
            escape_markdown(message)
        );
    }
    text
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
