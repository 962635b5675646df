//! Choosing which trial starts next, as far as the budget and the model services allow.
//!
//! The first paid trial of each agent, and the first that needs the judge, are *leads*: no other trial like them
//! starts until they have ended. A lead shows what a trial costs, and that the key and the judge work.

use std::collections::{HashMap, HashSet, VecDeque};

use super::Stop;
use super::budget::{Admission, Item, Kind, Ledger};

/// After this many leads that showed nothing, waiting for more is not worth the time.
const MOST_LEADS: u32 = 3;

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Start(usize),
    Wait,
    Done,
}

/// What the queue learns from a trial that has ended.
#[derive(Default)]
pub(super) struct Lesson {
    /// Whether it ran to its end, so that its cost is typical.
    pub is_complete: bool,
    pub is_blocked: bool,
    /// Whether the judge gave its verdicts, if it was asked.
    pub judge_answered: Option<bool>,
    pub stop: Option<Stop>,
    /// How many trials its model can serve at once, if that is few.
    pub most_at_once: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Unknown {
    Cost(Kind),
    Judge,
}

pub(super) struct Queue {
    pub ledger: Ledger,
    pub stop: Option<Stop>,
    /// For each task that could be blocked, how many trials of its first repetition have not ended yet. Its later
    /// repetitions wait until one of those ends without being blocked, and are skipped if all are blocked.
    pub first_rounds: HashMap<usize, usize>,
    items: Vec<Item>,
    /// The position of the first trial that the budget has not admitted.
    admitted: usize,
    ready: VecDeque<usize>,
    running: usize,
    /// The position of the running lead that will settle each unknown.
    leads: HashMap<Unknown, usize>,
    leads_ended: HashMap<Unknown, u32>,
    /// The task of each trial that the judge has failed on, while it has yet to answer.
    judge_failures: Option<Vec<usize>>,
    throttle: Throttle,
}

impl Queue {
    pub fn new(ledger: Ledger, jobs: usize) -> Self {
        Self {
            ledger,
            stop: None,
            first_rounds: HashMap::new(),
            items: Vec::new(),
            admitted: 0,
            ready: VecDeque::new(),
            running: 0,
            leads: HashMap::new(),
            leads_ended: HashMap::new(),
            judge_failures: Some(Vec::new()),
            throttle: Throttle {
                most: jobs,
                allowed: jobs,
                rate_limits: 0,
                was_just_halved: false,
            },
        }
    }

    /// Replaces the trials, none of which may be running. Those of one group must be adjacent.
    pub fn load(&mut self, items: Vec<Item>) {
        (self.items, self.admitted) = (items, 0);
    }

    fn unknowns(&self, item: Item) -> Vec<Unknown> {
        let needs_cost =
            |kind: &Kind| self.ledger.limit.usd.is_finite() && !self.ledger.knows(*kind);
        let cost = item.kind.filter(needs_cost).map(Unknown::Cost);
        let judge = self.judge_failures.as_ref().filter(|_| item.is_judged).map(|_| Unknown::Judge);
        let is_worth_a_lead = |unknown: &Unknown| {
            self.leads_ended.get(unknown).is_none_or(|ended| *ended < MOST_LEADS)
        };
        cost.into_iter().chain(judge).filter(is_worth_a_lead).collect()
    }

    /// `rate_limits` counts the calls that a service has refused for coming too fast.
    pub fn next(&mut self, rate_limits: u64) -> Next {
        self.throttle.notice(rate_limits, self.running);
        let first_round = |item: &Item| {
            self.first_rounds.get(&item.task).copied().filter(|_| item.repetition > 1)
        };
        self.admitted += self.items[self.admitted..]
            .iter()
            .take_while(|item| first_round(item) == Some(0))
            .count();
        let is_held =
            self.items.get(self.admitted).and_then(first_round).is_some() && self.running > 0;
        if self.stop.is_some() || (self.ready.is_empty() && self.admitted == self.items.len()) {
            return Next::Done;
        }
        if self.running >= self.throttle.allowed {
            return Next::Wait;
        }
        if self.ready.is_empty() && self.leads.is_empty() && !is_held {
            let rest = &self.items[self.admitted..];
            let size = rest.iter().take_while(|item| item.group() == rest[0].group()).count();
            match self.ledger.admit(self.admitted, &rest[..size]) {
                Admission::Yes => self.ready.extend(self.admitted..self.admitted + size),
                Admission::NotYet => return Next::Wait,
                Admission::No => {
                    self.stop = Some(Stop::Budget);
                    return Next::Done;
                }
            }
            self.admitted += size;
        }
        let may_start = |position: &usize| {
            !self
                .unknowns(self.items[*position])
                .iter()
                .any(|unknown| self.leads.contains_key(unknown))
        };
        let Some(position) =
            self.ready.iter().position(may_start).and_then(|index| self.ready.remove(index))
        else {
            return Next::Wait;
        };
        for unknown in self.unknowns(self.items[position]) {
            self.leads.insert(unknown, position);
        }
        self.running += 1;
        Next::Start(position)
    }

    pub fn finish(&mut self, position: usize, lesson: Lesson) {
        let (item, cost) = (self.items[position], self.ledger.close(position));
        self.running -= 1;
        match self.first_rounds.get_mut(&item.task) {
            Some(left) if lesson.is_blocked && item.repetition == 1 => *left -= 1,
            _ => drop(self.first_rounds.remove(&item.task)),
        }
        self.stop = self.stop.or(lesson.stop);
        self.throttle.finish(lesson.most_at_once);
        if lesson.is_complete {
            self.ledger.learn(item, cost);
        }
        for (unknown, _) in self.leads.extract_if(|_, lead| *lead == position) {
            // The judge's failures are counted below.
            if unknown != Unknown::Judge || lesson.judge_answered.is_none() {
                *self.leads_ended.entry(unknown).or_default() += 1;
            }
        }
        match (lesson.judge_answered, &mut self.judge_failures) {
            (Some(true), failures) => *failures = None,
            (Some(false), Some(failures)) => {
                failures.push(item.task);
                // One task's evidence may be what the judge fails on.
                let others: HashSet<_> = self
                    .items
                    .iter()
                    .filter(|other| other.is_judged)
                    .map(|other| other.task)
                    .collect();
                let is_general =
                    others.len() == 1 || failures.iter().any(|task| *task != item.task);
                if is_general
                    && failures.len() >= MOST_LEADS as usize
                    && self.admitted < self.items.len()
                {
                    self.stop = self.stop.or(Some(Stop::Refused));
                }
            }
            _ => {}
        }
    }
}

/// Halves the trials at a time when a service asks us to slow down, and adds one back for each that ends without a
/// new rate limit.
struct Throttle {
    most: usize,
    allowed: usize,
    rate_limits: u64,
    /// A service refuses all running trials at once, and that should halve the number only once.
    was_just_halved: bool,
}

impl Throttle {
    fn notice(&mut self, rate_limits: u64, running: usize) {
        let is_new = std::mem::replace(&mut self.rate_limits, rate_limits) < rate_limits;
        if is_new && !std::mem::replace(&mut self.was_just_halved, true) {
            self.allowed = (self.allowed.min(running) / 2).max(1);
        }
    }

    fn finish(&mut self, most_at_once: Option<usize>) {
        self.most = self.most.min(most_at_once.unwrap_or(usize::MAX));
        let is_calm = !std::mem::take(&mut self.was_just_halved);
        self.allowed = (self.allowed + usize::from(is_calm)).min(self.most);
    }
}

#[cfg(test)]
mod tests;
