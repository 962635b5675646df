//! The project: its manifest, the matrix that the manifest describes, and the lock.

mod agent;
mod check;
pub mod hints;
mod judge;
pub mod lock;
mod matrix;
mod price;
mod schema;
mod suite;
mod task;

use std::fmt;
use std::path::{Path, PathBuf};

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Context, IoError, read_limited};
use testbay_base::text::located::Document;
use testbay_base::text::{Complaint, printable, suggest};

use crate::model::values::KeyError;
use crate::model::{Agent, Grants, Id, JudgeSettings, Preset, Start, Task};

pub(crate) use matrix::SharedName;
pub use matrix::cells;
pub use price::Price;
pub use schema::{GuardSettings, MAX_REPETITIONS, Manifest, PackInfo, Probe, SessionPolicy};
pub use suite::SuiteTable;
pub(crate) use suite::{MAX_USER_TURNS, WHOLE_REPOSITORY};

const FILE_NAMES: [&str; 2] = ["testbay.toml", "testbay.json"];
const MAX_BYTES: u64 = 16 << 20;

/// A valid manifest and the folder that it governs.
#[derive(Debug, Clone)]
pub struct Project {
    root: PathBuf,
    manifest: Manifest,
    pub tasks: Vec<Task>,
    pub agents: Vec<Agent>,
    pub judge: Option<JudgeSettings>,
    /// The model that plays a task's `user`.
    pub user: Option<JudgeSettings>,
    pub grants: Grants,
    document: Document,
    is_unlocked: bool,
}

impl Project {
    /// Loads the nearest manifest in `start` or above it.
    pub fn discover(start: impl AsRef<Path>) -> Result<Self, Error> {
        let start = start.as_ref();
        Self::discover_if_any(start)?.ok_or_else(|| {
            let (folder, hint) = (start.display(), hints::for_missing(start));
            Error::new(
                Kind::Manifest,
                format!("no testbay.toml in {folder} or any folder above it; {hint}"),
            )
        })
    }

    /// Like [`Project::discover`], for commands that work without a manifest.
    pub fn discover_if_any(start: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        for folder in resolve(start.as_ref())?.ancestors() {
            if let Some(file) = manifest_in(folder)? {
                return Self::load(file).map(Some);
            }
        }
        Ok(None)
    }

    /// Loads this manifest file, or the one in this folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let mut file = path.as_ref().to_owned();
        if file.is_dir() {
            file = manifest_in(&file)?.unwrap_or_else(|| file.join(FILE_NAMES[0]));
        }
        let bytes = read_limited(&file, MAX_BYTES).map_err(unreadable)?;
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
        let root = resolve(folder.unwrap_or(Path::new(".")))?;
        Self::parse(root, Document::new(&file, &bytes)?)
    }

    /// A project with no manifest, for tasks that come from elsewhere.
    pub fn empty(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let root = resolve(folder.as_ref())?;
        let document = Document::new(&root.join(FILE_NAMES[0]), b"")?;
        Self::parse(root, document)
    }

    pub(crate) fn parse(root: PathBuf, document: Document) -> Result<Self, Error> {
        let mut manifest = Manifest::parse(&document)?;
        let (tasks, agents, [judge, user]) = manifest.take_tables(&document)?;
        Ok(Self {
            root,
            manifest,
            tasks,
            agents,
            judge,
            user,
            grants: Grants::default(),
            document,
            is_unlocked: false,
        })
    }

    /// The same project, whose own tasks and skills are taken as they are now. The lock is neither read for
    /// them nor changed.
    #[must_use]
    pub fn unlocked(self) -> Self {
        Self { is_unlocked: true, ..self }
    }

    /// The same project, whose suites may have these keys too.
    #[must_use]
    pub fn ignoring_keys(mut self, keys: &[String]) -> Self {
        self.manifest.ignore_keys.extend_from_slice(keys);
        self.manifest.ignore_keys.sort();
        self.manifest.ignore_keys.dedup();
        self
    }

    pub fn is_unlocked(&self) -> bool {
        self.is_unlocked
    }

    /// The manifest's folder: absolute, with symlinks resolved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The file that the manifest was read from.
    pub fn manifest_path(&self) -> &Path {
        self.document.file()
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Where runs are kept.
    pub fn output_root(&self) -> PathBuf {
        self.root.join(self.manifest.output_root.as_path())
    }

    /// The paths that its `[[suite]]` tables name.
    pub fn suite_paths(&self) -> Vec<PathBuf> {
        self.manifest.suites.iter().map(|suite| self.root.join(suite.path.as_path())).collect()
    }

    /// Where the lock is, or would be.
    pub fn lock_path(&self) -> PathBuf {
        self.root.join(lock::FILE_NAME)
    }

    /// The lint's options as the manifest sets them.
    #[cfg(feature = "lint")]
    pub fn lint_options(&self) -> testbay_lint::Options {
        let settings = self.manifest.lint.clone();
        testbay_lint::Options {
            manifest: Some(self.absolute_manifest_path()),
            baseline: settings.baseline.as_ref().map(|path| self.root.join(path)),
            settings,
            ..Default::default()
        }
    }

    /// Adds the manifest's restrictions to a sandbox policy.
    pub fn tighten(&self, policy: testbay_sandbox::Policy) -> testbay_sandbox::Policy {
        policy.with_project(&self.manifest.sandbox, &self.absolute_manifest_path())
    }

    pub(crate) fn absolute_manifest_path(&self) -> PathBuf {
        self.root.join(self.manifest_path().file_name().unwrap_or_default())
    }

    pub fn task(&self, id: &str) -> Result<&Task, Error> {
        by_id("task", id, &self.tasks, |task| &task.id)
    }

    pub fn agent(&self, id: &str) -> Result<&Agent, Error> {
        by_id("agent", id, &self.agents, |agent| &agent.id)
    }

    /// The agents with these ids, the built-in ones among them; with none, all that are declared.
    pub fn select_agents(&self, ids: &[String]) -> Result<Vec<Agent>, Error> {
        let is_chosen = |agent: &&Agent| ids.is_empty() || ids.contains(&agent.id.to_string());
        let mut agents: Vec<Agent> = self.agents.iter().filter(is_chosen).cloned().collect();
        for id in ids {
            if agents.iter().all(|agent| agent.id.as_str() != id) {
                let built_in = Preset::all(&self.manifest.presets)
                    .map(Agent::of_preset)
                    .chain(Start::SCRIPTED.map(|(id, start)| Agent::new(id, start)));
                let known: Vec<Agent> = self.agents.iter().cloned().chain(built_in).collect();
                agents.push(by_id("agent", id, &known, |agent| &agent.id)?.clone());
            }
        }
        Ok(agents)
    }

    pub fn preset_agent(&self, name: &str) -> Option<Agent> {
        Preset::named(name, &self.manifest.presets).ok().map(Agent::of_preset)
    }

    /// The manifest key of one of this project's tasks.
    pub(crate) fn key_of(&self, task: &Task) -> String {
        let index = self.tasks.iter().position(|other| other.id == task.id);
        format!("task[{}]", index.unwrap_or_default())
    }

    pub fn key_of_agent(&self, agent: &Agent) -> String {
        let declared = self.agents.iter().position(|other| other.id == agent.id);
        match (declared, self.manifest.presets.iter().position(|custom| custom.id == agent.id)) {
            (None, Some(index)) => format!("preset[{index}]"),
            (index, _) => format!("agent[{}]", index.unwrap_or_default()),
        }
    }

    pub fn complain(&self, key: &str, message: impl fmt::Display) -> Complaint {
        self.document.complain(key, message)
    }
}

fn by_id<'a, T>(
    noun: &'static str,
    id: &str,
    items: &'a [T],
    id_of: fn(&T) -> &Id,
) -> Result<&'a T, Error> {
    let found = items.iter().find(|item| id_of(item).as_str() == id);
    found.ok_or_else(|| {
        let hint = suggest(id, &Vec::from_iter(items.iter().map(|item| id_of(item).as_str())));
        Error::usage(format!("there is no {noun} `{}`; {hint}", printable(id)))
    })
}

/// Turns an error in a key of `table` into one with its line in the manifest.
fn complaint_in(table: &str, document: &Document) -> impl FnOnce(KeyError) -> Complaint {
    move |error| document.complain(&format!("{table}.{}", error.key), error.message)
}

fn unreadable(error: IoError) -> Error {
    Error::caused_by(Kind::Manifest, error)
}

fn resolve(folder: &Path) -> Result<PathBuf, Error> {
    folder.canonicalize().context("open", folder).map_err(unreadable)
}

fn manifest_in(folder: &Path) -> Result<Option<PathBuf>, Error> {
    let mut present =
        FILE_NAMES.iter().map(|name| folder.join(name)).filter(|f| f.symlink_metadata().is_ok());
    match (present.next(), present.next()) {
        (Some(_), Some(_)) => Err(Error::new(
            Kind::Manifest,
            format!(
                "{} has both a testbay.toml and a testbay.json; remove one, or choose with --manifest",
                folder.display()
            ),
        )),
        (file, _) => Ok(file),
    }
}

#[cfg(test)]
mod tests;
