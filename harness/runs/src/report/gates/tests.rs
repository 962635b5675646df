use serde_json::json;
use testbay_base::tree::Checksum;

use super::*;
use crate::report::Options;
use crate::result::SandboxUsed;
use crate::stored::{StoredRun, trial_folder};

/// A skill, and the trials of its one task with it and without it: `+` passed, `-` failed, `?` an error.
type Row<'a> = (&'a str, &'a str, &'a str);

/// The task of a skill called `query` is a trigger query.
fn report(rows: &[Row<'_>]) -> Report {
    let (folder, checksum, run_id) =
        (tempfile::tempdir().unwrap(), Checksum::of(b""), "run-20260101T000000Z-000000000000");
    let task = |(skill, ..): &Row<'_>| json!({ "name": skill, "reference": skill, "stem": skill, "checksum": checksum, "skills": { *skill: checksum }, "trigger_query": skill.strip_prefix("query") });
    let agent = |id, twin_of: Option<&str>| json!({ "id": id, "twin_of": twin_of, "scripted": false, "skills": [], "checksum": checksum });
    let record = json!({ "version": 1, "run_id": run_id, "repetitions": rows[0].1.len(), "tasks": rows.iter().map(task).collect::<Vec<_>>(), "agents": [agent("a", None), agent("b", Some("a"))] });
    std::fs::write(folder.path().join("run.json"), record.to_string()).unwrap();
    let run = StoredRun::open(folder.path()).unwrap();
    let record = run.record.as_ref().unwrap();
    for trial in record.trials() {
        let (skill, with, without) = rows[trial.task];
        let (status, score, error) =
            match [with, without][trial.agent].as_bytes()[trial.repetition as usize - 1] {
                b'+' => ("passed", Some(1.0), None),
                b'-' => ("failed", Some(0.0), None),
                _ => ("error", None, Some(json!({ "cause": "api", "message": "down" }))),
            };
        let result = json!({
            "version": 1, "identity": { "run_id": run_id, "cell_id": record.cell(trial), "repetition": trial.repetition, "attempt": 1 },
            "task": skill, "agent": record.agents[trial.agent].id, "status": status, "score": score, "error": error,
            "checks": [], "restored_hooks": [], "changed_files": 0, "sandbox": { "backend": "none", "gaps": [SandboxUsed::VOUCHED_NEEDS] },
            "task_checksum": checksum, "finished_at": "2026-01-01T00:00:00Z",
        });
        let attempt =
            trial_folder(&run.dir, &record.cell(trial), trial.repetition).join("attempt-000001");
        std::fs::create_dir_all(&attempt).unwrap();
        std::fs::write(attempt.join("result.json"), result.to_string()).unwrap();
    }
    Report::new(&run, &Options::default()).unwrap()
}

#[track_caller]
fn check(rows: &[Row<'_>], gates: &Gates, starts: &[&str]) {
    let missed = report(rows).missed(gates).unwrap();
    assert!(
        missed.len() == starts.len()
            && missed.iter().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{missed:?}"
    );
}

#[test]
fn a_gain_hides_no_fall_and_an_error_clears_none() {
    let gates = &Gates { fail_on_regression: true, ..Gates::default() };
    let gain = ("up", "++++++++", "--------");
    check(&[gain, ("same", "++++++++", "++++++++")], gates, &[]);
    check(&[gain, ("down", "--------", "++++++++")], gates, &["down is worse"]);
    check(&[gain, ("lost", "+???????", "++++++++")], gates, &["lost is blocked"]);
    check(&[("few", "--", "++")], gates, &["few looks worse"]);
}

#[test]
fn each_skill_must_reach_the_rate_with_its_errors_counted_as_failures() {
    let gates = &Gates { min_pass_rate: Some(0.75), ..Gates::default() };
    let good = ("good", "++++", "----");
    check(&[good, ("just", "+++-", "----")], gates, &[]);
    check(&[good, ("half", "++--", "----")], gates, &["with a, half passes 50.0%"]);
    check(&[good, ("lost", "++??", "----")], gates, &["with a, lost passes 50.0%"]);
    check(&[good, ("query", "++++", "")], gates, &[]);
    check(&[good, ("query", "????", "")], gates, &["with a, the triggering of query passes 0.0%"]);
}

#[test]
fn a_list_that_is_cut_says_so_and_vouched_needs_weaken_no_sandbox() {
    let report = report(&["a", "b", "c", "d", "e", "f", "g"].map(|skill| (skill, "-", "+")));
    assert_eq!(report.comparisons[0].changes()[5], "and 2 more");
    let vouched = report.warnings.iter().find(|warning| warning.contains("vouched")).unwrap();
    assert!(!vouched.contains("sandbox"), "{vouched}");
}
