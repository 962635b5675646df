//! A project in a temp folder, and the command run inside it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use assert_cmd::assert::{Assert, OutputAssertExt};
use assert_fs::TempDir;
use serde_json::Value;

pub const RUN: &str = "run-20260102T030405Z-0123456789ab";
pub const ONE_TASK: &str = "[[task]]\nid = \"t\"\nassets = [{ source = \"start\" }]\n";
/// The uid that tests take on when they are run as root and need an ordinary user.
pub const ORDINARY_USER: u32 = 61234;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Prints that a test cannot run here. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}, and CI must run every test");
    say_skipped(reason);
}

/// Writes the line that `cargo xtask landlock` counts.
pub fn say_skipped(reason: &str) {
    let test = std::thread::current();
    let line = format!("skipped {}: {reason}\n", test.name().unwrap_or("a test"));
    // Not `eprintln!`, which the test runner would swallow.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Whether an outside program is installed; see [`skip`].
pub fn has_tool(name: &str) -> bool {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .any(|folder| folder.join(name).is_file());
    if !found {
        skip(&format!("{name} is not installed"));
    }
    found
}

/// Whether `python3` can import a module; see [`skip`].
pub fn has_python_module(name: &str) -> bool {
    let output = Command::new("python3").args(["-c", &format!("import {name}")]).output();
    let found = output.is_ok_and(|output| output.status.success());
    if !found {
        skip(&format!("Python's {name} is not installed"));
    }
    found
}

pub struct Project {
    /// The project, with the user's folders beside it.
    outer: PathBuf,
    binary: PathBuf,
    user: Option<u32>,
    _temp: TempDir,
}

impl Project {
    pub fn empty() -> Self {
        Self::in_folder(&std::env::temp_dir())
    }

    pub fn in_folder(parent: &Path) -> Self {
        let temp = TempDir::new_in(parent).unwrap();
        // A sandbox mounts over the repositories two levels into a temp folder. One level further down, the tests do not meet.
        let outer = temp.canonicalize().unwrap().join("own");
        std::fs::set_permissions(&temp, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        for folder in ["project", "home", "tmp"] {
            std::fs::create_dir_all(outer.join(folder)).unwrap();
        }
        Self { outer, binary: env!("CARGO_BIN_EXE_testbay").into(), user: None, _temp: temp }
    }

    /// A project with this manifest and a `start` folder of two files.
    pub fn new(manifest: &str) -> Self {
        Self::empty()
            .file("testbay.toml", manifest)
            .file("start/a.txt", "a")
            .file("start/sub/b.txt", "b")
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn with_binary(self, binary: PathBuf) -> Self {
        Self { binary, ..self }
    }

    pub fn pinned(self) -> Self {
        self.run("pin").success();
        self
    }

    /// From here on the command runs without root's powers. Call it after writing the files.
    pub fn for_ordinary_user(mut self) -> Self {
        if is_root() {
            // The build folder may be out of that user's reach.
            let copy = self.outer.join("testbay");
            Command::new("cp").arg(&self.binary).arg(&copy).output().unwrap().assert().success();
            let owner = format!("{ORDINARY_USER}:{ORDINARY_USER}");
            Command::new("chown")
                .args(["-hR", &owner])
                .arg(&self.outer)
                .output()
                .unwrap()
                .assert()
                .success();
            (self.binary, self.user) = (copy, Some(ORDINARY_USER));
        }
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        match name.strip_prefix("../") {
            Some(beside) => self.outer.join(beside),
            None => self.outer.join("project").join(name).components().collect(),
        }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn chmod(&self, name: &str, mode: u32) {
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).symlink_metadata().unwrap().permissions().mode() & 0o777
    }

    pub fn symlink(&self, name: &str, target: impl AsRef<Path>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// The names in a folder, sorted; none if it does not exist.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(name)).into_iter().flatten();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A program in the project's folder, with nothing of the caller's environment but PATH.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", self.path("../home"))
            .env("TMPDIR", self.path("../tmp"))
            // No test may pull from a public registry.
            .env("TESTBAY_ENGINE", "none")
            .env("TESTBAY", &self.binary);
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// The command with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Assert {
        self.command(arguments).output().unwrap().assert()
    }

    /// The JSON result, after checking the exit status.
    #[track_caller]
    pub fn json(&self, arguments: &str, status: i32) -> Value {
        let output = self
            .command(&format!("--format json {arguments}"))
            .output()
            .unwrap()
            .assert()
            .code(status);
        serde_json::from_slice(&output.get_output().stdout).unwrap()
    }

    /// The error's message, after checking the exit status.
    #[track_caller]
    pub fn error(&self, arguments: &str, status: i32) -> String {
        self.json(arguments, status)["error"]["message"].as_str().unwrap().to_owned()
    }

    /// Runs a script that must succeed, in which `$TESTBAY` is the command. Gives what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        stdout(&self.program("sh").args(["-ec", script]).output().unwrap().assert().success())
            .trim()
            .to_owned()
    }
}

pub fn stdout(assert: &Assert) -> String {
    String::from_utf8(assert.get_output().stdout.clone()).unwrap()
}

/// Fails if `has_happened` is not true within a minute.
#[track_caller]
pub fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !has_happened() {
        assert!(Instant::now() < deadline, "it did not happen within a minute");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn attempt(cell: &str) -> String {
    format!(".testbay/{RUN}/cells/{cell}/repetition-0001/attempt-000001")
}

/// What rustup needs to find its toolchain under another HOME.
pub fn rustup() -> impl Iterator<Item = (String, String)> {
    std::env::vars().filter(|(name, _)| matches!(name.as_str(), "RUSTUP_HOME" | "RUSTUP_TOOLCHAIN"))
}
