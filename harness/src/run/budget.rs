//! Stopping a run before it spends more than it may, with every arm having done the same trials.

use std::collections::HashMap;
use std::sync::Mutex;

use super::record::TrialIndex;
use crate::lifecycle::locked;

pub(super) struct Budget {
    limit_usd: Option<f64>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    spent_usd: f64,
    /// Trials that were paid for, and trials that may start or have.
    finished: usize,
    admitted: usize,
    /// Whether each task's repetition may run. All its arms do, or none.
    decisions: HashMap<(usize, u32), bool>,
    has_refused: bool,
}

impl Budget {
    pub fn new(limit_usd: Option<f64>) -> Self {
        Self { limit_usd, ledger: Mutex::default() }
    }

    /// `group` is how many trials of this task and repetition are still to run. Those that are under way are
    /// expected to cost as much as the finished ones did.
    pub fn admits(&self, trial: TrialIndex, group: usize) -> bool {
        let Some(limit) = self.limit_usd else { return true };
        let ledger = &mut *locked(&self.ledger);
        *ledger.decisions.entry((trial.task, trial.repetition)).or_insert_with(|| {
            let each = ledger.spent_usd / ledger.finished.max(1) as f64;
            let expected =
                ledger.spent_usd + each * (ledger.admitted - ledger.finished + group) as f64;
            ledger.has_refused |= expected > limit + 1e-9;
            ledger.admitted += if ledger.has_refused { 0 } else { group };
            !ledger.has_refused
        })
    }

    pub fn add_cost(&self, cost_usd: Option<f64>) {
        locked(&self.ledger).spent_usd +=
            cost_usd.filter(|cost| cost.is_finite()).unwrap_or(0.0).max(0.0);
    }

    pub fn finish_trial(&self) {
        locked(&self.ledger).finished += 1;
    }

    pub fn has_refused(&self) -> bool {
        locked(&self.ledger).has_refused
    }
}
