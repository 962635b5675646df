//! skill-creator's `benchmark.json`, which its viewer reads.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value, json};
use testbay_base::error::Error;

use crate::journal::Usage;
use crate::record::{TaskEntry, Variant};
use crate::report::Report;
use crate::report::stats::mean;
use crate::result::AttemptResult;

/// The figures that it summarises, each with the decimals of its difference.
const FIGURES: [(&str, usize); 3] = [("pass_rate", 2), ("time_seconds", 1), ("tokens", 0)];

impl Report {
    /// The run in skill-creator's format, where a pass rate is the share of a trial's assertions that
    /// passed. Trigger cases and errors are left out.
    pub fn benchmark(&self) -> Result<Value, Error> {
        let trials = &self.trials;
        let tasks: Vec<usize> = (0..trials.tasks.len())
            .filter(|task| trials.tasks[*task].trigger_query.is_none())
            .collect();
        let ids = self.eval_ids(&tasks);
        let configurations = self.configurations();
        let (mut runs, mut summary) = (Vec::new(), Map::new());
        for (agent, configuration) in &configurations {
            let first = runs.len();
            for (task, id) in tasks.iter().zip(&ids) {
                let name = trials.tasks[*task].title.as_ref().unwrap_or(&trials.tasks[*task].name);
                for trial in trials.cell(*task, *agent).iter().filter(|trial| trial.is_scored()) {
                    let Some(result) = AttemptResult::open(&trial.root)? else { continue };
                    let mut run = run(&result);
                    run["eval_id"] = json!(id);
                    run["eval_name"] = json!(name);
                    run["configuration"] = json!(configuration);
                    runs.push(run);
                }
            }
            let figures =
                FIGURES.map(|(figure, _)| (figure.to_owned(), statistics(&runs[first..], figure)));
            // The viewer would show an arm without results as one that passed nothing.
            if runs.len() > first {
                summary.insert(configuration.clone(), Value::Object(figures.into_iter().collect()));
            }
        }
        if runs.is_empty() {
            return Err(Error::usage(format!(
                "{} has no graded trial but of trigger cases, which benchmark.json cannot hold; choose another format",
                self.run_id
            )));
        }
        if let [(_, first), (_, second), ..] = &configurations[..]
            && let Some((first, second)) = summary.get(first).zip(summary.get(second))
        {
            let delta = FIGURES.map(|(figure, decimals)| {
                let [first, second] =
                    [first, second].map(|arm| arm[figure]["mean"].as_f64().unwrap_or_default());
                (figure.to_owned(), json!(format!("{:+.decimals$}", first - second)))
            });
            summary.insert("delta".to_owned(), Value::Object(delta.into_iter().collect()));
        }

        let of_tasks = trials.tasks.iter().flat_map(|task| &task.skills);
        let skills = of_tasks.chain(trials.agents.iter().flat_map(|agent| &agent.skills));
        let skills: BTreeSet<&str> =
            skills.map(|name| name.trim_start_matches(TaskEntry::PLUGIN_PREFIX)).collect();
        let executor = &trials.agents[configurations[0].0];
        let sentences = self.comparisons.iter().map(|comparison| comparison.headline());
        Ok(json!({
            "metadata": {
                "skill_name": Vec::from_iter(skills).join(", "),
                "skill_path": "",
                "executor_model": executor.model.as_ref().unwrap_or(&executor.name),
                "analyzer_model": trials.latest_judge().map_or("", |judge| judge.model.as_ref().unwrap_or(&judge.name)),
                "timestamp": trials.finished_at,
                "evals_run": ids,
                "runs_per_configuration": trials.iter().map(|(.., trial)| trial.repetition).max(),
            },
            "runs": runs,
            "run_summary": summary,
            "notes": sentences.chain(self.warnings.iter().cloned()).collect::<Vec<_>>(),
        }))
    }

    /// The cases' own ids if those are distinct numbers, and otherwise their positions.
    fn eval_ids(&self, tasks: &[usize]) -> Vec<u64> {
        let own: Vec<u64> = tasks
            .iter()
            .filter_map(|task| self.trials.tasks[*task].case_id.as_ref()?.parse().ok())
            .collect();
        if own.iter().collect::<HashSet<_>>().len() == tasks.len() {
            own
        } else {
            (1..=tasks.len() as u64).collect()
        }
    }

    /// Each agent's index and what the format calls it. The first agent with skills, and its baseline if
    /// that has none, get the two names that the viewer knows.
    fn configurations(&self) -> Vec<(usize, String)> {
        let trials = &self.trials;
        let tasks_have_skills = trials.tasks.iter().any(|task| !task.skills.is_empty());
        let has_skills = |agent: &usize| {
            let agent = &trials.agents[*agent];
            !agent.skills.is_empty()
                || (tasks_have_skills && agent.variant != Some(Variant::NoSkills))
        };
        let with = (0..trials.agents.len())
            .filter(has_skills)
            .min_by_key(|agent| trials.agents[*agent].twin_of.is_some());
        let mut baselines = self.comparisons.iter().filter(|comparison| {
            comparison.baseline_run.is_none() && trials.agent(&comparison.agent) == with
        });
        let without = baselines.find_map(|comparison| {
            trials.agent(&comparison.baseline).filter(|agent| !has_skills(agent))
        });
        let known = [(with, "with_skill"), (without, "without_skill")]
            .into_iter()
            .filter_map(|(agent, name)| Some((agent?, name.to_owned())));
        let others =
            (0..trials.agents.len()).filter(|agent| ![with, without].contains(&Some(*agent)));
        known.chain(others.map(|agent| (agent, trials.agents[agent].name.clone()))).collect()
    }
}

fn run(result: &AttemptResult) -> Value {
    let scored: Vec<_> = result.checks.iter().filter(|check| !check.unscored).collect();
    let passed = scored.iter().filter(|check| check.passed).count();
    let expectations = scored.iter().map(|check| {
        let evidence = check.evidence.as_deref().or(check.reason.as_deref()).unwrap_or_default();
        json!({ "text": check.name, "passed": check.passed, "evidence": evidence })
    });
    let agent_run = result.agent_run.clone().unwrap_or_default();
    let Usage { input_tokens, output_tokens, .. } = agent_run.usage;
    let tokens = input_tokens.unwrap_or(0).saturating_add(output_tokens.unwrap_or(0));
    json!({
        "run_number": result.identity.repetition,
        "result": {
            "pass_rate": rounded(passed as f64 / scored.len().max(1) as f64),
            "passed": passed,
            "failed": scored.len() - passed,
            "total": scored.len(),
            "time_seconds": agent_run.seconds,
            "tokens": tokens,
            "tool_calls": agent_run.tool_calls.unwrap_or(0),
            "errors": usize::from(agent_run.problem.is_some()),
        },
        "expectations": expectations.collect::<Vec<_>>(),
        "notes": Vec::from_iter(agent_run.problem.map(|problem| format!("The agent {problem}."))),
    })
}

fn statistics(runs: &[Value], figure: &str) -> Value {
    let values = || runs.iter().filter_map(|run| run["result"][figure].as_f64());
    let mean = mean(values()).unwrap_or_default();
    let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>()
        / runs.len().saturating_sub(1).max(1) as f64;
    json!({
        "mean": rounded(mean),
        "stddev": rounded(variance.sqrt()),
        "min": values().reduce(f64::min).map(rounded),
        "max": values().reduce(f64::max).map(rounded),
    })
}

fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
