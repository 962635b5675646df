//! A check whose command runs Rust's test runner. Its output is read, as it has no stable report file.

use std::sync::LazyLock;

use regex::Regex;
use testbay_base::process::Stream;
use testbay_runs::journal::Lines;
use testbay_runs::result::{TestCase, TestOutcome};

use super::test_report::{self, MAX_TESTS, TestReport, UNNAMED};
use super::{CheckContext, Grade, Grader, command};
use crate::attempt::AttemptError;

/// libtest resets colours with `ESC ( B` as well as the usual sequence.
pub(super) static COLOUR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b(\[[0-9;]*m|\(B)|\x0f").expect("a valid pattern"));

pub(super) struct Libtest;

impl Grader for Libtest {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let mut lines = Lines::default();
        let mut parser = OutputParser::default();
        let finished = command::run(context, &mut |stream, bytes| {
            if stream == Stream::Out {
                lines.feed(bytes, |line| parser.line(&String::from_utf8_lossy(line)));
            }
        })?;
        test_report::grade(parser.finish(), &finished, context)
    }
}

#[derive(Default)]
struct OutputParser {
    tests: Vec<TestCase>,
    /// The test programs that began and have not given their totals.
    unfinished: usize,
    /// A test whose own output came between its name and its outcome.
    running: Option<String>,
    /// Whether failed tests' captured output is being repeated.
    is_quoting: bool,
    /// How many of `tests` belong to programs that have finished.
    settled: usize,
}

impl OutputParser {
    fn line(&mut self, line: &str) {
        let line = &*COLOUR.replace_all(line, "");
        let count = line.strip_prefix("running ").and_then(|rest| rest.split_once(" test"));
        if line.starts_with("test result: ") {
            self.add_unnamed(line);
            self.unfinished = self.unfinished.saturating_sub(1);
            (self.is_quoting, self.running) = (false, None);
        } else if self.is_quoting || line == "failures:" {
            self.is_quoting = true;
        } else if count.is_some_and(|(count, rest)| count.parse::<u64>().is_ok() && rest.len() <= 1)
        {
            self.unfinished += 1;
        } else if let Some((name, rest)) =
            line.strip_prefix("test ").and_then(|l| l.split_once(" ..."))
        {
            self.running = Some(name.trim_end_matches(" - should panic").to_owned());
            self.outcome(rest.trim());
        } else {
            self.outcome(line);
        }
    }

    /// With `-q` a program prints dots in place of names, so only its totals show its tests.
    fn add_unnamed(&mut self, totals: &str) {
        if self.unfinished > 0 && self.tests.len() == self.settled {
            for (word, outcome) in [
                (" passed", TestOutcome::Passed),
                (" failed", TestOutcome::Failed),
                (" ignored", TestOutcome::Skipped),
            ] {
                let count = totals
                    .split_once(word)
                    .and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
                let room = (MAX_TESTS + 1).saturating_sub(self.tests.len());
                self.tests.extend(vec![
                    TestCase { name: UNNAMED.to_owned(), outcome };
                    room.min(count.unwrap_or(0))
                ]);
            }
        }
        self.settled = self.tests.len();
    }

    fn outcome(&mut self, word: &str) {
        let outcome = match word.split(',').next() {
            Some("ok") => TestOutcome::Passed,
            Some("FAILED") => TestOutcome::Failed,
            Some("ignored") => TestOutcome::Skipped,
            _ => return,
        };
        if self.tests.len() <= MAX_TESTS {
            self.tests.extend(self.running.take().map(|name| TestCase { name, outcome }));
        }
    }

    fn finish(mut self) -> TestReport {
        if self.unfinished > 0 {
            return Err("ended before its tests did".to_owned());
        }
        if self.tests.len() > MAX_TESTS {
            return Err(format!("ran more than the limit of {MAX_TESTS} tests"));
        }
        self.tests.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(self.tests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str) -> Result<Vec<String>, String> {
        let mut report = OutputParser::default();
        output.lines().for_each(|line| report.line(line));
        Ok(report
            .finish()?
            .iter()
            .map(|test| format!("{} {:?}", test.name, test.outcome))
            .collect())
    }

    proptest::proptest! {
        #![proptest_config(testbay_base::testkit::seeded(500))]

        #[test]
        fn damage_never_invents_tests(text in testbay_base::testkit::mutated("running 2 tests\ntest a ... ok\ntest b ... x\nFAILED\ntest result: ok")) {
            proptest::prop_assert!(read(&text).unwrap_or_default().len() <= text.matches(" ...").count());
        }
    }

    #[test]
    fn quiet_and_coloured_output_is_read() {
        let quiet =
            "running 3 tests\n.i.\ntest result: ok. 2 passed; 0 failed; 1 ignored; 0 measured";
        assert_eq!(
            read(quiet).unwrap(),
            ["(unnamed) Passed", "(unnamed) Passed", "(unnamed) Skipped"]
        );
        let coloured = "running 1 test\ntest a ... \x1b[32mok\x1b(B\x1b[m\ntest result: \x1b[32mok\x1b(B\x1b[m. 1 passed; 0 failed";
        assert_eq!(read(coloured).unwrap(), ["a Passed"]);
    }

    #[test]
    fn tests_count_only_once_their_program_has_finished() {
        let output = "running 3 tests\ntest c ... ignored, slow\ntest a - should panic ... noise\nok\n\
                      test b ... FAILED\nfailures:\ntest quoted ... ok\n";
        assert_eq!(read(output), Err("ended before its tests did".to_owned()));
        assert_eq!(
            read(&format!("{output}test result: FAILED.")).unwrap(),
            ["a Passed", "b Failed", "c Skipped"]
        );
    }
}
