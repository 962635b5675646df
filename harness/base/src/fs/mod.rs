//! File-system primitives: folder handles, atomic writes and bounded reads.

mod atomic;
mod clone;
mod dir;
#[cfg(any(test, feature = "testkit"))]
pub mod fault;
pub mod id_range;
mod new_folder;
mod private;
mod remove;
pub mod stored;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use atomic::write_atomic;
pub(crate) use clone::Cloner;
pub use dir::{Cursor, Dir, LockMode};
pub use new_folder::NewFolder;
pub use private::PrivateFolder;
pub use rustix::fs::FileType;
pub use stored::StoredError;

use crate::error::{Failure, Kind};
use crate::text::printable;

/// A failed operation, with the path that it failed on.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}{}", printable(&path.to_string_lossy()), remedy(cause))]
pub struct IoError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl IoError {
    /// `action` completes "cannot ...", as in `read` or `create`.
    pub fn new(
        action: &'static str,
        path: impl Into<PathBuf>,
        cause: impl Into<io::Error>,
    ) -> Self {
        Self { action, path: path.into(), cause: cause.into() }
    }

    /// What the operating system said.
    pub fn cause(&self) -> &io::Error {
        &self.cause
    }

    pub fn is(&self, errno: rustix::io::Errno) -> bool {
        self.cause.raw_os_error() == Some(errno.raw_os_error())
    }

    pub fn is_too_large(&self) -> bool {
        self.cause.kind() == io::ErrorKind::FileTooLarge
    }

    pub fn is_missing(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}

impl Failure for IoError {
    fn kind(&self) -> Kind {
        Kind::Io
    }
}

pub fn remedy(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::ENOSPC | libc::EDQUOT) => "; free some space (`testbay clean` removes old runs)",
        Some(libc::EACCES | libc::EPERM) => "; check its owner and permissions",
        Some(libc::EROFS) => "; choose a writable place",
        Some(libc::EMFILE | libc::ENFILE) => "; raise `ulimit -n` or lower `-j`",
        Some(libc::EAGAIN) => "; raise `ulimit -u` or lower `-j`",
        _ => "",
    }
}

/// Attaches the action and the path to a failed operation.
pub trait Context<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T, IoError>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: &'static str, path: &Path) -> Result<T, IoError> {
        self.map_err(|cause| IoError::new(action, path, cause))
    }
}

/// Turns "no such file" into `None`.
pub fn optional<T>(result: Result<T, IoError>) -> Result<Option<T>, IoError> {
    match result {
        Err(error) if error.is_missing() => Ok(None),
        other => other.map(Some),
    }
}

/// Reads a regular file of at most `limit` bytes. A FIFO or a device is refused, not waited for.
pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>, IoError> {
    let read = || {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        read_up_to(file, metadata.len(), limit)
    };
    read().context("read", path)
}

pub(crate) fn read_up_to(file: impl Read, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve_exact(size as usize + 1);
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        let message = format!("it is larger than the limit of {}", bytesize::ByteSize(limit));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message.replace(".0 ", " ")));
    }
    Ok(bytes)
}

/// `digits` hexadecimal digits that another process cannot guess.
pub fn random_hex(digits: usize) -> String {
    let mut bytes = vec![0; digits.div_ceil(2)];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    let mut hex = hex::encode(bytes);
    hex.truncate(digits);
    hex
}

/// The words for a file type in a message.
pub fn describe(file_type: FileType) -> &'static str {
    match file_type {
        FileType::RegularFile => "a file",
        FileType::Directory => "a folder",
        FileType::Symlink => "a symlink",
        FileType::Fifo => "a FIFO",
        FileType::Socket => "a socket",
        FileType::CharacterDevice | FileType::BlockDevice => "a device",
        FileType::Unknown => "of an unknown type",
    }
}
