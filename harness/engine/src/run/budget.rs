//! Deciding whether a group of trials fits in what is left of the budget. A group is all arms of one task and
//! repetition, and starts whole or not at all, so that a run which stops has compared like with like.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::agent::Accounting;

/// What a run may spend if the user does not say, in US dollars.
pub const DEFAULT_BUDGET_USD: f64 = 20.0;
/// The least that is set aside for a trial of a task whose cost is not known yet. It delays a group, and never refuses one.
const RESERVE_USD: f64 = 1.0;
const ROUNDING_USD: f64 = 1e-9;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Limit {
    pub usd: f64,
    /// Whether the user named it, and so prefers holding it to finishing soon.
    pub is_explicit: bool,
}

/// Trials of one kind cost about the same, on one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// An agent or one of its twins works, and is then graded.
    Agent(usize, Accounting),
    /// Only the judge is paid.
    Grading,
}

/// One trial, as far as scheduling is concerned.
#[derive(Debug, Clone, Copy)]
pub(super) struct Item {
    pub task: usize,
    pub repetition: u32,
    /// `None` if it costs nothing.
    pub kind: Option<Kind>,
    pub is_judged: bool,
}

impl Item {
    pub fn group(&self) -> (usize, u32) {
        (self.task, self.repetition)
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Admission {
    Yes,
    /// It may fit once the trials that are under way have ended.
    NotYet,
    No,
}

#[derive(Default, Clone, Copy)]
struct Costs {
    total: f64,
    count: u32,
    highest: f64,
}

impl Costs {
    fn add(&mut self, usd: f64) {
        *self =
            Self { total: self.total + usd, count: self.count + 1, highest: self.highest.max(usd) };
    }

    fn mean(&self) -> f64 {
        self.total / f64::from(self.count)
    }
}

pub(super) struct Ledger {
    pub limit: Limit,
    pub spent_usd: f64,
    by_task: HashMap<(usize, Kind), Costs>,
    by_kind: HashMap<Kind, Costs>,
    /// Each admitted trial that has not ended, by its position in the queue, with what it has cost so far.
    open: BTreeMap<usize, (Item, f64)>,
}

impl Ledger {
    pub fn new(limit: Limit, spent_usd: f64) -> Self {
        Self {
            limit,
            spent_usd,
            by_task: HashMap::new(),
            by_kind: HashMap::new(),
            open: BTreeMap::new(),
        }
    }

    pub fn learn(&mut self, item: Item, usd: f64) {
        if let Some(kind) = item.kind {
            self.by_task.entry((item.task, kind)).or_default().add(usd);
            self.by_kind.entry(kind).or_default().add(usd);
        }
    }

    pub fn knows(&self, kind: Kind) -> bool {
        self.by_kind.contains_key(&kind)
    }

    fn known_cost(&self, item: &Item) -> Option<f64> {
        let Some(kind) = item.kind else { return Some(0.0) };
        // An agent that has cost nothing is free. Grading may only have been found in the cache.
        let is_free = kind != Kind::Grading
            && self.by_kind.get(&kind).is_some_and(|costs| costs.total == 0.0);
        self.by_task.get(&(item.task, kind)).map(Costs::mean).or(is_free.then_some(0.0))
    }

    fn of_kind(&self, item: &Item) -> Option<&Costs> {
        self.by_kind.get(&item.kind?)
    }

    fn expected(&self, item: &Item) -> f64 {
        self.known_cost(item).or(self.of_kind(item).map(Costs::mean)).unwrap_or(0.0)
    }

    fn reserve(&self, item: &Item) -> f64 {
        self.known_cost(item)
            .unwrap_or(self.of_kind(item).map_or(0.0, |costs| costs.highest).max(RESERVE_USD))
    }

    fn still_to_pay(&self) -> f64 {
        self.open.values().map(|(item, charged)| (self.reserve(item) - charged).max(0.0)).sum()
    }

    /// With [`Admission::Yes`] the group is open. `first` is the position of its first trial.
    pub fn admit(&mut self, first: usize, group: &[Item]) -> Admission {
        let left = self.limit.usd + ROUNDING_USD - self.spent_usd;
        let admission = if group.iter().all(|item| item.kind.is_none()) {
            Admission::Yes
        } else if self.open.is_empty() {
            let expected: f64 = group.iter().map(|item| self.expected(item)).sum();
            if left > 2.0 * ROUNDING_USD && expected <= left {
                Admission::Yes
            } else {
                Admission::No
            }
        } else {
            let reserve: f64 = group.iter().map(|item| self.reserve(item)).sum();
            if self.still_to_pay() + reserve <= left && self.may_explore(group) {
                Admission::Yes
            } else {
                Admission::NotYet
            }
        };
        if admission == Admission::Yes {
            self.open.extend((first..).zip(group.iter().map(|item| (*item, 0.0))));
        }
        admission
    }

    /// Limits how many tasks of unknown cost run at once. An agent that reports its cost only at its end cannot be
    /// stopped in time, so it tries one at a time.
    fn may_explore(&self, group: &[Item]) -> bool {
        let is_unknown = |item: &&Item| self.known_cost(item).is_none();
        if !self.limit.is_explicit || !group.iter().any(|item| is_unknown(&item)) {
            return true;
        }
        let unknown: Vec<&Item> =
            self.open.values().map(|(item, _)| item).filter(is_unknown).collect();
        let reports_late =
            |item: &Item| matches!(item.kind, Some(Kind::Agent(_, Accounting::Reported)));
        let most = if group.iter().any(reports_late) { 1 } else { self.by_task.len().max(1) };
        unknown.iter().map(|item| item.group()).collect::<HashSet<_>>().len() < most
    }

    pub fn charge(&mut self, position: usize, usd: f64) {
        self.spent_usd += usd;
        self.open.entry(position).and_modify(|(_, charged)| *charged += usd);
    }

    /// Returns what the trial cost.
    pub fn close(&mut self, position: usize) -> f64 {
        self.open.remove(&position).map_or(0.0, |(_, charged)| charged)
    }

    pub fn is_spent(&self) -> bool {
        self.spent_usd + ROUNDING_USD >= self.limit.usd
    }

    /// Whether a trial that is under way may go on spending. Past the limit the oldest group may, and the others
    /// only while letting them finish is expected to overshoot by no more than one group.
    pub fn may_go_on(&self, position: usize) -> bool {
        let (Some((own, _)), Some((oldest, _))) =
            (self.open.get(&position), self.open.values().next())
        else {
            return true;
        };
        let of_oldest = self.open.values().filter(|(item, _)| item.group() == oldest.group());
        let one_group: f64 = of_oldest.map(|(item, _)| self.expected(item)).sum();
        !self.is_spent()
            || own.group() == oldest.group()
            || self.spent_usd + self.still_to_pay() <= self.limit.usd + one_group
    }
}
