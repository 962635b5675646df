//! Grading a list of test outcomes, whichever format they were reported in.

use std::collections::HashMap;

use testbay_base::text::counted;
use testbay_runs::result::{CheckResult, TestCase, TestOutcome};

use super::command::FinishedCommand;
use super::test_sources::TestSources;
use super::{CheckContext, Grade};
use crate::attempt::{AttemptError, describe_failure};
use crate::grade::Scope;

pub(super) const MAX_TESTS: usize = 100_000;
/// Stands for a test that its runner counted but did not name.
pub(super) const UNNAMED: &str = "(unnamed)";
const SCRIPT_EXTENSIONS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];

/// The tests in a report, or why there is no usable report.
pub(super) type TestReport = Result<Vec<TestCase>, String>;

pub(super) fn grade(
    report: TestReport,
    command: &FinishedCommand,
    context: CheckContext<'_>,
) -> Result<Grade, AttemptError> {
    let (tests, unusable) = match report {
        Ok(tests) => (tests, None),
        Err(reason) => (Vec::new(), Some(reason)),
    };
    // Naming a failed test is more useful than the exit status that followed from it.
    let failed_test = describe(&tests, "failed", |test| test.outcome == TestOutcome::Failed)
        .filter(|_| command.exit_code().is_some());
    let mut failure = failed_test.or(describe_failure(command.ending)).or(unusable);
    if failure.is_none() {
        failure = missing_proof(&tests, context)?;
    }
    Ok(command.grade(CheckResult { tests, ..command.result(context, failure) }))
}

/// Why these outcomes, of which none is a failure, do not show that the tests ran.
fn missing_proof(
    tests: &[TestCase],
    context: CheckContext<'_>,
) -> Result<Option<String>, AttemptError> {
    // pytest reports the test that it was ended in as a case without a name.
    if tests.iter().any(|test| test.name.is_empty()) {
        return Ok(Some("ended before its tests did".to_owned()));
    }
    if tests.is_empty() {
        return Ok(Some("ran no test".to_owned()));
    }
    if !context.command()?.require.is_empty() {
        return Ok(context.command()?.require.iter().find_map(|required| unmet(required, tests)));
    }
    if tests.iter().all(|test| test.outcome == TestOutcome::Skipped) {
        return Ok(describe(tests, "skipped", |_| true));
    }
    if context.attempt.scope == Scope::Solution {
        return Ok(None);
    }
    let control = if context.attempt.task.has_solution() {
        (context.attempt.control)(context.index)?
    } else {
        None
    };
    match control.filter(|of_solution| of_solution.passed) {
        Some(of_solution) => short_of_solution(tests, &of_solution.tests, context),
        None => doubt_without_solution(tests, context),
    }
}

fn unmet(required: &str, tests: &[TestCase]) -> Option<String> {
    let matching = tests.iter().filter(|test| is_named(&test.name, required));
    match matching.map(|test| test.outcome).max() {
        Some(TestOutcome::Passed) => None,
        Some(_) => Some(format!("skipped the required test `{required}`")),
        None if tests.iter().any(|test| test.name == UNNAMED) => {
            Some(format!("did not name its tests, so `{required}` cannot be required; remove `-q`"))
        }
        None => Some(format!("did not run the required test `{required}`")),
    }
}

/// Each test that passes with the solution must pass, unless the solution brought that test itself.
fn short_of_solution(
    tests: &[TestCase],
    of_solution: &[TestCase],
    context: CheckContext<'_>,
) -> Result<Option<String>, AttemptError> {
    let is_passed = |test: &&TestCase| test.outcome == TestOutcome::Passed;
    let mut passes: HashMap<String, usize> = HashMap::new();
    for test in tests.iter().filter(is_passed) {
        *passes.entry(stable_name(&test.name)).or_default() += 1;
    }
    let mut lacking = Vec::new();
    for test in of_solution.iter().filter(is_passed).filter(|test| test.name != UNNAMED) {
        match passes.get_mut(&stable_name(&test.name)) {
            Some(count @ 1..) => *count -= 1,
            _ => lacking.push(test),
        }
    }
    if !lacking.is_empty() {
        let sources = TestSources::read(context)?;
        lacking.retain(|test| !sources.is_solutions_own(&test.name));
    }
    if let Some(first) = lacking.first() {
        let was_skipped = tests
            .iter()
            .any(|test| test.name == first.name && test.outcome == TestOutcome::Skipped);
        let verb = if was_skipped { "skipped" } else { "did not run" };
        return Ok(Some(format!(
            "{verb} {} that the solution passes, such as `{}`",
            counted(lacking.len(), "test"),
            first.name
        )));
    }
    let unnamed_skips = |tests: &[TestCase]| {
        tests.iter().filter(|test| test.name == UNNAMED && !is_passed(test)).count()
    };
    if unnamed_skips(tests) > unnamed_skips(of_solution) {
        return Ok(Some("skipped more tests than the solution does".to_owned()));
    }
    Ok(None)
}

/// With nothing to compare with, only the hidden files can excuse a test that did not run.
fn doubt_without_solution(
    tests: &[TestCase],
    context: CheckContext<'_>,
) -> Result<Option<String>, AttemptError> {
    let is_skipped =
        |test: &TestCase| test.outcome == TestOutcome::Skipped && !is_doctest(&test.name);
    if !tests.iter().any(|test| is_skipped(test) || file_name_of(test).is_some()) {
        return Ok(None);
    }
    let sources = TestSources::read(context)?;
    let mut files = tests.iter().filter_map(file_name_of);
    if let Some(file) = files.find(|file| sources.declares_node_tests(file)) {
        return Ok(Some(format!("ended `{file}` before its tests had run")));
    }
    if tests.iter().all(|test| file_name_of(test).is_some()) {
        return Ok(Some("ran no test, only whole files".to_owned()));
    }
    Ok(describe(tests, "skipped", |test| {
        is_skipped(test) && !sources.is_expected_to_fail(&test.name)
    }))
}

/// `node --test` reports a file that exits without reporting any test as one passing case.
fn file_name_of(test: &TestCase) -> Option<&str> {
    let name = test.name.rsplit("::").next()?;
    let is_file = SCRIPT_EXTENSIONS.iter().any(|end| name.ends_with(end))
        && (name.starts_with('/') || !name.contains(' '));
    name.rsplit('/').next().filter(|_| is_file)
}

/// Such as `src/lib.rs - double (line 3)`. An `ignore` on one says that it is no test.
fn is_doctest(name: &str) -> bool {
    name.contains(" - ") && name.contains("(line ")
}

/// Without what can differ between two runs of one test: its parameters, numbers such as a line or a
/// time, and the folders of an absolute path.
fn stable_name(name: &str) -> String {
    let name = name.split('[').next().unwrap_or(name);
    let name = if name.contains("::/") { name.rsplit('/').next().unwrap_or(name) } else { name };
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    name.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !is_number(word))
        .collect()
}

/// Such as "failed 2 of 5 tests, such as `a`". `None` if no test is picked.
fn describe(
    tests: &[TestCase],
    verb: &str,
    is_picked: impl Fn(&TestCase) -> bool,
) -> Option<String> {
    let mut found = tests.iter().filter(|test| is_picked(test));
    let first = &found.next()?.name;
    let (count, total) = (1 + found.count(), counted(tests.len(), "test"));
    Some(format!("{verb} {count} of {total}, such as `{first}`"))
}

/// A test may be required by its own name, with its class or suite, or by its pytest or Vitest id.
fn is_named(test: &str, required: &str) -> bool {
    let dotted = |name: &str| {
        name.trim().replace(".py::", ".").replace("::", ".").replace(" > ", ".").replace('/', ".")
    };
    // Jest joins the suite and the name with a space, and gives the result as both class and name.
    let is_jest = test.split_once("::").is_some_and(|(class, name)| class == name);
    let (test, required) = (dotted(test), dotted(required));
    test.strip_suffix(&required).is_some_and(|rest| {
        rest.is_empty() || rest.ends_with('.') || (is_jest && rest.ends_with(' '))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_is_known_by_each_name_that_its_runner_shows() {
        for (test, required, expected) in [
            ("tests.test_a.C::test_x", "tests/test_a.py::C::test_x", true),
            ("tests.test_a::test_x", "x", false),
            ("Calc adds two::Calc adds two", "adds two", true),
            ("Calc adds two::Calc adds two", "Calc adds two", true),
            ("a.test.js::Calc > adds two", "adds two", true),
            ("a.test.js::Calc > adds two", "a.test.js > Calc > adds two", true),
            ("a.test.js::Calc > adds two", "two", false),
        ] {
            assert_eq!(is_named(test, required), expected, "{required} for {test}");
        }
    }

    #[test]
    fn a_stable_name_keeps_only_what_tells_tests_apart() {
        for (first, second, expected) in [
            ("src/lib.rs - f (line 3)", "src/lib.rs - f (line 12)", true),
            ("t::test_a[0x7f]", "t::test_a[0x80]", true),
            ("test::/one/a.js", "test::/two/a.js", true),
            ("t::test_1", "t::test_2", false),
        ] {
            assert_eq!(stable_name(first) == stable_name(second), expected, "{first}");
        }
    }
}
