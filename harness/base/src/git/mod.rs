//! The one way to call git.

mod cache;
mod files;
mod fresh;
mod ignored;
mod objects;
mod status;
mod untrusted;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use cache::is_url;
pub use ignored::ignored_inside;
pub use objects::{EntryKind, TreeEntry};
pub use status::Status;
pub use untrusted::BoundedOutcome;

use crate::error::{Failure, Kind};
use crate::fs::IoError;
use crate::user::NoHome;

/// Variables that a hook or a parent git sets to point at its own repository.
const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot start git: {0}; install git and put it on PATH")]
    Unavailable(io::Error),
    #[error("`git {command}` failed in {}: {detail}", folder.display())]
    Failed { command: String, folder: PathBuf, detail: String },
    #[error("cannot fetch {}: {detail}", crate::text::printable(location))]
    Fetch { location: String, detail: String },
    #[error(transparent)]
    NoHome(#[from] NoHome),
    #[error(transparent)]
    Io(#[from] IoError),
}

impl Failure for GitError {
    fn kind(&self) -> Kind {
        if matches!(self, Self::Io(_) | Self::NoHome(_)) { Kind::Io } else { Kind::Git }
    }
}

/// Checks that git can be started.
pub fn probe() -> Result<(), GitError> {
    Repository::at("/".into()).run(["version"]).map(drop)
}

/// A checkout's top folder or a bare repository. git never searches above it.
#[derive(Debug, Clone)]
pub struct Repository {
    folder: PathBuf,
    program: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Repository {
    /// `folder` is absolute and free of symlinks.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, program: "git".into(), variables: Vec::new() }
    }

    /// The checkout that a real path is in.
    pub fn around(path: &Path) -> Option<Self> {
        let top = path.ancestors().find(|folder| folder.join(".git").exists())?;
        Some(Self::at(top.to_owned()))
    }

    /// The checkout that this one is a submodule of.
    pub fn superproject(&self) -> Option<Self> {
        let outer = Self::around(self.folder.parent()?)?;
        let answer = self.run(["rev-parse", "--show-superproject-working-tree"]).ok()?;
        Some(outer).filter(|_| !answer.trim_ascii().is_empty())
    }

    pub fn top(&self) -> &Path {
        &self.folder
    }

    /// Leaves out the user's and the system's configuration, attributes and ignore files.
    fn without_configuration(self) -> Self {
        self.with_variables(&[
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_COUNT", "0"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("XDG_CONFIG_HOME", "/dev/null"),
        ])
    }

    fn with_variables(mut self, variables: &[(&'static str, &str)]) -> Self {
        self.variables.extend(variables.iter().map(|(name, value)| (*name, (*value).to_owned())));
        self
    }

    /// Why the folder is not a repository, or `None` if it is one.
    pub fn defect(&self) -> Result<Option<String>, GitError> {
        match self.run(["rev-parse", "--git-dir"]) {
            Ok(_) => Ok(None),
            Err(GitError::Failed { detail, .. }) if detail.contains("not a git repository") => {
                Ok(Some("it is not the top folder of a git repository".to_owned()))
            }
            Err(GitError::Failed { detail, .. }) => Ok(Some(detail)),
            Err(other) => Err(other),
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command
            .env("GIT_CEILING_DIRECTORIES", self.folder.parent().unwrap_or(Path::new("/")))
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C")
            .envs(self.variables.iter().cloned())
            .args(["--no-optional-locks", "--no-replace-objects"])
            .args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"])
            .args(["-c", "gc.auto=0", "-c", "maintenance.auto=false", "-C"])
            .arg(&self.folder)
            .stdin(Stdio::null());
        command
    }

    /// Runs git to its end and returns what it printed.
    fn run<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
    ) -> Result<Vec<u8>, GitError> {
        let arguments: Vec<S> = arguments.into_iter().collect();
        let output = self.command().args(&arguments).output().map_err(GitError::Unavailable)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        let mut words = arguments.iter().map(|word| word.as_ref().to_string_lossy());
        let name =
            words.find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default();
        Err(self.failed(&name, if stderr.is_empty() { output.status.to_string() } else { stderr }))
    }

    fn failed(&self, command: &str, detail: impl ToString) -> GitError {
        let (command, folder) = (command.to_owned(), self.folder.clone());
        GitError::Failed { command, folder, detail: detail.to_string() }
    }
}
