//! Rounds of the kill stress for a skill's own evals.

use anyhow::ensure;

use super::kills::Kill;
use crate::test_project::{TestProject, expect_verdicts, trials};

const SKILL: &str = "---\nname: skill\ndescription: Answers.\n---\n";
const EVALS: &str = r#"[{"prompt": "Answer.", "assertions": [{"type": "file_contains", "path": "answer", "value": "42"}]}]"#;
const RUN: &str = "run skill --repetitions 2 --no-ablate";

fn write_suite(project: &TestProject) -> anyhow::Result<()> {
    project.write("skill/SKILL.md", SKILL)?;
    project.write("skill/evals/evals.json", EVALS)
}

pub fn init(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    project.write("skill/SKILL.md", SKILL)?;
    kill("init --skill skill")?;
    if !project.path("skill/evals/evals.json").exists() {
        project.json("init --skill skill")?;
    }
    project.json("run skill --dry-run")?;
    Ok(std::fs::remove_dir_all(project.path("skill"))?)
}

/// The killed run copies half of its trials and runs the others.
pub fn run_with_reuse(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    write_suite(project)?;
    project.json("run skill --repetitions 1 --no-ablate")?;
    kill(&format!("{RUN} --reuse"))?;
    let next = project.json(&format!("{RUN} --reuse"))?;
    expect_verdicts(&next, 4)?;
    ensure!(
        trials(&next).iter().filter(|trial| trial["reused"] == true).count() >= 2,
        "a paid trial was lost"
    );
    project.json("clean --all").map(drop)
}

pub fn grade(project: &TestProject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    if round == 0 {
        write_suite(project)?;
        project.json(RUN)?;
    }
    kill("grade latest")?;
    let report = project.json("report")?;
    ensure!(report["partial"] == false && report["agents"][0]["passed"] == 2, "a verdict was lost");
    expect_verdicts(&project.json("grade latest")?, 4)
}
