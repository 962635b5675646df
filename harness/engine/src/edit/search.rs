//! The split of a skill's cases, and the steps of `improve` that use the training half.

use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::text::shell_word;
use testbay_base::tree::Checksum;
use testbay_runs::record::RunRecord;
use testbay_runs::report::split::{LEAST_CASES, SEARCH_REPETITIONS, Split};
use testbay_runs::stored::StoredRun;
use testbay_sandbox::Host;
use testbay_tasks::skill::Edit;
use testbay_tasks::workspace::{ResolvedTask, TaskSet};

use super::history::History;
use super::improve::{Candidate, ImproveOptions};
use super::{Session, editors_work};
use crate::run::{Ablation, Options, Plan};

pub(super) struct Search<'a, 's> {
    pub session: &'s mut Session<'a>,
    pub options: ImproveOptions,
    /// The names of the cases.
    training: Vec<String>,
    pub held_out: Vec<String>,
    pub split: Split,
    pub history: History,
}

pub(super) fn prompt_of(task: &ResolvedTask) -> &str {
    task.config.prompt_text().unwrap_or(&task.name)
}

pub(super) fn should_fire(task: &ResolvedTask) -> bool {
    task.config.checks.iter().filter_map(|check| check.skill()).any(|check| check.used)
}

impl<'a, 's> Search<'a, 's> {
    pub fn new(session: &'s mut Session<'a>, options: ImproveOptions) -> Result<Self, Error> {
        let all = session.cases_in(&session.folder)?;
        let is_used = |task: &&ResolvedTask| {
            task.config.is_trigger == options.only_description && !task.config.checks.is_empty()
        };
        let cases = Vec::from_iter(all.tasks.iter().filter(is_used));
        let split = Split::new(&Vec::from_iter(
            cases.iter().map(|task| (prompt_of(task), should_fire(task))),
        ));
        if split.training.len().min(split.held_out.len()) < LEAST_CASES / 2 {
            let (noun, folder) = (
                if options.only_description { "trigger queries" } else { "graded cases" },
                shell_word(&session.folder.to_string_lossy()),
            );
            let skipped =
                all.skipped.first().map(|case| format!("\nAlso, {case}")).unwrap_or_default();
            return Err(Error::usage(format!(
                "there are too few cases to confirm any gain: that takes {LEAST_CASES} different {noun}, and the skill has {}; write more with `testbay draft {folder}`{skipped}",
                cases.len()
            )));
        }
        let [training, held_out] = [&split.training, &split.held_out]
            .map(|half| half.iter().map(|case| cases[*case].name.clone()).collect());
        let history = History::of(session);
        Ok(Self { session, options, training, held_out, split, history })
    }

    /// Reads the history. Until the returned folder is dropped, no other search can begin on this skill.
    pub fn begin(&mut self) -> Result<Dir, Error> {
        let session = &*self.session;
        let lock = self.history.lock(session)?;
        let plan = self.plan(&session.cases_in(&session.folder)?, self.agent_options())?;
        let editor = session.project.select_agents(&[session.editor()?])?.remove(0);
        let judge_model = &session.options.judge_model;
        let inputs = (&plan.tasks, &plan.agents, editor.fingerprint(), judge_model, self.options);
        self.history.load(Checksum::of_settings(&inputs))?;
        self.session.runs = self.history.steps().into_iter().map(|(_, run)| run).collect();
        Ok(lock)
    }

    /// The plan of a run without ablation.
    pub fn plan(&self, tasks: &TaskSet, options: Options) -> Result<RunRecord, Error> {
        let Session { project, monitor, .. } = &*self.session;
        let options = Options { ablation: Some(Ablation::None), ..options };
        Ok(Plan::new(project, tasks, &options, &Host::from_env(), monitor)?.record)
    }

    /// One agent is tested: the one that was named, or else the first of the manifest's that is not the editor.
    pub fn agent_options(&self) -> Options {
        let Session { project, editor, options, .. } = &*self.session;
        let mut declared = Vec::from_iter(project.agents.iter().map(|agent| agent.id.to_string()));
        declared.sort_by_key(|id| Some(id) == editor.as_ref());
        Options {
            agents: options.agents.iter().chain(&declared).take(1).cloned().collect(),
            ..options.clone()
        }
    }

    pub fn tasks(&self, is_kept: impl Fn(&ResolvedTask) -> bool) -> Result<TaskSet, Error> {
        let mut tasks = self.session.cases_in(&self.session.folder)?;
        tasks.tasks.retain(is_kept);
        tasks.skipped.clear();
        Ok(tasks)
    }

    pub fn try_edit(&mut self, name: &str, edit: &Edit) -> Result<PathBuf, Error> {
        let mut tasks = self.tasks(|task| self.training.contains(&task.name))?;
        for task in tasks.tasks.iter_mut().filter(|_| !edit.is_empty()) {
            task.skills =
                task.skills.clone().edited(&self.session.skill.name, edit, self.session.monitor)?;
        }
        let options = self.agent_options();
        self.history.step(name, &[], |resume, on_start| {
            let repetitions = resume.is_none().then_some(SEARCH_REPETITIONS);
            let finished =
                self.session.run(&tasks, Options { repetitions, resume, ..options }, on_start)?;
            let is_scored =
                !edit.is_empty() || finished.trials.iter().any(|trial| trial.score.is_some());
            if is_scored { Ok(finished.run_dir) } else { Err(super::first_error(&finished)) }
        })
    }

    /// A trial that has no score counts as 0, so that no edit gains by blocking one.
    pub fn score(&self, run: &Path) -> Result<f64, Error> {
        let mut sum = 0.0;
        StoredRun::open(run)?.each_result(|_, result| sum += result.score.unwrap_or(0.0))?;
        Ok(sum / self.split.trials(0)[0] as f64)
    }

    /// Has the editor work on the `best` edit so far, whose trials are in `run`. The inner error says why its work is
    /// dropped.
    pub fn propose(
        &mut self,
        round: u32,
        best: &Edit,
        run: &Path,
        earlier: &[Candidate],
    ) -> Result<Result<Edit, String>, Error> {
        let tasks = self.tasks(|task| self.training.contains(&task.name))?;
        let prompt = self.brief(&tasks, run, earlier)?;
        let files = self.session.skill.files.edited("", best, self.session.monitor)?;
        let run = self.history.step(&format!("edit {round}"), &[], |_, on_start| {
            self.session.ask_editor("improve", prompt, files, on_start)
        })?;
        match editors_work(&run)? {
            (_, Some(problem)) => Ok(Err(problem)),
            (work, None) => {
                self.session.screen(&work, best, &tasks.tasks, self.options.only_description)
            }
        }
    }
}
