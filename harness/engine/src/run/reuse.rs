//! Taking trials from earlier runs in place of running them again. A stale one would be a wrong verdict, so
//! anything that could change a result is in its `inputs`.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, stored};
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;
use testbay_base::tree::capture::Capture;
use testbay_runs::bill::COSTS;
use testbay_runs::index::RunIndex;
use testbay_runs::record::{AgentEntry, TrialIndex};
use testbay_runs::result::{Answered, AttemptResult, RESULT, Work};
use testbay_runs::stored::{StoredRun, latest, subfolders};
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Id;
use testbay_tasks::workspace::{
    self, CELLS, Identity, Prepared, RECORD, SESSION, TRIAL_PREFIX, WORKSPACE,
};

use super::open_run::{OpenRun, PendingTrial};
use crate::agent::Accounting;
use crate::attempt::LARGE_FOLDERS;
use crate::lifecycle::{AttemptSpec, EarlierWork, Purpose, Runner};
use crate::stand_in::Simulators;

/// The checksum of what each cell's agent works from, by its task and agent. It has none if that cannot all be known.
pub(super) type WorkInputs = HashMap<(usize, usize), Option<Checksum>>;

/// What an earlier trial gives to one of this run's.
pub(super) enum Reused {
    /// Its work and its verdict, in this folder.
    Whole(PathBuf),
    /// Only its agent's work, which is graded again.
    Work(Box<EarlierWork>),
}

/// The models that answer today, as far as is known.
#[derive(Default, Clone)]
pub(super) struct CurrentModels {
    /// By the index of the agent, which stands for its twins too.
    agents: HashMap<usize, Answered>,
    judge: Answered,
}

impl CurrentModels {
    pub fn add(&mut self, family: usize, result: &AttemptResult) {
        if let Some(run) = &result.agent_run {
            self.agents.entry(family).or_default().extend(&run.answered);
        }
        if let Some(run) = &result.judge_run {
            self.judge.extend(&run.answered);
        }
    }

    fn has_other_agent(&self, family: usize, result: &AttemptResult) -> bool {
        let both = self.agents.get(&family).zip(result.agent_run.as_ref());
        both.is_some_and(|(current, run)| current.contradicts(&run.answered))
    }

    fn has_other_judge(&self, result: &AttemptResult) -> bool {
        result.judge_run.as_ref().is_some_and(|run| self.judge.contradicts(&run.answered))
    }
}

pub(super) fn work_inputs(
    pending: &[PendingTrial<'_>],
    simulators: &Simulators,
    runner: &Runner<'_>,
) -> WorkInputs {
    let (host, mut all) = (&runner.sandbox.host, WorkInputs::new());
    let machine = (env!("CARGO_PKG_VERSION"), runner.sandbox.backend, runner.sandbox.best_effort);
    for PendingTrial { index, task, agent, .. } in pending {
        all.entry((index.task, index.agent)).or_insert_with(|| {
            let setup = task.config.setup.as_ref().map(|setup| host.settings_named(&setup.env));
            // What a build or a tag gives is known only once the image is there.
            let image = runner.root_for(task).ok()?.image().map(|image| image.version());
            let user = simulators.user.iter().filter(|_| task.config.user.is_some());
            let played =
                user.chain(simulators.tools.iter().filter(|_| super::judge::plays_tools(task)));
            let played: Vec<Checksum> =
                played.map(|simulator| simulator.inputs).collect::<Option<_>>()?;

            Some(Checksum::of_settings(&(
                played,
                task.work_checksum(),
                image,
                setup,
                agent.inputs(task, host)?,
                machine,
            )))
        });
    }
    all
}

/// Covers the inputs of a result's work, and all that grades it in `spec`.
pub(super) fn inputs_of(
    result: &AttemptResult,
    spec: AttemptSpec<'_>,
    runner: &Runner<'_>,
) -> Option<Checksum> {
    all_inputs(result.work.as_ref()?.inputs, spec, &runner.sandbox.host)
}

fn all_inputs(work: Checksum, spec: AttemptSpec<'_>, host: &Host) -> Option<Checksum> {
    let checks = &spec.task.config.checks;
    let variables: Vec<String> =
        spec.task.config.command_checks().flat_map(|check| check.env.clone()).collect();
    let judge = if spec.task.config.has_judge_check() { Some(spec.judge?.inputs()?) } else { None };
    let leaves_checks_unscored =
        spec.agent.arm.is_ablated && checks.iter().any(|check| check.needs_skills);
    Some(Checksum::of_settings(&(
        work,
        spec.task.checksum,
        host.settings_named(&variables),
        judge,
        leaves_checks_unscored,
    )))
}

/// Removes from `pending` one trial that must run anyway, for each agent that has others to reuse. Run first, it
/// shows whether the same model still answers.
pub(super) fn take_probes<'a>(
    plan: &OpenRun<'_>,
    pending: &mut Vec<PendingTrial<'a>>,
    reusable: &BTreeMap<TrialIndex, Reused>,
) -> Vec<PendingTrial<'a>> {
    let mut families: HashSet<usize> =
        reusable.keys().map(|trial| plan.record.family(trial.agent)).collect();
    let is_probe = |trial: &mut PendingTrial<'_>| {
        let may_name_model =
            matches!(trial.agent.accounting(), Accounting::Metered | Accounting::Reported);
        let is_new = trial.ungraded.is_none() && !reusable.contains_key(&trial.index);
        is_new && may_name_model && families.remove(&plan.record.family(trial.index.agent))
    };
    pending.extract_if(.., is_probe).collect()
}

/// What earlier trials can give to each pending one. They are taken newest run first and then by repetition,
/// whatever their verdicts.
pub(super) fn find(
    project: &Project,
    (plan, runner): (&OpenRun<'_>, &Runner<'_>),
    pending: &[PendingTrial<'_>],
    inputs: &WorkInputs,
    models: &CurrentModels,
    max_age: Duration,
) -> Result<BTreeMap<TrialIndex, Reused>, Error> {
    let runs: Vec<StoredRun> =
        RunIndex::open(project)?.all().filter(|run| run.dir != plan.run.dir).collect();
    let mut wanted: BTreeMap<(usize, usize), VecDeque<&PendingTrial<'_>>> = BTreeMap::new();
    for trial in pending.iter().filter(|trial| trial.ungraded.is_none()) {
        wanted.entry((trial.index.task, trial.index.agent)).or_default().push_back(trial);
    }
    // One trial must not count twice: not through its copies in other runs or in this one, and not for two arms.
    let own_cells = subfolders(&plan.run.dir.join(CELLS), "").unwrap_or_default();
    let (mut taken, mut models, mut found) = (HashSet::new(), models.clone(), BTreeMap::new());
    for (_, result) in own_cells.iter().flat_map(|cell| results(cell)) {
        let agent =
            plan.record.agents.iter().position(|agent| Some(&agent.id) == result.agent.as_ref());
        agent.into_iter().for_each(|agent| models.add(plan.record.family(agent), &result));
        if !result.is_error() {
            taken.insert(origin(&result));
        }
    }
    // The newest run is read first for every cell, so that its models are those that older trials must match.
    for run in &runs {
        for (&(task, agent), trials) in wanted.iter_mut().filter(|(_, trials)| !trials.is_empty()) {
            let (Some(work_inputs), family) = (inputs[&(task, agent)], plan.record.family(agent))
            else {
                continue;
            };
            let spec = AttemptSpec {
                judge: plan.judge.as_ref(),
                ..AttemptSpec::new(trials[0].task, trials[0].agent, Purpose::Trial, None)
            };
            let all_inputs = all_inputs(work_inputs, spec, &runner.sandbox.host);
            let cell_of = |arm| {
                run.dir.join(CELLS).join(Id::joined(&plan.record.tasks[task].stem, arm).as_str())
            };
            let mut candidates = related_arms(run, &plan.record.agents[agent])
                .flat_map(|arm| results(&cell_of(arm)));
            while let Some(trial) = trials.front()
                && let Some((root, result)) = candidates.next()
            {
                let is_same_work = result
                    .work
                    .as_ref()
                    .is_some_and(|work| work.inputs == work_inputs && is_recent(work, max_age));
                if !is_same_work
                    || models.has_other_agent(family, &result)
                    || taken.contains(&origin(&result))
                {
                    continue;
                }
                let keeps_verdicts = !models.has_other_judge(&result);
                let reused = if keeps_verdicts
                    && !result.is_error()
                    && all_inputs.is_some()
                    && result.inputs == all_inputs
                {
                    Reused::Whole(root)
                } else if let Some(mut work) = runner.earlier_work(&root, &result, spec.task) {
                    work.keeps_verdicts = keeps_verdicts;
                    Reused::Work(Box::new(work))
                } else {
                    continue;
                };
                taken.insert(origin(&result));
                models.add(family, &result);
                found.insert(trial.index, reused);
                trials.pop_front();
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

/// The arms of an earlier run whose trials may have the same inputs: this one, and then the others of its agent.
fn related_arms<'a>(run: &'a StoredRun, agent: &'a AgentEntry) -> impl Iterator<Item = &'a Id> {
    let original = |entry: &'a AgentEntry| entry.twin_of.as_ref().unwrap_or(&entry.id);
    let others = run
        .record
        .iter()
        .flat_map(|record| &record.agents)
        .filter(move |other| other.id != agent.id && original(other) == original(agent));
    [agent].into_iter().chain(others).map(|entry| &entry.id)
}

/// The trial in which the agent ran. For a reused result, that is in an earlier run.
fn origin(result: &AttemptResult) -> Identity {
    Identity { attempt: 1, ..result.reused_from.as_ref().unwrap_or(&result.identity).clone() }
}

fn is_recent(work: &Work, max_age: Duration) -> bool {
    let age = work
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
) -> Result<AttemptResult, Error> {
    let gone = || {
        Error::usage(format!(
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
            LARGE_FOLDERS.iter().chain(&[RESULT, RECORD, COSTS]).any(|name| path == Path::new(name))
        };
        Capture { skips, ..Capture::copy(slot) }.run(&Dir::open(earlier)?, monitor)?;
        slot.write_new(RESULT, &stored::encode(&root, &result)?)?;
        workspace::write_record(&prepared, slot, false)?;
        Ok(runner.staging.publish(index, &prepared.identity, false)?)
    })?;
    Ok(result)
}
