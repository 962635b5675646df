//! Nothing in a pack runs unless it is verified, and approved at that exact revision.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use serde_json::json;

use crate::packs::*;
use crate::support::{Project, has_tool, stdout};
use crate::trials::*;

#[test]
fn without_consent_nothing_runs_and_the_review_shows_everything() {
    let keys = r#"setup = { command = "fetch\u001b[2K\nTask fake \u202e", network = ["example.com"], env = ["TOKEN"] }
        variables = { MODE = "x" }
        recipes = ["Dockerfile"]
        needs = ["the service postgres"]"#;
    let Some(project) = with_source(TASK) else { return };
    project.write("../demo/Dockerfile", "FROM somewhere\n");
    commit(&project, &task_with(keys));
    let added = project.json("pack add ../demo", 0);
    for harmless in ["list", "show demo:t", "pack list", "pack update demo", "verify --task demo:t"]
    {
        project.run(harmless).success();
    }

    for command in ["run", "validate", "prepare"] {
        let error = &project.json(&format!("{command} --task demo:t"), 4)["error"];
        assert_eq!(
            (&error["kind"], &error["review"]["identity"]),
            (&json!("consent_required"), &added["identity"])
        );
        assert_eq!(
            error["review"]["tasks"][0]["commands"][0]["command"],
            "fetch\x1b[2K\nTask fake \u{202e}"
        );
    }
    let shown =
        String::from_utf8(project.run("run --task t").code(4).get_output().stderr.clone()).unwrap();
    for part in [
        "setup (network: example.com; your variables: TOKEN)\n    | fetch\\u{1b}[2K\n    | Task fake \\u{202e}\n",
        "check-1 (network: none; your variables: none)\n    | sh tests/run.sh\n",
        "reads the system, toolchains, its workspace",
        "sets MODE=x",
        "needs the service postgres",
        "| FROM somewhere",
    ] {
        assert_contains(&shown, part);
    }
    assert!(project.list(".testbay").is_empty() && project.list("../tmp").is_empty());
}

#[test]
fn consent_covers_one_identity_and_an_update_shows_what_changed() {
    let two = TASK.to_owned() + &TASK.replace("\"t\"", "\"old\"");
    let Some(project) = with_source(&two) else { return };
    let first = project.json("pack add ../demo", 0);
    assert_eq!(
        Run::of(&project, "--task demo:t --yes", 0).verdicts(),
        ["oracle passed", "nop failed"]
    );
    let run = Run::of(&project, "--task demo:*", 0);
    assert!(project.list("../tmp").is_empty(), "the private copy is removed");

    commit(
        &project,
        &(TASK.replace("sh tests", "true; sh tests") + &TASK.replace("\"t\"", "\"new\"")),
    );
    project.run("pack update demo").success();

    let review = &project.json("run --task demo:t", 4)["error"]["review"];
    assert_eq!(
        review["changes"],
        json!({ "since": first["commit"], "added": ["new"], "removed": ["old"], "changed": ["t"] })
    );
    let stale = format!("run --task demo:t --yes --expect-identity {}", text(&first["identity"]));
    assert_eq!(project.json(&stale, 1)["error"]["kind"], "identity_mismatch");
    project.json("run --task demo:t --yes --expect-identity=", 1);
    project.json(&format!("run --task demo:t --expect-identity {}", text(&review["identity"])), 4);
    // The earlier run still names the version that it used.
    project.json(&format!("grade {}", run.root("oracle")), 0);
    project.run("run --resume latest").success();
    project.sh("$TESTBAY pack remove demo; $TESTBAY pack add ../demo --ref $(git -C ../demo rev-parse --short HEAD~)");
    project.json("run --task demo:t", 4);
}

#[test]
fn an_expected_identity_is_an_error_on_a_local_task() {
    let Some(project) = project(TASK) else { return };
    assert_contains(project.pinned().error("run --expect-identity sha256:0", 2), "local task");
}

#[test]
fn a_changed_store_is_refused_listed_as_invalid_and_restored_by_update() {
    let Some((project, added)) = installed() else { return };
    project.sh("git clone -q ../demo ../other; cd ../other; sed -i.old s/demo/other/ testbay.toml; git commit -qam rename; $TESTBAY pack add .");
    tamper(&project, &added, "hidden/run.sh");

    for command in ["run --task demo:t --yes", "show demo:t"] {
        assert_eq!(project.json(command, 1)["error"]["kind"], "checksum_mismatch");
    }
    let listing = project.json("list", 0);
    assert_eq!([&listing["packs"][0]["valid"], &listing["packs"][1]["valid"]], [false, true]);
    assert_eq!(listing["tasks"][0]["ref"], "other:t");
    project.run("pack update demo").success();
    project.json("run --task demo:t", 4);
    project.sh(&format!("chmod -R u+w '{0}'; rm -r '{0}'", text(&added["path"])));
    assert_contains(project.json("pack list", 0).to_string(), "is missing");
}

/// Runs the pack's task on a terminal, up to the question.
fn asked(project: &Project) -> Child {
    let spawn = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut command = project.program("sh");
    command.args(["-c", "python3 -c \"$0\" \"$TESTBAY\" run --task demo:t --agent oracle", spawn]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut seen = Vec::new();
    while !seen.ends_with(b"[y/N] ") {
        let mut byte = [0];
        child.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    child
}

fn answer(mut child: Child, line: &str) -> (Option<i32>, String) {
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(line.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned())
}

#[test]
fn a_terminal_asks_and_what_was_reviewed_is_what_runs() {
    let Some((project, added)) = installed().filter(|_| has_tool("python3")) else { return };
    assert_eq!(answer(asked(&project), "\n").0, Some(4));
    assert_eq!(answer(asked(&project), "\x03").0, Some(130));
    assert!(project.list("../tmp").is_empty());

    let waiting = asked(&project);
    tamper(&project, &added, "hidden/run.sh");
    let (status, output) = answer(waiting, "y\n");

    assert_eq!(status, Some(0));
    assert_contains(
        project.sh("cat .testbay/run-*/cells/demo--t--oracle/*/*/result.json") + &output,
        "\"status\": \"passed\"",
    );
}

#[test]
fn consent_fails_if_the_pack_changed_meanwhile() {
    let Some((project, _)) = installed().filter(|_| has_tool("python3")) else { return };
    let waiting = asked(&project);
    commit(&project, &format!("{TASK}# changed"));
    project.run("pack update demo").success();

    let (status, output) = answer(waiting, "y\n");

    assert_eq!(status, Some(1));
    assert_contains(output, "changed while it was being reviewed");
    assert_eq!(project.json("pack list", 0)["packs"][0]["approved"], false);
}

#[test]
fn a_review_that_is_too_long_is_refused_and_never_cut() {
    let long = |id: usize, bytes: usize| {
        TASK.replace("\"t\"", &format!("\"t{id}\"")).replace("sh tests", &"x".repeat(bytes))
    };
    let Some(project) = with_source(&long(0, 65 << 10)) else { return };
    assert_contains(project.error("pack add ../demo", 2), "64 KiB");
    project.write("../demo/Dockerfile", "#".repeat(65 << 10));
    commit(&project, &task_with("recipes = ['Dockerfile']"));
    assert_contains(project.error("pack add ../demo", 2), "64 KiB");
    commit(&project, &(0..20).map(|id| long(id, 60 << 10)).collect::<String>());
    assert_contains(project.error("pack add ../demo", 2), "1 MiB");
}

#[test]
fn every_path_into_the_store_is_gated() {
    let Some(project) = with_source(&format!("{TASK}{}", agent("theirs", SOLVE))) else { return };
    project.symlink("early", project.path("../home/.local/share/testbay/packs/demo@0123456789"));
    assert_contains(project.error("run --task ./early", 2), "not an installed version");
    let added = project.json("pack add ../demo", 0);
    let store = text(&added["path"]);
    project.symlink("alias", store);
    project.symlink("only/testbay.toml", format!("{store}/testbay.toml"));

    for path in [
        store,
        "alias",
        "./alias/start",
        "alias/hidden/..",
        "alias/testbay.toml",
        "only",
        "./alias:t",
    ] {
        project.json(&format!("run --task {path}"), 4);
    }
    for command in ["run --manifest alias", "check-guard --manifest only"] {
        assert_contains(project.error(command, 2), "in the pack store");
    }
    project.json("run --task demo:t --yes --agent theirs", 2);
    assert_eq!(Run::of(&project, "--task ../demo --agent oracle", 0).verdicts(), ["oracle passed"]);
}

#[test]
fn references_prefer_the_project_then_packs_then_examples() {
    let Some(project) = with_source(
        &(TASK.to_owned()
            + &TASK.replace("\"t\"", "\"greeter\"\ntags = ['Straße']\ndifficulty = 'Easy'")),
    ) else {
        return;
    };
    let shown = |reference: &str| project.json(&format!("show {reference}"), 0)["ref"].clone();
    assert_eq!(shown("greeter"), "examples:greeter");
    project.run("pack add ../demo").success();
    assert_eq!(shown("greeter"), "demo:greeter");
    let filtered = project.json("list --tag STRASSE --difficulty easy", 0);
    assert_eq!(filtered["tasks"].as_array().unwrap().len(), 1);

    project.sh("git clone -q ../demo ../other; cd ../other; sed -i.old s/demo/other/ testbay.toml; git commit -qam rename; $TESTBAY pack add .");
    assert_contains(project.error("show t", 2), "`demo:t`, `other:t`");
    project.write("testbay.toml", "[[task]]\nid = 't'");
    project.run("pin").success();
    assert_eq!(shown("t"), "t");
    let text = stdout(&project.run("show demo:t"));
    assert_contains(&text, "testbay/packs/demo@");
    assert!(!["run.sh", "solution", "HIDDEN"].iter().any(|secret| text.contains(secret)), "{text}");
    assert_eq!(text, stdout(&project.run("show demo:t")));
}

#[test]
fn the_lock_keeps_a_project_on_its_version_of_a_pack() {
    let Some((project, added)) = installed() else { return };
    project.write("testbay.toml", "tasks = ['demo:*']");
    assert_eq!(project.json("run --yes", 1)["error"]["kind"], "not_pinned");
    project.sh("$TESTBAY pin; $TESTBAY verify; $TESTBAY run --yes");
    commit(&project, &TASK.replace("sh tests", "false && sh tests"));
    project.run("pack update demo").success();

    assert_eq!(Run::of(&project, "--agent oracle", 0).verdicts(), ["oracle passed"]);

    project.run("pack remove demo").success();
    assert_contains(project.error("run", 1), &format!("--ref {}", text(&added["commit"])));
}

#[test]
fn the_store_is_read_once_however_many_trials_there_are() {
    let Some((project, _)) = installed().filter(|_| has_tool("strace")) else { return };
    project.sh("strace -f -y -e trace=openat -o trace $TESTBAY run --task demo:t --yes --repetitions 5 --no-sandbox");
    assert_eq!(project.sh("grep -c 'packs/demo@.*/hidden/run.sh>' trace"), "1");
}
