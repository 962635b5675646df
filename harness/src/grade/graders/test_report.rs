//! Grading a list of test outcomes, whichever format they were reported in.

use super::command::FinishedCommand;
use super::{CheckContext, Grade};
use crate::attempt::{CheckResult, TestCase, TestOutcome, describe_failure};
use crate::manifest::Check;
use crate::text::counted;

pub(super) const MAX_TESTS: usize = 100_000;

/// The tests in a report, or why there is no usable report.
pub(super) type TestReport = Result<Vec<TestCase>, String>;

pub(super) fn grade(
    report: TestReport,
    command: &FinishedCommand,
    context: CheckContext<'_>,
) -> Grade {
    let report_failure = match &report {
        Ok(tests) => failure_in(tests, context.check),
        Err(reason) => Some(reason.clone()),
    };
    let tests = report.unwrap_or_default();
    // Naming a failed test is more useful than the exit status that followed from it.
    let has_failed_test = command.exit_code().is_some()
        && tests.iter().any(|test| test.outcome == TestOutcome::Failed);
    let failure = if has_failed_test {
        report_failure
    } else {
        describe_failure(command.ending).or(report_failure)
    };
    command.grade(CheckResult { tests, ..command.result(context, failure) })
}

/// Why these outcomes do not show that the tests ran and passed.
fn failure_in(tests: &[TestCase], check: &Check) -> Option<String> {
    if let Some(failed) = describe(tests, TestOutcome::Failed, "failed") {
        return Some(failed);
    }
    if tests.is_empty() {
        return Some("ran no test".to_owned());
    }
    if check.require.is_empty() {
        return describe(tests, TestOutcome::Skipped, "skipped");
    }
    check.require.iter().find_map(|required| {
        let matching = tests.iter().filter(|test| is_named(&test.name, required));
        match matching.map(|test| test.outcome).max() {
            Some(TestOutcome::Passed) => None,
            Some(_) => Some(format!("skipped the required test `{required}`")),
            None => Some(format!("did not run the required test `{required}`")),
        }
    })
}

/// Such as "failed 2 of 5 tests, such as `a`". `None` if no test has this outcome.
fn describe(tests: &[TestCase], outcome: TestOutcome, verb: &str) -> Option<String> {
    let mut found = tests.iter().filter(|test| test.outcome == outcome);
    let first = &found.next()?.name;
    let (count, total) = (1 + found.count(), counted(tests.len(), "test"));
    Some(format!("{verb} {count} of {total}, such as `{first}`"))
}

/// A test may be required by its own name, with its class, or by its pytest id.
fn is_named(test: &str, required: &str) -> bool {
    let dotted = |name: &str| name.replace(".py::", ".").replace("::", ".").replace('/', ".");
    let (test, required) = (dotted(test), dotted(required));
    test.strip_suffix(&required).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
