use std::path::Path;
use std::sync::atomic::Ordering;

use assert_fs::TempDir;
use assert_fs::prelude::*;
use predicates::prelude::*;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::fault;
use testbay_base::progress::{Event, Monitor};

use super::*;
use crate::manifest::Project;

const RUN: &str = "run-20260102T030405Z-0123456789ab";

/// A project with one task, `t`, whose `assets` are given.
fn project(top: &str, assets: &str) -> (TempDir, Project) {
    let temp = TempDir::new().unwrap();
    temp.child("start/a.txt").write_str("a").unwrap();
    temp.child("start/sub/b.txt").write_str("b").unwrap();
    temp.child("other/A.TXT").write_str("other").unwrap();
    temp.child("links/inside").touch().unwrap();
    std::os::unix::fs::symlink("inside", temp.join("links/near")).unwrap();
    std::os::unix::fs::symlink("../start", temp.join("links/up")).unwrap();
    temp.child("odd/a:b").touch().unwrap();
    temp.child("testbay.toml")
        .write_str(&format!("{top}\n[[task]]\nid = \"t\"\nassets = [{assets}]\n"))
        .unwrap();
    let project = Project::load(temp.path().canonicalize().unwrap()).unwrap();
    (temp, project)
}

fn pinned(top: &str, assets: &str) -> (TempDir, Project) {
    let (temp, project) = project(top, assets);
    pin(&project, &[], &Monitor::default()).unwrap();
    (temp, project)
}

fn request() -> Request {
    Request { run_id: Some(RUN.parse().unwrap()), ..Request::default() }
}

fn redact(text: &str, project: &Project) -> String {
    text.replace(&project.root().display().to_string(), "[root]")
}

fn listing(root: &Path) -> Vec<String> {
    let walk =
        ignore::WalkBuilder::new(root).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    walk.map(|entry| entry.unwrap().path().strip_prefix(root).unwrap().display().to_string())
        .collect()
}

fn prepare_all(
    project: &Project,
    request: &Request,
    monitor: &Monitor,
) -> Result<PreparedRun, Error> {
    prepare(project, &TaskSet::open(project, &[], monitor)?, request, monitor)
}

#[test]
fn prepared_json() {
    let (_temp, project) = pinned("[[agent]]\nid = \"x\"", "{ source = \"start\" }");

    let record = prepare_all(&project, &request(), &Monitor::default()).unwrap().attempts.remove(0);

    let stored = std::fs::read_to_string(record.attempt_root.join("prepared.json")).unwrap();
    let suffix = &record.session_id[record.session_id.len() - 12..];
    assert!(
        record.prepared_at.parse::<jiff::Timestamp>().is_ok() && record.prepared_at.ends_with('Z')
    );
    insta::assert_snapshot!(
        redact(&stored, &project)
            .replace(suffix, "[random]")
            .replace(&record.prepared_at, "[time]")
    );
    assert_eq!(Prepared::open(&record.workspace_dir).unwrap(), record);
}

#[test]
fn invalid_plans_are_explained_and_create_nothing() {
    let mut report = String::new();
    for assets in [
        "{ source = \"start/missing/x\" }",
        "{ source = \".testbay/run\" }",
        "{ source = \"odd\" }",
        "{ source = \"links\" }",
        "{ source = \"links/up/a.txt\", symlinks = \"preserve\" }",
        "{ source = \"links\", symlinks = \"preserve\" }",
        "{ source = \"start\" },\n{ source = \"start/a.txt\" }",
        "{ source = \"start\" },\n{ source = \"other\" }",
        "{ source = \"start\" },\n{ source = \"other\", workspace_path = \"a.txt/x\" }",
        "{ source = \"start\" },\n{ source = \"other\", workspace_path = \"SUB\" }",
        "{ source = \"start/a.txt\", workspace_path = \"é\" },\n{ source = \"other/A.TXT\", workspace_path = \"e\u{301}\" }",
        "{ source = \"start\" }",
    ] {
        let (temp, project) = project("", assets);
        let error = prepare_all(&project, &request(), &Monitor::default()).unwrap_err();
        report += &format!("{}: {}\n\n", error.kind.name(), redact(&error.to_string(), &project));
        temp.child(".testbay").assert(predicate::path::missing());
    }
    insta::assert_snapshot!(report);
}

#[test]
fn a_mismatch_lists_every_difference() {
    use std::os::unix::fs::PermissionsExt;
    let (temp, project) =
        pinned("", "{ source = \"start\" }, { source = \"other\", workspace_path = \"o\" }");
    temp.child("start/a.txt").write_str("edited").unwrap();
    temp.child("start/new").touch().unwrap();
    std::fs::remove_file(temp.join("other/A.TXT")).unwrap();
    std::fs::set_permissions(temp.join("start/sub/b.txt"), PermissionsExt::from_mode(0o755))
        .unwrap();

    let error = prepare_all(&project, &request(), &Monitor::default()).unwrap_err();

    insta::assert_snapshot!(error, @"
    the workspace of task `t` differs from testbay.lock:
      changed   a.txt
      added     new
      removed   o/A.TXT
      re-moded  sub/b.txt
    If that is intended, run `testbay pin` and commit testbay.lock.
    ");
    temp.child(".testbay").assert(predicate::path::missing());
}

#[test]
fn a_fault_at_any_step_leaves_each_attempt_whole_or_absent() {
    let assets = "{ source = \"start\" }, { source = \"links\", symlinks = \"preserve\", exclude = [\"up\"] }";
    let (temp, project) = pinned("repetitions = 2\noutput_root = \"out/runs\"", assets);
    let before = listing(&temp);
    let (request, monitor) = (Request { durable: true, ..request() }, Monitor::default());
    let mut published_counts = std::collections::BTreeSet::new();

    for step in 0.. {
        let (result, faulted) = fault::inject(step, || prepare_all(&project, &request, &monitor));

        let after = listing(&temp);
        let attempts: Vec<_> =
            after.iter().filter(|path| path.ends_with("attempt-000001")).collect();
        for attempt in &attempts {
            let tasks = TaskSet::open(&project, &[], &monitor).unwrap();
            verify_attempt(&tasks, &Prepared::open(temp.join(attempt)).unwrap(), &monitor).unwrap();
            temp.child(attempt).child("session").assert(predicate::path::is_dir());
        }
        match result {
            Ok(_) => assert_eq!(attempts.len(), 2, "step {step}"),
            Err(error) => {
                assert_eq!(error.kind, Kind::Io, "step {step}: {error}");
                assert!(!after.iter().any(|path| path.contains(".stage-")), "step {step}");
                assert!(!attempts.is_empty() || after == before, "step {step} left {after:?}");
                published_counts.insert(attempts.len());
            }
        }
        if !faulted {
            break;
        }
        let _ = std::fs::remove_dir_all(temp.join("out"));
    }
    assert_eq!(Vec::from_iter(published_counts), [0, 1, 2], "faults reached every phase");
}

/// Prepares, with `meanwhile` called after the plan was checked and before any file is copied.
fn prepare_while(project: &Project, meanwhile: impl Fn(&Path) + Send + Sync + 'static) -> Error {
    let root = project.root().to_owned();
    let monitor = Monitor::default().with_listener(move |event| {
        if matches!(event, Event::Started { .. }) {
            meanwhile(&root);
        }
    });
    prepare_all(project, &request(), &monitor).unwrap_err()
}

#[test]
fn a_source_swapped_for_a_symlink_after_the_check_is_not_followed() {
    let (temp, project) = pinned("", "{ source = \"start\" }");

    let error = prepare_while(&project, |root| {
        std::fs::rename(root.join("start/sub"), root.join("moved")).unwrap();
        std::os::unix::fs::symlink("../moved", root.join("start/sub")).unwrap();
    });

    assert!(error.to_string().contains("start/sub"), "{error}");
    temp.child(".testbay").assert(predicate::path::missing());
}

#[test]
fn a_place_taken_after_the_check_is_left_as_it_is() {
    let (temp, project) = pinned("", "{ source = \"start\" }");
    let theirs = format!(".testbay/{RUN}/cells/t/repetition-0001/attempt-000001");

    let place = theirs.clone();
    let error = prepare_while(&project, move |root| {
        std::fs::create_dir_all(root.join(&place)).unwrap();
        std::fs::write(root.join(&place).join("mine"), "x").unwrap();
    });

    assert_eq!(error.kind, Kind::Destination);
    assert_eq!(listing(&temp.join(theirs)), ["", "mine"]);
}

#[test]
fn clean_leaves_a_live_stage_alone() {
    let (_temp, project) = pinned("", "{ source = \"start\" }");
    let same = project.clone();
    let monitor = Monitor::default().with_listener(move |event| {
        if matches!(event, Event::Started { .. }) {
            let cleaned = clean(&same, &CleanOptions::default(), &Monitor::default()).unwrap();
            assert_eq!((cleaned.in_use.len(), cleaned.swept.len()), (1, 0));
        }
    });

    prepare_all(&project, &request(), &monitor).unwrap();
}

#[test]
fn cancelling_rolls_back() {
    let (temp, project) = pinned("", "{ source = \"start\" }");
    let monitor = Monitor::default();
    let flag = monitor.cancel_flag();
    let monitor = monitor.with_listener(move |event| {
        flag.fetch_or(matches!(event, Event::Advanced { .. }), Ordering::Relaxed);
    });

    let error = prepare_all(&project, &request(), &monitor).unwrap_err();

    assert_eq!(error.kind, Kind::Interrupted);
    temp.child(".testbay").assert(predicate::path::missing());
}

#[test]
fn a_task_is_prepared_as_often_as_it_says() {
    let top =
        "repetitions = 2\n[[task]]\nid = 'own'\nrepetitions = 3\nassets = [{ source = 'start' }]";
    let (_temp, project) = pinned(top, "{ source = 'start' }");
    for (repetition, expected) in
        [(None, Some(5)), (Some(2), Some(2)), (Some(3), Some(1)), (Some(4), None)]
    {
        let request = Request { repetition, ..Request::default() };
        let run = prepare_all(&project, &request, &Monitor::default());
        assert_eq!(run.ok().map(|run| run.attempts.len()), expected, "{repetition:?}");
    }
}
