//! Having an agent write a skill's evals, criticise them, or improve the skill. Each step is an ordinary run.

mod additions;
mod brief;
mod confirmation;
mod critique;
mod draft;
mod history;
mod improve;
mod screening;
mod search;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Context, Dir};
use testbay_base::progress::Monitor;
use testbay_base::tree::EntryKind;
use testbay_runs::index::RunIndex;
use testbay_runs::report::Report;
use testbay_runs::result::AttemptResult;
use testbay_runs::stored::StoredRun;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Id;
use testbay_tasks::skill::Skill;
use testbay_tasks::source::{self, Catalog};
use testbay_tasks::workspace::{PinnedFiles, TaskSet};

use crate::agent::PresetStatus;
use crate::grade::git_patch::{self, Blob};
use crate::run::{self, Ablation, Finished, Options, Plan, Progress, Stop, single_prompt};
use crate::work::Work;

pub use critique::{Criticism, critique};
pub use draft::{Drafted, draft};
pub use improve::{ImproveOptions, Improved, Outcome, forecast, improve};

/// Notes and results are taken from this many of the newest runs.
const EARLIER_RUNS: usize = 20;

/// What the steps of one command share, among them the budget.
pub struct Session<'a> {
    project: &'a Project,
    folder: PathBuf,
    skill: Skill,
    /// The agent that edits. By default it is the first that has a model.
    editor: Option<String>,
    options: Options,
    listener: &'a (dyn Fn(Progress<'_>) + Sync),
    monitor: &'a Monitor,
    /// The folders of the runs that the budget covers.
    runs: Vec<PathBuf>,
}

impl<'a> Session<'a> {
    /// `skill` is a skill's folder, or its `SKILL.md`.
    pub fn new(
        project: &'a Project,
        skill: &Path,
        (editor, options): (Option<String>, Options),
        listener: &'a (dyn Fn(Progress<'_>) + Sync),
        monitor: &'a Monitor,
    ) -> Result<Self, Error> {
        let mut folder = skill
            .canonicalize()
            .context("open", skill)
            .map_err(|error| Error::usage(error.to_string()))?;
        if folder.is_file() {
            folder.pop();
        }
        let skill = Skill::open(&folder, project, monitor)?;
        Ok(Self { project, folder, skill, editor, options, listener, monitor, runs: Vec::new() })
    }

    fn warn(&self, message: &str) {
        (self.listener)(Progress::Warning { message });
    }

    /// The cases beneath a folder, of which there may be none.
    fn cases_in(&self, folder: &Path) -> Result<TaskSet, Error> {
        let suites = source::find_suites(self.project, &[folder.to_owned()]).unwrap_or_default();
        source::select_cases(&Catalog::new(self.project), &suites, &[], self.monitor)?.into_tasks()
    }

    fn spent_usd(&self, except: Option<&Path>) -> f64 {
        self.runs
            .iter()
            .filter(|run| Some(run.as_path()) != except)
            .filter_map(|run| StoredRun::open(run).ok()?.cost_usd().ok()?)
            .fold(0.0, |sum, cost| sum + cost)
    }

    fn budget_usd(&self) -> f64 {
        self.options.budget_usd.unwrap_or(self.options.default_budget_usd)
    }

    /// Runs to the end, within what is left of the budget. `on_start` learns the run's folder before any trial.
    fn run(
        &mut self,
        tasks: &TaskSet,
        options: Options,
        on_start: &(dyn Fn(&Path) + Sync),
    ) -> Result<Finished, Error> {
        let left = self.budget_usd() - self.spent_usd(options.resume.as_deref());
        let spent = |session: &Self| {
            let message = format!(
                "the budget of ${:.2} cannot cover the next step, as ${:.2} is spent; run this again with a higher --budget",
                session.budget_usd(),
                session.spent_usd(None)
            );
            Error::new(Kind::Budget, message)
        };
        if left <= 0.0 {
            return Err(spent(self));
        }
        let options = Options {
            budget_usd: options.budget_usd.map(|_| left),
            default_budget_usd: left,
            ablation: Some(Ablation::None),
            ..options
        };
        let listener = |progress: Progress<'_>| {
            if let Progress::Started { run, .. } = progress {
                on_start(&run.dir);
            }
            (self.listener)(progress);
        };
        let plan = Plan::new(self.project, tasks, &options, &Host::from_env(), self.monitor)?;
        let finished = run::run(plan, &options, &listener, &|_| Ok(false), self.monitor)?;
        if !self.runs.contains(&finished.run_dir) {
            self.runs.push(finished.run_dir.clone());
        }
        match finished.stopped {
            Some(Stop::Budget) => Err(spent(self)),
            Some(Stop::Quota | Stop::Refused) => Err(first_error(&finished)),
            _ => Ok(finished),
        }
    }

    fn editor(&self) -> Result<String, Error> {
        let chosen = self.project.select_agents(&self.options.agents)?;
        let with_model = chosen.iter().find(|agent| agent.program.takes_model());
        if let Some(id) = self.editor.clone().or(with_model.map(|agent| agent.id.to_string())) {
            return self.project.select_agents(std::slice::from_ref(&id)).map(|_| id);
        }
        let ready = PresetStatus::first_ready(self.project, None, &Host::from_env());
        ready.map(|agent| agent.id.to_string()).map_err(|lacks| {
            Error::usage(format!(
                "this needs an agent; name one with --editor, or make one of these ready:\n{lacks}"
            ))
        })
    }

    /// Has the editor work in a copy of `files`, where it cannot read the skill's own folder. Returns the run's folder.
    fn ask_editor(
        &mut self,
        job: &str,
        prompt: String,
        files: PinnedFiles,
        on_start: &(dyn Fn(&Path) + Sync),
    ) -> Result<PathBuf, Error> {
        let mut tasks = single_prompt(&format!("{job}-{}", self.skill.name), prompt, files);
        tasks.tasks[0].secret_paths = vec![self.folder.clone()];
        let editor = self.editor()?;
        // `--model` is for the tested agent, so a separate editor keeps its own model.
        let is_tested = self.editor.is_none()
            || self.options.agents.contains(&editor)
            || self.options.agents.is_empty();
        let models = if is_tested { self.options.models.clone() } else { Vec::new() };
        let finished = self.run(
            &tasks,
            Options { agents: vec![editor], models, repetitions: Some(1), ..self.options.clone() },
            on_start,
        )?;
        if finished.trials.iter().any(run::Trial::is_error) {
            Err(first_error(&finished))
        } else {
            Ok(finished.run_dir)
        }
    }

    /// The reports of the newest runs that have one of these tasks, newest first.
    fn earlier_reports(&self, tasks: &[&str]) -> Result<Vec<Report>, Error> {
        let has_task = |run: &StoredRun| {
            run.record
                .iter()
                .flat_map(|record| &record.tasks)
                .any(|task| tasks.contains(&task.name.as_str()))
        };
        let index = RunIndex::open(self.project)?;
        Ok(index
            .all()
            .filter(has_task)
            .take(EARLIER_RUNS)
            .filter_map(|run| Report::new(&run, &Default::default()).ok())
            .collect())
    }

    /// What a person has noted on trials of these tasks, as a part of a prompt.
    fn notes_on(&self, tasks: &[&str]) -> Result<String, Error> {
        let notes = self
            .earlier_reports(tasks)?
            .into_iter()
            .filter_map(|report| report.review)
            .flat_map(|review| review.notes);
        let notes = notes.filter(|note| tasks.contains(&note.task.as_str()));
        Ok(section(
            "The author's notes on earlier trials",
            notes.map(|note| format!("On {}: {:.2000}", note.task, note.text)),
        ))
    }

    /// One file's part of a patch that `git apply` takes. Its path starts at the top of the checkout, if there is one.
    fn patch(
        &self,
        path: &str,
        before: Option<&[u8]>,
        after: Option<&[u8]>,
        kind: EntryKind,
    ) -> String {
        let [before, after] = [before, after]
            .map(|content| content.map(|content| Blob { kind, content: content.to_owned() }));
        let checkout = testbay_base::git::Repository::around(&self.folder);
        let top = checkout.as_ref().map_or(self.project.root(), |checkout| checkout.top());
        let folder = self.folder.strip_prefix(top).unwrap_or(Path::new(""));
        git_patch::render(&folder.join(path), before.as_ref(), after.as_ref())
    }

    fn save_patch(&self, name: &str, patch: &str) -> Result<PathBuf, Error> {
        let path =
            self.project.output_root().join(format!("{name}-{}.patch", Id::like(&self.skill.name)));
        testbay_base::fs::write_atomic(&path, patch.as_bytes())?;
        Ok(path)
    }
}

/// A file that exists keeps its mode.
fn write_file(path: &Path, content: &[u8], kind: EntryKind) -> Result<(), Error> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).context("create", folder)?;
    }
    let is_new = !path.exists();
    testbay_base::fs::write_atomic(path, content)?;
    if is_new && kind == EntryKind::Executable {
        // Whoever the umask lets read the file may also run it.
        let mode = path.metadata().context("inspect", path)?.permissions().mode();
        let permissions = PermissionsExt::from_mode(mode | ((mode & 0o444) >> 2));
        std::fs::set_permissions(path, permissions).context("write", path)?;
    }
    Ok(())
}

fn first_error(finished: &Finished) -> Error {
    let reason = finished
        .trials
        .iter()
        .filter(|trial| trial.is_error())
        .find_map(|trial| trial.reason.as_deref());
    Error::new(
        Kind::Attempt,
        format!("in {}, {}", finished.run_id, reason.unwrap_or("no trial was scored")),
    )
}

/// What the editor made in its run, and its problem, such as a timeout, if it had one.
fn editors_work(run: &Path) -> Result<(Work, Option<String>), Error> {
    let mut last: Option<(PathBuf, AttemptResult)> = None;
    StoredRun::open(run)?.each_result(|root, result| last = Some((root.to_owned(), result)))?;
    let (root, result) =
        last.ok_or_else(|| Error::usage(format!("{} has no result", run.display())))?;
    let problem = result
        .agent_run
        .as_ref()
        .and_then(|run| run.problem.as_ref())
        .map(|problem| format!("the editor {problem}"));
    Ok((Work::read(&Dir::open(&root)?, &result)?, problem))
}

/// A part of a prompt, which is empty if it has no item.
fn section(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    const MOST_ITEMS: usize = 100;
    let list = String::from_iter(
        items
            .into_iter()
            .take(MOST_ITEMS)
            .map(|item| format!("- {}\n", item.replace('\n', "\n  "))),
    );
    if list.is_empty() { list } else { format!("\n## {heading}\n\n{list}") }
}

#[test]
fn only_a_new_script_is_made_executable() {
    let folder = tempfile::tempdir().unwrap();
    let is_executable_after = |name: &str, kind| {
        let path = folder.path().join("scripts").join(name);
        write_file(&path, b"#!/bin/sh", kind).unwrap();
        path.metadata().unwrap().permissions().mode() & 0o100 != 0
    };
    assert!(is_executable_after("new", EntryKind::Executable));
    assert!(!is_executable_after("old", EntryKind::File));
    assert!(!is_executable_after("old", EntryKind::Executable));
}
