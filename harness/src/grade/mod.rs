//! The grader's half of an attempt: from the tree that an agent left to the checks' results.

mod check;
mod doubt;
mod hooks;
mod junit;
mod libtest;
mod python;
mod reward;
mod sections;
mod work;

use std::path::PathBuf;

pub(crate) use doubt::Doubt;
use work::Work;

use crate::attempt::{CheckResult, Halt, Site};
use crate::journal::Event;

/// The most hooks that a result names. All are put back.
const MAX_HOOKS_LISTED: usize = 200;

#[derive(Default)]
pub(crate) struct Graded {
    pub checks: Vec<CheckResult>,
    pub restored_hooks: Vec<String>,
    pub changed_files: usize,
    /// Why the work could not be graded at all, when that is the agent's doing.
    pub rejection: Option<String>,
    /// A sign that a check failed for a fault of the task's.
    pub doubt: Option<Doubt>,
}

/// Saves `changes.patch`, and runs each check on a copy of its own. `skills` are workspace paths that
/// are left out of both.
pub(crate) fn grade(site: &Site<'_>, skills: Vec<PathBuf>) -> Result<Graded, Halt> {
    let mut work = match Work::survey(site, skills)? {
        Ok(work) => work,
        Err(limit) => {
            let rejection = Some(format!("the workspace holds more than {limit}"));
            return Ok(Graded { rejection, ..Graded::default() });
        }
    };
    work.save_patch()?;
    let restorations = hooks::find(&work, site.stock)?;
    let mut graded = Graded { changed_files: work.own_changes().count(), ..Graded::default() };
    for hook in restorations.iter().filter(|hook| hook.is_reported).take(MAX_HOOKS_LISTED) {
        let path = site.redact(&hook.path.to_string_lossy());
        site.note(&Event::HookRestored { path: path.clone() })?;
        graded.restored_hooks.push(path);
    }
    for index in 0..site.stock.task.checks.len() {
        let copy = work.private_copy()?;
        restorations.iter().try_for_each(|hook| hook.apply(&copy, site.lower.is_some()))?;
        let (result, doubt) = check::run(site, index, &copy)?;
        if !result.passed {
            site.check_disk()?;
            graded.doubt = graded.doubt.or(doubt);
        }
        graded.checks.push(result);
    }
    Ok(graded)
}
