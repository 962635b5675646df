//! What a reference to a task means.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use testbay_base::error::{Error, Kind};
use testbay_base::text::{printable, suggest};

use super::examples::{self, Examples};
use super::manifest::OwnProject;
use super::pack::InstalledPack;
use super::suite::Suites;
use super::{Found, PATH_SOURCES, Pick, TaskSource, find_suites};
use crate::manifest::Project;
use crate::manifest::lock::{Lock, PinnedPack};
use crate::model::Id;
use crate::pack::{EXAMPLES, Registry, Store, unknown_pack};

/// Everywhere that a task may be found: the project, local folders, installed packs and examples.
#[derive(Debug, Clone)]
pub struct Catalog<'a> {
    /// The project, whose own tasks come first.
    pub project: &'a Project,
    /// The packs; none for a user who has no home folder.
    pub store: Option<Store>,
    /// The files of a project whose tasks are `examples:<id>`, each as a path and its content.
    pub examples: &'static [(&'static str, &'static str)],
}

impl<'a> Catalog<'a> {
    /// This project and the user's own store, with no examples.
    pub fn new(project: &'a Project) -> Self {
        Self { project, store: Store::from_env().ok(), examples: &[] }
    }
}

/// Which version of a pack a reference without one means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lookup {
    /// The one in the lock, if the lock has one.
    Locked,
    /// The newest that is installed. This is for writing the lock.
    Newest,
}

pub(super) struct Resolver<'a> {
    catalog: &'a Catalog<'a>,
    registry: OnceCell<Registry>,
    /// A resumed run names each of its cases, so what a path holds is read once.
    at_paths: RefCell<HashMap<PathBuf, Option<Found>>>,
    /// The manifest's suites, and the names of their cases.
    suites: OnceCell<(Found, HashSet<String>)>,
    /// The lock's packs, with [`Lookup::Locked`].
    pinned: Option<BTreeMap<Id, PinnedPack>>,
}

impl<'a> Resolver<'a> {
    pub fn new(catalog: &'a Catalog<'a>, lookup: Lookup) -> Result<Self, Error> {
        let project = catalog.project;
        if let Some(store) = &catalog.store {
            store.refuse_as_project(project)?;
        }
        let pinned = match lookup {
            Lookup::Newest => None,
            Lookup::Locked if project.manifest().references.is_empty() => Some(BTreeMap::new()),
            Lookup::Locked => Some(Lock::read(&project.lock_path())?.packs),
        };
        Ok(Self {
            catalog,
            registry: OnceCell::new(),
            at_paths: RefCell::default(),
            suites: OnceCell::new(),
            pinned,
        })
    }

    /// It is read only when needed, so that a damaged registry does not stop work on local tasks.
    fn registry(&self) -> Result<&Registry, Error> {
        if let Some(registry) = self.registry.get() {
            return Ok(registry);
        }
        let registry = self.catalog.store.as_ref().map(Store::registry).transpose()?;
        Ok(self.registry.get_or_init(|| registry.unwrap_or_default()))
    }

    /// The project's own tasks, and those that its manifest's `tasks` names.
    pub fn declared(&self) -> Result<Vec<Found>, Error> {
        let project = self.catalog.project;
        let manifest = project.manifest();
        let mut all = Vec::new();
        if !project.tasks.is_empty()
            || (manifest.references.is_empty() && manifest.suites.is_empty())
        {
            all.push(Found::new(OwnProject, Pick::All));
        }
        for reference in &manifest.references {
            let found = self.resolve(reference, project.root())?;
            if let (Some(version), Some(pinned)) = (found.source.pack_version(), &self.pinned)
                && pinned.get(&version.name).is_none_or(|pinned| pinned.commit != version.commit)
            {
                let reference = printable(reference);
                return Err(Error::new(
                    Kind::NotPinned,
                    format!(
                        "`{reference}` is not in testbay.lock; run `testbay pin` and commit the lock"
                    ),
                ));
            }
            all.push(found);
        }
        if !manifest.suites.is_empty() {
            all.push(self.declared_suites()?.0.clone());
        }
        Ok(all)
    }

    fn declared_suites(&self) -> Result<&(Found, HashSet<String>), Error> {
        if let Some(declared) = self.suites.get() {
            return Ok(declared);
        }
        let project = self.catalog.project;
        let suites = find_suites(project, &project.suite_paths())?;
        let mut names = HashSet::new();
        for suite in &suites {
            for (name, task) in suite.named_tasks() {
                let [_, written_name] = suite.written_names(task);
                names.extend([name, written_name]);
            }
        }
        let source = Suites { key: project.manifest_path().to_owned(), suites };
        Ok(self.suites.get_or_init(|| (Found::new(source, Pick::All), names)))
    }

    /// A reference is a task's id, `pack:id`, `pack:*`, a path or `path:id`. A relative path starts
    /// at `start`.
    pub fn resolve(&self, reference: &str, start: &Path) -> Result<Found, Error> {
        if self.catalog.project.task(reference).is_ok() {
            return Ok(Found::new(OwnProject, Pick::Id(reference.to_owned())));
        }
        if !self.catalog.project.manifest().suites.is_empty() && !reference.starts_with('/') {
            let (all, names) = self.declared_suites()?;
            if names.contains(reference) {
                return Ok(Found { pick: Pick::Id(reference.to_owned()), ..all.clone() });
            }
        }
        let (place, pick) =
            match reference.rsplit_once(':').filter(|_| !start.join(reference).exists()) {
                Some((place, "*")) => (place, Some(Pick::All)),
                Some((place, id)) if !id.contains('/') => (place, Some(Pick::Id(id.to_owned()))),
                _ => (reference, None),
            };
        let is_path = place.contains('/') || place.starts_with('.');
        if let Some(pick) = pick.clone().filter(|_| !is_path) {
            return Ok(Found { source: self.pack(place)?, pick });
        }
        match self.at_path(&start.join(place), is_path)? {
            Some(found) => Ok(Found { source: found.source, pick: pick.unwrap_or(found.pick) }),
            None if is_path => Err(self.not_a_task_folder(reference, start)),
            None => self.by_bare_id(reference),
        }
    }

    /// Without `is_surely_a_path`, the name may also be a task's id, and counts only if it exists.
    fn at_path(&self, path: &Path, is_surely_a_path: bool) -> Result<Option<Found>, Error> {
        let exists = path.exists();
        if let Some(store) = &self.catalog.store {
            if let Some(inside) = store.inside(path).filter(|_| is_surely_a_path || exists) {
                return self.in_store(&inside).map(Some);
            }
            // A folder outside the store may have a symlink to a manifest inside it.
            let manifest = store.inside(&path.join("testbay.toml")).filter(|_| exists);
            if let Some(inside) = manifest.as_ref().and_then(|manifest| manifest.parent()) {
                return self.in_store(inside).map(Some);
            }
        }
        let Ok(path) = crate::repository::locate(path) else { return Ok(None) };
        if let Some(found) = self.at_paths.borrow().get(&path) {
            return Ok(found.clone());
        }
        let found = PATH_SOURCES
            .iter()
            .find_map(|find| find(&path, self.catalog).transpose())
            .transpose()?;
        self.at_paths.borrow_mut().insert(path, found.clone());
        Ok(found)
    }

    fn not_a_task_folder(&self, reference: &str, start: &Path) -> Error {
        // `pack/task` is an easy slip for `pack:task`.
        let meant = reference.trim_end_matches('/').replacen('/', ":", 1);
        let is_known = !meant.contains('/')
            && !meant.starts_with('.')
            && self
                .resolve(&meant, start)
                .is_ok_and(|found| found.source.may_have(&found.pick, self.catalog));
        let hint = if is_known {
            format!("did you mean `{}`?", printable(&meant))
        } else {
            "name one with a testbay.toml, a task.toml, a challenge.yaml or evals".to_owned()
        };
        Error::usage(format!("`{}` is not a task's folder; {hint}", printable(reference)))
    }

    /// `path` starts at the store. It is treated as a pack's reference, so that consent cannot be skipped.
    fn in_store(&self, path: &Path) -> Result<Found, Error> {
        let mut names = path.iter();
        let label = names.next().unwrap_or_default().to_string_lossy();
        if !label.contains('@') {
            return Err(Error::usage(
                "that path leads into the pack store, but to no pack; see `testbay pack list`",
            ));
        }
        let inner = names.as_path();
        let is_whole = inner.as_os_str().is_empty() || inner == Path::new("testbay.toml");
        let pick = if is_whole { Pick::All } else { Pick::Beneath(inner.to_owned()) };
        Ok(Found { source: self.pack(&label)?, pick })
    }

    /// `label` is `name` or `name@commit`.
    fn pack(&self, label: &str) -> Result<Rc<dyn TaskSource>, Error> {
        if label == EXAMPLES {
            return Ok(Rc::new(Examples));
        }
        let (name, commit) =
            label.split_once('@').map_or((label, None), |(name, commit)| (name, Some(commit)));
        let mut pinned = self.pinned.iter().flatten();
        let pinned = pinned.find(|(id, _)| id.as_str() == name).map(|(_, pinned)| pinned);
        let registry = self.registry()?;
        let mut newest_first =
            registry.pack(name).into_iter().flat_map(|pack| pack.versions.iter().rev());
        let version = if let Some(commit) = commit {
            let found = newest_first
                .find(|version| commit.len() >= 7 && version.commit.starts_with(commit));
            found.ok_or_else(|| {
                let label = printable(label);
                Error::usage(format!(
                    "`{label}` is not an installed version of a pack; see `testbay pack list`"
                ))
            })?
        } else if let Some(pinned) = pinned {
            let found = newest_first.find(|version| {
                version.commit == pinned.commit && version.checksum == pinned.checksum
            });
            found.ok_or_else(|| locked_version_missing(name, pinned, registry))?
        } else {
            newest_first.next().ok_or_else(|| unknown_pack(name, registry))?
        };
        let store = self.catalog.store.clone().ok_or_else(|| unknown_pack(name, registry))?;
        let is_current = commit.is_none() && pinned.is_none();
        Ok(Rc::new(InstalledPack { store, version: version.clone(), is_current }))
    }

    /// A task of any pack, or else an example.
    fn by_bare_id(&self, id: &str) -> Result<Found, Error> {
        let (mut having, mut known) = (Vec::new(), Vec::new());
        for current in self.registry()?.current() {
            let source = self.pack(current.name.as_str());
            let version =
                source.as_ref().ok().and_then(|source| source.pack_version()).unwrap_or(current);
            known.extend(version.tasks.iter().map(|task| task.id.to_string()));
            if version.tasks.iter().any(|task| task.id.as_str() == id) {
                having.push((format!("`{}:{id}`", current.name), source));
            }
        }
        if having.len() > 1 {
            let choices: Vec<_> = having.into_iter().map(|(choice, _)| choice).collect();
            return Err(Error::usage(format!(
                "`{id}` is in several packs; choose from {}",
                choices.join(", ")
            )));
        }
        let pick = Pick::Id(id.to_owned());
        if let Some((_, source)) = having.pop() {
            return Ok(Found { source: source?, pick });
        }
        let examples = examples::tasks(self.catalog)?;
        if examples.iter().any(|task| pick.matches(task)) {
            return Ok(Found::new(Examples, pick));
        }
        let local = self.catalog.project.tasks.iter().chain(&examples);
        let choices: Vec<&str> =
            local.map(|task| task.id.as_str()).chain(known.iter().map(String::as_str)).collect();
        let hint = match self.registry()?.pack(id) {
            Some(_) => format!("for all of that pack, write `{id}:*`"),
            None => suggest(id, &choices),
        };
        Err(Error::usage(format!("there is no task `{}`; {hint}", printable(id))))
    }
}

fn locked_version_missing(name: &str, pinned: &PinnedPack, registry: &Registry) -> Error {
    let action = match registry.pack(name) {
        Some(_) => format!("update {name}"),
        None => format!("add {}", pinned.source),
    };
    let remedy = format!("testbay pack {action} --ref {}", pinned.commit);
    Error::new(
        Kind::NotPinned,
        format!(
            "the version of pack `{name}` in testbay.lock is not installed; run `{}`, or `testbay pin`",
            printable(&remedy)
        ),
    )
}
