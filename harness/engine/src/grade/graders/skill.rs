//! A check that the agent used a skill, or left it unused.

use testbay_runs::journal::Cause;
use testbay_runs::result::TriggerOutcome;
use testbay_tasks::model::SkillCheck;

use super::{CheckContext, Grade, Grader, SKIPPED_LINE};
use crate::attempt::AttemptError;

pub(super) struct SkillUsed<'a>(pub &'a SkillCheck);

impl Grader for SkillUsed<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        context.require_events()?;
        let SkillCheck { name, used: should_fire, alternatives } = self.0;
        let use_of = |name: &String| {
            let skill = context.evidence.skills.find(name)?;
            context.evidence.agent_run?.skills.iter().find(|used| used.name == skill.name)
        };
        let fired = alternatives.iter().chain([name]).filter_map(use_of).any(|skill| {
            // The description has misfired by the time of the call, whatever becomes of that.
            skill.used || (skill.call_failed && !should_fire)
        });
        if !fired {
            context.require_all_calls()?;
            if context.evidence.transcript()?.has_skipped_line() {
                return Ok(context.unseen(SKIPPED_LINE.to_owned()).into());
            }
        }
        let installed = context.evidence.skills.find(name);
        let problem = context.evidence.agent_run.and_then(|run| run.problem.as_ref());

        // An agent that crashed or ran out of time might have gone on to use the skill.
        if let Some(problem) = problem
            && !fired
            && installed.is_some()
            && context.attempt.task.config.has_only_skill_checks()
        {
            let message =
                format!("the agent {problem} before it was known whether it would use `{name}`");
            return Err(AttemptError::fault(Cause::Unfinished, message));
        }
        let failure = match (fired, should_fire) {
            (false, true) => Some(format!("saw no use of `{name}`")),
            (true, false) => Some(format!("saw the agent use `{name}`")),
            _ => None,
        };
        let mut result = context.result(failure);
        if let Some(skill) = installed.filter(|_| fired || problem.is_none()) {
            result.trigger = Some(TriggerOutcome {
                skill: skill.name.clone(),
                should_fire: *should_fire,
                fired,
            });
        }
        Ok(result.into())
    }
}
