//! How many tests a plain command's output says were run. An exit status of 0 does not show that any was, as the
//! agent's code can end the runner while it is being imported.

use std::sync::LazyLock;

use regex::Regex;
use testbay_runs::result::TestsSeen;

const MAX_FILES: usize = 1000;
pub(super) const ENDED_EARLY: &str = "ended before all its tests had run";

/// A command that runs tests, directly or through a build tool.
static RUNS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) \b (pytest|py\.test|unittest|nose2|tox|jest|vitest|mocha|rspec|phpunit|ctest|nextest) \b
        | \b (npm|yarn|pnpm|bun|deno|cargo|go|make|mvn|dotnet|rake|just|manage\.py) \s [^;&|\n]* \b (test|check) \b
        | \b node \s [^;&|\n]* --test \b
        | \b test_\w+\.py \b | _test\.py \b | \.(test|spec)\.[cm]?[jt]s \b",
    )
});

/// Each runner's line of totals. A capture is a number of tests that ran.
static TOTALS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let lines = [
        r"^Ran (\d+) tests? in ",
        // pytest, nextest, Deno, Jest and Vitest list each outcome that they had.
        r"^[= ]*(?:\d+ \w+, )*?(?:(\d+) (?:passed|failed|errors?)|\d+ (?:skipped|deselected))\b.* in [\d.]+ ?s",
        r"^\s*Summary \[.*\] (\d+) tests? run",
        r"^(?:ok|FAILED) \| (\d+) passed",
        r"^\s*Tests:? +(?:.*?(\d+) (?:passed|failed)|.*\d+ (?:total|todo|skipped))",
        r"^\s*(\d+) (?:passing|failing|pass|fail)(?: \(.*\))?$",
        r"^(?:#|ℹ) (?:pass|fail) (\d+)$",
        r"^test result: \w+\. (\d+) passed; (\d+) failed",
        r"^(\d+) (?:examples?|runs?), \d+ (?:failures?|assertions)",
        r"^OK \((\d+) tests?",
        r"Tests run: (\d+), Failures",
        r"^(?:Passed|Failed)! .*Passed: +(\d+)",
        r"tests passed, \d+ tests failed out of (\d+)",
    ];
    lines.map(pattern).into()
});
/// Go gives a line for each package, and very quiet pytest only its progress.
static UNCOUNTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(ok|FAIL) *\t\S+\t[^\[]*$|[.F] +\[100%\]$"));
/// The first line of each of Rust's test programs.
static BEGUN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running \d+ tests?$"));
/// Node lists a file that reported no test as one test that passed.
static WHOLE_FILE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:ok \d+ -|✔) (?:\S*/)?([^\s/]+\.[cm]?[jt]s)(?: |$)"));
/// Rust and Go are not here, as they print totals for each file or package, of which a solution may add more.
static ONCE_FOR_EACH_RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^Ran \d+ test|^[= ]*\d+ \w+.* in [\d.]+s|^\s*Tests:? |^(#|ℹ) pass ")
});

static SKIPPED_BY_UNITTEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"^OK \(skipped=(\d+)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

pub(super) fn runs_tests(script: &str) -> bool {
    RUNS_TESTS.is_match(script)
}

/// Whether a script asks for Node's dot reporter, which prints no totals.
pub(super) fn prints_only_dots(script: &str) -> bool {
    ["--test-reporter=dot", "--test-reporter dot"].iter().any(|option| script.contains(option))
}

/// Counts a line of that reporter. It prints one mark for each test, and one for a file that ended before its tests.
pub(super) fn read_dots(seen: &mut TestsSeen, line: &[u8]) {
    let line = String::from_utf8_lossy(line);
    let line = super::libtest::COLOUR.replace_all(line.trim_end(), "");
    if !line.is_empty() && line.chars().all(|mark| matches!(mark, '.' | 'X')) {
        (seen.has_totals, seen.ran) = (true, seen.ran + line.len() as i64);
    }
}

pub(super) fn read_line(seen: &mut TestsSeen, line: &[u8]) {
    let line = String::from_utf8_lossy(line);
    let line = super::libtest::COLOUR.replace_all(&line, "");
    let sum = |found: regex::Captures<'_>| {
        let numbers =
            found.iter().skip(1).flatten().filter_map(|number| number.as_str().parse::<u32>().ok());
        numbers.map(i64::from).sum::<i64>()
    };
    let line = line.trim_end();
    let uncounted = || UNCOUNTED.is_match(line).then_some(1);
    if let Some(count) =
        TOTALS.iter().find_map(|totals| totals.captures(line)).map(sum).or_else(uncounted)
    {
        (seen.has_totals, seen.ran) = (true, seen.ran + count);
    }
    seen.ran -= SKIPPED_BY_UNITTEST.captures(line).map_or(0, sum);
    seen.runners += usize::from(ONCE_FOR_EACH_RUNNER.is_match(line));
    seen.unfinished +=
        i64::from(BEGUN.is_match(line)) - i64::from(line.starts_with("test result: "));
    if let Some(found) = WHOLE_FILE.captures(line).filter(|_| seen.whole_files.len() < MAX_FILES) {
        seen.whole_files.push(found[1].to_owned());
    }
}

/// Why a command that exited with 0 has not passed. `control` is what the same command showed for the task's solution,
/// or else for its start: a command that never prints totals cannot be held to them.
pub(super) fn shortfall(
    seen: &TestsSeen,
    control: &TestsSeen,
    is_solution: bool,
    has_tests: impl Fn(&str) -> bool,
) -> Option<&'static str> {
    let should_run_tests =
        control.ran > 0 || (!is_solution && (seen.has_totals || control.has_totals));
    let has_silent_file = || {
        seen.whole_files.iter().any(|file| !control.whole_files.contains(file) && has_tests(file))
    };
    if !should_run_tests {
        None
    } else if !seen.has_totals {
        Some("ended before its tests had run")
    } else if seen.runners < control.runners
        || seen.unfinished > control.unfinished
        || has_silent_file()
    {
        Some(ENDED_EARLY)
    } else {
        Some("ran no test").filter(|_| seen.ran <= 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(output: &str) -> TestsSeen {
        let mut seen = TestsSeen::default();
        output.lines().for_each(|line| read_line(&mut seen, line.as_bytes()));
        seen
    }

    #[test]
    fn each_runners_totals_are_read() {
        for (output, ran) in [
            ("Ran 3 tests in 0.001s\n\nOK", 3),
            ("Ran 2 tests in 0.001s\n\nOK (skipped=2)", 0),
            ("\x1b[32m=== 4 passed, 1 warning in 0.02s ===\x1b[0m", 4),
            ("1 skipped in 0.01s", 0),
            ("..       [100%]", 1),
            ("Tests:       1 todo, 2 passed, 3 total", 2),
            ("Tests:       1 todo, 1 total", 0),
            ("      Tests  5 passed (5)", 5),
            ("      Tests  1 todo (1)", 0),
            ("  7 passing (12ms)", 7),
            ("# tests 2\n# pass 0\n# fail 0\n# todo 2", 0),
            (
                "running 1 test\ntest result: ok. 1 passed; 0 failed; 0 ignored; finished in 0.00s",
                1,
            ),
            ("ok  \texample.com/a\t0.002s", 1),
            ("3 examples, 0 failures", 3),
        ] {
            assert_eq!((seen(output).has_totals, seen(output).ran), (true, ran), "{output}");
        }
        assert_eq!(
            seen("all 3 passed\n?   \texample.com/a\t[no test files]"),
            TestsSeen::default()
        );
    }

    #[test]
    fn the_marks_of_nodes_dot_reporter_are_counted() {
        let mut seen = TestsSeen::default();
        for line in ["....\n", "\x1b[32m.\x1b[39mX", "", "Loading..."] {
            read_dots(&mut seen, line.as_bytes());
        }
        assert_eq!((seen.has_totals, seen.ran), (true, 6));
    }

    #[test]
    fn only_what_the_control_run_shows_is_asked_for() {
        let (rust, node) =
            ("running 1 test\ntest result: ok. 1 passed; 0 failed\n", "ok 1 - adds\n# pass 1");
        for (output, control, is_solution, fails) in [
            ("", "Ran 1 test in 0s", true, true),
            ("", "", true, false),
            ("Ran 1 test in 0s", "Ran 1 test in 0s\nRan 1 test in 0s", true, true),
            ("ok 1 - adds\nok 2 - test/helper.js\n# pass 2", node, true, false),
            ("", "", false, false),
            ("Ran 0 tests in 0s", "Ran 0 tests in 0s", true, false),
            ("Ran 0 tests in 0s", "", false, true),
            (&format!("{rust}running 2 tests"), rust, true, true),
            ("ok 1 - a.test.js\n# pass 1", node, true, true),
            ("ok 1 - a.test.js\n# pass 1", "ok 1 - a.test.js\n# pass 1", true, false),
        ] {
            assert_eq!(
                shortfall(&seen(output), &seen(control), is_solution, |file| file == "a.test.js")
                    .is_some(),
                fails,
                "{output} against {control}"
            );
        }
    }
}
