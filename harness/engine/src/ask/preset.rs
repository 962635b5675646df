//! A model that is a preset, in a fresh sandbox without skills.

use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Event, SecretVariables};
use testbay_runs::result::Fault;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Program, Reach};

use super::command::{ModelSandbox, input_file};
use super::{AskContext, Backend, Failure, Medium, Reply, Request, Retry};
use crate::agent::{OneShot, ResolvedPreset, version};
use crate::attempt::AttemptError;
use crate::environment::SandboxContext;
use crate::models::Meter;

pub(super) struct PresetModel {
    preset: ResolvedPreset,
    sandbox: ModelSandbox,
}

impl PresetModel {
    pub fn new(
        project: &Project,
        program: &Program,
        role: &str,
        context: &SandboxContext,
    ) -> Result<Self, Error> {
        let (host, name) = (&context.host, program.preset().map_or("", |preset| preset.name()));
        let refuse = |problem: String| {
            Error::usage(format!(
                "{name} cannot be the {role}, as {problem}; or choose another in [{role}]"
            ))
        };
        let preset = ResolvedPreset::new(program, project.root(), host).map_err(refuse)?;
        let preset = preset.ok_or_else(|| refuse("it is no preset".to_owned()))?;
        if let Some(problem) = preset.problem(program, &[], host) {
            return Err(refuse(problem));
        }
        let sandbox = ModelSandbox::new(project, program, role, Some(&preset), host)?;
        if let Some(problem) = preset.network_problem(&sandbox.network)
            && context.backend.capabilities().confines
            && context.enforces(&sandbox.network).unwrap_or(false)
            && !preset.may_be_redirected(program, &[], host)
        {
            return Err(refuse(problem));
        }
        Ok(Self { preset, sandbox })
    }
}

impl Backend for PresetModel {
    fn ask(
        &self,
        request: &Request<'_>,
        meter: &Arc<Meter>,
        context: AskContext<'_>,
    ) -> Result<Reply, AttemptError> {
        let command = self.sandbox.command(request, Some((&self.preset, meter)), context)?;
        // The program would attach the file that `@/path` names. An agent's text is in JSON, where the escape means the same.
        let question =
            &["@/", "@~", "@.", " @"].iter().fold(request.text.clone(), |text, mention| {
                text.replace(mention, &mention.replace('@', "\\u0040"))
            });
        let input = input_file(question, context)?;
        let reply = OneShot { question, input, meter }.ask(&self.preset, &command)?;
        Ok(reply.text.map_err(|Fault { cause, message }| {
            let resets_at = reply.quota.and_then(|quota| quota.resets_at);
            let shown = format!("failed: {message}");
            let event = match reply.limit {
                Some(limit) => Event::LimitReached { limit, message },
                None => Event::ServiceFailure { cause, message, resets_at },
            };
            Failure { message: shown, retry: Retry::after(&event) }
        }))
    }

    fn medium(&self) -> Medium {
        Medium::Files
    }

    fn secrets(&self) -> &SecretVariables {
        &self.sandbox.secrets
    }

    fn inputs(&self, host: &Host) -> Option<Checksum> {
        let programs = version::of_programs_in(self.preset.program(), host)?;
        Some(Checksum::of_settings(&(self.preset.service_settings(), programs)))
    }

    fn file_checksums(&self) -> &[Checksum] {
        self.sandbox.files.checksums()
    }

    fn network(&self) -> Option<&Reach> {
        Some(&self.sandbox.network)
    }
}
