//! Findings for a terminal.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use testbay_harness::lint::{Finding, Report, Severity};
use testbay_harness::printable;

use super::level;
use crate::ui::{BAD, WARN};

pub(super) fn concise(report: &Report) -> String {
    let line = |finding: &Finding| {
        let Finding { path, line, column, rule, message, severity, .. } = finding;
        let style = if *severity == Severity::Error { BAD } else { WARN };
        let (path, message) = (printable(path), printable(message));
        format!("{path}:{line}:{column}: {style}{}[{rule}]{style:#}: {message}\n", level(*severity))
    };
    report.findings.iter().map(line).collect()
}

pub(super) fn full(report: &Report) -> String {
    let renderer = Renderer::styled().term_width(120);
    report.findings.iter().map(|finding| render(finding, &renderer) + "\n\n").collect()
}

fn render(finding: &Finding, renderer: &Renderer) -> String {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let shown = |text: &str| printable(&text.replace('\t', "    ")).into_owned();
    let (excerpt, highlight) = (&finding.excerpt, &finding.highlight);
    let (before, highlighted) =
        (shown(&excerpt[..highlight.start]), shown(&excerpt[highlight.clone()]));
    let source = format!("{before}{highlighted}{}", shown(&excerpt[highlight.end..]));
    let path = printable(&finding.path);

    let title = level.primary_title(printable(&finding.message)).id(finding.rule.name());
    let help = Level::HELP.message(printable(&finding.help));
    if highlight.is_empty() {
        return renderer.render(&[title.element(Origin::path(path)).element(help)]);
    }
    let annotation = AnnotationKind::Primary.span(before.len()..before.len() + highlighted.len());
    let snippet =
        Snippet::source(&source).path(&*path).line_start(finding.line).annotation(annotation);
    // The renderer counts columns in what it was shown, which is cut short and escaped.
    let location = |column: usize| format!("{path}:{}:{column}", finding.line);
    let rendered = renderer.render(&[title.element(snippet).element(help)]);
    rendered.replacen(&location(before.chars().count() + 1), &location(finding.column), 1)
}
