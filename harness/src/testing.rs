//! Helpers for this crate's own tests.

use proptest::test_runner::{Config, RngSeed};

/// A property test that draws the same cases on every run, unless `PROPTEST_RNG_SEED` or
/// `PROPTEST_CASES` asks for others.
pub(crate) fn seeded(cases: u32) -> Config {
    let from_env = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { from_env.cases } else { cases },
        rng_seed: match from_env.rng_seed {
            RngSeed::Random => RngSeed::Fixed(0x7e57_ba11),
            chosen => chosen,
        },
        failure_persistence: None,
        ..from_env
    }
}
