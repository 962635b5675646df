//! Turning an ACP session's updates into journal events.

use std::time::Duration;

use agent_client_protocol::v1::schema::{
    ContentBlock, Implementation, PlanEntryStatus, SessionUpdate, StopReason, ToolCallUpdate,
};
use agent_client_protocol::{Error, ErrorCode};
use testbay_base::process::Ending;
use testbay_runs::journal::{Cause, Event, Limit, Step, Usage};

use super::tool_call::{Source, ToolCall};
use crate::agent::stream::{
    MAX_OPEN_CALLS, append, failure_event, reply_began, service_failure, text,
};

/// The protocol has no message for a retry, so a longer wait for the model is taken for one.
const LONGEST_WAIT_FOR_MODEL: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(super) struct Updates {
    events: Vec<Event>,
    /// A message and a thought come in pieces, and end when anything else begins.
    message: String,
    thought: String,
    /// The calls that have not ended, oldest first.
    calls: Vec<ToolCall>,
    has_heard_model: bool,
    /// Copilot CLI reports its service's failures as the model's words, and then ends the turn as usual.
    reports_errors_as_text: bool,
    is_failing: bool,
    /// The error that ended the last turn. It is reported once it is known how the agent ended.
    turn_error: Option<Event>,
}

impl Updates {
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn push(&mut self, event: Event) {
        match event {
            Event::TextDelta { .. } => (self.has_heard_model, self.is_failing) = (true, false),
            Event::ServiceFailure { .. } | Event::LimitReached { .. } => self.is_failing = true,
            _ => {}
        }
        self.events.push(event);
    }

    pub fn has_heard_model(&self) -> bool {
        self.has_heard_model
    }

    pub fn introduce(&mut self, agent: Option<Implementation>, model: Option<String>) {
        self.reports_errors_as_text = agent.as_ref().is_some_and(|agent| agent.name == "Copilot");
        let agent_version = agent.map(|agent| format!("{} {}", agent.name, agent.version));
        self.push(Event::Session { model, agent_version, skills: None, scripted: false });
    }

    pub fn add(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.add_text(text_of(chunk.content)),
            SessionUpdate::AgentThoughtChunk(chunk) => {
                self.end_message();
                append(&mut self.thought, &text_of(chunk.content));
                self.push(reply_began());
            }
            SessionUpdate::ToolCall(call) => self.add_call(call.into(), Source::Update),
            SessionUpdate::ToolCallUpdate(update) => self.add_call(update, Source::Update),
            SessionUpdate::Plan(plan) => {
                let steps = plan.entries.into_iter().map(|entry| Step {
                    done: entry.status == PlanEntryStatus::Completed,
                    text: entry.content,
                });
                self.push(Event::Plan { steps: steps.collect() });
            }
            // This update's token count is the size of the context, so only its cost is used.
            SessionUpdate::UsageUpdate(usage) => {
                if let Some(cost) =
                    usage.cost.filter(|cost| cost.currency == "USD" && cost.amount > 0.0)
                {
                    self.push(Event::Usage(Usage {
                        cost_usd: Some(cost.amount),
                        ..Usage::default()
                    }));
                }
            }
            _ => {}
        }
    }

    fn add_text(&mut self, text: String) {
        let is_notice = |prefix| self.reports_errors_as_text && text.starts_with(prefix);
        if is_notice("Error: ") || (is_notice("Info: ") && text.to_lowercase().contains("retry")) {
            self.end_message();
            self.push(failure_event(text));
        } else if !text.is_empty() && !is_notice("Info: ") {
            self.end_thought();
            append(&mut self.message, &text);
            self.push(Event::TextDelta { text });
        }
    }

    pub fn add_call(&mut self, update: ToolCallUpdate, source: Source) {
        let position = self.calls.iter().position(|call| call.is(&update.tool_call_id));
        // An update without a title is about a call that has already ended.
        if position.is_none() && update.fields.title.is_none() {
            return;
        }
        let index = position.unwrap_or_else(|| {
            self.end_thought();
            self.end_message();
            self.push(reply_began());
            if self.calls.len() == MAX_OPEN_CALLS {
                self.events.extend(self.calls.remove(0).start());
            }
            self.calls.push(ToolCall::new(&update));
            self.calls.len() - 1
        });
        self.events.extend(self.calls[index].update(update, source));
        if self.calls[index].has_ended() {
            self.calls.remove(index);
        }
    }

    fn end_message(&mut self) {
        if !self.message.is_empty() {
            self.events.push(Event::Message { text: std::mem::take(&mut self.message) });
        }
    }

    fn end_thought(&mut self) {
        if !self.thought.is_empty() {
            self.events.push(Event::Thinking { text: std::mem::take(&mut self.thought) });
        }
    }

    /// Reports what is still incomplete.
    fn flush(&mut self) {
        self.events.extend(self.calls.iter_mut().filter_map(ToolCall::start));
        self.end_thought();
        self.end_message();
    }

    /// The agent has ended, this long after its last event.
    pub fn finish(&mut self, ending: Ending, silence: Duration) {
        self.flush();
        let timed_out = ending == Ending::TimedOut;
        match self.turn_error.take() {
            // An agent that is being stopped may answer with an error such as "aborted".
            Some(Event::ServiceFailure { cause: Cause::Api, .. }) if timed_out => {}
            // An agent that is stopped at a limit may cancel its turn. The limit is then the outcome.
            Some(Event::ServiceFailure { cause: Cause::Unfinished, .. })
                if !matches!(ending, Ending::Exited(_)) => {}
            Some(error) => self.push(error),
            None => {}
        }
        let was_waiting = self.calls.is_empty() && silence >= LONGEST_WAIT_FOR_MODEL;
        if timed_out && was_waiting && !self.is_failing {
            let message =
                format!("the model had said nothing for {} minutes", silence.as_secs() / 60);
            self.push(service_failure(Cause::Api, message));
        }
    }

    /// Returns whether the conversation can go on.
    pub fn end_turn(&mut self, response: Result<StopReason, Error>) -> bool {
        self.flush();
        let limit = |limit| Event::LimitReached { limit, message: String::new() };
        match response {
            Ok(StopReason::MaxTokens) => self.push(limit(Limit::ReplySize)),
            Ok(StopReason::MaxTurnRequests) => self.push(limit(Limit::Turns)),
            // testbay sends no `session/cancel`, so the agent has dropped the turn or is being stopped by a signal.
            Ok(StopReason::Cancelled) if !self.is_failing => {
                let message = "the agent cancelled its own turn, so its work is unfinished";
                self.turn_error = Some(service_failure(Cause::Unfinished, message.to_owned()));
            }
            // A refusal is the model's answer, and is graded like any other.
            Ok(_) => {}
            Err(error) => self.turn_error = Some(failure_event(describe(&error))),
        }
        !self.is_failing && self.turn_error.is_none()
    }
}

/// The protocol has no code for a rate limit. Some agents use the HTTP status, and others put that in the text.
pub(super) fn describe(error: &Error) -> String {
    let details = error.data.as_ref().map(|data| format!(" {}", text(data))).unwrap_or_default();
    match i32::from(error.code) {
        status @ 400..600 => format!("status {status}: {}{details}", error.message),
        _ if error.code == ErrorCode::AUTH_REQUIRED => {
            format!("{}{details} (authentication required)", error.message)
        }
        _ => format!("{}{details}", error.message),
    }
}

pub(super) fn text_of(content: ContentBlock) -> String {
    if let ContentBlock::Text(content) = content { content.text } else { String::new() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn after(agent: &str, updates: &[Value]) -> Updates {
        let mut all = Updates::default();
        all.introduce(Some(Implementation::new(agent, "1")), None);
        all.take_events();
        for update in updates {
            all.add(serde_json::from_value(update.clone()).unwrap());
        }
        all
    }

    fn says(text: &str) -> Value {
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } })
    }

    #[test]
    fn each_agents_way_of_announcing_a_skill_gives_its_name() {
        let call = |mut fields: Value| {
            fields["sessionUpdate"] = "tool_call".into();
            fields
        };
        let input = json!({ "sessionUpdate": "tool_call_update", "toolCallId": "1", "title": "Loading", "rawInput": { "name": "tidy" } });
        for (updates, expected) in [
            (
                vec![call(
                    json!({ "toolCallId": "activate_skill__1", "title": "\"tidy\": Be neat." }),
                )],
                r#"activate_skill {"name":"tidy"}"#,
            ),
            (
                vec![
                    call(json!({ "toolCallId": "1", "title": "skill", "rawInput": {} })),
                    input.clone(),
                ],
                r#"skill {"name":"tidy"}"#,
            ),
            (
                vec![call(
                    json!({ "toolCallId": "1", "title": "Using it", "rawInput": { "skill": "tidy" } }),
                )],
                r#"skill {"skill":"tidy"}"#,
            ),
            (
                vec![
                    call(
                        json!({ "toolCallId": "1", "title": "", "kind": "read", "_meta": { "toolName": "skill" } }),
                    ),
                    input,
                ],
                r#"skill {"name":"tidy"}"#,
            ),
        ] {
            let mut updates = after("any", &updates);
            updates.flush();
            let calls = updates.take_events().into_iter().filter_map(|event| match event {
                Event::ToolStarted { name, input, .. } => Some(format!("{name} {input}")),
                _ => None,
            });
            assert_eq!(calls.collect::<Vec<_>>(), [expected]);
        }
    }

    #[test]
    fn only_copilots_words_are_taken_for_an_error() {
        for (agent, goes_on) in [("Copilot", false), ("other", true)] {
            assert_eq!(
                after(agent, &[says("Error: HTTP 401")]).end_turn(Ok(StopReason::EndTurn)),
                goes_on
            );
        }
    }

    #[test]
    fn a_cancelled_turn_is_unfinished_unless_a_limit_stopped_the_agent() {
        for (ending, is_unfinished) in
            [(Ending::Exited(0), true), (Ending::TimedOut, false), (Ending::OutOfMemory, false)]
        {
            let mut updates = after("any", &[says("Hm")]);
            assert!(!updates.end_turn(Ok(StopReason::Cancelled)));
            updates.finish(ending, Duration::ZERO);
            let last = updates.take_events().pop();
            assert_eq!(
                matches!(last, Some(Event::ServiceFailure { cause: Cause::Unfinished, .. })),
                is_unfinished
            );
        }
    }

    #[test]
    fn a_long_wait_for_the_model_is_its_services_failure_and_one_for_a_tool_is_not() {
        let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": "sleep" });
        for (last, minutes, is_failure) in
            [(says("Hm"), 5, true), (says("Hm"), 4, false), (call, 20, false)]
        {
            let mut updates = after("any", &[last]);
            updates.finish(Ending::TimedOut, Duration::from_secs(minutes * 60));
            assert_eq!(updates.is_failing, is_failure);
        }
    }
}
