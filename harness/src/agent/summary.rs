//! Totals over an agent's events.

use std::time::Duration;

use serde_json::Value;

use super::drivers::Driver;
use crate::attempt::{AgentRun, Fault, SkillUse};
use crate::journal::{Event, Usage};
use crate::workspace::Skill;

#[derive(Default)]
pub(super) struct EventSummary {
    usage: Usage,
    tool_calls: u64,
    skills: Vec<SkillUse>,
    pub model_has_answered: bool,
    /// The model service's last failure, unless the model answered again after it.
    pub service_failure: Option<Fault>,
}

impl EventSummary {
    pub fn new(installed: &[Skill]) -> Self {
        let unused = |skill: &Skill| SkillUse { name: skill.name.clone(), ..SkillUse::default() };
        Self { skills: installed.iter().map(unused).collect(), ..Self::default() }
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
                self.service_failure = Some(Fault { cause: *cause, message: message.clone() })
            }
            _ => {}
        }
        if matches!(
            event,
            Event::Message { .. } | Event::Thinking { .. } | Event::ToolStarted { .. }
        ) {
            self.model_has_answered = true;
            self.service_failure = None;
        }
    }

    pub fn to_agent_run(&self, driver: &dyn Driver, time: Duration) -> AgentRun {
        AgentRun {
            scripted: driver.is_scripted(),
            seconds: time.as_millis() as f64 / 1000.0,
            usage: self.usage,
            tool_calls: if driver.has_events() { Some(self.tool_calls) } else { None },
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
