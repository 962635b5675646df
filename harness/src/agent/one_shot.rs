//! Asking a vendor's agent one question, with no task, no skills and no journal. The judge does this.

use std::ffi::OsString;
use std::fs::File;

use super::drivers::Driver;
use super::drivers::preset::PresetDriver;
use super::presets;
use super::summary::EventSummary;
use crate::attempt::{AttemptError, Fault, describe_failure, last_lines};
use crate::environment::SandboxCommand;
use crate::fs::{Dir, IoError};
use crate::journal::{Cause, Usage};
use crate::manifest::{Preset, Reach};
use crate::process::{Stream, Streams};
use crate::sandbox::{Host, Job};
use crate::workspace::SkillSet;

const MAX_STDERR_BYTES: usize = 64 << 10;

pub(crate) struct OneShot {
    driver: PresetDriver,
    model: Option<String>,
}

pub(crate) struct OneShotReply {
    /// Its final message, or why there is none.
    pub text: Result<String, Fault>,
    pub usage: Usage,
}

impl OneShot {
    pub fn new(preset: Preset, model: Option<String>, host: &Host) -> Self {
        Self { driver: PresetDriver::new(preset, host), model }
    }

    pub fn credentials(&self) -> Vec<(OsString, OsString)> {
        self.driver.credentials()
    }

    pub fn default_network(&self) -> Result<Reach, String> {
        self.driver.default_network()
    }

    pub fn write_home(&self, home: &Dir) -> Result<(), IoError> {
        self.driver.write_home(home)
    }

    pub fn ask(
        &self,
        mut command: SandboxCommand<'_>,
        question: File,
    ) -> Result<OneShotReply, AttemptError> {
        let spec = self.driver.spec;
        self.driver.configure(&mut command);
        let no_skills = SkillSet::default();
        let mut summary = EventSummary::new(&no_skills);
        let mut events = presets::event_stream(spec.stream);
        let mut stderr = Vec::new();
        let sink = &mut |stream, bytes: &[u8]| match stream {
            Stream::Out => events.feed(bytes, &mut |event| summary.add(&event)),
            Stream::Err if stderr.len() < MAX_STDERR_BYTES => stderr.extend_from_slice(bytes),
            Stream::Err => {}
        };
        let job = Job::new(self.driver.arguments(self.model.as_deref(), &[], spec.judge_arguments));
        let ending = command.run(job, Streams::Capture { stdin: Some(question), sink })?;
        events.finish(&mut |event| summary.add(&event));
        let usage = summary.usage();
        let text = match (summary.service_failure, describe_failure(ending)) {
            (Some(failure), _) => Err(failure),
            (None, Some(failure)) => {
                let stderr = String::from_utf8_lossy(&stderr);
                let message = format!("{} {failure}\n{}", spec.program, last_lines(&stderr));
                Err(Fault { cause: Cause::Judge, message })
            }
            (None, None) => Ok(summary.answer.unwrap_or_default()),
        };
        Ok(OneShotReply { text, usage })
    }
}
