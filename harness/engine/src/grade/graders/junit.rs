//! A check whose command writes a JUnit report. The agent's code may have written it, so it is untrusted.

use std::cell::LazyCell;

use quick_xml::events::{BytesStart, Event};
use testbay_base::fs::Dir;
use testbay_base::path::WorkspacePath;
use testbay_base::text::Decoded;
use testbay_base::tree::capture::Capture;
use testbay_runs::result::{TestCase, TestOutcome};
use testbay_tasks::workspace::Part;

use super::test_report::{self, MAX_TESTS, TestReport};
use super::{CheckContext, Grade, Grader, command};
use crate::attempt::AttemptError;
use crate::grade::{GradeContext, source_text};

const MAX_BYTES: u64 = 32 << 20;
const MAX_SOURCE_BYTES: u64 = 1 << 20;
const MAX_TODOS: usize = 1000;

pub(super) struct JUnit<'a> {
    /// The report's path under `$TESTBAY_RESULTS`. With a `*` it is a glob.
    pub report: &'a WorkspacePath,
}

impl Grader for JUnit<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let finished = command::run(context, &mut |_, _| {})?;
        let todo_titles = LazyCell::new(|| todo_titles(context));
        let report =
            read_all(&finished.results, self.report.as_str(), &|| todo_titles.clone(), context)?;
        test_report::grade(report, &finished, context)
    }
}

/// Maven and Gradle write a report for each class.
fn read_all(
    results: &Dir,
    name: &str,
    todo_titles: TodoTitles<'_>,
    context: CheckContext<'_>,
) -> Result<TestReport, AttemptError> {
    if !name.contains('*') {
        return Ok(read(results, name, todo_titles));
    }
    let glob =
        testbay_tasks::model::FileCheck { path: name.to_owned(), ..Default::default() }.glob();
    let glob = glob.map_err(|cause| context.broken(&format!("has an invalid `junit`: {cause}")))?;
    let listing = Capture::list().run(results, context.attempt.monitor)?;
    let paths: Vec<_> = listing.entries.keys().filter(|path| glob.is_match(path)).collect();
    if paths.is_empty() {
        return Ok(Err(format!("wrote no report at $TESTBAY_RESULTS/{name}")));
    }
    let mut tests = Vec::new();
    for path in paths {
        context.attempt.monitor.check()?;
        match read(results, &path.to_string_lossy(), todo_titles) {
            Ok(more) if tests.len() + more.len() <= MAX_TESTS => tests.extend(more),
            Ok(_) => return Ok(Err(format!("ran more than the limit of {MAX_TESTS} tests"))),
            Err(reason) => return Ok(Err(reason)),
        }
    }
    Ok(Ok(tests))
}

fn read(results: &Dir, name: &str, todo_titles: TodoTitles<'_>) -> TestReport {
    let bytes = results.read(name, MAX_BYTES).map_err(|error| {
        if error.is_missing() {
            format!("wrote no report at $TESTBAY_RESULTS/{name}")
        } else {
            format!("wrote a report that cannot be read: {}", error.cause())
        }
    })?;
    parse(&Decoded::new(&bytes).text, todo_titles)
        .map_err(|why| format!("wrote a report that is not JUnit XML: {why}"))
}

fn parse(text: &str, todo_titles: TodoTitles<'_>) -> Result<Vec<TestCase>, String> {
    let mut reader = quick_xml::Reader::from_str(text);
    let mut tests: Vec<TestCase> = Vec::new();
    // How deep we are, and how deep the open test case is.
    let (mut depth, mut case_depth) = (0_usize, None);
    // The open suite's own count of its tests, and the index of its first, and of those that took no time.
    let (mut counted, mut first, mut instant) = (None::<usize>, 0, Vec::new());
    loop {
        let (element, is_open) = match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(element) => (element, true),
            Event::Empty(element) => (element, false),
            Event::End(element) => {
                if element.local_name().as_ref() == "testsuite"
                    && let Some(counted) = counted.take()
                {
                    let uncounted = (tests.len() - first).saturating_sub(counted);
                    mark_todos(&mut tests, &instant, uncounted, todo_titles);
                }
                depth = depth.saturating_sub(1);
                case_depth = case_depth.filter(|case| *case < depth);
                continue;
            }
            Event::Eof if depth == 0 => return Ok(tests),
            Event::Eof => return Err("it ends early".to_owned()),
            _ => continue,
        };
        let outcome = match element.local_name().as_ref() {
            "testsuite" => {
                (counted, first, instant) = (
                    attribute(&element, "tests").and_then(|count| count.parse().ok()),
                    tests.len(),
                    Vec::new(),
                );
                None
            }
            "testcase" => {
                instant.extend(
                    (attribute(&element, "time").as_deref() == Some("0")).then_some(tests.len()),
                );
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

/// jest-junit writes a `test.todo` as a pass that took no time, and leaves it out of its suite's count. A real test can
/// take no time too, and then the sources tell which is which.
fn mark_todos(
    tests: &mut [TestCase],
    instant: &[usize],
    uncounted: usize,
    todo_titles: TodoTitles<'_>,
) {
    let mut todos: Vec<usize> = instant
        .iter()
        .copied()
        .filter(|index| uncounted > 0 && tests[*index].outcome == TestOutcome::Passed)
        .collect();
    if todos.len() > uncounted {
        let titles = todo_titles();
        let is_named =
            |index: &usize| titles.iter().any(|title| tests[*index].name.ends_with(title));
        if todos.iter().filter(|index| is_named(index)).count() >= uncounted {
            todos.retain(is_named);
        }
    }
    todos.into_iter().for_each(|index| tests[index].outcome = TestOutcome::Skipped);
}

type TodoTitles<'a> = &'a dyn Fn() -> Vec<String>;

/// From the check's hidden files and the workspace.
fn todo_titles(context: CheckContext<'_>) -> Vec<String> {
    let GradeContext { task, folders, monitor, .. } = context.attempt;
    let is_source = |path: &str| {
        !path.contains("node_modules/")
            && [".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx"].iter().any(|end| path.ends_with(end))
    };
    let hidden = task
        .part(Part::Check(context.index))
        .and_then(|files| source_text::read(files, is_source, folders, monitor).ok());
    let own = context.evidence.tree.files().filter(|path| is_source(&path.to_string_lossy()));
    let own = own.filter_map(|path| {
        String::from_utf8(context.evidence.tree.read_file(path, MAX_SOURCE_BYTES).ok()??).ok()
    });
    let titles = |text: String| {
        let title = |call: &str| {
            let quote = call.trim_start().chars().next().filter(|quote| "'\"`".contains(*quote))?;
            Some(call.split(quote).nth(1)?.to_owned())
        };
        text.split(".todo(").skip(1).filter_map(title).take(MAX_TODOS).collect::<Vec<_>>()
    };
    hidden
        .into_iter()
        .flatten()
        .map(|file| file.text)
        .chain(own)
        .flat_map(titles)
        .take(MAX_TODOS)
        .collect()
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = element
        .attributes()
        .with_checks(false)
        .flatten()
        .find(|attribute| attribute.key.as_ref() == name)?;
    Some(found.value.into_owned())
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

    fn parse(text: &str) -> Result<Vec<TestCase>, String> {
        super::parse(text, &|| vec!["rejects".to_owned()])
    }

    #[test]
    fn a_todo_of_jest_is_told_from_a_quick_test() {
        let skipped = |count: u32, second: &str| {
            let cases = format!(
                r#"<testcase name="adds" time="0"/><testcase name="{second}" time="0"/><testcase name="slow" time="1"/>"#
            );
            let tests =
                parse(&format!(r#"<testsuite tests="{count}">{cases}</testsuite>"#)).unwrap();
            tests
                .into_iter()
                .filter(|test| test.outcome == TestOutcome::Skipped)
                .map(|test| test.name)
                .collect::<Vec<_>>()
        };
        assert_eq!(skipped(3, "rejects"), [""; 0]);
        assert_eq!(skipped(2, "pay rejects"), ["pay rejects"]);
        assert_eq!(skipped(2, "unknown"), ["adds", "unknown"]);
    }

    #[test]
    fn too_many_tests_are_refused() {
        assert!(parse(&"<testcase/>".repeat(MAX_TESTS + 1)).unwrap_err().contains("limit"));
    }

    proptest! {
        #![proptest_config(testbay_base::testkit::seeded(500))]

        #[test]
        fn a_report_cut_short_shows_no_test(length in 0..REPORT.len()) {
            prop_assert!(parse(&REPORT[..length]).unwrap_or_default().is_empty());
        }

        #[test]
        fn damage_never_invents_cases(text in testbay_base::testkit::mutated(REPORT)) {
            prop_assert!(parse(&text).unwrap_or_default().len() <= text.matches('<').count());
        }
    }
}
