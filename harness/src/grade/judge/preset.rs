//! A judge that is a vendor's agent, in a fresh sandbox without skills.

use std::ffi::OsString;
use std::time::Duration;

use super::command::{JudgeSandbox, input_file};
use super::prompt::{self, Binaries};
use super::{Backend, Failure, Question, Reply, Retry};
use crate::agent::{OneShot, PresetStatus};
use crate::attempt::AttemptError;
use crate::environment::SandboxContext;
use crate::grade::GradeContext;
use crate::journal::Cause;
use crate::manifest::{JudgeSettings, Preset, Project, Reach};
use crate::workspace::WorkspaceError;

pub(super) struct PresetJudge {
    agent: OneShot,
    sandbox: JudgeSandbox,
}

impl PresetJudge {
    pub fn new(
        project: &Project,
        preset: Preset,
        settings: &JudgeSettings,
        sandbox: &SandboxContext,
    ) -> Result<Self, WorkspaceError> {
        let status = PresetStatus::of(preset, &sandbox.host)
            .with_own_variables(&settings.env, &sandbox.host);
        if let Some(problem) = status.problem() {
            return Err(WorkspaceError::Request(format!(
                "{} cannot be the judge, as {problem}; or choose another in [judge]",
                preset.name()
            )));
        }
        let agent = OneShot::new(preset, settings.model.clone(), &sandbox.host);
        let network = match &settings.network {
            Some(declared) => declared.clone(),
            None => agent.default_network().map_err(WorkspaceError::Request)?,
        };
        let mut sandbox = JudgeSandbox::new(project, settings, network, sandbox)?;
        sandbox.secrets.extend(agent.credentials());
        Ok(Self { agent, sandbox })
    }
}

impl Backend for PresetJudge {
    fn ask(
        &self,
        question: &Question,
        timeout: Duration,
        context: GradeContext<'_>,
    ) -> Result<Reply, AttemptError> {
        let home = context.folders.temp_dir()?;
        self.agent.write_home(&home)?;
        let command = self.sandbox.command(question, &home, timeout, context)?;
        let reply = self
            .agent
            .ask(command, input_file(&prompt::render(question, Binaries::OnDisk), context)?)?;
        let text = reply.text.map_err(|fault| Failure {
            message: format!("failed: {}", fault.message),
            retry: match fault.cause {
                Cause::Login => Retry::Never,
                Cause::Api | Cause::RateLimit => Retry::AfterWait,
                _ => Retry::AtOnce,
            },
        });
        Ok(Reply { text, usage: reply.usage })
    }

    fn secrets(&self) -> Vec<(OsString, OsString)> {
        self.sandbox.secrets.clone()
    }

    fn network(&self) -> Option<&Reach> {
        Some(&self.sandbox.network)
    }
}
