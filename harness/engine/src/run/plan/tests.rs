use std::collections::BTreeMap;

use serde_json::json;
use testbay_tasks::source::{Catalog, select};

use super::*;
use crate::run::Ablation;

const AGENT: &str = "[[agent]]\nid = 'a'\ncommand = 'true'\nstream = 'testbay'\n";
const TASK: &str = "[[task]]\nid = 't'\nprompt_text = 'Go.'\ncheck = [{ command = 'true' }]\n";
const SUITE: &str = "[[suite]]\npath = 'skills'\n";

/// Each cell and its number of trials, in a project whose skill `s` has one case and one trigger query.
fn cells(manifest: &str, options: &Options) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let cases = json!([{ "id": "case", "prompt": "Go.", "assertions": ["It goes"] }, { "id": "query", "prompt": "Go?", "should_trigger": true }]);
    for (path, text) in [
        ("testbay.toml", manifest),
        ("skills/s/SKILL.md", "s"),
        ("skills/other/SKILL.md", "o"),
        ("skills/s/evals/evals.json", &cases.to_string()),
    ] {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let (project, monitor) = (Project::load(folder.path()).unwrap().unlocked(), Monitor::default());
    let tasks = select(&Catalog { store: None, ..Catalog::new(&project) }, &[], &monitor)
        .unwrap()
        .unapproved_tasks();
    let host = Host { variables: BTreeMap::new(), temp_folders: Vec::new(), user_dirs: None };
    let record = Plan::new(&project, &tasks, options, &host, &monitor)
        .map_err(|error| error.to_string())?
        .record;
    assert!(!project.output_root().exists());
    let mut counts = BTreeMap::new();
    record
        .trials()
        .into_iter()
        .for_each(|trial| *counts.entry(record.cell(trial)).or_insert(0) += 1);
    Ok(counts.iter().map(|(cell, count)| format!("{cell} {count}")).collect::<Vec<_>>().join(", "))
}

#[track_caller]
fn check(manifest: &[&str], options: Options, expected: &str) {
    assert_eq!(cells(&manifest.concat(), &options).as_deref(), Ok(expected));
}

#[test]
fn a_case_is_compared_with_no_skill_and_a_query_is_not() {
    check(&[AGENT, SUITE], Options::default(), "s-case--a 3, s-case--a-no-skills 3, s-query--a 3");
    check(
        &[AGENT, SUITE],
        Options { ablation: Some(Ablation::None), repetitions: Some(2), ..Options::default() },
        "s-case--a 2, s-query--a 2",
    );
    check(
        &["repetitions = 1\n", AGENT, SUITE],
        Options { noise: true, ..Options::default() },
        "s-case--a 1, s-case--a-again 1, s-query--a 1, s-query--a-again 1",
    );
}

#[test]
fn a_manifest_can_ask_for_what_a_case_gets() {
    let query = "[[task]]\nid = 'q'\nprompt_text = 'Go?'\ntrigger = true\nskills = ['skills/s']\nsiblings = ['skills/other']\ncheck = [{ skill = { name = 's' } }]\n";
    check(
        &[AGENT, TASK, "skills = ['skills/s']\nablate = true\nrepetitions = 3\n", query],
        Options::default(),
        "q--a 1, t--a 3, t--a-no-skills 3",
    );
}

#[test]
fn each_skill_is_taken_away_only_from_the_tasks_that_have_it() {
    let options =
        Options { ablation: Some(Ablation::Each), repetitions: Some(1), ..Options::default() };
    check(
        &[AGENT, SUITE, TASK, "skills = ['skills/other']"],
        options,
        "s-case--a 1, s-case--a-without-s 1, s-query--a 1, t--a 1, t--a-without-other 1",
    );
}

#[test]
fn without_an_agent_a_task_gets_the_scripted_ones_and_a_case_gets_a_preset() {
    check(&[TASK], Options::default(), "t--nop 1, t--oracle 1");
    let options = Options {
        models: vec!["x".into(), "y".into()],
        ablation: Some(Ablation::None),
        repetitions: Some(1),
        ..Options::default()
    };
    check(
        &[SUITE],
        options,
        "s-case--claude-x 1, s-case--claude-y 1, s-query--claude-x 1, s-query--claude-y 1",
    );
}

#[test]
fn an_option_that_could_change_nothing_is_refused() {
    let refused = [
        (Options { ablation: Some(Ablation::All), ..Options::default() }, "--ablate takes"),
        (
            Options { skills_from: Some("main".into()), ..Options::default() },
            "--skills-from compares",
        ),
        (Options { models: vec!["x".into()], ..Options::default() }, "--model is for"),
        (Options { repetitions: Some(0), ..Options::default() }, "the repetitions must"),
    ];
    for (options, start) in refused {
        assert!(cells(&[AGENT, TASK].concat(), &options).unwrap_err().starts_with(start));
    }
}
