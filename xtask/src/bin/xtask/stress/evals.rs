//! Rounds of the kill stress for a skill's own evals.

use anyhow::ensure;
use serde_json::{Value, json};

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

/// The worker passes once its skill says "Always". The editor adds that word, or for `draft`, a case.
const EDITING: &str = r#"
[[agent]]
id = "worker"
command = "grep -o Always .agents/skills/skill/SKILL.md"

[[agent]]
id = "editor"
command = """case $(cat) in
  *"write evals"*) mkdir -p evals; echo '{"evals": [{"id": 1, "prompt": "Say when.", "must_contain": "Always"}]}' > evals/evals.json ;;
  *) grep -q Always SKILL.md || echo Always >> SKILL.md ;;
esac"""

[judge]
command = """echo '{"better": "neither", "evidence": "They are alike."}'"""
"#;

/// Starts again with a skill that has this many cases, and no runs.
fn start_editing(project: &TestProject, cases: usize) -> anyhow::Result<()> {
    project.shell("rm -rf skill .testbay testbay.lock")?;
    project.write("testbay.toml", EDITING)?;
    project.write("skill/SKILL.md", SKILL)?;
    let case = |id| json!({ "id": id, "prompt": format!("Case {id}"), "must_contain": "Always" });
    if cases > 0 {
        project
            .write("skill/evals/evals.json", &Value::from_iter((0..cases).map(case)).to_string())?;
    }
    Ok(())
}

pub fn draft(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const DRAFT: &str = "draft skill --editor editor";
    start_editing(project, 0)?;
    kill(DRAFT)?;
    if !project.path("skill/evals/evals.json").exists() {
        project.json(DRAFT)?;
    }
    project.json("run skill --dry-run").map(drop)
}

pub fn improve(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const IMPROVE: &str = "improve skill --editor editor --rounds 1 --apply";
    let page = || std::fs::read_to_string(project.path("skill/SKILL.md"));
    start_editing(project, 6)?;
    kill(IMPROVE)?;
    if page()? == SKILL {
        ensure!(project.json(IMPROVE)?["outcome"] == "confirmed", "the gain was lost");
    }
    ensure!(page()? == format!("{SKILL}Always\n"), "the skill is partly edited");
    Ok(())
}

pub fn compare(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    start_editing(project, 2)?;
    project.json("run skill --agent worker --repetitions 2")?;
    kill("compare")?;
    project.json("compare")?;
    let report = project.json("report")?;
    ensure!(
        report["preferences"][0]["ties"] == 4,
        "a pair was lost or counted twice: {}",
        report["preferences"]
    );
    Ok(())
}
