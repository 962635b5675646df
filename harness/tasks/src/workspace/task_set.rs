//! The tasks that a command works on.

use std::any::Any;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::tree::{Checksum, Tree};

use super::ResolvedTask;
use super::pin::{fingerprint, select};
use super::sources::{Revisions, Sources};
use crate::manifest::Project;
use crate::manifest::lock::{Lock, PinnedTask, PinnedTree};
use crate::model::{Grants, Id, Note};
use crate::skill::declared::skills_of_task;

/// Tasks that are ready to be prepared or run.
#[derive(Debug, Default)]
pub struct TaskSet {
    pub tasks: Vec<ResolvedTask>,
    /// The private copies that tasks come from, which are removed along with the set.
    pub(crate) private_folders: Vec<Arc<dyn Any + Send + Sync>>,
    /// The folders that those copies were made from.
    pub hidden: Vec<std::path::PathBuf>,
    /// The cases of its suites that are not among the tasks, because they cannot run.
    pub skipped: Vec<SkippedCase>,
    /// What its suites hold that has no effect, each with the path of its suite.
    pub warnings: Vec<(String, Note)>,
}

/// A case of a suite that cannot be run or graded.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct SkippedCase {
    pub suite: String,
    /// The case's id; none if the whole suite is unusable.
    pub case: Option<String>,
    /// The cause, and what to do.
    pub message: String,
}

impl std::fmt::Display for SkippedCase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.case {
            Some(case) => write!(f, "case {case} of {} cannot run: {}", self.suite, self.message),
            None => write!(f, "{} cannot run: {}", self.suite, self.message),
        }
    }
}

impl TaskSet {
    /// The project's own tasks with these ids, or all of them, as `testbay.lock` pins them.
    pub fn open(project: &Project, ids: &[String], monitor: &Monitor) -> Result<Self, Error> {
        if project.is_unlocked() {
            return Self::unlocked(project, ids, monitor);
        }
        let tasks = select(project, ids)?;
        let mut lock = Lock::read(&project.lock_path())?;
        let sources = Sources::open(project, monitor)?;
        // Every task is listed before any is looked up, so that the user is not told to pin a task that cannot be pinned.
        let mut listed = Vec::new();
        for task in tasks {
            let pinned = lock.tasks.remove(&task.id);
            let locked = pinned.as_ref().map(|pinned| pinned.revisions.as_slice());
            let mut revisions = Revisions::locked(locked.unwrap_or_default());
            listed.push((task, sources.layouts(task, &mut revisions)?, pinned));
        }
        let tasks = listed.into_iter().map(|(task, layouts, pinned)| {
            let pinned = pinned.ok_or_else(|| super::not_pinned(&task.id))?;
            if pinned.image.as_ref().is_some_and(|image| Some(&*image.reference) != task.image_name()) {
                return Err(Error::usage(format!("the `image` of task `{}` differs from testbay.lock; if that is intended, run `testbay pin`", task.id)));
            }
            let mut resolved = ResolvedTask::new(&sources, task, layouts, pinned);
            resolved.skills = skills_of_task(&sources, task, Some(&lock), monitor)?;
            Ok(resolved)
        });
        Ok(Self { tasks: tasks.collect::<Result<_, Error>>()?, ..Self::default() })
    }

    /// Like [`TaskSet::open`], but the files as they are now stand in for the lock.
    pub fn unlocked(project: &Project, ids: &[String], monitor: &Monitor) -> Result<Self, Error> {
        let sources = Sources::open(project, monitor)?;
        let mut set = Self::default();
        for task in select(project, ids)? {
            let (pinned, layouts) = fingerprint(&sources, task, &mut Revisions::latest(), monitor)?;
            let mut resolved = ResolvedTask::new(&sources, task, layouts, pinned);
            resolved.skills = skills_of_task(&sources, task, None, monitor)?;
            resolved.parts.values_mut().for_each(|files| files.is_locked = false);
            set.tasks.push(resolved);
        }
        Ok(set)
    }

    /// Every task of a project whose files are private and known to be `tree`. No content is read.
    pub(crate) fn in_verified(
        project: &Project,
        tree: &Tree,
        monitor: &Monitor,
    ) -> Result<Self, Error> {
        let (sources, mut set) = (Sources::open(project, monitor)?, Self::default());
        for task in &project.tasks {
            let layouts = sources.layouts(task, &mut Revisions::default())?;
            let trees = layouts
                .iter()
                .map(|(part, layout)| (part.to_string(), PinnedTree::new(layout.within(tree))));
            let pinned = PinnedTask { trees: trees.collect(), ..PinnedTask::default() };
            let mut task = ResolvedTask::new(&sources, task, layouts, pinned);
            task.parts.values_mut().for_each(|files| files.is_verified = true);
            task.skills = skills_of_task(&sources, &task.config, None, monitor)?;
            set.tasks.push(task);
        }
        Ok(set)
    }

    pub fn task_of(&self, attempt: &super::Prepared) -> Result<&ResolvedTask, Error> {
        let is_its = |task: &&ResolvedTask| {
            task.config.id == attempt.task && task.reference == attempt.task_reference
        };
        self.tasks.iter().find(is_its).ok_or_else(|| {
            let (root, task) = (attempt.attempt_root.display(), &attempt.task);
            Error::usage(format!(
                "{root} is an attempt at `{task}`, which is gone or cannot run any more; restore it"
            ))
        })
    }

    /// Records that the tasks were read from `path`. It is then hidden from agents, and a stored
    /// attempt can find its task again as `<path>:<id>`.
    pub(crate) fn set_origin(&mut self, path: &Path) {
        self.hidden.push(path.to_owned());
        for task in &mut self.tasks {
            task.reference = Some(format!("{}:{}", path.to_string_lossy(), task.config.id));
        }
    }

    /// Names each task `<pack>:<id>`. A stored attempt finds it again as `<prefix>:<id>`.
    pub(crate) fn set_pack(&mut self, pack: &Id, prefix: &str) {
        for task in &mut self.tasks {
            let id = &task.config.id;
            task.name = format!("{pack}:{id}");
            task.stem = Id::joined(pack, id);
            task.reference = Some(format!("{prefix}:{id}"));
        }
    }

    /// Gives every task what the command line allows.
    pub(crate) fn grant(&mut self, grants: &Grants) {
        for task in &mut self.tasks {
            task.grant_network(&grants.network_for(&task.config));
            if grants.real_servers && !std::mem::replace(&mut task.config.real_servers, true) {
                task.checksum = Checksum::of_settings(&(task.checksum, "real servers"));
            }
        }
    }

    pub fn append(&mut self, other: Self) {
        self.tasks.extend(other.tasks);
        self.private_folders.extend(other.private_folders);
        self.hidden.extend(other.hidden);
        self.skipped.extend(other.skipped);
        self.warnings.extend(other.warnings);
    }

    /// Keeps only the tasks that have all of these tags, in any letter case.
    pub fn retain_tagged(&mut self, tags: &[String]) {
        let has = |task: &ResolvedTask, tag: &String| {
            task.config.tags.iter().any(|own| own.to_lowercase() == tag.trim().to_lowercase())
        };
        self.tasks.retain(|task| tags.iter().all(|tag| has(task, tag)));
        self.tell_stems_apart();
    }

    /// A stem keeps only the ASCII of a name, so `日本:1` and `中国:1` would share one. Each then gets a digest of its name.
    pub(crate) fn tell_stems_apart(&mut self) {
        let plain_stem = |task: &ResolvedTask| {
            if task.name.is_ascii() { task.stem.clone() } else { Id::like(&task.name) }
        };
        let mut counts: HashMap<Id, usize> = HashMap::new();
        for task in &self.tasks {
            *counts.entry(plain_stem(task)).or_default() += 1;
        }
        for task in self.tasks.iter_mut().filter(|task| !task.name.is_ascii()) {
            task.stem = plain_stem(task);
            if counts[&task.stem] > 1 {
                let digest = Checksum::of(task.name.as_bytes()).short();
                task.stem = Id::like(&format!("{}-{digest}", task.stem));
            }
        }
    }

    /// What each task is called in a run.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tasks.iter().map(|task| task.name.as_str())
    }

    /// Hashes every part of every task against the lock.
    pub fn verify(&self, monitor: &Monitor) -> Result<(), Error> {
        let parts = || {
            self.tasks
                .iter()
                .flat_map(|task| task.parts.values())
                .filter(|files| files.is_locked && !files.is_verified)
        };
        monitor.start("verifying", parts().map(|files| files.tree().len()).sum());
        let mut mismatches = super::Mismatches::default();
        parts().try_for_each(|files| mismatches.add(files.verify(monitor)))?;
        mismatches.require_none()
    }

    /// The folders that the tasks' files are in.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.tasks
            .iter()
            .map(|task| task.workspace().root.path())
            .chain(self.hidden.iter().map(|path| path.as_path()))
    }
}

#[test]
fn only_stems_that_would_be_shared_get_a_digest() {
    let task = |name: &str| {
        let mut task = ResolvedTask::from_parts(Default::default(), Default::default());
        (task.name, task.stem) = (name.to_owned(), Id::like(name));
        task
    };
    let stems = |set: &mut TaskSet| {
        set.tell_stems_apart();
        Vec::from_iter(set.tasks.iter().map(|task| task.stem.to_string()))
    };
    let tasks = ["日本:1", "中国:1", "中国:2", "pdf:1"].map(task).into();
    let mut set = TaskSet { tasks, ..TaskSet::default() };

    let all = stems(&mut set);
    assert_ne!(all[0], all[1]);
    assert_eq!(all[2..], ["2", "pdf-1"]);
    set.tasks.remove(0);
    assert_eq!(stems(&mut set), ["1", "2", "pdf-1"]);
}
