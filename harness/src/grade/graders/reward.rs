//! A check whose command writes its score to a file, as a Harbor verifier does.

use serde_json::Value;

use super::{CheckContext, Grade, Grader, command};
use crate::attempt::{AttemptError, CheckResult, describe_failure, last_lines};
use crate::fs::{Dir, optional};
use crate::grade::{Evidence, SuspectedTaskFault};

const MAX_BYTES: u64 = 1 << 20;

pub(super) struct Reward;

impl Grader for Reward {
    fn grade(
        &self,
        evidence: &Evidence<'_>,
        context: CheckContext<'_>,
    ) -> Result<Grade, AttemptError> {
        let finished = command::run(evidence, context, &mut |_| {})?;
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
                Ok(Grade { results: vec![result], suspected_fault })
            }
        }
    }
}

/// Of several named rewards, `reward` decides, or else their mean. The error is the check's reason.
fn read(results: &Dir) -> Result<f64, String> {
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
    let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
    let Value::Object(named) = value else { return number(value) };
    let all: Vec<f64> = named.values().map(number).collect::<Option<_>>()?;
    number(&value["reward"]).or(Some(all.iter().sum::<f64>() / all.len() as f64))
}
