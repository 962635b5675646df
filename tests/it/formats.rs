//! What users have stored must open for ever. Each folder of `formats/` holds what one version of the
//! formats looked like. Add a folder for a new version, and never change an old one.

use serde_json::json;
use testbay_harness::journal::{self, Event};

use crate::backends::{Ability, sandbox_has};
use crate::support::{Project, repository};
use crate::trials::assert_contains;

const ATTEMPT: &str = "run/cells/t--a/repetition-0001/attempt-000001";

fn stored(version: u32) -> Project {
    let project = Project::empty();
    let samples = repository().join(format!("tests/it/formats/{version}"));
    project.sh(&format!("cp -R '{0}/project/.' '{0}/run' .; mkdir -p ~/.local/share/testbay; cp -R '{0}/packs' ~/.local/share/testbay; mkdir -p ~/.config/testbay; cp '{0}/sandbox.json' ~/.config/testbay", samples.display()));
    project
}

#[test]
fn version_1_opens_whole() {
    let project = stored(1);

    let verified = project.json("verify", 0);
    assert_eq!(
        (&verified["tasks"][0]["files"], &verified["referenced"]),
        (&json!(5), &json!(["sample:shared"]))
    );
    project.json(&format!("verify {ATTEMPT}"), 0);
    let pack = &project.json("pack list", 0)["packs"][0];
    assert_eq!([&pack["valid"], &pack["approved"]], [true, true]);
    let report = project.json("report run", 0);
    assert_eq!(
        (&report["cells"][0]["failed"], &report["agents"][0]["mean_input_tokens"]),
        (&json!(1), &json!(7.0))
    );
    assert_eq!(
        project.json("lint-scratch skill.md --baseline lint-baseline.json", 0)["baselined"],
        1
    );
    let rules = project.json("sandbox explain", 0)["rules"].to_string();
    assert_contains(rules, r#"/prompt.md","access":"denied""#);
    let events = journal::read(project.path(ATTEMPT)).unwrap();
    assert!(events.len() == project.read(&format!("{ATTEMPT}/events.jsonl")).lines().count());
    assert!(events.iter().all(|record| record.event != Event::Unknown && record.at.is_some()));
    // The checksums of its task and its agent still come out the same, or it could not be resumed.
    if sandbox_has(Ability::FixedPaths) {
        let id = crate::trials::text(&report["run_id"]);
        project.sh(&format!("mkdir .testbay; mv run .testbay/{id}; $TESTBAY run --resume {id}"));
    }
}

#[test]
fn a_newer_version_is_refused_by_name_and_left_alone() {
    for (file, command) in [
        ("testbay.toml", "pin"),
        ("testbay.lock", "pin"),
        ("../home/.local/share/testbay/packs/registry.json", "pack remove sample"),
        ("../home/.config/testbay/sandbox.json", "sandbox allow ."),
        ("lint-baseline.json", "lint-scratch --baseline lint-baseline.json --update-baseline"),
        ("run/run.json", "report run"),
        (&format!("{ATTEMPT}/prepared.json"), &format!("verify {ATTEMPT}")),
        (&format!("{ATTEMPT}/result.json"), "report run"),
        (&format!("{ATTEMPT}/events.jsonl"), "report run --format html"),
    ] {
        let project = stored(1);
        let newer = if file.ends_with("toml") {
            "version = 2\nunheard_of = 1"
        } else {
            r#"{"version": 2}"#
        };
        project.write(file, newer);
        let said = project.sh(&format!("! $TESTBAY {command} 2>&1"));
        assert_contains(
            said,
            "format version 2, but this testbay reads only up to 1; upgrade testbay",
        );
        assert_eq!(project.read(file), newer);
    }
}

/// Between them these two runs have every kind of suite, check and twin, a custom preset as agent and judge, and snapshots.
#[test]
fn version_1_runs_of_skills_resume_regrade_and_compare() {
    let Some(project) = sandbox_has(Ability::FixedPaths).then(Project::empty) else { return };
    let samples = repository().join("tests/it/formats/1/skills");
    // With these dates the commit is the one that a twin names. git keeps no empty folder.
    project.sh(&format!(
        "cp -R '{0}/project/.' .; git init -q -b main; git add .
        GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000' git commit -qm Start; cp -R '{0}/runs' .testbay
        for folder in .testbay/*/base/* .testbay/*/cells/*/*/*; do mkdir -p $folder/session $folder/workspace; done",
        samples.display()
    ));
    let runs = project.list(".testbay");
    for (run, again) in
        runs.iter().zip(["skills kit --repetitions 1", "--ablate=each --skills-from main --noise"])
    {
        let cells = project.json(&format!("report {run}"), 0)["cells"].clone();
        assert_eq!(cells.as_array().unwrap().len(), 5);

        let now = project.json(&format!("run {again} --against {run}"), 0);
        let compared = now["report"]["comparisons"].as_array().unwrap();
        assert!(compared.iter().all(|comparison| comparison["difference"] == 0.0), "{compared:?}");
        assert!(!now["report"]["warnings"].to_string().contains("not compared"));
        assert_eq!(project.json(&format!("grade {run}"), 0)["report"]["cells"], cells);
        let resumed = project.json(&format!("run --resume {run} --repetitions 2"), 0);
        assert_eq!(resumed["trials"].as_array().unwrap().len(), 10);
    }
}
