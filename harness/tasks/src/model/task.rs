//! Something for an agent to do, wherever it was written.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::{ProjectPath, WorkspacePath};

use super::values::{KeyError, ReachForm, command_fault, duration};
use super::{
    Asset, Check, CheckKind, CommandCheck, CommandMock, Id, Note, Patterns, Reach, SandboxPath,
    Symlinks,
};

/// docs/manifest.md describes each field, under the key of the same name.
#[derive(Debug, Clone, Default)]
pub struct Task {
    pub id: Id,
    /// The id as a suite's file spells it, which need not be a valid [`Id`].
    pub written_id: Option<String>,
    pub title: Option<String>,
    pub kind: Option<String>,
    pub difficulty: Option<String>,
    pub languages: Vec<String>,
    pub tags: Vec<String>,
    pub notes: Vec<Note>,

    // What the agent is given.
    pub prompt: Option<Prompt>,
    pub follow_ups: Vec<String>,
    pub history: Option<ProjectPath>,
    pub assets: Vec<Asset>,
    pub skills: Vec<ProjectPath>,
    pub siblings: Vec<ProjectPath>,
    pub supporting_skills: Vec<ProjectPath>,
    pub invoke: bool,
    pub plugins: Vec<ProjectPath>,
    pub claude: Option<ClaudeOptions>,

    // What stands in for the world around it.
    pub commands: Vec<CommandMock>,
    pub mocks: Option<ProjectPath>,
    pub real_servers: bool,
    pub user: Option<String>,
    pub user_turns: Option<u32>,
    /// What it asks for. `ResolvedTask::network` is what it gets.
    pub network: Option<Reach>,

    // Where it works.
    pub setup: Option<Setup>,
    pub setup_cache_policy: SetupCachePolicy,
    pub git: bool,
    pub image: Option<Image>,
    pub fallback: Option<Fallback>,
    pub keep_servers: bool,
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,
    pub folders: Vec<SandboxPath>,
    pub workdir: Option<SandboxPath>,
    pub variables: BTreeMap<String, String>,
    pub mounts: Vec<Mount>,
    pub needs: Vec<String>,
    pub recipes: Vec<ProjectPath>,

    // How it is graded.
    pub checks: Vec<Check>,
    pub expected_output: Option<String>,
    pub allow_hooks: Patterns,
    pub solution: Vec<Asset>,
    pub solve: Option<String>,
    pub solve_network: Reach,

    // How it is run.
    pub repetitions: Option<u32>,
    /// Whether each agent is compared with itself without skills, unless the run says otherwise.
    pub ablate: bool,
    /// Whether it asks only if a skill is used. Its agent is stopped as soon as that is known.
    pub is_trigger: bool,
}

#[derive(Debug, Clone)]
pub enum Prompt {
    File(ProjectPath),
    Text(String),
}

/// The root file system of a task's commands.
#[derive(Debug, Clone)]
pub enum Image {
    /// In a registry, or a local OCI layout.
    Named(String),
    Dockerfile(ProjectPath),
}

/// How Claude Code is started for a task.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [task.claude] table")]
pub struct ClaudeOptions {
    /// Its model, unless the agent names one.
    pub model: Option<String>,
    /// The most turns that it may take.
    pub max_turns: u32,
    /// The tools that it is granted beyond the read-only ones.
    #[serde(default)]
    pub allowed_tools: Vec<String>,
    /// The tools that it is denied.
    #[serde(default)]
    pub disallowed_tools: Vec<String>,
    /// Text to add to its system prompt.
    pub append_system_prompt: Option<String>,
}

impl ClaudeOptions {
    /// Why they cannot be passed as arguments, if they cannot.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        // Linux refuses a longer argument.
        const MAX_ARGUMENT_BYTES: usize = 100_000;
        let mut arguments = self
            .model
            .iter()
            .chain(&self.allowed_tools)
            .chain(&self.disallowed_tools)
            .chain(&self.append_system_prompt);
        if self.model.as_ref().is_some_and(|model| model.starts_with('-')) {
            Some("its `model` is not a model's name")
        } else if arguments.any(|text| text.contains('\0') || text.len() > MAX_ARGUMENT_BYTES) {
            Some(
                "one of its options holds a NUL character or is longer than 100,000 bytes, so it cannot be passed on",
            )
        } else {
            None
        }
    }
}

/// Whether attempts share set-up caches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SetupCachePolicy {
    /// Nothing that one attempt caches reaches another.
    #[default]
    Isolated,
    /// A task's `setup` runs once, and each attempt gets a private copy of what it left.
    Snapshot,
}

/// A command that runs in the sandbox before the agent.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// The shell command.
    pub command: String,
    /// What it may reach.
    #[serde(default)]
    #[schemars(with = "ReachForm")]
    pub network: Reach,
    /// The names of the caller's variables that it gets.
    #[serde(default)]
    pub env: Vec<String>,
    /// How long it may take.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
}

impl Setup {
    pub(crate) fn validate(&self) -> Result<(), KeyError> {
        KeyError::refuse("setup", command_fault(&self.command))?;
        KeyError::require_variable_names("setup.env", &self.env)
    }
}

/// Files that a task expects outside its workspace.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[task.mount]] table")]
pub struct Mount {
    /// The folder that they appear in.
    pub at: SandboxPath,
    /// The files.
    #[serde(skip_serializing)]
    pub assets: Vec<Asset>,
}

/// A task's environment without its image.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [task.fallback] table")]
pub struct Fallback {
    /// What the image has in its working folder.
    #[serde(default, skip_serializing)]
    pub assets: Vec<Asset>,
    /// What it has elsewhere, from `/`.
    #[serde(default, skip_serializing)]
    pub root_assets: Vec<Asset>,
    /// Its working folder.
    pub workdir: Option<SandboxPath>,
    /// Its variables.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// What else the image would have provided.
    #[serde(default)]
    pub needs: Vec<String>,
}

impl Task {
    pub fn prompt_file(&self) -> Option<&ProjectPath> {
        if let Some(Prompt::File(path)) = &self.prompt { Some(path) } else { None }
    }

    pub fn prompt_text(&self) -> Option<&str> {
        if let Some(Prompt::Text(text)) = &self.prompt { Some(text) } else { None }
    }

    /// The prompt, unless that is a file, and then the follow-ups.
    pub(crate) fn messages(&self) -> impl Iterator<Item = &str> {
        self.prompt_text().into_iter().chain(self.follow_ups.iter().map(String::as_str))
    }

    /// Its messages as one text.
    pub(crate) fn user_text(&self) -> String {
        Vec::from_iter(self.messages()).join("\n")
    }

    /// Its solution and the files of its checks, which no agent may see.
    pub(crate) fn hidden_assets(&self) -> impl Iterator<Item = &Asset> {
        self.solution.iter().chain(self.command_checks().flat_map(|check| &check.assets))
    }

    pub(crate) fn all_assets(&self) -> impl Iterator<Item = &Asset> {
        let mounted = self.mounts.iter().flat_map(|mount| &mount.assets);
        let fallback =
            self.fallback.iter().flat_map(|own| own.assets.iter().chain(&own.root_assets));
        self.assets.iter().chain(self.hidden_assets()).chain(mounted).chain(fallback)
    }

    pub fn image_name(&self) -> Option<&str> {
        if let Some(Image::Named(name)) = &self.image { Some(name) } else { None }
    }

    pub fn dockerfile(&self) -> Option<&ProjectPath> {
        if let Some(Image::Dockerfile(path)) = &self.image { Some(path) } else { None }
    }

    /// Whether the log of its stand-ins has every call that this check counts.
    pub fn logs_calls_of(&self, check: &Check) -> bool {
        let CheckKind::Tool(tool) = &check.kind else { return false };
        tool.before.is_none() && self.commands.iter().any(|mock| mock.program == tool.name)
    }

    /// Whether the user may say more after the prompt.
    pub fn has_later_turns(&self) -> bool {
        !self.follow_ups.is_empty() || self.user.is_some()
    }

    /// Whether it says that it has no network, so that coping without one is part of the test.
    pub fn is_offline(&self) -> bool {
        self.network == Some(Reach::None)
    }

    pub fn has_image(&self) -> bool {
        self.image.is_some()
    }

    pub fn command_checks(&self) -> impl Iterator<Item = &CommandCheck> + Clone {
        self.checks.iter().filter_map(Check::command)
    }

    pub fn has_only_skill_checks(&self) -> bool {
        !self.checks.is_empty() && self.checks.iter().all(|check| check.skill().is_some())
    }

    /// Whether the agent may be told to use its skill. It may not if a check tests whether it chooses that skill.
    pub fn can_invoke(&self) -> bool {
        self.checks.iter().all(|check| check.skill().is_none())
    }

    pub fn has_judge_check(&self) -> bool {
        self.checks.iter().any(|check| matches!(check.kind, CheckKind::Judge(_)))
    }

    /// What reports call one of its checks.
    pub fn check_name(&self, index: usize) -> String {
        self.checks[index].name.clone().unwrap_or_else(|| format!("check-{}", index + 1))
    }

    /// Whether its commands expect files at places of their own choosing.
    pub fn needs_mounts(&self) -> bool {
        self.workdir.is_some()
            || !self.mounts.is_empty()
            || !self.folders.is_empty()
            || self.keep_servers
            || self
                .command_checks()
                .any(|check| check.assets_at.is_some() || check.results_at.is_some())
    }

    /// The files of its Dockerfile's build. At the top of the project that is the Dockerfile alone, as the checks
    /// and solutions are there too.
    pub(crate) fn build_context(&self) -> Option<Asset> {
        let dockerfile = self.dockerfile()?;
        let folder = dockerfile
            .as_str()
            .rsplit_once('/')
            .and_then(|(folder, _)| ProjectPath::new(folder).ok());
        let mut asset =
            Asset::file(folder.unwrap_or_else(|| dockerfile.clone()), WorkspacePath::root());
        asset.symlinks = Symlinks::Preserve;
        Some(asset)
    }
}
