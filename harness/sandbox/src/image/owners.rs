//! Which files belong to a user or group other than root.
//!
//! On disk testbay keeps files as the user's own, so that they can be read, copied and deleted. This list says what
//! their owners are inside a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use testbay_base::fs::id_range::{self, MAPPED_IDS, UserNamespace};
use testbay_base::fs::{Context, Dir, FileType, IoError, optional, read_limited, write_atomic};

/// The list's name, beside the layer that it is for.
const FILE: &str = "owners";
const MAX_BYTES: u64 = 1 << 30;
/// How `find -printf` writes one entry of the list.
pub const FIND_FORMAT: &str = r"%U:%G %m %p\0";
/// At 4,096 bytes each, this many paths fit on any command line.
const PATHS_PER_COMMAND: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    /// The mode to put back, if the file on disk does not keep it.
    pub mode: Option<u32>,
}

/// By absolute path inside the sandbox.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Owners(pub BTreeMap<PathBuf, Owner>);

impl Owners {
    /// `None` if `folder` has no list.
    pub fn read(folder: &Path) -> Result<Option<Self>, IoError> {
        Ok(optional(read_limited(&folder.join(FILE), MAX_BYTES))?.map(|bytes| Self::parse(&bytes)))
    }

    pub fn write(&self, folder: &Path) -> Result<(), IoError> {
        let mut bytes = Vec::new();
        for (path, Owner { uid, gid, mode }) in &self.0 {
            let mode = mode.map_or("-".to_owned(), |mode| format!("{mode:o}"));
            bytes.extend(
                [format!("{uid}:{gid} {mode} ").as_bytes(), path.as_os_str().as_bytes(), &[0]]
                    .concat(),
            );
        }
        write_atomic(&folder.join(FILE), &bytes)
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let entry = |record: &[u8]| {
            let mut fields = record.splitn(3, |byte| *byte == b' ');
            let (uid, gid) = str::from_utf8(fields.next()?).ok()?.split_once(':')?;
            let mode = u32::from_str_radix(str::from_utf8(fields.next()?).ok()?, 8).ok();
            Some((
                OsStr::from_bytes(fields.next()?).into(),
                Owner { uid: uid.parse().ok()?, gid: gid.parse().ok()?, mode },
            ))
        };
        Self(bytes.split(|byte| *byte == 0).filter_map(entry).collect())
    }

    /// Records an entry of a layer. An id that no range holds counts as root's.
    pub(super) fn set(&mut self, path: &Path, uid: u64, gid: u64) {
        let [uid, gid] =
            [uid, gid].map(|id| u32::try_from(id).ok().filter(|id| *id <= MAPPED_IDS).unwrap_or(0));
        let path = Path::new("/").join(path);
        match (uid, gid) {
            (0, 0) => self.0.remove(&path),
            _ => self.0.insert(path, Owner { uid, gid, mode: None }),
        };
    }

    /// A shell script that gives these files their owners. Each path is written after `prefix`.
    pub fn script(&self, prefix: &str) -> Vec<u8> {
        let mut commands: BTreeMap<String, Vec<&Path>> = BTreeMap::new();
        for (path, Owner { uid, gid, mode }) in &self.0 {
            let words = [format!("chown -h {uid}:{gid}")]
                .into_iter()
                .chain(mode.map(|mode| format!("chmod {mode:o}")));
            words.for_each(|words| commands.entry(words).or_default().push(path));
        }
        let mut script = b"PATH=/usr/bin:/bin:$PATH\n".to_vec();
        // `chown` sorts after `chmod`, and must come first because it clears set-id bits.
        for (words, paths) in commands.iter().rev() {
            for chunk in paths.chunks(PATHS_PER_COMMAND) {
                script.extend(words.bytes());
                for path in chunk {
                    let parts: Vec<&[u8]> =
                        path.as_os_str().as_bytes().split(|byte| *byte == b'\'').collect();
                    script.extend(
                        [b" '", prefix.as_bytes(), &parts.join(&br"'\''"[..]), b"'"].concat(),
                    );
                }
                script.push(b'\n');
            }
        }
        script
    }

    /// Copies these files from `root` into the empty folder `layer`, and gives the copies their owners. With that
    /// layer over the image, no attempt has to change owners itself.
    pub(super) fn write_layer(
        &self,
        root: &Dir,
        layer: &Dir,
        namespace: &UserNamespace,
    ) -> Result<(), IoError> {
        self.0
            .keys()
            .try_for_each(|path| copy_entry(root, layer, path.strip_prefix("/").unwrap_or(path)))?;
        let script = layer.path().with_extension("sh");
        std::fs::write(&script, self.script(".")).context("write", &script)?;
        let mut shell = namespace.command("sh");
        id_range::output(shell.arg("-e").arg(script).current_dir(layer.path()))
            .context("change the owners in", layer.path())
            .map(drop)
    }
}

/// Copies one entry, without a folder's contents, and the folders above it.
fn copy_entry(root: &Dir, layer: &Dir, path: &Path) -> Result<(), IoError> {
    let (mut from, mut into) = (root.child(".")?, layer.child(".")?);
    for name in path {
        let stat = from.stat(name)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => {
                into.make_dir(name, stat.st_mode & 0o1777)?;
                (from, into) = (from.child(name)?, into.child(name)?);
            }
            FileType::Symlink => return into.symlink(name, &from.read_link(name)?),
            _ => {
                let (mut original, mut copy) =
                    (from.open_file(name)?.0, into.create_file(name, 0o600)?);
                return into.run_operation("copy", name, || {
                    let metadata = original.metadata()?;
                    std::io::copy(&mut original, &mut copy)?;
                    copy.set_permissions(metadata.permissions())?;
                    copy.set_modified(metadata.modified()?)
                });
            }
        }
    }
    Ok(())
}
