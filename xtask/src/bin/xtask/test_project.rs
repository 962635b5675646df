//! A small project in a temp folder, and this binary run inside it as `testbay`.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, ensure};
use serde_json::Value;

/// `right` always passes and `wrong` never does, so any other verdict is testbay's fault.
const MANIFEST: &str = r#"
[pack]
name = "subject"
version = "1"

[[task]]
id = "t"
prompt = "prompt"
assets = [{ source = "start" }]

[[task.check]]
assets = [{ source = "check.sh" }]
command = "sh check.sh"

[[agent]]
id = "right"
command = "echo 42 > answer"

[[agent]]
id = "wrong"
command = "echo 41 > answer"
"#;

pub struct TestProject {
    pub root: PathBuf,
    _temp: tempfile::TempDir,
}

impl TestProject {
    /// Creates and pins the project, with `more` appended to its manifest.
    pub fn new(more: &str) -> anyhow::Result<Self> {
        let temp = tempfile::tempdir()?;
        let project = Self { root: temp.path().canonicalize()?.join("project"), _temp: temp };
        project.write("testbay.toml", &format!("{MANIFEST}{more}"))?;
        project.write("prompt", "Write the answer.")?;
        project.write("check.sh", "read -r answer < answer; [ \"$answer\" = 42 ]")?;
        project.write("../tmp/.keep", "")?;
        (0..12).try_for_each(|n| {
            project.write(&format!("start/{}/{n}", n % 3), &"x".repeat(n << 12))
        })?;
        project.json("pin")?;
        Ok(project)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> anyhow::Result<()> {
        // A name that starts with `../` needs the root to exist.
        std::fs::create_dir_all(&self.root)?;
        write_file(&self.path(name), content)
    }

    /// A command that runs in the project's folder, with `$TESTBAY` set to this binary.
    pub fn program(&self, program: impl AsRef<Path>) -> anyhow::Result<Command> {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env("TESTBAY", std::env::current_exe()?);
        command
            .env("TESTBAY_HOME", self.root.with_file_name("home"))
            .env("TMPDIR", self.root.with_file_name("tmp"));
        Ok(command)
    }

    pub fn command(&self, arguments: &str) -> anyhow::Result<Command> {
        let mut command = self.program(std::env::current_exe()?)?;
        command.args(arguments.split_whitespace()).args(["--format", "json"]);
        Ok(command)
    }

    /// Runs a testbay command, which must succeed, and parses its output.
    pub fn json(&self, arguments: &str) -> anyhow::Result<Value> {
        let output = self.command(arguments)?.output()?;
        ensure!(output.status.success(), "`{arguments}` failed: {}", describe_output(&output));
        serde_json::from_slice(&output.stdout)
            .with_context(|| format!("`{arguments}` printed no JSON"))
    }

    pub fn shell(&self, script: &str) -> anyhow::Result<String> {
        let output = self.program("sh")?.args(["-ec", script]).output()?;
        ensure!(output.status.success(), "`{script}` failed: {}", describe_output(&output));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// Every path with this name in the project, but not in private folders or workspaces.
    pub fn find(&self, name: &str) -> anyhow::Result<Vec<PathBuf>> {
        let listing = self.shell(&format!(
            "find . -name '.stage-*' -prune -o -name workspace -prune -o -name '{name}' -print"
        ))?;
        Ok(listing.lines().map(|line| self.root.join(line)).collect())
    }
}

/// Writes a file, and makes the folders above it.
pub fn write_file(path: &Path, content: &str) -> anyhow::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    Ok(std::fs::write(path, content)?)
}

pub fn describe_output(output: &Output) -> String {
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("{} {out:.1500} {err:.1500}", output.status)
}

pub fn trials(run: &Value) -> &[Value] {
    run["trials"].as_array().map_or(&[], Vec::as_slice)
}

/// Fails unless the run has `count` trials, each with the verdict that its agent must get.
pub fn expect_verdicts(run: &Value, count: usize) -> anyhow::Result<()> {
    ensure!(trials(run).len() == count, "expected {count} trials in {run}");
    trials(run).iter().try_for_each(|trial| {
        let is_wrong = trial["agent"].as_str().is_some_and(|agent| agent.starts_with("wrong"));
        ensure!(
            trial["status"] == if is_wrong { "failed" } else { "passed" },
            "a wrong verdict: {trial}"
        );
        Ok(())
    })
}
