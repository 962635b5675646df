//! Asking a model one question, as the judge does. Each way of reaching one is a file with a [`Backend`].

mod api;
mod api_format;
mod command;
mod preset;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Cause, Event, Limit, Log, SecretVariables};
use testbay_runs::result::{ExhaustedQuota, JudgeRun};
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{JudgeSettings, Program, Reach, Start};
use testbay_tasks::workspace::ResolvedTask;

use crate::agent::{OwnFiles, ReadAccess};
use crate::attempt::{AttemptError, AttemptFolders, last_lines};
use crate::environment::{Environment, SandboxContext};
use crate::models::{Caller, Meter, will_last};

/// The time limit for one answer.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const MAX_BACKOFF: Duration = Duration::from_secs(10 * 60);

/// The form in which a model takes its question.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Medium {
    /// JSON, for a command that prints JSON too.
    Json,
    /// Text, with images after it in the same message.
    Message,
    /// Text, for an agent that can read files itself.
    Files,
}

pub(crate) struct Request<'a> {
    pub text: String,
    /// Each as its media type, and its bytes in base64.
    pub images: Vec<(&'a str, &'a str)>,
    /// The JSON Schema of the answer, for a service that can enforce one.
    pub schema: Option<serde_json::Value>,
    /// A folder that a program may read.
    pub files_dir: &'a Path,
    pub timeout: Duration,
}

/// The attempt that pays for a question, and lends it a sandbox.
#[derive(Clone, Copy)]
pub(crate) struct AskContext<'a> {
    pub caller: Caller,
    pub task: &'a ResolvedTask,
    pub folders: &'a AttemptFolders<'a>,
    pub environment: &'a Environment<'a>,
    /// Collects what the calls use, so that it is reported even if they fail.
    pub spent: &'a RefCell<JudgeRun>,
    pub monitor: &'a Monitor,
}

pub(crate) trait Backend: Send + Sync {
    /// Puts the question once. An error ends the attempt, and a reply that has no text may be retried.
    fn ask(
        &self,
        request: &Request<'_>,
        meter: &Arc<Meter>,
        context: AskContext<'_>,
    ) -> Result<Reply, AttemptError>;

    fn medium(&self) -> Medium;

    fn secrets(&self) -> &SecretVariables;

    /// Covers what could change its answers and is not in the manifest, such as its program's version. `None` if
    /// that cannot be known.
    fn inputs(&self, host: &Host) -> Option<Checksum>;

    fn file_checksums(&self) -> &[Checksum] {
        &[]
    }

    /// What its program may reach, if it runs one in the sandbox.
    fn network(&self) -> Option<&Reach> {
        None
    }
}

/// The text of the answer.
type Reply = Result<String, Failure>;

/// Why one call gave no usable answer.
pub(crate) struct Failure {
    /// The rest of a sentence that starts with words such as "the judge".
    pub message: String,
    retry: Retry,
}

impl Failure {
    /// Whether a shorter question might be answered.
    pub fn is_too_large(&self) -> bool {
        self.retry == Retry::WithLess
    }
}

#[derive(PartialEq)]
enum Retry {
    /// This request would be refused again.
    Never,
    /// The question is too long for the model.
    WithLess,
    /// Every request would be refused, so the run stops.
    AfterCorrection,
    AtOnce,
    /// The service is overloaded, or has asked us to slow down.
    AfterWait,
    /// The wait for the quota is too long, so the run stops.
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
            Event::LimitReached { limit: Limit::RequestSize, .. } => Self::WithLess,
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

pub(crate) struct Model {
    pub backend: Box<dyn Backend>,
    retry_policy: RetryPolicy,
}

impl Model {
    /// Fails if it could not be asked, such as for want of a key. `role` is its table in the manifest, such as `judge`.
    pub fn new(
        project: &Project,
        program: &Program,
        role: &str,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Self, Error> {
        let backend: Box<dyn Backend> = match &program.start {
            Start::Command { script, .. } => Box::new(command::CommandModel {
                script: script.clone(),
                sandbox: command::ModelSandbox::new(project, program, role, None, &sandbox.host)?,
            }),
            Start::Api(api) => Box::new(api::ApiModel::new(*api, program, role, sandbox)?),
            Start::Preset { .. } => {
                Box::new(preset::PresetModel::new(project, program, role, sandbox)?)
            }
            _ => {
                return Err(Error::usage(format!(
                    "give [{role}] a `preset`, an `api` or a `command`"
                )));
            }
        };
        Ok(Self { backend, retry_policy })
    }

    /// Covers all that could change its answers. `None` if it may read the whole project, or a shim hides its program.
    pub fn inputs(
        &self,
        settings: &JudgeSettings,
        files: &OwnFiles,
        access: &ReadAccess,
        host: &Host,
    ) -> Option<Checksum> {
        let own_files =
            (files.checksums(), files.outside_project(access)?, self.backend.file_checksums());
        let variables = host.settings_named(&settings.program.env);
        Some(Checksum::of_settings(&(
            env!("CARGO_PKG_VERSION"),
            settings.fingerprint(),
            own_files,
            self.backend.inputs(host)?,
            variables,
        )))
    }

    /// Asks until `parse` accepts an answer, or no retry is left.
    pub fn ask<T>(
        &self,
        request: &Request<'_>,
        parse: impl Fn(&str) -> Result<T, String>,
        log: &mut Log<'_>,
        context: AskContext<'_>,
    ) -> Result<Result<T, Failure>, AttemptError> {
        let mut retries = 0;
        loop {
            let (started, meter) = (Instant::now(), context.environment.new_meter(context.caller));
            let reply = self.backend.ask(request, &meter, context)?;
            let ((usage, answered), mut spent) = (meter.reading(), context.spent.borrow_mut());
            spent.calls += 1;
            spent.seconds += started.elapsed().as_millis() as f64 / 1000.0;
            spent.usage = spent.usage.plus(usage);
            spent.answered.extend(&answered);
            let logged = reply.as_ref().unwrap_or_else(|failure| &failure.message);
            log.add(format!("\n--- answer ---\n{logged}\n").as_bytes());
            let parsed = reply.and_then(|text| {
                parse(&text).map_err(|cause| Failure {
                    message: format!("{cause}\n{}", last_lines(&text)),
                    retry: Retry::AtOnce,
                })
            });
            let failure = match parsed {
                Ok(answer) => return Ok(Ok(answer)),
                Err(failure) => failure,
            };
            if let Retry::AfterQuotaResets(quota) = &failure.retry {
                spent.quota = Some(quota.clone());
            }
            spent.refused = failure.retry == Retry::AfterCorrection;
            let may_retry = matches!(failure.retry, Retry::AtOnce | Retry::AfterWait);
            if !may_retry || retries == self.retry_policy.retries {
                return Ok(Err(failure));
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
