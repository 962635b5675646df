//! The private folders in which one scenario runs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use testbay_base::fs::{Context, IoError};

use super::scenario::Existing;

/// The other user. No account needs to have this id.
pub(super) const OTHER_UID: u32 = 60_000;

pub(super) struct ScenarioFolders {
    /// The workspace, which holds the TMPDIR and any symlink's target.
    pub work: PathBuf,
    /// The folder that is mounted at `/tmp` in the sandbox.
    pub tmp: PathBuf,
    pub tmpdir: PathBuf,
    pub uid: u32,
}

impl ScenarioFolders {
    /// Where a scenario's symlink points.
    pub fn symlink_target(&self) -> PathBuf {
        self.work.join("target")
    }

    pub fn override_root(&self) -> PathBuf {
        self.work.join("chosen root")
    }

    pub fn make_folder(&self, path: &Path, mode: u32) -> Result<(), IoError> {
        fs::create_dir(path)
            .and_then(|()| lchown(path, Some(self.uid), None))
            .and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(mode)))
            .context("stage", path)
    }

    /// Creates what the scenario puts at a root's path. A file or symlink belongs to the sandbox
    /// user, which is the stricter test: the guard is able to remove it.
    pub fn create_existing(&self, existing: Existing, path: &Path) -> Result<(), IoError> {
        let created = match existing {
            Existing::Nothing => return Ok(()),
            Existing::Own(mode) => return self.make_folder(path, mode),
            Existing::OtherUsers => {
                self.make_folder(path, 0o777)?;
                return lchown(path, Some(OTHER_UID), None).context("stage", path);
            }
            Existing::File => fs::write(path, ""),
            Existing::DanglingSymlink => symlink(self.symlink_target(), path),
            Existing::Symlink => {
                self.make_folder(&self.symlink_target(), 0o755)?;
                symlink(self.symlink_target(), path)
            }
        };
        created.and_then(|()| lchown(path, Some(self.uid), None)).context("stage", path)
    }

    /// Translates a path in the sandbox to the host.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("/tmp") {
            Ok(rest) if !path.starts_with(&self.work) => self.tmp.join(rest),
            _ => path.components().collect(),
        }
    }

    /// Translates a host path to the form that the guard's author would recognise.
    pub fn display_path(&self, path: &Path) -> String {
        let bases = [(&self.tmp, "/tmp"), (&self.tmpdir, "$TMPDIR"), (&self.work, "~")];
        let short = bases
            .iter()
            .find_map(|(base, name)| Some(Path::new(name).join(path.strip_prefix(base).ok()?)));
        short.as_deref().unwrap_or(path).display().to_string()
    }
}
