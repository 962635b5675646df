//! A model that is the user's own command, and the sandbox that any model's program runs in.

use std::fs::File;
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::fs::Context;
use testbay_base::process::{Stream, Streams};
use testbay_base::tree::Checksum;
use testbay_runs::journal::{SecretVariables, Usage};
use testbay_sandbox::{Host, Job};
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Program, Reach};

use super::{AskContext, Backend, Failure, Medium, Reply, Request, Retry};
use crate::agent::{
    AgentFiles, OwnVariables, ReadAccess, ResolvedPreset, grant_installation, network_of, place_of,
    secrets_of, version,
};
use crate::attempt::{AttemptError, describe_failure, last_lines};
use crate::environment::{SandboxCommand, default_limits};
use crate::models::Meter;

const MAX_OUTPUT_BYTES: usize = 4 << 20;

/// What a model's program may read and reach.
pub(super) struct ModelSandbox {
    access: ReadAccess,
    pub network: Reach,
    pub secrets: SecretVariables,
    /// The names of the caller's variables that it gets.
    env: Vec<String>,
    variables: OwnVariables,
    pub files: AgentFiles,
}

impl ModelSandbox {
    pub fn new(
        project: &Project,
        program: &Program,
        role: &str,
        preset: Option<&ResolvedPreset>,
        host: &Host,
    ) -> Result<Self, Error> {
        Ok(Self {
            access: ReadAccess::new(project, &program.all_read(), role, host)?,
            network: network_of(program, preset).map_err(Error::usage)?,
            secrets: secrets_of(program, preset, host),
            env: program.env.clone(),
            variables: OwnVariables::new(program.all_variables(), host),
            files: AgentFiles::new(project, program, preset, role, host)?,
        })
    }

    /// The program works in an empty folder. In `files_dir` an agent would load any `CLAUDE.md` or `AGENTS.md`
    /// that the graded agent wrote as its own instructions.
    pub fn command<'a>(
        &self,
        request: &Request<'_>,
        preset: Option<(&ResolvedPreset, &Arc<Meter>)>,
        context: AskContext<'a>,
    ) -> Result<SandboxCommand<'a>, AttemptError> {
        let (workspace, home) = (context.folders.temp_dir()?, context.folders.temp_dir()?);
        let mut command = context.environment.command_apart(workspace.path(), home.path())?;
        self.access.grant(&mut command, &context.task.secret_paths);
        command.mount_read_only(request.files_dir, request.files_dir);
        command.network = self.network.clone();
        command.limits = default_limits(request.timeout);
        command.pass_caller_variables(&self.env);
        if let Some((preset, _)) = preset {
            grant_installation(&mut command, preset.installation(), &context.task.secret_paths)?;
            preset.configure(&mut command, context.folders, crate::agent::Purpose::Judge)?;
        }
        self.variables.set(&mut command);
        self.files.install_in_home(&home)?;
        if let Some((preset, meter)) = preset
            && let Some(gateway) = preset.connect(&mut command, &self.network, meter)?
        {
            self.files.redirect(&gateway, &home, &workspace)?;
        }
        Ok(command)
    }
}

/// An open file with this text, for a program's standard input.
pub(super) fn input_file(text: &str, context: AskContext<'_>) -> Result<File, AttemptError> {
    let folder = context.folders.temp_dir()?;
    folder.write_new("input", text.as_bytes())?;
    let path = folder.path().join("input");
    Ok(File::open(&path).context("read", &path)?)
}

pub(super) struct CommandModel {
    pub script: String,
    pub sandbox: ModelSandbox,
}

impl Backend for CommandModel {
    fn ask(
        &self,
        request: &Request<'_>,
        meter: &Arc<Meter>,
        context: AskContext<'_>,
    ) -> Result<Reply, AttemptError> {
        let command = self.sandbox.command(request, None, context)?;
        let stdin = Some(input_file(&request.text, context)?);
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let sink = &mut |stream, bytes: &[u8]| {
            let output = if stream == Stream::Out { &mut stdout } else { &mut stderr };
            if output.len() < MAX_OUTPUT_BYTES {
                output.extend_from_slice(bytes);
            }
        };
        let ending = command
            .run(Job::new(["/bin/sh", "-c", &self.script]), Streams::Capture { stdin, sink })?;
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        let reported = serde_json::from_str::<serde_json::Value>(&stdout).unwrap_or_default();
        let usage: Usage = serde_json::from_value(reported["usage"].clone()).unwrap_or_default();
        meter.report(usage, reported["model"].as_str(), "judge", place_of(&self.sandbox.network));
        Ok(match describe_failure(ending) {
            None => Ok(stdout),
            Some(failure) => {
                let message =
                    format!("{failure}\n{}", last_lines(&String::from_utf8_lossy(&stderr)));
                Err(Failure { message, retry: Retry::AtOnce })
            }
        })
    }

    fn secrets(&self) -> &SecretVariables {
        &self.sandbox.secrets
    }

    fn network(&self) -> Option<&Reach> {
        Some(&self.sandbox.network)
    }

    fn inputs(&self, host: &Host) -> Option<Checksum> {
        version::of_programs_in(&self.script, host)
    }

    fn file_checksums(&self) -> &[Checksum] {
        self.sandbox.files.checksums()
    }

    fn medium(&self) -> Medium {
        Medium::Json
    }
}
