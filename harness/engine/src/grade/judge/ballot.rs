//! One vote of the judge on every assertion. Evidence that does not fit in one question is read in parts.

use std::sync::atomic::Ordering;

use testbay_runs::journal::{Cause, Log};

use super::files::Attached;
use super::prompt::{self, Extent};
use super::record::{self, Item};
use super::reply::{self, AssertionVerdict};
use super::{Judge, Question};
use crate::ask::{Failure, Medium, Request};
use crate::attempt::AttemptError;
use crate::grade::GradeContext;

const MAX_PARTS: usize = 12;
/// A model that cannot take this much evidence is no judge.
const LEAST_EVIDENCE: usize = 2000;

type Ballot = Vec<AssertionVerdict>;

pub(super) struct Voter<'a, 'l> {
    pub judge: &'a Judge,
    pub attached: Attached,
    pub log: Log<'l>,
    pub context: GradeContext<'a>,
}

impl Voter<'_, '_> {
    /// When a question proves too long for the model, this and all later ones get half as much evidence.
    pub fn vote(&mut self, question: &mut Question<'_>) -> Result<Ballot, AttemptError> {
        let size: usize = question.items.iter().map(Item::size).sum();
        loop {
            let limit = self.judge.max_evidence();
            let ballot = if size <= limit {
                self.ask(question, question.items.clone(), Extent::Whole)?
            } else {
                self.ask_in_parts(question, limit)?
            };
            match ballot {
                Ok(mut ballot) => {
                    let reason =
                        format!("It was not shown {:.300}.", question.evidence_cut.join(", "));
                    for verdict in &mut ballot {
                        if question.lacks_text && verdict.passed == Some(true) {
                            verdict.withhold(&reason);
                        }
                    }
                    return Ok(ballot);
                }
                Err(failure) if failure.is_too_large() && limit.min(size) / 2 >= LEAST_EVIDENCE => {
                    self.judge.evidence_limit.fetch_min(limit.min(size) / 2, Ordering::Relaxed);
                }
                Err(failure) => {
                    let message = format!("the judge {}", failure.message);
                    return Err(AttemptError::fault(Cause::Judge, message));
                }
            }
        }
    }

    fn ask_in_parts(
        &mut self,
        question: &mut Question<'_>,
        limit: usize,
    ) -> Result<Result<Ballot, Failure>, AttemptError> {
        let parts = record::parts(&question.items, limit);
        let (count, mut items) = (parts.len(), record::outline(&question.items, limit / 2));
        let mut disproofs = vec![None; question.assertions.len()];
        for (number, part) in (1..).zip(parts).take(MAX_PARTS) {
            let ballot = match self.ask(question, part, Extent::Part(number, count))? {
                Ok(ballot) => ballot,
                failure => return Ok(failure),
            };
            let share = limit / 2 / count.min(MAX_PARTS) / ballot.len().max(1);
            for (index, AssertionVerdict { passed, evidence, .. }) in ballot.into_iter().enumerate()
            {
                let (verdict, assertion, most) =
                    (serde_json::json!(passed), index + 1, share.max(100));
                let text =
                    format!("Part {number}, assertion {assertion}: {verdict}. {evidence:.most$}");
                items.push(Item::Note { text });
                if passed == Some(false) {
                    disproofs[index].get_or_insert((number, evidence));
                }
            }
        }
        if count > MAX_PARTS && !question.lacks_text {
            question.lack_text(&format!("the evidence past {MAX_PARTS} times `max_evidence`"));
        }
        let mut ballot = self.ask(question, items, Extent::Outline)?;
        for (verdict, disproof) in ballot.iter_mut().flatten().zip(disproofs) {
            if let Some((number, evidence)) = disproof.filter(|_| verdict.passed == Some(true)) {
                verdict.withhold(&format!(
                    "It passed the whole, but failed part {number}: {evidence}"
                ));
            }
        }
        Ok(ballot)
    }

    /// The question and its answers go in the log.
    fn ask(
        &mut self,
        question: &Question<'_>,
        mut items: Vec<Item>,
        extent: Extent,
    ) -> Result<Result<Ballot, Failure>, AttemptError> {
        let (medium, mut images) = (self.judge.model.backend.medium(), Vec::new());
        if !matches!(extent, Extent::Part(..)) {
            items.extend(question.files.picture_notes(&self.attached, medium)?);
            images = self.attached.images();
        }
        let text = prompt::render(question, &items, extent, medium);
        let count = question.assertions.len();
        let (schema, files_dir) =
            (Some(prompt::answer_schema(count)), question.files.folder.path());
        let request = Request { text, images, schema, files_dir, timeout: self.judge.timeout() };
        let shown = (medium != Medium::Json).then_some(&items);
        let parse = |text: &str| reply::parse(text, count, shown);
        self.judge.send(&request, parse, &mut self.log, self.context)
    }
}
