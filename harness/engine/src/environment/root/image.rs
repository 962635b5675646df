//! A task's image as the root.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use testbay_base::fs::{Dir, IoError};
use testbay_base::path::collapse;
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::Checksum;
use testbay_runs::journal::Cause;
use testbay_sandbox::image::{Image, ImageError, Recipe, Reference, Store};
use testbay_tasks::workspace::{Part, ResolvedTask};

use super::RootFileSystem;
use crate::attempt::AttemptError;
use crate::environment::SandboxContext;

pub(crate) const ONE_UID_GAP: &str = "the image had one user, root: changes of owner or user succeeded and did nothing, so tests of permissions are unsound";
pub(crate) const SET_ID_GAP: &str = "set-id programs of the image gave no privileges, so its users other than root could not use su or sudo";
pub(crate) const SHARED_ROOT_GAP: &str = "the checks ran on the root file system that the agent left, where it could have replaced their programs";
/// The `PATH` that container engines give an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) struct ImageRoot<'a>(pub &'a Image);

impl RootFileSystem for ImageRoot<'_> {
    fn search_path(&self) -> OsString {
        self.variable("PATH").unwrap_or(DEFAULT_PATH).into()
    }

    fn has_folder(&self, path: &Path) -> bool {
        self.open_folder(path).is_some()
    }

    fn exists(&self, path: &Path) -> bool {
        self.0.resolve(path).is_some_and(|inside| self.0.root().join(inside).exists())
    }
}

impl ImageRoot<'_> {
    fn variable(&self, name: &str) -> Option<&str> {
        self.0.variables().filter(|(own, _)| *own == name).last().map(|(_, value)| value)
    }

    pub fn open_folder(&self, path: &Path) -> Option<Dir> {
        Dir::open(&self.0.root()).ok()?.descend(self.0.resolve(path)?).ok()
    }

    /// Where the workspace goes, unless the task says.
    pub fn workdir(&self) -> PathBuf {
        usable(self.0.settings.working_dir.as_deref()).unwrap_or("/workspace".into())
    }

    pub fn home(&self) -> PathBuf {
        usable(self.variable("HOME")).unwrap_or("/root".into())
    }

    /// Writes the few files that an engine would put over the image, as a layer in an empty folder.
    pub fn write_system_layer(&self, layer: &Dir, shares_network: bool) -> Result<(), IoError> {
        let of_machine = |path: &str| {
            Some(path).filter(|_| shares_network).and_then(|path| std::fs::read(path).ok())
        };
        let etc = layer.subfolder("etc")?;
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let loopback = format!("127.0.0.1 localhost {name}\n::1 localhost\n").into_bytes();
        etc.write_new("hosts", &of_machine("/etc/hosts").unwrap_or(loopback))?;
        etc.write_new("resolv.conf", &of_machine("/etc/resolv.conf").unwrap_or_default())?;
        if self.has_folder("/etc/apt".as_ref()) {
            // apt would change user to download, and checks that this worked.
            etc.force_folder("apt/apt.conf.d".as_ref())?
                .write_new("99testbay", b"APT::Sandbox::User \"root\";\n")?;
        }
        if !self.exists("/tmp".as_ref()) {
            layer.make_dir("tmp", 0o777)?;
        }
        Ok(())
    }
}

/// A folder that something can be mounted at.
fn usable(path: Option<&str>) -> Option<PathBuf> {
    let path = collapse(&Path::new("/").join(path.filter(|path| !path.contains('\0'))?));
    Some(path).filter(|path| {
        path.iter().nth(1).is_some_and(|top| !["proc", "dev", "sys"].iter().any(|own| top == *own))
    })
}

pub(super) fn cached(id: Checksum, sandbox: &SandboxContext, monitor: &Monitor) -> Option<Image> {
    let user =
        sandbox.host.user_dirs.as_ref().filter(|_| sandbox.backend.capabilities().remaps_paths)?;
    Store::open(&user.cache, monitor).ok()?.by_id(id).ok()?
}

pub(super) fn obtain(
    task: &ResolvedTask,
    sandbox: &SandboxContext,
    staging: &Dir,
    monitor: &Monitor,
) -> Result<Image, AttemptError> {
    let unsupported = |message: String| AttemptError::fault(Cause::Unsupported, message);
    if !sandbox.backend.capabilities().remaps_paths {
        return Err(unsupported("the task runs on an image, which only bubblewrap can provide; see `testbay doctor`, and on macOS use a Linux virtual machine".to_owned()));
    } else if let Some(problem) = sandbox.overlay_problem(staging) {
        return Err(unsupported(format!("the task runs on an image, and {problem}")));
    }
    let user = sandbox
        .host
        .user_dirs
        .as_ref()
        .ok_or_else(|| unsupported(testbay_base::user::NoHome.to_string()))?;
    let (reference, copy_error) =
        (task.config.image_name().map(Reference::parse), RefCell::new(None));
    let write_context = |into: &Dir| {
        let copied =
            task.part(Part::BuildContext).map_or(Ok(()), |files| files.copy(into, false, monitor));
        copied
            .map_err(|error| ImageError::Invalid(copy_error.borrow_mut().insert(error).to_string()))
    };
    let dockerfile = task.config.dockerfile().zip(task.part(Part::BuildContext));
    let (recipe, description) = if let Some(Ok(reference)) = &reference {
        let (pinned, project) = (task.image_digest, task.project_root());
        let name = printable(task.config.image_name().unwrap_or_default());
        (Recipe::Named { reference, pinned, project }, format!("the image `{name}` cannot be used"))
    } else if let Some((path, files)) = dockerfile {
        let name = path.as_str().rsplit('/').next().unwrap_or_default();
        let recipe =
            Recipe::Dockerfile { name, context: files.checksum(), write_context: &write_context };
        (recipe, "the task's Dockerfile cannot be built".to_owned())
    } else {
        return Err(unsupported("the task names no image".to_owned()));
    };
    let image =
        Store::open(&user.cache, monitor).and_then(|store| store.obtain(&recipe, sandbox.is_fresh));
    // A file that differs from the lock ends the run, as it does for any other part of a task.
    if let Some(error) = copy_error.take() {
        return Err(error.into());
    }
    image.map_err(|error| {
        let cause = match error {
            ImageError::Interrupted(interrupted) => return interrupted.into(),
            ImageError::NoEngine(_) => Cause::Unsupported,
            ImageError::Engine(_) | ImageError::Invalid(_) => Cause::BrokenTask,
            ImageError::Io(_) => Cause::Machine,
        };
        AttemptError::fault(cause, format!("{description}: {error}"))
    })
}
