//! Opening a run of 10,000 trials beside one of 100.

use std::path::Path;
use std::process::Command;

use anyhow::Context;
use serde_json::{Value, json};

use super::measure::{Sample, Table, time_interleaved};
use super::project::Project;

pub fn run(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = Project::new(testbay)?;
    let cases = vec![json!({ "prompt": "Go.", "must_contain": "42" }); 10];
    project.write("testbay.toml", "[[agent]]\nid = 'a'\ncommand = 'echo 42'")?;
    project.write("skill/SKILL.md", "---\nname: skill\ndescription: Answers.\n---\n")?;
    project.write("skill/evals/evals.json", &json!({ "evals": cases }).to_string())?;
    project.testbay("run skill -q --repetitions 5")?;
    let small = std::fs::read_dir(project.path().join(".testbay"))?
        .flatten()
        .map(|entry| entry.path())
        .find(|path| path.join("run.json").exists());
    let (small, large) = (small.context("there is no run")?, project.path().join("large"));
    multiply(&small, &large, 100)?;

    let open = |arguments: &[&str]| {
        let output = Command::new("python3")
            .args(["-c", include_str!("open_page.py")])
            .args(arguments)
            .env("TESTBAY_HOME", project.path().join("home"))
            .current_dir(project.path())
            .output()?;
        let seconds = String::from_utf8_lossy(&output.stdout)
            .trim()
            .parse()
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        Ok(Sample { time: std::time::Duration::from_secs_f64(seconds), peak_mib: 0.0 })
    };
    let served = |run: &Path| {
        open(&[&testbay.to_string_lossy(), "view", "--format", "json", &run.to_string_lossy()])
    };
    // `run` leaves an overview in its folder. A copy gets one when it is first opened.
    table.note(
        "10,000 trials with no overview yet / 100, served",
        served(&large)?,
        served(&small)?,
    );
    let [many, few] = time_interleaved(5, [&mut || served(&large), &mut || served(&small)])?;
    table.ratio("10,000 trials / 100, served", many, few, 2.0);
    project.testbay("report -q -o small.html")?;
    project.testbay("report large -q -o large.html")?;
    let saved = |name: &str| open(&[&format!("file://{}/{name}", project.path().display())]);
    let [many, few] =
        time_interleaved(5, [&mut || saved("large.html"), &mut || saved("small.html")])?;
    table.ratio("10,000 trials / 100, saved", many, few, 2.0);
    Ok(())
}

/// Copies a stored run, with each of its cases repeated `times` times under new names.
fn multiply(from: &Path, to: &Path, times: usize) -> anyhow::Result<()> {
    let renamed = |text: &str, copy| {
        text.replace("skill:", &format!("skill:{copy}-"))
            .replace("\"skill-", &format!("\"skill-{copy}-"))
    };
    let mut plan: Value = std::fs::read_to_string(from.join("run.json"))?.parse()?;
    let (own, mut tasks) = (plan["tasks"].to_string(), Vec::new());
    for copy in 0..times {
        tasks.extend(serde_json::from_str::<Vec<Value>>(&renamed(&own, copy))?);
        for cell in std::fs::read_dir(from.join("cells"))?.flatten() {
            for trial in std::fs::read_dir(cell.path())?.flatten() {
                let name =
                    cell.file_name().to_string_lossy().replace("skill-", &format!("skill-{copy}-"));
                let (source, target) = (
                    trial.path().join("attempt-000001"),
                    to.join("cells").join(name).join(trial.file_name()).join("attempt-000001"),
                );
                std::fs::create_dir_all(target.join("logs"))?;
                for file in ["result.json", "events.jsonl", "prompt.md", "logs/agent.stdout"] {
                    std::fs::write(
                        target.join(file),
                        renamed(&std::fs::read_to_string(source.join(file))?, copy),
                    )?;
                }
            }
        }
    }
    plan["tasks"] = tasks.into();
    Ok(std::fs::write(to.join("run.json"), plan.to_string())?)
}
