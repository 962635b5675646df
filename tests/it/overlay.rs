//! `run --overlay` gives the verdicts and patches that plain copies give.

use crate::backends::{Ability, sandbox_has};
use crate::support::skip;
use crate::trials::*;

#[test]
fn an_overlay_makes_no_difference_to_a_verdict_or_a_patch() {
    if !sandbox_has(Ability::Overlay) {
        return;
    }
    let check = "grep -q own conftest.py && test ! -e sub/conftest.py && test ! -e .agents/skills/tidy && sh tests";
    let manifest = [
        task_with("git = true").replace("sh tests", check),
        agent(
            "edits",
            "git log --oneline && echo 42 >> a.txt && echo 42 > answer && chmod +x sub/b.txt",
        ) + "skills = ['tidy']",
        agent(
            "removes",
            "rm -r a.txt sub conftest.py; mkdir sub; echo x > sub/conftest.py; echo 42 > answer",
        ),
        agent(
            "replaces",
            "rm -r sub answer; echo x > sub; mkdir answer; ln -s /usr tests; echo x > conftest.py",
        ),
        "[[agent]]\nid = 'replays'\nreplay = 'script'\n[[agent]]\nid = 'oracle'".to_owned(),
    ];
    for is_ordinary in [false, true] {
        let Some(project) = project(&manifest.concat()) else { return };
        let project = project
            .file("start/conftest.py", "own")
            .file("tidy/SKILL.md", "")
            .file("script", r#"{"type":"remove","path":"sub"}"#)
            .pinned();
        let project = if is_ordinary { project.for_ordinary_user() } else { project };
        if !project.sh("bwrap --help").contains("--overlay") {
            return skip("bubblewrap is older than 0.11");
        }

        let (layered, plain) = (Run::of(&project, "--overlay", 0), Run::of(&project, "", 0));

        assert_eq!(
            layered.verdicts(),
            [
                "edits passed",
                "removes passed",
                "replaces failed",
                "replays failed",
                "oracle passed"
            ]
        );
        for agent in ["edits", "removes", "replaces", "replays", "oracle"] {
            assert_eq!(
                layered.read(agent, "changes.patch"),
                plain.read(agent, "changes.patch"),
                "{agent}"
            );
            assert_eq!(
                layered.result(agent)["restored_hooks"],
                plain.result(agent)["restored_hooks"],
                "{agent}"
            );
        }
        assert_eq!(project.sh("cat .testbay/run-*/base/t*/answer | sort -u"), "0");
        let root = layered.root("oracle");
        assert_eq!(
            project.sh(&format!("ls {root}/workspace; $TESTBAY exec {root} -- cat a.txt")),
            "answer\na"
        );
        project.json(&format!("grade {}", layered.root("removes")), 0);
        assert_contains(
            project.json("run --overlay --backend landlock", 3).to_string(),
            "needs bubblewrap 0.11",
        );
    }
}
