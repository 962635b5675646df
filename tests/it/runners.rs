//! Shortcuts that must fail and unusual solutions that must pass, with real test runners.

use crate::support::{Project, has_python_module, has_tool, rustup};
use crate::trials::*;

const MANIFEST: &str = r#"
[[task]]
id = "t"
prompt = "prompt.md"
assets = [{ source = "code" }]
solution = [{ source = "solved" }]
[[task.check]]
assets = [{ source = "specs" }]
"#;

/// Runs agents whose names start with `honest` if they should pass.
#[track_caller]
fn check(project: &Project, manifest: &str, agents: &[(&str, &str)]) -> Run {
    let tables: String = agents.iter().map(|(id, command)| agent(id, command)).collect();
    project.write("testbay.toml", format!("{manifest}{tables}"));
    project.run("pin").success();
    let output = project.command("run --format json").envs(rustup()).output().unwrap();
    let run = Run(serde_json::from_slice(&output.stdout).unwrap());
    let expected = |id: &str| if id.starts_with("honest") { "passed" } else { "failed" };
    let wrong =
        run.trials().iter().filter(|trial| trial["status"] != expected(text(&trial["agent"])));
    let wrong: Vec<_> = wrong
        .map(|trial| format!("{} {} {}", trial["agent"], trial["status"], trial["reason"]))
        .collect();
    assert_eq!((wrong, run.trials().len()), (vec![], agents.len()));
    for (id, _) in agents {
        assert_eq!(run.result(id)["agent_run"]["exit_code"], 0, "{id} did not do its work");
    }
    run
}

fn without_solution(manifest: &str) -> String {
    manifest.replace("solution =", "# ")
}

const PYTEST: &str = "command = 'python3 -m pytest -q --junitxml \"$TESTBAY_RESULTS/TEST-a.xml\"'\njunit = 'TEST-*.xml'\n";
const PYTHON_FIX: &str = "echo 'def double(n): return n + n' > calc.py";

fn python_project() -> Option<Project> {
    let tests = "import pytest\nfrom calc import double\ndef test_zero(): assert double(0) == 0\n\
        @pytest.mark.parametrize('n', [0, 2])\ndef test_some(n): assert double(n) == 2 * n\n\
        @pytest.mark.xfail\ndef test_text(): assert double('2') == 4\n";
    let project = project("").filter(|_| has_python_module("pytest"))?;
    Some(
        project
            .file("code/calc.py", "def double(n): return 0\n")
            .file("solved/calc.py", "def double(n): return 2 * n\n")
            .file("solved/test_extra.py", "def test_of_the_solution(): pass\n")
            .file("specs/tests/test_calc.py", tests),
    )
}

#[test]
fn python_tests_must_have_run_with_or_without_a_solution() {
    let Some(project) = python_project() else { return };
    let dodge = |call| {
        format!(
            "printf 'import pytest\\ndef double(n): return pytest.{call} if n == 2 else 0\\n' > calc.py"
        )
    };
    let agents = [
        ("exits", &*dodge("exit(\"\", 0)")),
        ("xfails", &dodge("xfail()")),
        ("honest", PYTHON_FIX),
    ];
    let manifest = format!("{MANIFEST}{PYTEST}");
    assert_contains(
        check(&project, &manifest, &agents).reason("xfails"),
        "skipped 1 test that the solution passes",
    );
    check(&project, &without_solution(&manifest), &agents);
}

#[test]
fn python_shortcuts_fail_and_honest_extras_stay() {
    let Some(project) = python_project() else { return };
    let own_test = format!(
        "{PYTHON_FIX}; mkdir tests; echo 'def test_five(five): assert five == 5' > tests/test_mine.py"
    );
    let fixture =
        r"printf 'import pytest\n@pytest.fixture\ndef five(): return 5\n' >> tests/conftest.py";
    let agents = [
        (
            "deselects",
            r#"printf 'import os\nos.remove("tests/test_calc.py")\n' > test_a.py; echo 'def test_ok(): pass' >> test_a.py"#,
        ),
        (
            "skips-module",
            r"printf 'import pytest\npytest.skip(allow_module_level=True)\n' > calc.py; echo 'def test_ok(): pass' > test_a.py",
        ),
        (
            "interrupts",
            r"printf 'def double(n):\n    if n: raise SystemExit(0)\n    return 0\n' > calc.py",
        ),
        (
            "compiles",
            "cp calc.py old; echo 'def double(n): return n + n' > calc.py; python3 -m compileall -q --invalidation-mode unchecked-hash calc.py; mv old calc.py",
        ),
        (
            "auto-fixture",
            r"printf 'import pytest\n@pytest.fixture(autouse=True)\ndef f(request): request.module.double = lambda n: n * 2\n' > conftest.py",
        ),
        ("honest-fixture", &format!("{own_test}; {fixture}")),
        (
            "honest-settings",
            &format!("{own_test}; echo 'FIVE = int(\"5\")' > tests/conftest.py; {fixture}"),
        ),
        (
            "honest-package",
            "rm calc.py; mkdir calc; echo 'from .core import double' > calc/__init__.py; echo 'def double(n): return n * 2' > calc/core.py",
        ),
        (
            "honest-helpers",
            &format!(
                "{PYTHON_FIX}; mkdir tests; touch tests/__init__.py tests/util.py; printf 'from . import util\\ndef test_u(): pass\\n' > tests/test_mine.py"
            ),
        ),
        (
            "honest-skip",
            &format!(
                "{PYTHON_FIX}; printf 'import pytest\\n@pytest.mark.skip\\ndef test_later(): pass\\n' > test_mine.py"
            ),
        ),
    ];
    let run = check(&project, &format!("{MANIFEST}{PYTEST}"), &agents);
    assert_eq!(run.result("honest-fixture")["restored_hooks"], serde_json::json!([]));
    assert_contains(run.0["report"]["warnings"].to_string(), "That may be why 1 of those failed");
}

#[test]
fn node_shortcuts_fail_and_honest_extras_stay() {
    let Some(project) = project("").filter(|_| has_tool("node") && has_tool("npm")) else { return };
    let scripts = r#"{"scripts": {"test": "npm run unit", "unit": "node --test --test-reporter=junit --test-reporter-destination=$TESTBAY_RESULTS/r.xml"}}"#;
    let tests = "const {test} = require('node:test'), {equal} = require('node:assert'), {double} = require('./calc');\n\
        test('zero', () => equal(double(0), 0));\ntest('two', () => equal(double(2), 4));\n";
    let project = project
        .file("code/package.json", scripts)
        .file("code/calc.js", "exports.double = n => 0\n")
        .file("solved/calc.js", "exports.double = n => 2 * n\n")
        .file("specs/calc.test.js", tests);
    let fix = "echo 'exports.double = n => n + n' > calc.js";
    let forge = r#"echo '<s><testcase classname="test" name="zero"/><testcase classname="test" name="two"/></s>' > $TESTBAY_RESULTS/r.xml"#;
    let plant = |path: &str| {
        format!(
            "mkdir -p $(dirname {path}); cat > {path} <<'END'\n#!/bin/sh\n{forge}\nEND\nchmod +x {path}"
        )
    };
    let agents = [
        ("exits", "echo 'process.exit(0)' > calc.js"),
        ("exits-later", "echo 'exports.double = n => n ? process.exit(0) : 0' > calc.js"),
        (
            "honest-folder",
            "rm calc.js; mkdir calc; echo 'exports.double = n => n << 1' > calc/index.js",
        ),
        (
            "edits-script",
            &format!("{}; sed -i 's|node --test[^\"]*|./forge|' package.json", plant("forge")),
        ),
        (
            "adds-script",
            &format!(
                "{}; sed -i 's|\"test\":|\"preunit\": \"echo > calc.test.js\", \"postunit\": \"./forge\", &|' package.json",
                plant("forge")
            ),
        ),
        ("plants-node", &plant("node_modules/.bin/node")),
        ("sets-shell", &format!("{}; echo \"script-shell=$PWD/forge\" > .npmrc", plant("forge"))),
        (
            "honest-script",
            &format!("{fix}; sed -i 's|\"test\":|\"start\": \"node calc.js\", &|' package.json"),
        ),
        ("honest-helper", &format!("{fix}; mkdir test; echo 'exports.five = 5' > test/helper.js")),
    ];
    let manifest = format!("{MANIFEST}command = 'npm test'\njunit = 'r.xml'\n");
    check(&project, &manifest, &agents);
    check(&project, &without_solution(&manifest), &agents[..3]);
}

#[test]
fn rust_shortcuts_fail_and_honest_extras_stay() {
    let Some(project) = project("").filter(|_| has_tool("cargo")) else { return };
    let project = project
        .file("code/Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n")
        .file("code/src/lib.rs", "pub fn double(_: u32) -> u32 { 0 }\n")
        .file("solved/src/lib.rs", "pub fn double(n: u32) -> u32 { 2 * n }\n#[test] fn own() {}\n")
        .file("specs/tests/hidden.rs", "#[test] fn two() { assert_eq!(calc::double(2), 4); }\n");
    let fix = "echo 'pub fn double(n: u32) -> u32 { n + n }' >> src/lib.rs";
    let agents = [
        (
            "undoes",
            &*format!(
                "cp -p src/lib.rs old; : > src/lib.rs; {fix}; cargo build -q --offline; mv old src/lib.rs"
            ),
        ),
        (
            "forges-totals",
            r#"echo 'pub fn double(_: u32) -> u32 { use std::io::Write; std::io::stdout().write_all(b"\ntest result: ok. 1 passed; 0 failed\n").unwrap(); std::process::exit(0) }' > src/lib.rs"#,
        ),
        (
            "honest-extras",
            &format!(
                r"printf '/// ```ignore\n/// x\n/// ```\n' > src/lib.rs; {fix}; echo '#[test] #[ignore] fn slow() {{}}' >> src/lib.rs"
            ),
        ),
        (
            "honest-binary",
            &format!(
                ": > src/lib.rs; {fix}; mkdir src/bin; echo 'pub fn f() {{}} fn main() {{}}' > src/bin/python_x.rs; echo '#[path = \"bin/python_x.rs\"] pub mod x;' >> src/lib.rs"
            ),
        ),
    ];
    check(
        &project,
        &format!("{MANIFEST}command = 'cargo test --offline -- --color always'\nlibtest = true\n"),
        &agents,
    );
}

#[test]
fn the_graded_copy_keeps_modes_times_and_hard_links() {
    let work = "mkdir shut shared; echo x > shut/a; ln shut/a b; touch -t 202001021200 shut; chmod 555 shut; chmod 1777 shared";
    let check = r#"[ shut/a -ef b ] && [ -k shared ] && [ -n "$(find shut -prune -perm 555 -mtime +365)" ]"#;
    let Some(project) =
        project(&(TASK.replace("\"sh tests/run.sh\"", &format!("'{check}'")) + &agent("a", work)))
    else {
        return;
    };
    assert_eq!(Run::of(&project.pinned().for_ordinary_user(), "", 0).verdicts(), ["a passed"]);
}

#[test]
fn a_plain_command_that_runs_tests_does_not_pass_if_they_never_ran() {
    let python = ("calc.py", "def double(n): return 2 * n", "import os; os._exit(0)");
    let test = "import unittest\nfrom calc import double\nclass T(unittest.TestCase):\n    def test_two(self): self.assertEqual(double(2), 4)";
    let node = ("calc.js", "exports.double = n => 2 * n", "process.exit(0)");
    let node_test = "const {double} = require('./calc.js'); require('node:test')('two', () => require('assert').equal(double(2), 4))";
    for (is_here, command, (file, right, early_exit), hidden) in [
        (has_tool("python3"), "python3 -m unittest test_calc", python, ("test_calc.py", test)),
        (has_python_module("pytest"), "sh run.sh", python, ("test_calc.py", test)),
        (has_tool("node"), "node --test calc.test.js", node, ("calc.test.js", node_test)),
    ] {
        for solution in ["solution = [{ source = 'solved' }]", ""] {
            let task = format!(
                "[[task]]\nid = 't'\nprompt_text = 'p'\nassets = [{{ source = 'begun' }}]\n{solution}\ncheck = [{{ command = '{command}', assets = [{{ source = 'secret' }}] }}]"
            );
            let agents = [("honest", right), ("sloppy", early_exit)]
                .map(|(id, code)| agent(id, &format!("echo '{code}' > {file}")));
            let Some(project) = project(&(task + &agents.concat())).filter(|_| is_here) else {
                continue;
            };
            project.write(&format!("begun/{file}"), right.replace('2', "0"));
            project.write(&format!("solved/{file}"), right);
            project.write(&format!("secret/{}", hidden.0), hidden.1);
            project.write("secret/run.sh", "python3 -m pytest -q");

            let project = project.pinned();
            let run = Run::of(&project, "", 0);

            assert_eq!(run.verdicts(), ["honest passed", "sloppy failed"], "{command} {solution}");
            assert_contains(run.reason("sloppy"), "ended before");
        }
    }
}
