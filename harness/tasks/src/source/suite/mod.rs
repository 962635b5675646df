//! Suites: the evals that skill authors already have, read in place.
//!
//! `discover` and `survey` find them. One reader for each format turns a file into [`Case`]s, without reading any
//! input file. Only when a case is to run does `tasks` list and hash its files.

mod assertion;
mod changed;
pub(crate) mod discover;
pub(crate) mod evals_json;
pub(crate) mod fields;
pub(crate) mod inputs;
#[cfg(feature = "lint")]
mod lint;
mod plugin_eval;
mod plugin_grader;
mod shown;
mod skill_only;
mod spellings;
mod starter;
mod supplies;
mod survey;
mod tasks;
mod trigger_set;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;

use super::{Catalog, Found, Opened, Pick, TaskSource};
use crate::manifest::{Project, SuiteTable};
use crate::model::{Id, Note, Reach, SetupCachePolicy, Task};
use crate::needs::Need;
use crate::repository::Repository;
use crate::skill::load::{SiblingFolders, SkillFolders};
use crate::skill::{SKILL_FILE, is_manual};
use crate::workspace::{SkippedCase, TaskSet};

pub use changed::retain_changed;
#[cfg(feature = "lint")]
pub use lint::suite_faults;
pub use shown::{ShownCase, ShownCheck, ShownSuite, show_suites};
pub use starter::write_starter_suite;
pub use survey::{PassedOver, Survey, survey};

/// One trial of a model says little. skill-creator and `claude plugin eval` also run three.
const DEFAULT_REPETITIONS: u32 = 3;
/// A query needs no long work, and one that runs out of time is an error, not a miss.
const TRIGGER_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SuiteFormat {
    /// skill-creator's `evals.json`, in any of its dialects.
    EvalsJson,
    /// Queries that should, or should not, make an agent use a skill.
    TriggerSet,
    /// One case folder of `claude plugin eval`.
    PluginEval,
}

impl std::fmt::Display for SuiteFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::EvalsJson => "evals-json",
            Self::TriggerSet => "trigger-set",
            Self::PluginEval => "plugin-eval",
        })
    }
}

/// One `evals.json`, one trigger set, or one plugin case folder.
#[derive(Debug, Clone, Serialize)]
pub struct Suite {
    /// Its file or folder, from the current folder if it is inside that.
    pub path: String,
    pub format: SuiteFormat,
    /// How many cases it holds, runnable or not.
    pub cases: usize,
    /// How many assertions or graders those have.
    pub assertions: usize,
    /// Whatever keeps a case from running or being graded.
    pub problems: Vec<SuiteProblem>,
    pub warnings: Vec<Note>,
    /// What its cases visibly need, and lack.
    pub needs: Vec<Need>,
    #[serde(skip)]
    tables: Vec<SuiteTable>,
    #[serde(skip)]
    location: PathBuf,
    /// What the names of its tasks start with.
    #[serde(skip)]
    label: String,
    #[serde(skip)]
    repository: Repository,
    #[serde(skip)]
    runnable: Vec<Case>,
    /// The ids that its cases have taken.
    #[serde(skip)]
    ids: HashSet<Id>,
}

/// Why a case cannot run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SuiteProblem {
    /// The case's id; none if the whole file is unusable.
    pub case: Option<String>,
    /// The cause, and what to do.
    pub message: Note,
}

/// A case that can run. Every path in it is real, and inside the repository unless the manifest gave it.
#[derive(Debug, Clone)]
struct Case {
    task: Task,
    inputs: Vec<Input>,
    fixture: Option<supplies::Fixture>,
    /// Folders of mocks, the nearest first.
    mocks: Vec<PathBuf>,
    /// What the manifest lets it reach.
    granted: Reach,
    skill_folders: SkillFolders,
    /// The folder that its scaffold script may read.
    scaffold_root: Option<PathBuf>,
    history: Option<PathBuf>,
}

/// A file or folder that the workspace starts with.
#[derive(Debug, Clone)]
struct Input {
    at: WorkspacePath,
    content: InputContent,
}

#[derive(Debug, Clone)]
enum InputContent {
    Path(PathBuf),
    Text(String),
}

impl Case {
    fn new(id: &str) -> Self {
        let task = Task {
            id: Id::like(id),
            written_id: Some(id.to_owned()),
            setup_cache_policy: SetupCachePolicy::Snapshot,
            ablate: true,
            ..Task::default()
        };
        Self {
            task,
            inputs: Vec::new(),
            fixture: None,
            mocks: Vec::new(),
            granted: Reach::None,
            skill_folders: SkillFolders::default(),
            scaffold_root: None,
            history: None,
        }
    }

    /// Makes it a query, for which the agent has to choose among the skills beside the tested one.
    fn make_trigger(&mut self) {
        (self.task.is_trigger, self.task.user) = (true, None);
        self.skill_folders.follows_links = false;
        self.task.timeout.get_or_insert(TRIGGER_TIMEOUT);
        let parent = self.skill_folders.tested.first().and_then(|skill| skill.parent());
        self.skill_folders.siblings = parent.map(|parent| SiblingFolders::In(parent.to_owned()));
    }
}

impl Suite {
    fn new(location: &Path, format: SuiteFormat, repository: &Repository) -> Self {
        Self {
            path: shown_path(location),
            format,
            cases: 0,
            assertions: 0,
            problems: Vec::new(),
            warnings: Vec::new(),
            needs: Vec::new(),
            tables: Vec::new(),
            location: location.to_owned(),
            label: Self::label(location, repository),
            repository: repository.clone(),
            runnable: Vec::new(),
            ids: HashSet::new(),
        }
    }

    /// Its problems, each with the suite's path.
    pub fn skipped(&self) -> impl Iterator<Item = SkippedCase> {
        self.problems.iter().map(|problem| SkippedCase {
            suite: self.path.clone(),
            case: problem.case.clone(),
            message: problem.message.to_string(),
        })
    }

    /// Adds the problems and warnings that were found only when these tasks' files were listed.
    pub fn add_findings(&mut self, tasks: &TaskSet) {
        let known: HashSet<_> = self.skipped().collect();
        let new =
            tasks.skipped.iter().filter(|case| case.suite == self.path && !known.contains(case));
        self.problems.extend(new.map(|case| SuiteProblem {
            case: case.case.clone(),
            message: case.message.as_str().into(),
        }));
        for (path, warning) in &tasks.warnings {
            if *path == self.path {
                self.warn(warning.clone());
            }
        }
    }

    /// Adds what these tasks lack on this machine.
    pub fn add_needs(&mut self, tasks: &TaskSet, host: &testbay_sandbox::Host) {
        let own =
            tasks.tasks.iter().filter(|task| task.secret_paths.first() == Some(&self.location));
        self.needs.extend(own.flat_map(|task| crate::needs::of(task, host)));
    }

    /// Counts a case, and keeps it or the reason that it cannot run.
    fn add(&mut self, id: &str, case: Result<Case, Note>) {
        self.cases += 1;
        // Authors repeat ids, and two ids can differ only in what a task's id cannot hold.
        let mut unique = Id::like(id);
        if !self.ids.insert(unique.clone()) {
            unique = Id::like(&format!("{id}-case-{}", self.cases));
            self.ids.insert(unique.clone());
        }
        match case.and_then(|case| Ok(validate(&case).map(|()| case)?)) {
            Ok(mut case) => {
                case.task.id = unique;
                self.runnable.push(case);
            }
            Err(message) => self.problems.push(SuiteProblem { case: Some(id.to_owned()), message }),
        }
    }

    /// Records that no case can be read from it.
    fn refuse(&mut self, message: Note) {
        self.problems.push(SuiteProblem { case: None, message });
    }

    fn real_location(&self) -> PathBuf {
        self.location.canonicalize().unwrap_or_else(|_| self.location.clone())
    }

    /// The skills and plugins that its cases test, some of them many times.
    fn subjects(&self) -> impl Iterator<Item = &PathBuf> + Clone {
        self.runnable
            .iter()
            .flat_map(|case| case.skill_folders.tested.iter().chain(&case.skill_folders.plugins))
    }

    fn warn(&mut self, warning: Note) {
        const MAX_WARNINGS: usize = 100;
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// What a run calls one of its tasks: the suite's path without the usual folders, and the case's id.
    /// It does not depend on which other suites are in the run, so runs can be compared.
    fn task_name(&self, id: &str) -> String {
        let stem = self.location.file_stem().unwrap_or_default().to_string_lossy();
        match self.format {
            SuiteFormat::EvalsJson | SuiteFormat::TriggerSet if stem != "evals" => {
                format!("{}:{stem}-{id}", self.label)
            }
            _ => format!("{}:{id}", self.label),
        }
    }

    /// A case's id as its file spells it, such as `résumé`, alone and as part of a task's name.
    pub(super) fn written_names(&self, task: &Task) -> [String; 2] {
        let id = task.written_id.as_deref().unwrap_or(task.id.as_str());
        [id.to_owned(), self.task_name(id)]
    }

    fn label(location: &Path, repository: &Repository) -> String {
        let parent = location.parent().unwrap_or(location);
        let is_usual = |name: &&std::ffi::OsStr| {
            ["skills", "plugins", "evals"].iter().any(|usual| name == usual)
        };
        let folders = repository.relative(parent).iter().filter(|name| !is_usual(name));
        let mut label: Vec<_> = folders.map(|name| name.to_string_lossy()).collect();
        if label.is_empty() {
            let top = parent.ancestors().filter_map(Path::file_name).find(|name| !is_usual(name));
            label.push(top.unwrap_or_default().to_string_lossy());
        }
        // Of `skills/pdf` and `plugins/pdf`, only the first that exists is called `pdf`.
        let label = label.join("/");
        let mut namesakes = ["skills", "", "plugins"]
            .into_iter()
            .map(|usual| repository.root.join(usual).join(&label).join("evals"));
        match namesakes.find(|evals| evals.is_dir()) {
            Some(first) if first != parent && parent.ends_with("evals") => {
                format!("./{}", repository.relative(parent.parent().unwrap_or(parent)).display())
            }
            _ => label,
        }
    }

    /// How a stored run finds one of its tasks again. It starts at the project root if the suite is in
    /// there, so that it still holds when the project is moved or copied.
    fn reference(&self, task: &Task) -> String {
        let inside = self
            .location
            .strip_prefix(&self.repository.project_root)
            .map(|path| Path::new(".").join(path));
        format!("{}:{}", inside.as_ref().unwrap_or(&self.location).to_string_lossy(), task.id)
    }

    /// Each case that can run, with what a run calls it.
    pub fn named_tasks(&self) -> impl Iterator<Item = (String, &Task)> {
        self.runnable.iter().map(|case| (self.task_name(case.task.id.as_str()), &case.task))
    }
}

fn validate(case: &Case) -> Result<(), String> {
    if let (Some(skill), Some(query)) = (case.skill_folders.tested.first(), case.task.prompt_text())
        && case.task.is_trigger
        && !query.starts_with(['/', '$'])
        && fields::read_text(&skill.join(SKILL_FILE)).is_ok_and(|page| is_manual(&page))
    {
        return Err("its skill has `disable-model-invocation`, so no query can trigger it; remove that key, or the query".to_owned());
    }
    for (index, check) in case.task.checks.iter().enumerate() {
        check.validate().map_err(|error| {
            format!("in `{:.80}`: {}", case.task.check_name(index), error.message)
        })?;
    }
    Ok(())
}

/// A path from the current folder, if it is inside that.
fn shown_path(path: &Path) -> String {
    let here = std::env::current_dir().and_then(|here| here.canonicalize()).unwrap_or_default();
    let shown = path.strip_prefix(here).unwrap_or(path).to_string_lossy();
    if shown.is_empty() { ".".to_owned() } else { shown.into_owned() }
}

pub fn find_suites(project: &Project, paths: &[PathBuf]) -> Result<Vec<Suite>, Error> {
    Ok(survey(project, paths)?.suites)
}

/// `searched` is the repository that it was found in. A checkout inside that is a repository of its own.
fn read(mut found: discover::Candidate, project: &Project, searched: &Repository) -> Suite {
    let repository = Repository {
        index: searched.index.clone(),
        ..Repository::around(&found.location, project)
    };
    let mut suite = Suite::new(&found.location, found.format, &repository);
    suite.tables = supplies::tables_for(&found.location, project);
    found
        .json
        .iter_mut()
        .for_each(|json| fields::remove_keys(json, &project.manifest().ignore_keys));
    match (found.format, found.json) {
        _ if found.location.is_symlink() && repository.resolve(&found.location).is_err() => {
            suite.refuse("it is a link that leads out of the repository".into())
        }
        (SuiteFormat::PluginEval, _) => {
            plugin_eval::read(&mut suite, &project.manifest().ignore_keys)
        }
        (_, Err(message)) => suite.refuse(message),
        (SuiteFormat::EvalsJson, Ok(json)) => evals_json::read(&json, &mut suite),
        (SuiteFormat::TriggerSet, Ok(json)) => trigger_set::read(&json, &mut suite),
    }
    for case in &mut suite.runnable {
        case.task
            .repetitions
            .get_or_insert(project.manifest().repetitions.unwrap_or(DEFAULT_REPETITIONS));
    }
    suite
}

/// The suites at one path, as a source of tasks.
pub(super) struct Suites {
    pub key: PathBuf,
    pub suites: Vec<Suite>,
}

pub(super) fn find(path: &Path, catalog: &Catalog<'_>) -> Result<Option<Found>, Error> {
    let suites = survey::at(path, catalog.project).suites;
    if suites.is_empty() {
        return Ok(None);
    }
    Ok(Some(Found::new(Suites { key: path.to_owned(), suites }, Pick::All)))
}

impl TaskSource for Suites {
    fn key(&self) -> String {
        format!("suites {}", self.key.display())
    }

    fn open(&self, picks: &[Pick], _: &Catalog<'_>, monitor: &Monitor) -> Result<Opened, Error> {
        Ok(tasks::open(&self.suites, picks, monitor)?.into())
    }
}

#[cfg(test)]
mod tests;
