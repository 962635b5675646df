mod agreement;
mod enforcement;
mod plans;
#[cfg(feature = "attempts")]
mod seatbelt;
#[cfg(feature = "attempts")]
mod seatbelt_model;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread::ScopedJoinHandle;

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

    fn set_variable(&mut self, name: &str, value: impl Into<OsString>) {
        self.host.variables.insert(name.into(), value.into());
    }

    #[track_caller]
    fn plan(&self, policy: Policy, backend: Backend) -> Plan {
        policy.resolve(&self.host, backend).unwrap()
    }

    /// Waits until a command on another thread has made this file, or has ended.
    fn wait_for<T>(&self, name: &str, command: &ScopedJoinHandle<'_, T>) {
        while !self.path(name).exists() && !command.is_finished() {
            std::thread::yield_now();
        }
    }

    fn attempt(&self) -> Attempt {
        ["session/", "private/"].iter().for_each(|folder| self.add(folder));
        Attempt::new(self.path("session"), self.path("private"))
    }

    /// Every path beneath the root, with each file's content.
    fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let walk = ignore::WalkBuilder::new(&self.root).standard_filters(false).build();
        let with_content = |path: PathBuf| {
            let is_file = path.is_file() && !path.is_symlink();
            let content = if is_file { std::fs::read(&path).unwrap() } else { Vec::new() };
            (path, content)
        };
        walk.map(|entry| with_content(entry.unwrap().into_path())).collect()
    }
}

/// The back ends that work here. Any other is reported as skipped.
fn backends() -> Vec<Backend> {
    static WORKING: std::sync::OnceLock<Vec<Backend>> = std::sync::OnceLock::new();
    let probe = || {
        let (working, broken): (Vec<_>, Vec<_>) =
            diagnose(&Host::from_env()).into_iter().partition(|found| found.problem.is_none());
        for Diagnosis { backend, problem, .. } in broken {
            testbay_base::testkit::skip(&format!("{backend} does not work: {problem:?}"));
        }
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
