//! Applying an image's layers to a folder. A layer is untrusted, and can write nothing outside that folder.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Mode};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use sha2::{Digest, Sha256};
use tar::{Archive, Entry, EntryType};
use testbay_base::fs::{Dir, FileType};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::Checksum;

use super::layout::damaged;
use super::owners::Owners;
use super::{ImageError, resolve_in_root};
use crate::account::give;
use crate::paths::shown;

const MAX_BYTES: u64 = 64 << 30;
const MAX_ENTRIES: usize = 2_000_000;
const MAX_PATH_BYTES: usize = 2048;
const MAX_DEPTH: usize = 128;
/// The `tar` crate reads a long name or an extended header into memory whole.
const MAX_HEADER_BYTES: u64 = 4 << 20;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &str = ".wh..wh..opq";

pub(super) struct Unpacker<'a> {
    root: &'a Dir,
    /// Who gets the files, if not the caller.
    owner: Option<u32>,
    monitor: &'a Monitor,
    bytes: u64,
    entries: usize,
    /// What the current layer wrote, and the folders above that. Its own whiteouts do not remove these.
    written: HashSet<PathBuf>,
    owners: Owners,
}

/// Hashes what it reads, and fails once it has read more than it is allowed.
struct Metered<'a, R> {
    inner: R,
    hasher: Sha256,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| {
            io::Error::other("a header or its padding is past the limit of 4 MiB")
        })?);
        Ok(length)
    }
}

impl<'a, R: Read> Metered<'a, R> {
    fn new(inner: R, allowance: &'a Cell<u64>) -> Self {
        Self { inner, hasher: Sha256::new(), allowance }
    }

    fn finish(mut self) -> io::Result<Checksum> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(Checksum::from_hasher(self.hasher))
    }
}

impl<'a> Unpacker<'a> {
    pub fn new(root: &'a Dir, owner: Option<u32>, monitor: &'a Monitor) -> Self {
        Self {
            root,
            owner,
            monitor,
            bytes: 0,
            entries: 0,
            written: HashSet::new(),
            owners: Owners::default(),
        }
    }

    /// The owners that the layers gave to the files that are left.
    pub fn into_owners(mut self) -> Owners {
        let is_left = |path: &Path| {
            let parent = self.root.descend(path.parent()?.strip_prefix("/").ok()?).ok()?;
            parent.file_type(path.file_name()?).ok()?
        };
        self.owners.0.retain(|path, _| is_left(path).is_some());
        self.owners
    }

    /// Applies the layer in the file `blob`. It must have this digest, and `diff_id` without its compression.
    pub fn apply(
        &mut self,
        blob: &Path,
        digest: Checksum,
        diff_id: Checksum,
    ) -> Result<(), ImageError> {
        let unreadable = |error: io::Error| {
            ImageError::Invalid(
                printable(&format!("its layer {} cannot be read: {error}", blob.display()))
                    .into_owned(),
            )
        };
        let allowance = Cell::new(MAX_BYTES);
        let stored = Metered::new(File::open(blob).map_err(unreadable)?, &allowance);
        if stored.finish().map_err(unreadable)? != digest {
            return Err(damaged(blob));
        }
        self.written.clear();
        allowance.set(MAX_HEADER_BYTES);
        let plain = decompressed(blob).map_err(unreadable)?;
        let mut archive = Archive::new(Metered::new(plain, &allowance));
        for entry in archive.entries().map_err(unreadable)? {
            self.monitor.check()?;
            let mut entry = entry.map_err(unreadable)?;
            (self.bytes, self.entries) =
                (self.bytes.saturating_add(entry.size()), self.entries + 1);
            if self.bytes > MAX_BYTES || self.entries > MAX_ENTRIES {
                return Err(ImageError::Invalid(
                    "it is past the limit of 64 GiB or two million files; make it smaller"
                        .to_owned(),
                ));
            }
            allowance.set(entry.size() + MAX_HEADER_BYTES);
            self.add(&mut entry)?;
            io::copy(&mut entry, &mut io::sink()).map_err(unreadable)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        if archive.into_inner().finish().map_err(unreadable)? != diff_id {
            return Err(damaged(blob));
        }
        Ok(())
    }

    fn add(&mut self, entry: &mut Entry<'_, impl Read>) -> Result<(), ImageError> {
        let written_path = PathBuf::from(OsStr::from_bytes(&entry.path_bytes()));
        let Some((folder, name)) = self.locate(&written_path)? else { return Ok(()) };
        let (parent, path) = (self.open_folder(&folder)?, folder.join(name));
        if name == OPAQUE {
            return self.remove_lower_inside(&parent, &folder);
        } else if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT) {
            if matches!(hidden, b"" | b"." | b"..") {
                return Err(hostile(&written_path, "removes no file"));
            }
            return self.remove_lower(&parent, &folder.join(OsStr::from_bytes(hidden)));
        }
        let header = entry.header();
        // Set-id bits are dropped. The owner always gets access, so that testbay can delete the image later.
        let (kind, mode) = (header.entry_type(), header.mode().unwrap_or(0o644) & 0o1777);
        let (uid, gid) = (header.uid().unwrap_or(0), header.gid().unwrap_or(0));
        let modified = SystemTime::UNIX_EPOCH
            + Duration::from_secs(header.mtime().unwrap_or(0).min(u32::MAX.into()));
        if kind == EntryType::XGlobalHeader {
            return Ok(());
        } else if !kind.is_dir() || parent.file_type(name)? != Some(FileType::Directory) {
            parent.remove_all(name)?;
        }
        let target = PathBuf::from(OsStr::from_bytes(&entry.link_name_bytes().unwrap_or_default()));
        match kind {
            EntryType::Directory => {
                parent.make_dir(name, 0o700)?;
                parent.set_mode(name, (mode | 0o700) as _)?;
            }
            EntryType::Symlink => parent.symlink(name, target.as_os_str())?,
            EntryType::Link => {
                let missing = || hostile(&written_path, "is a hard link to nothing in the image");
                let (folder, original) = self.locate(&target)?.ok_or_else(missing)?;
                let folder = self.root.descend(folder).map_err(|_| missing())?;
                rustix::fs::linkat(&folder, original, &parent, name, AtFlags::empty())
                    .map_err(|_| missing())?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = parent.create_file(name, 0o600)?;
                parent.run_operation("unpack", name, || {
                    io::copy(entry, &mut file)?;
                    rustix::fs::fchmod(&file, Mode::from_raw_mode((mode | 0o400) as _))?;
                    // Python's compiled files are valid only with their sources' times.
                    file.set_modified(modified)
                })?;
            }
            // Devices and FIFOs. The sandbox has a /dev of its own.
            _ => return Ok(()),
        }
        self.owners.set(&path, uid, gid);
        self.written.extend(path.ancestors().map(Path::to_owned));
        self.give_away(&parent, name)
    }

    /// The real folder of a path, from the root, and its last name. `None` for the root itself.
    fn locate<'p>(&self, path: &'p Path) -> Result<Option<(PathBuf, &'p OsStr)>, ImageError> {
        if path.iter().any(|name| name == "..") {
            return Err(hostile(path, "leads out of the image"));
        }
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(None) };
        let folder = resolve_in_root(self.root.path(), parent)
            .ok_or_else(|| hostile(path, "is behind a loop of symlinks"))?;
        if folder.as_os_str().len() > MAX_PATH_BYTES || folder.iter().count() > MAX_DEPTH {
            return Err(hostile(path, "is past the limit of 128 folders or 2,048 bytes"));
        }
        Ok(Some((folder, name)))
    }

    /// A layer need not list the folders of its files.
    fn open_folder(&self, folder: &Path) -> Result<Dir, ImageError> {
        folder.iter().try_fold(self.root.child(".")?, |parent, name| {
            if let Ok(child) = parent.child(name) {
                return Ok(child);
            }
            let child = parent.force_folder(name.as_ref())?;
            self.give_away(&parent, name).map(|()| child)
        })
    }

    /// Removes what earlier layers put at or beneath `path`, which is in `parent`.
    fn remove_lower(&self, parent: &Dir, path: &Path) -> Result<(), ImageError> {
        let name = path.file_name().unwrap_or_default();
        if !self.written.contains(path) {
            return Ok(parent.remove_all(name)?);
        }
        let Ok(folder) = parent.child(name) else { return Ok(()) };
        self.remove_lower_inside(&folder, path)
    }

    fn remove_lower_inside(&self, folder: &Dir, path: &Path) -> Result<(), ImageError> {
        let entries = folder.entries()?;
        entries.iter().try_for_each(|(name, _)| self.remove_lower(folder, &path.join(name)))
    }

    pub fn give_away(&self, parent: &Dir, name: &OsStr) -> Result<(), ImageError> {
        Ok(self.owner.map_or(Ok(()), |owner| give(parent, name, owner))?)
    }
}

fn hostile(path: &Path, problem: &str) -> ImageError {
    ImageError::Invalid(format!(
        "`{:.200}` in one of its layers {problem}; build the image again",
        shown(path)
    ))
}

/// Engines label their layers' compression wrongly at times, so the first bytes decide.
fn decompressed(blob: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(blob)?);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => {
            Box::new(BufReader::with_capacity(1 << 16, flate2::bufread::MultiGzDecoder::new(file)))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(ZstdFrames { source: file, decoder: FrameDecoder::new() })
        }
        _ => Box::new(file),
    })
}

/// Decodes every frame. A `zstd:chunked` layer has one for each file, and skippable ones for its index.
struct ZstdFrames<R> {
    source: R,
    decoder: FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { source, decoder } = self;
        while decoder.can_collect() == 0 {
            if !decoder.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                decoder.decode_blocks(&mut *source, one_block).map_err(io::Error::other)?;
            } else if source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                match decoder.reset(&mut *source) {
                    Err(FrameDecoderError::ReadFrameHeaderError(
                        ReadFrameHeaderError::SkipFrame { length, .. },
                    )) => {
                        io::copy(&mut source.by_ref().take(length.into()), &mut io::sink())?;
                    }
                    result => result.map_err(io::Error::other)?,
                }
            }
        }
        decoder.read(buffer)
    }
}

#[test]
fn every_frame_of_a_zstd_layer_is_read() {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    let frame = |text: &str| compress_to_vec(text.as_bytes(), CompressionLevel::Fastest);
    let skippable = || vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7];
    let blob = tempfile::NamedTempFile::new().unwrap();
    let frames = [skippable(), frame("one "), skippable(), frame("two"), skippable()];
    std::fs::write(blob.path(), frames.concat()).unwrap();

    assert_eq!(io::read_to_string(decompressed(blob.path()).unwrap()).unwrap(), "one two");
}
