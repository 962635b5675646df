//! The judge, which decides assertions in prose. Each way of reaching one is a file with a [`Backend`].

mod api;
mod blind;
mod budget;
mod command;
mod preset;
mod prompt;
mod question;
mod reply;
mod verdicts;

use std::sync::Arc;
use std::time::{Duration, Instant};

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Cause, Event, Log, SecretVariables};
use testbay_runs::result::{Answered, ExhaustedQuota, JudgeEntry, Votes};
use testbay_sandbox::Host;
use testbay_tasks::manifest::{JudgeApi, JudgeSettings, Project, Reach};

use super::GradeContext;
use crate::agent::{OwnFiles, ReadAccess, command_text};
use crate::attempt::{AttemptError, last_lines};
use crate::environment::SandboxContext;
use crate::models::{Caller, Meter, will_last};
use reply::AssertionVerdict;
use verdicts::Verdicts;

pub(super) use question::Question;
pub(super) use verdicts::Decision;
pub(crate) use verdicts::VERDICTS;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_MAX_EVIDENCE: u32 = 200_000;
const MAX_BACKOFF: Duration = Duration::from_secs(10 * 60);

trait Backend: Send + Sync {
    /// Puts the question once. An error ends the attempt, and a reply that has no text may be retried.
    fn ask(
        &self,
        question: &Question,
        timeout: Duration,
        meter: &Arc<Meter>,
        context: GradeContext<'_>,
    ) -> Result<Reply, AttemptError>;

    fn secrets(&self) -> &SecretVariables;

    /// Covers what could change its verdicts and is not in the manifest, such as its program's version.
    fn inputs(&self, host: &Host) -> Checksum;

    fn file_checksums(&self) -> &[Checksum] {
        &[]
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

/// The text of the answer.
type Reply = Result<String, Failure>;

/// Why one call gave no verdicts.
struct Failure {
    message: String,
    retry: Retry,
}

#[derive(PartialEq)]
enum Retry {
    /// This request would be refused again.
    Never,
    /// Every request would be, so the run stops.
    AfterCorrection,
    AtOnce,
    /// The service is overloaded, or has asked us to slow down.
    AfterWait,
    /// That is too long to wait, so the run stops.
    AfterQuotaResets(ExhaustedQuota),
}

impl Retry {
    fn after(failure: &Event) -> Self {
        match failure {
            Event::ServiceFailure { cause: Cause::Quota, resets_at, .. } => {
                Self::AfterQuotaResets(ExhaustedQuota { resets_at: resets_at.clone() })
            }
            Event::ServiceFailure { cause, message, .. } => match cause {
                Cause::Api | Cause::RateLimit => Self::AfterWait,
                Cause::Login if !will_last(*cause, message, false) => Self::Never,
                Cause::Login | Cause::AgentStart => Self::AfterCorrection,
                _ => Self::AtOnce,
            },
            _ => Self::Never,
        }
    }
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
    pub entry: JudgeEntry,
    backend: Box<dyn Backend>,
    retry_policy: RetryPolicy,
    /// `None` if it may read the whole project.
    inputs: Option<Checksum>,
    /// Whether it is asked even about what it has decided before.
    pub asks_again: bool,
}

impl Judge {
    /// Fails if the judge could not be asked, such as for want of a key.
    pub fn new(
        project: &Project,
        settings: JudgeSettings,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Self, Error> {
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
                return Err(Error::usage(
                    "give [judge] a `preset`, an `api` or a `command`".to_owned(),
                ));
            }
        };
        let access = ReadAccess::new(project, &judge.all_read(), "judge", &sandbox.host)?;
        let files = OwnFiles::new(&access, &command_text(&judge), &Monitor::default())?;
        let inputs = files.outside_project(&access).map(|outside| {
            let own_files = (files.checksums(), outside, backend.file_checksums());
            let variables = sandbox.host.settings_named(&settings.env);
            Checksum::of_settings(&(
                env!("CARGO_PKG_VERSION"),
                &settings,
                own_files,
                backend.inputs(&sandbox.host),
                variables,
            ))
        });
        let name = match (judge.preset_name(), settings.api) {
            (Some(name), _) => name,
            (_, Some(JudgeApi::OpenAi)) => "openai",
            (_, Some(JudgeApi::Anthropic)) => "anthropic",
            (None, None) => "command",
        };
        let entry = JudgeEntry {
            name: name.to_owned(),
            model: settings.model.clone(),
            checksum: match backend.file_checksums() {
                [] => Checksum::of_settings(&settings),
                files => Checksum::of_settings(&(&settings, files)),
            },
            program: Some(Checksum::of_settings(&(command_text(&judge), files.checksums()))),
        };
        Ok(Self { settings, entry, backend, retry_policy, inputs, asks_again: false })
    }

    /// Covers all of it that could change a verdict, if that can be known.
    pub fn inputs(&self) -> Option<Checksum> {
        self.inputs
    }

    pub fn secrets(&self) -> &SecretVariables {
        self.backend.secrets()
    }

    pub fn network(&self) -> Option<&Reach> {
        self.backend.network()
    }

    pub(super) fn max_evidence(&self) -> usize {
        self.settings.max_evidence.unwrap_or(DEFAULT_MAX_EVIDENCE) as usize
    }

    /// One decision for each assertion. The judge is asked only about those that it has not decided on this evidence.
    pub(super) fn decide(
        &self,
        mut question: Question,
        default_votes: u32,
        check_index: usize,
        context: GradeContext<'_>,
    ) -> Result<Vec<Decision>, AttemptError> {
        let mut run = context.judge_run.borrow_mut();
        run.evidence_cut.extend(question.evidence_cut.iter().cloned());
        let earlier = run.judge.replace(self.entry.clone());
        if self.asks_again || earlier.is_some_and(|earlier| !earlier.is_like(&self.entry)) {
            run.answered = Answered::default();
        }
        drop(run);
        let votes = self.settings.votes.unwrap_or(default_votes);
        let Some(inputs) = self.inputs else {
            return self.ask(&question, votes, check_index, context);
        };
        let evidence = question.evidence_checksum(context.monitor)?;
        let key =
            |assertion: &String| Checksum::of_settings(&(inputs, votes, evidence, assertion)).hex();
        let keys: Vec<String> = question.assertions.iter().map(key).collect();
        let mut verdicts = Verdicts::read(context.folders)?;
        question.assertions.retain(|assertion| {
            self.asks_again || !verdicts.decisions.contains_key(&key(assertion))
        });
        if !question.assertions.is_empty() {
            let decisions = self.ask(&question, votes, check_index, context)?;
            verdicts.decisions.extend(question.assertions.iter().map(key).zip(decisions));
            verdicts.write(context.folders)?;
        }
        Ok(keys.iter().map(|key| verdicts.decisions[key].clone()).collect())
    }

    /// The question and every answer go in `logs/judge-<n>.log`.
    fn ask(
        &self,
        question: &Question,
        votes: u32,
        check_index: usize,
        context: GradeContext<'_>,
    ) -> Result<Vec<Decision>, AttemptError> {
        let mut log = context.recorder.log(&format!("judge-{}.log", check_index + 1))?;
        log.add(format!("{:#}\n", serde_json::json!(question)).as_bytes());
        let ballots: Result<Vec<_>, _> =
            (0..votes).map(|_| self.vote(question, &mut log, context)).collect();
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
            let (started, meter) = (Instant::now(), context.environment.new_meter(Caller::Judge));
            let timeout = self.settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
            let reply = self.backend.ask(question, timeout, &meter, context)?;
            let ((usage, answered), mut run) = (meter.reading(), context.judge_run.borrow_mut());
            run.calls += 1;
            run.seconds += started.elapsed().as_millis() as f64 / 1000.0;
            run.usage = run.usage.plus(usage);
            run.answered.extend(&answered);
            drop(run);
            let logged = reply.as_ref().unwrap_or_else(|failure| &failure.message);
            log.add(format!("\n--- answer ---\n{logged}\n").as_bytes());
            let verdicts = reply.and_then(|text| {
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
            context.judge_run.borrow_mut().refused = failure.retry == Retry::AfterCorrection;
            let may_retry = matches!(failure.retry, Retry::AtOnce | Retry::AfterWait);
            if !may_retry || retries == self.retry_policy.retries {
                return Err(AttemptError::fault(
                    Cause::Judge,
                    format!("the judge {}", failure.message),
                ));
            }
            if failure.retry == Retry::AfterWait {
                context
                    .monitor
                    .sleep(self.retry_policy.wait(retries).max(context.environment.retry_after()));
            }
            context.monitor.check()?;
            retries += 1;
        }
    }
}
