//! Signals, a full disk and racing processes.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{ONE_TASK, Project, RUN, attempt};

/// Starts preparing more than can be done quickly, and waits until the copy has begun.
fn busy() -> (Project, Child) {
    let project = Project::new(&format!("repetitions = 9999\n{ONE_TASK}"))
        .file("start/big", vec![0; 1 << 20])
        .pinned();
    let mut child =
        project.command("prepare -j1").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !project
        .list(".testbay")
        .iter()
        .any(|name| project.path(&format!(".testbay/{name}/1")).exists())
    {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    (project, child)
}

#[test]
fn ctrl_c_rolls_everything_back() {
    let (project, mut child) = busy();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!project.path(".testbay").exists());
}

#[test]
fn a_kill_leaves_no_attempt_and_clean_sweeps_the_rest() {
    let (project, mut child) = busy();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(project.list(".testbay").iter().all(|name| !name.starts_with("run-")));

    assert_eq!(project.json("clean --keep 1", 0)["swept"].as_array().unwrap().len(), 1);

    assert_eq!(project.list(".testbay"), [".gitignore"]);
}

#[test]
fn a_failed_write_rolls_back_and_spares_earlier_runs() {
    let project = Project::new(ONE_TASK).file("start/big", vec![0; 1 << 20]).pinned();
    project.run(&format!("prepare --run-id {RUN}")).success();

    let said = project.sh("trap '' XFSZ; ulimit -f 64; $TESTBAY prepare 2>&1 || echo $?");

    assert!(said.contains("cannot write") && said.ends_with('3'), "{said}");
    assert_eq!(project.list(".testbay"), [".gitignore", RUN]);
}

#[test]
fn of_racing_processes_exactly_one_gets_each_attempt() {
    let project = Project::new(ONE_TASK).pinned();
    let start = |index: usize| {
        let mut command =
            project.command(&format!("prepare --run-id {RUN} --attempt {}", 1 + index % 2));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let racers: Vec<Child> = (0..16).map(start).collect();

    let mut statuses: Vec<_> =
        racers.into_iter().map(|mut racer| racer.wait().unwrap().code().unwrap()).collect();

    statuses.sort_unstable();
    assert_eq!(statuses, [[0; 2].as_slice(), &[2; 14]].concat());
    assert_eq!(project.list(".testbay"), [".gitignore", RUN]);
    project.run(&format!("verify {}", attempt("t"))).success();
}
