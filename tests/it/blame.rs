//! Whose doing a failure is. The table in docs/running.md is the rule, and each of its rows is made to happen.

use std::process::Stdio;
use std::time::Duration;

use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::backends::{Ability, sandbox_has};
use crate::support::{Project, has_tool, repository, wait_until};
use crate::trials::*;

const WAIT_FOR_GO: &str = "touch began; until [ -e go ]; do sleep 0.05; done";

/// Starts `run`, calls `meanwhile` once the agent has begun, and lets the agent go on.
fn interfere(
    project: &Project,
    arguments: &str,
    meanwhile: impl FnOnce(Pid),
) -> std::process::Output {
    let child = project
        .command(&format!("run --retries 0 {arguments}"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until(|| !project.sh("find -L .testbay -name began || true").is_empty());
    meanwhile(Pid::from_child(&child));
    project
        .sh("for file in $(find -L .testbay -name began); do touch ${file%began}go; done || true");
    child.wait_with_output().unwrap()
}

fn pinned(manifest: &str) -> Option<Project> {
    Some(
        project(manifest)?
            .file("prompt.md", "Write the program `greet`.")
            .file("agent.sh", "true")
            .pinned(),
    )
}

/// Stages one row of the table. `None` if this machine cannot.
fn happen(row: &str) -> Option<Run> {
    let unsolved = TASK.replace("solution = ", "# ");
    let checked_by =
        |task: &str, command: &str| task.replace("sh tests/run.sh", command) + &agent("a", "true");
    let service = |cause| {
        let event = json!({ "type": "service_failure", "cause": cause, "message": "m" });
        TASK.to_owned() + &agent("a", &format!("echo '{event}'")) + "stream = 'testbay'"
    };
    let with_agent = |command: &str| TASK.to_owned() + &agent("a", command);
    let manifest = match row {
        "The agent exits with an error" => with_agent("exit 127"),
        "The agent kills itself" => with_agent("kill -9 0"),
        "The agent runs out of time" => with_agent("sleep 60") + "timeout = '200ms'",
        "The agent's code prints \"not found\"" => {
            TASK.replace("sh tests/run.sh", "grep 42 answer || pytest-x") + &agent("a", "true")
        }
        "A check misses a program that the prompt asks for" => checked_by(&unsolved, "greet"),
        "A check writes no reward, and there is no solution" => {
            checked_by(&format!("{unsolved}reward = true"), "false")
        }
        "A check writes no reward, even for the solution" => {
            checked_by(&format!("{TASK}reward = true"), "false")
        }
        "A check misses its runner" => checked_by(&unsolved, "no-such-runner"),
        "A check misses a program that it looks for in the workspace" => {
            checked_by(&unsolved, "PATH=bin:$PATH; helper")
        }
        "A check misses a toolchain" => checked_by(
            &unsolved,
            "echo 'error: rustup could not choose a version of cargo to run'; false",
        ),
        "A check misses a well-known library" => {
            checked_by(&unsolved, "echo 'ImportError: No module named numpy.linalg'; false")
        }
        "A check misses a library, even for the solution" => {
            checked_by(TASK, "echo cannot load such file -- nokogiri; false")
        }
        "A later step of the agent's command misses its script" => {
            with_agent("export A=b; sh \"$TESTBAY_PROJECT_ROOT/agent.sh\" | cat")
        }
        "The agent fails for want of a variable in its `env`" => {
            with_agent("exit 1") + "env = ['ACME_API_KEY']"
        }
        "The task's `setup` fails" => task_with("setup = 'false'") + &agent("a", SOLVE),
        "The model service fails" => service("api"),
        "The model service limits the rate" => service("rate_limit"),
        "The model service's quota is used up" => service("quota"),
        "The agent runs out of turns or budget, or sends too large a request" => {
            with_agent(r#"echo '{"type":"limit_reached","limit":"turns"}'"#) + "stream = 'testbay'"
        }
        "The model service is still refusing when time runs out" => {
            with_agent("echo 'Attempt 1 failed with status 429. Retrying' >&2; sleep 60")
                + "stream = 'gemini'\ntimeout = '1s'"
        }
        "The model service refuses the key" => service("login"),
        "The agent's program is missing" => with_agent("no-such-agent"),
        "The task needs more than is here" => {
            unsolved.replace("#keys", "needs = ['a database']") + &agent("a", SOLVE)
        }
        "The judge gives no verdict" => format!(
            "{TASK}[[task.check]]\njudge = ['x']\n[judge]\ncommand = 'true'{}",
            agent("a", SOLVE)
        ),
        "The agent crashes on a trigger query" => {
            let task = "[[task]]\nid = 't'\nprompt_text = 'p'\nskills = ['tidy']\ncheck = [{ skill = { name = 'tidy' } }]";
            let project =
                project(&(task.to_owned() + &agent("a", "exit 1") + "stream = 'testbay'"))?
                    .file("tidy/SKILL.md", "")
                    .pinned();
            return Some(Run(project.json("run", 3)));
        }
        "The agent's script cannot be read" => {
            let project = pinned(
                &(with_agent("sh \"$TESTBAY_PROJECT_ROOT/agent.sh\"") + "read = ['agent.sh']"),
            )?;
            project.chmod("agent.sh", 0);
            let run = Run(project.json("run", 3));
            assert_eq!(project.sh("find agent.sh -perm 0"), "agent.sh");
            return Some(run);
        }
        "testbay is suspended, as by Ctrl-Z" => return suspended(),
        "The sandbox is killed from outside" => return killed(),
        "The disk is full for a while" => return disk_filled(),
        _ => panic!("no test makes this happen: {row}"),
    };
    let output =
        pinned(&manifest)?.command("run --format json --retries 1 --backoff 1ms").output().unwrap();
    Some(Run(serde_json::from_slice(&output.stdout).unwrap()))
}

fn suspended() -> Option<Run> {
    let project = pinned(
        &(TASK.to_owned() + &agent("a", &format!("{WAIT_FOR_GO}; {SOLVE}")) + "timeout = '4s'"),
    )?;
    let output = interfere(&project, "--format json", |testbay| {
        kill_process(testbay, Signal::STOP).unwrap();
        std::thread::sleep(Duration::from_secs(5));
        kill_process(testbay, Signal::CONT).unwrap();
        std::thread::sleep(Duration::from_millis(200));
    });
    let run = Run(serde_json::from_slice(&output.stdout).unwrap());
    assert_eq!(run.verdicts(), ["a passed"]);
    Some(run)
}

fn killed() -> Option<Run> {
    let project = pinned(&(TASK.to_owned() + &agent("a", WAIT_FOR_GO)))
        .filter(|_| sandbox_has(Ability::Namespaces) && has_tool("pgrep"))?;
    let output = interfere(&project, "--format json", |testbay| {
        project
            .sh(&format!("kill -9 $(pgrep -x bwrap -P $(pgrep -d, -P {}))", testbay.as_raw_pid()));
    });
    Some(Run(serde_json::from_slice(&output.stdout).unwrap()))
}

/// The attempt works on a small file system of its own, which a neighbour fills and frees again.
fn disk_filled() -> Option<Run> {
    let project = pinned(&(TASK.to_owned() + &agent("a", WAIT_FOR_GO)))
        .filter(|_| sandbox_has(Ability::Namespaces))?;
    let script = "cp -a /var/tmp/source /var/tmp/project; cd /var/tmp/project
        timeout 60 $TESTBAY run --format json --retries 0 --no-sandbox &
        until [ -n \"$(find /var/tmp -name began)\" ]; do kill -0 $! || exit; sleep 0.05; done
        cat /dev/zero > /var/tmp/big; sleep 1; rm /var/tmp/big
        touch $(dirname $(find /var/tmp -name began))/go; wait";
    let mut command = project.program("bwrap");
    command.args("--dev-bind / / --size 8000000 --perms 1777 --tmpfs /var/tmp".split(' '));
    // Either may be beneath the folder that has just been covered.
    let binary = env!("CARGO_BIN_EXE_testbay");
    command.args(["--ro-bind", binary, binary, "--ro-bind"]).arg(project.path(""));
    command.args(["/var/tmp/source", "sh", "-c", script]);
    Some(Run(serde_json::from_slice(&command.output().unwrap().stdout).unwrap()))
}

#[test]
fn each_row_of_the_manuals_table_holds() {
    let manual = std::fs::read_to_string(repository().join("docs/running.md")).unwrap();
    let table = manual
        .split("| what happens |")
        .nth(1)
        .unwrap()
        .lines()
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<&str>> = table.map(|line| line.split('|').map(str::trim).collect()).collect();
    assert!(rows.len() > 15);
    for row in rows {
        let Some(run) = happen(row[1]) else { continue };
        let trial = &run.trials()[0];
        let outcome = trial["cause"].as_str().unwrap_or("graded");
        assert_eq!(outcome, row[2].trim_matches('`'), "{}: {trial}", row[1]);
        if !["The sandbox is killed from outside", "The disk is full for a while"].contains(&row[1])
        {
            assert_eq!(
                text(&trial["attempt_root"]).ends_with('2'),
                row[3].starts_with('a'),
                "{}",
                row[1]
            );
        }
    }
}

#[test]
fn grade_leaves_alone_what_it_cannot_judge_fairly() {
    let Some(project) = pinned(
        &(task_with("setup = { command = 'test -n \"$UP\"', env = ['UP'] }") + &agent("a", SOLVE)),
    ) else {
        return;
    };
    let never_ran = Run::of(&project, "--retries 0", 3);
    let output =
        project.command(&format!("grade {}", never_ran.root("a"))).env("UP", "1").output().unwrap();
    assert_contains(String::from_utf8_lossy(&output.stderr), "never ran");
    assert_eq!(never_ran.result("a")["status"], "error");

    let Some(project) = pinned(&(TASK.to_owned() + &agent("a", SOLVE))) else { return };
    let run = Run::of(&project, "", 0);
    let newer = run.read("a", "result.json").replacen("\"version\": 1", "\"version\": 999", 1);
    std::fs::write(format!("{}/result.json", run.root("a")), &newer).unwrap();
    project.run(&format!("grade {}", run.root("a"))).code(2);
    assert_eq!(run.read("a", "result.json"), newer);
}

#[test]
fn a_script_that_is_edited_in_mid_run_ends_the_run_and_the_hint_keeps_its_flags() {
    for read in ["agent.sh", "."] {
        let command = format!("{WAIT_FOR_GO}; sh \"$TESTBAY_PROJECT_ROOT/agent.sh\"");
        let Some(project) = pinned(&format!("{TASK}{}read = ['{read}']", agent("a", &command)))
        else {
            return;
        };

        let output = interfere(&project, "--keep none --repetitions 1 -j 1 --best-effort", |_| {
            project.write("agent.sh", SOLVE)
        });

        let said = String::from_utf8_lossy(&output.stderr);
        [
            "agent.sh changed during the run",
            " --retries 0",
            " --keep none",
            " --jobs 1",
            " --best-effort",
        ]
        .iter()
        .for_each(|part| assert_contains(&said, part));
        assert!(
            !said.contains("--repetitions")
                && project.sh("find .testbay -name result.json").is_empty()
        );
        project.run("report").stdout(contains("partial"));
    }
}

#[test]
fn a_trial_that_runs_out_of_time_keeps_its_tokens() {
    let message = |id| json!({ "type": "assistant", "message": { "id": id, "content": [], "usage": { "input_tokens": 1000, "output_tokens": 100 } } });
    let script = format!("echo '{}\n{0}\n{}'; sleep 60", message("m1"), message("m2"));
    let Some(project) =
        pinned(&(TASK.to_owned() + &agent("a", &script) + "stream = 'claude'\ntimeout = '2s'"))
    else {
        return;
    };
    let usage = &Run::of(&project, "", 0).result("a")["agent_run"]["usage"];
    assert_eq!([&usage["input_tokens"], &usage["output_tokens"]], [2000, 200]);
}
