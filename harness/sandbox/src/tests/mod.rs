mod agreement;
mod enforcement;
mod plans;
#[cfg(feature = "attempts")]
mod seatbelt;
#[cfg(feature = "attempts")]
mod seatbelt_model;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use testbay_base::process::Ending;
use testbay_base::progress::Monitor;
use testbay_base::user::UserDirs;

use super::*;

/// A mock machine in a temp folder: a workspace, a home, a temp folder and somewhere else.
struct Machine {
    root: PathBuf,
    host: Host,
    _temp: tempfile::TempDir,
}

impl Machine {
    /// Each entry is a file, a folder if it ends in `/`, or `link -> target`.
    fn new(entries: &[&str]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        std::fs::set_permissions(&root, PermissionsExt::from_mode(0o755)).unwrap();
        let variables = BTreeMap::from([
            ("HOME".into(), root.join("home").into()),
            ("PATH".into(), "/usr/bin:/bin".into()),
        ]);
        let host = Host {
            variables,
            temp_folders: vec![root.join("tmp")],
            user_dirs: Some(UserDirs::beneath(root.join("home/testbay"))),
        };
        let machine = Self { root, host, _temp: temp };
        ["ws/", "home/", "tmp/", "out/"].iter().chain(entries).for_each(|entry| machine.add(entry));
        machine
    }

    /// An entry that clashes with an earlier one is dropped.
    fn add(&self, entry: &str) {
        let (name, target) =
            entry.split_once(" -> ").map_or((entry, None), |(name, target)| (name, Some(target)));
        let path = self.path(name);
        let _ = std::fs::create_dir_all(if name.ends_with('/') {
            &path
        } else {
            path.parent().unwrap()
        });
        let _ = match target {
            Some(target) => std::os::unix::fs::symlink(target, path),
            None => std::fs::write(path, "old\n"),
        };
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn session(&self) -> Policy {
        Policy::session(self.path("ws"))
    }

    fn attempt(&self) -> Attempt {
        ["session/", "private/"].iter().for_each(|folder| self.add(folder));
        Attempt::new(self.path("session"), self.path("private"))
    }

    /// Every path beneath the root, with each file's content.
    fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let walk = ignore::WalkBuilder::new(&self.root)
            .standard_filters(false)
            .build()
            .map(Result::unwrap);
        let content = |entry: &ignore::DirEntry| {
            entry
                .file_type()
                .filter(|kind| kind.is_file())
                .map(|_| std::fs::read(entry.path()).unwrap())
        };
        walk.map(|entry| (entry.path().to_owned(), content(&entry).unwrap_or_default())).collect()
    }
}

/// The back ends that work here. Any other is reported as skipped.
fn backends() -> Vec<Backend> {
    static WORKING: std::sync::OnceLock<Vec<Backend>> = std::sync::OnceLock::new();
    let probe = || {
        let (working, broken): (Vec<_>, Vec<_>) =
            diagnose(&Host::from_env()).into_iter().partition(|found| found.problem.is_none());
        broken.iter().for_each(|found| {
            testbay_base::testkit::skip(&format!(
                "{} does not work: {:?}",
                found.backend, found.problem
            ))
        });
        working.into_iter().map(|found| found.backend).collect()
    };
    WORKING.get_or_init(probe).clone()
}

fn bwrap() -> impl Iterator<Item = Backend> {
    backends().into_iter().filter(|backend| *backend == Backend::Bwrap)
}

/// Runs a script with these arguments at the back end's best effort, and gives its status and output.
fn sh(plan: &Plan, script: &str, arguments: &[&Path]) -> (u8, String) {
    let mut job = Job::new(["sh", "-c", script, "sh"]);
    job.command.extend(arguments.iter().map(|path| path.as_os_str().to_owned()));
    job.best_effort = true;
    let (finished, [out, err]) = plan.output(&job, 1 << 20, &Monitor::default()).unwrap();
    let Ending::Exited(status) = finished.ending else { panic!("{finished:?}") };
    (status, format!("{out}{err}").trim().to_owned())
}

#[test]
fn everything_also_holds_for_an_ordinary_user() {
    testbay_base::testkit::again_as_ordinary_user("tests::agreement");
    testbay_base::testkit::again_as_ordinary_user("tests::enforcement");
}
