//! Running one check on a private copy, and judging what it reports.

use std::path::Path;
use std::time::{Duration, Instant};

use super::{Doubt, doubt, junit, libtest, reward};
use crate::attempt::{
    BASELINE, CheckResult, Halt, Site, TestCase, TestOutcome, default_limits, excerpt, problem,
};
use crate::fs::{Dir, optional};
use crate::journal::Lines;
use crate::manifest::Check;
use crate::process::{Ending, Stream};
use crate::text::counted;
use crate::tree::capture::Capture;
use crate::workspace::{Part, SESSION};

const DEFAULT_TIME: Duration = Duration::from_secs(10 * 60);
const MAX_NAME_BYTES: usize = 500;

pub(super) fn run(
    site: &Site<'_>,
    index: usize,
    copy: &Dir,
) -> Result<(CheckResult, Option<Doubt>), Halt> {
    let check = &site.stock.task.checks[index];
    // Not the agent's home folder, where it could have left hooks.
    let (home, results) = (site.new_folder()?, site.new_folder()?);
    if let Some(after_setup) = optional(site.root.descend(Path::new(BASELINE).join(SESSION)))? {
        Capture::copy(&home).run(&after_setup, site.monitor)?;
    }
    let layers =
        site.lower.iter().flat_map(|lower| [lower.clone(), site.record.workspace_dir.clone()]);
    let mut enclosure = site.enclose_copy(copy.path(), home.path(), layers.collect())?;
    let hidden = site.stock.part(Part::Check(index));
    if let Some(at) = &check.assets_at {
        let folder = site.new_folder()?;
        hidden.map(|hidden| hidden.copy(&folder, false, site.monitor)).transpose()?;
        enclosure.provide(folder.path(), Some(at.as_path()), true);
    } else if let Some(hidden) = hidden {
        hidden.lay_over(copy, site.monitor)?;
    }
    let results_at = check.results_at.as_ref().map_or(Path::new("/results"), |at| at.as_path());
    let inside = enclosure.provide(results.path(), Some(results_at), true);
    enclosure.set("TESTBAY_RESULTS", inside);
    enclosure.limits = default_limits(check.timeout.unwrap_or(DEFAULT_TIME));

    let (began, log) = (Instant::now(), format!("check-{}.log", index + 1));
    let (mut lines, mut printed) = (Lines::default(), libtest::Report::default());
    let (ending, output) = enclosure.logged(&check.command, &log, &mut |stream, bytes| {
        if check.libtest && stream == Stream::Out {
            lines.feed(bytes, |line| printed.line(&String::from_utf8_lossy(line)));
        }
    })?;

    let mut result = CheckResult {
        name: site.stock.task.check_name(index),
        weight: check.weight,
        exit_code: if let Ending::Exited(status) = ending { Some(status) } else { None },
        seconds: began.elapsed().as_millis() as f64 / 1000.0,
        ..CheckResult::default()
    };

    let mut doubt = doubt::in_output(&output);
    if check.reward && result.exit_code.is_some() {
        match reward::read(&results) {
            Ok(reward) => {
                result.score = reward.clamp(0.0, 1.0);
                result.reason = (reward < 1.0).then(|| format!("gave a reward of {reward}"));
            }
            Err(why) => {
                let message =
                    site.redact(&format!("check `{}` {why}\n{}", result.name, excerpt(&output)));
                (doubt, result.reason) =
                    (Some(Doubt { message, needs_solution: false }), Some(why));
            }
        }
    } else {
        let report = match &check.junit {
            Some(name) => Some(junit::read(&results, name.as_str())),
            None => check.libtest.then(|| printed.finish()),
        };
        let shortfall = match &report {
            Some(Ok(tests)) => shortfall(check, tests),
            Some(Err(why)) => Some(why.clone()),
            None => None,
        };
        result.tests = report.and_then(Result::ok).unwrap_or_default();
        // Which tests failed says more than the status that followed from it.
        let has_failures = result.exit_code.is_some()
            && result.tests.iter().any(|t| t.outcome == TestOutcome::Failed);
        result.reason = if has_failures { shortfall } else { problem(ending).or(shortfall) };
        result.score = if result.reason.is_none() { 1.0 } else { 0.0 };
    }
    let clean = |text: &str| {
        let text = site.redact(text);
        text[..text.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
    };
    result.tests.iter_mut().for_each(|test| test.name = clean(&test.name));
    result.reason = result.reason.as_deref().map(clean);
    result.passed = result.reason.is_none();
    result.output =
        Some(excerpt(&output).to_owned()).filter(|text| !result.passed && !text.is_empty());
    Ok((result, doubt))
}

/// Why a report does not show the tests run and passed.
fn shortfall(check: &Check, tests: &[TestCase]) -> Option<String> {
    let having = |outcome, verb: &str| {
        let mut found = tests.iter().filter(|test| test.outcome == outcome);
        let first = &found.next()?.name;
        Some(format!(
            "{verb} {} of {}, such as `{first}`",
            1 + found.count(),
            counted(tests.len(), "test")
        ))
    };
    let unmet = |required: &String| {
        let matching = tests.iter().filter(|test| is_named(&test.name, required));
        match matching.map(|test| test.outcome).max() {
            Some(TestOutcome::Passed) => None,
            Some(_) => Some(format!("skipped the required test `{required}`")),
            None => Some(format!("did not run the required test `{required}`")),
        }
    };
    having(TestOutcome::Failed, "failed")
        .or_else(|| tests.is_empty().then(|| "ran no test".to_owned()))
        .or_else(|| check.require.iter().find_map(unmet))
        .or_else(|| having(TestOutcome::Skipped, "skipped").filter(|_| check.require.is_empty()))
}

/// A test may be required by its own name, with its class, or by its pytest id.
fn is_named(test: &str, required: &str) -> bool {
    let dotted = |name: &str| name.replace(".py::", ".").replace("::", ".").replace('/', ".");
    let (test, required) = (dotted(test), dotted(required));
    test.strip_suffix(&required).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
