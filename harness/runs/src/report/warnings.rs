//! What could make a report's figures mislead.

use std::collections::BTreeSet;

use testbay_base::text::{counted, some_of};

use super::AgentSummary;
use super::trials::{Task, Trial, Trials};
use crate::bill::unpriced_warning;
use crate::record::TaskEntry;
use crate::result::{AgentRun, SandboxUsed, Status};

const MAX_SKIPPED_SHOWN: usize = 10;

pub(super) fn of(trials: &Trials, agents: &[AgentSummary]) -> Vec<String> {
    let mut warnings = Vec::new();
    if trials.missing > 0 {
        let why = match &trials.shard {
            Some(shard) => {
                format!("this is only shard {shard}; join the shards with `testbay merge`")
            }
            None if trials.accepts_gaps => "it was merged with gaps".to_owned(),
            None => format!(
                "finish it with `testbay run --resume {}`, and a higher --budget if that stopped it",
                trials.name
            ),
        };
        warnings.push(format!(
            "This run is partial, with no result for {}: {why}.",
            counted(trials.missing, "trial")
        ));
    }
    if trials.extensions > 0 {
        warnings.push(
            "Repetitions were added after a look at the result, so the intervals are widened."
                .to_owned(),
        );
    }
    for case in trials.skipped.iter().take(MAX_SKIPPED_SHOWN) {
        warnings.push(format!("Not run, and in no rate: {case}."));
    }
    if let Some(more @ 1..) = trials.skipped.len().checked_sub(MAX_SKIPPED_SHOWN) {
        warnings
            .push(format!("{more} more could not run; `testbay run --dry-run` lists them all."));
    }
    for (task, leak) in &trials.leaks {
        warnings.push(format!("Agents could read what {task} should hide: {leak}."));
    }
    for (index, summary) in agents.iter().enumerate() {
        if let Some(first) = trials.of_agent(index).find(|trial| !trial.is_scored()) {
            let count = counted(summary.errors as usize, "error");
            warnings.push(format!(
                "{} has {count}, left out of its rates. The first: {}",
                summary.agent, first.reason
            ));
        }
        let mut graded = trials.of_agent(index).filter(|trial| trial.is_scored());
        let gave_up = |trial: &Trial| {
            trial.changed_files == 0
                && trial.run.as_ref().is_some_and(|run| run.exit_code.is_some_and(|code| code != 0))
        };
        if summary.passed == 0 && summary.failed > 0 && graded.all(gave_up) {
            warnings.push(format!(
                "{} always exited with an error and changed nothing, so it may never have started; see logs/agent.stderr in an attempt, and check its `read` and `env`.",
                summary.agent
            ));
        }
        warnings.extend(summary.mock_calls.filter(|calls| calls.unmatched > 0).map(|calls| {
            format!(
                "{} made {} of stand-ins, of which {} had no answer and got an error.",
                summary.agent,
                counted(calls.total as usize, "call"),
                calls.unmatched
            )
        }));
        warnings.extend(unseen_skills(trials, index));
    }
    if !trials.blocked_tasks.is_empty() {
        let names = some_of(&trials.blocked_tasks);
        warnings.push(format!("The first round of {names} was blocked in every arm, so the other repetitions were not run."));
    }
    warnings.extend(restored_hooks(trials));
    let cut = Vec::from_iter(trials.judge_runs().filter_map(|run| run.evidence_cut.first()));
    if let Some(first) = cut.first() {
        warnings.push(format!(
            "The judge saw only part of the evidence in {}, such as of {first:.200}.",
            counted(cut.len(), "trial")
        ));
    }
    let others = trials.judge_runs().chain(trials.agent_runs().flat_map(AgentRun::simulations));
    let answered =
        trials.agent_runs().map(|run| &run.answered).chain(others.map(|run| &run.answered));
    let unpriced: BTreeSet<_> = answered.flat_map(|answered| &answered.unpriced).collect();
    warnings.extend(unpriced.into_iter().map(|model| unpriced_warning(model)));
    warnings.extend(trials.notes.iter().cloned());
    warnings.extend(trials.gaps.iter().map(|gap| match gap.as_str() {
        SandboxUsed::VOUCHED_NEEDS => format!("With --needs-met, {gap}."),
        _ => format!("The sandbox was weakened: {gap}."),
    }));
    warnings
}

fn restored_hooks(trials: &Trials) -> Option<String> {
    let restored = || trials.iter().filter(|(.., trial)| trial.has_restored_hooks);
    restored().next()?;
    let count = counted(restored().count(), "trial");
    let advice = match restored().filter(|(.., trial)| trial.status == Status::Failed).count() {
        0 => String::new(),
        failed => format!(
            " That may be why {failed} of those failed; if the changes were part of the work, list them in the task's `allow_hooks`."
        ),
    };
    Some(format!("Test-runner hooks were put back before grading in {count}.{advice}"))
}

/// The agent's own skills, and those of the tasks on which it is compared.
fn skills_under_test(trials: &Trials, agent: usize) -> BTreeSet<&str> {
    let is_compared = |task: &&Task| {
        task.trigger_query.is_none() && !task.is_ungraded && trials.agents[agent].twin_of.is_none()
    };
    let of_tasks = trials.tasks.iter().filter(is_compared).flat_map(|task| &task.skills);
    // No event shows that a plugin was used, and a plugin's skills are listed by themselves.
    let of_tasks = of_tasks.filter(|name| {
        !name.starts_with(TaskEntry::PLUGIN_PREFIX) && !trials.agents[agent].scripted
    });
    trials.agents[agent].skills.iter().chain(of_tasks).map(String::as_str).collect()
}

/// If a skill never reached the model, the arms did not differ. One warning names the skills that were loaded but never
/// used, and another names those that were not even loaded.
fn unseen_skills(trials: &Trials, agent: usize) -> Vec<String> {
    let compared = trials.rated_tasks().flat_map(|task| trials.cell(task, agent));
    let graded = compared.filter(|trial| trial.is_scored());
    let runs: Vec<_> = graded.filter_map(|trial| trial.run.as_ref()).collect();
    let uses = || runs.iter().flat_map(|run| &run.skills);
    let used: BTreeSet<&str> =
        uses().filter(|skill| skill.used).map(|skill| skill.name.as_str()).collect();
    let loaded: BTreeSet<&str> = uses()
        .filter(|skill| skill.loaded == Some(true))
        .map(|skill| skill.name.as_str())
        .collect();
    let unused = skills_under_test(trials, agent)
        .into_iter()
        .filter(|skill| !runs.is_empty() && !used.contains(skill));
    let (only_loaded, unseen): (Vec<_>, Vec<_>) = unused.partition(|skill| loaded.contains(skill));
    let named = |skills: Vec<&str>| match skills[..] {
        [] => None,
        [skill] => Some((format!("the skill {skill}"), "it", "its description")),
        _ => Some((format!("the skills {}", some_of(skills)), "them", "their descriptions")),
    };
    let name = &trials.agents[agent].name;
    let only_loaded = named(only_loaded).map(|(skills, it, description)| {
        format!(
            "{name} loaded {skills} but never used {it}, so only {description} can have mattered."
        )
    });
    let unseen = named(unseen).map(|(skills, it, _)| {
        if runs.iter().all(|run| run.tool_calls.is_none()) {
            format!("{name} never showed that it loaded or used {skills}, as it has no event stream; if it prints one, set its `stream`.")
        } else {
            format!("{name} never loaded or used {skills}, so its results say nothing of {it}; a skill with `paths` loads only once such a file is opened, and otherwise check `skills_dir`.")
        }
    });
    only_loaded.into_iter().chain(unseen).collect()
}
