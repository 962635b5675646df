//! A check on the agent's final reply, or on the other text that its `focus` names.

use testbay_tasks::model::{AnswerCheck, Focus};

use super::text::TextCondition;
use super::{CheckContext, Grade, Grader};
use crate::attempt::AttemptError;
use testbay_runs::transcript;

pub(super) struct Answer<'a>(pub &'a AnswerCheck, pub &'a Focus);

impl Grader for Answer<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let fail = |reason: String| Ok(context.result(Some(reason)).into());
        let (place, text) = match self.1 {
            // Which turn is the last is up to a simulated user, and so means nothing.
            Focus::Answer if context.attempt.task.config.user.is_some() => (
                "the replies".to_owned(),
                Vec::from_iter(context.evidence.transcript()?.turns().into_iter().step_by(2))
                    .join("\n\n"),
            ),
            Focus::Answer => {
                ("the reply".to_owned(), context.evidence.transcript()?.answer.clone())
            }
            Focus::Trace => (
                "the trace".to_owned(),
                without_skill_text(&transcript::raw_output(context.attempt.folders.root)?),
            ),
            Focus::MockCalls if context.evidence.transcript()?.is_truncated => {
                return Ok(context.unseen("cannot read all the calls, as the agent reported more than 16 MiB of events".to_owned()).into());
            }
            Focus::MockCalls => (
                "the calls of stand-ins".to_owned(),
                context.evidence.transcript()?.mock_call_lines(),
            ),
            Focus::CreatedFiles => {
                let paths: Vec<_> =
                    context.evidence.tree.created().map(|path| path.to_string_lossy()).collect();
                ("the paths of the new files".to_owned(), paths.join("\n"))
            }
            Focus::File(path) => match context.evidence.text_of(path.as_str().as_ref())? {
                Some(Ok(text)) => (format!("`{path}`"), text),
                Some(Err(cause)) => {
                    return Ok(context
                        .unseen(format!("cannot search `{path}`, as {cause}"))
                        .into());
                }
                None => return fail(format!("found no file `{path}`")),
            },
        };
        let condition = TextCondition::new(self.0, context)?;
        let (missing, forbidden) = (condition.missing(&text)?, condition.forbidden(&text)?);
        let is_settled = forbidden.is_some() || (missing.is_none() && !self.0.is_negated());
        let is_cut = match self.1 {
            Focus::Answer | Focus::Trace => transcript::is_cut(&text),
            Focus::MockCalls => context.evidence.transcript()?.has_cut_mock_call(),
            _ => false,
        };
        if !is_settled && is_cut {
            return Ok(context
                .unseen(format!("cannot search all of {place}, which is too long to keep"))
                .into());
        }
        let found = missing.or(forbidden);
        Ok(context.result(found.map(|found| format!("found {found} in {place}"))).into())
    }
}

/// Claude Code gives its model a skill's text in a user message, which the trace of `claude plugin eval` lacks.
fn without_skill_text(trace: &str) -> String {
    let carries_skill = |line: &str| {
        line.contains("Base directory for this skill")
            && serde_json::from_str(line).is_ok_and(|event: serde_json::Value| {
                event["type"] == "user" && event["message"]["content"][0]["type"] == "text"
            })
    };
    trace.split_inclusive('\n').filter(|line| !carries_skill(line)).collect()
}
