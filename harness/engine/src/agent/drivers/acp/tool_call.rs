//! One tool call of an ACP agent, put together from its updates.
//!
//! The protocol requires only a title for people to read. Checks need a tool's name and its input, so those
//! are taken from wherever each agent puts them.

use agent_client_protocol::v1::schema::{
    ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use serde_json::{Value, json};
use testbay_runs::journal::{Event, tools};

use super::updates::text_of;
use crate::agent::stream::text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Update,
    /// It may be the only message that has the call's input. Its content is a preview, not the call's output.
    PermissionRequest,
}

pub(super) struct ToolCall {
    id: ToolCallId,
    /// The tool's own name, if the agent gave it away.
    name: Option<String>,
    title: String,
    kind: ToolKind,
    status: ToolCallStatus,
    input: Value,
    paths: Vec<String>,
    output: String,
    has_started: bool,
}

impl ToolCall {
    pub fn new(first: &ToolCallUpdate) -> Self {
        let meta = json!(first.meta);
        let in_meta = meta["toolName"].as_str().or(meta["claudeCode"]["toolName"].as_str());
        // Gemini CLI starts the id with the name, and OpenCode's first title is the name.
        let in_id = first.tool_call_id.0.split_once("__").map(|(name, _)| name);
        let guesses = in_id.into_iter().chain(first.fields.title.as_deref());
        let guess = guesses.into_iter().find(|name| tools::kind_of(name).is_some());
        Self {
            id: first.tool_call_id.clone(),
            name: in_meta.or(guess).map(str::to_owned),
            title: String::new(),
            kind: ToolKind::Other,
            status: ToolCallStatus::Pending,
            input: Value::Null,
            paths: Vec::new(),
            output: String::new(),
            has_started: false,
        }
    }

    pub fn is(&self, id: &ToolCallId) -> bool {
        self.id == *id
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, ToolCallStatus::Completed | ToolCallStatus::Failed)
    }

    /// The events that the update completes. A pending call has none, as its input may be yet to come.
    pub fn update(&mut self, update: ToolCallUpdate, source: Source) -> Vec<Event> {
        let fields = update.fields;
        self.name = fields.name.or(self.name.take());
        self.title = fields.title.unwrap_or(std::mem::take(&mut self.title));
        self.kind = fields.kind.unwrap_or(self.kind);
        self.status = fields.status.unwrap_or(self.status);
        if let Some(input) = fields.raw_input.filter(|input| *input != json!({})) {
            self.input = input;
        }
        if let Some(locations) = fields.locations.filter(|locations| !locations.is_empty()) {
            self.paths =
                locations.iter().map(|location| location.path.display().to_string()).collect();
        }
        if self.status == ToolCallStatus::Pending && source == Source::Update {
            return Vec::new();
        }
        if source == Source::Update {
            self.set_output(fields.content, fields.raw_output);
        }
        let mut events = Vec::from_iter(self.start());
        if self.has_ended() {
            let is_error = self.status == ToolCallStatus::Failed;
            let output = std::mem::take(&mut self.output);
            events.push(Event::ToolFinished { id: self.id.to_string(), output, is_error });
            if !is_error && matches!(self.kind, ToolKind::Edit | ToolKind::Delete | ToolKind::Move)
            {
                events.extend(self.paths.drain(..).map(|path| Event::Edit { path }));
            }
        }
        events
    }

    fn set_output(&mut self, content: Option<Vec<ToolCallContent>>, raw_output: Option<Value>) {
        let texts = content.into_iter().flatten().filter_map(|content| match content {
            ToolCallContent::Content(content) => Some(text_of(content.content)),
            _ => None,
        });
        let texts: Vec<String> = texts.collect();
        if !texts.is_empty() {
            self.output = texts.join("\n");
        } else if let Some(output) = raw_output {
            self.output = text(&output);
        }
    }

    /// The call's `tool_started` event, the first time that it is asked for.
    pub fn start(&mut self) -> Option<Event> {
        if std::mem::replace(&mut self.has_started, true) {
            return None;
        }
        let name = self.name.clone().unwrap_or_else(|| self.common_name().to_owned());
        let input = match (self.input.take(), tools::kind_of(&name)) {
            (Value::Null, Some(tools::ToolKind::Shell)) => json!({ "command": self.title }),
            (Value::Null, Some(tools::ToolKind::Skill)) => {
                json!({ "name": self.title.split('"').nth(1).unwrap_or(&self.title) })
            }
            (Value::Null, _) => json!({ "title": self.title, "paths": self.paths }),
            (input, _) => input,
        };
        Some(Event::ToolStarted { id: self.id.to_string(), name, input })
    }

    /// The name that a check can use for every agent.
    fn common_name(&self) -> &str {
        match self.kind {
            _ if self.input["skill"].is_string() => "skill",
            ToolKind::Execute => "shell",
            ToolKind::Read => "read",
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => "edit",
            ToolKind::Search => "search",
            ToolKind::Fetch => "web",
            _ => &self.title,
        }
    }
}
