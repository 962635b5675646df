//! Asking a preset one question, with no task, no skills and no journal. The judge does this.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use testbay_base::process::{Stream, Streams};
use testbay_runs::journal::{Cause, Limit};
use testbay_runs::result::{ExhaustedQuota, Fault};
use testbay_sandbox::Job;

use super::drivers::acp;
use super::place_of;
use super::presets::{self, Protocol, ResolvedPreset};
use super::summary::EventSummary;
use crate::attempt::{AttemptError, last_lines};
use crate::environment::SandboxCommand;
use crate::models::Meter;

const MAX_OUTPUT_BYTES: usize = 4 << 20;

pub(crate) struct OneShot<'a> {
    pub question: &'a str,
    /// An open file with that question.
    pub input: File,
    pub meter: &'a Meter,
}

pub(crate) struct OneShotReply {
    /// Its final message, or why there is none.
    pub text: Result<String, Fault>,
    pub quota: Option<ExhaustedQuota>,
    pub limit: Option<Limit>,
}

impl OneShot<'_> {
    /// `command` is a sandbox that the preset has configured.
    pub fn ask(
        self,
        preset: &ResolvedPreset,
        command: &SandboxCommand<'_>,
    ) -> Result<OneShotReply, AttemptError> {
        let mut extra: Vec<String> = preset
            .spec
            .judge_arguments
            .iter()
            .chain(preset.spec.without_own_skills)
            .map(|word| (*word).to_owned())
            .collect();
        let (stdin, mut events) = match preset.protocol {
            Protocol::Text => (self.input, None),
            Protocol::Stream(format) => (self.input, Some(presets::event_stream(format))),
            Protocol::Acp => {
                extra.clear();
                let (stdin, events) = acp::connect(
                    self.question.to_owned(),
                    &command.workspace_inside,
                    preset.acp_model(),
                    None,
                )?;
                (stdin, Some(events))
            }
        };
        let mut summary = EventSummary::default();
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let stop = self.meter.new_stop_flag();
        let sink = &mut |stream, bytes: &[u8]| {
            let output = if stream == Stream::Out { &mut stdout } else { &mut stderr };
            if output.len() < MAX_OUTPUT_BYTES {
                output.extend_from_slice(bytes);
            }
            if let Some(events) = &mut events {
                events.feed(stream, bytes, &mut |event| summary.add(&event));
                events.reader.answer_with(&mut || None).iter().for_each(|event| summary.add(event));
                stop.fetch_or(
                    events.reader.is_done() || summary.quota.is_some(),
                    Ordering::Relaxed,
                );
            }
        };
        let job = Job {
            stop: Some(Arc::clone(&stop)),
            ..Job::new(preset.arguments(preset.model(), &extra))
        };
        let mut ending = command.run(job, Streams::Capture { stdin: Some(stdin), sink })?;
        match &mut events {
            Some(events) => {
                ending = events.finish(ending, &mut |event| summary.add(&event));
                summary.answer = events.reader.stated_reply().or(summary.answer.take());
            }
            None => summary.answer = Some(String::from_utf8_lossy(&stdout).into_owned()),
        }
        summary.add_metered_failure(self.meter, ending, command.last_run());
        let name = preset.model().unwrap_or(preset.program());
        self.meter.report(
            summary.usage(),
            summary.model.as_deref(),
            name,
            place_of(&command.network),
        );
        let problem = summary.problem(ending);
        let text = match (summary.service_failure, problem) {
            (Some(failure), _) => Err(failure),
            (None, Some(problem)) => {
                let stderr = String::from_utf8_lossy(&stderr);
                let message = format!("{} {problem}\n{}", preset.program(), last_lines(&stderr));
                Err(Fault { cause: Cause::Judge, message })
            }
            (None, None) => Ok(summary.answer.unwrap_or_default()),
        };
        Ok(OneShotReply { text, quota: summary.quota, limit: summary.limit })
    }
}
