//! From a prepared workspace to one that is ready for an agent.

use std::path::Path;
use std::time::Duration;

use super::{Enclosure, Halt, Site, default_limits};
use crate::fs::Dir;
use crate::git::Repository;
use crate::journal::Cause;
use crate::manifest::Setup;
use crate::tree::Snapshot;
use crate::tree::capture::Capture;
use crate::workspace::{SESSION, WORKSPACE};

/// Holds the workspace and the session folder as `setup` left them. Changes are measured from it,
/// and checks get its home folder, not the agent's.
pub(crate) const BASELINE: &str = "baseline";
const DEFAULT_TIME: Duration = Duration::from_secs(15 * 60);

/// Makes the repository and runs the task's `setup`. With `may_be_edited`, someone may have been
/// at work in the workspace already.
pub(crate) fn make_ready(site: &Site<'_>, may_be_edited: bool) -> Result<(), Halt> {
    let (task, monitor) = (&site.stock.task, site.monitor);
    let workspace = site.root.child(WORKSPACE)?;
    let is_edited = may_be_edited && task.setup.is_some() && {
        let changes =
            Snapshot::take(&workspace, monitor)?.changes_from(site.stock.workspace().tree());
        !changes.is_empty()
    };
    if task.git && site.lower.is_none() && workspace.file_type(".git")?.is_none() {
        Repository::at(site.record.workspace_dir.clone()).commit_fresh()?;
    }
    let Some(setup) = &task.setup else { return Ok(()) };
    let baseline = site.new_folder()?;
    let (saved, home) = (baseline.subfolder(WORKSPACE)?, baseline.subfolder(SESSION)?);
    if is_edited {
        // The edits must not become part of the baseline, where a hook would pass for the task's own.
        site.stock.workspace().copy(&saved, false, monitor)?;
        run(site, site.enclose_copy(saved.path(), home.path(), Vec::new())?, setup)?;
    }
    run(site, site.enclose()?, setup)?;
    if !is_edited {
        save(site, WORKSPACE, &saved)?;
        save(site, SESSION, &home)?;
    }
    site.root.remove_all(BASELINE)?;
    let name = baseline.path().file_name().map(Path::new).unwrap_or(Path::new(""));
    Ok(site.scratch.rename(name, site.root, BASELINE)?)
}

fn run(site: &Site<'_>, mut enclosure: Enclosure<'_, '_>, setup: &Setup) -> Result<(), Halt> {
    enclosure.reach = setup.network.clone();
    enclosure.limits = default_limits(setup.timeout.unwrap_or(DEFAULT_TIME));
    enclosure.attempt.variables.extend(site.arena.passed_on(setup.env.iter().map(String::as_str)));
    enclosure.perform(&setup.command, "setup.log", "the task's setup", Cause::Setup)
}

fn save(site: &Site<'_>, name: &str, into: &Dir) -> Result<(), Halt> {
    match Capture::copy(into).run(&site.root.enter(name.as_ref())?, site.monitor)?.excess {
        Some(limit) => {
            Err(Halt::fault(Cause::BrokenTask, format!("the task's setup made more than {limit}")))
        }
        None => Ok(()),
    }
}
