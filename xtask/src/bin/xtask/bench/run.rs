//! `run` on trials that do next to nothing, so that only its own cost is left.

use std::path::Path;

use super::measure::{Table, time_interleaved};
use super::project::Project;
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
    let project = Project::new(testbay)?;
    project.write("testbay.toml", MANIFEST)?;
    project.write("prompt", "Go.")?;
    project.write("answer", "0")?;
    project.write("check.sh", "read -r answer < answer; [ \"$answer\" = 42 ]")?;
    project.testbay("pin -q")?;
    let trials = |count: u32| project.testbay(&format!("run -q --repetitions {}", count / 2));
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
