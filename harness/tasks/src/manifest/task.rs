//! The keys of a `[[task]]`.

use std::collections::BTreeMap;
use std::time::Duration;

use ignore::gitignore::Gitignore;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_base::text::Complaint;
use testbay_base::text::located::Document;
use testbay_sandbox::image::Reference;

use super::asset::patterns;
use super::values::{
    KeyError, ReachForm, command_fault, duration, root_fault, size, variable_fault, variables_fault,
};
use super::{Asset, CaseSettings, Check, Id, Reach, SandboxPath, Symlinks};

/// Something for an agent to do.
///
/// It serializes to the keys that decide a verdict. Its files are in the lock.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[task]] table")]
pub struct Task {
    /// The task's name.
    pub id: Id,
    /// One line for `list`.
    #[serde(skip_serializing)]
    pub title: Option<String>,
    /// What sort of task it is, such as `bugfix`.
    #[serde(rename = "type", skip_serializing)]
    pub kind: Option<String>,
    /// How hard it is, in the author's words.
    #[serde(skip_serializing)]
    pub difficulty: Option<String>,
    /// The programming languages involved.
    #[serde(default, skip_serializing)]
    pub languages: Vec<String>,
    /// Any other labels.
    #[serde(default, skip_serializing)]
    pub tags: Vec<String>,
    /// The file with the instructions. It reaches the workspace only if an asset also names it.
    #[serde(skip_serializing)]
    pub prompt: Option<ProjectPath>,
    /// The instructions themselves, in place of `prompt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_text: Option<String>,
    /// What the user says next, one message for each further turn of the same conversation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follow_ups: Vec<String>,
    /// A description of a good result. Only the judge sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_output: Option<String>,
    /// Skill folders to install for every agent that attempts it. `--ablate` takes them away.
    #[serde(default, skip_serializing)]
    pub skills: Vec<ProjectPath>,
    /// Plugin folders to install in the same way.
    #[serde(default, skip_serializing)]
    pub plugins: Vec<ProjectPath>,
    /// What the workspace starts with.
    #[serde(default, skip_serializing)]
    pub assets: Vec<Asset>,
    /// A known good answer, laid over the workspace.
    #[serde(default, skip_serializing)]
    pub solution: Vec<Asset>,
    /// A command that applies the solution, which is then at `$TESTBAY_SOLUTION` and not laid over.
    pub solve: Option<String>,
    /// What `solve` may reach.
    #[serde(default, skip_serializing_if = "Reach::is_none")]
    #[schemars(with = "ReachForm")]
    pub solve_network: Reach,
    /// The tests, which the agent never sees.
    #[serde(default, rename = "check")]
    pub checks: Vec<Check>,
    /// What runs before the agent: a command, or a table.
    #[serde(default, deserialize_with = "setup")]
    #[schemars(with = "Option<SetupForm>")]
    pub setup: Option<Setup>,
    /// Whether the workspace is a fresh repository of one commit.
    #[serde(default)]
    pub git: bool,
    /// How long an agent may take, unless it has a limit of its own.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// The test-runner hooks that the agent may change: patterns, or `true` for all.
    #[serde(default)]
    #[schemars(with = "PatternsForm")]
    pub allow_hooks: Patterns,
    /// The root file system of its commands: a registry's image, or a local OCI layout as `oci:PATH`.
    pub image: Option<String>,
    /// A Dockerfile to build that image from. Its folder is the build's context.
    #[serde(serialize_with = "file_name")]
    pub dockerfile: Option<ProjectPath>,
    /// What stands in for the image, on the machine's own tools, where it cannot be pulled or built.
    pub fallback: Option<Fallback>,
    /// Whether what the agent leaves running lives on until the checks, which share its loopback, have ended.
    #[serde(default)]
    pub keep_servers: bool,
    /// How much memory each of its commands may use, unless the agent has a limit of its own.
    #[serde(default, deserialize_with = "size")]
    #[schemars(with = "Option<String>")]
    pub memory: Option<u64>,
    /// Writable folders outside the workspace. They are empty before `setup`, and checks get what the agent left there.
    #[serde(default)]
    pub folders: Vec<SandboxPath>,
    /// Where the workspace appears in the sandbox.
    pub workdir: Option<SandboxPath>,
    /// Environment variables for every command of the task. In `PATH`, `$PATH` is the usual value.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// Read-only files outside the workspace.
    #[serde(default, rename = "mount")]
    pub mounts: Vec<Mount>,
    /// Notes on what the machine must have for this task. With any, the task runs only if its solution passes on this machine, or with `run --needs-met`; otherwise its trials are `unsupported` errors.
    #[serde(default)]
    pub needs: Vec<String>,
    /// Files that describe its environment, such as a Dockerfile. They are shown, never run.
    #[serde(default, skip_serializing)]
    pub recipes: Vec<ProjectPath>,
    /// Set for a case of a suite.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub case: Option<CaseSettings>,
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

/// The rest of the path does not change the task, and the file's content is in the lock.
fn file_name<S: serde::Serializer>(
    path: &Option<ProjectPath>,
    output: S,
) -> Result<S::Ok, S::Error> {
    path.as_ref().and_then(|path| path.as_str().rsplit('/').next()).serialize(output)
}

/// Patterns for workspace paths, in `.gitignore` syntax.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "PatternsForm", into = "Vec<String>")]
pub struct Patterns {
    written: Vec<String>,
    matcher: Option<Gitignore>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write true, or a list of patterns such as [\"conftest.py\"]")]
pub(super) enum PatternsForm {
    All(bool),
    Some(Vec<String>),
}

impl Patterns {
    /// Whether a file, or a folder above it, matches.
    pub fn cover(&self, path: &std::path::Path) -> bool {
        let matches =
            |matcher: &Gitignore| matcher.matched_path_or_any_parents(path, false).is_ignore();
        self.matcher.as_ref().is_some_and(matches)
    }
}

impl TryFrom<PatternsForm> for Patterns {
    type Error = String;

    fn try_from(form: PatternsForm) -> Result<Self, String> {
        let written = match form {
            PatternsForm::All(all) => all.then(|| "*".to_owned()).into_iter().collect(),
            PatternsForm::Some(written) => written,
        };
        Ok(Self { matcher: Some(patterns(&written).map_err(|e| e.to_string())?), written })
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.written
    }
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the two forms to the schema")]
enum SetupForm {
    Command(String),
    Table(Setup),
}

/// By hand, because an untagged enum would lose the complaint about a key inside the table.
fn setup<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Setup>, D::Error> {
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

impl Task {
    /// A task with no other key.
    pub fn named(id: &Id) -> Self {
        serde_json::from_value(serde_json::json!({ "id": id })).expect("only the id is required")
    }

    /// Whether it is a case that asks only whether a skill is used.
    pub fn is_trigger(&self) -> bool {
        self.case.is_some() && self.has_only_skill_checks()
    }

    pub fn has_only_skill_checks(&self) -> bool {
        !self.checks.is_empty() && self.checks.iter().all(|check| check.skill.is_some())
    }

    pub fn has_judge_check(&self) -> bool {
        self.checks.iter().any(|check| !check.judge.is_empty())
    }

    /// What reports call one of its checks.
    pub fn check_name(&self, index: usize) -> String {
        self.checks[index].name.clone().unwrap_or_else(|| format!("check-{}", index + 1))
    }

    /// Whether its commands expect files at places of their own choosing.
    pub fn needs_mounts(&self) -> bool {
        let moves = |check: &Check| check.assets_at.is_some() || check.results_at.is_some();
        self.workdir.is_some()
            || !self.mounts.is_empty()
            || !self.folders.is_empty()
            || self.keep_servers
            || self.checks.iter().any(moves)
    }

    pub fn has_image(&self) -> bool {
        self.image.is_some() || self.dockerfile.is_some()
    }

    /// The files of its Dockerfile's build. At the top of the project that is the Dockerfile alone, as the checks
    /// and solutions are there too.
    pub(crate) fn build_context(&self) -> Option<Asset> {
        let dockerfile = self.dockerfile.as_ref()?;
        let folder = dockerfile
            .as_str()
            .rsplit_once('/')
            .and_then(|(folder, _)| ProjectPath::new(folder).ok());
        let mut asset =
            Asset::file(folder.unwrap_or_else(|| dockerfile.clone()), WorkspacePath::root());
        asset.symlinks = Symlinks::Preserve;
        Some(asset)
    }

    pub(super) fn check(&self, key: &str, document: &Document) -> Result<(), Complaint> {
        let refuse = |inner: &str, fault: Option<&str>| {
            fault.map_or(Ok(()), |fault| Err(document.complain(&format!("{key}.{inner}"), fault)))
        };
        refuse("solve", self.solve.as_deref().and_then(command_fault))?;
        refuse("workdir", root_fault(self.workdir.as_ref()))?;
        refuse("variables", variables_fault(&self.variables).as_deref())?;
        refuse("folders", self.folders.iter().find_map(|folder| root_fault(Some(folder))))?;
        refuse("image", self.image.as_deref().and_then(|image| Reference::parse(image).err()))?;
        refuse(
            "dockerfile",
            (self.image.is_some() && self.dockerfile.is_some())
                .then_some("give `image` or `dockerfile`, not both"),
        )?;
        if let Some(fallback) = &self.fallback {
            refuse(
                "fallback",
                (!self.has_image()).then_some("it goes with `image` or `dockerfile`"),
            )?;
            refuse("fallback.workdir", root_fault(fallback.workdir.as_ref()))?;
            refuse("fallback.variables", variables_fault(&fallback.variables).as_deref())?;
        }
        refuse(
            "keep_servers",
            (self.keep_servers && !self.follow_ups.is_empty())
                .then_some("it cannot go with `follow_ups`; remove one"),
        )?;
        if let Some(setup) = &self.setup {
            refuse("setup", command_fault(&setup.command))?;
            refuse("setup.env", setup.env.iter().find_map(|name| variable_fault(name)).as_deref())?;
        }
        let has_two_prompts = self.prompt.is_some() && self.prompt_text.is_some();
        refuse(
            "prompt_text",
            has_two_prompts.then_some("give `prompt` or `prompt_text`, not both"),
        )?;
        let is_blank = |text: &String| text.trim().is_empty();
        refuse("prompt_text", self.prompt_text.iter().any(is_blank).then_some("it is empty"))?;
        refuse(
            "follow_ups",
            self.follow_ups.iter().any(is_blank).then_some("one of them is empty"),
        )?;
        for (index, check) in self.checks.iter().enumerate() {
            if let Err(KeyError { key: inner, message }) = check.validate() {
                refuse(&format!("check[{index}].{inner}"), Some(&message))?;
            }
        }
        Ok(())
    }
}
