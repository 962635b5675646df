//! Grading: from the evidence that an agent left to each check's result.

mod evidence;
mod final_tree;
mod graders;
mod hooks;
mod patch;
mod python;
mod sections;
mod task_fault;

pub(crate) use evidence::{Collected, Evidence};
pub(crate) use graders::{CheckAccess, access_of};
use graders::{CheckContext, grader_for};
pub(crate) use task_fault::SuspectedTaskFault;

use crate::attempt::{AttemptError, AttemptFolders, CheckResult, Recorder};
use crate::environment::Environment;
use crate::journal::Event;
use crate::progress::Monitor;
use crate::workspace::ResolvedTask;

/// The most hooks that a result names. All of them are restored.
const MAX_HOOKS_LISTED: usize = 200;
/// The longest test name or reason that a result stores.
const MAX_TEXT_BYTES: usize = 500;

/// What graders work with. It says nothing about which agent is being graded.
#[derive(Clone, Copy)]
pub(crate) struct GradeContext<'a> {
    pub task: &'a ResolvedTask,
    pub folders: &'a AttemptFolders<'a>,
    pub environment: &'a Environment<'a>,
    pub recorder: &'a Recorder<'a>,
    pub monitor: &'a Monitor,
}

/// What all of a task's checks found.
#[derive(Default)]
pub(crate) struct Grades {
    pub checks: Vec<CheckResult>,
    pub restored_hooks: Vec<String>,
    pub changed_files: usize,
    /// Why the work fails without being checked, such as a workspace that is too large.
    pub rejection: Option<String>,
    pub suspected_fault: Option<SuspectedTaskFault>,
}

/// Runs each of the task's checks on the evidence.
pub(crate) fn grade(
    evidence: &Evidence<'_>,
    context: GradeContext<'_>,
) -> Result<Grades, AttemptError> {
    let GradeContext { task, folders, recorder, .. } = context;
    let mut grades =
        Grades { changed_files: evidence.tree.changes_outside_git().count(), ..Grades::default() };
    for hook in evidence.restored_hooks().take(MAX_HOOKS_LISTED) {
        let path = recorder.redact(&hook.to_string_lossy());
        recorder.event(&Event::HookRestored { path: path.clone() })?;
        grades.restored_hooks.push(path);
    }
    for (index, check) in task.config.checks.iter().enumerate() {
        let mut grade =
            grader_for(check).grade(evidence, CheckContext { check, index, attempt: context })?;
        redact_and_shorten(&mut grade.result, recorder);
        if !grade.result.passed {
            folders.require_free_space()?;
            grades.suspected_fault = grades.suspected_fault.or(grade.suspected_fault);
        }
        grades.checks.push(grade.result);
    }
    Ok(grades)
}

/// The agent's code can choose these texts, so they may be huge or hold a secret.
fn redact_and_shorten(result: &mut CheckResult, recorder: &Recorder<'_>) {
    for text in result.tests.iter_mut().map(|test| &mut test.name).chain(&mut result.reason) {
        *text = recorder.redact(text);
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    }
}
