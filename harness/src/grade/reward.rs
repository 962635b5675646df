//! Reading the reward that a Harbor verifier writes.

use serde_json::Value;

use crate::fs::{Dir, optional};

const MAX_BYTES: u64 = 1 << 20;

/// Of several named rewards, `reward` decides, or else their mean. The error completes "the check ...".
pub(super) fn read(results: &Dir) -> Result<f64, String> {
    let read = |name| {
        optional(results.read(name, MAX_BYTES))
            .map_err(|e| format!("wrote an unreadable {name}: {}", e.cause()))
    };
    let (name, reward) = if let Some(bytes) = read("reward.json")? {
        ("reward.json", serde_json::from_slice(&bytes).ok().and_then(|value| from_json(&value)))
    } else if let Some(bytes) = read("reward.txt")? {
        ("reward.txt", String::from_utf8_lossy(&bytes).trim().parse().ok())
    } else {
        return Err("wrote neither reward.json nor reward.txt".to_owned());
    };
    reward
        .filter(|reward| reward.is_finite())
        .ok_or_else(|| format!("wrote a {name} that holds no finite number"))
}

fn from_json(value: &Value) -> Option<f64> {
    let Value::Object(named) = value else { return value.as_f64() };
    let all: Vec<f64> = named.values().map(Value::as_f64).collect::<Option<_>>()?;
    value["reward"].as_f64().or(Some(all.iter().sum::<f64>() / all.len() as f64))
}
