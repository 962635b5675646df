//! Totals over an agent's events.

use std::time::{Duration, Instant};

use testbay_base::process::Ending;
use testbay_runs::journal::{Cause, Event, Limit, Usage};
use testbay_runs::result::{AgentRun, ExhaustedQuota, Fault};
use testbay_tasks::skill::SkillSet;

use super::drivers::Driver;
use super::skill_use::SkillTracker;
use crate::attempt::describe_failure;
use crate::models::Meter;

#[derive(Default)]
pub(super) struct EventSummary<'a> {
    /// The usage of earlier turns that this turn's figures do not include.
    earlier_usage: Usage,
    usage: Usage,
    /// The model that the agent says it uses.
    pub model: Option<String>,
    tool_calls: u64,
    pub skills: SkillTracker<'a>,
    /// The last message of this turn. `None` means that the reply is all of `logs/agent.stdout`.
    pub answer: Option<String>,
    pub model_has_answered: bool,
    /// The model service's last failure, unless the model answered again after it.
    pub service_failure: Option<Fault>,
    pub quota: Option<ExhaustedQuota>,
    /// The limit that it met last, unless the model answered again after it.
    pub limit: Option<Limit>,
    pub stopped_early: bool,
}

impl<'a> EventSummary<'a> {
    pub fn new(installed: &'a SkillSet) -> Self {
        Self { skills: SkillTracker::new(installed), ..Self::default() }
    }

    pub fn add(&mut self, event: &Event) {
        self.skills.add(event);
        match event {
            Event::Message { text } if !text.trim().is_empty() => self.answer = Some(text.clone()),
            Event::Session { model: Some(model), .. } => self.model = Some(model.clone()),
            Event::ToolStarted { .. } => self.tool_calls += 1,
            Event::Usage(usage) => self.usage = self.earlier_usage.plus(*usage),
            Event::ServiceFailure { cause, message, resets_at } if !self.is_hopeless() => {
                self.service_failure = Some(Fault { cause: *cause, message: message.clone() });
                if *cause == Cause::Quota {
                    let resets_at = resets_at.as_ref().and_then(|text| text.parse().ok());
                    let resets_at = resets_at.map(|time: jiff::Timestamp| format!("{time:.0}"));
                    self.quota = Some(ExhaustedQuota { resets_at });
                }
            }
            _ => {}
        }
        self.limit = match event {
            Event::LimitReached { limit, .. } => Some(*limit),
            Event::Message { .. }
            | Event::TextDelta { .. }
            | Event::Thinking { .. }
            | Event::ToolStarted { .. } => None,
            _ => return,
        };
        self.model_has_answered = true;
        if !self.is_hopeless() {
            self.service_failure = None;
        }
    }

    /// Whether the agent has met a failure that no later answer of its model can undo.
    pub fn is_hopeless(&self) -> bool {
        self.quota.is_some()
            || self
                .service_failure
                .as_ref()
                .is_some_and(|failure| failure.cause == Cause::Unsupported)
    }

    /// Adds the failure that the meter saw, if that explains how the program ended and its stream does not.
    /// `end` is when it ended.
    pub fn add_metered_failure(
        &mut self,
        meter: &Meter,
        ending: Ending,
        (time_limit, end): (Option<Duration>, Instant),
    ) -> Option<Event> {
        let failure = match ending {
            Ending::Exited(0)
                if self.service_failure.is_none() && meter.stopped_for().is_none() =>
            {
                None
            }
            _ if self.stopped_early || self.limit.is_some() || self.is_hopeless() => None,
            Ending::TimedOut => time_limit.and_then(|limit| meter.blame(limit, end)),
            _ => meter.stopped_for().or(meter.standing_refusal()),
        };
        failure.inspect(|failure| self.add(failure))
    }

    /// Whether a follow-up would find the agent able to answer.
    pub fn can_go_on(&self) -> bool {
        self.service_failure.is_none() && self.limit.is_none() && !self.stopped_early
    }

    /// How the agent ended, unless that was well, as words that follow its name.
    pub fn problem(&self, ending: Ending) -> Option<String> {
        match (self.limit, ending) {
            (Some(limit), Ending::Exited(_)) => Some(limit.describe().to_owned()),
            (_, Ending::Cancelled) if self.quota.is_some() => {
                Some("was stopped for want of quota".to_owned())
            }
            (_, Ending::Cancelled) if self.service_failure.is_some() => {
                Some("was stopped".to_owned())
            }
            _ => describe_failure(ending),
        }
    }

    /// Adds the tokens of a turn that ended before it gave its totals.
    pub fn add_unreported(&mut self, usage: Usage) {
        self.usage = self.usage.plus(usage);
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
            tool_calls: driver.has_events().then_some(self.tool_calls),
            skills: self.skills.uses(),
            stopped_early: self.stopped_early,
            quota: self.quota.clone(),
            ..AgentRun::default()
        }
    }
}
