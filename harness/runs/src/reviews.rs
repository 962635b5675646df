//! `reviews.jsonl`: what a person has said of a run's trials, and which work they or the judge preferred.
//!
//! Lines are only added, so that several programs can write at once. A later line replaces an earlier one on the same thing.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use testbay_base::error::Error;
use testbay_base::fs::{Context, Dir, optional};
use testbay_base::tree::Checksum;
use testbay_tasks::workspace::REVIEWS;

use crate::journal::{Cause, json_lines};
use crate::result::{AttemptResult, CheckResult, Fault, Status, score};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

/// One piece of an agent's work. Grading it again leaves this as it is, and running the trial again does not.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WorkId {
    pub cell: String,
    pub repetition: u32,
    agent_milliseconds: u64,
}

impl WorkId {
    pub fn of(result: &AttemptResult) -> Self {
        let seconds = result.agent_run.as_ref().map_or(0.0, |run| run.seconds);
        Self {
            cell: result.identity.cell_id.to_string(),
            repetition: result.identity.repetition,
            agent_milliseconds: (seconds * 1000.0).round() as u64,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reviewer {
    Person,
    Judge,
}

/// For the agent's work, against its baseline's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Win,
    Loss,
    Tie,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Preference {
    pub outcome: Outcome,
    pub reason: String,
    /// Covers the judge that gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge: Option<Checksum>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Review {
    /// Without `passed`, it takes an earlier verdict back.
    Verdict {
        work: WorkId,
        assertion: String,
        passed: Option<bool>,
    },
    Note {
        work: WorkId,
        text: String,
    },
    /// `pair` is the baseline's work, and the agent's.
    Preference {
        by: Reviewer,
        pair: [WorkId; 2],
        #[serde(flatten)]
        preference: Preference,
    },
    #[serde(other)]
    Unknown,
}

impl Review {
    /// It is on disk when this returns.
    pub fn save(&self, run: &Path) -> Result<(), Error> {
        let (path, mut line) = (run.join(REVIEWS), json!(self));
        line["version"] = VERSION.into();
        line["at"] = format!("{:.0}", jiff::Timestamp::now()).into();
        // A downloaded run could link this name to any of the user's files.
        if path.is_symlink() {
            return Err(Error::usage(format!("{} is a symlink; remove it", path.display())));
        }
        let file = std::fs::File::options().append(true).create(true).open(&path);
        // The leading newline ends any line that a kill left incomplete.
        let write = |mut file: std::fs::File| {
            file.write_all(format!("\n{line}\n").as_bytes()).and_then(|()| file.sync_data())
        };
        Ok(file.and_then(write).context("write", &path)?)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Reviews {
    verdicts: HashMap<WorkId, HashMap<String, Option<bool>>>,
    notes: HashMap<WorkId, String>,
    preferences: HashMap<(Reviewer, [WorkId; 2]), Preference>,
}

impl Reviews {
    pub fn read(run: &Path) -> Result<Self, Error> {
        let mut reviews = Self::default();
        for review in lines(run)? {
            match review {
                Review::Verdict { work, assertion, passed } => {
                    reviews.verdicts.entry(work).or_default().insert(assertion, passed);
                }
                Review::Note { work, text } => drop(reviews.notes.insert(work, text)),
                Review::Preference { by, pair, preference } => {
                    drop(reviews.preferences.insert((by, pair), preference))
                }
                Review::Unknown => {}
            }
        }
        Ok(reviews)
    }

    /// The reviews of the run that this attempt is in.
    pub fn around(attempt: &Path) -> Result<Self, Error> {
        let attempt = attempt.canonicalize().context("open", attempt)?;
        attempt.ancestors().nth(4).map_or(Ok(Self::default()), Self::read)
    }

    /// Only the judge's verdicts are open to review.
    pub fn verdict(&self, work: &WorkId, check: &CheckResult) -> Option<bool> {
        self.verdicts.get(work)?.get(&check.name)?.filter(|_| check.votes.is_some())
    }

    pub fn note(&self, work: &WorkId) -> Option<&str> {
        self.notes.get(work).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn preference(&self, by: Reviewer, pair: &[WorkId; 2]) -> Option<&Preference> {
        self.preferences.get(&(by, pair.clone()))
    }

    /// Puts a person's verdicts in place of the judge's. Returns each of them with the judge's verdict, which is `None`
    /// where the judge could not tell.
    pub fn apply(&self, result: &mut AttemptResult) -> Vec<(bool, Option<bool>)> {
        let (work, mut labels) = (WorkId::of(result), Vec::new());
        for check in &mut result.checks {
            let Some(passed) = self.verdict(&work, check) else { continue };
            let judged = Some(check.passed).filter(|_| !check.unseen);
            labels.push((passed, judged));
            if judged != Some(passed) {
                check.unscored &= !check.unseen || check.needs_skill;
                (check.passed, check.score, check.unseen) = (passed, passed.into(), false);
                check.reason = (!passed).then(|| "was found unmet by a person".to_owned());
            }
        }
        let cause = result.error.as_ref().map(|fault| fault.cause);
        if labels.iter().all(|(person, judge)| Some(*person) == *judge)
            || !cause.is_none_or(Cause::is_graded)
        {
            return labels;
        }
        let failed = result.checks.iter().find(|check| !check.unscored && !check.passed);
        let unseen = result.checks.iter().find(|check| check.unseen && !check.needs_skill);
        let reason = |check: &CheckResult| {
            format!("\"{:.100}\" {}", check.name, check.reason.as_deref().unwrap_or_default())
        };
        (result.status, result.reason) = match (failed, unseen) {
            (Some(_), _) if cause == Some(Cause::Blocked) => return labels,
            (Some(check), _) => (Status::Failed, Some(reason(check))),
            (None, Some(check)) => (Status::Error, Some(reason(check))),
            (None, None) => (Status::Passed, None),
        };
        let message = result.reason.clone().filter(|_| result.status == Status::Error);
        result.error = message.map(|message| Fault { cause: Cause::Unseen, message });
        result.score = result.error.is_none().then(|| score(&result.checks));
        labels
    }

    /// Copies a person's verdicts on reused work into the run that reuses it.
    pub fn pass_on(
        &self,
        from: &AttemptResult,
        to: &AttemptResult,
        run: &Path,
    ) -> Result<(), Error> {
        let (earlier, work) = (WorkId::of(from), WorkId::of(to));
        for (assertion, passed) in self.verdicts.get(&earlier).cloned().unwrap_or_default() {
            Review::Verdict { work: work.clone(), assertion, passed }.save(run)?;
        }
        Ok(())
    }
}

/// A run's reviews in the order that they were saved, without any line that a kill left incomplete.
pub fn lines(run: &Path) -> Result<Vec<Review>, Error> {
    let bytes = optional(Dir::open(run)?.read(REVIEWS, MAX_BYTES))?.unwrap_or_default();
    let mut reviews = Vec::new();
    for line in json_lines(&run.join(REVIEWS), &bytes, VERSION) {
        reviews.extend(serde_json::from_value::<Review>(line?).ok());
    }
    Ok(reviews)
}
