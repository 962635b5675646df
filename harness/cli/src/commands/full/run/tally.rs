//! What a run has cost so far, and how long the rest should take.

use std::collections::VecDeque;
use std::time::Duration;

/// A shorter wait is not worth announcing.
const LEAST_SHOWN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Tally {
    jobs: usize,
    /// The trials that an agent has still to finish. A reused one takes no time, and is not among them.
    remaining: usize,
    finished: usize,
    /// When the last trials ended, from the start of the run: one for each worker.
    latest_ends: VecDeque<Duration>,
    pub spent_usd: f64,
}

impl Tally {
    pub fn new(remaining: usize, jobs: usize) -> Self {
        Self { jobs: jobs.max(1), remaining, ..Self::default() }
    }

    pub fn finish_trial(&mut self, elapsed: Duration) {
        (self.finished, self.remaining) = (self.finished + 1, self.remaining.saturating_sub(1));
        self.latest_ends.push_back(elapsed);
        if self.latest_ends.len() > self.jobs {
            self.latest_ends.pop_front();
        }
    }

    /// Each worker has been busy from the start until its latest trial ended, so those times add up to the time
    /// that the finished trials took. The elapsed time alone would count unfinished trials against them.
    fn time_left(&self) -> Option<Duration> {
        let mean = self
            .latest_ends
            .iter()
            .sum::<Duration>()
            .checked_div(self.finished.try_into().ok()?)?;
        mean.checked_mul(self.remaining.div_ceil(self.jobs).try_into().ok()?)
    }

    /// Such as "$0.42 so far, about 3 min left". It is empty if there is nothing to say.
    pub fn summary(&self, may_stop_early: bool) -> String {
        let cost = Some(self.spent_usd)
            .filter(|cost| *cost > 0.0)
            .map(|cost| format!("${cost:.2} so far"));
        let time = self.time_left().filter(|left| *left >= LEAST_SHOWN).map(|left| {
            format!("{} {} left", if may_stop_early { "up to" } else { "about" }, rounded(left))
        });
        cost.into_iter().chain(time).collect::<Vec<_>>().join(", ")
    }
}

fn rounded(time: Duration) -> String {
    let minutes = (time.as_secs() + 30) / 60;
    match time.as_secs() {
        seconds @ ..90 => format!("{seconds} s"),
        _ if minutes < 90 => format!("{minutes} min"),
        _ => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(trials: usize, jobs: usize, ends: &[u64]) -> String {
        let mut tally = Tally::new(trials, jobs);
        ends.iter().for_each(|end| tally.finish_trial(Duration::from_secs(*end)));
        tally.summary(false)
    }

    #[test]
    fn the_estimate_allows_for_trials_that_run_side_by_side() {
        assert_eq!(after(4, 1, &[60]), "about 3 min left");
        assert_eq!(after(17, 8, &[60]), "about 2 min left");
        assert_eq!(after(6, 2, &[20, 20, 40, 40]), "about 20 s left");
        assert_eq!(after(101, 1, &[60]), "about 1 h 40 min left");
    }

    #[test]
    fn a_short_or_finished_run_has_no_estimate() {
        assert_eq!([after(4, 1, &[]), after(4, 1, &[1]), after(1, 1, &[600])], ["", "", ""]);
    }

    #[test]
    fn the_cost_comes_first() {
        let mut tally = Tally { spent_usd: 0.75, ..Tally::new(2, 1) };
        tally.finish_trial(Duration::from_secs(30));
        assert_eq!(tally.summary(true), "$0.75 so far, up to 30 s left");
    }
}
