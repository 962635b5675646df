//! A check that passes if its command exits with 0 and any tests have really run, and the running of any check's command.

use std::path::Path;
use std::time::{Duration, Instant};

use testbay_base::fs::Dir;
use testbay_base::process::{Ending, Stream};
use testbay_base::tree::capture::Capture;
use testbay_runs::journal::{self, Lines};
use testbay_runs::result::{ANSWER, CheckResult, TestsSeen};
use testbay_tasks::workspace::{Part, SESSION};

use super::test_sources::TestSources;
use super::{CheckContext, Grade, Grader, test_summary};
use crate::attempt::{AttemptError, AttemptFolders, describe_failure, last_lines};
use crate::environment::SandboxCommand;
use crate::grade::{Evidence, GradeContext, SuspectedTaskFault, task_fault};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(super) struct ExitStatus;

impl Grader for ExitStatus {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let scripts = context.scripts()?;
        let runs_tests = scripts.iter().any(|script| test_summary::runs_tests(script));
        let prints_dots = scripts.iter().any(|script| test_summary::prints_only_dots(script));
        let (mut seen, mut lines) = (TestsSeen::default(), [Lines::default(), Lines::default()]);
        let mut read_line = |line: &[u8]| {
            test_summary::read_line(&mut seen, line);
            if prints_dots {
                test_summary::read_dots(&mut seen, line);
            }
        };
        let finished = run(context, &mut |stream, bytes| {
            if runs_tests {
                lines[usize::from(stream == Stream::Out)].feed(bytes, &mut read_line);
            }
        })?;
        lines.iter_mut().for_each(|lines| lines.feed(b"\n", &mut read_line));
        let mut failure = describe_failure(finished.ending);
        if failure.is_none()
            && runs_tests
            && let Some(control) = (context.attempt.control)(context.index)?
        {
            let is_solution = context.attempt.task.has_solution();
            // Without totals, the number of dots is compared with the solution's.
            let lacks_dots = prints_dots
                && is_solution
                && control.passed
                && control.tests_seen.runners == 0
                && seen.ran < control.tests_seen.ran;
            let needs_sources = lacks_dots || !seen.whole_files.is_empty();
            let sources = needs_sources.then(|| TestSources::read(context)).transpose()?;
            let has_tests = |file: &str| {
                sources.as_ref().is_some_and(|sources| sources.declares_node_tests(file))
            };
            // Dots name no test, so they prove nothing if the solution brings tests of its own.
            let lacks_tests = lacks_dots
                && sources.as_ref().is_some_and(|sources| !sources.solution_may_add_tests());
            failure = test_summary::shortfall(&seen, &control.tests_seen, is_solution, has_tests)
                .or(lacks_tests.then_some(test_summary::ENDED_EARLY))
                .map(str::to_owned);
        }
        Ok(finished.grade(CheckResult { tests_seen: seen, ..finished.result(context, failure) }))
    }
}

/// A check's command, after it has ended.
pub(super) struct FinishedCommand {
    pub ending: Ending,
    /// The end of what it printed.
    pub output: String,
    /// The folder that it knew as `$TESTBAY_RESULTS`.
    pub results: Dir,
    pub suspected_fault: Option<SuspectedTaskFault>,
    time: Duration,
}

/// Runs the check's command in a private copy of the final tree, with the check's hidden files added.
pub(super) fn run(
    context: CheckContext<'_>,
    on_output: &mut dyn FnMut(Stream, &[u8]),
) -> Result<FinishedCommand, AttemptError> {
    let (CheckContext { index, attempt, .. }, check) = (context, context.command()?);
    let GradeContext { task, folders, environment, monitor, .. } = attempt;
    let workspace = context.evidence.private_copy(folders.is_overlay())?;
    let home = folders.temp_dir()?;
    // The home folder is as `setup` left it, because the agent could have put hooks in its own. On an image it
    // could put those anywhere, and its work may be there.
    let source = match environment.chosen_root.image() {
        Some(_) => Some(folders.home()?),
        None => folders.baseline()?.map(|baseline| baseline.child(SESSION)).transpose()?,
    };
    source.map(|source| Capture::copy(&home).run(&source, monitor)).transpose()?;
    let mut command = environment.command_in_copy(workspace.path(), home.path())?;

    let hidden_files = task.part(Part::Check(index));
    if let Some(at) = &check.assets_at {
        let folder = folders.temp_dir()?;
        if let Some(files) = hidden_files {
            files.copy(&folder, false, monitor)?;
        }
        command.mount_writable(folder.path(), at.as_path());
    } else if let Some(files) = hidden_files {
        files.copy_over(&workspace, monitor)?;
    }
    let results = folders.temp_dir()?;
    let results_at = check.results_at.as_ref().map_or(Path::new("/results"), |at| at.as_path());
    let results_inside = command.mount_for_output(&results, results_at)?;
    command.env("TESTBAY_RESULTS", results_inside);
    mount_transcript(&mut command, context.evidence, folders)?;
    command.limit_time(check.timeout.unwrap_or(DEFAULT_TIMEOUT));
    command.network = check.network.clone();
    command.pass_caller_variables(&check.env);

    let started = Instant::now();
    let output = command.run_shell(&check.command, &log_name(index), on_output)?;
    let scripts = || context.scripts().unwrap_or_default();
    Ok(FinishedCommand {
        ending: output.ending,
        suspected_fault: task_fault::in_output(&output.tail, &scripts, attempt),
        output: output.tail,
        results,
        time: started.elapsed(),
    })
}

pub(crate) fn log_name(index: usize) -> String {
    format!("check-{}.log", index + 1)
}

/// Gives the command the agent's reply and events as files.
fn mount_transcript(
    command: &mut SandboxCommand<'_>,
    evidence: &Evidence<'_>,
    folders: &AttemptFolders<'_>,
) -> Result<(), AttemptError> {
    let folder = folders.temp_dir()?;
    folder.write_new(ANSWER, evidence.transcript()?.answer.as_bytes())?;
    folder.write_new(
        journal::FILE_NAME,
        &folders.root.read(journal::FILE_NAME, journal::MAX_READ_BYTES)?,
    )?;
    let inside = command.mount_read_only(folder.path(), Path::new("/transcript"));
    command.env("TESTBAY_ANSWER_FILE", inside.join(ANSWER));
    command.env("TESTBAY_EVENTS_FILE", inside.join(journal::FILE_NAME));
    Ok(())
}

impl FinishedCommand {
    /// Its exit status, unless it was ended at a limit.
    pub fn exit_code(&self) -> Option<u8> {
        if let Ending::Exited(status) = self.ending { Some(status) } else { None }
    }

    /// A result that passes, or that fails for this reason.
    pub fn result(&self, context: CheckContext<'_>, failure: Option<String>) -> CheckResult {
        let mut result = CheckResult {
            exit_code: self.exit_code(),
            log: Some(log_name(context.index)),
            seconds: self.time.as_millis() as f64 / 1000.0,
            ..context.result(failure)
        };
        let output = last_lines(&self.output);
        if !result.passed && !output.is_empty() {
            result.output = Some(output.to_owned());
        }
        result
    }

    pub fn grade(&self, result: CheckResult) -> Grade {
        Grade { lack: None, results: vec![result], suspected_fault: self.suspected_fault.clone() }
    }
}
