//! Finding what will break a skill on someone else's machine, by reading alone: nothing is ever executed.

mod baseline;
mod discover;
mod excerpt;
pub mod facts;
mod finding;
pub mod guards;
mod hooks;
mod lines;
mod linter;
mod make;
mod markdown;
mod options;
mod powershell;
mod reader;
mod rule;
mod rules;
mod script;
mod settings;
mod shell;
mod skill;
mod skill_facts;
mod source;
mod splitting;
mod suppress;
mod syntax;
mod tmp_names;
mod value;
mod violation;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use testbay_base::error::Error;
use testbay_base::text::Decoded;

use self::baseline::Baseline;
use self::discover::{Discovered, Input};
use self::lines::Lines;
use self::linter::Linter;

pub use finding::{FileFix, Finding, Report, Severity, Skipped};
pub use options::SuiteFault;
pub use options::{Fixing, Options, Scope};
pub use rule::{Rule, UnknownRule};
pub use settings::Settings;
pub use {
    skill::CONSTRUCTS,
    skill_facts::{Construct, Platform},
};

/// Lints the files in and under `paths`, or under the current folder when there are none.
///
/// Having nothing to read is not an error here; look at [`Report::files`].
pub fn lint(paths: &[PathBuf], options: &Options) -> Result<Report, Error> {
    let baseline = options.baseline.as_deref().map(Baseline::read).transpose()?.unwrap_or_default();
    let linter = Linter::new(options, baseline);
    let Discovered { inputs, skipped } = discover::discover(paths, options)?;
    // Starting threads would cost more than the one file of a typical commit.
    let results: Vec<_> = match inputs.len() {
        0 | 1 => inputs.iter().map(|input| linter.lint(input)).collect(),
        _ => inputs.par_iter().with_max_len(2).map(|input| linter.lint(input)).collect(),
    };
    let mut report = Report { version: 1, skipped, ..Report::default() };
    for result in results {
        match result {
            Err(skipped) => report.skipped.push(skipped),
            Ok(one) => {
                report.files += one.files;
                report.baselined += one.baselined;
                report.fixed += one.fixed;
                report.findings.extend(one.findings);
                report.fixes.extend(one.fixes);
            }
        }
    }
    if inputs.iter().any(|input| options.in_project(&input.absolute).is_some()) {
        report.findings.extend(project_contracts(&linter)?);
    }
    Ok(report)
}

/// Lints `paths` and records every finding in the baseline at `file`, which is created if need be.
pub fn update_baseline(file: &Path, paths: &[PathBuf], options: &Options) -> Result<Report, Error> {
    let mut report = lint(paths, &Options { baseline: None, ..options.clone() })?;
    let here = [PathBuf::from(".")];
    baseline::update(file, &report, if paths.is_empty() { &here } else { paths }, options.scope)?;
    report.baselined = std::mem::take(&mut report.findings).len();
    Ok(report)
}

/// Checks the parts of each contract that apply to the project as a whole, whichever files were
/// named. The findings point at the manifest.
fn project_contracts(linter: &Linter<'_>) -> Result<Vec<Finding>, Error> {
    let options = linter.options;
    let (Some(manifest), Some(root)) = (&options.manifest, options.project_root()) else {
        return Ok(Vec::new());
    };
    if options.settings.contracts.is_empty() || !options.settings.enables(Rule::Contract, None) {
        return Ok(Vec::new());
    }
    let all = discover::discover(&[root.to_owned()], options)?.inputs;
    let mut violations = Vec::new();
    for contract in &options.settings.contracts {
        let is_covered = |input: &&Input| {
            options.contracts_on(&input.absolute).any(|other| std::ptr::eq(other, contract))
        };
        let matching: Vec<&Input> = all.iter().filter(is_covered).collect();
        let mut unmet: Vec<&String> = contract.some_contains.iter().collect();
        for input in &matching {
            if !unmet.is_empty()
                && let Ok(bytes) = input.load()
            {
                let text = Decoded::new(&bytes).text;
                unmet.retain(|wanted| !rules::contract::contains(&text, wanted));
            }
        }
        violations.extend(rules::contract::check_project(contract, matching.len(), &unmet));
    }
    let display_path = baseline::relative(manifest, &baseline::resolved(Path::new(".")));
    let input = Input { absolute: manifest.clone(), display_path, explicit: true, depth: 0 };
    let checked = linter.to_findings(&input, &Lines::new(""), violations);
    Ok(checked.found.into_iter().map(|reported| reported.finding).collect())
}

#[cfg(test)]
mod tests;
