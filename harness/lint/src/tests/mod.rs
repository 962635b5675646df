mod cases;
mod documents;
mod files;
mod generated;
mod guards;
mod imports;
mod kinds;
mod rules;

use testbay_base::text::Decoded;

use super::discover::Input;
use super::linter::{Linter, apply_fixes};
use super::{Finding, Options, Severity};

/// Lints `bytes` as a file of this name. Gives the findings and the fixed bytes, or why it is skipped.
fn lint_bytes(name: &str, bytes: &[u8]) -> Result<(Vec<Finding>, Vec<u8>), String> {
    let options = Options { scope: crate::Scope::TempFiles, ..Options::default() };
    let input = Input {
        absolute: format!("/skill/{name}").into(),
        display_path: name.into(),
        explicit: true,
        depth: 0,
    };
    let decoded = Decoded::new(bytes);
    let checked =
        Linter::new(&options, Default::default()).check(&input, &decoded, input.dialect())?;
    let fixed = apply_fixes(&decoded, &checked).map_or_else(|| bytes.to_vec(), |fixed| fixed.bytes);
    Ok((checked.found.into_iter().map(|reported| reported.finding).collect(), fixed))
}

fn findings(name: &str, text: &str) -> Vec<Finding> {
    lint_bytes(name, text.as_bytes()).unwrap().0
}

/// Checks that each text gives errors of exactly these rules, in order, and reports all that do not.
#[track_caller]
fn check(name: &str, expected: &str, texts: &[&str]) {
    let wrong: Vec<String> = texts
        .iter()
        .filter_map(|text| {
            let rules: Vec<&str> = findings(name, text)
                .iter()
                .filter(|finding| finding.severity == Severity::Error)
                .map(|finding| finding.rule.name())
                .collect();
            (rules.join(" ") != expected).then(|| format!("{text}\n  => {rules:?}"))
        })
        .collect();
    assert!(wrong.is_empty(), "expected [{expected}] in {name}:\n\n{}", wrong.join("\n\n"));
}
