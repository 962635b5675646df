//! Recording what each task is made of.

use std::collections::BTreeSet;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::fs::{LockMode, StoredError};
use testbay_base::progress::Monitor;
use testbay_base::tree::{Change, Checksum, Layout, Tree};

use super::pin_image;
use super::portability::Inspection;
use super::sources::{Part, Revisions, Sources};
use crate::manifest::Project;
use crate::manifest::lock::{Lock, PinnedTask, PinnedTree};
use crate::model::{Id, Task};

/// What [`pin`] did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Pinned {
    pub tasks: Vec<PinnedSummary>,
    /// The skills and plugins of those tasks, and unless tasks were named, of the agents.
    pub skills: Vec<PinnedSkill>,
    /// What would keep a clone of the project from matching the lock, each with its remedy.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PinnedSkill {
    /// Its folder, from the project root.
    pub path: String,
    /// How its entry in the lock changed.
    pub state: PinState,
    /// What differs from the earlier entry, if there was one.
    pub changes: Vec<Change>,
}

/// What pinning did for one task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PinnedSummary {
    pub id: Id,
    /// How its entry in the lock changed.
    pub state: PinState,
    pub workspace_checksum: Checksum,
    pub files: usize,
    /// What differs from the earlier entry, if there was one.
    pub changed: Vec<PartChanges>,
}

/// How an entry in the lock changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PinState {
    New,
    Updated,
    Unchanged,
}

impl PinState {
    fn of<T: PartialEq>(earlier: Option<&T>, now: &T) -> Self {
        match earlier {
            None => Self::New,
            Some(earlier) if earlier == now => Self::Unchanged,
            Some(_) => Self::Updated,
        }
    }
}

/// The differences in one part of a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PartChanges {
    /// `workspace`, `prompt`, `solution`, or `check-1` and so on.
    pub part: String,
    /// Every path that differs.
    pub changes: Vec<Change>,
}

/// Hashes the named tasks, or with none, every task and skill, and records them in `testbay.lock`.
///
/// The lock is replaced atomically, and not touched when nothing changed.
pub fn pin(project: &Project, tasks: &[String], monitor: &Monitor) -> Result<Pinned, Error> {
    let has_agent_skills =
        project.agents.iter().any(|agent| !agent.skills.is_empty() || !agent.plugins.is_empty());
    let is_only_skills = has_agent_skills && tasks.is_empty() && project.tasks.is_empty();
    let selected = if is_only_skills { Vec::new() } else { select(project, tasks)? };
    let sources = Sources::open(project, monitor)?;
    let mut revisions = Revisions::latest();
    let (mut fresh, mut inspection) = (Vec::new(), Inspection::new(&sources.root));
    let has_tags = selected.iter().any(|task| pin_image::has_tag_only(task));
    let mut earlier = if has_tags {
        Lock::read(&project.lock_path()).unwrap_or_default()
    } else {
        Lock::default()
    };
    for task in &selected {
        let (mut pinned, layouts) = fingerprint(&sources, task, &mut revisions, monitor)?;
        if pin_image::has_tag_only(task) {
            let earlier = earlier.tasks.remove(&task.id).and_then(|earlier| earlier.image);
            pinned.image = pin_image::with_tag(project, task, earlier, !tasks.is_empty(), monitor)?;
        }
        layouts.iter().for_each(|(_, layout)| inspection.add(layout));
        fresh.push(pinned);
    }
    let agents = if tasks.is_empty() { &project.agents[..] } else { &[] };
    let fresh_skills =
        crate::skill::declared::fingerprint(&sources, &selected, agents, &mut inspection, monitor)?;
    let warnings = inspection.warnings();

    // Two calls that pin different tasks must not lose each other's work.
    sources.root.lock(LockMode::Exclusive)?;
    let path = project.lock_path();
    let mut lock = match Lock::read(&path) {
        // A merge conflict, say. Pinning every task is the remedy that other commands suggest.
        Err(StoredError::Damaged { .. }) if tasks.is_empty() => Lock::default(),
        other => other?,
    };
    let declared: BTreeSet<&Id> = project.tasks.iter().map(|task| &task.id).collect();
    let entries_before = lock.tasks.len();
    lock.tasks.retain(|id, _| declared.contains(id));
    let mut must_write = lock.tasks.len() != entries_before;

    let skill = |(path, now): (&String, &PinnedTree)| {
        let earlier = lock.skills.get(path);
        let changes = earlier.map(|earlier| earlier.files().changes_to(now.files()));
        PinnedSkill {
            path: path.clone(),
            state: PinState::of(earlier, now),
            changes: changes.unwrap_or_default(),
        }
    };
    let skills = fresh_skills.iter().map(skill).collect();
    let mut all_skills = if tasks.is_empty() { Default::default() } else { lock.skills.clone() };
    all_skills.extend(fresh_skills);
    must_write |= lock.skills != all_skills;
    lock.skills = all_skills;

    let mut summaries = Vec::new();
    for (task, pinned) in selected.iter().zip(fresh) {
        let earlier = lock.tasks.get(&task.id);
        let state = PinState::of(earlier, &pinned);
        must_write |= state != PinState::Unchanged;
        let workspace = &pinned.trees[&Part::Workspace.to_string()];
        summaries.push(PinnedSummary {
            id: task.id.clone(),
            state,
            workspace_checksum: workspace.checksum(),
            files: workspace.files().len(),
            changed: earlier.map(|earlier| differences(earlier, &pinned)).unwrap_or_default(),
        });
        lock.tasks.insert(task.id.clone(), pinned);
    }
    monitor.check()?;
    if must_write {
        lock.write(&path)?;
    }
    Ok(Pinned { tasks: summaries, skills, warnings })
}

/// The named tasks in the manifest's order; all of them when none is named.
pub fn select<'a>(project: &'a Project, ids: &[String]) -> Result<Vec<&'a Task>, Error> {
    let tasks = &project.tasks;
    if tasks.is_empty()
        && project.manifest().references.is_empty()
        && project.manifest().suites.is_empty()
    {
        let manifest = project.manifest_path().display();
        return Err(Error::usage(format!("{manifest} declares no task; add a [[task]]")));
    }
    for id in ids {
        project.task(id)?;
    }
    Ok(tasks
        .iter()
        .filter(|task| ids.is_empty() || ids.iter().any(|id| id == task.id.as_str()))
        .collect())
}

/// The tasks whose files cannot be pinned, each with the reason.
pub(crate) fn unusable_tasks(
    project: &Project,
    monitor: &Monitor,
) -> Result<Vec<(Id, String)>, Error> {
    let (sources, mut unusable) = (Sources::open(project, monitor)?, Vec::new());
    for task in &project.tasks {
        if let Err(error) = sources.layouts(task, &mut Revisions::latest()) {
            let Some(complaint) = error.cause::<testbay_base::text::Complaint>() else {
                return Err(error);
            };
            unusable.push((task.id.clone(), complaint.message.clone()));
        }
    }
    Ok(unusable)
}

/// Lists and hashes every part of a task as it is now.
pub(super) fn fingerprint(
    sources: &Sources<'_>,
    task: &Task,
    revisions: &mut Revisions,
    monitor: &Monitor,
) -> Result<(PinnedTask, Vec<(Part, Layout)>), Error> {
    let layouts = sources.layouts(task, revisions)?;
    monitor.start("hashing", layouts.iter().map(|(_, layout)| layout.entry_count()).sum());
    let mut pinned = PinnedTask {
        revisions: revisions.take(),
        image: pin_image::without_pulling(sources.project, task, monitor)?,
        ..PinnedTask::default()
    };
    for (part, layout) in &layouts {
        pinned
            .trees
            .insert(part.to_string(), PinnedTree::new(layout.digest(&sources.root, monitor)?));
    }
    Ok((pinned, layouts))
}

/// The parts that differ. One that a side lacks counts as empty.
pub(super) fn differences(before: &PinnedTask, after: &PinnedTask) -> Vec<PartChanges> {
    let empty = Tree::default();
    let parts: BTreeSet<&String> = before.trees.keys().chain(after.trees.keys()).collect();
    let compare = |part: &String| {
        let [old, new] =
            [before, after].map(|task| task.trees.get(part).map_or(&empty, PinnedTree::files));
        PartChanges { part: part.clone(), changes: old.changes_to(new) }
    };
    parts.into_iter().map(compare).filter(|part| !part.changes.is_empty()).collect()
}
