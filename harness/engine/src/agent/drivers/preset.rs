//! An agent that is started as its preset says.

use std::path::Path;

use testbay_base::process::Ending;
use testbay_runs::journal::Cause;
use testbay_tasks::model::ClaudeOptions;
use testbay_tasks::workspace::{HISTORY, Part};

use super::program::Turns;
use super::{Driver, acp, entry_point};
use crate::agent::AgentContext;
use crate::agent::presets::{Protocol, ResolvedPreset};
use crate::agent::skills::PLUGINS_DIR;
use crate::agent::summary::EventSummary;
use crate::attempt::AttemptError;

pub(super) struct PresetDriver(pub ResolvedPreset);

impl PresetDriver {
    /// The options that depend on the task: its plugins, and its case's settings.
    fn task_arguments(&self, context: AgentContext<'_>, home: &Path) -> Vec<String> {
        let (spec, mut arguments) = (self.0.spec, Vec::new());
        if let Some(option) = spec.plugin_argument.filter(|_| self.0.loads_plugins()) {
            for plugin in context.skills.all_plugins() {
                arguments.extend([
                    option.to_owned(),
                    home.join(PLUGINS_DIR).join(&plugin.name).display().to_string(),
                ]);
            }
        }
        if let Some((options, case_arguments)) = self.case_options(context).zip(spec.case_arguments)
        {
            let has_loose_skill = context.skills.all().any(|skill| skill.plugin.is_none());
            arguments.extend(case_arguments(options, has_loose_skill));
        }
        if !context.task.config.is_trigger {
            arguments.extend(spec.without_own_skills.iter().map(|word| (*word).to_owned()));
        }
        arguments
    }

    fn case_options<'a>(&self, context: AgentContext<'a>) -> Option<&'a ClaudeOptions> {
        context.task.config.claude.as_ref().filter(|_| self.0.honours_case_options())
    }
}

impl Driver for PresetDriver {
    fn run(
        &self,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let (preset, command) = (&self.0, context.agent.command(context)?);
        let program = Path::new(preset.program());
        if !command.has_program(program)? {
            return Err(AttemptError::fault(
                Cause::AgentStart,
                entry_point::lacks_program(program),
            ));
        }
        let mut extra = self.task_arguments(context, &command.home_inside);
        extra.extend(preset.server_settings(context.stand_ins).arguments);
        extra.extend_from_slice(context.agent.program().args());
        let case_model = self.case_options(context).and_then(|options| options.model.as_deref());
        let arguments = |ending: &[String]| {
            preset.arguments(preset.model().or(case_model), &[&extra, ending].concat())
        };
        let mut resume = Vec::new();
        if context.task.part(Part::History).is_some() {
            resume = vec![
                "--resume".to_owned(),
                command.home_inside.join(HISTORY).display().to_string(),
            ];
        }
        let (first_turn, later_turns) =
            (&arguments(&resume), &arguments(&preset.continue_arguments));
        let output = match preset.protocol {
            Protocol::Acp => {
                acp::converse(&command, first_turn, preset.acp_model(), context, summary)
            }
            Protocol::Text | Protocol::Stream(_) => {
                Turns { first_turn, later_turns, stream: preset.stream() }
                    .converse(command, context, summary)
            }
        }?;
        if self.has_events() {
            output.require_model_answered(summary)?;
        }
        output.check_error_exit_codes(&context.agent.arm.agent)?;
        Ok(output.ending)
    }

    fn has_events(&self) -> bool {
        self.0.protocol != Protocol::Text
    }

    fn preset(&self) -> Option<&ResolvedPreset> {
        Some(&self.0)
    }
}
