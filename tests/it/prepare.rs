use std::os::unix::fs::MetadataExt;

use predicates::str::contains;
use serde_json::json;

use crate::support::{ONE_TASK, Project, RUN, attempt};

const MATRIX: &str = "repetitions = 2\nsession_policy = 'fresh'\nsetup_cache_policy = 'isolated'\n\
    [[task]]\nid = 't'\nprompt = 'prompt.md'\nassets = [{ source = 'start' }]\n\
    [[task.check]]\nassets = [{ source = 'hidden' }]\ncommand = 'true'\n[[agent]]\nid = 'x'\n[[agent]]\nid = 'y'\n";

fn matrix() -> Project {
    Project::new(MATRIX).file("prompt.md", "do it").file("hidden/test", "secret").pinned()
}

#[test]
fn seeds_every_cell_and_repetition_with_only_the_assets() {
    let project = matrix();

    let result = project.json(&format!("prepare --run-id {RUN}"), 0);

    let attempts = result["attempts"].as_array().unwrap();
    let names: Vec<_> = attempts
        .iter()
        .map(|a| format!("{} {}", a["identity"]["cell_id"], a["identity"]["repetition"]))
        .collect();
    assert_eq!(names, [r#""t--x" 1"#, r#""t--x" 2"#, r#""t--y" 1"#, r#""t--y" 2"#]);
    let root = attempt("t--x");
    assert_eq!(attempts[0]["attempt_root"], json!(project.path(&root)));
    assert_eq!(
        attempts[0],
        project.read(&format!("{root}/prepared.json")).parse::<serde_json::Value>().unwrap()
    );
    assert_eq!(project.list(&root), ["prepared.json", "session", "workspace"]);
    assert_eq!(project.list(&format!("{root}/workspace")), ["a.txt", "sub"]);
    assert!(project.list(&format!("{root}/session")).is_empty());
    assert_eq!(project.path(&format!("{root}/workspace/a.txt")).metadata().unwrap().nlink(), 1);
    assert_eq!(project.list(".testbay"), [".gitignore", RUN]);
}

#[test]
fn a_wrong_identity_creates_nothing() {
    let project = matrix();
    for (flags, hint) in [
        ("--task tt", "did you mean `t`"),
        ("--agent nobody", "choose from `x`, `y`"),
        ("--repetition 3", "from 1 to 2"),
        ("--repetition 0", "from 1 to 2"),
        ("--attempt 0", "from 1 to"),
        ("--run-id ../x", "not a run id"),
    ] {
        project.run(&format!("prepare {flags}")).code(2).stderr(contains(hint));
    }
    assert!(!project.path(".testbay").exists());
}

#[test]
fn an_attempt_is_never_overwritten_but_an_empty_place_is_used() {
    let project = Project::new(ONE_TASK).pinned();
    std::fs::create_dir_all(project.path(&attempt("t"))).unwrap();
    project.run(&format!("prepare --run-id {RUN}")).success();
    let work = format!("{}/workspace/a.txt", attempt("t"));
    project.write(&work, "work");

    project.run(&format!("prepare --run-id {RUN}")).code(2).stderr(contains("--attempt 2"));
    project.run(&format!("prepare --run-id {RUN} --attempt 2 --durable")).success();

    assert_eq!(project.read(&work), "work");
}

#[test]
fn no_symlink_may_lead_to_the_attempt() {
    for link in [".testbay".to_owned(), format!(".testbay/{RUN}/cells"), attempt("t")] {
        let project = Project::new(ONE_TASK).pinned();
        project.symlink(&link, project.path("../tmp"));
        project.run(&format!("prepare --run-id {RUN}")).code(2).stderr(contains("is a symlink"));
        assert!(project.list("../tmp").is_empty());
    }
}

#[test]
fn odd_names_modes_and_links_survive_any_umask() {
    let manifest = "\u{feff}[[task]]\r\nid = 't'\r\nassets = [{ source = './start/', workspace_path = 'my é/', symlinks = 'preserve' }]\r\n";
    let project = Project::new(manifest).file("start/..run me", "#!/bin/sh");
    project.chmod("start/..run me", 0o4750);
    project.symlink("start/sub/link", "../a.txt");
    let project = project.pinned().for_ordinary_user();

    project.sh(&format!("umask 0777; $TESTBAY prepare --run-id {RUN}"));

    let at = |name: &str| format!("{}/workspace/my é/{name}", attempt("t"));
    assert_eq!(
        [project.mode(&at("..run me")), project.mode(&at("a.txt")), project.mode(&at("sub"))],
        [0o755, 0o644, 0o755]
    );
    assert_eq!(project.path(&at("sub/link")).read_link().unwrap().to_str(), Some("../a.txt"));
    project.run(&format!("verify {}", attempt("t"))).success();
}

#[test]
fn the_whole_project_can_be_an_asset() {
    let manifest =
        "[[task]]\nid = 't'\nassets = [{ source = '.', exclude = ['*.txt', '!b.txt', 'build/'] }]";
    let project =
        Project::new(manifest).file("start/.git/config", "").file("build/out", "").pinned();

    project.run("prepare").success();
    project.run(&format!("prepare --run-id {RUN}")).success();

    let found = project.sh(&format!("cd {}/workspace; find . -type f | sort", attempt("t")));
    assert_eq!(found, "./start/sub/b.txt\n./testbay.toml");
}

#[test]
fn a_fifo_is_refused_without_hanging() {
    let project = Project::new(ONE_TASK).pinned();
    project.sh("mkfifo start/pipe");
    project.run("prepare").code(2).stderr(contains("`start/pipe` is a FIFO"));
}

#[test]
fn verify_covers_every_part_and_an_attempt() {
    let project = matrix();
    project.run(&format!("prepare --run-id {RUN}")).success();
    project.write("hidden/test", "easier");
    project.write("prompt.md", "hint");
    project.sh(&format!("cd {}/workspace; mkfifo pipe; mkdir .git; rm a.txt", attempt("t--x")));

    let sources = project.json("verify", 1);
    let altered = project.json(&format!("verify {}", attempt("t--x")), 1);

    let parts: Vec<_> =
        sources["error"]["mismatches"].as_array().unwrap().iter().map(|m| &m["part"]).collect();
    assert_eq!(parts, ["check-1", "prompt"]);
    assert_eq!(
        altered["error"]["mismatches"][0]["changes"],
        json!([{"path": ".git", "change": "added"}, {"path": "a.txt", "change": "removed"}, {"path": "pipe", "change": "added"}])
    );
    project.run(&format!("verify {}", attempt("t--y"))).success();
    project.run("pin").success().stdout(contains("updated"));
    project.run("verify").success();
}

#[test]
fn a_damaged_lock_is_rebuilt_and_a_newer_one_is_left_alone() {
    let project = Project::new(ONE_TASK).pinned();
    let lock = project.read("testbay.lock");
    project.write("testbay.lock", lock.replace("a.txt", "z.txt"));
    project.run("prepare").code(2).stderr(contains("damaged"));
    project.run("pin").success();
    assert_eq!(project.read("testbay.lock"), lock);

    project.write("testbay.lock", r#"{"version": 99}"#);
    project.run("pin").code(2).stderr(contains("upgrade testbay"));
    assert_eq!(project.read("testbay.lock"), r#"{"version": 99}"#);
}
