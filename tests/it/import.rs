//! Other people's task formats, each from a small source of the test's own.

use serde_json::json;

use crate::support::has_tool;
use crate::trials::*;

#[test]
fn three_branches_become_a_task_that_waits_for_its_prompt() {
    let Some(project) = project("").filter(|_| has_pytest()) else { return };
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
