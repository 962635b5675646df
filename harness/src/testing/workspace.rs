//! A verified workspace that lasts as long as a test.

use std::path::Path;

use testbay_base::fs::Dir;
use testbay_base::progress::Monitor;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::TaskSet;

use super::{or_fail, package_root};

/// A task's assets in a temp folder, to which this dereferences.
///
/// It is removed on drop. If the test is panicking, it is kept, and its path is printed.
#[derive(Debug)]
pub struct Workspace {
    parent: Dir,
    path: std::path::PathBuf,
    is_kept: bool,
}

/// Copies a task's assets, and verifies the copy against `testbay.lock`. Panics if it cannot.
///
/// ```
/// let workspace = testbay_harness::testing::workspace("greeter");
/// assert!(workspace.join("greet.sh").is_file());
/// ```
#[track_caller]
pub fn workspace(task: &str) -> Workspace {
    let (project, monitor) = (or_fail(Project::discover(package_root())), Monitor::default());
    let tasks = or_fail(TaskSet::open(&project, &[task.to_owned()], &monitor));
    // Create it outside the project, or cargo and git would treat it as part of the project.
    let parent = or_fail(Dir::open(&or_fail(std::env::temp_dir().canonicalize())));
    let folder = or_fail(
        tempfile::Builder::new().prefix(&format!("testbay-{task}-")).tempdir_in(parent.path()),
    );
    or_fail(tasks.tasks[0].workspace().copy(&or_fail(Dir::open(folder.path())), false, &monitor));
    Workspace { parent, path: folder.keep(), is_kept: false }
}

impl Workspace {
    /// Runs a test that fails by returning an error, and keeps the workspace if it does.
    ///
    /// ```
    /// testbay_harness::testing::workspace("greeter").check(|path| path.join("greet.sh").metadata())?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn check<T, E>(mut self, test: impl FnOnce(&Path) -> Result<T, E>) -> Result<T, E> {
        test(&self.path).inspect_err(|_| self.is_kept = true)
    }
}

impl std::ops::Deref for Workspace {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for Workspace {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if self.is_kept || std::thread::panicking() {
            eprintln!("the workspace is kept at {}", self.path.display());
        } else {
            let _ = self.parent.remove_all(self.path.file_name().unwrap_or_default());
        }
    }
}
