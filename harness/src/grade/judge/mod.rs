//! The judge, which decides assertions in prose. Each way of reaching one is a file with a [`Backend`].

mod api;
mod blind;
mod budget;
mod command;
mod preset;
mod prompt;
mod question;
mod reply;

use std::ffi::OsString;
use std::time::{Duration, Instant};

pub(super) use question::Question;
use reply::AssertionVerdict;

use super::GradeContext;
use crate::agent::{OwnFiles, ReadAccess, command_text};
use crate::attempt::{AttemptError, ExhaustedQuota, Votes, last_lines};
use crate::environment::SandboxContext;
use crate::journal::{Cause, Log, Usage};
use crate::manifest::{JudgeSettings, Project, Reach};
use crate::progress::Monitor;
use crate::sandbox::Host;
use crate::tree::Checksum;
use crate::workspace::WorkspaceError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_MAX_EVIDENCE: u32 = 200_000;
const MAX_BACKOFF: Duration = Duration::from_secs(10 * 60);

trait Backend: Send + Sync {
    /// Puts the question once. An error ends the attempt, and a reply that has no text may be retried.
    fn ask(
        &self,
        question: &Question,
        timeout: Duration,
        context: GradeContext<'_>,
    ) -> Result<Reply, AttemptError>;

    /// The caller's variables that it uses, whose values must be redacted.
    fn secrets(&self) -> Vec<(OsString, OsString)>;

    /// Covers what could change its verdicts and is not in the manifest, such as its program's version.
    fn inputs(&self, host: &Host) -> Checksum;

    fn file_checksums(&self) -> &[Checksum] {
        &[]
    }

    /// Whether it may report what it costs.
    fn reports_cost(&self) -> bool {
        false
    }

    /// What its program may reach, if it runs one in the sandbox.
    fn network(&self) -> Option<&Reach> {
        None
    }

    /// Whether its whole answer must be the JSON object. A model may wrap that in prose.
    fn is_strict(&self) -> bool {
        false
    }
}

struct Reply {
    text: Result<String, Failure>,
    usage: Usage,
}

/// Why one call gave no verdicts.
struct Failure {
    message: String,
    retry: Retry,
}

#[derive(PartialEq)]
enum Retry {
    /// A refused key or request would be refused again.
    Never,
    AtOnce,
    /// The service is overloaded, or has asked us to slow down.
    AfterWait,
    /// That is too long to wait, so the run stops.
    AfterQuotaResets(ExhaustedQuota),
}

/// How often a failed call is repeated, and the first wait for a service to recover.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RetryPolicy {
    pub retries: u32,
    pub backoff: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { retries: 2, backoff: Duration::from_secs(10) }
    }
}

impl RetryPolicy {
    /// The wait doubles each time. The jitter keeps parallel trials from retrying together.
    pub fn wait(&self, retries_made: u32) -> Duration {
        let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
        self.backoff
            .saturating_mul(2_u32.saturating_pow(retries_made))
            .min(MAX_BACKOFF)
            .mul_f64(1.0 + jitter / 4.0)
    }
}

pub(crate) struct Judge {
    pub settings: JudgeSettings,
    backend: Box<dyn Backend>,
    retry_policy: RetryPolicy,
    /// Covers the files that it reads. `None` if that may be the whole project.
    own_files: Option<Checksum>,
}

/// The votes on one assertion, and the evidence that one of the majority gave.
pub(super) struct Decision {
    pub votes: Votes,
    pub evidence: String,
}

impl Decision {
    pub fn passed(&self) -> bool {
        self.votes.passed > self.votes.failed
    }
}

impl Judge {
    /// Fails if the judge could not be asked, such as for want of a key.
    pub fn new(
        project: &Project,
        settings: JudgeSettings,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Self, WorkspaceError> {
        let judge = settings.to_agent();
        let backend: Box<dyn Backend> = match &settings {
            JudgeSettings { command: Some(script), .. } => {
                Box::new(command::CommandJudge::new(project, script, &judge, sandbox)?)
            }
            JudgeSettings { api: Some(api), .. } => {
                Box::new(api::ApiJudge::new(*api, &settings, &sandbox.host)?)
            }
            JudgeSettings { preset: Some(_), .. } => {
                Box::new(preset::PresetJudge::new(project, &judge, sandbox)?)
            }
            _ => {
                return Err(WorkspaceError::Request(
                    "give [judge] a `preset`, an `api` or a `command`".to_owned(),
                ));
            }
        };
        let access = ReadAccess::new(project, &judge.all_read(), "judge", &sandbox.host)?;
        let files = OwnFiles::new(&access, &command_text(&judge), &Monitor::default())?;
        let own_files = files
            .outside_project(&access)
            .map(|outside| Checksum::of_settings(&(files.checksums(), outside)));
        Ok(Self { settings, backend, retry_policy, own_files })
    }

    /// Covers all of it that could change a verdict, if that can be known.
    pub fn inputs(&self, host: &Host) -> Option<Checksum> {
        let settings = &self.settings;
        Some(Checksum::of_settings(&(
            settings,
            self.own_files?,
            self.backend.inputs(host),
            self.file_checksums(),
            host.settings_named(&settings.env),
        )))
    }

    pub fn reports_cost(&self) -> bool {
        self.backend.reports_cost()
    }

    /// One for each file that its `files` copy.
    pub fn file_checksums(&self) -> &[Checksum] {
        self.backend.file_checksums()
    }

    pub fn secrets(&self) -> Vec<(OsString, OsString)> {
        self.backend.secrets()
    }

    pub fn network(&self) -> Option<&Reach> {
        self.backend.network()
    }

    pub(super) fn max_evidence(&self) -> usize {
        self.settings.max_evidence.unwrap_or(DEFAULT_MAX_EVIDENCE) as usize
    }

    /// One decision for each assertion. The question and every answer go in `logs/judge-<n>.log`.
    pub(super) fn decide(
        &self,
        question: &Question,
        default_votes: u32,
        check_index: usize,
        context: GradeContext<'_>,
    ) -> Result<Vec<Decision>, AttemptError> {
        let mut log = context.recorder.log(&format!("judge-{}.log", check_index + 1))?;
        log.add(format!("{:#}\n", serde_json::json!(question)).as_bytes());
        context.judge_run.borrow_mut().evidence_cut.extend(question.evidence_cut.iter().cloned());
        let ballots: Result<Vec<_>, _> = (0..self.settings.votes.unwrap_or(default_votes))
            .map(|_| self.vote(question, &mut log, context))
            .collect();
        log.finish()?;
        let ballots = ballots?;
        let decision = |index: usize| {
            let verdicts = || ballots.iter().map(move |ballot| &ballot[index]);
            let passed = verdicts().filter(|verdict| verdict.passed).count() as u32;
            let votes = Votes { passed, failed: ballots.len() as u32 - passed };
            let majority =
                verdicts().find(|verdict| verdict.passed == (votes.passed > votes.failed));
            Decision {
                votes,
                evidence: context.recorder.redact(majority.map_or("", |verdict| &verdict.evidence)),
            }
        };
        Ok((0..question.assertions.len()).map(decision).collect())
    }

    /// Asks until there is a usable answer, or no retry is left.
    fn vote(
        &self,
        question: &Question,
        log: &mut Log<'_>,
        context: GradeContext<'_>,
    ) -> Result<Vec<AssertionVerdict>, AttemptError> {
        let mut retries = 0;
        loop {
            let started = Instant::now();
            let reply = self.backend.ask(
                question,
                self.settings.timeout.unwrap_or(DEFAULT_TIMEOUT),
                context,
            )?;
            context.judge_run.replace_with(|run| crate::attempt::JudgeRun {
                calls: run.calls + 1,
                seconds: run.seconds + started.elapsed().as_millis() as f64 / 1000.0,
                usage: run.usage.plus(reply.usage),
                quota: None,
                ..std::mem::take(run)
            });
            let logged = reply.text.as_ref().unwrap_or_else(|failure| &failure.message);
            log.add(format!("\n--- answer ---\n{logged}\n").as_bytes());
            let verdicts = reply.text.and_then(|text| {
                reply::parse(&text, question, self.backend.is_strict()).map_err(|cause| Failure {
                    message: format!("{cause}\n{}", last_lines(&text)),
                    retry: Retry::AtOnce,
                })
            });
            let failure = match verdicts {
                Ok(verdicts) => return Ok(verdicts),
                Err(failure) => failure,
            };
            if let Retry::AfterQuotaResets(quota) = &failure.retry {
                context.judge_run.borrow_mut().quota = Some(quota.clone());
            }
            let may_retry = matches!(failure.retry, Retry::AtOnce | Retry::AfterWait);
            if !may_retry || retries == self.retry_policy.retries {
                return Err(AttemptError::fault(
                    Cause::Judge,
                    format!("the judge {}", failure.message),
                ));
            }
            if failure.retry == Retry::AfterWait {
                context.monitor.sleep(self.retry_policy.wait(retries));
            }
            context.monitor.check()?;
            retries += 1;
        }
    }
}
