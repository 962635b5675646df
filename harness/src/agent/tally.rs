//! What an agent's events add up to.

use std::time::Duration;

use serde_json::Value;

use super::{Player, Way};
use crate::attempt::{AgentRun, SkillUse};
use crate::journal::{Cause, Event, Usage};

pub(super) struct Tally {
    usage: Usage,
    tool_calls: u64,
    skills: Vec<SkillUse>,
    /// Whether the model has answered at all.
    pub has_worked: bool,
    /// The service's last failure, unless the agent went on after it.
    pub failure: Option<(Cause, String)>,
}

impl Tally {
    pub fn new(player: &Player) -> Self {
        let unseen = |name: &String| SkillUse { name: name.clone(), loaded: None, used: false };
        let skills = player.skills.iter().map(|skill| unseen(&skill.name)).collect();
        Self { usage: Usage::default(), tool_calls: 0, skills, has_worked: false, failure: None }
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Session { skills: Some(listed), .. } => {
                for skill in &mut self.skills {
                    skill.loaded = Some(listed.iter().any(|name| is_named(name, &skill.name)));
                }
            }
            Event::ToolStarted { name, input, .. } => {
                self.tool_calls += 1;
                let invokes = name.to_ascii_lowercase().ends_with("skill");
                for skill in &mut self.skills {
                    skill.used |= mentions(input, &skill.name, invokes);
                }
            }
            Event::Usage(usage) => self.usage = *usage,
            Event::ServiceFailure { cause, message } => {
                self.failure = Some((*cause, message.clone()))
            }
            _ => {}
        }
        if matches!(
            event,
            Event::Message { .. } | Event::Thinking { .. } | Event::ToolStarted { .. }
        ) {
            (self.has_worked, self.failure) = (true, None);
        }
    }

    pub fn summary(&self, player: &Player, time: Duration) -> AgentRun {
        let has_stream = player.stream.is_some() || matches!(player.way, Way::Replay(_));
        AgentRun {
            scripted: player.is_scripted(),
            seconds: time.as_millis() as f64 / 1000.0,
            usage: self.usage,
            tool_calls: has_stream.then_some(self.tool_calls),
            skills: self.skills.clone(),
            ..AgentRun::default()
        }
    }
}

/// A plug-in's skill is listed as `plugin:name`.
fn is_named(listed: &str, skill: &str) -> bool {
    listed.trim_start_matches('/').rsplit(':').next() == Some(skill)
}

/// Whether a tool's input names the skill, for a tool that `invokes` skills, or one of its files.
fn mentions(input: &Value, skill: &str, invokes: bool) -> bool {
    match input {
        Value::String(text) => {
            (invokes && is_named(text, skill))
                || [format!("skills/{skill}/"), format!("/{skill}/SKILL.md")]
                    .iter()
                    .any(|path| text.contains(path))
        }
        Value::Array(items) => items.iter().any(|item| mentions(item, skill, invokes)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, skill, invokes)),
        _ => false,
    }
}
