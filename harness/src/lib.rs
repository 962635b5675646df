//! What other projects' tests and programs use of `testbay`, a test harness for agent skills and coding agents.
//!
//! | feature | adds |
//! |---|---|
//! | none | [`testing::workspace`] and [`scratch`] |
//! | `lint` | `testing::assert_clean` |
//! | `run` | `journal` |
//! | `libtest` | each task's validation, or each case of a suite, as a test |

pub mod testing;

pub use testbay_base::scratch;

/// Reading what happened in an attempt.
#[cfg(feature = "run")]
pub mod journal {
    pub use testbay_runs::journal::{Cause, Event, Limit, Record, Step, Usage, read};
}
