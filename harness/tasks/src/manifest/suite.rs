//! The keys of a `[[suite]]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use testbay_base::path::ProjectPath;

use super::task::{SetupForm, setup};
use crate::model::values::{KeyError, ReachForm, variables_fault};
use crate::model::{CommandMock, Reach, Setup};

/// The `fixture` that stands for the skill's own repository.
pub(crate) const WHOLE_REPOSITORY: &str = "repository";
pub(crate) const MAX_USER_TURNS: u32 = 100;

/// Evals that are tasks too, and what their cases need. A case's own keys win over these.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[suite]] table")]
pub struct SuiteTable {
    /// A skill, a plugin, or any folder that holds some, from the project root.
    pub path: ProjectPath,
    /// The ids of the cases that the keys below are for; by default, all.
    #[serde(default, deserialize_with = "ids")]
    pub cases: Vec<String>,
    /// A folder whose content is the workspace, or `"repository"` for the skill's own repository.
    pub fixture: Option<ProjectPath>,
    /// Whether the workspace is a fresh repository of one commit.
    pub git: Option<bool>,
    /// What runs once, before any agent: a command, or a table.
    #[serde(default, deserialize_with = "setup")]
    #[schemars(with = "Option<SetupForm>")]
    pub setup: Option<Setup>,
    /// Environment variables for every command of a case.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// What set-up and the agent may reach. `"none"` says that coping without the network is part of the test.
    #[schemars(with = "Option<ReachForm>")]
    pub network: Option<Reach>,
    /// Stand-ins for programs.
    #[serde(default)]
    pub commands: Vec<CommandMock>,
    /// A folder of stand-ins for MCP servers.
    pub mocks: Option<ProjectPath>,
    /// Whether a plugin's MCP servers that have no mock are started, in the sandbox.
    pub real_servers: Option<bool>,
    /// What a simulated user knows and wants.
    pub user: Option<String>,
    /// The most replies that this user gives; 10 by default.
    pub user_turns: Option<u32>,
    /// Whether the arm with the skill is told to use it.
    pub invoke: Option<bool>,
}

/// Most suites number their cases.
fn ids<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    crate::source::suite::fields::texts_of(&serde_json::Value::deserialize(input)?)
        .ok_or_else(|| serde::de::Error::custom("write a list of ids"))
}

impl SuiteTable {
    pub(super) fn validate(&self) -> Result<(), KeyError> {
        self.setup.iter().try_for_each(Setup::validate)?;
        KeyError::refuse("variables", variables_fault(&self.variables).as_deref())?;
        validate_stand_ins(&self.commands, self.user.as_deref(), self.user_turns)
    }
}

pub(super) fn validate_stand_ins(
    commands: &[CommandMock],
    user: Option<&str>,
    user_turns: Option<u32>,
) -> Result<(), KeyError> {
    KeyError::refuse("commands", commands.iter().find_map(CommandMock::fault).as_deref())?;
    KeyError::require("user", user.is_none_or(|text| !text.trim().is_empty()), "it is empty")?;
    let is_in_range = user_turns.is_none_or(|turns| (1..=MAX_USER_TURNS).contains(&turns));
    KeyError::require("user_turns", is_in_range, &format!("must be from 1 to {MAX_USER_TURNS}"))
}
