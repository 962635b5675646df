//! `costs.jsonl`: each charge of an attempt, written as it arises so that it outlasts an interrupt or a kill.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use testbay_base::fs::read_limited;

pub const COSTS: &str = "costs.jsonl";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

/// The budget that an attempt's charges count against.
pub trait Payer: Send + Sync {
    fn charge(&self, usd: f64);

    /// Whether the agent may make another call.
    fn may_go_on(&self) -> bool;
}

pub struct Bill {
    path: PathBuf,
    payer: Option<Arc<dyn Payer>>,
}

impl Bill {
    pub fn new(attempt: &Path, payer: Option<Arc<dyn Payer>>) -> Self {
        Self { path: attempt.join(COSTS), payer }
    }

    pub fn charge(&self, usd: f64) {
        if !usd.is_finite() || usd <= 0.0 {
            return;
        }
        self.payer.iter().for_each(|payer| payer.charge(usd));
        let line = format!("{}\n", json!({ "version": VERSION, "usd": usd }));
        // A full disk fails the attempt anyway, and the payer has been told.
        let file = std::fs::File::options().append(true).create(true).open(&self.path);
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }

    pub fn may_go_on(&self) -> bool {
        self.payer.as_ref().is_none_or(|payer| payer.may_go_on())
    }
}

/// The sum of an attempt's charges, if it has any.
pub(crate) fn billed(attempt: &Path) -> Option<f64> {
    let bytes = read_limited(&attempt.join(COSTS), MAX_BYTES).ok()?;
    let charge = |line| serde_json::from_slice::<Value>(line).ok()?["usd"].as_f64();
    bytes.split(|byte| *byte == b'\n').filter_map(charge).reduce(|a, b| a + b)
}

pub fn unpriced_warning(model: &str) -> String {
    format!(
        "`{model}` is not among the built-in prices, so it is counted at the highest of them. Give its `input` and `output` price under [prices.{}] in testbay.toml.",
        json!(model)
    )
}
