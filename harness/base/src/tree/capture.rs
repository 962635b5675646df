//! Listing and copying an untrusted folder.
//!
//! It may hold FIFOs, symlink loops, sparse terabytes, unreadable folders and names that are not text.
//! Nothing is followed, and the work is bounded.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{File, FileTimes};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dev, Mode, SeekFrom, Stat, Timespec, Timestamps};
use sha2::{Digest, Sha256};

use super::EntryKind;
use super::transfer::for_each_chunk;
use crate::error::Error;
use crate::fs::{Cloner, Dir, FileType, describe};
use crate::progress::Monitor;

const MAX_BYTES: u64 = 16 << 30;
const MAX_ENTRIES: usize = 1_000_000;
const MAX_PATH_BYTES: usize = 96 << 20;
pub const MAX_DEPTH: usize = 300;
/// A file with more than this in holes counts as sparse: only its data is copied and hashed.
const SPARSE_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub kind: EntryKind,
    /// Set only for symlinks, and for files that `Capture::hashes` selects.
    pub digest: Option<[u8; 32]>,
}

/// What a folder holds.
#[derive(Debug, Default)]
pub struct Listing {
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Each path that cannot be copied, with a description such as "a FIFO".
    pub left_out: Vec<(PathBuf, &'static str)>,
    /// The whiteouts and opaque folders of an overlay's upper layer, which hide the lower layer's paths.
    pub masked: Vec<PathBuf>,
    /// The limit that the folder is past. The rest of the listing is then incomplete.
    pub excess: Option<&'static str>,
}

/// One pass over a folder.
pub struct Capture<'a> {
    /// Where to write a copy. Permissions, times and hard links are kept, which build tools depend on.
    pub into: Option<&'a Dir>,
    pub skips: &'a dyn Fn(&Path) -> bool,
    pub hashes: &'a dyn Fn(&Path) -> bool,
    /// Whether the folder is an overlay's upper layer.
    pub is_layer: bool,
    /// Make hard links to the files, where that works, and not copies. Neither tree may then be changed.
    pub links: bool,
}

impl<'a> Capture<'a> {
    /// Lists everything, and neither copies nor hashes.
    pub fn list() -> Self {
        Self { into: None, skips: &|_| false, hashes: &|_| false, is_layer: false, links: false }
    }

    /// Copies everything, and hashes nothing.
    pub fn copy(into: &'a Dir) -> Self {
        Self { into: Some(into), ..Self::list() }
    }

    /// Lists `from`, and copies it if asked. Adds owner read permission wherever that is missing.
    pub fn run(&self, from: &Dir, monitor: &Monitor) -> Result<Listing, Error> {
        let mut pass = Pass {
            capture: self,
            monitor,
            listing: Listing::default(),
            cloner: Cloner::default(),
            size: Size::default(),
            linked: HashMap::new(),
            folders: Vec::new(),
            pending: vec![(PathBuf::new(), 0)],
        };
        let mut is_measured = self.into.is_none();
        while let Some((folder, depth)) = pass.pending.pop() {
            let source = from.descend(&folder)?;
            let copy = self.into.map(|into| into.descend(&folder)).transpose()?;
            if self.is_layer && is_opaque(&source) {
                pass.listing.masked.push(folder.clone());
                copy.iter().try_for_each(make_opaque)?;
            }
            for (name, _) in source.entries()? {
                monitor.check()?;
                let path = folder.join(&name);
                if (self.skips)(&path) {
                    continue;
                }
                let stat = source.stat(&name)?;
                pass.size.add(&path, &stat);
                pass.listing.excess = pass.size.excess();
                // A large tree is measured first, so that one past the limits is not copied in vain.
                if !is_measured && pass.size.is_large() {
                    is_measured = true;
                    pass.listing.excess =
                        Capture { skips: self.skips, ..Capture::list() }.run(from, monitor)?.excess;
                }
                if pass.listing.excess.is_some() {
                    return Ok(pass.listing);
                }
                pass.add(&source, copy.as_ref(), &name, path, depth, &stat)?;
            }
        }
        pass.finish_folders()?;
        Ok(pass.listing)
    }
}

#[derive(Default)]
struct Size {
    bytes: u64,
    entries: usize,
    path_bytes: usize,
}

impl Size {
    fn add(&mut self, path: &Path, stat: &Stat) {
        self.entries += 1;
        self.path_bytes += path.as_os_str().len();
        self.bytes +=
            if is_sparse(stat) { stat.st_blocks as u64 * 512 } else { stat.st_size as u64 };
    }

    fn is_large(&self) -> bool {
        self.bytes > MAX_BYTES / 64 || self.entries > MAX_ENTRIES / 16
    }

    fn excess(&self) -> Option<&'static str> {
        if self.bytes > MAX_BYTES {
            Some("16 GiB")
        } else if self.entries > MAX_ENTRIES || self.path_bytes > MAX_PATH_BYTES {
            Some("a million files")
        } else {
            None
        }
    }
}

/// A capture that is under way.
struct Pass<'a> {
    capture: &'a Capture<'a>,
    monitor: &'a Monitor,
    listing: Listing,
    cloner: Cloner,
    size: Size,
    /// The first path of each copied file that has several, by device and inode. An overlay spans devices.
    linked: HashMap<(Dev, u64), PathBuf>,
    /// The folders that were copied, each after its parent.
    folders: Vec<(PathBuf, Stat)>,
    /// Paths and not handles, so that a deep tree cannot use up the descriptors that other trials need.
    pending: Vec<(PathBuf, usize)>,
}

impl Pass<'_> {
    fn add(
        &mut self,
        source: &Dir,
        copy: Option<&Dir>,
        name: &OsStr,
        path: PathBuf,
        depth: usize,
        stat: &Stat,
    ) -> Result<(), Error> {
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory if depth == MAX_DEPTH => {
                self.listing.left_out.push((path, "a folder too deep to copy"))
            }
            FileType::Directory => {
                if stat.st_mode & 0o500 != 0o500 {
                    source.set_mode(name, stat.st_mode & 0o777 | 0o700)?;
                }
                if let Some(copy) = copy {
                    copy.make_dir(name, 0o700)?;
                    self.folders.push((path.clone(), *stat));
                }
                self.pending.push((path, depth + 1));
            }
            FileType::RegularFile => {
                let hashes = (self.capture.hashes)(&path);
                let is_linked = match copy {
                    Some(copy) if self.capture.links => {
                        rustix::fs::linkat(source, name, copy, name, AtFlags::empty()).is_ok()
                    }
                    Some(copy) if stat.st_nlink > 1 => self.link(copy, name, &path, stat)?,
                    _ => false,
                };
                let into = copy.filter(|_| !is_linked).map(|copy| (copy, &self.cloner));
                let entry = capture_file(source, name, stat, into, hashes, self.monitor)?;
                self.listing.entries.insert(path, entry);
            }
            FileType::Symlink => {
                let target = source.read_link(name)?;
                copy.map(|copy| copy.symlink(name, &target)).transpose()?;
                let digest = Some(Sha256::digest(target.as_bytes()).into());
                self.listing.entries.insert(path, Entry { kind: EntryKind::Symlink, digest });
            }
            FileType::CharacterDevice if self.capture.is_layer => {
                copy.map(|copy| copy.whiteout(name)).transpose()?;
                self.listing.masked.push(path);
            }
            other => self.listing.left_out.push((path, describe(other))),
        }
        Ok(())
    }

    /// Makes a hard link to the copy of the same file, if there is one yet.
    fn link(
        &mut self,
        folder: &Dir,
        name: &OsStr,
        path: &Path,
        stat: &Stat,
    ) -> Result<bool, Error> {
        let first =
            self.linked.entry((stat.st_dev, stat.st_ino)).or_insert_with(|| path.to_owned());
        let (Some(into), Some(parent), Some(first_name)) =
            (self.capture.into.filter(|_| first != path), first.parent(), first.file_name())
        else {
            return Ok(false);
        };
        let parent = into.descend(parent)?;
        folder.run_operation("link", name, || {
            rustix::fs::linkat(&parent, first_name, folder, name, AtFlags::empty())
        })?;
        Ok(true)
    }

    /// A folder gets its mode and time last, because filling it needs write permission and changes its time.
    fn finish_folders(&self) -> Result<(), Error> {
        let Some(into) = self.capture.into else { return Ok(()) };
        for (path, stat) in self.folders.iter().rev() {
            let folder = into.descend(path)?;
            let modified =
                Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ };
            folder.run_operation("copy", ".".as_ref(), || {
                rustix::fs::futimens(
                    &folder,
                    &Timestamps { last_access: modified, last_modification: modified },
                )?;
                rustix::fs::fchmod(&folder, Mode::from_raw_mode(stat.st_mode & 0o3777 | 0o500))
            })?;
        }
        Ok(())
    }
}

fn is_sparse(stat: &Stat) -> bool {
    stat.st_size as u64 > stat.st_blocks as u64 * 512 + SPARSE_BYTES
}

const OPAQUE_ATTRIBUTE: &str = "user.overlay.opaque";

fn make_opaque(folder: &Dir) -> Result<(), crate::fs::IoError> {
    folder.run_operation("copy", ".".as_ref(), || {
        rustix::fs::fsetxattr(folder, OPAQUE_ATTRIBUTE, b"y", rustix::fs::XattrFlags::empty())
    })
}

fn is_opaque(folder: &Dir) -> bool {
    let mut value = [0];
    rustix::fs::fgetxattr(folder, OPAQUE_ATTRIBUTE, &mut value).is_ok() && value == *b"y"
}

fn capture_file(
    folder: &Dir,
    name: &OsStr,
    stat: &Stat,
    into: Option<(&Dir, &Cloner)>,
    hashes: bool,
    monitor: &Monitor,
) -> Result<Entry, Error> {
    let kind = if stat.st_mode & 0o100 == 0 { EntryKind::File } else { EntryKind::Executable };
    let mode = stat.st_mode & 0o777 | 0o400;
    if stat.st_mode & 0o400 == 0 {
        folder.set_mode(name, mode)?;
    }
    if into.is_none() && !hashes {
        return Ok(Entry { kind, digest: None });
    }
    let (mut source, size) = (folder.open_file(name)?.0, stat.st_size as u64);
    let clone = into
        .map(|(into, cloner)| cloner.clone_into(&source, size, into, name))
        .transpose()?
        .flatten();
    let mut copy = into
        .filter(|_| clone.is_none())
        .map(|(into, _)| into.create_file(name, 0o600))
        .transpose()?;
    let mut hasher = hashes.then(|| FileHasher::new(stat));
    let transferred = into.map_or(folder, |(into, _)| into).run_operation("copy", name, || {
        let mut offset = if copy.is_some() || hashes { 0 } else { size };
        while let Some((start, end)) = next_data(&mut source, offset, stat)? {
            if let Some(copy) = copy.as_mut().filter(|_| start > 0) {
                copy.seek(io::SeekFrom::Start(start))?;
            }
            let mut position = start;
            let consume = |chunk: &[u8]| {
                monitor.check().map_err(io::Error::other)?;
                hasher.iter_mut().for_each(|hasher| hasher.add(position, chunk));
                position += chunk.len() as u64;
                copy.iter_mut().try_for_each(|copy| copy.write_all(chunk))
            };
            for_each_chunk((&source).take(end - start), |error| error, consume)?;
            offset = end;
        }
        copy.iter().filter(|_| offset < size).try_for_each(|copy| copy.set_len(size))?;
        let Some(copy) = copy.as_ref().or(clone.as_ref()) else { return io::Result::Ok(()) };
        rustix::fs::fchmod(copy, Mode::from_raw_mode(mode))?;
        // A time in the future would make a build product look newer than the hidden tests.
        let (modified, now) = (source.metadata()?.modified()?, SystemTime::now());
        let modified = if modified > now { now - Duration::from_secs(1) } else { modified };
        copy.set_times(FileTimes::new().set_modified(modified))
    });
    monitor.check()?;
    transferred?;
    Ok(Entry { kind, digest: hasher.map(|hasher| hasher.sha256.finalize().into()) })
}

/// A sparse file may hold a terabyte of zeros, so its digest covers its size and where its other bytes are. That does not
/// depend on which of the zeros are holes, in which a copy may differ.
struct FileHasher {
    sha256: Sha256,
    /// For a sparse file, the position after the last byte that was hashed.
    sparse_end: Option<u64>,
}

impl FileHasher {
    fn new(stat: &Stat) -> Self {
        if !is_sparse(stat) {
            return Self { sha256: Sha256::new(), sparse_end: None };
        }
        Self { sha256: Sha256::new_with_prefix(stat.st_size.to_le_bytes()), sparse_end: Some(0) }
    }

    fn add(&mut self, mut position: u64, chunk: &[u8]) {
        let Some(end) = &mut self.sparse_end else {
            self.sha256.update(chunk);
            return;
        };
        for bytes in chunk.split(|byte| *byte == 0) {
            if !bytes.is_empty() {
                if position != *end {
                    self.sha256.update([0]);
                    self.sha256.update(position.to_le_bytes());
                }
                self.sha256.update(bytes);
                *end = position + bytes.len() as u64;
            }
            position += bytes.len() as u64 + 1;
        }
    }
}

/// The next stretch of a file that is not a hole, with the file positioned at its start.
fn next_data(file: &mut File, offset: u64, stat: &Stat) -> io::Result<Option<(u64, u64)>> {
    let size = stat.st_size as u64;
    if offset >= size || !is_sparse(stat) {
        return Ok((offset < size).then_some((0, size)));
    }
    let start = match rustix::fs::seek(&*file, SeekFrom::Data(offset)) {
        Err(rustix::io::Errno::NXIO) => return Ok(None),
        start => start?,
    };
    let end = rustix::fs::seek(&*file, SeekFrom::Hole(start))?;
    file.seek(io::SeekFrom::Start(start))?;
    Ok(Some((start, end)))
}
