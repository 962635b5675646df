//! What a reference to a task means.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::gate::EXAMPLES;
use super::registry::Registry;
use super::store::unknown;
use super::{PackError, Store, Version, local};
use crate::manifest::lock::{Lock, PinnedPack};
use crate::manifest::{Id, Project};
use crate::text::{printable, suggest};

/// Everywhere that a task may be found: the project, local folders, installed packs and examples.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Catalog<'a> {
    /// The project, whose own tasks come first.
    pub project: &'a Project,
    /// The packs; none for a user who has no home folder.
    pub store: Option<Store>,
    /// The files of a project whose tasks are `examples:<id>`, each as a path and its content.
    #[doc(hidden)]
    pub examples: &'static [(&'static str, &'static str)],
}

impl<'a> Catalog<'a> {
    /// This project and the user's own store, with no examples.
    pub fn new(project: &'a Project) -> Self {
        Self { project, store: Store::from_env().ok(), examples: &[] }
    }
}

/// Where some tasks come from.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Home {
    Own,
    Folder(PathBuf),
    Pack { version: Box<Version>, is_current: bool },
    Examples,
}

/// Which of a home's tasks are meant.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Pick {
    All,
    Id(String),
    /// Those with files at or beneath this path of their project.
    Beneath(PathBuf),
}

pub(super) struct Resolver<'a> {
    catalog: &'a Catalog<'a>,
    registry: OnceCell<Registry>,
    /// The lock's packs; `None` while it is being written.
    pinned: Option<BTreeMap<Id, PinnedPack>>,
}

impl<'a> Resolver<'a> {
    pub fn new(catalog: &'a Catalog<'a>, obeys_lock: bool) -> Result<Self, PackError> {
        let project = catalog.project;
        catalog.store.iter().try_for_each(|store| store.refuse_as_project(project))?;
        let read = || {
            if project.manifest().references.is_empty() {
                Ok(Lock::default())
            } else {
                Lock::read(&project.lock_path())
            }
        };
        Ok(Self {
            catalog,
            registry: OnceCell::new(),
            pinned: obeys_lock.then(read).transpose()?.map(|lock| lock.packs),
        })
    }

    /// Read only when needed, so that a damaged one does not stop local work.
    pub fn registry(&self) -> Result<&Registry, PackError> {
        if let Some(registry) = self.registry.get() {
            return Ok(registry);
        }
        let registry = self.catalog.store.as_ref().map(Store::registry).transpose()?;
        Ok(self.registry.get_or_init(|| registry.unwrap_or_default()))
    }

    /// The project's own tasks, and those that its manifest's `tasks` names.
    pub fn declared(&self) -> Result<Vec<(Home, Pick)>, PackError> {
        let (project, manifest) = (self.catalog.project, self.catalog.project.manifest());
        let mut found = Vec::from_iter(
            (!manifest.tasks.is_empty() || manifest.references.is_empty())
                .then_some((Home::Own, Pick::All)),
        );
        for reference in &manifest.references {
            let (home, pick) = self.resolve(reference, project.root())?;
            if let (Home::Pack { version, .. }, Some(pinned)) = (&home, &self.pinned)
                && pinned.get(&version.name).is_none_or(|pinned| pinned.commit != version.commit)
            {
                let reference = printable(reference);
                return Err(PackError::NotPinned(format!(
                    "`{reference}` is not in testbay.lock; run `testbay pin` and commit the lock"
                )));
            }
            found.push((home, pick));
        }
        Ok(found)
    }

    /// A relative path starts at `start`.
    pub fn resolve(&self, reference: &str, start: &Path) -> Result<(Home, Pick), PackError> {
        if self.catalog.project.task(reference).is_ok() {
            return Ok((Home::Own, Pick::Id(reference.to_owned())));
        }
        let (place, pick) =
            match reference.rsplit_once(':').filter(|_| !start.join(reference).exists()) {
                Some((place, "*")) => (place, Some(Pick::All)),
                Some((place, id)) if !id.contains('/') => (place, Some(Pick::Id(id.to_owned()))),
                _ => (reference, None),
            };
        let is_path = place.contains('/') || place.starts_with('.');
        if let Some(pick) = pick.clone().filter(|_| !is_path) {
            return Ok((self.pack(place)?, pick));
        }
        let path = start.join(place);
        let inside = self.catalog.store.as_ref().and_then(|store| {
            let manifest =
                || store.inside(&path.join("testbay.toml"))?.parent().map(Path::to_owned);
            store
                .inside(&path)
                .filter(|_| is_path || path.exists())
                .or_else(|| manifest().filter(|_| path.exists()))
        });
        let found = match inside {
            Some(rest) => Some(self.in_store(&rest)?),
            None => local::find(&path, self.catalog)?,
        };
        match found {
            Some((home, whole)) => Ok((home, pick.unwrap_or(whole))),
            None if is_path => {
                let meant = reference.trim_end_matches('/').replacen('/', ":", 1);
                let is_known = !meant.contains('/')
                    && !meant.starts_with('.')
                    && self.resolve(&meant, start).is_ok_and(|found| self.exists(&found));
                let hint = if is_known {
                    format!("did you mean `{}`?", printable(&meant))
                } else {
                    "name one with a testbay.toml, a task.toml or a challenge.yaml".to_owned()
                };
                Err(PackError::Request(format!(
                    "`{}` is not a task's folder; {hint}",
                    printable(reference)
                )))
            }
            None => self.bare(reference),
        }
    }

    /// A pack's task is otherwise looked for only once the pack is opened.
    fn exists(&self, found: &(Home, Pick)) -> bool {
        match found {
            (Home::Pack { version, .. }, Pick::Id(id)) => {
                version.tasks.iter().any(|task| task.id.as_str() == id)
            }
            (Home::Examples, pick) => local::example_tasks(self.catalog)
                .is_ok_and(|all| all.iter().any(|task| pick.takes(task))),
            _ => true,
        }
    }

    fn in_store(&self, rest: &Path) -> Result<(Home, Pick), PackError> {
        let mut names = rest.iter();
        let label = names.next().unwrap_or_default().to_string_lossy();
        if !label.contains('@') {
            return Err(PackError::Request(
                "that path leads into the pack store, but to no pack; see `testbay pack list`"
                    .to_owned(),
            ));
        }
        let inner = names.as_path();
        let is_whole = inner.as_os_str().is_empty() || inner == Path::new("testbay.toml");
        Ok((self.pack(&label)?, if is_whole { Pick::All } else { Pick::Beneath(inner.to_owned()) }))
    }

    /// `name`, or `name@commit`.
    fn pack(&self, label: &str) -> Result<Home, PackError> {
        if label == EXAMPLES {
            return Ok(Home::Examples);
        }
        let (name, commit) =
            label.split_once('@').map_or((label, None), |(name, commit)| (name, Some(commit)));
        let pinned = self
            .pinned
            .iter()
            .flatten()
            .find(|(id, _)| id.as_str() == name && commit.is_none())
            .map(|(_, pinned)| pinned);
        let registry = self.registry()?;
        let mut versions =
            registry.pack(name).into_iter().flat_map(|pack| pack.versions.iter().rev());
        let version = match (commit, pinned) {
            (Some(commit), _) => versions.find(|version| commit.len() >= 7 && version.commit.starts_with(commit)).ok_or_else(|| {
                PackError::Request(format!("`{}` is not an installed version of a pack; see `testbay pack list`", printable(label)))
            }),
            (_, Some(pinned)) => versions.find(|v| v.commit == pinned.commit && v.checksum == pinned.checksum).ok_or_else(|| {
                let how = if registry.pack(name).is_some() { format!("update {name}") } else { format!("add {}", pinned.source) };
                let remedy = printable(&format!("testbay pack {how} --ref {}", pinned.commit)).into_owned();
                PackError::NotPinned(format!("the version of pack `{name}` in testbay.lock is not installed; run `{remedy}`, or `testbay pin`"))
            }),
            _ => versions.next().ok_or_else(|| unknown(name, registry)),
        };
        Ok(Home::Pack {
            version: Box::new(version?.clone()),
            is_current: commit.is_none() && pinned.is_none(),
        })
    }

    fn bare(&self, id: &str) -> Result<(Home, Pick), PackError> {
        let (mut homes, mut known) = (Vec::new(), Vec::new());
        for current in self.registry()?.current() {
            let home = self.pack(current.name.as_str());
            let tasks = if let Ok(Home::Pack { version, .. }) = &home {
                &version.tasks
            } else {
                &current.tasks
            };
            known.extend(tasks.iter().map(|task| task.id.to_string()));
            if tasks.iter().any(|task| task.id.as_str() == id) {
                homes.push((format!("`{}:{id}`", current.name), home));
            }
        }
        if homes.len() > 1 {
            let choices: Vec<_> = homes.into_iter().map(|(choice, _)| choice).collect();
            return Err(PackError::Request(format!(
                "`{id}` is in several packs; choose from {}",
                choices.join(", ")
            )));
        }
        let examples = local::example_tasks(self.catalog)?;
        let example =
            examples.iter().any(|task| task.id.as_str() == id).then_some(Ok(Home::Examples));
        if let Some(home) = homes.pop().map(|(_, home)| home).or(example) {
            return Ok((home?, Pick::Id(id.to_owned())));
        }
        let own = self
            .catalog
            .project
            .manifest()
            .tasks
            .iter()
            .chain(&examples)
            .map(|task| task.id.as_str());
        let hint = match self.registry()?.pack(id) {
            Some(_) => format!("for all of that pack, write `{id}:*`"),
            None => suggest(id, &own.chain(known.iter().map(String::as_str)).collect::<Vec<_>>()),
        };
        Err(PackError::Request(format!("there is no task `{}`; {hint}", printable(id))))
    }
}
