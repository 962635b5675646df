//! From a task's declared assets to a layout that is known to be safe and free of collisions.

mod folder;
mod revision;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use testbay_base::error::{Error, Kind};
use testbay_base::fs::Dir;
use testbay_base::path::collision::{self, Claim, Clash};
use testbay_base::path::links::Links;
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::{Content, Item, Layout};

use super::HISTORY;
use crate::manifest::Project;
use crate::model::{Asset, Origin, Symlinks, Task};

pub(crate) use revision::Revisions;

/// One of the trees that make up a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Workspace,
    Prompt,
    Solution,
    Check(usize),
    Mount(usize),
    /// The folder of its Dockerfile.
    BuildContext,
    /// The `assets` and the `root_assets` of its `fallback`.
    FallbackWorkspace,
    FallbackRoot,
    /// The files that a case's scaffold script may read. Only a suite has this part.
    Scaffold,
    /// The conversation that a case continues, as the file `history.jsonl`.
    History,
    /// Stand-ins for MCP servers, and recorded answers.
    Mocks,
}

impl Part {
    /// The parts that `task` declares.
    pub fn all(task: &Task) -> impl Iterator<Item = Self> {
        let prompt = task.prompt_file().is_some().then_some(Self::Prompt);
        let solution = (!task.solution.is_empty()).then_some(Self::Solution);
        let checks = (0..task.checks.len()).map(Self::Check);
        [Self::Workspace]
            .into_iter()
            .chain(prompt)
            .chain(solution)
            .chain(checks)
            .chain((0..task.mounts.len()).map(Self::Mount))
            .chain(task.dockerfile().map(|_| Self::BuildContext))
            .chain(task.history.iter().map(|_| Self::History))
            .chain(task.mocks.iter().map(|_| Self::Mocks))
            .chain(task.fallback.iter().flat_map(|_| [Self::FallbackWorkspace, Self::FallbackRoot]))
    }
}

/// The part's name in the lock.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workspace => f.write_str("workspace"),
            Self::Prompt => f.write_str("prompt"),
            Self::Solution => f.write_str("solution"),
            Self::BuildContext => f.write_str("build-context"),
            Self::FallbackWorkspace => f.write_str("fallback-workspace"),
            Self::FallbackRoot => f.write_str("fallback-root"),
            Self::Scaffold => f.write_str("scaffold"),
            Self::History => f.write_str("history"),
            Self::Mocks => f.write_str("mocks"),
            Self::Check(index) => write!(f, "check-{}", index + 1),
            Self::Mount(index) => write!(f, "mount-{}", index + 1),
        }
    }
}

/// What a key of the manifest holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Assets,
    /// The path of one regular file, such as a prompt.
    OneFile,
}

/// A project's files, reached through one handle on its root.
pub struct Sources<'a> {
    pub project: &'a Project,
    pub root: Arc<Dir>,
    monitor: &'a Monitor,
}

impl<'a> Sources<'a> {
    pub fn open(project: &'a Project, monitor: &'a Monitor) -> Result<Self, Error> {
        Ok(Self { project, root: Arc::new(Dir::open(project.root())?), monitor })
    }

    /// Lists every part of a task and checks it. No file's content is read.
    pub fn layouts(
        &self,
        task: &Task,
        revisions: &mut Revisions,
    ) -> Result<Vec<(Part, Layout)>, Error> {
        let one_file = |path: Option<&ProjectPath>, name: &str| {
            Vec::from_iter(path.map(|path| {
                Asset::file(path.clone(), WorkspacePath::new(name).expect("a valid path"))
            }))
        };
        let (prompt, history) =
            (one_file(task.prompt_file(), "prompt"), one_file(task.history.as_ref(), HISTORY));
        let mocks = one_file(task.mocks.as_ref(), ".");
        let no_assets = Vec::new();
        let context: Vec<_> = task.build_context().into_iter().collect();
        let layout = |part| {
            let (key, assets) = match (part, &task.fallback) {
                (Part::BuildContext, _) => ("dockerfile".to_owned(), &context),
                (Part::FallbackWorkspace, Some(fallback)) => {
                    ("fallback.assets".to_owned(), &fallback.assets)
                }
                (Part::FallbackRoot, Some(fallback)) => {
                    ("fallback.root_assets".to_owned(), &fallback.root_assets)
                }
                (Part::Workspace, _) => ("assets".to_owned(), &task.assets),
                (Part::Prompt, _) => ("prompt".to_owned(), &prompt),
                (Part::Solution, _) => ("solution".to_owned(), &task.solution),
                (Part::Check(n), _) => (
                    format!("check[{n}].assets"),
                    task.checks[n].command().map_or(&no_assets, |check| &check.assets),
                ),
                (Part::Mocks, _) => ("mocks".to_owned(), &mocks),
                (Part::History, _) => ("history".to_owned(), &history),
                (Part::Mount(n), _) => (format!("mount[{n}].assets"), &task.mounts[n].assets),
                _ => return Ok((part, Layout::default())),
            };
            let key = format!("{}.{key}", self.project.key_of(task));
            let is_file = matches!(part, Part::Prompt | Part::History);
            let shape = if is_file { Shape::OneFile } else { Shape::Assets };
            Ok((part, self.list(key, assets, shape, revisions)?))
        };
        Part::all(task).map(layout).collect()
    }

    /// Lists the assets at one key of the manifest.
    pub fn list(
        &self,
        key: String,
        assets: &[Asset],
        shape: Shape,
        revisions: &mut Revisions,
    ) -> Result<Layout, Error> {
        let mut scan =
            Scan { sources: self, key, shape, assets, index: 0, layout: Layout::default() };
        for (index, asset) in assets.iter().enumerate() {
            scan.index = index;
            match &asset.origin {
                Origin::Source(source) => scan.add_source(source)?,
                Origin::Git { repository, rev, subdir } => {
                    scan.add_revision(repository, rev, subdir, revisions)?;
                }
            }
        }
        scan.check_collisions()?;
        scan.check_links()?;
        Ok(scan.layout)
    }
}

/// The listing of one part, an asset at a time.
struct Scan<'a> {
    sources: &'a Sources<'a>,
    key: String,
    shape: Shape,
    assets: &'a [Asset],
    index: usize,
    layout: Layout,
}

impl<'a> Scan<'a> {
    fn asset(&self) -> &'a Asset {
        &self.assets[self.index]
    }

    fn key(&self, index: usize) -> String {
        match self.shape {
            Shape::OneFile => self.key.clone(),
            Shape::Assets => format!("{}[{index}]", self.key),
        }
    }

    fn refuse(&self, message: impl fmt::Display) -> Error {
        Error::caused_by(
            Kind::Source,
            self.sources.project.complain(&self.key(self.index), message),
        )
    }

    /// Adds what is at `relative` inside the current asset.
    fn push(&mut self, relative: &Path, content: Content) -> Result<(), Error> {
        self.sources.monitor.check()?;
        let path = (self.asset().workspace_path.join(relative))
            .map_err(|error| self.refuse(format!("{error}; rename it, or list it in `exclude`")))?;
        if !path.is_root() {
            self.layout.items.push(Item { path, content, asset: self.index });
        }
        Ok(())
    }

    /// Adds an asset that is one file or symlink.
    fn push_single(&mut self, source: &Path, content: Content) -> Result<(), Error> {
        let keeps_name = self.asset().workspace_path.is_root();
        let name = source.file_name().filter(|_| keeps_name).map_or(Path::new("."), Path::new);
        self.push(name, content)
    }

    fn symlink(&self, shown: &Path, target: Vec<u8>) -> Result<Content, Error> {
        let shown = quoted(shown);
        if self.shape == Shape::OneFile {
            return Err(
                self.refuse(format!("{shown} is a symlink; name the file that it points to"))
            );
        }
        if self.asset().symlinks == Symlinks::Refuse {
            return Err(self.refuse(format!(
                "{shown} is a symlink; replace it with a copy, list it in `exclude`, or set \
                 `symlinks = \"preserve\"`"
            )));
        }
        let target = String::from_utf8(target).ok().filter(|t| !t.is_empty() && !t.contains('\0'));
        target
            .map(Content::Symlink)
            .ok_or_else(|| self.refuse(format!("the target of {shown} is not a UTF-8 path")))
    }

    fn check_collisions(&self) -> Result<(), Error> {
        let Some((first, second, clash)) = find_collision(&self.layout.items) else {
            return Ok(());
        };
        let name = |item: &Item| {
            format!("{} (`{}`)", self.key(item.asset), self.assets[item.asset].origin)
        };
        let (a, b, from_a, from_b) = (&first.path, &second.path, name(first), name(second));
        let what = match clash {
            Clash::Equal => format!("`{a}` comes from both {from_a} and {from_b}"),
            Clash::Ancestor => {
                format!("`{a}` is a file in {from_a}, but {from_b} puts `{b}` beneath it")
            }
            Clash::Spelling => format!(
                "`{a}` from {from_a} and `{b}` from {from_b} spell one name differently, in letter \
                 case or Unicode form, and macOS cannot keep both"
            ),
        };
        let message = format!("{what}; rename one, change a `workspace_path`, or use `exclude`");
        let key = self.key(first.asset.max(second.asset));
        Err(Error::caused_by(Kind::Collision, self.sources.project.complain(&key, message)))
    }

    fn check_links(&self) -> Result<(), Error> {
        let symlinks = self.layout.items.iter().filter_map(|item| match &item.content {
            Content::Symlink(target) => Some((item, target.as_str())),
            _ => None,
        });
        let links = Links::new(symlinks.clone().map(|(item, target)| (&item.path, target)));
        for (item, target) in symlinks {
            if let Some(fault) = links.fault(&item.path) {
                let message = format!(
                    "the symlink `{}` -> `{}` {fault}; replace it with a copy, or list it in `exclude`",
                    item.path,
                    printable(target)
                );
                let complaint = self.sources.project.complain(&self.key(item.asset), message);
                return Err(Error::caused_by(Kind::Source, complaint));
            }
        }
        Ok(())
    }
}

/// Two items that cannot both exist on every file system.
pub(crate) fn find_collision(items: &[Item]) -> Option<(&Item, &Item, Clash)> {
    let claims: Vec<_> = items
        .iter()
        .map(|item| Claim { path: &item.path, is_folder: matches!(item.content, Content::Folder) })
        .collect();
    collision::find(&claims).map(|(first, second, clash)| (&items[first], &items[second], clash))
}

fn quoted(path: &Path) -> String {
    format!("`{}`", printable(&path.to_string_lossy()))
}
