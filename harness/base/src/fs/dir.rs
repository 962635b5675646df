//! Directory handles. Operations use the handle, so a path cannot be swapped between check and use.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self as sys, AtFlags, FileType, FlockOperation, Mode, OFlags, RawMode, Stat};
use rustix::io::Errno;

use super::{Context, IoError, optional};

const OPEN_FOLDER_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// A folder handle. Every `name` is one component, and none is followed if it is a symlink.
#[derive(Debug)]
pub struct Dir {
    fd: OwnedFd,
    path: PathBuf,
}

#[derive(Debug, Clone, Copy)]
pub enum LockMode {
    Shared,
    Exclusive,
}

impl Dir {
    /// Opens a folder that the user named, following symlinks.
    pub fn open(path: &Path) -> Result<Self, IoError> {
        let fd = sys::open(path, OPEN_FOLDER_FLAGS, Mode::empty()).context("open", path)?;
        Ok(Self { fd, path: path.to_owned() })
    }

    /// Where the folder was when it was opened: for messages and records, not for further work.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs an operation on `name`, and adds the action and path to its error. Tests inject faults
    /// here.
    pub fn run_operation<T, E: Into<io::Error>>(
        &self,
        action: &'static str,
        name: &OsStr,
        operation: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, IoError> {
        #[cfg(any(test, feature = "testkit"))]
        super::fault::next_operation().context(action, &self.path.join(name))?;
        operation().map_err(|cause| IoError::new(action, self.path_of(name), cause))
    }

    fn path_of(&self, name: &OsStr) -> PathBuf {
        if name == "." { self.path.clone() } else { self.path.join(name) }
    }

    pub fn child(&self, name: impl AsRef<OsStr>) -> Result<Self, IoError> {
        let name = name.as_ref();
        let open = || sys::openat(self, name, OPEN_FOLDER_FLAGS | OFlags::NOFOLLOW, Mode::empty());
        Ok(Self { fd: self.run_operation("open", name, open)?, path: self.path_of(name) })
    }

    /// Opens a folder any depth below, one component at a time.
    pub fn descend(&self, relative: impl AsRef<Path>) -> Result<Self, IoError> {
        let mut names = relative.as_ref().iter();
        let first = self.child(names.next().unwrap_or(OsStr::new(".")))?;
        names.try_fold(first, |dir, name| dir.child(name))
    }

    /// Makes a folder with exactly this mode, whatever the umask. False if the name is taken.
    pub fn make_dir(&self, name: impl AsRef<OsStr>, mode: RawMode) -> Result<bool, IoError> {
        let name = name.as_ref();
        self.run_operation("create", name, || {
            match sys::mkdirat(self, name, Mode::from_raw_mode(mode)) {
                Err(Errno::EXIST) => return Ok(false),
                other => other?,
            }
            let set_mode = || {
                let made = sys::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?;
                if made.st_mode & 0o777 != mode {
                    chmod_nofollow(self, name, mode | (made.st_mode & 0o2000))?;
                }
                io::Result::Ok(())
            };
            // Another process's sweep of abandoned folders may already have removed the new folder.
            match set_mode() {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
                _ => Ok(true),
            }
        })
    }

    /// Opens a child folder, making it with mode 755 if need be.
    pub fn subfolder(&self, name: impl AsRef<OsStr>) -> Result<Self, IoError> {
        self.make_dir(&name, 0o755)?;
        self.child(name)
    }

    /// Reads a regular file of at most `limit` bytes, any depth below.
    pub fn read(&self, relative: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>, IoError> {
        let mut cursor = Cursor::new(self);
        let (parent, name) = cursor.locate(relative.as_ref().as_os_str().as_bytes())?;
        let (file, stat) = parent.open_file(name)?;
        parent.run_operation("read", name, || super::read_up_to(file, stat.st_size as u64, limit))
    }

    pub fn stat(&self, name: impl AsRef<OsStr>) -> Result<Stat, IoError> {
        let name = name.as_ref();
        self.run_operation("inspect", name, || sys::statat(self, name, AtFlags::SYMLINK_NOFOLLOW))
    }

    /// The type of what is at `name`, or `None` when nothing is.
    pub fn file_type(&self, name: impl AsRef<OsStr>) -> Result<Option<FileType>, IoError> {
        Ok(optional(self.stat(name))?.map(|stat| FileType::from_raw_mode(stat.st_mode)))
    }

    /// Whether `name` is still the folder that `child` has open.
    pub fn holds(&self, name: impl AsRef<OsStr>, child: &Dir) -> Result<bool, IoError> {
        let open = sys::fstat(child).context("inspect", &child.path)?;
        let named = optional(self.stat(name))?;
        Ok(named.is_some_and(|named| (named.st_dev, named.st_ino) == (open.st_dev, open.st_ino)))
    }

    /// The names and types inside, in byte order.
    pub fn entries(&self) -> Result<Vec<(OsString, FileType)>, IoError> {
        let mut entries = Vec::new();
        for entry in self.run_operation("list", ".".as_ref(), || sys::Dir::read_from(self))? {
            let entry = entry.context("list", &self.path)?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let file_type = match entry.file_type() {
                FileType::Unknown => self.file_type(name)?,
                known => Some(known),
            };
            entries.extend(file_type.map(|file_type| (name.to_owned(), file_type)));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    /// Opens a regular file. Anything else is refused, and a FIFO does not block.
    pub fn open_file(&self, name: impl AsRef<OsStr>) -> Result<(File, Stat), IoError> {
        let name = name.as_ref();
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        self.run_operation("read", name, || {
            let fd = sys::openat(self, name, OFlags::RDONLY | flags, Mode::empty())?;
            let stat = sys::fstat(&fd)?;
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => Ok((File::from(fd), stat)),
                other => Err(io::Error::other(format!("it is {}", super::describe(other)))),
            }
        })
    }

    /// Creates a file that does not exist yet. The umask applies to `mode`.
    pub fn create_file(&self, name: impl AsRef<OsStr>, mode: RawMode) -> Result<File, IoError> {
        let name = name.as_ref();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let create = || sys::openat(self, name, flags, Mode::from_raw_mode(mode));
        self.run_operation("create", name, create).map(File::from)
    }

    /// Creates a file of mode 644 with this content.
    pub fn write_new(&self, name: &str, content: &[u8]) -> Result<File, IoError> {
        let mut file = self.create_file(name, 0o644)?;
        self.run_operation("write", name.as_ref(), || {
            sys::fchmod(&file, Mode::from_raw_mode(0o644))?;
            file.write_all(content)
        })?;
        Ok(file)
    }

    /// Creates a file or a script with this content. The umask applies.
    pub fn write_plain(
        &self,
        name: &OsStr,
        content: &[u8],
        is_executable: bool,
    ) -> Result<(), IoError> {
        let mut file = self.create_file(name, if is_executable { 0o755 } else { 0o644 })?;
        self.run_operation("write", name, || file.write_all(content))
    }

    pub fn read_link(&self, name: impl AsRef<OsStr>) -> Result<OsString, IoError> {
        let name = name.as_ref();
        let target =
            self.run_operation("read", name, || sys::readlinkat(self, name, Vec::new()))?;
        Ok(OsString::from_vec(target.into_bytes()))
    }

    pub fn symlink(&self, name: impl AsRef<OsStr>, target: &OsStr) -> Result<(), IoError> {
        let name = name.as_ref();
        self.run_operation("create", name, || sys::symlinkat(target, self, name))
    }

    /// Marks `name` as removed, in a folder of an overlay's upper layer.
    pub fn whiteout(&self, name: &OsStr) -> Result<(), IoError> {
        #[cfg(target_os = "linux")]
        let make = || sys::mknodat(self, name, FileType::CharacterDevice, Mode::empty(), 0);
        #[cfg(not(target_os = "linux"))]
        let make = || Err(Errno::NOTSUP);
        self.run_operation("remove", name, make)
    }

    pub fn rename(
        &self,
        name: impl AsRef<OsStr>,
        into: &Dir,
        new_name: impl AsRef<OsStr>,
    ) -> Result<(), IoError> {
        let new_name = new_name.as_ref();
        into.run_operation("create", new_name, || {
            sys::renameat(self, name.as_ref(), into, new_name)
        })
    }

    pub fn remove_file(&self, name: impl AsRef<OsStr>) -> Result<(), IoError> {
        let name = name.as_ref();
        self.run_operation("remove", name, || sys::unlinkat(self, name, AtFlags::empty()))
    }

    pub fn remove_empty_dir(&self, name: impl AsRef<OsStr>) -> Result<(), IoError> {
        let name = name.as_ref();
        self.run_operation("remove", name, || sys::unlinkat(self, name, AtFlags::REMOVEDIR))
    }

    pub fn set_mode(&self, name: impl AsRef<OsStr>, mode: RawMode) -> Result<(), IoError> {
        let name = name.as_ref();
        self.run_operation("set the mode of", name, || chmod_nofollow(self, name, mode))
    }

    pub fn sync(&self) -> Result<(), IoError> {
        self.run_operation("sync", ".".as_ref(), || sys::fsync(self))
    }

    /// Waits for an advisory lock, which lasts until this handle closes or its process dies.
    pub fn lock(&self, mode: LockMode) -> Result<(), IoError> {
        let operation = match mode {
            LockMode::Shared => FlockOperation::LockShared,
            LockMode::Exclusive => FlockOperation::LockExclusive,
        };
        self.run_operation("lock", ".".as_ref(), || {
            rustix::io::retry_on_intr(|| sys::flock(self, operation))
        })
    }

    /// Takes the exclusive lock if nobody else holds one of either sort.
    pub fn try_lock(&self) -> Result<bool, IoError> {
        self.run_operation("lock", ".".as_ref(), || {
            match sys::flock(self, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) => Ok(false),
                other => other.map(|()| true),
            }
        })
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

// rustix refuses `AT_SYMLINK_NOFOLLOW` on Linux, where the C library can provide it.
fn chmod_nofollow(dir: &Dir, name: &OsStr, mode: RawMode) -> io::Result<()> {
    let name = CString::new(name.as_bytes())?;
    // SAFETY: the descriptor is open and the name is NUL-terminated for the whole call.
    let status = unsafe {
        libc::fchmodat(dir.fd.as_raw_fd(), name.as_ptr(), mode, libc::AT_SYMLINK_NOFOLLOW)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Finds the folder of each path beneath a root, reusing the last one: sorted paths mostly share it.
pub struct Cursor<'a> {
    root: &'a Dir,
    last: Option<(Vec<u8>, Dir)>,
}

impl<'a> Cursor<'a> {
    pub fn new(root: &'a Dir) -> Self {
        Self { root, last: None }
    }

    /// The folder that holds `path`, and the name inside it.
    pub fn locate<'p>(&mut self, path: &'p [u8]) -> Result<(&Dir, &'p OsStr), IoError> {
        let Some(slash) = memchr::memrchr(b'/', path) else {
            return Ok((self.root, OsStr::from_bytes(path)));
        };
        let (parent, name) = (&path[..slash], OsStr::from_bytes(&path[slash + 1..]));
        let current = match self.last.take() {
            Some(last) if last.0 == parent => last,
            _ => (parent.to_owned(), self.root.descend(OsStr::from_bytes(parent))?),
        };
        Ok((&self.last.insert(current).1, name))
    }
}
