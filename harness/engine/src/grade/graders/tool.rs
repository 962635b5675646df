//! A check on how often, and in what order, the agent called a tool.

use serde_json::{Value, json};
use testbay_base::text::counted;
use testbay_runs::journal::Event;
use testbay_runs::journal::tools::{self, ToolKind};
use testbay_runs::transcript::{Entry, ToolCall};
use testbay_tasks::model::{Pattern, ToolCheck};

use super::text::CompiledPattern;
use super::{CheckContext, Grade, Grader, SKIPPED_LINE};
use crate::attempt::AttemptError;
use crate::grade::Evidence;

pub(super) struct Tool<'a>(pub &'a ToolCheck);

impl Grader for Tool<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let ToolCheck { name, input, max, before, .. } = self.0;
        let needs_stream = !context.attempt.task.config.logs_calls_of(context.check);
        if needs_stream {
            context.require_events()?;
        }
        let found = self.positions(name, input.as_ref(), context)?;
        let later = match before {
            Some(later) => self.positions(later.name(), later.input(), context)?,
            None => Vec::new(),
        };
        let has_enough = found.len() >= self.0.least() as usize;
        let is_settled =
            max.map_or(before.is_none() && has_enough, |max| found.len() > max as usize);
        if !is_settled {
            let transcript = context.evidence.transcript()?;
            if needs_stream {
                context.require_all_calls()?;
                if transcript.has_skipped_line() {
                    return Ok(context.unseen(SKIPPED_LINE.to_owned()).into());
                }
            }
            // A full journal lacks only the last calls, which cannot change the order of the earlier ones.
            let is_order_settled = max.is_none() && has_enough && !later.is_empty();
            if transcript.is_truncated && !is_order_settled {
                let reason =
                    "cannot see all the calls, as the agent reported more than 16 MiB of events";
                return Ok(context.unseen(reason.to_owned()).into());
            }
        }
        Ok(context.result(self.failure(&found, &later)).into())
    }
}

impl Tool<'_> {
    /// `found` and `later` are the places of the matching calls, and of those that `before` names.
    fn failure(&self, found: &[usize], later: &[usize]) -> Option<String> {
        let ToolCheck { name, input, max, before, .. } = self.0;
        let described = describe(name, input.as_ref());
        let saw = format!("saw {} of {described}", counted(found.len(), "call"));
        let least = self.0.least();
        if found.len() < least as usize {
            return Some(format!("{saw}, and wants at least {least}"));
        }
        if let Some(max) = max.filter(|max| found.len() > *max as usize) {
            return Some(format!("{saw}, and allows at most {max}"));
        }
        let before = before.as_ref()?;
        let later_described = describe(before.name(), before.input());
        match (found.first(), later.first()) {
            (Some(first), Some(second)) if first < second => None,
            (_, None) => Some(format!("saw no call of {later_described}")),
            _ => Some(format!("saw no call of {described} before the first of {later_described}")),
        }
    }

    /// The places in the transcript, from 1, of the matching calls.
    fn positions(
        &self,
        name: &str,
        input: Option<&Pattern>,
        context: CheckContext<'_>,
    ) -> Result<Vec<usize>, AttemptError> {
        let pattern = input.map(|pattern| CompiledPattern::new(pattern, context)).transpose()?;
        let transcript = context.evidence.transcript()?;
        // Each agent has its own names for MCP tools, and none reports a program that a script ran. The log has both.
        let is_logged = transcript.mock_calls().any(|call| call.tool == name)
            && transcript.tool_calls().all(|call| call.name != name);
        let call_of = |entry: &Entry| match entry {
            Entry::Call(call) => Some(call.clone()).filter(|_| !is_logged),
            Entry::Other(Event::MockCall(call)) if is_logged => {
                Some(bare_call(&call.tool, call.input.clone()))
            }
            _ => None,
        };
        let calls: Vec<(usize, ToolCall)> = (1..)
            .zip(&transcript.entries)
            .filter_map(|(position, entry)| Some((position, call_of(entry)?)))
            .collect();
        // Other agents have no tool with the input that Claude Code's `Skill` has, so their uses of a
        // skill stand in for its calls.
        let is_from_other_agent = !calls.iter().any(|(_, call)| tools::is_claude_tool(&call.name));
        let stand_ins = skill_calls(context.evidence);
        let candidates: Vec<(usize, &ToolCall)> =
            if is_from_other_agent && tools::kind_of(name) == Some(ToolKind::Skill) {
                stand_ins.iter().map(|call| (0, call)).collect()
            } else {
                calls
                    .iter()
                    .map(|(position, call)| (*position, call))
                    .filter(|(_, call)| tools::is_call_of(name, &call.name, &call.input))
                    .collect()
            };
        let mut found = Vec::new();
        for (position, call) in candidates {
            if pattern.as_ref().map_or(Ok(true), |pattern| self.input_matches(pattern, call))? {
                found.push(position);
            }
        }
        Ok(found)
    }

    /// The pattern is tried on the input as JSON. Without `json_only` it is also tried on each text
    /// in the input, so that quotes need no escaping and `^git push` means what it says.
    fn input_matches(
        &self,
        pattern: &CompiledPattern<'_>,
        call: &ToolCall,
    ) -> Result<bool, AttemptError> {
        let mut texts = vec![call.input.to_string()];
        if !self.0.json_only {
            texts.extend(tools::strings(&call.input).into_iter().map(str::to_owned));
            texts.extend(tools::script(&call.input));
        }
        for text in texts {
            if pattern.is_match(&text)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn bare_call(name: &str, input: Value) -> ToolCall {
    ToolCall { name: name.to_owned(), input, output: String::new(), is_error: false }
}

fn skill_calls(evidence: &Evidence<'_>) -> Vec<ToolCall> {
    let used = evidence.agent_run.iter().flat_map(|run| &run.skills).filter(|skill| skill.used);
    let call = |name: &str| {
        let full_name = match evidence.skills.find(name).and_then(|skill| skill.plugin.as_ref()) {
            Some(plugin) => format!("{plugin}:{name}"),
            None => name.to_owned(),
        };
        bare_call("Skill", json!({ "skill": full_name }))
    };
    used.map(|skill| call(&skill.name)).collect()
}

fn describe(name: &str, input: Option<&Pattern>) -> String {
    match input {
        Some(pattern) => format!("`{name}` that matches `{:.100}`", pattern.written),
        None => format!("`{name}`"),
    }
}
