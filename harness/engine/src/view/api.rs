//! The documents that the served page reads, and the answers that it saves.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::fs::{Dir, random_hex, write_atomic};
use testbay_base::tree::Checksum;
use testbay_runs::index::RunIndex;
use testbay_runs::report::{Options, Report, WorkPair};
use testbay_runs::reviews::{Outcome, Preference, Review, Reviewer, Reviews, WorkId};
use testbay_runs::skill_texts::SkillTexts;
use testbay_runs::stored::StoredRun;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::RunId;

use super::trial;
use crate::work::Work;

/// A copy of a run's overview, which the page shows while the run is read again. Nothing else reads it.
const OVERVIEW: &str = "overview.json";
const MAX_BYTES: usize = 128 << 20;
const MOST_LISTED: usize = 50;

/// Saves the overview in the run's folder. A failure is ignored, because the run then only opens more slowly.
pub fn keep_overview(report: &Report) {
    let path = report.run_dir.join(OVERVIEW);
    if !path.is_symlink() && !report.partial {
        let _ = write_atomic(&path, report.overview().to_string().as_bytes());
    }
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub(super) enum Request {
    Runs,
    Run {
        run: String,
        /// Whether the kept overview will do, although it may be out of date.
        #[serde(default)]
        quickly: bool,
    },
    Comparison {
        run: String,
        against: String,
    },
    Trial {
        run: String,
        trial: String,
    },
    /// `check` is a position among the trial's checks.
    Verdict {
        run: String,
        trial: String,
        check: usize,
        passed: Option<bool>,
    },
    Note {
        run: String,
        trial: String,
        text: String,
    },
    /// The next pair that no person has chosen from, or this one.
    Pair {
        run: String,
        pair: Option<String>,
    },
    /// `better` is a position in the pair, as it was shown.
    Choice {
        run: String,
        pair: String,
        better: Option<usize>,
        text: String,
    },
}

/// The runs that may be shown: a project's, and the one that was named.
pub struct Runs {
    project: Project,
    named: StoredRun,
    /// Decides the order of the pairs, and of each pair's sides.
    secret: String,
}

impl Runs {
    pub fn new(project: Project, named: StoredRun) -> Self {
        Self { project, named, secret: random_hex(32) }
    }

    pub(super) fn first(&self) -> String {
        self.named.name()
    }

    fn open(&self, name: &str) -> Result<StoredRun, Error> {
        if name == self.named.name() {
            return StoredRun::open(&self.named.dir);
        }
        let id: RunId = name.parse().map_err(|_| Error::usage("there is no such run"))?;
        StoredRun::open(Dir::open(&self.project.output_root())?.child(id.as_str())?.path())
    }

    fn report(&self, name: &str) -> Result<Report, Error> {
        Report::new(&self.open(name)?, &Options::default())
    }

    fn attempt(&self, run: &str, key: &str) -> Result<(StoredRun, trial::Attempt), Error> {
        let run = self.open(run)?;
        trial::open(&Dir::open(&run.dir)?, key).map(|attempt| (run, attempt))
    }

    /// A name for the pair that does not give its arms away.
    fn name_of(&self, pair: &WorkPair) -> String {
        Checksum::of_settings(&(&self.secret, "name", &pair.work)).hex()
    }

    fn find_pair<'r>(&self, report: &'r Report, name: &str) -> Option<&'r WorkPair> {
        report.pairs.iter().find(|pair| self.name_of(pair) == name)
    }

    /// The position, 0 or 1, at which the agent's work is shown. The baseline's has the other.
    fn agents_side(&self, pair: &WorkPair) -> usize {
        usize::from(
            Checksum::of_settings(&(&self.secret, "order", &pair.work)).hex().as_str() >= "8",
        )
    }

    pub(super) fn answer(&self, request: Request) -> Result<Value, Error> {
        match request {
            Request::Runs => Ok(json!(RunIndex::open(&self.project)?.summaries(MOST_LISTED).0)),
            Request::Run { run, quickly } => {
                let run = self.open(&run)?;
                if quickly
                    && let Ok(bytes) = Dir::open(&run.dir)?.read(OVERVIEW, MAX_BYTES as u64)
                    && let Ok(overview) = serde_json::from_slice(&bytes)
                {
                    return Ok(overview);
                }
                let report = Report::new(&run, &Options::default())?;
                keep_overview(&report);
                Ok(report.overview())
            }
            Request::Comparison { run, against } => {
                let (run, against) = (self.open(&run)?, self.open(&against)?);
                let diffs = SkillTexts::differences([&against.dir, &run.dir])?;
                let report =
                    Report::new(&run, &Options { against: Some(against), baseline: None })?;
                let skills =
                    Vec::from_iter(report.skills.iter().filter(|row| row.baseline_run.is_some()));
                Ok(json!({ "skills": skills, "warnings": report.warnings, "diffs": diffs }))
            }
            Request::Trial { run, trial } => {
                let (run, attempt) = self.attempt(&run, &trial)?;
                trial::document(&attempt, &Reviews::read(&run.dir)?, MAX_BYTES)
            }
            Request::Verdict { run, trial, check, passed } => {
                let (run, trial::Attempt { result, .. }) = self.attempt(&run, &trial)?;
                let check = result.checks.get(check).filter(|check| check.votes.is_some());
                let check = check.ok_or_else(|| Error::usage("the judge gave no such verdict"))?;
                let (work, assertion) = (WorkId::of(&result), check.name.clone());
                save(&Review::Verdict { work, assertion, passed }, &run.dir)
            }
            Request::Note { run, trial, text } => {
                let (run, attempt) = self.attempt(&run, &trial)?;
                save(&Review::Note { work: WorkId::of(&attempt.result), text }, &run.dir)
            }
            Request::Pair { run, pair } => self.next_pair(&self.report(&run)?, pair.as_deref()),
            Request::Choice { run, pair, better, text } => {
                let report = self.report(&run)?;
                let pair = self
                    .find_pair(&report, &pair)
                    .ok_or_else(|| Error::usage("the run has no such pair; reload the page"))?;
                let outcome = match better {
                    None => Outcome::Tie,
                    Some(side) if side == self.agents_side(pair) => Outcome::Win,
                    Some(0 | 1) => Outcome::Loss,
                    Some(_) => return Err(Error::usage("a pair has only the sides 0 and 1")),
                };
                let (pair, preference) =
                    (pair.work.clone(), Preference { outcome, reason: text, judge: None });
                save(
                    &Review::Preference { by: Reviewer::Person, pair, preference },
                    &report.run_dir,
                )
            }
        }
    }

    fn next_pair(&self, report: &Report, wanted: Option<&str>) -> Result<Value, Error> {
        let reviews = Reviews::read(&report.run_dir)?;
        let is_open = |pair: &&WorkPair| reviews.preference(Reviewer::Person, &pair.work).is_none();
        let (open, total) =
            (Vec::from_iter(report.pairs.iter().filter(is_open)), report.pairs.len());
        let mut document = json!({ "done": total - open.len(), "total": total });
        // Every case comes once before any comes again, so that someone who stops early has seen the most cases.
        let next =
            open.into_iter().min_by_key(|pair| (pair.work[1].repetition, self.name_of(pair)));
        let Some(pair) = wanted.and_then(|name| self.find_pair(report, name)).or(next) else {
            return Ok(document);
        };
        let (prompt, work) = Work::read_pair(&pair.attempts)?;
        let mut sides = Vec::new();
        // A `WorkPair` has the baseline first.
        for arm in if self.agents_side(pair) == 0 { [1, 0] } else { [0, 1] } {
            let attempt = Dir::open(&pair.attempts[arm])?;
            let mut side = trial::work_document(&work[arm], &attempt, MAX_BYTES / 2);
            side["prompt"] = json!(prompt);
            sides.push(side);
        }
        (document["pair"], document["sides"]) = (self.name_of(pair).into(), sides.into());
        Ok(document)
    }
}

/// A review can change the run's figures, so the kept overview is removed.
fn save(review: &Review, run: &Path) -> Result<Value, Error> {
    let _ = std::fs::remove_file(run.join(OVERVIEW));
    review.save(run).map(|()| json!({}))
}
