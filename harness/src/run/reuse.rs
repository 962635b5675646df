//! Taking trials from earlier runs in place of running them again. A stale one would be a wrong verdict, so
//! anything that could change a result is in its `inputs`.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::plan::{PendingTrial, RunPlan};
use super::record::{AgentEntry, TrialIndex};
use super::stored::{latest, subfolders};
use super::{RunError, StoredRun, Trial};
use crate::attempt::{AttemptResult, LARGE_FOLDERS, RESULT, Status};
use crate::fs::{Dir, stored};
use crate::lifecycle::Runner;
use crate::manifest::{Id, Project};
use crate::progress::Monitor;
use crate::tree::Checksum;
use crate::tree::capture::Capture;
use crate::workspace::{
    self, CELLS, Identity, Part, Prepared, RECORD, SESSION, TRIAL_PREFIX, WORKSPACE,
};

/// The checksum of each cell's inputs, by its task and agent. A cell whose inputs cannot all be known has none.
pub(super) type CellInputs = HashMap<(usize, usize), Option<Checksum>>;

pub(super) fn inputs(
    plan: &RunPlan<'_>,
    pending: &[PendingTrial<'_>],
    runner: &Runner<'_>,
) -> CellInputs {
    let (host, mut all) = (&runner.sandbox.host, CellInputs::new());
    let judge = plan.judge.as_ref().map(|judge| judge.inputs(host));
    let machine = (env!("CARGO_PKG_VERSION"), runner.sandbox.backend, runner.sandbox.best_effort);
    for PendingTrial { index, task, agent, .. } in pending {
        all.entry((index.task, index.agent)).or_insert_with(|| {
            let scaffold = task.part(Part::Scaffold).map(|files| files.checksum());
            let setup = task.config.setup.as_ref().map(|setup| host.settings_named(&setup.env));
            let of_checks: Vec<String> =
                task.config.checks.iter().flat_map(|check| check.env.clone()).collect();
            let setup = (setup, host.settings_named(&of_checks));
            // What a build or a tag gives is known only once the image is there.
            let image = runner.root_for(task).ok()?.image().map(|image| image.version());
            let judge = if task.config.has_judge_check() { Some(judge.flatten()?) } else { None };
            Some(Checksum::of_settings(&(
                task.checksum,
                scaffold,
                image,
                setup,
                agent.inputs(task, host)?,
                judge,
                machine,
            )))
        });
    }
    all
}

/// For each pending trial that an earlier one can stand in for, that one's folder. They are taken newest run
/// first and then by repetition, whatever their verdicts.
pub(super) fn find(
    project: &Project,
    plan: &RunPlan<'_>,
    pending: &[PendingTrial<'_>],
    inputs: &CellInputs,
    max_age: Duration,
) -> Result<BTreeMap<TrialIndex, PathBuf>, RunError> {
    let runs: Vec<StoredRun> =
        StoredRun::all(project)?.filter(|run| run.dir != plan.run.dir).collect();
    let mut wanted: BTreeMap<(usize, usize), VecDeque<TrialIndex>> = BTreeMap::new();
    for trial in pending.iter().filter(|trial| trial.unjudged.is_none()) {
        wanted.entry((trial.index.task, trial.index.agent)).or_default().push_back(trial.index);
    }
    // One trial must not count twice: not through its copies in other runs or in this one, and not for two arms.
    let own_cells = subfolders(&plan.run.dir.join(CELLS), "").unwrap_or_default();
    let mut taken: HashSet<Identity> = own_cells
        .iter()
        .flat_map(|cell| results(cell))
        .map(|(_, result)| origin(&result))
        .collect();
    let mut found = BTreeMap::new();
    for (cell, mut trials) in wanted {
        let Some(inputs) = inputs[&cell] else { continue };
        let (stem, agent) = (&plan.record.tasks[cell.0].stem, &plan.record.agents[cell.1]);
        let mut candidates = runs.iter().flat_map(|run| {
            let cells = related_arms(run, agent)
                .map(|arm| run.dir.join(CELLS).join(Id::joined(stem, arm).as_str()));
            cells.flat_map(|cell| results(&cell))
        });
        while !trials.is_empty()
            && let Some((root, result)) = candidates.next()
        {
            if result.inputs == Some(inputs)
                && result.status != Status::Error
                && is_recent(&result, max_age)
                && taken.insert(origin(&result))
            {
                found.extend(trials.pop_front().map(|trial| (trial, root)));
            }
        }
    }
    Ok(found)
}

/// The last result of each of a cell's trials. One that cannot be read is simply not reused.
fn results(cell: &Path) -> impl Iterator<Item = (PathBuf, AttemptResult)> + use<> {
    subfolders(cell, TRIAL_PREFIX)
        .unwrap_or_default()
        .into_iter()
        .filter_map(|trial| latest(&trial).ok()?.result)
}

/// The agent itself, and then the arms of an earlier run that are it under another name if their inputs are equal.
fn related_arms<'a>(run: &'a StoredRun, agent: &'a AgentEntry) -> impl Iterator<Item = &'a Id> {
    let original = |entry: &'a AgentEntry| entry.twin_of.as_ref().unwrap_or(&entry.id);
    let others = run
        .record
        .iter()
        .flat_map(|record| &record.agents)
        .filter(move |other| other.id != agent.id && original(other) == original(agent));
    [agent].into_iter().chain(others).map(|entry| &entry.id)
}

/// The trial that really ran.
fn origin(result: &AttemptResult) -> Identity {
    Identity { attempt: 1, ..result.reused_from.as_ref().unwrap_or(&result.identity).clone() }
}

fn is_recent(result: &AttemptResult, max_age: Duration) -> bool {
    let age = result
        .finished_at
        .parse::<Timestamp>()
        .map(|finished| Timestamp::now().duration_since(finished));
    age.is_ok_and(|age| age.as_secs() > -60 && age.as_secs_f64() <= max_age.as_secs_f64())
}

/// Copies an earlier attempt's records into this run, so that the run stands alone. Its workspace stays behind.
pub(super) fn copy(
    earlier: &Path,
    identity: Identity,
    agent: &Id,
    runner: &Runner<'_>,
    monitor: &Monitor,
) -> Result<(Trial, AttemptResult), RunError> {
    let gone = || {
        RunError::Request(format!(
            "{} was removed while it was being reused; resume the run",
            earlier.display()
        ))
    };
    let mut result = AttemptResult::open(earlier)?.ok_or_else(gone)?;
    let original = std::mem::replace(&mut result.identity, identity.clone());
    result.reused_from.get_or_insert(original);
    let root = runner.staging.output().attempt_root(&identity);
    let mut prepared = Prepared::open(earlier)?;
    (result.agent, prepared.agent) = (Some(agent.clone()), Some(agent.clone()));
    (prepared.workspace_dir, prepared.session_dir) = (root.join(WORKSPACE), root.join(SESSION));
    (prepared.identity, prepared.attempt_root) = (identity, root.clone());
    runner.with_slot(|index, slot| {
        let skips = &|path: &Path| {
            LARGE_FOLDERS.iter().chain(&[RESULT, RECORD]).any(|name| path == Path::new(name))
        };
        Capture { skips, ..Capture::copy(slot) }.run(&Dir::open(earlier)?, monitor)?;
        slot.write_new(RESULT, &stored::encode(&root, &result)?)?;
        workspace::write_record(&prepared, slot, false)?;
        Ok(runner.staging.publish(index, &prepared.identity, false)?)
    })?;
    Ok((Trial::new(root, result.clone()), result))
}
