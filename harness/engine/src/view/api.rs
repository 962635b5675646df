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

use super::trial;
use crate::work::Work;

/// A copy of a run's overview, which the page shows while the run is read again. Nothing else reads it.
const OVERVIEW: &str = "overview.json";
const MAX_BYTES: usize = 128 << 20;
const MOST_LISTED: usize = 50;

/// A run that cannot be written to only opens more slowly.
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
        let id: testbay_tasks::workspace::RunId =
            name.parse().map_err(|_| Error::usage("there is no such run"))?;
        StoredRun::open(Dir::open(&self.project.output_root())?.child(id.as_str())?.path())
    }

    fn report(&self, name: &str) -> Result<Report, Error> {
        Report::new(&self.open(name)?, &Options::default())
    }

    fn attempt(&self, run: &str, key: &str) -> Result<(StoredRun, trial::Attempt), Error> {
        let run = self.open(run)?;
        trial::open(&Dir::open(&run.dir)?, key).map(|attempt| (run, attempt))
    }

    /// A name that says nothing of the pair, and whether its agent's work is shown first.
    fn disguise(&self, pair: &WorkPair) -> (String, bool) {
        let hash = |purpose| Checksum::of_settings(&(&self.secret, purpose, &pair.work)).hex();
        (hash("name"), hash("order").as_str() < "8")
    }

    pub(super) fn answer(&self, request: Request) -> Result<Value, Error> {
        let saved = |review: Review, run: &Path| {
            let _ = std::fs::remove_file(run.join(OVERVIEW));
            review.save(run).map(|()| json!({}))
        };
        match request {
            Request::Runs => Ok(json!(RunIndex::open(&self.project)?.summaries(MOST_LISTED).0)),
            Request::Run { run, quickly } => {
                let run = self.open(&run)?;
                let kept =
                    Dir::open(&run.dir)?.read(OVERVIEW, MAX_BYTES as u64).ok().filter(|_| quickly);
                if let Some(overview) =
                    kept.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok())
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
                let is_across =
                    |row: &&testbay_runs::report::SkillSummary| row.baseline_run.is_some();
                Ok(
                    json!({ "skills": Vec::from_iter(report.skills.iter().filter(is_across)), "warnings": report.warnings, "diffs": diffs }),
                )
            }
            Request::Trial { run, trial } => {
                let (run, attempt) = self.attempt(&run, &trial)?;
                trial::document(&attempt, &Reviews::read(&run.dir)?, MAX_BYTES)
            }
            Request::Verdict { run, trial, check, passed } => {
                let (run, trial::Attempt { result, .. }) = self.attempt(&run, &trial)?;
                let check = result.checks.get(check).filter(|check| check.votes.is_some());
                let assertion = check
                    .ok_or_else(|| Error::usage("the judge gave no such verdict"))?
                    .name
                    .clone();
                saved(Review::Verdict { work: WorkId::of(&result), assertion, passed }, &run.dir)
            }
            Request::Note { run, trial, text } => {
                let (run, attempt) = self.attempt(&run, &trial)?;
                saved(Review::Note { work: WorkId::of(&attempt.result), text }, &run.dir)
            }
            Request::Pair { run, pair } => self.next_pair(&self.report(&run)?, pair.as_deref()),
            Request::Choice { run, pair, better, text } => {
                let report = self.report(&run)?;
                let found = report.pairs.iter().find(|own| self.disguise(own).0 == pair);
                let pair = found
                    .ok_or_else(|| Error::usage("the run has no such pair; reload the page"))?;
                let outcome = match better {
                    Some(side) if (side == 0) == self.disguise(pair).1 => Outcome::Win,
                    Some(_) => Outcome::Loss,
                    None => Outcome::Tie,
                };
                let preference = Preference { outcome, reason: text, judge: None };
                saved(
                    Review::Preference {
                        by: Reviewer::Person,
                        pair: pair.work.clone(),
                        preference,
                    },
                    &report.run_dir,
                )
            }
        }
    }

    fn next_pair(&self, report: &Report, wanted: Option<&str>) -> Result<Value, Error> {
        let reviews = Reviews::read(&report.run_dir)?;
        let open = Vec::from_iter(
            report
                .pairs
                .iter()
                .filter(|pair| reviews.preference(Reviewer::Person, &pair.work).is_none()),
        );
        let mut document =
            json!({ "done": report.pairs.len() - open.len(), "total": report.pairs.len() });
        let named =
            wanted.and_then(|name| report.pairs.iter().find(|pair| self.disguise(pair).0 == name));
        // Every case comes once before any comes again, so that someone who stops early has seen the most cases.
        let Some(pair) = named.or(open
            .into_iter()
            .min_by_key(|pair| (pair.work[1].repetition, self.disguise(pair).0)))
        else {
            return Ok(document);
        };
        let ((name, is_agent_first), (prompt, work)) =
            (self.disguise(pair), Work::read_pair(&pair.attempts)?);
        let mut sides = Vec::new();
        for side in if is_agent_first { [1, 0] } else { [0, 1] } {
            sides.push(trial::work_document(
                &work[side],
                &Dir::open(&pair.attempts[side])?,
                MAX_BYTES / 2,
            ));
            sides.last_mut().into_iter().for_each(|side| side["prompt"] = json!(prompt));
        }
        (document["pair"], document["sides"]) = (name.into(), sides.into());
        Ok(document)
    }
}
