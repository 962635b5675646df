//! Telling from an agent's calls whether its model service, and not the agent, is why it did not finish.

use std::time::{Duration, Instant};

use testbay_runs::journal::{Cause, Event};

use super::failure::{service_failure, will_last};

/// An agent may recover from one refusal, by leaving an option out or by falling back to another model.
const REFUSALS_TO_STOP: u32 = 3;
/// A model that reasons at length can be silent for about this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
/// A service is to blame for a timeout if it went without answering for the time limit divided by this.
const SHARE_OF_TIME: u32 = 4;

#[derive(Default)]
pub(super) struct Health {
    open_calls: u32,
    has_answered: bool,
    /// Since when the agent has been waiting for any word from its model.
    silent_since: Option<Instant>,
    /// The longest silence that an answer ended.
    longest_silence: Duration,
    last_refusal: Option<Event>,
    /// Since when every call has been refused.
    refused_since: Option<Instant>,
    time_refused: Duration,
    lasting_refusals: u32,
}

impl Health {
    pub fn call_began(&mut self, now: Instant) {
        self.open_calls += 1;
        self.silent_since.get_or_insert(now);
    }

    pub fn progress(&mut self, now: Instant) {
        let silence = self.silent_since.replace(now).map(|since| now - since);
        self.longest_silence = self.longest_silence.max(silence.unwrap_or_default());
    }

    pub fn answered(&mut self, now: Instant) {
        self.time_refused += self.refused_since.take().map(|since| now - since).unwrap_or_default();
        (self.has_answered, self.lasting_refusals) = (true, 0);
    }

    /// Returns whether it is no use to let the agent try again.
    pub fn refused(&mut self, refusal: Event, now: Instant) -> bool {
        let Event::ServiceFailure { cause, message, .. } = &refusal else { return false };
        let is_lasting = *cause == Cause::Quota || will_last(*cause, message, self.has_answered);
        self.lasting_refusals = if is_lasting { self.lasting_refusals + 1 } else { 0 };
        self.refused_since.get_or_insert(now);
        self.last_refusal = Some(refusal);
        self.lasting_refusals >= REFUSALS_TO_STOP
    }

    /// The service has finished or refused a call.
    pub fn call_ended(&mut self, now: Instant) {
        self.open_calls = self.open_calls.saturating_sub(1);
        self.silent_since = Some(now).filter(|_| self.open_calls > 0);
    }

    /// The agent gave a call up, and so is still waiting for its answer.
    pub fn call_abandoned(&mut self) {
        self.open_calls = self.open_calls.saturating_sub(1);
    }

    /// The last refusal, unless the model has answered since.
    pub fn standing_refusal(&self) -> Option<Event> {
        self.last_refusal.clone().filter(|_| self.refused_since.is_some())
    }

    /// The service's failure, if that is why the agent ran out of `time_limit` at `end`.
    pub fn blame(&self, time_limit: Duration, end: Instant) -> Option<Event> {
        let share = time_limit / SHARE_OF_TIME;
        let silence = self.silent_since.map(|since| end.saturating_duration_since(since));
        let stall = silence
            .filter(|silence| *silence >= share.min(LONGEST_SILENCE).max(2 * self.longest_silence));
        let stall = stall.map(|silence| {
            service_failure(Cause::Api, format!("it had sent nothing for {} s", silence.as_secs()))
        });
        let delay = || self.last_refusal.clone().filter(|_| self.time_refused >= share);
        self.standing_refusal().or(stall).or_else(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::failure_event;

    /// Plays calls, each as its start, its end and its status, with 0 for one that is never answered.
    fn blamed(calls: &[(u64, u64, u16)]) -> Option<Cause> {
        let (mut health, start) = (Health::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        for &(began, ended, status) in calls {
            health.call_began(at(began));
            match status {
                0 => {
                    health.call_abandoned();
                    continue;
                }
                200 => {
                    health.progress(at(ended));
                    health.answered(at(ended));
                }
                _ => _ = health.refused(failure_event(format!("status {status}")), at(ended)),
            }
            health.call_ended(at(ended));
        }
        health.blame(Duration::from_secs(100), at(100)).map(|event| match event {
            Event::ServiceFailure { cause, .. } => cause,
            other => panic!("{other:?}"),
        })
    }

    #[test]
    fn a_timeout_is_the_service_s_only_if_that_stalled_or_refused() {
        assert_eq!(blamed(&[(0, 1, 200), (2, 0, 0)]), Some(Cause::Api));
        assert_eq!(blamed(&[(0, 1, 200), (2, 0, 0), (95, 0, 0)]), Some(Cause::Api));
        assert_eq!(blamed(&[(0, 1, 200), (90, 91, 429)]), Some(Cause::RateLimit));
        assert_eq!(blamed(&[(0, 1, 429), (80, 81, 200)]), Some(Cause::RateLimit));
        // A tool that hangs, a loop, a model that is always slow, and a refusal that soon passed.
        assert_eq!(blamed(&[(0, 1, 200)]), None);
        assert_eq!(blamed(&[(0, 1, 200), (97, 98, 200), (99, 0, 0)]), None);
        assert_eq!(blamed(&[(0, 35, 200), (35, 70, 200), (70, 0, 0)]), None);
        assert_eq!(blamed(&[(0, 1, 529), (2, 3, 200)]), None);
    }

    #[test]
    fn only_lasting_refusals_in_a_row_stop_an_agent() {
        let stops = |statuses: &[u16]| {
            let mut health = Health::default();
            let mut refuse =
                |status| health.refused(failure_event(format!("status {status}")), Instant::now());
            statuses.iter().any(&mut refuse)
        };
        assert!(stops(&[401, 401, 401]) && stops(&[404, 404, 404]));
        assert!(!stops(&[401, 401]) && !stops(&[429; 9]) && !stops(&[401, 500, 401, 401]));
    }
}
