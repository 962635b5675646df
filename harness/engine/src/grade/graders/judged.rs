//! A check whose assertions are in prose, and are put to the judge.

use testbay_runs::result::CheckResult;

use super::{CheckContext, Grade, Grader};
use crate::attempt::AttemptError;
use crate::grade::Evidence;
use crate::grade::judge::{Decision, Question};

/// `claude plugin eval` passes a grader on two votes of three.
const PLUGIN_VOTES: u32 = 3;

pub(super) struct Judged;

impl Grader for Judged {
    fn grade(
        &self,
        evidence: &Evidence<'_>,
        context: CheckContext<'_>,
    ) -> Result<Grade, AttemptError> {
        let CheckContext { check, attempt, .. } = context;
        let judge = attempt.judge.ok_or_else(|| context.broken("has no judge"))?;
        let question = match Question::new(check, evidence, judge.max_evidence(), attempt)? {
            Ok(question) => question,
            Err(reason) => return Ok(context.result(Some(reason)).into()),
        };
        let default_votes = if check.grader.is_some() { PLUGIN_VOTES } else { 1 };
        let decisions = judge.decide(question, default_votes, context.index, attempt)?;
        let result = |(assertion, decision): (&String, Decision)| {
            let failure = if decision.passed() {
                None
            } else {
                Some(format!("was judged unmet: {}", decision.evidence))
            };
            let name = match (&check.name, check.judge.len()) {
                (Some(name), 1) => name.clone(),
                _ => assertion.clone(),
            };
            CheckResult {
                name,
                evidence: Some(decision.evidence),
                votes: Some(decision.votes),
                ..context.result(failure)
            }
        };
        Ok(Grade {
            results: check.judge.iter().zip(decisions).map(result).collect(),
            suspected_fault: None,
        })
    }
}
