//! Findings for a terminal.

use std::collections::HashMap;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use testbay_base::text::printable;
use testbay_lint::{Finding, Report, Severity};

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

/// Findings in one file with one cause, such as the same path, are shown once, with their other places.
pub(super) fn full(report: &Report) -> String {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut by_cause = HashMap::new();
    for finding in &report.findings {
        let key = finding.cause.as_ref().map(|cause| (&finding.path, finding.rule, cause));
        let index = key.map_or(groups.len(), |key| *by_cause.entry(key).or_insert(groups.len()));
        match groups.get_mut(index) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    let renderer = Renderer::styled().term_width(120);
    groups.iter().map(|group| render(group[0], &group[1..], &renderer) + "\n\n").collect()
}

fn render(finding: &Finding, others: &[&Finding], renderer: &Renderer) -> String {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let shown = |text: &str| printable(&text.replace('\t', "    ")).into_owned();
    let (excerpt, highlight) = (&finding.excerpt, &finding.highlight);
    let (before, highlighted) =
        (shown(&excerpt[..highlight.start]), shown(&excerpt[highlight.clone()]));
    let source = format!("{before}{highlighted}{}", shown(&excerpt[highlight.end..]));
    let path = printable(&finding.path);

    let title = level.primary_title(printable(&finding.message)).id(finding.rule.name());
    let places: Vec<String> =
        others.iter().map(|other| format!("{path}:{}:{}", other.line, other.column)).collect();
    let also = Some(Level::NOTE.message(format!("also at {}", places.join("\nalso at "))))
        .filter(|_| !places.is_empty());
    let help = also.into_iter().chain([Level::HELP.message(printable(&finding.help))]);
    if highlight.is_empty() {
        return renderer.render(&[title.element(Origin::path(&*path)).elements(help)]);
    }
    let annotation = AnnotationKind::Primary.span(before.len()..before.len() + highlighted.len());
    let snippet =
        Snippet::source(&source).path(&*path).line_start(finding.line).annotation(annotation);
    // The renderer counts columns in what it was shown, which is cut short and escaped.
    let location = |column: usize| format!("{path}:{}:{column}", finding.line);
    let rendered = renderer.render(&[title.element(snippet).elements(help)]);
    rendered.replacen(&location(before.chars().count() + 1), &location(finding.column), 1)
}
