//! A check on the agent's final reply, or on the other text that its `focus` names.

use testbay_tasks::model::{AnswerCheck, Focus};

use super::text::{MAX_FILE_BYTES, TextCondition};
use super::{CheckContext, Grade, Grader};
use crate::attempt::AttemptError;
use testbay_runs::transcript;

pub(super) struct Answer<'a>(pub &'a AnswerCheck, pub &'a Focus);

impl Grader for Answer<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let fail = |reason: String| Ok(context.result(Some(reason)).into());
        let (place, text) = match self.1 {
            Focus::Answer => {
                ("the reply".to_owned(), context.evidence.transcript()?.answer.clone())
            }
            Focus::Trace => (
                "the trace".to_owned(),
                without_skill_text(&transcript::raw_output(context.attempt.folders.root)?),
            ),
            Focus::CreatedFiles => {
                let paths: Vec<_> =
                    context.evidence.tree.created().map(|path| path.to_string_lossy()).collect();
                ("the paths of the new files".to_owned(), paths.join("\n"))
            }
            Focus::File(path) => {
                match context.evidence.tree.read_file(path.as_str().as_ref(), MAX_FILE_BYTES) {
                    Ok(Some(content)) => (
                        format!("`{path}`"),
                        testbay_base::text::Decoded::new(&content).text.into_owned(),
                    ),
                    Ok(None) => return fail(format!("found no file `{path}`")),
                    Err(error) if error.is_too_large() => {
                        return fail(format!(
                            "cannot search `{path}`, which is larger than 10 MiB"
                        ));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        };
        let condition = TextCondition::new(self.0, context)?;
        let found = condition.missing(&text)?.or(condition.forbidden(&text)?);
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
