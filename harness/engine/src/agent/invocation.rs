//! Naming a skill in a prompt, so that the agent loads it without having to choose it.

use std::path::Path;

use testbay_tasks::model::{Start, StreamFormat};
use testbay_tasks::skill::{SKILL_FILE, Skill, front_matter_value};

use super::skills::{PLUGINS_DIR, SkillsDir};
use super::{AgentContext, ResolvedAgent};
use crate::attempt::AttemptError;

/// The syntax that an agent expands before its model sees the prompt. It reports no event for that.
#[derive(Clone, Copy)]
pub(super) enum Invocation {
    /// The prompt starts with `/name`.
    LeadingSlash,
    /// It has `$name` anywhere.
    Dollar,
    /// It starts with `/skill:name`.
    SkillCommand,
}

impl Invocation {
    pub fn of(format: StreamFormat) -> Option<Self> {
        match format {
            StreamFormat::Claude | StreamFormat::Qwen => Some(Self::LeadingSlash),
            StreamFormat::Codex => Some(Self::Dollar),
            StreamFormat::Pi => Some(Self::SkillCommand),
            _ => None,
        }
    }

    pub fn is_in(self, prompt: &str, skill: &Skill) -> bool {
        let first_word = prompt.split_whitespace().next().unwrap_or_default();
        match self {
            Self::LeadingSlash => first_word.strip_prefix('/').is_some_and(|command| {
                match (&skill.plugin, command.contains(':')) {
                    (Some(_), true) => skill.is_named(command),
                    // A plugin's skill is not known by its bare folder name.
                    (Some(_), false) => command == skill.declared_name,
                    (None, _) => command == skill.name || command == skill.declared_name,
                }
            }),
            Self::SkillCommand => first_word.strip_prefix("/skill:") == Some(&skill.declared_name),
            Self::Dollar => prompt.split('$').skip(1).any(|rest| {
                let is_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
                rest.strip_prefix(&skill.declared_name)
                    .is_some_and(|after| !after.starts_with(is_name))
            }),
        }
    }

    /// `None` for a skill that no word can invoke.
    fn word(self, skill: &Skill) -> Option<String> {
        let word = match (self, &skill.plugin) {
            (Self::LeadingSlash, _)
                if front_matter_value(&skill.text, "user-invocable") == Some("false") =>
            {
                return None;
            }
            (Self::LeadingSlash, Some(plugin)) => format!("/{plugin}:{}", skill.name),
            (Self::LeadingSlash, None) => format!("/{}", skill.name),
            (Self::Dollar, _) => format!("${}", skill.declared_name),
            (Self::SkillCommand, _) => format!("/skill:{}", skill.declared_name),
        };
        Some(word).filter(|word| !word.contains(char::is_whitespace))
    }
}

impl ResolvedAgent {
    /// The task's prompt, after whatever tells this agent to use its skills.
    pub(super) fn prompt(&self, context: AgentContext<'_>) -> Result<Vec<u8>, AttemptError> {
        let AgentContext { task, skills, monitor, .. } = context;
        let written = task.prompt(monitor)?.unwrap_or_default();
        let is_asked = self.arm.invokes || task.config.invoke;
        let is_manual = |skill: &Skill| {
            skill.is_manual()
                && task.config.claude.is_none()
                && task.skills.names() == [&*skill.name]
        };
        let format = match &self.program().start {
            Start::Command { stream, .. } => *stream,
            _ => self.preset().and_then(|preset| preset.stream()),
        };
        let (invocation, text) =
            (format.and_then(Invocation::of), String::from_utf8_lossy(written));
        let invoked: Vec<&Skill> = skills
            .tested()
            .filter(|skill| task.config.can_invoke() && (is_asked || is_manual(skill)))
            .filter(|skill| !invocation.is_some_and(|invocation| invocation.is_in(&text, skill)))
            .collect();
        let word = if let [only] = invoked[..] {
            invocation.and_then(|invocation| invocation.word(only))
        } else {
            None
        };
        let sentence = |skill: &&Skill| {
            format!(
                "Use the {} skill for this: read {} first, and follow it.\n\n",
                skill.name,
                self.page_of(skill, context)
            )
        };
        let opening =
            word.map_or_else(|| invoked.iter().map(sentence).collect(), |word| word + " ");
        Ok([opening.as_bytes(), written].concat())
    }

    fn page_of(&self, skill: &Skill, context: AgentContext<'_>) -> String {
        let plugin = context.skills.all_plugins().find(|plugin| {
            !self.is_loose(skill) && plugin.skills.iter().any(|own| own.name == skill.name)
        });
        let folder = match (plugin, self.skills_dir()) {
            (Some(plugin), _) => Path::new("~").join(PLUGINS_DIR).join(&plugin.name).join("skills"),
            (None, SkillsDir::InWorkspace(folder)) => folder.to_owned(),
            (None, SkillsDir::InHome(folder)) => Path::new("~").join(folder),
        };
        folder.join(&skill.name).join(SKILL_FILE).display().to_string()
    }
}
