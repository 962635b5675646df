//! Mounting an attempt's folders at other paths. Only bubblewrap supports this.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use testbay_base::fs::id_range::UserNamespace;

use super::{Origin, Plan};

#[derive(Debug, Clone, Default)]
pub struct View {
    /// From a rule's real path to where the command finds it.
    pub moved: BTreeMap<PathBuf, PathBuf>,
    /// Read-only layers beneath the workspace, lowest first, and an empty folder for the kernel.
    pub overlay: Option<(Vec<PathBuf>, PathBuf)>,
    /// Takes the place of the machine's system folders and toolchains.
    pub image: Option<ImageView>,
}

/// An overlay that is the whole root file system.
#[derive(Debug, Clone)]
pub struct ImageView {
    /// Read-only layers, the image first.
    pub lower: Vec<PathBuf>,
    /// Holds the writable layer and the kernel's work folder, which are made if need be.
    pub top: PathBuf,
    /// False if the session folder's entries are mounted one by one. The folder itself must then stay out of reach,
    /// or the command could replace an entry with a symlink before its next turn.
    pub mounts_session: bool,
    /// Has a range of ids. Without it, the command gets a namespace with one uid.
    pub namespace: Option<UserNamespace>,
}

impl ImageView {
    pub const UPPER: &str = "upper";
    pub const WORK: &str = "work";
}

impl Plan {
    pub(super) fn image(&self) -> Option<&ImageView> {
        self.view()?.image.as_ref()
    }

    pub(super) fn view(&self) -> Option<&View> {
        self.isolation.as_ref().map(|isolation| &isolation.view)
    }

    /// Where the command finds a real path, if that is elsewhere.
    pub(super) fn moved(&self, path: &Path) -> Option<PathBuf> {
        let target = self.view()?.moved.get(path)?;
        // `/bin/tool` is mounted at `/usr/bin/tool`, where `/bin` is a symlink.
        Some(self.in_system(target).map_or(target.clone(), |(folder, rest)| folder.join(rest)))
    }

    /// The read-only folders that lack a needed mount point. Each is rebuilt on a tmpfs from its
    /// entries.
    pub(super) fn folders_to_rebuild(&self) -> BTreeSet<PathBuf> {
        let targets = self.view().into_iter().flat_map(|view| view.moved.values());
        targets.filter_map(|target| Some(self.in_system(target)?.0)).collect()
    }

    /// For a path that would be inside a system folder: the last real folder on the way, and the rest.
    fn in_system<'p>(&self, target: &'p Path) -> Option<(PathBuf, &'p Path)> {
        let nearest = target.ancestors().find(|ancestor| ancestor.exists())?;
        let (real, rest) = (nearest.canonicalize().ok()?, target.strip_prefix(nearest).ok()?);
        let is_system = matches!(self.rule_for(&real).origin, Origin::System | Origin::Toolchain);
        (is_system && nearest != target).then_some((real, rest))
    }
}
