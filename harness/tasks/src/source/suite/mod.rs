//! Suites: the evals that skill authors already have, read in place.
//!
//! `discover` finds them. One reader for each format turns a file into [`Case`]s, without reading any
//! input file. Only when a case is to run does `tasks` list and hash its files.

mod assertion;
mod changed;
pub(crate) mod discover;
pub(crate) mod evals_json;
pub(crate) mod fields;
mod inputs;
#[cfg(feature = "lint")]
mod lint;
mod plugin_eval;
mod plugin_grader;
mod starter;
mod tasks;
mod trigger_set;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use testbay_base::error::{Error, Kind};
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;
use testbay_base::text::printable;

use super::{Catalog, Found, Opened, Pick, TaskSource};
use crate::manifest::Project;
use crate::model::{Id, Note, NoteKind, SetupCachePolicy, Task};
use crate::repository::{self, Repository};
use crate::skill::load::SkillFolders;
use crate::workspace::{SkippedCase, TaskSet};

pub use changed::retain_changed;
#[cfg(feature = "lint")]
pub use lint::suite_faults;
pub use starter::write_starter_suite;

/// One try of a model says little, and both of the suites' own runners make three.
const DEFAULT_REPETITIONS: u32 = 3;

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
    #[serde(skip)]
    location: PathBuf,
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

/// A case that can run. Every path in it is real, and inside the repository.
#[derive(Debug, Clone)]
struct Case {
    task: Task,
    inputs: Vec<Input>,
    folders: SkillFolders,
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
            folders: SkillFolders::default(),
            scaffold_root: None,
            history: None,
        }
    }

    /// Makes it a query, for which the agent has to choose among the skills beside the tested one.
    fn make_trigger(&mut self, repository: &Repository) {
        self.task.is_trigger = true;
        self.task.timeout.get_or_insert(trigger_set::TIMEOUT);
        self.folders.siblings = self
            .folders
            .skills
            .iter()
            .take(1)
            .flat_map(|skill| repository.siblings(skill))
            .collect();
    }
}

impl Suite {
    fn new(location: &Path, format: SuiteFormat, repository: &Repository) -> Self {
        let here = std::env::current_dir().and_then(|here| here.canonicalize()).unwrap_or_default();
        let shown = location.strip_prefix(here).unwrap_or(location).to_string_lossy();
        Self {
            path: if shown.is_empty() { ".".to_owned() } else { shown.into_owned() },
            format,
            cases: 0,
            assertions: 0,
            problems: Vec::new(),
            warnings: Vec::new(),
            location: location.to_owned(),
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

    /// Adds the problems and warnings that showed only when these tasks' files were listed.
    pub fn add_findings(&mut self, tasks: &TaskSet) {
        let known: HashSet<_> = self.skipped().collect();
        let new =
            tasks.skipped.iter().filter(|case| case.suite == self.path && !known.contains(case));
        self.problems.extend(new.map(|case| SuiteProblem {
            case: case.case.clone(),
            message: case.message.as_str().into(),
        }));
        for (_, warning) in
            tasks.warnings.iter().filter(|(path, _)| *path == self.path).collect::<Vec<_>>()
        {
            self.warn(warning.clone());
        }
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

    fn warn_of_key(&mut self, key: &str) {
        self.warn(Note::new(
            NoteKind::Ignored,
            Some(key),
            format!("the key `{key:.80}` is ignored"),
        ));
    }

    fn warn(&mut self, warning: Note) {
        const MAX_WARNINGS: usize = 100;
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// What a run calls one of its tasks: the suite's path without the usual folders, and the case's id.
    /// It does not depend on which other suites are in the run, so runs can be compared.
    fn task_name(&self, task: &Task) -> String {
        let parent = self.location.parent().unwrap_or(&self.location);
        let is_usual = |name: &&std::ffi::OsStr| {
            ["skills", "plugins", "evals"].iter().any(|usual| name == usual)
        };
        let folders = self.repository.relative(parent).iter().filter(|name| !is_usual(name));
        let mut label: Vec<_> = folders.map(|name| name.to_string_lossy()).collect();
        if label.is_empty() {
            let top = parent.ancestors().filter_map(Path::file_name).find(|name| !is_usual(name));
            label.push(top.unwrap_or_default().to_string_lossy());
        }
        let stem = self.location.file_stem().unwrap_or_default().to_string_lossy();
        match self.format {
            SuiteFormat::EvalsJson | SuiteFormat::TriggerSet if stem != "evals" => {
                format!("{}:{stem}-{}", label.join("/"), task.id)
            }
            _ => format!("{}:{}", label.join("/"), task.id),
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
        self.runnable.iter().map(|case| (self.task_name(&case.task), &case.task))
    }
}

fn validate(case: &Case) -> Result<(), String> {
    for (index, check) in case.task.checks.iter().enumerate() {
        check.validate().map_err(|error| {
            format!("in `{:.80}`: {}", case.task.check_name(index), error.message)
        })?;
    }
    Ok(())
}

/// Finds and reads the suites at or beneath these paths, each of which must hold one. It runs nothing.
pub fn find_suites(project: &Project, paths: &[PathBuf]) -> Result<Vec<Suite>, Error> {
    let mut suites: Vec<Suite> = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let shown = printable(&path.to_string_lossy()).into_owned();
        let mut real = path.canonicalize().map_err(|error| {
            Error::usage(format!(
                "cannot open `{shown}`: {error}{}",
                similar_path(path).unwrap_or_default()
            ))
        })?;
        if real.ends_with(crate::skill::SKILL_FILE) {
            real.pop();
        }
        let mut found = read_all(&real, project);
        if found.is_empty() {
            found =
                linked_skills(&real).iter().flat_map(|skill| read_all(skill, project)).collect();
        }
        if found.is_empty() {
            let skill =
                if real.join(crate::skill::SKILL_FILE).is_file() { &shown } else { "SKILL" };
            return Err(Error::new(
                Kind::NoInput,
                format!(
                    "`{shown}` holds no evals.json, trigger set or plugin case; start one with `testbay init --skill {skill}`"
                ),
            ));
        }
        suites.extend(found.into_iter().filter(|suite| seen.insert(suite.location.clone())));
    }
    Ok(suites)
}

/// A hint at what a mistyped path may have meant, beside it or in `skills/`.
fn similar_path(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    [path.parent()?, Path::new("skills")].into_iter().find_map(|folder| {
        let entries = Path::new(".").join(folder).read_dir().ok()?.flatten();
        let names: Vec<String> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let meant =
            folder.join(testbay_base::text::closest(name, names.iter().map(String::as_str))?);
        Some(format!("; did you mean `{}`?", printable(&meant.to_string_lossy())))
    })
}

/// A folder such as `.claude/skills` may hold nothing but links to skills.
fn linked_skills(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut skills: Vec<_> = entries
        .filter(|path| path.is_symlink() && repository::is_skill(path))
        .filter_map(|link| link.canonicalize().ok())
        .collect();
    skills.sort();
    skills
}

fn read_all(path: &Path, project: &Project) -> Vec<Suite> {
    discover::find(path, &project.output_root())
        .into_par_iter()
        .map(|found| read(found, project))
        .collect()
}

fn read(found: discover::Candidate, project: &Project) -> Suite {
    let repository = Repository::around(&found.location, project);
    let mut suite = Suite::new(&found.location, found.format, &repository);
    match (found.format, found.json) {
        _ if found.location.is_symlink() && repository.resolve(&found.location).is_err() => {
            suite.refuse("it is a link that leads out of the repository".into())
        }
        (SuiteFormat::PluginEval, _) => plugin_eval::read(&mut suite),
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
    let suites = read_all(path, catalog.project);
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
