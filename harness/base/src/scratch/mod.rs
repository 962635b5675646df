//! Private scratch roots: `/tmp/<name>-<uid>`, or the same name under `TMPDIR`.
//!
//! A root is made with mode 700 and opened without following a symlink. Its owner is checked, and its
//! mode set, on the open handle, so nothing can be swapped in between.
//!
//! ```
//! # use testbay_base as testbay_harness;
//! use testbay_harness::scratch::Scratch;
//!
//! # let temp = tempfile::tempdir()?;
//! let scratch = Scratch::new("my-skill")?;
//! # let scratch = scratch.with_roots([temp.path().join("my-skill")]);
//! let state = scratch.dir("reviews/42")?;
//! let _lock = state.lock("review")?;
//! assert_eq!(scratch.find("reviews/42")?.as_deref(), Some(state.path()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod temporary;

pub use temporary::{Temporary, attempts_root, existing_attempts_roots, private_folder};

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, Mode, OFlags};

use crate::error::{Failure, Kind};
use crate::fs::{Context, Dir, FileType, IoError, describe};
use crate::path::{PathError, ProjectPath};
use crate::text::printable;

/// Names the one root to use, in place of both usual ones. It gets the same guard.
pub const OVERRIDE_VARIABLE: &str = "TESTBAY_SCRATCH_ROOT";

/// A scratch root could not be opened or created.
#[derive(Debug, thiserror::Error)]
pub enum ScratchError {
    /// The name is not valid.
    #[error("`{}` is not a valid scratch name; use up to 64 letters, digits, `.`, `_` and `-`, starting with a letter or digit", printable(.0))]
    Name(String),
    /// The path below the root is not valid.
    #[error(transparent)]
    Path(#[from] PathError),
    /// The override variable is not an absolute path.
    #[error("{OVERRIDE_VARIABLE} must be an absolute path; correct or unset it")]
    Override,
    /// Every root is taken or unsafe, each for its reason.
    #[error("there is no safe scratch root: {}; remove what is in the way, or set TMPDIR to a folder of your own", .0.join("; "))]
    Unsafe(Vec<String>),
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] IoError),
}

impl Failure for ScratchError {
    fn kind(&self) -> Kind {
        match self {
            Self::Name(_) | Self::Path(_) | Self::Override => Kind::Usage,
            Self::Unsafe(_) => Kind::UnsafeRoot,
            Self::Io(_) => Kind::Io,
        }
    }
}

/// One tool's scratch space.
#[derive(Debug, Clone)]
pub struct Scratch {
    name: String,
    /// In order of preference.
    roots: Vec<PathBuf>,
}

/// The language of a snippet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SnippetLanguage {
    /// POSIX shell, as dash, bash, BusyBox and zsh run it.
    Shell,
    /// Python 3.
    Python,
}

/// An open private folder.
#[derive(Debug)]
pub struct Folder(Dir);

/// An exclusive lock, held until it is dropped or its process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Scratch {
    /// The scratch space called `name`, placed by the environment. Nothing is created yet.
    pub fn new(name: &str) -> Result<Self, ScratchError> {
        check_name(name)?;
        let scratch = Self::beneath(name, &temp_folders());
        let root = std::env::var_os(OVERRIDE_VARIABLE).filter(|value| !value.is_empty());
        match root.map(PathBuf::from) {
            None => Ok(scratch),
            Some(root) if root.is_absolute() && root.file_name().is_some() => {
                Ok(scratch.with_roots([root]))
            }
            Some(_) => Err(ScratchError::Override),
        }
    }

    fn beneath(name: &str, temp_folders: &[PathBuf]) -> Self {
        let folder = format!("{name}-{}", rustix::process::geteuid().as_raw());
        let roots = temp_folders.iter().map(|temp| temp.join(&folder)).collect();
        Self { name: name.to_owned(), roots }
    }

    /// Uses these roots, in this order, in place of the usual ones.
    pub fn with_roots(mut self, roots: impl IntoIterator<Item = PathBuf>) -> Self {
        self.roots = roots.into_iter().collect();
        self
    }

    /// The first root that is, or can be made, safe and writable.
    pub fn root(&self) -> Result<Folder, ScratchError> {
        let mut problems = Vec::new();
        for root in &self.roots {
            match open_root(root, IfMissing::Create).and_then(writable) {
                Ok(dir) => return Ok(Folder(dir)),
                Err(error) => problems.push(format!("{}: {}", root.display(), error.cause())),
            }
        }
        Err(ScratchError::Unsafe(problems))
    }

    /// The folder at `relative`: where it exists already, in either root, or else new in the first
    /// usable one.
    pub fn dir(&self, relative: &str) -> Result<Folder, ScratchError> {
        let relative = ProjectPath::new(relative)?;
        let existing = self
            .safe_roots()
            .find(|root| lookup(root, relative.as_path()) == Some(FileType::Directory));
        let mut dir = existing.map_or_else(|| self.root().map(|root| root.0), Ok)?;
        for name in relative.as_path() {
            dir = open_private(&dir, name, IfMissing::Create)?;
        }
        Ok(Folder(dir))
    }

    /// The file or folder at `relative`, in either root. Nothing is created.
    pub fn find(&self, relative: &str) -> Result<Option<PathBuf>, ScratchError> {
        let relative = ProjectPath::new(relative)?;
        let root = self.safe_roots().find(|root| {
            matches!(
                lookup(root, relative.as_path()),
                Some(FileType::Directory | FileType::RegularFile)
            )
        });
        Ok(root.map(|root| root.path().join(relative.as_path()).components().collect()))
    }

    /// A guard for this name that stands alone, for pasting into a skill.
    pub fn snippet(&self, language: SnippetLanguage) -> String {
        // Every step of these guards is needed: the tests remove each in turn.
        let template = match language {
            SnippetLanguage::Shell => include_str!("snippet.sh"),
            SnippetLanguage::Python => include_str!("snippet.py"),
        };
        template.replace("skill-name", &self.name)
    }

    fn safe_roots(&self) -> impl Iterator<Item = Dir> {
        self.roots.iter().filter_map(|root| open_root(root, IfMissing::Fail).ok())
    }
}

impl Folder {
    /// Where it is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Waits for the lock `<name>.lock` in this folder. A lock lives beside the state that it guards,
    /// so processes that would pick different roots for new state still meet at the same one.
    pub fn lock(&self, name: &str) -> Result<Lock, ScratchError> {
        check_name(name)?;
        let file_name = format!("{name}.lock");
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = self.0.run_operation("lock", file_name.as_ref(), || {
            let mode = Mode::from_raw_mode(0o600);
            let file = File::from(rustix::fs::openat(&self.0, &file_name, flags, mode)?);
            rustix::fs::fchmod(&file, mode)?;
            file.lock().map(|()| file)
        })?;
        Ok(Lock { _file: file })
    }
}

fn check_name(name: &str) -> Result<(), ScratchError> {
    let is_valid = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_valid { Ok(()) } else { Err(ScratchError::Name(name.to_owned())) }
}

/// `/tmp`, and then `TMPDIR` if that is another folder.
fn temp_folders() -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::from("/tmp")];
    folders.extend(std::env::var_os("TMPDIR").and_then(|tmpdir| std::path::absolute(tmpdir).ok()));
    folders.dedup();
    folders
}

#[derive(PartialEq)]
enum IfMissing {
    Create,
    Fail,
}

fn open_root(root: &Path, if_missing: IfMissing) -> Result<Dir, IoError> {
    let (parent, name) = (root.parent().unwrap_or(root), root.file_name().unwrap_or_default());
    open_private(&Dir::open(parent)?, name, if_missing)
}

/// Opens a real folder of the caller's own, and sets its mode to 700.
fn open_private(parent: &Dir, name: &OsStr, if_missing: IfMissing) -> Result<Dir, IoError> {
    let refuse =
        |why: String| IoError::new("use", parent.path().join(name), std::io::Error::other(why));
    if if_missing == IfMissing::Create && parent.file_type(name)?.is_none() {
        parent.make_dir(name, 0o700)?;
    }
    let named = parent.stat(name)?;
    let is_ours = |stat: &rustix::fs::Stat| stat.st_uid == rustix::process::geteuid().as_raw();
    match FileType::from_raw_mode(named.st_mode) {
        // Root owns /tmp itself, and making that private would lock everyone else out.
        FileType::Directory if named.st_mode & 0o1002 == 0o1002 => {
            return Err(refuse("it is a shared temp folder".to_owned()));
        }
        FileType::Directory if is_ours(&named) => {}
        FileType::Directory => return Err(refuse("it belongs to another user".to_owned())),
        other => return Err(refuse(format!("it is {}", describe(other)))),
    }
    if named.st_mode & 0o500 != 0o500 {
        parent.set_mode(name, 0o700)?;
    }
    let dir = parent.child(name)?;
    let open = rustix::fs::fstat(&dir).context("inspect", dir.path())?;
    if !is_ours(&open) {
        return Err(refuse("it was replaced by another user's".to_owned()));
    } else if open.st_mode & 0o777 != 0o700 {
        rustix::fs::fchmod(&dir, Mode::from_raw_mode(0o700))
            .context("set the mode of", dir.path())?;
    }
    Ok(dir)
}

fn writable(dir: Dir) -> Result<Dir, IoError> {
    rustix::fs::accessat(&dir, ".", Access::WRITE_OK, AtFlags::EACCESS)
        .context("write to", dir.path())?;
    Ok(dir)
}

/// What is at `relative`, reached through real folders only.
fn lookup(root: &Dir, relative: &Path) -> Option<FileType> {
    let parent = root.descend(relative.parent().unwrap_or(relative)).ok()?;
    parent.file_type(relative.file_name().unwrap_or(OsStr::new("."))).ok()?
}
