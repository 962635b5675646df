//! `run` on trials that do next to nothing, so that only its own cost is left.

use std::path::Path;
use std::process::Command;

use super::measure::{Table, once, time_interleaved};
use super::sandbox::bare_launches;

const MANIFEST: &str = r#"
[[task]]
id = "trivial"
prompt = "prompt"
assets = [{ source = "answer" }]

[[task.check]]
assets = [{ source = "check.sh" }]
command = ". ./check.sh"

[[agent]]
id = "a"
command = "echo 42 > answer"

[[agent]]
id = "b"
command = "echo 41 > answer"
"#;

pub fn run(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = tempfile::tempdir()?;
    let check = "read -r answer < answer; [ \"$answer\" = 42 ]";
    for (name, content) in
        [("testbay.toml", MANIFEST), ("prompt", "Go."), ("answer", "0"), ("check.sh", check)]
    {
        std::fs::write(project.path().join(name), content)?;
    }
    let command = |arguments: &str| {
        once(&mut Command::new("sync"), &[0])?;
        once(Command::new(testbay).args(arguments.split(' ')).current_dir(&project), &[0])
    };
    command("pin -q")?;
    let trials = |count: u32| command(&format!("run -q --repetitions {}", count / 2));
    let [thousand, bare] =
        time_interleaved(3, [&mut || trials(1000), &mut || bare_launches(2000)])?;
    table.ratio("1,000 trials / 2,000 bare launches", thousand, bare, 1.8);
    let many = trials(10_000)?;
    // Ten times the target for a thousand.
    table.ratio("10,000 trials / 2,000 bare launches", many, bare, 18.0);
    table.note("10,000 trials / 1,000 trials", many, thousand);
    table.memory("10,000 trials: peak memory", many, 100.0);
    Ok(())
}
