//! sftp's operations. They are plain file operations, because the sandbox around the server confines them.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, OpenOptions, Permissions, ReadDir};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use russh_sftp::protocol::{
    self, Attrs, Data, FileAttributes, Handle, Name, OpenFlags, Status, StatusCode,
};
use russh_sftp::server::{Handler, StatusReply};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

/// Clients take packets of up to 256 KiB.
const MAX_READ_BYTES: u32 = 255 << 10;
const NAMES_PER_REPLY: usize = 100;

/// OpenSSH sends a symlink's two paths in the wrong order, and most clients copy it.
#[derive(Clone, Copy)]
pub(super) enum SymlinkOrder {
    TargetFirst,
    LinkFirst,
}

impl SymlinkOrder {
    pub fn of_client(identification: &[u8]) -> Self {
        if identification.starts_with(b"SSH-2.0-AsyncSSH") {
            Self::LinkFirst
        } else {
            Self::TargetFirst
        }
    }
}

pub(super) struct Files {
    symlink_order: SymlinkOrder,
    files: HashMap<String, File>,
    folders: HashMap<String, ReadDir>,
    handles_made: u64,
}

pub(super) struct Refusal(StatusReply);

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        let code = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => StatusCode::NoSuchFile,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                StatusCode::PermissionDenied
            }
            _ => StatusCode::Failure,
        };
        Self(code.with_message(error.to_string()))
    }
}

impl From<Refusal> for StatusReply {
    fn from(refusal: Refusal) -> Self {
        refusal.0
    }
}

impl Files {
    pub fn new(symlink_order: SymlinkOrder) -> Self {
        Self { symlink_order, files: HashMap::new(), folders: HashMap::new(), handles_made: 0 }
    }

    fn new_handle(&mut self) -> String {
        self.handles_made += 1;
        self.handles_made.to_string()
    }

    fn file(&self, handle: &str) -> io::Result<&File> {
        self.files.get(handle).ok_or_else(unknown_handle)
    }
}

impl Handler for Files {
    type Error = Refusal;

    fn unimplemented(&self) -> Refusal {
        Refusal(StatusCode::OpUnsupported.into())
    }

    async fn open(
        &mut self,
        id: u32,
        path: String,
        flags: OpenFlags,
        wanted: FileAttributes,
    ) -> Result<Handle, Refusal> {
        // Without O_NONBLOCK, opening a FIFO would stall every client.
        let file = OpenOptions::from(flags)
            .custom_flags(libc::O_NONBLOCK)
            .mode(wanted.permissions.unwrap_or(0o666))
            .open(path)?;
        let handle = self.new_handle();
        self.files.insert(handle.clone(), file);
        Ok(Handle { id, handle })
    }

    async fn close(&mut self, id: u32, handle: String) -> Result<Status, Refusal> {
        let was_open =
            self.files.remove(&handle).is_some() || self.folders.remove(&handle).is_some();
        status(id, if was_open { Ok(()) } else { Err(unknown_handle()) })
    }

    async fn read(
        &mut self,
        id: u32,
        handle: String,
        offset: u64,
        length: u32,
    ) -> Result<Data, Refusal> {
        let mut data = vec![0; length.min(MAX_READ_BYTES) as usize];
        let length = self.file(&handle)?.read_at(&mut data, offset)?;
        data.truncate(length);
        if data.is_empty() { Err(Refusal(StatusCode::Eof.into())) } else { Ok(Data { id, data }) }
    }

    async fn write(
        &mut self,
        id: u32,
        handle: String,
        offset: u64,
        data: Vec<u8>,
    ) -> Result<Status, Refusal> {
        status(id, self.file(&handle)?.write_all_at(&data, offset))
    }

    async fn stat(&mut self, id: u32, path: String) -> Result<Attrs, Refusal> {
        Ok(Attrs { id, attrs: attributes(&fs::metadata(path)?) })
    }

    async fn lstat(&mut self, id: u32, path: String) -> Result<Attrs, Refusal> {
        Ok(Attrs { id, attrs: attributes(&fs::symlink_metadata(path)?) })
    }

    async fn fstat(&mut self, id: u32, handle: String) -> Result<Attrs, Refusal> {
        Ok(Attrs { id, attrs: attributes(&self.file(&handle)?.metadata()?) })
    }

    async fn setstat(
        &mut self,
        id: u32,
        path: String,
        wanted: FileAttributes,
    ) -> Result<Status, Refusal> {
        if let Some(size) = wanted.size {
            File::options()
                .write(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(&path)?
                .set_len(size)?;
        }
        if let Some(mode) = wanted.permissions {
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
        }
        let dated = times(&wanted)
            .map_or(Ok(()), |times| rustix::fs::utimensat(CWD, &path, &times, AtFlags::empty()));
        status(id, dated.map_err(Into::into))
    }

    async fn fsetstat(
        &mut self,
        id: u32,
        handle: String,
        wanted: FileAttributes,
    ) -> Result<Status, Refusal> {
        let file = self.file(&handle)?;
        wanted.size.map(|size| file.set_len(size)).transpose()?;
        if let Some(mode) = wanted.permissions {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        status(id, times(&wanted).map_or(Ok(()), |times| Ok(rustix::fs::futimens(file, &times)?)))
    }

    async fn opendir(&mut self, id: u32, path: String) -> Result<Handle, Refusal> {
        let (entries, handle) = (fs::read_dir(path)?, self.new_handle());
        self.folders.insert(handle.clone(), entries);
        Ok(Handle { id, handle })
    }

    async fn readdir(&mut self, id: u32, handle: String) -> Result<Name, Refusal> {
        let entries = self.folders.get_mut(&handle).ok_or_else(unknown_handle)?.flatten();
        let describe = |entry: fs::DirEntry| {
            Some(protocol::File::new(
                entry.file_name().to_string_lossy(),
                attributes(&entry.metadata().ok()?),
            ))
        };
        let files: Vec<_> = entries.filter_map(describe).take(NAMES_PER_REPLY).collect();
        if files.is_empty() { Err(Refusal(StatusCode::Eof.into())) } else { Ok(Name { id, files }) }
    }

    async fn remove(&mut self, id: u32, path: String) -> Result<Status, Refusal> {
        status(id, fs::remove_file(path))
    }

    async fn mkdir(
        &mut self,
        id: u32,
        path: String,
        wanted: FileAttributes,
    ) -> Result<Status, Refusal> {
        status(id, fs::DirBuilder::new().mode(wanted.permissions.unwrap_or(0o777)).create(path))
    }

    async fn rmdir(&mut self, id: u32, path: String) -> Result<Status, Refusal> {
        status(id, fs::remove_dir(path))
    }

    async fn rename(&mut self, id: u32, from: String, to: String) -> Result<Status, Refusal> {
        status(id, fs::rename(from, to))
    }

    /// As with OpenSSH, the last name need not exist: clients ask for it before they create it.
    async fn realpath(&mut self, id: u32, path: String) -> Result<Name, Refusal> {
        let path = Path::new(".").join(path);
        let real = path.canonicalize().or_else(|error| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => Ok(parent.canonicalize()?.join(name)),
            _ => Err(error),
        });
        Ok(name(id, real?))
    }

    async fn readlink(&mut self, id: u32, path: String) -> Result<Name, Refusal> {
        Ok(name(id, fs::read_link(path)?))
    }

    async fn symlink(&mut self, id: u32, first: String, second: String) -> Result<Status, Refusal> {
        let (target, link) = match self.symlink_order {
            SymlinkOrder::TargetFirst => (first, second),
            SymlinkOrder::LinkFirst => (second, first),
        };
        status(id, std::os::unix::fs::symlink(target, link))
    }
}

fn unknown_handle() -> io::Error {
    io::Error::other("no such handle")
}

fn status(id: u32, result: io::Result<()>) -> Result<Status, Refusal> {
    result?;
    Ok(Status {
        id,
        status_code: StatusCode::Ok,
        error_message: String::new(),
        language_tag: String::new(),
    })
}

fn name(id: u32, path: PathBuf) -> Name {
    Name { id, files: vec![protocol::File::dummy(path.to_string_lossy())] }
}

/// The crate's own conversion marks every entry as a folder or a regular file.
fn attributes(metadata: &Metadata) -> FileAttributes {
    FileAttributes { permissions: Some(metadata.mode()), ..metadata.into() }
}

fn times(wanted: &FileAttributes) -> Option<Timestamps> {
    let time = |seconds: u32| Timespec { tv_sec: seconds.into(), tv_nsec: 0 };
    Some(Timestamps { last_access: time(wanted.atime?), last_modification: time(wanted.mtime?) })
}
