//! The manifest's keys.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::ProjectPath;
use testbay_base::text::Complaint;
use testbay_base::text::located::Document;

use super::agent::AgentTable;
use super::judge::JudgeTable;
use super::task::TaskTable;
use super::{Price, SharedName, SuiteTable, cells, complaint_in, hints};
use crate::model::{Agent, CustomPreset, Id, JudgeSettings, SetupCachePolicy, Task};

const VERSION: u32 = 1;
/// A repetition's folder name has four digits.
pub const MAX_REPETITIONS: u32 = 9999;

/// The content of `testbay.toml`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The version of this format that the file needs; 1 if it does not say.
    pub version: Option<u32>,
    /// The folder for runs.
    #[serde(default = "default_output_root")]
    pub output_root: ProjectPath,
    /// How many times each agent tries each task: by default once, and three times for a suite's cases.
    pub repetitions: Option<u32>,
    /// A git checkout that must be clean and stay unchanged.
    pub testbed: Option<PathBuf>,
    /// Whether attempts share an agent session.
    #[serde(default)]
    pub session_policy: SessionPolicy,
    /// Whether attempts share set-up caches.
    #[serde(default)]
    pub setup_cache_policy: SetupCachePolicy,
    /// The tasks.
    #[serde(default, rename = "task")]
    tasks: Vec<TaskTable>,
    /// More tasks, from elsewhere: `pack:task`, `pack:*`, a bare id or a path.
    #[serde(default, rename = "tasks")]
    pub references: Vec<String>,
    /// Folders of skills or plugins, whose evals are tasks too.
    #[serde(default, rename = "suite")]
    pub suites: Vec<SuiteTable>,
    /// Keys in suites that testbay does not know, and that only describe a case. Any other unknown key stops its case.
    #[serde(default)]
    pub ignore_keys: Vec<String>,
    /// What grades assertions in prose.
    judge: Option<JudgeTable>,
    /// What plays a case's `user`, with the keys of [judge] but for `votes` and `max_evidence`. By default it is the judge's model.
    user: Option<JudgeTable>,
    /// What makes this project a pack that others can add.
    pub pack: Option<PackInfo>,
    /// The agents.
    #[serde(default, rename = "agent")]
    agents: Vec<AgentTable>,
    /// Presets of the project's own.
    #[serde(default, rename = "preset")]
    pub presets: Vec<CustomPreset>,
    /// What models cost, by name. These add to the built-in prices, or correct them.
    #[serde(default)]
    pub prices: BTreeMap<String, Price>,
    /// The lint's settings.
    #[cfg(feature = "lint")]
    #[serde(default)]
    pub lint: testbay_lint::Settings,
    #[cfg(not(feature = "lint"))]
    #[serde(default, rename = "lint")]
    #[schemars(skip)]
    _lint: serde::de::IgnoredAny,
    /// Restrictions on the session and remote sandboxes.
    #[serde(default)]
    pub sandbox: testbay_sandbox::Settings,
    /// Programs that `check-guard` holds to the scratch-root contract.
    #[serde(default)]
    pub guard: GuardSettings,
}

/// The `[pack]` table.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [pack] table")]
pub struct PackInfo {
    /// What comes before the colon in `pack:task`.
    pub name: Id,
    /// The author's own version, in any form.
    pub version: String,
    /// What the pack is for.
    #[serde(default)]
    pub description: String,
}

/// The `[guard]` table.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "[[guard.probe]] tables")]
pub struct GuardSettings {
    /// The probes.
    #[serde(rename = "probe")]
    pub probes: Vec<Probe>,
}

/// A program with a scratch root of its own. Its commands are run by `sh` in the project root.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[guard.probe]] table")]
pub struct Probe {
    /// What reports call it.
    #[serde(alias = "id")]
    pub name: Option<String>,
    /// Sets the root up, and prints it, or a path in it, as its last line.
    pub command: String,
    /// An environment variable that names the root in place of the usual ones.
    #[serde(rename = "override")]
    pub override_variable: Option<String>,
    /// Finds what `command` made, and prints its path.
    pub lookup: Option<String>,
    /// Paths outside the project that the commands need.
    #[serde(default)]
    pub read: Vec<PathBuf>,
}

/// Whether attempts share an agent session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionPolicy {
    /// Each attempt starts with an empty session folder.
    #[default]
    Fresh,
}

type Tables = (Vec<Task>, Vec<Agent>, [Option<JudgeSettings>; 2]);

impl Manifest {
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }

    /// A newer format need not fit our keys, and must still be recognised as newer.
    pub(super) fn parse(document: &Document) -> Result<Self, Complaint> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }

        let parsed = document.parse::<Self>();
        let version = match &parsed {
            Ok(manifest) => manifest.version,
            Err(_) => document.parse::<Header>().ok().and_then(|header| header.version),
        };
        document.require_version(version, VERSION)?;
        let manifest = parsed.map_err(|complaint| hints::for_layout(complaint, document))?;
        manifest.check(document)?;
        Ok(manifest)
    }

    /// Reads its tables of tasks, agents and the judge into the model.
    pub(super) fn take_tables(&mut self, document: &Document) -> Result<Tables, Complaint> {
        let tasks = self.tasks.drain(..).enumerate().map(|(index, task)| {
            task.read(&format!("task[{index}]"), self.setup_cache_policy, document)
        });
        let tasks = tasks.collect::<Result<_, _>>()?;
        let agents = self.agents.drain(..).enumerate().map(|(index, agent)| {
            agent.read(&self.presets).map_err(complaint_in(&format!("agent[{index}]"), document))
        });
        let agents = agents.collect::<Result<_, _>>()?;
        let model = |table: Option<JudgeTable>, key: &str| {
            table
                .map(|table| table.read(&self.presets).map_err(complaint_in(key, document)))
                .transpose()
        };
        let (judge, user) = (model(self.judge.take(), "judge")?, model(self.user.take(), "user")?);
        if user.as_ref().is_some_and(|user| user.votes.or(user.max_evidence).is_some()) {
            return Err(document
                .complain("user", "`votes` and `max_evidence` are for [judge]; remove them"));
        }
        Ok((tasks, agents, [judge, user]))
    }

    /// The rules that span keys, or that a type cannot carry.
    fn check(&self, document: &Document) -> Result<(), Complaint> {
        if self.output_root == ProjectPath::root() {
            let message = "runs need a folder of their own, such as `.testbay`";
            return Err(document.complain("output_root", message));
        }
        if self.repetitions.is_some_and(|count| !(1..=MAX_REPETITIONS).contains(&count)) {
            let message = format!("must be from 1 to {MAX_REPETITIONS}");
            return Err(document.complain("repetitions", message));
        }
        for (index, custom) in self.presets.iter().enumerate() {
            custom.validate().map_err(complaint_in(&format!("preset[{index}]"), document))?;
        }
        for (index, suite) in self.suites.iter().enumerate() {
            suite.validate().map_err(complaint_in(&format!("suite[{index}]"), document))?;
        }
        unique("preset", self.presets.iter().map(|custom| &custom.id), document)?;
        unique("task", self.tasks.iter().map(|task| &task.id), document)?;
        unique("agent", self.agents.iter().map(|agent| &agent.id), document)?;
        let tasks: Vec<_> = self.tasks.iter().map(|task| &task.id).collect();
        let agents: Vec<_> = self.agents.iter().map(|agent| &agent.id).collect();
        cells(&tasks, &agents).map(drop).map_err(|SharedName { tasks: [first, second], cell }| {
            let message = format!(
                "tasks `{}` and `{}` would both have a cell named `{cell}`; rename one",
                tasks[first], tasks[second]
            );
            document.complain(&format!("task[{second}].id"), message)
        })
    }
}

fn unique<'a>(
    table: &str,
    ids: impl Iterator<Item = &'a Id>,
    document: &Document,
) -> Result<(), Complaint> {
    let mut seen = HashSet::new();
    match ids.enumerate().find(|(_, id)| !seen.insert(*id)) {
        None => Ok(()),
        Some((index, id)) => Err(document.complain(
            &format!("{table}[{index}].id"),
            format!("an earlier {table} is also named `{id}`; rename one"),
        )),
    }
}

fn default_output_root() -> ProjectPath {
    ProjectPath::new(".testbay").expect("a valid path")
}
