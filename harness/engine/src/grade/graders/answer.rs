//! A check on the agent's final reply, or on the other text that its `focus` names.

use testbay_runs::transcript;
use testbay_tasks::model::{AnswerCheck, Focus};

use super::text::{TextCondition, forbids_text};
use super::{CheckContext, Grade, Grader};
use crate::attempt::AttemptError;

pub(super) struct Answer<'a>(pub &'a AnswerCheck, pub &'a Focus);

impl Grader for Answer<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let fail = |reason: String| Ok(context.result(Some(reason)).into());
        let unseen = |reason: String| Ok(context.unseen(reason).into());
        let (place, text) = match self.1 {
            // A simulated user decides which turn is the last, so every reply is searched.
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
                let reason =
                    "cannot read all the calls, as the agent reported more than 16 MiB of events";
                return unseen(reason.to_owned());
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
                Some(Err(cause)) => return unseen(format!("cannot search `{path}`, as {cause}")),
                None => return fail(format!("found no file `{path}`")),
            },
        };
        let condition = TextCondition::new(self.0, context)?;
        let (missing, forbidden) = (condition.missing(&text)?, condition.forbidden(&text)?);
        // The part of a text that was cut off may hold what is forbidden, or one match too many.
        let needs_whole_text = forbids_text(self.0) || self.0.count.is_some();
        let is_settled = forbidden.is_some() || (missing.is_none() && !needs_whole_text);
        let is_cut = match self.1 {
            Focus::Answer => {
                transcript::is_cut(&text) || context.evidence.transcript()?.may_lack_answer()
            }
            Focus::Trace => transcript::is_cut(&text),
            Focus::MockCalls => context.evidence.transcript()?.has_cut_mock_call(),
            _ => false,
        };
        if !is_settled && is_cut {
            return unseen(format!("cannot search all of {place}, which is too long to keep"));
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
