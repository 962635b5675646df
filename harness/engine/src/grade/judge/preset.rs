//! A judge that is a preset, in a fresh sandbox without skills.

use std::sync::Arc;
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Event, SecretVariables};
use testbay_runs::result::Fault;
use testbay_sandbox::Host;
use testbay_tasks::manifest::{Agent, Project, Reach};

use super::command::{JudgeSandbox, input_file};
use super::prompt::{self, Binaries};
use super::{Backend, Failure, Question, Reply, Retry};
use crate::agent::{OneShot, ResolvedPreset, version};
use crate::attempt::AttemptError;
use crate::environment::SandboxContext;
use crate::grade::GradeContext;
use crate::models::Meter;

pub(super) struct PresetJudge {
    preset: ResolvedPreset,
    sandbox: JudgeSandbox,
}

impl PresetJudge {
    pub fn new(project: &Project, judge: &Agent, context: &SandboxContext) -> Result<Self, Error> {
        let (host, name) = (&context.host, judge.preset_name().unwrap_or_default());
        let refuse = |problem: String| {
            Error::usage(format!(
                "{name} cannot be the judge, as {problem}; or choose another in [judge]"
            ))
        };
        let preset = ResolvedPreset::new(judge, project.root(), host).map_err(refuse)?;
        let preset = preset.ok_or_else(|| refuse("it is no preset".to_owned()))?;
        if let Some(problem) = preset.problem(judge, &[], host) {
            return Err(refuse(problem));
        }
        let sandbox = JudgeSandbox::new(project, judge, Some(&preset), context)?;
        if let Some(problem) = preset.network_problem(&sandbox.network)
            && context.backend.capabilities().confines
            && context.enforces(&sandbox.network).unwrap_or(false)
            && !preset.may_be_redirected(judge, &[], host)
        {
            return Err(refuse(problem));
        }
        Ok(Self { preset, sandbox })
    }
}

impl Backend for PresetJudge {
    fn ask(
        &self,
        question: &Question,
        timeout: Duration,
        meter: &Arc<Meter>,
        context: GradeContext<'_>,
    ) -> Result<Reply, AttemptError> {
        let command =
            self.sandbox.command(question, Some((&self.preset, meter)), timeout, context)?;
        let question = &prompt::render(question, Binaries::OnDisk);
        let input = input_file(question, context)?;
        let reply = OneShot { question, input, meter }.ask(&self.preset, &command)?;
        Ok(reply.text.map_err(|Fault { cause, message }| {
            let resets_at = reply.quota.and_then(|quota| quota.resets_at);
            let shown = format!("failed: {message}");
            Failure {
                message: shown,
                retry: Retry::after(&Event::ServiceFailure { cause, message, resets_at }),
            }
        }))
    }

    fn secrets(&self) -> &SecretVariables {
        &self.sandbox.secrets
    }

    fn inputs(&self, host: &Host) -> Checksum {
        let programs = version::of_programs_in(self.preset.program(), host);
        Checksum::of_settings(&(self.preset.service_settings(), programs))
    }

    fn file_checksums(&self) -> &[Checksum] {
        self.sandbox.files.checksums()
    }

    fn network(&self) -> Option<&Reach> {
        Some(&self.sandbox.network)
    }
}
