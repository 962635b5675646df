//! Reading a layout's content once: hashing it and, when asked, writing the same bytes to a copy.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;

use rayon::prelude::*;
use rustix::fs::{Mode, RawMode};
use sha2::{Digest, Sha256};

use super::{Content, EntryKind, Fingerprint, Item, Layout, Tree};
use crate::error::Error;
use crate::fs::{Cloner, Cursor, Dir, IoError};
use crate::path::WorkspacePath;
use crate::progress::Monitor;

/// Small enough to stay in the processor's cache between the read, the hash and the write.
const BUFFER_BYTES: usize = 256 << 10;
/// The most files that one worker takes at a time, so that a run of large ones is shared out.
const BATCH_FILES: usize = 256;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]);
}

/// Reads `source` to its end, and hands each chunk to `consume`.
pub(super) fn for_each_chunk<E>(
    mut source: impl Read,
    read_failed: impl Fn(io::Error) -> E,
    mut consume: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    BUFFER.with_borrow_mut(|buffer| {
        loop {
            match source.read(buffer) {
                Ok(0) => return Ok(()),
                Ok(length) => consume(&buffer[..length])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(read_failed(error)),
            }
        }
    })
}

/// A private folder to copy into.
pub struct Destination<'a> {
    dir: &'a Dir,
    durable: bool,
    /// Whether the umask would spoil modes 644 and 755. It rarely does, which saves a call per file.
    must_set_modes: bool,
    cloner: Cloner,
}

impl<'a> Destination<'a> {
    /// With `durable`, every file and folder is on disk before the copy returns.
    pub fn new(dir: &'a Dir, durable: bool) -> Result<Self, IoError> {
        // Reading the umask means changing it for every thread, so infer it from a new file's mode.
        let probe = format!(".umask-{}", crate::fs::random_hex(12));
        dir.create_file(&probe, 0o755)?;
        let must_set_modes = dir.stat(&probe)?.st_mode & 0o777 != 0o755;
        dir.remove_file(&probe)?;
        Ok(Self { dir, durable, must_set_modes, cloner: Cloner::default() })
    }
}

type Entry = (WorkspacePath, Fingerprint);

impl Layout {
    /// Hashes the content without writing anything.
    pub fn digest(&self, sources: &Dir, monitor: &Monitor) -> Result<Tree, Error> {
        self.transfer(sources, None, monitor)
    }

    /// Copies the content, and returns the tree of the very bytes that were written.
    pub fn copy(
        &self,
        sources: &Dir,
        destination: &Destination<'_>,
        monitor: &Monitor,
    ) -> Result<Tree, Error> {
        let levels = self.folders_by_depth();
        for level in &levels {
            level.par_iter().try_for_each_init(
                || Cursor::new(destination.dir),
                |cursor, folder| {
                    monitor.check()?;
                    let (parent, name) = cursor.locate(folder.as_bytes())?;
                    parent.make_dir(name, 0o755).map(drop).map_err(Error::from)
                },
            )?;
        }
        let tree = self.transfer(sources, Some(destination), monitor)?;
        if destination.durable {
            levels
                .par_iter()
                .flatten()
                .try_for_each(|folder| destination.dir.descend(folder)?.sync())?;
            destination.dir.sync()?;
        }
        Ok(tree)
    }

    fn transfer(
        &self,
        sources: &Dir,
        destination: Option<&Destination<'_>>,
        monitor: &Monitor,
    ) -> Result<Tree, Error> {
        let writer = || Writer { output: destination.map(|d| (d, Cursor::new(d.dir))), monitor };
        let mut entries: Vec<Entry> = self
            .items
            .par_iter()
            .with_max_len((self.items.len() / 64).clamp(1, BATCH_FILES))
            .map_init(
                || (Cursor::new(sources), writer()),
                |(cursor, writer), item| transfer_local(item, cursor, writer).transpose(),
            )
            .flatten_iter()
            .collect::<Result<_, _>>()?;
        for (index, source) in self.repositories.iter().enumerate() {
            let (mut blobs, mut writer) = (source.blobs()?, writer());
            for item in &self.items {
                if let Content::Blob { repository, object, executable } = &item.content
                    && *repository == index
                {
                    entries.push(blobs.read(object, |blob| {
                        let failed =
                            |cause| IoError::new("read", format!("git object {object}"), cause);
                        let size = blob.limit();
                        writer.file(&item.path, *executable, blob, size, failed)
                    })?);
                }
            }
        }
        Ok(Tree::new(entries))
    }
}

fn transfer_local(
    item: &Item,
    sources: &mut Cursor<'_>,
    writer: &mut Writer<'_>,
) -> Result<Option<Entry>, Error> {
    match &item.content {
        Content::Folder | Content::Blob { .. } => Ok(None),
        Content::Symlink(target) => writer.symlink(&item.path, target).map(Some),
        Content::Text { text, executable } => {
            let failed = |cause| IoError::new("read", item.path.as_str(), cause);
            writer
                .file(&item.path, *executable, text.as_bytes(), text.len() as u64, failed)
                .map(Some)
        }
        Content::File(source) => {
            let (folder, name) = sources.locate(source.as_os_str().as_bytes())?;
            let (file, stat) = folder.open_file(name)?;
            let failed = |cause| IoError::new("read", folder.path().join(name), cause);
            let executable = stat.st_mode & 0o100 != 0;
            if let Some(entry) =
                writer.cloned(&item.path, executable, &file, stat.st_size as u64)?
            {
                return Ok(Some(entry));
            }
            writer.file(&item.path, executable, file, stat.st_size as u64, failed).map(Some)
        }
    }
}

fn mode_of(executable: bool) -> RawMode {
    if executable { 0o755 } else { 0o644 }
}

/// A copy that is being written, with its location for error messages.
struct OutputFile<'a> {
    file: File,
    folder: &'a Dir,
    name: &'a OsStr,
    durable: bool,
}

struct Writer<'a> {
    output: Option<(&'a Destination<'a>, Cursor<'a>)>,
    monitor: &'a Monitor,
}

impl Writer<'_> {
    fn symlink(&mut self, path: &WorkspacePath, target: &str) -> Result<Entry, Error> {
        if let Some((_, cursor)) = &mut self.output {
            let (folder, name) = cursor.locate(path.as_str().as_bytes())?;
            folder.symlink(name, OsStr::new(target))?;
        }
        self.monitor.advance(1, 0);
        let digest = Sha256::digest(target).into();
        Ok((path.clone(), Fingerprint { kind: EntryKind::Symlink, digest }))
    }

    /// Clones a file if it can, and then hashes the clone, which no later write to the source can reach.
    fn cloned(
        &mut self,
        path: &WorkspacePath,
        executable: bool,
        source: &File,
        size: u64,
    ) -> Result<Option<Entry>, Error> {
        let Some((destination, cursor)) = &mut self.output else { return Ok(None) };
        let (folder, name) = cursor.locate(path.as_str().as_bytes())?;
        let Some(clone) = destination.cloner.clone_into(source, size, folder, name)? else {
            return Ok(None);
        };
        let size = folder.run_operation("write", name, || {
            rustix::fs::fchmod(&clone, Mode::from_raw_mode(mode_of(executable)))?;
            if destination.durable {
                clone.sync_all()?;
            }
            clone.metadata().map(|metadata| metadata.len())
        })?;
        let failed = |cause| IoError::new("read", folder.path().join(name), cause);
        Writer { output: None, monitor: self.monitor }
            .file(path, executable, clone, size, failed)
            .map(Some)
    }

    /// Takes at most `size` bytes, so a source that keeps growing cannot fill the disk.
    fn file(
        &mut self,
        path: &WorkspacePath,
        executable: bool,
        source: impl Read,
        size: u64,
        read_failed: impl Fn(io::Error) -> IoError,
    ) -> Result<Entry, Error> {
        let kind = if executable { EntryKind::Executable } else { EntryKind::File };
        let mode = mode_of(executable);
        let mut copy: Option<OutputFile<'_>> = None;
        if let Some((destination, cursor)) = &mut self.output {
            let (folder, name) = cursor.locate(path.as_str().as_bytes())?;
            let file = folder.create_file(name, mode)?;
            if destination.must_set_modes {
                let set_mode = || rustix::fs::fchmod(&file, Mode::from_raw_mode(mode));
                folder.run_operation("set the mode of", name, set_mode)?;
            }
            copy = Some(OutputFile { file, folder, name, durable: destination.durable });
        }

        let mut hasher = Sha256::new();
        let consume = |chunk: &[u8]| -> Result<(), Error> {
            hasher.update(chunk);
            if let Some(OutputFile { file, folder, name, .. }) = &mut copy {
                folder.run_operation("write", name, || file.write_all(chunk))?;
            }
            self.monitor.advance(0, chunk.len() as u64);
            Ok(self.monitor.check()?)
        };
        self.monitor.check()?;
        for_each_chunk(source.take(size), |cause| read_failed(cause).into(), consume)?;
        if let Some(OutputFile { file, folder, name, durable: true }) = copy {
            folder.run_operation("sync", name, || file.sync_all())?;
        }
        self.monitor.advance(1, 0);
        Ok((path.clone(), Fingerprint { kind, digest: hasher.finalize().into() }))
    }
}
