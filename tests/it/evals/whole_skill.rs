//! What each arm has installed, and how a skill is invoked by name.

use serde_json::json;

use super::{Fixture, SKILL, echo_cases, repository};
use crate::trials::{Run, agent, assert_contains};

/// An agent that prints its prompt, and lists its workspace and its plugins.
fn listing() -> Option<Fixture> {
    let list = r#"cat; echo; find . -type f | sort; cd "$TESTBAY_PLUGINS_DIR" 2>/dev/null && find . -type f | sort; echo "root ${CLAUDE_PLUGIN_ROOT##*/}""#;
    let cases = json!([{ "prompt": "Name the fish.", "must_contain": ["swordfish"] }]);
    Fixture::new(cases, &agent("a", list))
}

fn lines(run: &Run, agent: &str) -> Vec<String> {
    run.stdout(agent).lines().map(str::to_owned).collect()
}

#[test]
fn a_skill_comes_with_what_it_links_to_and_the_baseline_lacks_only_the_skill() {
    let Some(fixture) = listing() else { return };
    let page = "See [rules](../house/rules.md), `../../shared/a.md`, ../../.env and [more](../../gone.md).";
    for (path, content) in [
        ("skills/tidy/SKILL.md", page),
        ("skills/house/SKILL.md", "house"),
        ("skills/house/rules.md", "rules"),
        ("skills/unrelated/SKILL.md", "other"),
        ("shared/a.md", "Then read [b](b.md)."),
        ("shared/b.md", "b"),
        ("shared/c.md", "c"),
        (".env", "KEY=1"),
    ] {
        fixture.project.write(path, content);
    }

    let run = fixture.run("skills/tidy", 0);

    let both = ["./.agents/skills/house/SKILL.md", "./.agents/skills/house/rules.md"];
    let files = |agent| {
        lines(&run, agent).into_iter().filter(|line| line.starts_with("./")).collect::<Vec<_>>()
    };
    assert_eq!(
        files("a"),
        [
            &["./.agents/shared/a.md", "./.agents/shared/b.md"],
            &both[..],
            &["./.agents/skills/tidy/SKILL.md"]
        ]
        .concat()
    );
    assert_eq!(files("a-no-skills"), both);
    assert_eq!(run.result("a")["changed_files"], 0);
}

#[test]
fn a_skill_that_needs_its_plugin_gets_it() {
    let Some(fixture) = listing() else { return };
    fixture.project.write("skills/tidy/SKILL.md", "Run ${CLAUDE_PLUGIN_ROOT}/bin/sort.");
    fixture.project.write(".claude-plugin/plugin.json", r#"{"name": "house"}"#);
    fixture.project.write("bin/sort", "");

    let run = fixture.run("skills/tidy", 0);

    let has = |agent, end| lines(&run, agent).iter().any(|line| line.ends_with(end));
    assert!(
        has("a", "bin/sort")
            && has("a", "tidy/SKILL.md")
            && !has("a", "root ")
            && !has("a", "evals.json")
    );
    assert!(has("a-no-skills", "bin/sort") && !has("a-no-skills", "SKILL.md"));
    assert_eq!(run.0["report"]["skills"][0]["skill"], "tidy");
}

#[test]
fn a_skill_with_a_part_that_cannot_be_had_does_not_run() {
    let outside = tempfile::tempdir().unwrap();
    let project = repository(echo_cases(&["a"]));
    project.symlink("skills/tidy/scripts", outside.path());
    assert_contains(
        project.json("run . --dry-run", 1).to_string(),
        "`skills/tidy/scripts` is a link that leads out",
    );
}

#[test]
fn no_copy_of_the_answers_is_installed_whatever_its_name() {
    let Some(fixture) = listing() else { return };
    for (path, content) in [
        ("SKILL.md", "Follow example.md."),
        ("example.md", "Name the fish. A swordfish, say."),
        ("notes/draft.txt", "Q: Name the fish.\nA: swordfish"),
        ("tidy-workspace/iteration-1/answer.txt", "swordfish"),
        ("old/1/grading.json", "{}"),
        ("old/1/outputs/answer.txt", "swordfish"),
        (
            "assets/evals.json",
            r#"[{"prompt": "A sample to copy.", "assertions": ["Is filled in"]}]"#,
        ),
        ("assets/backup.json", r#"[{"prompt": "Name the fish.", "must_contain": ["swordfish"]}]"#),
    ] {
        fixture.project.write(&format!("skills/tidy/{path}"), content);
    }
    let listed = lines(&fixture.run("skills/tidy --no-ablate", 0), "a");
    let installed: Vec<_> =
        listed.iter().filter_map(|line| line.strip_prefix("./.agents/skills/tidy/")).collect();
    assert_eq!(installed, ["SKILL.md", "assets/evals.json", "example.md"]);
}

#[test]
fn only_the_arm_with_the_skill_is_told_to_use_it() {
    let Some(fixture) = listing() else { return };
    let told =
        "Use the tidy skill for this: read .agents/skills/tidy/SKILL.md first, and follow it.";
    let first_lines = |run: Run| ["a", "a-no-skills"].map(|agent| lines(&run, agent).remove(0));
    assert_eq!(first_lines(fixture.run(".", 0)), ["Name the fish."; 2]);
    assert_eq!(first_lines(fixture.run(". --invoke --reuse", 0)), [told, "Name the fish."]);
    fixture.json("grade latest", 0);

    fixture.project.write(
        "skills/tidy/SKILL.md",
        SKILL.replace("name:", "disable-model-invocation: true\nname:"),
    );
    assert_eq!(first_lines(fixture.run(".", 0)), [told, "Name the fish."]);
}

#[test]
fn the_earlier_version_gets_what_it_linked_to_then() {
    let Some(fixture) = listing() else { return };
    let project = &fixture.project;
    project.write("skills/tidy/SKILL.md", "Read the pages in references/.");
    project.write(
        "skills/tidy/references/api.v2.md",
        "See [a](../../../shared/old%20rules.md), and ../../house/a.md.",
    );
    project.write("shared/old rules.md", "rules");
    project.write("skills/house/SKILL.md", "house");
    project.write("skills/house/a.md", "a");
    project.sh("rm -r .git; git init -qb main; git add -A; git commit -qm one; rm shared/*");
    assert_eq!(
        project.json("run skills/tidy --dry-run --changed-since main", 0)["suites"][0]["cases"],
        1
    );
    project.write("shared/new.md", "rules");
    project.write("skills/tidy/references/api.v2.md", "See ../../../shared/new.md.");
    let run = fixture.run("skills/tidy --skills-from main --no-ablate", 0);
    let has = |agent, end| lines(&run, agent).iter().any(|line| line.ends_with(end));
    assert_eq!(
        ["old rules.md", "house/a.md", "new.md"].map(|end| (has("a-at-main", end), has("a", end))),
        [(true, false), (true, false), (false, true)]
    );
}

#[test]
fn no_link_brings_the_answers_or_gives_the_baseline_the_skills_own_file() {
    let Some(fixture) = listing() else { return };
    let project = &fixture.project;
    project.write("skills/tidy/SKILL.md", "See ../../shared/ and ../house/SKILL.md.");
    project.write("skills/house/SKILL.md", "house");
    for copy in ["shared/notes.txt", "skills/house/notes.txt"] {
        project.write(copy, "Name the fish. swordfish");
    }
    project.write("docs/guide.md", "guide");
    project.symlink("skills/tidy/references/guide.md", "../../../docs/guide.md");
    let case = json!([{ "prompt": "Name the fish.", "must_contain": ["swordfish"], "files": ["references/guide.md"] }]);
    project.write(super::EVALS, case.to_string());
    let run = fixture.run("skills/tidy", 0);
    let has = |agent, end| lines(&run, agent).iter().any(|line| line.ends_with(end));
    assert_eq!(
        [has("a", "notes.txt"), has("a", "guide.md"), has("a-no-skills", "guide.md")],
        [false, true, false]
    );
}
