//! Skills: pinned, installed where the agent looks, and kept from its twin.

use serde_json::json;

use crate::support::Project;
use crate::trials::*;

fn with_skill(agents: &str) -> Option<Project> {
    let project = project(&(task_with("git = true") + agents))?;
    Some(
        project
            .file("tidy/SKILL.md", "42")
            .file("tidy/evals/key", "secret")
            .file("tidy/scripts/evals", "kept")
            .pinned(),
    )
}

#[test]
fn an_agent_has_its_skill_without_the_evals_and_its_twin_has_none() {
    let look = r#"git status --short; cd "$TESTBAY_SKILLS_DIR" && find . -type f | sort && cp tidy/SKILL.md "$TESTBAY_WORKSPACE/answer""#;
    let agents = agent("a", look)
        + "skills = ['tidy']"
        + &agent("home", &format!("test -d ~/.mine/tidy && {look}"))
        + "skills = ['tidy']\nskills_dir = '~/.mine'";
    let Some(project) = with_skill(&agents) else { return };

    let run = Run::of(&project, "--ablate", 0);

    assert_eq!(
        run.verdicts(),
        ["a-no-skills failed", "a passed", "home-no-skills failed", "home passed"]
    );
    assert_eq!(run.stdout("a"), "./tidy/SKILL.md\n./tidy/scripts/evals\n");
    assert_eq!(run.result("a")["changed_files"], 1);
    let baselines: Vec<_> =
        run.0["report"]["comparisons"].as_array().unwrap().iter().map(|c| &c["baseline"]).collect();
    assert_eq!(baselines, ["a-no-skills", "home-no-skills"]);
    project.json(&format!("grade {}", run.root("a-no-skills")), 1);
    project.json("run --resume latest", 0);
}

#[test]
fn a_skill_is_held_to_the_lock() {
    let Some(project) = with_skill(&(agent("a", SOLVE) + "skills = ['tidy']")) else { return };
    project.write("tidy/evals/key", "changed");
    project.run("verify").success();
    project.write("tidy/SKILL.md", "changed");
    for command in ["verify", "run"] {
        assert_eq!(project.json(command, 1)["error"]["mismatches"][0]["part"], "skill tidy");
    }
    std::fs::remove_file(project.path("tidy/SKILL.md")).unwrap();
    assert_contains(project.json("pin", 2).to_string(), "not a folder with a SKILL.md");
}

#[test]
fn the_report_warns_of_an_arm_that_never_used_its_skill() {
    let streaming = |id, event: serde_json::Value| {
        agent(id, &format!("echo '{event}'")) + "skills = ['tidy']\nstream = 'testbay'"
    };
    let agents = streaming(
        "uses",
        json!({ "type": "tool_started", "name": "Read", "input": { "path": ".agents/skills/tidy/SKILL.md" } }),
    ) + &streaming("loads", json!({ "type": "session", "skills": ["tidy"] }))
        + &streaming("misses", json!({ "type": "session", "skills": ["untidy"] }));
    let Some(project) = with_skill(&agents) else { return };

    let run = Run::of(&project, "", 0);

    let mut warnings = run.0["report"]["warnings"].as_array().unwrap().clone();
    // Landlock adds this one when root runs the tests.
    warnings.retain(|warning| !text(warning).starts_with("The sandbox was weakened"));
    assert_eq!(warnings.len(), 2);
    assert_contains(text(&warnings[0]), "loads loaded the skill tidy but never used it");
    assert_contains(text(&warnings[1]), "misses never loaded or used");
}

#[test]
fn a_task_that_hands_the_skill_to_the_twin_is_refused() {
    let Some(project) = with_skill(&(agent("a", SOLVE) + "skills = ['tidy']")) else { return };
    let project = project.file("start/docs/SKILL.md", "42").pinned();
    assert_contains(project.json("run --ablate", 2).to_string(), "as `docs/SKILL.md`");
    project.json("run --min-pass-rate 1", 0);
}
