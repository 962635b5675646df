//! Findings as SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use testbay_lint::{Finding, Report, Rule, Scope, Skipped};

use super::level;

const ENCODED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Code scanning's limit.
const MAX_DESCRIPTION: usize = 1024;

pub(super) fn render(report: &Report, scope: Scope) -> Value {
    let rules: Vec<Rule> = Rule::ALL.iter().copied().filter(|rule| scope.has(*rule)).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "testbay",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.iter().map(|rule| describe(*rule)).collect::<Vec<_>>(),
            }},
            "columnKind": "unicodeCodePoints",
            "invocations": [{
                "executionSuccessful": !report.skipped.iter().any(|skipped| skipped.unreadable),
                "toolExecutionNotifications": report.skipped.iter().map(notification).collect::<Vec<_>>(),
            }],
            "results": report.findings.iter().map(|finding| result(finding, &rules)).collect::<Vec<_>>(),
        }],
    })
}

fn describe(rule: Rule) -> Value {
    // The manual's first two paragraphs say what the rule finds, and why that matters.
    let opening =
        rule.manual().split("\n\n").take(2).collect::<Vec<_>>().join(" ").replace('\n', " ");
    json!({
        "id": rule,
        "shortDescription": { "text": rule.summary() },
        "fullDescription": { "text": format!("{opening:.MAX_DESCRIPTION$}") },
        "help": { "text": rule.manual(), "markdown": rule.manual() },
    })
}

fn result(finding: &Finding, rules: &[Rule]) -> Value {
    json!({
        "ruleId": finding.rule,
        "ruleIndex": rules.iter().position(|rule| *rule == finding.rule),
        "level": level(finding.severity),
        "message": message(&format!("{}. Help: {}.", finding.message, finding.help)),
        "partialFingerprints": { "testbay/v1": finding.fingerprint },
        "locations": [{ "physicalLocation": {
            "artifactLocation": { "uri": uri(&finding.path) },
            "region": { "startLine": finding.line, "startColumn": finding.column, "endColumn": finding.end_column },
        }}],
    })
}

fn notification(skipped: &Skipped) -> Value {
    json!({
        "level": "warning",
        "message": message(&format!("skipped: {}", skipped.reason)),
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri(&skipped.path) } } }],
    })
}

/// In a SARIF message, square brackets make a link, and braces a placeholder.
fn message(text: &str) -> Value {
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}

fn uri(path: &str) -> String {
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), ENCODED_IN_PATH))
}
