//! Folders that last as long as their process needs them.

use sha2::{Digest, Sha256};

use super::{Dir, FileType, IoError, LockMode, optional, random_hex};

const RANDOM_DIGITS: usize = 8;
/// How often to retry when another process's sweep removes the new folder before it is locked.
const RETRIES: usize = 32;

/// A folder of mode 700, removed with all in it on drop.
///
/// The folder is locked while its process lives, which distinguishes it from one that a killed
/// process left.
#[derive(Debug)]
pub struct PrivateFolder {
    parent: Dir,
    name: String,
    dir: Dir,
}

impl PrivateFolder {
    /// A new name: `prefix` and twelve hexadecimal digits, of which the first four identify this
    /// machine.
    pub fn name(prefix: &str) -> String {
        host_prefix(prefix) + &random_hex(RANDOM_DIGITS)
    }

    pub fn create(parent: &Dir, prefix: &str) -> Result<Self, IoError> {
        let (parent, mut retries) = (parent.child(".")?, 0..RETRIES);
        loop {
            let name = Self::name(prefix);
            match parent.make_dir(&name, 0o700) {
                Ok(true) => {}
                Ok(false) => continue,
                Err(error) if error.is_missing() && retries.next().is_some() => continue,
                Err(error) => return Err(error),
            }
            let open_and_lock = || {
                let Some(dir) = optional(parent.child(&name))? else { return Ok(None) };
                dir.lock(LockMode::Exclusive)?;
                Ok(parent.holds(&name, &dir)?.then_some(dir))
            };
            match open_and_lock() {
                Ok(Some(dir)) => return Ok(Self { parent, name, dir }),
                Ok(None) => {}
                Err(error) => {
                    let _ = parent.remove_empty_dir(&name);
                    return Err(error);
                }
            }
        }
    }

    /// Locks and returns each of this machine's folders with this prefix whose process is dead.
    pub fn abandoned(parent: &Dir, prefix: &str) -> impl Iterator<Item = Self> {
        let prefix = host_prefix(prefix);
        let lock_if_abandoned = move |(name, file_type): (std::ffi::OsString, FileType)| {
            let name = name.into_string().ok().filter(|_| file_type == FileType::Directory)?;
            let digits = name.strip_prefix(&prefix)?;
            let is_ours =
                digits.len() == RANDOM_DIGITS && digits.bytes().all(|b| b.is_ascii_hexdigit());
            if !is_ours {
                return None;
            }
            let dir = parent.child(&name).ok()?;
            let parent = parent.child(".").ok()?;
            if dir.try_lock().ok()? { Some(Self { parent, name, dir }) } else { None }
        };
        parent.entries().unwrap_or_default().into_iter().filter_map(lock_if_abandoned)
    }

    /// Removes abandoned folders. One that cannot be removed, such as another user's, is skipped.
    pub fn sweep(parent: &Dir, prefix: &str) {
        Self::abandoned(parent, prefix).for_each(drop);
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }
}

/// Adds a hash of the host name. Over NFS other machines do not see a lock on a folder, so only
/// this machine's folders can be recognised as abandoned.
fn host_prefix(prefix: &str) -> String {
    let host = Sha256::digest(rustix::system::uname().nodename().to_bytes());
    format!("{prefix}{}", hex::encode(&host[..2]))
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        // Whatever cannot be removed now is left for a sweep.
        let _ = self.parent.remove_all(&self.name);
    }
}

#[test]
fn a_sweep_takes_only_what_a_dead_process_left() {
    let temp = tempfile::tempdir().unwrap();
    let parent = Dir::open(temp.path()).unwrap();
    let live = PrivateFolder::create(&parent, "a-").unwrap();
    let (dead, other) = (PrivateFolder::name("a-"), PrivateFolder::name("b-"));
    for name in [&dead, "a-notes", "a-zzzz0123abcd", &other] {
        parent.subfolder(name).unwrap().write_new("file", b"").unwrap();
    }

    PrivateFolder::sweep(&parent, "a-");

    assert!(live.dir().path().exists());
    drop(live);
    let left: Vec<_> = parent.entries().unwrap().into_iter().map(|(name, _)| name).collect();
    assert_eq!(left, ["a-notes", "a-zzzz0123abcd", &other]);
}
