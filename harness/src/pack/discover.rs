//! Listing and showing tasks. Neither runs anything, nor gives consent.

use std::path::PathBuf;

use serde::Serialize;

use super::gate::{EXAMPLES, read_verified};
use super::{Catalog, PackError, Store, TaskInfo, Version, local, select};
use crate::error::{Failure, Kind};
use crate::progress::Monitor;
use crate::tree::Checksum;

/// Which tasks to list. Every value that is given must match, in any letter case.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Text that the title or the id contains.
    pub title: Option<String>,
    /// The task's `type`.
    pub kind: Option<String>,
    /// Its `difficulty`.
    pub difficulty: Option<String>,
    /// Among its `languages`.
    pub languages: Vec<String>,
    /// Among its `tags`.
    pub tags: Vec<String>,
}

/// The tasks that can be named, and the packs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// The project's own, then those of each valid pack, then the examples.
    pub tasks: Vec<TaskListing>,
    /// Every installed pack, valid or not.
    pub packs: Vec<PackState>,
}

/// One task that can be named.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TaskListing {
    /// What to pass to `--task`.
    #[serde(rename = "ref")]
    pub reference: String,
    /// What its author says of it.
    #[serde(flatten)]
    pub info: TaskInfo,
}

/// A pack's current version, and whether it can be used.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PackState {
    /// The version.
    #[serde(flatten)]
    pub version: Version,
    /// What consent is given to.
    pub identity: Checksum,
    /// Its folder in the store.
    pub path: PathBuf,
    /// Whether the user has approved it.
    pub approved: bool,
    /// Whether its files are as they were installed.
    pub valid: bool,
    /// If not, what is wrong and what to do.
    pub problem: Option<String>,
}

/// One task, as far as an agent may know it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Shown {
    /// Its reference and labels.
    #[serde(flatten)]
    pub task: TaskListing,
    /// The folder of its project or pack; none for an example.
    pub path: Option<PathBuf>,
    /// Its pack's identity.
    pub identity: Option<Checksum>,
    /// Its instructions.
    pub prompt: Option<String>,
    /// The workspace paths that it starts with.
    pub files: Vec<String>,
    /// How many checks it has.
    pub checks: usize,
    /// What it needs that testbay does not provide.
    pub needs: Vec<String>,
}

impl Store {
    /// Each pack's current version. One that is damaged does not hide the others.
    pub fn packs(&self, monitor: &Monitor) -> Result<Vec<PackState>, PackError> {
        let registry = self.registry()?;
        let state = |version: &Version| {
            let problem = match read_verified(self, version, None, monitor) {
                Err(error) if error.kind() == Kind::Interrupted => return Err(error),
                other => other.err().map(|error| error.to_string()),
            };
            let identity = version.identity();
            let approved = registry
                .packs
                .get(&version.name)
                .is_some_and(|pack| pack.approved.contains(&identity));
            Ok(PackState {
                version: version.clone(),
                identity,
                path: self.path_of(version),
                approved,
                valid: problem.is_none(),
                problem,
            })
        };
        registry.current().map(state).collect()
    }
}

impl Filter {
    fn admits(&self, task: &TaskInfo) -> bool {
        let fold = |text: &str| crate::path::collision::fold(text.trim());
        let among = |wanted: &[String], own: &[String]| {
            wanted.iter().all(|w| own.iter().any(|o| fold(o) == fold(w)))
        };
        let words = fold(&format!("{} {}", task.id, task.title.as_deref().unwrap_or_default()));
        self.title.as_ref().is_none_or(|title| words.contains(&fold(title)))
            && among(self.kind.as_slice(), task.kind.as_slice())
            && among(self.difficulty.as_slice(), task.difficulty.as_slice())
            && among(&self.languages, &task.languages)
            && among(&self.tags, &task.tags)
    }
}

/// Lists tasks. Those of a pack come from the registry.
pub fn list(
    catalog: &Catalog<'_>,
    filter: &Filter,
    monitor: &Monitor,
) -> Result<Listing, PackError> {
    let packs =
        catalog.store.as_ref().map(|store| store.packs(monitor)).transpose()?.unwrap_or_default();
    let listed = |prefix: String, info: TaskInfo| TaskListing {
        reference: format!("{prefix}{}", info.id),
        info,
    };
    let mut tasks: Vec<_> = catalog
        .project
        .manifest()
        .tasks
        .iter()
        .map(|task| listed(String::new(), TaskInfo::of(task, None)))
        .collect();
    for version in packs.iter().filter(|pack| pack.valid).map(|pack| &pack.version) {
        tasks.extend(
            version.tasks.iter().map(|info| listed(format!("{}:", version.name), info.clone())),
        );
    }
    tasks.extend(
        local::example_tasks(catalog)?
            .iter()
            .map(|task| listed(format!("{EXAMPLES}:"), TaskInfo::of(task, None))),
    );
    tasks.retain(|task| filter.admits(&task.info));
    Ok(Listing { tasks, packs })
}

/// Describes one task, from a verified copy. No hidden check or solution file is named or read out.
pub fn show(catalog: &Catalog<'_>, reference: &str, monitor: &Monitor) -> Result<Shown, PackError> {
    let selection = select(catalog, &[reference.to_owned()], monitor)?;
    let [stock] = &selection.tasks.stocks[..] else {
        let names: Vec<&str> = selection.names().collect();
        return Err(PackError::Request(format!(
            "that is more than one task; {}",
            crate::text::suggest("", &names)
        )));
    };
    let gate = selection.gates.first();
    let own = stock.reference.is_none().then(|| catalog.project.root().to_owned());
    Ok(Shown {
        task: TaskListing { reference: stock.name.clone(), info: TaskInfo::of(&stock.task, None) },
        path: gate
            .map(|gate| gate.store.path_of(&gate.version))
            .or(selection.tasks.hidden.first().cloned())
            .or(own),
        identity: gate.map(|gate| gate.version.identity()),
        prompt: stock
            .prompt(monitor)?
            .map(|bytes| crate::text::Decoded::new(&bytes).text.into_owned()),
        files: stock.workspace().tree().iter().map(|(path, _)| path.to_owned()).collect(),
        checks: stock.task.checks.len(),
        needs: stock.task.needs.clone(),
    })
}
