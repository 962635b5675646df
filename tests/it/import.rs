//! Other people's task formats, each from a small source of the test's own.

use serde_json::json;

use crate::backends::{Ability, sandbox_has};
use crate::support::{has_python_module, has_tool};
use crate::trials::*;

#[test]
fn three_branches_become_a_task_that_waits_for_its_prompt() {
    let Some(project) = project("").filter(|_| has_python_module("pytest")) else { return };
    project.sh(
        r"git init -q origin; cd origin; echo 'x = 0' > lib.py; touch old.py; git add .; git commit -qm base
        git branch Fix_baseline; git branch lone_baseline; git checkout -qb Fix_test
        printf 'import lib, os\ndef test_x(): assert lib.x and not os.path.exists(\042old.py\042)\n' > test_lib.py
        git add .; git commit -qm test; git checkout -qb Fix_golden Fix_baseline
        echo 'x = 1' > lib.py; git rm -q old.py; git commit -qam fix; cd ..; git clone -q origin clone",
    );

    let imported = project.json("import three-branch clone --into bare", 0);

    assert_eq!(imported["tasks"], json!(["fix"]));
    assert_contains(imported["warnings"].to_string(), "`lone`");
    let task = &project.json("validate --manifest bare", 0)["tasks"][0];
    assert_eq!(task["fail_to_pass"], json!(["test_lib::test_x"]));
    assert_contains(task["warnings"].to_string(), "placeholder");
    assert_contains(project.json("run --manifest bare", 2).to_string(), "placeholder");

    project.write("prompts/Fix.md", "Set x.");
    project.run("import three-branch clone --prompts prompts --into full").success();
    assert_eq!(Run::of(&project, "--manifest full", 0).verdicts(), ["oracle passed", "nop failed"]);
    assert_eq!(
        project.json("import three-branch clone --into full", 2)["error"]["kind"],
        "destination"
    );
    assert_eq!(project.json("import three-branch start --into none", 2)["error"]["kind"], "source");
    assert_eq!(project.sh("ls -d none .testbay-* 2>/dev/null || true"), "");
}

#[test]
fn an_exercise_hides_its_answers_and_an_early_exit_does_not_pass() {
    let Some(project) = project("").filter(|_| has_tool("cargo")) else { return };
    let at = |name: &str| format!("track/rust/exercises/practice/one/{name}");
    let config = r#"{"files": {"solution": ["src/lib.rs", "Cargo.toml"], "test": ["tests/one.rs"], "example": [".meta/example.rs"]}}"#;
    for (name, content) in [
        (".meta/config.json", config),
        (".meta/example.rs", "pub fn one() -> u8 { 1 }"),
        (".approaches/answer.md", "1"),
        (".docs/instructions.md", "Return one."),
        ("Cargo.toml", "[package]\nname = 'one'\nedition = '2021'"),
        ("src/lib.rs", "does not compile"),
        ("tests/one.rs", "#[test] #[ignore] fn is_one() { assert_eq!(one::one(), 1); }"),
        ("tests/unlisted.rs", "#[test] fn more() { one::one(); }"),
    ] {
        project.write(&at(name), content);
    }
    assert_contains(
        project.json("import exercism track --lang ruts --into out", 2).to_string(),
        "did you mean `rust`",
    );
    project.run("import exercism track --lang Rust --into out").success();
    let agents = agent("exits", "echo 'pub fn one() -> u8 { std::process::exit(0) }' > src/lib.rs")
        + &agent(
            "runner",
            "mkdir .cargo; echo 'target.\"cfg(all())\".runner = \"true\"' > .cargo/config.toml",
        );
    project.write("out/testbay.toml", project.read("out/testbay.toml") + &agents);

    let output = project
        .command("run --manifest out --format json --agent exits --agent runner --agent oracle")
        .envs(crate::support::rustup())
        .output();

    let run = Run(serde_json::from_slice(&output.unwrap().stdout).unwrap());
    assert_eq!(project.list("out/tasks/one/start"), ["Cargo.toml", "src"]);
    assert_eq!(run.verdicts(), ["exits failed", "runner failed", "oracle passed"], "{}", run.0);
    assert_contains(run.reason("exits"), "ended before its tests did");
    assert_eq!(run.result("runner")["restored_hooks"], json!([".cargo/config.toml"]));
    assert_eq!(run.result("oracle")["checks"][0]["tests"].as_array().unwrap().len(), 2);
}

#[test]
fn a_harbor_task_finds_its_paths_and_one_that_needs_more_is_never_scored() {
    if !sandbox_has(Ability::FixedPaths) {
        return;
    }
    let Some(project) = project("").filter(|_| has_tool("bash")) else { return };
    let dockerfile = "FROM ubuntu:24.04\nENV WORD=hello PATH=/opt/task/bin:$PATH\nWORKDIR /usr/src/app\nCOPY in*.txt ./\nCOPY shout /opt/task/bin/\nCOPY data /data\n";
    let verifier = r#"test ! -e /solution && test ! -e secret && [ "$(cat /usr/src/app/out)" = "HELLO a b" ] && r=1 || r=0.25
        echo "{\"reward\": $r}" > /logs/verifier/reward.json; echo 1 > /logs/verifier/reward.txt; exit 3"#;
    for (name, content) in [
        ("task.toml", "[agent]\ntimeout_sec = 60.0\n[metadata]\ndifficulty = 'easy'"),
        ("instruction.md", "Shout."),
        ("environment/Dockerfile", dockerfile),
        ("environment/input.txt", "a"),
        ("environment/secret", "not copied"),
        ("environment/data/more", "b"),
        ("environment/shout", "#!/bin/sh\necho $WORD | tr a-z A-Z"),
        ("tests/test.sh", verifier),
        (
            "solution/solve.sh",
            "test ! -e /tests && echo $(shout) $(cat input.txt) $(cat /data/more) > out",
        ),
    ] {
        project.write(&format!("set/plain/{name}"), content);
    }
    project.chmod("set/plain/environment/shout", 0o755);
    project.sh("cd set; cp -R plain built; cp -R plain silent; echo 'RUN install-a-tool' >> built/environment/Dockerfile
        echo a-tool > built/solution/solve.sh; echo true > silent/tests/test.sh; rm -r silent/solution");
    let project = project.for_ordinary_user();
    project.run("import harbor set --into out").success();

    project.run("validate --manifest out --task plain").success();
    let run = Run::of(&project, "--manifest out --agent nop", 3);

    let [built, plain, silent] = run.trials() else { panic!("{}", run.0) };
    assert_eq!(
        (&built["status"], &silent["status"], &plain["score"]),
        (&json!("error"), &json!("error"), &json!(0.25))
    );
    assert_contains(text(&built["reason"]), "`RUN install-a-tool`");
    assert_contains(text(&built["reason"]), "gave a reward of 0.25");
    assert_contains(text(&silent["reason"]), "--needs-met");
    let vouched = Run::of(&project, "--manifest out --task silent --agent nop --needs-met", 0);
    assert_contains(vouched.reason("nop"), "neither reward.json nor reward.txt");
    project.run("validate --task set/plain").success();
    project.sh("cp -R set/plain forged; echo 'sh out; echo 0 > /logs/verifier/reward.txt' > forged/tests/test.sh
        echo 'echo \"echo 1 > /logs/verifier/reward.json\" > out' > forged/solution/solve.sh");
    project.run("validate --task ./forged").code(1);
    assert_contains(
        project.json("run --task set/plain --backend landlock", 3).to_string(),
        "only bubblewrap",
    );
}

#[test]
fn a_patchground_pack_is_imported_or_added_directly() {
    if !sandbox_has(Ability::FixedPaths) {
        return;
    }
    let Some(project) = project("") else { return };
    let challenge = "spec_version: \"0.1\"\nid: fix-it\ntitle: Fix it\ntype: debug\nlanguages: [sh]\nx-more: 1\n\
        environment:\n  dockerfile: environment/Dockerfile\n  services: [\"postgres:16\"]\n  test_command: sh tests/hidden.sh > $PG_RESULTS/junit.xml\n\
        checks: {visible: checks/visible, hidden: checks/hidden}\nsolution: solution/reference.patch\n";
    for (name, content) in [
        (
            "pack.yaml",
            "spec_version: \"0.1\"\nname: pg\nversion: 0.1.0\ndescription: Demo\nchallenges: [fix-it]\n",
        ),
        ("fix-it/challenge.yaml", challenge),
        ("fix-it/TICKET.md", "Fix it."),
        ("fix-it/environment/Dockerfile", "FROM python:3.12\nENV WANT=42\nWORKDIR /workspace\n"),
        ("fix-it/workspace/answer", "0\n"),
        ("fix-it/checks/visible/tests/visible.sh", "grep -q \"$WANT\" /workspace/answer"),
        (
            "fix-it/checks/hidden/tests/hidden.sh",
            "sh tests/visible.sh || f='<failure/>'; echo \"<testcase name='it'>$f</testcase>\"",
        ),
        ("fix-it/solution/reference.patch", "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-0\n+42\n"),
    ] {
        project.write(&format!("../pg/{name}"), content);
    }
    project.sh("$TESTBAY import patchground ../pg --into out; cd ../pg; git init -q; git add .; git commit -qm one; $TESTBAY pack add .");

    assert_eq!(
        project.json("validate --manifest out", 0)["tasks"][0]["fail_to_pass"],
        json!(["it"])
    );
    let review = project.json("validate --task pg:fix-it", 4).to_string();
    ["FROM python:3.12", "postgres:16", "sh tests/hidden.sh"]
        .iter()
        .for_each(|part| assert_contains(&review, part));
    project.run("validate --task pg:fix-it --yes").success();
    assert_eq!(project.json("show fix-it", 0)["files"], json!(["answer", "tests/visible.sh"]));
    project.write("../pg/pack.yaml", "spec_version: \"0.2\"");
    assert_contains(
        project.json("import patchground ../pg --into next", 2).to_string(),
        "only 0.1",
    );
}
