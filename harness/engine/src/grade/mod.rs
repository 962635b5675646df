//! Grading: from the evidence that an agent left to each check's result.

mod blocked;
mod caches;
mod conftest;
pub(crate) mod document;
mod evidence;
mod final_tree;
pub(crate) mod git_patch;
mod graders;
mod hooks;
mod judge;
mod npm;
mod patch;
mod python;
mod sections;
mod source_text;
mod task_fault;

use std::cell::RefCell;

use testbay_base::progress::Monitor;
use testbay_runs::journal::Event;
use testbay_runs::result::{CheckResult, JudgeRun};
use testbay_tasks::model::{Check, CheckKind};
use testbay_tasks::workspace::ResolvedTask;

use crate::attempt::{AttemptError, AttemptFolders, Recorder};
use crate::environment::Environment;
use graders::{CheckContext, grader_for};

pub(crate) use evidence::Evidence;
pub(crate) use final_tree::FinalTree;
pub(crate) use graders::log_name;
pub(crate) use judge::{Judge, VERDICTS, open_model};
pub(crate) use task_fault::SuspectedTaskFault;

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
    /// Without one, assertions in prose are skipped. Only control runs have none.
    pub judge: Option<&'a Judge>,
    /// Collects what the judge uses, so that it is reported even if judging fails.
    pub judge_run: &'a RefCell<JudgeRun>,
    pub scope: Scope,
    /// Whether the agent had no network at all.
    pub is_cut_off: bool,
    /// The result of the check with this index for the task's solution, or without one, for its start.
    pub control: &'a ControlResult<'a>,
    pub monitor: &'a Monitor,
}

pub(crate) type ControlResult<'a> = dyn Fn(usize) -> Result<Option<CheckResult>, AttemptError> + 'a;

/// Which of a task's checks count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    All,
    /// The attempt will be compared with one that has other skills. A check that only an agent with
    /// the skill can pass would decide that comparison by itself, so it is shown but not scored.
    Comparable,
    /// The task's solution is being graded. It makes files, but calls no tools and may say nothing.
    Solution,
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
    /// The first check that would count if it could have been decided, and why it could not.
    pub unseen: Option<String>,
    /// What the case lacked, if that may be why a check failed.
    pub blocked: Option<String>,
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
    let checks = &task.config.checks;
    let is_compared =
        context.scope == Scope::Comparable && !checks.iter().all(|check| check.needs_skills);
    let (mut has_failure, mut has_own_fault, mut lack) = (false, false, None);
    for (index, check) in checks.iter().enumerate() {
        let is_unscored = is_compared && check.needs_skills;
        let is_skipped = (is_unscored && evidence.skills.is_empty())
            || (matches!(check.kind, CheckKind::Judge(_)) && context.judge.is_none())
            || (context.scope == Scope::Solution && !solution_can_pass(check, task));
        if is_skipped {
            continue;
        }
        let grade =
            grader_for(check).grade(CheckContext { evidence, check, index, attempt: context })?;
        if grade.results.iter().any(|result| !result.passed) {
            folders.require_free_space()?;
            grades.suspected_fault = grades.suspected_fault.or(grade.suspected_fault);
            has_failure |= !is_unscored;
            // Nothing that a case lacks makes an agent do what is forbidden, or keeps it from choosing a skill.
            has_own_fault |= !is_unscored && (check.forbids_call() || check.skill().is_some());
        }
        lack = lack
            .into_iter()
            .chain(grade.lack.filter(|_| !is_unscored))
            .min_by_key(blocked::Lack::is_nothing);
        for mut result in grade.results {
            redact_and_shorten(&mut result, recorder);
            result.unscored = is_unscored || result.unseen;
            result.needs_skill = is_unscored && result.unseen;
            // Whether an assertion that is not scored could be seen makes no difference.
            if let Some(reason) = result.reason.as_ref().filter(|_| result.unseen && !is_unscored) {
                grades.unseen.get_or_insert_with(|| format!("\"{:.100}\" {reason}", result.name));
            }
            grades.checks.push(result);
        }
    }
    if has_failure && !has_own_fault && evidence.agent_run.is_some_and(|run| !run.scripted) {
        grades.blocked = blocked::reason(evidence.transcript()?, lack.as_ref(), context)
            .map(|reason| recorder.redact(&reason));
    }
    Ok(grades)
}

/// Whether applying a task's solution can satisfy this check. Only `solve` can print a reply.
pub(crate) fn solution_can_pass(check: &Check, task: &ResolvedTask) -> bool {
    let needs_reply = matches!(check.kind, CheckKind::Answer(..) | CheckKind::Judge(_));
    !check.needs_events() && (!needs_reply || task.config.solve.is_some())
}

/// The agent's code can choose these texts, so they may be huge or hold a secret.
fn redact_and_shorten(result: &mut CheckResult, recorder: &Recorder<'_>) {
    for text in result.tests.iter_mut().map(|test| &mut test.name).chain(&mut result.reason) {
        *text = recorder.redact(text);
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    }
}
