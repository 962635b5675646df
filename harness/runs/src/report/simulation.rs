//! Seeded experiments, for the tests of the statistics.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::stats::Count;

pub(super) struct Simulation {
    random: TestRng,
    pub experiments: u32,
}

impl Simulation {
    pub fn new() -> Self {
        Self::fewer(1)
    }

    /// For experiments that take `times` as long. `TESTBAY_EXPERIMENTS` sets their number, as for docs/measurements.md.
    pub fn fewer(times: u32) -> Self {
        let experiments = std::env::var("TESTBAY_EXPERIMENTS")
            .map_or((400 / times).max(10), |count| count.parse().unwrap());
        Self { random: TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]), experiments }
    }

    /// Three standard errors of a share that is truly `share`.
    pub fn margin(&self, share: f64) -> f64 {
        3.0 * (share * (1.0 - share) / f64::from(self.experiments)).sqrt()
    }

    pub fn uniform(&mut self) -> f64 {
        (f64::from(self.random.next_u32()) + 0.5) / (f64::from(u32::MAX) + 1.0)
    }

    /// Each trial but the first ends in an error with the chance `errors`.
    pub fn count(&mut self, chance: f64, trials: u32, errors: f64) -> Count {
        let graded = 1 + (1..trials).filter(|_| self.uniform() >= errors).count() as u32;
        Count { passed: (0..graded).filter(|_| self.uniform() < chance).count() as u32, graded }
    }

    pub fn share(&mut self, mut happens: impl FnMut(&mut Self) -> bool) -> f64 {
        (0..self.experiments).filter(|_| happens(self)).count() as f64 / f64::from(self.experiments)
    }
}
