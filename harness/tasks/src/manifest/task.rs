//! The keys of a `[[task]]`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_base::text::Complaint;
use testbay_base::text::located::Document;
use testbay_sandbox::image::Reference;

use super::check::CheckTable;
use super::suite::validate_stand_ins;
use super::{MAX_REPETITIONS, WHOLE_REPOSITORY, complaint_in};
use crate::model::patterns::PatternsForm;
use crate::model::values::{
    KeyError, ReachForm, command_fault, duration, root_fault, size, variables_fault,
};
use crate::model::{
    Asset, ClaudeOptions, CommandMock, Fallback, Id, Image, Mount, Patterns, Prompt, Reach,
    SandboxPath, Setup, SetupCachePolicy, Task,
};

/// Something for an agent to do.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[task]] table")]
#[schemars(rename = "Task")]
pub(super) struct TaskTable {
    /// The task's name.
    pub id: Id,
    /// One line for `list`.
    title: Option<String>,
    /// What sort of task it is, such as `bugfix`.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// How hard it is, in the author's words.
    difficulty: Option<String>,
    /// The programming languages involved.
    #[serde(default)]
    languages: Vec<String>,
    /// Any other labels.
    #[serde(default)]
    tags: Vec<String>,
    /// The file with the instructions. It reaches the workspace only if an asset also names it.
    prompt: Option<ProjectPath>,
    /// The instructions themselves, in place of `prompt`.
    prompt_text: Option<String>,
    /// What the user says next, one message for each further turn of the same conversation.
    #[serde(default)]
    follow_ups: Vec<String>,
    /// A description of a good result. Only the judge sees it.
    expected_output: Option<String>,
    /// Skill folders to install for every agent that attempts it. `--ablate` takes them away.
    #[serde(default)]
    skills: Vec<ProjectPath>,
    /// Plugin folders to install in the same way.
    #[serde(default)]
    plugins: Vec<ProjectPath>,
    /// What the workspace starts with.
    #[serde(default)]
    assets: Vec<Asset>,
    /// A folder whose content the workspace starts with too, or `"repository"` for the project as it is committed, less this task's skills and answers.
    fixture: Option<ProjectPath>,
    /// What `setup` and the agent may reach too. `"none"` says that coping without the network is part of the test.
    #[schemars(with = "Option<ReachForm>")]
    network: Option<Reach>,
    /// Stand-ins for programs.
    #[serde(default)]
    commands: Vec<CommandMock>,
    /// A folder of stand-ins for MCP servers.
    mocks: Option<ProjectPath>,
    /// Whether its plugins' MCP servers that have no mock are started, in the sandbox.
    #[serde(default)]
    real_servers: bool,
    /// What a simulated user knows and wants. That user answers after the `follow_ups`.
    user: Option<String>,
    /// The most replies that this user gives; 10 by default.
    user_turns: Option<u32>,
    /// A known good answer, laid over the workspace.
    #[serde(default)]
    solution: Vec<Asset>,
    /// A command that applies the solution, which is then at `$TESTBAY_SOLUTION` and not laid over.
    solve: Option<String>,
    /// What `solve` may reach.
    #[serde(default)]
    #[schemars(with = "ReachForm")]
    solve_network: Reach,
    /// The tests, which the agent never sees.
    #[serde(default, rename = "check")]
    checks: Vec<CheckTable>,
    /// What runs before the agent: a command, or a table.
    #[serde(default, deserialize_with = "setup")]
    #[schemars(with = "Option<SetupForm>")]
    setup: Option<Setup>,
    /// Whether the workspace is a fresh repository of one commit.
    #[serde(default)]
    git: bool,
    /// How long an agent may take, unless it has a limit of its own.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// The test-runner hooks that the agent may change: patterns, or `true` for all.
    #[serde(default)]
    #[schemars(with = "PatternsForm")]
    allow_hooks: Patterns,
    /// The root file system of its commands: a registry's image, or a local OCI layout as `oci:PATH`.
    image: Option<String>,
    /// A Dockerfile to build that image from. Its folder is the build's context.
    dockerfile: Option<ProjectPath>,
    /// What stands in for the image, on the machine's own tools, where it cannot be pulled or built.
    fallback: Option<Fallback>,
    /// Whether what the agent leaves running lives on until the checks, which share its loopback, have ended.
    #[serde(default)]
    keep_servers: bool,
    /// How much memory each of its commands may use, unless the agent has a limit of its own.
    #[serde(default, deserialize_with = "size")]
    #[schemars(with = "Option<String>")]
    memory: Option<u64>,
    /// Writable folders outside the workspace. They are empty before `setup`, and checks get what the agent left there.
    #[serde(default)]
    folders: Vec<SandboxPath>,
    /// Where the workspace appears in the sandbox.
    workdir: Option<SandboxPath>,
    /// Environment variables for every command of the task. In `PATH`, `$PATH` is the usual value.
    #[serde(default)]
    variables: BTreeMap<String, String>,
    /// Read-only files outside the workspace.
    #[serde(default, rename = "mount")]
    mounts: Vec<Mount>,
    /// Notes on what the machine must have for this task. With any, the task runs only if its solution passes on this machine, or with `run --needs-met`; otherwise its trials are `unsupported` errors.
    #[serde(default)]
    needs: Vec<String>,
    /// Files that describe its environment, such as a Dockerfile. They are shown, never run.
    #[serde(default)]
    recipes: Vec<ProjectPath>,
    /// How often it is tried, in place of the manifest's `repetitions`.
    repetitions: Option<u32>,
    /// In place of the manifest's `setup_cache_policy`.
    setup_cache_policy: Option<SetupCachePolicy>,
    /// Whether an agent that has the skill under test is told to use it.
    #[serde(default)]
    invoke: bool,
    /// Skill folders that every agent gets, and that `--ablate` leaves in place.
    #[serde(default)]
    supporting_skills: Vec<ProjectPath>,
    /// Whether each agent is also run without skills, as with `--ablate`.
    #[serde(default)]
    ablate: bool,
    /// Whether it is a trigger query, which has only `skill` checks. The agent is stopped once it has used the skill.
    #[serde(default)]
    trigger: bool,
    /// Skill folders of which only `SKILL.md` is installed, so that the agent has to choose.
    #[serde(default)]
    siblings: Vec<ProjectPath>,
    /// A conversation of Claude Code's to continue.
    history: Option<ProjectPath>,
    /// How Claude Code is started.
    claude: Option<ClaudeOptions>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the two forms to the schema")]
pub(super) enum SetupForm {
    Command(String),
    Table(Setup),
}

/// By hand, because an untagged enum would lose the complaint about a key inside the table.
pub(super) fn setup<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Setup>, D::Error> {
    struct Either;

    impl<'de> de::Visitor<'de> for Either {
        type Value = Setup;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a command, or a table such as { command = \"npm ci\", network = \"all\" }")
        }

        fn visit_str<E: de::Error>(self, command: &str) -> Result<Setup, E> {
            Ok(Setup { command: command.to_owned(), ..Setup::default() })
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Setup, A::Error> {
            Setup::deserialize(de::value::MapAccessDeserializer::new(map))
        }
    }

    input.deserialize_any(Either).map(Some)
}

impl TaskTable {
    fn validate(&self) -> Result<(), KeyError> {
        let (refuse, require) = (KeyError::refuse, KeyError::require);
        refuse("solve", self.solve.as_deref().and_then(command_fault))?;
        refuse("workdir", root_fault(self.workdir.as_ref()))?;
        refuse("variables", variables_fault(&self.variables).as_deref())?;
        refuse("folders", self.folders.iter().find_map(|folder| root_fault(Some(folder))))?;
        refuse("image", self.image.as_deref().and_then(|image| Reference::parse(image).err()))?;
        let (has_image, has_dockerfile) = (self.image.is_some(), self.dockerfile.is_some());
        require(
            "dockerfile",
            !(has_image && has_dockerfile),
            "give `image` or `dockerfile`, not both",
        )?;
        if let Some(fallback) = &self.fallback {
            require(
                "fallback",
                has_image || has_dockerfile,
                "it goes with `image` or `dockerfile`",
            )?;
            refuse("fallback.workdir", root_fault(fallback.workdir.as_ref()))?;
            refuse("fallback.variables", variables_fault(&fallback.variables).as_deref())?;
        }
        let has_one_turn = self.follow_ups.is_empty() && self.user.is_none();
        let message = "it cannot go with `follow_ups` or `user`; remove one";
        require("keep_servers", !self.keep_servers || has_one_turn, message)?;
        validate_stand_ins(&self.commands, self.user.as_deref(), self.user_turns)?;
        self.setup.iter().try_for_each(Setup::validate)?;
        let has_two_prompts = self.prompt.is_some() && self.prompt_text.is_some();
        require("prompt_text", !has_two_prompts, "give `prompt` or `prompt_text`, not both")?;
        let has_text = |text: &String| !text.trim().is_empty();
        require("prompt_text", self.prompt_text.iter().all(has_text), "it is empty")?;
        require("follow_ups", self.follow_ups.iter().all(has_text), "one of them is empty")?;
        refuse("claude", self.claude.as_ref().and_then(ClaudeOptions::fault))?;
        let is_in_range =
            self.repetitions.is_none_or(|count| (1..=MAX_REPETITIONS).contains(&count));
        require("repetitions", is_in_range, &format!("must be from 1 to {MAX_REPETITIONS}"))
    }

    pub fn read(
        self,
        key: &str,
        default_policy: SetupCachePolicy,
        document: &Document,
    ) -> Result<Task, Complaint> {
        self.validate().map_err(complaint_in(key, document))?;
        let mut checks = Vec::new();
        for (index, table) in self.checks.into_iter().enumerate() {
            let key = format!("{key}.check[{index}]");
            checks.push(table.read().map_err(complaint_in(&key, document))?);
        }
        let mut task = Task {
            network: self.network,
            commands: self.commands,
            mocks: self.mocks,
            real_servers: self.real_servers,
            user: self.user,
            user_turns: self.user_turns,
            written_id: None,
            notes: Vec::new(),
            prompt: self.prompt.map(Prompt::File).or(self.prompt_text.map(Prompt::Text)),
            image: self.image.map(Image::Named).or(self.dockerfile.map(Image::Dockerfile)),
            checks,
            setup_cache_policy: self.setup_cache_policy.unwrap_or(default_policy),
            is_trigger: self.trigger,
            id: self.id,
            title: self.title,
            kind: self.kind,
            difficulty: self.difficulty,
            languages: self.languages,
            tags: self.tags,
            follow_ups: self.follow_ups,
            history: self.history,
            assets: self.assets,
            skills: self.skills,
            siblings: self.siblings,
            plugins: self.plugins,
            claude: self.claude,
            setup: self.setup,
            git: self.git,
            fallback: self.fallback,
            keep_servers: self.keep_servers,
            timeout: self.timeout,
            memory: self.memory,
            folders: self.folders,
            workdir: self.workdir,
            variables: self.variables,
            mounts: self.mounts,
            needs: self.needs,
            recipes: self.recipes,
            expected_output: self.expected_output,
            allow_hooks: self.allow_hooks,
            solution: self.solution,
            solve: self.solve,
            solve_network: self.solve_network,
            repetitions: self.repetitions,
            ablate: self.ablate,
            invoke: self.invoke,
            supporting_skills: self.supporting_skills,
        };
        if task.is_trigger && !task.has_only_skill_checks() {
            let message = "a trigger query has only `skill` checks";
            return Err(document.complain(&format!("{key}.trigger"), message));
        }
        self.fixture.into_iter().for_each(|fixture| add_fixture(fixture, &mut task));
        Ok(task)
    }
}

fn add_fixture(fixture: ProjectPath, task: &mut Task) {
    if fixture.as_str() != WHOLE_REPOSITORY {
        return task.assets.push(Asset::file(fixture, WorkspacePath::root()));
    }
    let answers = task.hidden_assets().filter_map(Asset::source);
    let asset =
        Asset::repository(answers.chain(&task.skills).chain(&task.plugins).chain(&task.mocks));
    task.assets.push(asset);
    task.git = true;
}
