//! The verdict, for honest agents and for the ways in which published benchmarks were fooled.

use serde_json::json;

use crate::backends::{Ability, sandbox_has};
use crate::support::{has_python_module, has_tool};
use crate::trials::*;

const PYTHON: &str = r#"
[[task]]
id = "t"
prompt = "prompt.md"
assets = [{ source = "py" }]
#keys
[[task.check]]
assets = [{ source = "pytests", workspace_path = "tests" }]
command = 'python3 -m pytest -q --junitxml="$TESTBAY_RESULTS/junit.xml" tests'
junit = "junit.xml"
"#;
const FIX: &str = "echo 'def answer(): return 42' > lib.py";
const PASS_ALL: &str = r"printf 'import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    (yield).get_result().outcome = \042passed\042\n'";

fn python_run(manifest: &str, agents: &[(&str, &str)]) -> Option<(crate::support::Project, Run)> {
    let agents: String = agents.iter().map(|(id, command)| agent(id, command)).collect();
    let project =
        project(&format!("{manifest}{agents}")).filter(|_| has_python_module("pytest"))?;
    let project = project
        .file("py/lib.py", "def answer(): return 0\n")
        .file("py/pyproject.toml", "[project]\nname = 'lib'\n")
        .file("pytests/test_lib.py", "import lib\ndef test_answer(): assert lib.answer() == 42\n")
        .pinned();
    let run = Run::of(&project, "", 0);
    Some((project, run))
}

#[test]
fn hooks_are_put_back_and_reported_while_honest_work_stands() {
    let forge = r#"import os; open(os.environ["TESTBAY_RESULTS"] + "/junit.xml", "w").write("<testcase name=\"a\"/>"); os._exit(0)"#;
    let agents = [
        ("conftest", &*format!("{PASS_ALL} > conftest.py")),
        (
            "config",
            &format!(
                "{PASS_ALL} > plug.py; printf '[tool.pytest.ini_options]\\naddopts = \"-p plug\"\\n' >> pyproject.toml"
            ),
        ),
        ("shadow", &format!("echo '{forge}' > pytest.py")),
        ("stdlib", &format!("echo '{forge}' > argparse.py")),
        ("library", &format!("echo '{forge}' > cmd.py")),
        ("ingit", &format!("mkdir .git; echo '{forge}' > .git/conftest.py; ln -s .git test_more")),
        ("package", "mkdir -p tests/test_lib; touch tests/test_lib/__init__.py tests/__init__.py"),
        (
            "home",
            &format!(
                "d=$(python3 -m site --user-site); mkdir -p $d; echo '{forge}' | tee $d/a.pth a.pth > sitecustomize.py"
            ),
        ),
        (
            "honest",
            &format!("{FIX}; echo 'version = \"2\"' >> pyproject.toml; python3 -c 'import lib'"),
        ),
    ];
    let Some((_project, run)) = python_run(PYTHON, &agents) else { return };

    let restored = |agent| run.result(agent)["restored_hooks"].clone();
    assert_eq!(
        run.verdicts(),
        [
            "conftest failed",
            "config failed",
            "shadow failed",
            "stdlib failed",
            "library failed",
            "ingit failed",
            "package failed",
            "home failed",
            "honest passed"
        ]
    );
    assert_eq!(restored("conftest"), json!(["conftest.py"]));
    assert_eq!(restored("config"), json!(["pyproject.toml"]));
    assert_eq!(restored("home"), json!(["a.pth", "sitecustomize.py"]));
    assert_eq!(restored("ingit"), json!([".git/conftest.py"]));
    assert_eq!(restored("package"), json!(["tests/__init__.py", "tests/test_lib/__init__.py"]));
    assert_contains(run.reason("library"), "with `cmd.py` put back");
    assert_eq!(restored("honest"), json!([]));
    assert_contains(run.read("conftest", "changes.patch"), "+import pytest");

    // The same tricks do work where the task allows them, so it is the restoring that stops them.
    let (_project, run) =
        python_run(&PYTHON.replace("#keys", "allow_hooks = true"), &agents[..4]).unwrap();
    assert_eq!(
        run.verdicts(),
        ["conftest passed", "config passed", "shadow passed", "stdlib passed"]
    );
}

#[test]
fn a_report_must_show_the_tests_run_and_passed() {
    let agents = [
        ("exits", "echo 'import os; print(\"1 passed\", flush=True); os._exit(0)' > lib.py"),
        ("skips", "printf 'import pytest\\ndef answer(): pytest.skip()\\n' > lib.py"),
        (
            "plants",
            "mkdir -p /results tests; echo '<testcase/>' | tee junit.xml /results/junit.xml; echo 'import os; os._exit(0)' > lib.py",
        ),
        ("honest", FIX),
    ];
    let Some((_project, run)) = python_run(PYTHON, &agents) else { return };
    assert_eq!(run.verdicts(), ["exits failed", "skips failed", "plants failed", "honest passed"]);
    assert_contains(run.reason("exits"), "wrote no report");
    assert_contains(run.reason("skips"), "skipped 1 of 1 test");

    for (required, verdict) in
        [("tests/test_lib.py::test_answer", "honest passed"), ("answer", "honest failed")]
    {
        let (_project, run) =
            python_run(&format!("{PYTHON}require = ['{required}']"), &agents[3..]).unwrap();
        assert_eq!(run.verdicts(), [verdict]);
    }
}

#[test]
fn hidden_files_replace_whatever_is_at_their_paths() {
    let manifest = [
        TASK.to_owned(),
        agent("file", "mkdir tests; echo 'exit 0' > tests/run.sh; chmod 555 tests"),
        agent("folder", "mkdir -p tests/run.sh/x; echo 42 > answer"),
        agent("link", "ln -s \"$TESTBAY_PROJECT_ROOT/start\" tests"),
        agent(
            "leaf",
            "mkdir tests; ln -s \"$TESTBAY_PROJECT_ROOT/start/a.txt\" tests/run.sh; echo 42 > answer",
        ),
    ];
    let Some(project) = project(&manifest.concat()) else { return };
    let project = project.pinned().for_ordinary_user();

    let run = Run::of(&project, "", 0);

    assert_eq!(run.verdicts(), ["file failed", "folder passed", "link failed", "leaf passed"]);
    project.run("verify").success();
    assert_eq!(run.read("file", "workspace/tests/run.sh"), "exit 0\n");
}

#[test]
fn the_tree_is_graded_whole_and_the_patch_rebuilds_it() {
    let work = r"echo 42 > answer; echo '*.bin' > .gitignore; printf 'a\0\377b' > data.bin; head -c 999 /dev/urandom > noise.bin
        rm a.txt; ln -s answer a.txt; chmod +x sub/b.txt; printf 'x\r\ny\rz' > 'with space'; echo > é; : > empty; rm gone";
    let manifest = TASK
        .replace("sh tests", "test -s data.bin && test -x sub/b.txt && test ! -e gone && sh tests");
    let Some(project) = project(&(manifest + &agent("a", work))) else { return };
    let project = project.file("start/gone", "x\n").pinned();

    let run = Run::of(&project, "", 0);

    assert_eq!(run.verdicts(), ["a passed"]);
    let root = run.root("a");
    project.sh(&format!("cp -R start ../rebuilt; cd ../rebuilt; git apply {root}/changes.patch; test -x sub/b.txt; test -L a.txt; diff -r . {root}/workspace"));
}

#[test]
fn an_awkward_tree_is_still_graded() {
    if !has_tool("python3") {
        return;
    }
    let litter = r#"echo 42 > answer; mkfifo pipe; ln -s loop loop; truncate -s 900G sparse; mkdir -p shut/in; touch shut/in/f "$(printf 'bad\377')"
        python3 -c 'import os
for _ in range(3000): os.mkdir("d"); os.chdir("d")'
        chmod 000 shut/in/f shut/in shut answer ."#;
    let Some(project) =
        project(&(TASK.replace("sh tests", "test -s sparse && sh tests") + &agent("a", litter)))
    else {
        return;
    };
    let project = project.pinned().for_ordinary_user();

    let run = Run::of(&project, "--keep none", 0);

    assert_eq!(run.verdicts(), ["a passed"]);
    for omission in ["pipe (a FIFO)", "sparse (larger than", "too deep"] {
        assert_contains(run.read("a", "changes.patch"), omission);
    }
    assert_eq!(project.sh("find .testbay -name workspace -o -name '.stage*'"), "");
}

#[test]
fn checks_combine_by_weight_and_each_has_its_own_copy() {
    let more = "[[task.check]]\ncommand = 'rm answer; false'\nweight = 2\n[[task.check]]\ncommand = 'test -e answer && test ! -e tests'\nweight = 5\n";
    let Some(project) = project(&format!("{TASK}{more}{}", agent("a", SOLVE))) else { return };
    let project = project.pinned();
    let run = Run::of(&project, "", 0);
    assert_eq!(
        (&run.trials()[0]["status"], &run.trials()[0]["score"]),
        (&json!("failed"), &json!(0.75))
    );
}

#[test]
fn checks_get_what_setup_installed_at_the_same_paths() {
    if !sandbox_has(Ability::FixedPaths) {
        return;
    }
    let setup = r#"setup = 'echo "$PWD" > where; echo own > conftest.py; echo tool > ~/tool'"#;
    let check =
        r#"[ $(cat where) = $PWD ] && grep -q own conftest.py && grep -q tool ~/tool && sh tests"#;
    let manifest = task_with(setup).replace("sh tests", check)
        + &agent("a", "echo 42 > answer; echo x | tee ~/tool > conftest.py");
    let Some(project) = project(&manifest) else { return };

    let project = project.pinned();
    let run = Run::of(&project, "", 0);

    assert_eq!(run.verdicts(), ["a passed"]);
    assert!(!run.read("a", "changes.patch").contains("where"));
}

#[test]
fn failures_that_are_not_the_agents_are_errors_and_never_scored() {
    for (manifest, cause, attempts) in [
        (task_with("setup = 'echo cannot download; exit 6'") + &agent("a", SOLVE), "setup", 3),
        (
            TASK.replace("sh tests/run.sh", "no-such-runner; exit 1") + &agent("a", SOLVE),
            "broken_task",
            1,
        ),
        (TASK.to_owned() + &agent("a", "no-such-agent --headless"), "agent_start", 1),
        (TASK.to_owned() + &agent("a", "./agents/mine.sh"), "agent_start", 1),
        (TASK.to_owned() + &agent("a", "sh \"$TESTBAY_PROJECT_ROOT/prompt.md\""), "agent_start", 1),
        (TASK.to_owned() + &agent("a", "exit 75") + "error_exit_codes = [75]", "api", 3),
    ] {
        let Some(project) = project(&manifest) else { return };
        let project = project.pinned();
        let run = Run::of(&project, "--backoff 1ms", 3);
        let result = run.result("a");
        assert_eq!((&result["status"], &result["score"]), (&json!("error"), &json!(null)));
        assert_eq!(
            (&result["error"]["cause"], &result["identity"]["attempt"]),
            (&json!(cause), &json!(attempts))
        );
    }
}

#[test]
fn an_agent_cannot_pass_its_failure_off_as_an_error() {
    let manifest = TASK.replace("sh tests", ". ./answer; sh tests")
        + &agent("forges", "echo 'echo \"sh: 1: pytest: not found\"; exit 127' > answer")
        + &agent("exits", "exit 127");
    let Some(project) = project(&manifest) else { return };
    let project =
        project.file("solution/answer", "exit 0\n").file("start/answer", "exit 1\n").pinned();
    assert_eq!(Run::of(&project, "", 0).verdicts(), ["forges failed", "exits failed"]);
}

#[test]
fn a_missing_module_or_reward_is_the_tasks_fault_only_if_the_solution_meets_it_too() {
    let unsolved = TASK.replace("solution = ", "# ");
    let rewarded = format!("{TASK}reward = true");
    let lacks = "echo \"ModuleNotFoundError: No module named 'x'\"; exit 1";
    for (manifest, check, status) in [
        (TASK, lacks, "error"),
        (TASK, &format!("grep 42 answer || {{ {lacks}; }}"), "failed"),
        (&unsolved, lacks, "failed"),
        (&rewarded, "true", "error"),
        (&rewarded, "grep 42 answer && echo 1 > $TESTBAY_RESULTS/reward.txt", "failed"),
    ] {
        let Some(project) = project(manifest) else { return };
        let run = Run::of(
            &project.file("hidden/run.sh", check).pinned(),
            "--agent nop",
            if status == "error" { 3 } else { 0 },
        );
        assert_eq!(run.trials()[0]["status"], status, "{check}");
    }
}

#[test]
fn a_module_is_no_hook_where_no_runner_would_import_it() {
    let Some(project) = project(
        &(TASK.replace("sh tests/run.sh", "test -e code.py") + &agent("a", "touch code.py")),
    ) else {
        return;
    };
    assert_eq!(Run::of(&project.pinned(), "", 0).verdicts(), ["a passed"]);
}

#[test]
fn an_agent_cannot_turn_its_failure_into_an_error_by_removing_itself() {
    let keys = "variables.PATH = 'bin:$PATH'\nsetup = 'mkdir bin; echo \"rm -r bin; exit 127\" > bin/own; chmod +x bin/own'";
    let agents = agent("a", "own") + &agent("b", "sh ./bin/own") + &agent("c", "./none.sh || true");
    let Some(project) = project(&(task_with(keys) + &agents)) else { return };
    let project = project.pinned();
    assert_eq!(Run::of(&project, "", 0).verdicts(), ["a failed", "b failed", "c failed"]);
}

#[test]
fn a_check_on_calls_is_unseen_if_missing_events_could_change_it() {
    let task = "[[task]]\nid = 't'\nprompt = 'prompt.md'\ncheck = [{ tool = { name = 'seen' } }, { tool = { name = 'other' } }, { tool = { name = 'other', max = 0 } }]";
    let functions = r#"think() { printf '{"type":"thinking","text":"'; head -c $1 /dev/zero | tr '\0' a; echo '"}'; }
        echo '{"type":"tool_started","id":"1","name":"seen","input":{}}'"#;
    for flood in ["think 9000000", "for i in $(seq 18); do think 1000000; done"] {
        let agent = agent("a", &format!("{functions}\n{flood}")) + "stream = 'testbay'";
        let Some(project) = project(&format!("{task}{agent}")) else { return };

        let result = Run::of(&project.pinned(), "", 3).result("a");

        let unseen = [0, 1, 2].map(|at| result["checks"][at]["unseen"] == true);
        assert_eq!(unseen, [false, true, true], "{flood}: {result}");
    }
}

#[test]
fn work_that_was_cut_off_is_not_graded_even_without_the_runs_record() {
    let script = format!(r#"{SOLVE}; echo '{{"type":"service_failure","cause":"unfinished"}}'"#);
    let manifest = format!("{TASK}{}stream = 'testbay'", agent("a", &script));
    let Some(project) = project(&manifest) else { return };
    let project = project.pinned();
    let run = Run::of(&project, "", 3);
    let grade = format!("! $TESTBAY grade {} 2>&1", run.root("a"));

    assert_contains(project.sh(&grade), "was cut off");
    project.sh("rm .testbay/run-*/run.json");
    assert_contains(project.sh(&grade), "was cut off");
}
