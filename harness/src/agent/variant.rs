//! The ways in which a twin can differ from the agent that it is compared with.

use serde::{Deserialize, Serialize};

/// How a twin differs from its agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    /// It has no skills or plugins.
    NoSkills,
    /// It lacks the skill of this name.
    Without(String),
    /// It has its skills and plugins as they were at a git revision.
    AtRevision {
        /// The revision, as the user wrote it.
        name: String,
        /// Its commit.
        commit: String,
    },
    /// It does not differ, and so shows how much results vary by chance.
    Same,
}

impl Variant {
    /// What follows the agent's id in the twin's.
    pub(crate) fn suffix(&self) -> String {
        match self {
            Self::NoSkills => "-no-skills".to_owned(),
            Self::Without(skill) => format!("-without-{skill}"),
            Self::AtRevision { name, .. } => format!("-at-{name}"),
            Self::Same => "-again".to_owned(),
        }
    }

    pub(crate) fn lacks_skills(&self) -> bool {
        matches!(self, Self::NoSkills | Self::Without(_))
    }

    /// Whether running this task with such a twin could show anything.
    pub(crate) fn attempts(&self, is_trigger: bool, has_skill: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::NoSkills => !is_trigger,
            Self::Without(skill) => !is_trigger && has_skill(skill),
            Self::AtRevision { .. } | Self::Same => true,
        }
    }
}
