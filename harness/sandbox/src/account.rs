//! The unprivileged uid that an attempt runs under when root starts it.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Gid, Uid, chownat};
use testbay_base::fs::{Dir, FileType, IoError};
use testbay_base::tree::walk::walk;

/// The range that systemd also uses for short-lived users; it fits a container's 16 bits.
const UIDS: std::ops::Range<u32> = 61184..65519;
const MAX_DEPTH: usize = 200;

/// A uid that no other running attempt has, so that attempts share no process limit and cannot signal
/// each other. It is reserved until this is dropped or the process dies.
pub struct Account {
    pub uid: u32,
    #[cfg(target_os = "linux")]
    _reservation: Option<std::os::unix::net::UnixDatagram>,
}

impl Account {
    /// Reserves a uid. The current owner of `workspace` is preferred, which avoids another chown.
    pub fn reserve(workspace: &Path) -> Self {
        let previous = workspace
            .metadata()
            .map(|metadata| metadata.uid())
            .ok()
            .filter(|uid| UIDS.contains(uid));
        let first = UIDS.start + std::process::id() % (UIDS.end - UIDS.start);
        let candidates = previous.into_iter().chain(first..UIDS.end).chain(UIDS.start..first);
        #[cfg(target_os = "linux")]
        {
            use std::os::linux::net::SocketAddrExt;
            use std::os::unix::net::{SocketAddr, UnixDatagram};
            let try_reserve = |uid: u32| {
                UnixDatagram::bind_addr(
                    &SocketAddr::from_abstract_name(format!("testbay-uid-{uid}")).ok()?,
                )
                .ok()
            };
            let reserved = candidates.into_iter().find_map(|uid| Some((uid, try_reserve(uid)?)));
            Self {
                uid: reserved.as_ref().map_or(first, |found| found.0),
                _reservation: reserved.map(|found| found.1),
            }
        }
        #[cfg(not(target_os = "linux"))]
        Self { uid: candidates.into_iter().next().unwrap_or(first) }
    }

    pub fn is_ours(uid: u32) -> bool {
        UIDS.contains(&uid)
    }

    /// A uid that the caller keeps reserved.
    pub fn borrowed(uid: u32) -> Self {
        Self {
            uid,
            #[cfg(target_os = "linux")]
            _reservation: None,
        }
    }

    /// Makes this uid the owner of a folder and everything in it, following no symlink.
    pub fn chown_tree(&self, folder: &Path) -> Result<(), IoError> {
        let root = Dir::open(folder)?;
        let chown = |parent: &Dir, name: &OsStr| {
            let stat = parent.stat(name)?;
            // Skip root's hard-linked files: chown would also change the owner of a file outside
            // the folder.
            let is_roots_hard_link = stat.st_uid == 0
                && stat.st_nlink > 1
                && FileType::from_raw_mode(stat.st_mode) != FileType::Directory;
            if stat.st_uid == self.uid || is_roots_hard_link {
                return Ok(());
            }
            give(parent, name, self.uid)
        };
        chown(&root, ".".as_ref())?;
        walk(&root, &mut |visit| {
            chown(visit.parent, visit.name).map(|()| visit.path.components().count() < MAX_DEPTH)
        })
    }
}

pub(super) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Makes `id` the owner and the group of an entry, without following a symlink.
pub(super) fn give(parent: &Dir, name: &OsStr, id: u32) -> Result<(), IoError> {
    let (uid, gid) = (Some(Uid::from_raw(id)), Some(Gid::from_raw(id)));
    parent.run_operation("change the owner of", name, || {
        chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)
    })
}

/// Enough of `/etc/passwd` for programs that look themselves up.
pub(super) fn passwd(uid: u32, home: &Path) -> String {
    let home = home.to_string_lossy().replace([':', '\n'], "_");
    format!("root:x:0:0::/root:/bin/sh\ntestbay:x:{uid}:{uid}::{home}:/bin/sh\n")
}

/// The first folder above `path` that another uid could not pass through.
pub(super) fn untraversable_ancestor(path: &Path) -> Option<PathBuf> {
    let is_closed =
        |folder: &&Path| folder.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 == 0);
    path.ancestors().skip(1).filter(is_closed).last().map(Path::to_owned)
}
