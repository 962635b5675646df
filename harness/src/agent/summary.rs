//! Totals over an agent's events.

use std::time::Duration;

use super::drivers::Driver;
use super::skill_use::SkillTracker;
use crate::attempt::{AgentRun, Fault};
use crate::journal::{Event, Usage};
use crate::workspace::SkillSet;

pub(super) struct EventSummary<'a> {
    /// What the turns before this one used, as far as this turn's figures leave it out.
    earlier_usage: Usage,
    usage: Usage,
    tool_calls: u64,
    pub skills: SkillTracker<'a>,
    /// The last message of this turn. `None` means that the reply is all of `logs/agent.stdout`.
    pub answer: Option<String>,
    pub model_has_answered: bool,
    /// The model service's last failure, unless the model answered again after it.
    pub service_failure: Option<Fault>,
    pub stopped_early: bool,
}

impl<'a> EventSummary<'a> {
    pub fn new(installed: &'a SkillSet) -> Self {
        Self {
            earlier_usage: Usage::default(),
            usage: Usage::default(),
            tool_calls: 0,
            skills: SkillTracker::new(installed),
            answer: None,
            model_has_answered: false,
            service_failure: None,
            stopped_early: false,
        }
    }

    pub fn add(&mut self, event: &Event) {
        self.skills.add(event);
        match event {
            Event::Message { text } if !text.trim().is_empty() => self.answer = Some(text.clone()),
            Event::ToolStarted { .. } => self.tool_calls += 1,
            Event::Usage(usage) => self.usage = self.earlier_usage.plus(*usage),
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

    /// Adds the tokens of a turn that ended before it gave its totals.
    pub fn add_unreported(&mut self, usage: Usage) {
        self.usage = self.usage.plus(usage);
    }

    /// Replaces the tokens with those of the whole conversation.
    pub fn set_total_tokens(&mut self, usage: Usage) {
        self.usage = Usage { turns: self.usage.turns, ..usage };
    }

    /// With `usage_is_cumulative`, the new turn's tokens and cost will include those of earlier ones.
    pub fn begin_follow_up(&mut self, usage_is_cumulative: bool) {
        let turns_only = Usage { turns: self.usage.turns, ..Usage::default() };
        self.earlier_usage = if usage_is_cumulative { turns_only } else { self.usage };
        self.answer = Some(String::new());
        self.model_has_answered = false;
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn to_agent_run(&self, driver: &dyn Driver, time: Duration) -> AgentRun {
        AgentRun {
            scripted: driver.is_scripted(),
            seconds: time.as_millis() as f64 / 1000.0,
            usage: self.usage,
            tool_calls: if driver.has_events() { Some(self.tool_calls) } else { None },
            skills: self.skills.uses(),
            stopped_early: self.stopped_early,
            ..AgentRun::default()
        }
    }
}
