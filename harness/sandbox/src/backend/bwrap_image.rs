//! bubblewrap's options for a command whose root is an image. The command is root in a user namespace.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use testbay_base::fs::{Dir, FileType, IoError};

use super::bwrap_mounts::Arguments;
use crate::account::give;
use crate::image::resolve_in_root;
use crate::rule::PathKind;
use crate::{Access, ImageView, Network, Origin, Plan, SandboxError};

/// Root may write any file and bind any port. These reach no further than the sandbox's own namespaces.
const CAPABILITIES: &str = "--cap-add CAP_DAC_OVERRIDE --cap-add CAP_FOWNER --cap-add CAP_NET_BIND_SERVICE --cap-add CAP_KILL";
/// With a range of ids, root may also become another user and give files away.
const ID_CAPABILITIES: &str =
    "--cap-add CAP_CHOWN --cap-add CAP_SETUID --cap-add CAP_SETGID --cap-add CAP_FSETID";
/// Where the outer sandbox puts what the inner one mounts.
const HANDED_OVER: &str = "/run";

enum Content {
    Bind { source: PathBuf, is_writable: bool },
    Mask,
    Link(PathBuf),
}

#[derive(Clone, Copy, PartialEq)]
enum MountPoint {
    Folder,
    File,
    /// The name must be free, because bubblewrap puts a symlink there.
    Vacant,
}

struct Mount {
    /// Relative to the image's root, with the image's symlinks resolved.
    target: PathBuf,
    point: MountPoint,
    content: Content,
}

/// When root starts the command, bubblewrap runs under an unprivileged uid, which cannot reach root's folders. So an
/// outer bubblewrap first mounts each of those folders where that uid can reach it.
pub(super) struct Handover {
    uid: Option<u32>,
    sources: Vec<PathBuf>,
}

impl Handover {
    fn reachable(&mut self, source: &Path) -> PathBuf {
        if self.uid.is_none() {
            return source.to_owned();
        }
        self.sources.push(source.to_owned());
        Path::new(HANDED_OVER).join(self.sources.len().to_string())
    }

    /// The outer bubblewrap's options.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut arguments = Arguments::default();
        arguments
            .add("--die-with-parent --dev-bind / / --perms 0755 --tmpfs", &[HANDED_OVER.as_ref()]);
        for (index, source) in self.sources.iter().enumerate() {
            arguments
                .add("--bind", &[source, &Path::new(HANDED_OVER).join((index + 1).to_string())]);
        }
        arguments.0.concat()
    }

    fn give(&self, parent: &Dir, name: &std::ffi::OsStr) -> Result<(), IoError> {
        self.uid.map_or(Ok(()), |uid| give(parent, name, uid))
    }
}

/// Also makes every mount point. `uid` is the uid to run as, if root starts the command.
pub(super) fn arguments(
    plan: &Plan,
    image: &ImageView,
    uid: Option<u32>,
) -> Result<(Arguments, Handover), SandboxError> {
    let (mut arguments, mut handover) =
        (Arguments::default(), Handover { uid, sources: Vec::new() });
    arguments
        .add("--die-with-parent --new-session --unshare-pid --unshare-ipc --cap-drop ALL", &[]);
    arguments.add(CAPABILITIES, &[]);
    arguments.add(
        if image.namespace.is_some() { ID_CAPABILITIES } else { "--unshare-user --uid 0 --gid 0" },
        &[],
    );
    let top = Dir::open(&image.top)?;
    for name in [ImageView::UPPER, ImageView::WORK] {
        top.make_dir(name, 0o755)?;
        handover.give(&top, name.as_ref())?;
    }
    for layer in &image.lower {
        arguments.add("--overlay-src", &[&handover.reachable(layer)]);
    }
    let top_inside = handover.reachable(&image.top);
    arguments.add(
        "--overlay",
        &[&top_inside.join(ImageView::UPPER), &top_inside.join(ImageView::WORK), "/".as_ref()],
    );

    let inside = |path: &Path| {
        let loops = || {
            SandboxError::Policy(format!(
                "{} is behind a loop of symlinks in the task's image",
                path.display()
            ))
        };
        resolve_in_root(&image.lower[0], path).ok_or_else(loops)
    };
    let upper = top.open_writable(ImageView::UPPER.as_ref())?;
    for (option, path) in [("--proc", "/proc"), ("--dev", "/dev")] {
        let target = inside(path.as_ref())?;
        make_mount_point(&upper, &target, MountPoint::Folder, Some(image), &handover)?;
        arguments.add(option, &[&Path::new("/").join(target)]);
    }
    arguments.add("--perms 1777 --size 1073741824 --tmpfs /dev/shm", &[]);

    let mounts = mounts(plan, inside)?;
    for (index, Mount { target, point, content }) in mounts.iter().enumerate() {
        match mounts[..index].iter().rfind(|outer| target.starts_with(&outer.target)) {
            None => make_mount_point(&upper, target, *point, Some(image), &handover)?,
            Some(outer) => {
                // A command cannot have changed a read-only folder.
                if let Content::Bind { source, is_writable: true } = &outer.content
                    && outer.target != *target
                {
                    let rest = target.strip_prefix(&outer.target).unwrap_or(target);
                    make_mount_point(&Dir::open(source)?, rest, *point, None, &handover)?;
                }
            }
        }
        let target = Path::new("/").join(target);
        match content {
            Content::Bind { source, is_writable } => arguments.add(
                if *is_writable { "--bind" } else { "--ro-bind" },
                &[&handover.reachable(source), &target],
            ),
            Content::Mask if *point == MountPoint::Folder => arguments.add("--tmpfs", &[&target]),
            Content::Mask => arguments.add("--ro-bind /dev/null", &[&target]),
            Content::Link(to) => arguments.add("--symlink", &[to, &target]),
        }
    }
    let workspace =
        plan.view().and_then(|view| view.moved.get(&plan.workspace)).unwrap_or(&plan.workspace);
    arguments.add("--chdir", &[&Path::new("/").join(inside(workspace)?)]);
    if plan.network == Network::None {
        arguments.add("--unshare-net", &[]);
    }
    Ok((arguments, handover))
}

/// What the plan shows of the machine, parents first.
fn mounts(
    plan: &Plan,
    inside: impl Fn(&Path) -> Result<PathBuf, SandboxError>,
) -> Result<Vec<Mount>, SandboxError> {
    let moved = |path: &Path| {
        let (real, shown) =
            path.ancestors().find_map(|above| plan.view()?.moved.get_key_value(above))?;
        Some(shown.join(path.strip_prefix(real).ok()?))
    };
    let mut mounts = Vec::new();
    // The image has a /tmp of its own, which lasts.
    for rule in plan.rules().filter(|rule| !matches!(rule.origin, Origin::Unlisted | Origin::Temp))
    {
        if plan.isolation.as_ref().is_some_and(|own| own.session == rule.path)
            && plan.image().is_some_and(|image| !image.mounts_session)
        {
            continue;
        }
        let outer = plan.outer(rule).map(|outer| outer.access);
        let is_moved = plan.view().is_some_and(|view| view.moved.contains_key(&rule.path));
        let content = match rule.access {
            access if outer == Some(access) && !is_moved => continue,
            access if access.can_read() => {
                Content::Bind { source: rule.path.clone(), is_writable: access == Access::Writable }
            }
            _ if outer.is_some_and(Access::can_read) => Content::Mask,
            _ => continue,
        };
        let target = inside(&moved(&rule.path).unwrap_or_else(|| rule.path.clone()))?;
        let point = if rule.kind == PathKind::File { MountPoint::File } else { MountPoint::Folder };
        mounts.push(Mount { target, point, content });
    }
    // The machine's system symlinks, such as /bin, must not replace the image's own.
    for (link, to) in plan.visible_links.iter().filter(|(link, _)| !crate::is_system(link)) {
        let target =
            inside(link.parent().unwrap_or(link))?.join(link.file_name().unwrap_or_default());
        mounts.push(Mount {
            target,
            point: MountPoint::Vacant,
            content: Content::Link(to.clone()),
        });
    }
    if mounts.iter().any(|mount| mount.target.as_os_str().is_empty()) {
        return Err(SandboxError::Policy(
            "a folder of the task is a symlink to / in its image; choose another".to_owned(),
        ));
    }
    mounts.sort_by(|a, b| a.target.cmp(&b.target));
    Ok(mounts)
}

/// Puts real folders on the way to `target`, whatever an earlier command left there, as bubblewrap would follow a
/// symlink.
fn make_mount_point(
    top: &Dir,
    target: &Path,
    point: MountPoint,
    beneath: Option<&ImageView>,
    handover: &Handover,
) -> Result<(), IoError> {
    let (mut parent, mut path) = (top.child(".")?, PathBuf::new());
    let folders =
        if point == MountPoint::Folder { target } else { target.parent().unwrap_or(target) };
    for name in folders {
        path.push(name);
        let is_new = parent.file_type(name)? != Some(FileType::Directory);
        let child = parent.force_folder(name.as_ref())?;
        if is_new {
            // The topmost layer's folder decides the mode, and /tmp must stay sticky.
            let stat_in = |layer: &PathBuf| {
                Dir::open(layer).ok()?.descend(path.parent()?).ok()?.stat(name).ok()
            };
            let layers = beneath.into_iter().flat_map(|image| image.lower.iter().rev());
            let mut modes = layers.filter_map(stat_in).map(|stat| stat.st_mode);
            if let Some(mode) = modes.find(|mode| FileType::from_raw_mode(*mode).is_dir()) {
                parent.set_mode(name, mode & 0o1777 | 0o700)?;
            }
            handover.give(&parent, name)?;
        }
        parent = child;
    }
    if let Some(name) = target.file_name().filter(|_| point != MountPoint::Folder) {
        parent.remove_all(name)?;
        if point == MountPoint::File {
            parent.create_file(name, 0o644)?;
            handover.give(&parent, name)?;
        } else if beneath.is_some() {
            // A lower layer may have the link from an earlier command.
            parent.whiteout(name)?;
        }
    }
    Ok(())
}
