//! A check whose command writes a JUnit report. The agent's code may have written it, so it is untrusted.

use quick_xml::events::{BytesStart, Event};

use super::test_report::{self, MAX_TESTS, TestReport};
use super::{CheckContext, Grade, Grader, command};
use crate::attempt::{AttemptError, TestCase, TestOutcome};
use crate::fs::Dir;
use crate::grade::Evidence;
use crate::path::WorkspacePath;
use crate::text::Decoded;
use crate::tree::capture::Capture;

const MAX_BYTES: u64 = 32 << 20;

pub(super) struct JUnit<'a> {
    /// The report's path under `$TESTBAY_RESULTS`. With a `*` it is a glob.
    pub report: &'a WorkspacePath,
}

impl Grader for JUnit<'_> {
    fn grade(
        &self,
        evidence: &Evidence<'_>,
        context: CheckContext<'_>,
    ) -> Result<Grade, AttemptError> {
        let finished = command::run(evidence, context, &mut |_| {})?;
        let report = read_all(&finished.results, self.report.as_str(), context)?;
        test_report::grade(report, &finished, context)
    }
}

/// Maven and Gradle write a report for each class.
fn read_all(
    results: &Dir,
    name: &str,
    context: CheckContext<'_>,
) -> Result<TestReport, AttemptError> {
    if !name.contains('*') {
        return Ok(read(results, name));
    }
    let glob = crate::manifest::FileCheck { path: name.to_owned(), ..Default::default() }.glob();
    let glob = glob.map_err(|cause| context.broken(&format!("has an invalid `junit`: {cause}")))?;
    let listing = Capture::list().run(results, context.attempt.monitor)?;
    let paths: Vec<_> = listing.entries.keys().filter(|path| glob.is_match(path)).collect();
    if paths.is_empty() {
        return Ok(Err(format!("wrote no report at $TESTBAY_RESULTS/{name}")));
    }
    let mut tests = Vec::new();
    for path in paths {
        context.attempt.monitor.check()?;
        match read(results, &path.to_string_lossy()) {
            Ok(more) if tests.len() + more.len() <= MAX_TESTS => tests.extend(more),
            Ok(_) => return Ok(Err(format!("ran more than the limit of {MAX_TESTS} tests"))),
            Err(reason) => return Ok(Err(reason)),
        }
    }
    Ok(Ok(tests))
}

fn read(results: &Dir, name: &str) -> TestReport {
    let bytes = results.read(name, MAX_BYTES).map_err(|error| {
        if error.is_missing() {
            format!("wrote no report at $TESTBAY_RESULTS/{name}")
        } else {
            format!("wrote a report that cannot be read: {}", error.cause())
        }
    })?;
    parse(&Decoded::new(&bytes).text)
        .map_err(|why| format!("wrote a report that is not JUnit XML: {why}"))
}

fn parse(text: &str) -> Result<Vec<TestCase>, String> {
    let mut reader = quick_xml::Reader::from_str(text);
    let mut tests: Vec<TestCase> = Vec::new();
    // How deep we are, and how deep the open test case is.
    let (mut depth, mut case_depth) = (0_usize, None);
    loop {
        let (element, is_open) = match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(element) => (element, true),
            Event::Empty(element) => (element, false),
            Event::End(_) => {
                depth = depth.saturating_sub(1);
                case_depth = case_depth.filter(|case| *case < depth);
                continue;
            }
            Event::Eof if depth == 0 => return Ok(tests),
            Event::Eof => return Err("it ends early".to_owned()),
            _ => continue,
        };
        let outcome = match element.local_name().as_ref() {
            "testcase" => {
                tests.push(test_case(&element)?);
                case_depth = if is_open { Some(depth) } else { None };
                None
            }
            "failure" | "error" => Some(TestOutcome::Failed),
            "skipped" => Some(TestOutcome::Skipped),
            _ => None,
        };
        match (outcome, tests.last_mut().filter(|_| case_depth.is_some())) {
            (Some(outcome), Some(test)) => test.outcome = test.outcome.max(outcome),
            (Some(outcome), None) => {
                tests.push(TestCase { name: "(the suite itself)".to_owned(), outcome })
            }
            (None, _) => {}
        }
        if tests.len() > MAX_TESTS {
            return Err(format!("it has more than the limit of {MAX_TESTS} tests"));
        }
        depth += usize::from(is_open);
    }
}

fn test_case(element: &BytesStart<'_>) -> Result<TestCase, String> {
    let (mut class, mut name, mut outcome) = (String::new(), String::new(), TestOutcome::Passed);
    // Looking for repeated attributes would take quadratic time.
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(|error| error.to_string())?;
        let value = quick_xml::escape::unescape(&attribute.value)
            .unwrap_or(attribute.value.as_ref().into())
            .into_owned();
        match (attribute.key.as_ref(), value.as_str()) {
            ("classname", text) => class = text.trim().to_owned(),
            ("name", text) => name = text.trim().to_owned(),
            // GoogleTest and CTest say it here.
            ("status" | "result", "notrun" | "disabled" | "skipped" | "suppressed") => {
                outcome = outcome.max(TestOutcome::Skipped)
            }
            ("status", "fail" | "failed") => outcome = TestOutcome::Failed,
            _ => {}
        }
    }
    Ok(TestCase { name: if class.is_empty() { name } else { format!("{class}::{name}") }, outcome })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const REPORT: &str = r#"<?xml version="1.0"?><testsuites><testsuite failures="0">
        <testcase classname="m.C" name="a &amp; b"><system-out>&lt;failure/></system-out></testcase>
        <testcase name="f"><failure>x</failure><skipped/></testcase>
        <testcase name="s"><skipped/></testcase><testcase name="n" status="notrun"/>
        <testcase name="p"/><error/></testsuite></testsuites>"#;

    #[test]
    fn outcomes_come_from_the_cases_and_not_from_the_totals() {
        let tests: Vec<_> =
            parse(REPORT).unwrap().iter().map(|t| format!("{} {:?}", t.name, t.outcome)).collect();
        assert_eq!(
            tests,
            [
                "m.C::a & b Passed",
                "f Failed",
                "s Skipped",
                "n Skipped",
                "p Passed",
                "(the suite itself) Failed"
            ]
        );
    }

    #[test]
    fn too_many_tests_are_refused() {
        assert!(parse(&"<testcase/>".repeat(MAX_TESTS + 1)).unwrap_err().contains("limit"));
    }

    proptest! {
        #![proptest_config(crate::testkit::seeded(500))]

        #[test]
        fn a_report_cut_short_shows_no_test(length in 0..REPORT.len()) {
            prop_assert!(parse(&REPORT[..length]).unwrap_or_default().is_empty());
        }

        #[test]
        fn damage_never_invents_cases(text in crate::testkit::mutated(REPORT)) {
            prop_assert!(parse(&text).unwrap_or_default().len() <= text.matches('<').count());
        }
    }
}
