//! Listing and showing tasks. Neither runs anything, nor gives consent.

use std::path::PathBuf;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;

use super::{Catalog, Suite, examples, select};
use crate::pack::{EXAMPLES, PackState, TaskInfo};

/// Which tasks to list. Every value that is given must match, in any letter case.
#[derive(Debug, Clone, Default)]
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
pub struct Listing {
    /// The project's own, then those of each valid pack, then the examples.
    pub tasks: Vec<TaskListing>,
    /// Every installed pack, valid or not.
    pub packs: Vec<PackState>,
}

/// One task that can be named.
#[derive(Debug, Clone, Serialize)]
pub struct TaskListing {
    /// What to pass to `--task`.
    #[serde(rename = "ref")]
    pub reference: String,
    #[serde(flatten)]
    pub info: TaskInfo,
}

/// One task, as far as an agent may know it.
#[derive(Debug, Clone, Serialize)]
pub struct Shown {
    #[serde(flatten)]
    pub task: TaskListing,
    /// The folder of its project or pack; none for an example.
    pub path: Option<PathBuf>,
    pub identity: Option<Checksum>,
    pub prompt: Option<String>,
    /// The workspace paths that it starts with.
    pub files: Vec<String>,
    pub checks: usize,
    /// What it needs that testbay does not provide.
    pub needs: Vec<String>,
}

impl Filter {
    fn matches(&self, task: &TaskInfo) -> bool {
        let fold = |text: &str| testbay_base::path::collision::fold(text.trim());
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
pub fn list(catalog: &Catalog<'_>, filter: &Filter, monitor: &Monitor) -> Result<Listing, Error> {
    let packs =
        catalog.store.as_ref().map(|store| store.packs(monitor)).transpose()?.unwrap_or_default();
    let listed = |prefix: String, info: TaskInfo| TaskListing {
        reference: format!("{prefix}{}", info.id),
        info,
    };
    let mut tasks: Vec<_> = catalog
        .project
        .tasks
        .iter()
        .map(|task| listed(String::new(), TaskInfo::of(task, None)))
        .collect();
    tasks.extend(
        list_cases(&super::find_suites(catalog.project, &catalog.project.suite_paths())?, filter)
            .tasks,
    );
    for version in packs.iter().filter(|pack| pack.valid).map(|pack| &pack.version) {
        tasks.extend(
            version.tasks.iter().map(|info| listed(format!("{}:", version.name), info.clone())),
        );
    }
    tasks.extend(
        examples::tasks(catalog)?
            .iter()
            .map(|task| listed(format!("{EXAMPLES}:"), TaskInfo::of(task, None))),
    );
    tasks.retain(|task| filter.matches(&task.info));
    Ok(Listing { tasks, packs })
}

/// Lists the cases of these suites that can run.
pub fn list_cases(suites: &[Suite], filter: &Filter) -> Listing {
    let cases = suites.iter().flat_map(Suite::named_tasks);
    let tasks = cases.map(|(reference, task)| {
        let mut info = TaskInfo::of(task, None);
        info.title = info.title.or_else(|| Some(task.prompt_text()?.lines().next()?.to_owned()));
        TaskListing { reference, info }
    });
    Listing { tasks: tasks.filter(|task| filter.matches(&task.info)).collect(), packs: Vec::new() }
}

/// Describes one task, from a verified copy. No hidden check or solution file is named or read out.
pub fn show(catalog: &Catalog<'_>, reference: &str, monitor: &Monitor) -> Result<Shown, Error> {
    let selection = select(catalog, &[reference.to_owned()], monitor)?;
    let [task] = &selection.tasks.tasks[..] else {
        let names: Vec<&str> = selection.names().collect();
        return Err(Error::usage(format!(
            "that is more than one task; {}",
            testbay_base::text::suggest("", &names)
        )));
    };
    let consent = selection.consents.first();
    let path = match consent {
        Some(consent) => Some(consent.path()),
        None if task.reference.is_none() => Some(catalog.project.root().to_owned()),
        None => selection.tasks.hidden.first().cloned(),
    };
    Ok(Shown {
        task: TaskListing { reference: task.name.clone(), info: TaskInfo::of(&task.config, None) },
        path,
        identity: consent.map(|consent| consent.review.identity),
        prompt: task
            .prompt(monitor)?
            .map(|bytes| testbay_base::text::Decoded::new(bytes).text.into_owned()),
        files: task.workspace().tree().iter().map(|(path, _)| path.to_owned()).collect(),
        checks: task.config.checks.len(),
        needs: task.config.needs.clone(),
    })
}
