//! Tasks that are the user's own or testbay's, and so pass through no gate.

use std::path::Path;
use std::sync::Arc;

use super::catalog::{Home, Pick};
use super::{Catalog, PackError};
use crate::fs::Dir;
use crate::import::{self, Format};
use crate::manifest::{Manifest, Origin, Project, Task};
use crate::progress::Monitor;
use crate::scratch::private_folder;
use crate::text::located::Document;
use crate::text::{printable, suggest};
use crate::workspace::TaskSet;

const FOREIGN: [(&str, Format); 3] = [
    ("task.toml", Format::Harbor),
    ("challenge.yaml", Format::Patchground),
    ("pack.yaml", Format::Patchground),
];

fn foreign_format(folder: &Path) -> Option<Format> {
    let is_own = ["testbay.toml", "testbay.json"].iter().any(|name| folder.join(name).exists());
    FOREIGN
        .iter()
        .find(|(marker, _)| !is_own && folder.join(marker).is_file())
        .map(|(_, format)| *format)
}

/// The tasks that a path outside the store stands for: a project, a task in a foreign format, or the
/// folder of a project's task.
pub(super) fn find(path: &Path, catalog: &Catalog<'_>) -> Result<Option<(Home, Pick)>, PackError> {
    let Ok(path) = path.canonicalize() else { return Ok(None) };
    if foreign_format(&path).is_some() {
        return Ok(Some((Home::Folder(path), Pick::All)));
    }
    let Some(project) = Project::discover_if_any(&path)? else { return Ok(None) };
    catalog.store.iter().try_for_each(|store| store.refuse_as_project(&project))?;
    let inner = path.strip_prefix(project.root()).unwrap_or(&path);
    let is_whole = inner.as_os_str().is_empty() || path == project.manifest_path();
    let pick = if is_whole { Pick::All } else { Pick::Beneath(inner.to_owned()) };
    let has_any = project.manifest().tasks.iter().any(|task| pick.takes(task));
    let home = if project.root() == catalog.project.root() {
        Home::Own
    } else {
        Home::Folder(project.root().to_owned())
    };
    Ok(has_any.then_some((home, pick)))
}

impl Pick {
    pub fn takes(&self, task: &Task) -> bool {
        match self {
            Self::All => true,
            Self::Id(id) => task.id.as_str() == id,
            Self::Beneath(folder) => {
                let sources = task.assets.iter().filter_map(|asset| {
                    if let Origin::Source(path) = &asset.origin { Some(path) } else { None }
                });
                folder == Path::new(task.id.as_str())
                    || sources.chain(&task.prompt).any(|path| path.as_path().starts_with(folder))
            }
        }
    }
}

/// The ids of the tasks that any of `picks` takes. Each must take one.
pub(super) fn picked(
    project: &Project,
    picks: &[Pick],
    owner: &str,
) -> Result<Vec<String>, PackError> {
    let tasks = &project.manifest().tasks;
    for pick in picks.iter().filter(|pick| !tasks.iter().any(|task| pick.takes(task))) {
        let wanted = match pick {
            Pick::All => continue,
            Pick::Id(id) => id.clone(),
            Pick::Beneath(folder) => folder.to_string_lossy().into_owned(),
        };
        let hint = suggest(&wanted, &tasks.iter().map(|task| task.id.as_str()).collect::<Vec<_>>());
        return Err(PackError::Request(format!(
            "{} has no task `{}`; {hint}",
            printable(owner),
            printable(&wanted)
        )));
    }
    Ok(tasks
        .iter()
        .filter(|task| picks.iter().any(|pick| pick.takes(task)))
        .map(|task| task.id.to_string())
        .collect())
}

/// A project with a lock is held to it. Anything else is taken as it is now.
pub(super) fn open_folder(
    folder: &Path,
    picks: &[Pick],
    monitor: &Monitor,
) -> Result<TaskSet, PackError> {
    let owner = folder.to_string_lossy();
    let mut tasks = match foreign_format(folder) {
        Some(format) => written(picks, &owner, monitor, |into| {
            Ok(import::convert(&import::Request::new(format, folder), into, monitor).map(drop)?)
        })?,
        None => {
            let project = Project::load(folder)?;
            let open = if project.lock_path().exists() { TaskSet::open } else { TaskSet::as_found };
            open(&project, &picked(&project, picks, &owner)?, monitor)?
        }
    };
    tasks.hidden.push(folder.to_owned());
    tasks
        .stocks
        .iter_mut()
        .for_each(|stock| stock.reference = Some(format!("{owner}:{}", stock.task.id)));
    Ok(tasks)
}

pub(super) fn open_examples(
    catalog: &Catalog<'_>,
    picks: &[Pick],
    monitor: &Monitor,
) -> Result<TaskSet, PackError> {
    written(picks, super::gate::EXAMPLES, monitor, |into| {
        let write = |(path, content): &(&str, &str)| {
            crate::workspace::write_new(into, path.as_ref(), content, &mut Vec::new())
        };
        Ok(catalog.examples.iter().try_for_each(write)?)
    })
}

pub(super) fn example_tasks(catalog: &Catalog<'_>) -> Result<Vec<Task>, PackError> {
    let Some((name, text)) = catalog.examples.iter().find(|(path, _)| *path == "testbay.toml")
    else {
        return Ok(Vec::new());
    };
    let manifest = Document::new(name.as_ref(), text.as_bytes())
        .and_then(|document| document.parse::<Manifest>());
    Ok(manifest.map_err(crate::manifest::ManifestError::from)?.tasks)
}

/// The tasks of a project that `write` puts in a private folder.
fn written(
    picks: &[Pick],
    owner: &str,
    monitor: &Monitor,
    write: impl FnOnce(&Dir) -> Result<(), PackError>,
) -> Result<TaskSet, PackError> {
    let folder = private_folder("tasks")?;
    write(&Dir::open(folder.path())?)?;
    let project = Project::load(folder.path())?;
    let mut tasks = TaskSet::as_found(&project, &picked(&project, picks, owner)?, monitor)?;
    tasks.held.push(Arc::new(folder));
    Ok(tasks)
}
