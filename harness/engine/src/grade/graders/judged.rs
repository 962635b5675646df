//! A check whose assertions are in prose, and are put to the judge.

use testbay_runs::result::CheckResult;
use testbay_tasks::model::{Focus, JudgeCheck};

use super::{CheckContext, Grade, Grader};
use crate::attempt::AttemptError;
use crate::grade::judge::{Decision, Question};

pub(super) struct Judged<'a>(pub &'a JudgeCheck);

impl Grader for Judged<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let CheckContext { check, attempt, .. } = context;
        let judge = attempt.judge.ok_or_else(|| context.broken("has no judge"))?;
        let question = match Question::new(context, self.0, judge.max_evidence())? {
            Ok(question) => question,
            Err(reason) => return Ok(context.result(Some(reason)).into()),
        };
        let default_votes = self.0.votes.unwrap_or(1);
        let decisions = judge.decide(question, default_votes, context.index, attempt)?;
        // From one file or the reply alone, a judge has only the agent's word for what was lacking.
        let saw_calls = matches!(self.0.focus, None | Some(Focus::Trace));
        let lack = decisions
            .iter()
            .filter_map(|decision| decision.lack.clone())
            .min_by_key(|lack| lack.is_nothing())
            .filter(|_| saw_calls);
        let result = |(assertion, decision): (&String, Decision)| {
            let result = match decision.passed() {
                Some(true) => context.result(None),
                Some(false) => {
                    context.result(Some(format!("was judged unmet: {}", decision.evidence)))
                }
                None => context.unseen(format!("could not be judged: {}", decision.evidence)),
            };
            let name = match (&check.name, self.0.assertions.len()) {
                (Some(name), 1) => name.clone(),
                _ => assertion.clone(),
            };
            CheckResult {
                name,
                evidence: Some(decision.evidence),
                votes: Some(decision.votes),
                ..result
            }
        };
        Ok(Grade {
            results: self.0.assertions.iter().zip(decisions).map(result).collect(),
            suspected_fault: None,
            lack,
        })
    }
}
