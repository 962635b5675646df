//! A check whose command writes its score to a file, as a Harbor verifier does.

use serde_json::Value;
use testbay_base::fs::{Dir, optional};
use testbay_runs::result::CheckResult;

use super::{CheckContext, Grade, Grader, command};
use crate::attempt::{AttemptError, describe_failure, last_lines};
use crate::grade::SuspectedTaskFault;

const MAX_BYTES: u64 = 1 << 20;

pub(super) struct Reward;

impl Grader for Reward {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let finished = command::run(context, &mut |_, _| {})?;
        if finished.exit_code().is_none() {
            return Ok(finished.grade(finished.result(context, describe_failure(finished.ending))));
        }
        match read(&finished.results) {
            Ok(reward) => {
                let failure =
                    if reward < 1.0 { Some(format!("gave a reward of {reward}")) } else { None };
                let score = reward.clamp(0.0, 1.0);
                Ok(finished.grade(CheckResult { score, ..finished.result(context, failure) }))
            }
            Err(reason) => {
                let result = finished.result(context, Some(reason.clone()));
                let message =
                    format!("check `{}` {reason}\n{}", result.name, last_lines(&finished.output));
                let message = context.attempt.recorder.redact(&message);
                // Unfinished work can crash the scoring too, so the start shows only that a runner is missing.
                let needs_solution =
                    finished.suspected_fault.as_ref().is_none_or(|fault| fault.needs_solution);
                let suspected_fault = Some(SuspectedTaskFault { message, needs_solution });
                Ok(Grade { lack: None, results: vec![result], suspected_fault })
            }
        }
    }
}

/// The error is the check's reason.
fn read(results: &Dir) -> Result<f64, String> {
    let read = |name| {
        optional(results.read(name, MAX_BYTES))
            .map_err(|e| format!("wrote an unreadable {name}: {}", e.cause()))
    };
    let text = read("reward.txt")
        .map(|bytes| Some(String::from_utf8_lossy(&bytes?).trim().parse::<f64>().ok()));
    let (name, reward) = match read("reward.json")? {
        Some(bytes) => {
            let of_text = text.ok().flatten().flatten();
            (
                "reward.json",
                serde_json::from_slice(&bytes).ok().and_then(|value| from_json(&value, of_text)),
            )
        }
        None => ("reward.txt", text?.ok_or("wrote neither reward.json nor reward.txt")?),
    };
    reward
        .filter(|reward| reward.is_finite())
        .ok_or_else(|| format!("wrote a {name} that holds no finite number"))
}

/// Of several named values, `reward` decides. The others may be counts or details, so their mean is used only if
/// reward.txt has no number either.
fn from_json(value: &Value, of_text: Option<f64>) -> Option<f64> {
    let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
    let Value::Object(named) = value else { return number(value) };
    if let Some(reward) = named.get("reward") {
        return number(reward);
    }
    let mean = || Some(named.values().map(number).sum::<Option<f64>>()? / named.len() as f64);
    if named.len() == 1 { mean().or(of_text) } else { of_text.or_else(mean) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reward(json: &str, text: &str) -> Option<f64> {
        let temp = tempfile::tempdir().unwrap();
        let results = Dir::open(temp.path()).unwrap();
        for (name, content) in [("reward.json", json), ("reward.txt", text)] {
            if !content.is_empty() {
                results.write_new(name, content.as_bytes()).unwrap();
            }
        }
        read(&results).ok()
    }

    #[test]
    fn details_beside_the_reward_do_not_change_it() {
        assert_eq!(reward(r#"{"reward": 1, "details": {"a": "b"}, "missed": 0}"#, "0"), Some(1.0));
        assert_eq!(reward(r#"{"success": 1, "missed": 0}"#, "1\n"), Some(1.0));
        assert_eq!(reward(r#"{"success": 0, "files": 7}"#, "0"), Some(0.0));
        assert_eq!(reward(r#"{"speed": 1, "style": 0}"#, ""), Some(0.5));
        assert_eq!(reward(r#"{"accuracy": 0.25}"#, "1"), Some(0.25));
        assert_eq!(
            [reward(r#"{"reward": "high"}"#, "1"), reward("{}", ""), reward("", "nan")],
            [None; 3]
        );
    }
}
