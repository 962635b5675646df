//! `result.json`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use testbay_base::fs::StoredError;
use testbay_base::fs::stored::{self, Stored};
use testbay_base::tree::Checksum;
use testbay_tasks::model::Id;
use testbay_tasks::workspace::Identity;

use crate::journal::{Cause, Usage};

pub const PROMPT: &str = "prompt.md";
/// The final reply. It is absent where that is simply all of `logs/agent.stdout`.
pub const ANSWER: &str = "answer.txt";
pub const PATCH: &str = "changes.patch";
pub const CHECKPOINT: &str = "ungraded.json";
pub const RESULT: &str = "result.json";

/// How an attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    /// A check did not pass, which counts against the agent.
    Failed,
    /// Something other than the agent prevented a verdict. It is never scored.
    Error,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Error => "error",
        })
    }
}

/// The verdict on one attempt, and what it rests on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptResult {
    pub version: u32,
    pub identity: Identity,
    pub task: String,
    /// The agent, unless the attempt was prepared without one.
    pub agent: Option<Id>,
    pub status: Status,
    /// The checks' weighted mean, from 0 to 1. An error has none.
    pub score: Option<f64>,
    /// Why it did not pass, in words.
    pub reason: Option<String>,
    pub error: Option<Fault>,
    /// What the agent did, if testbay ran it.
    pub agent_run: Option<AgentRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge_run: Option<JudgeRun>,
    #[serde(default)]
    pub checks: Vec<CheckResult>,
    /// The test-runner hooks that were put back before grading.
    #[serde(default)]
    pub restored_hooks: Vec<String>,
    /// How many files the agent added, changed or removed.
    #[serde(default)]
    pub changed_files: usize,
    pub sandbox: SandboxUsed,
    /// Covers the task's files and settings.
    pub task_checksum: Checksum,
    /// Covers all that could have changed its verdict, for `--reuse`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Checksum>,
    /// What its agent's work rests on, for reusing that under other checks. Work that a person changed has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// The attempt of an earlier run that its work was taken from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<Identity>,
    /// When it was written: RFC 3339, in UTC.
    pub finished_at: String,
}

/// The origin of an agent's work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// Covers all that could have changed what the agent did, which leaves out the checks and the judge.
    pub inputs: Checksum,
    /// When the agent finished: RFC 3339, in UTC.
    pub finished_at: String,
}

impl Stored for AttemptResult {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 256 << 20;
    const REMEDY: &'static str =
        "run `testbay grade` on that attempt, or remove the file and resume the run";

    fn version(&self) -> u32 {
        self.version
    }
}

impl AttemptResult {
    /// What its agent, its judge and its simulations cost in US dollars, as far as that is known.
    pub fn cost_usd(&self) -> Option<f64> {
        let agent = self.agent_run.as_ref().and_then(|run| run.usage.cost_usd);
        let others = self.other_models().filter_map(|run| run.usage.cost_usd);
        agent.into_iter().chain(others).reduce(|a, b| a + b)
    }

    /// Whether it lacks a verdict that it should have had.
    pub fn is_error(&self) -> bool {
        self.error.as_ref().is_some_and(|fault| fault.cause != Cause::Ungraded)
    }

    /// The quota that kept its agent or its judge from finishing.
    pub fn exhausted_quota(&self) -> Option<&ExhaustedQuota> {
        let of_agent = self.agent_run.as_ref().and_then(|run| run.quota.as_ref());
        of_agent.or(self.other_models().find_map(|run| run.quota.as_ref()))
    }

    /// The work of every model but the agent's.
    pub fn other_models(&self) -> impl Iterator<Item = &JudgeRun> {
        self.judge_run.iter().chain(self.agent_run.iter().flat_map(AgentRun::simulations))
    }

    /// The result in an attempt's folder, if it has one yet.
    pub fn open(attempt: impl AsRef<Path>) -> Result<Option<Self>, StoredError> {
        stored::read(&attempt.as_ref().join(RESULT))
    }
}

/// What kept an attempt from a verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    /// What happened, and what to do.
    pub message: String,
}

/// The sandbox that an attempt ran in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxUsed {
    /// The back end; `none` after `--no-sandbox`.
    pub backend: String,
    /// What it did not enforce.
    #[serde(default)]
    pub gaps: Vec<String>,
    /// Covers the layers and settings of the image that the commands ran on, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Checksum>,
}

impl SandboxUsed {
    /// Stored among the gaps after `--needs-met`, although it says nothing about the sandbox.
    pub const VOUCHED_NEEDS: &str = "a task's `needs` were vouched for, and not tested";
}

/// What an agent did in one attempt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRun {
    /// Whether it was a replay, `nop` or `oracle`, and so says nothing about a model.
    pub scripted: bool,
    /// Its exit status, if it ended by itself.
    pub exit_code: Option<u8>,
    /// What went wrong at its end, such as `ran out of time`.
    pub problem: Option<String>,
    /// Wall-clock time.
    pub seconds: f64,
    /// Tokens, cost and turns, where they are known.
    pub usage: Usage,
    #[serde(flatten)]
    pub answered: Answered,
    /// How many tool calls its stream shows, if it has one.
    pub tool_calls: Option<u64>,
    pub skills: Vec<SkillUse>,
    /// Whether testbay ended it, because the skill under test had been used and nothing else was asked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped_early: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<ExhaustedQuota>,
    /// How often it called a stand-in, if its task has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mock_calls: Option<MockCalls>,
    /// The call by which it broke a mock's conditions. The attempt then fails without being checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aborted: Option<String>,
    /// What the model that played the user used. None of it is in the figures above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated_user: Option<Box<JudgeRun>>,
    /// The same for the model that played programs and servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated_tools: Option<Box<JudgeRun>>,
}

impl AgentRun {
    pub fn simulations(&self) -> impl Iterator<Item = &JudgeRun> {
        self.simulated_user.iter().chain(&self.simulated_tools).map(|run| &**run)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MockCalls {
    pub total: u64,
    /// Those that the case had no answer for.
    pub unmatched: u64,
}

/// A quota of a model service that has been used up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExhaustedQuota {
    /// When it resets, if the service said: RFC 3339, in UTC.
    pub resets_at: Option<String>,
}

/// What the judge, or a model that played a part, did for one attempt. None of it is in the agent's figures.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JudgeRun {
    /// The judge whose verdicts the result has. Without this, it is the one in the run's plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<JudgeEntry>,
    /// How often it was asked, counting votes and retries.
    pub calls: u32,
    /// Wall-clock time.
    pub seconds: f64,
    /// Tokens and cost, where they are known.
    pub usage: Usage,
    #[serde(flatten)]
    pub answered: Answered,
    /// Whether its service refused it for a reason that will last, such as a wrong key or model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// The evidence that it could not be shown, such as `the file big.txt`.
    pub evidence_cut: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<ExhaustedQuota>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JudgeEntry {
    /// `command`, `openai`, `anthropic`, or a preset's name.
    pub name: String,
    pub model: Option<String>,
    pub checksum: Checksum,
    /// Covers its command, and the project's files that it reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Checksum>,
}

impl JudgeEntry {
    /// Whether their verdicts can be compared. Judges that differ only in a time limit or a key are alike.
    pub fn is_like(&self, other: &Self) -> bool {
        let has_same_program = match self.program.zip(other.program) {
            Some((own, other)) => own == other,
            None => self.name != "command" || self.checksum == other.checksum,
        };
        self.name == other.name && self.model == other.model && has_same_program
    }
}

/// What an agent's stream shows of one skill.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SkillUse {
    pub name: String,
    /// Whether the agent listed it as loaded; `None` if it lists none.
    pub loaded: Option<bool>,
    /// Whether its text reached the model, or the agent ran one of its scripts.
    pub used: bool,
    /// Whether the agent called it, but the call failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub call_failed: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckResult {
    pub name: String,
    pub passed: bool,
    /// 1 or 0, or its reward.
    pub score: f64,
    /// Its share of the attempt's score.
    pub weight: f64,
    /// Its command's exit status, if that ended by itself.
    pub exit_code: Option<u8>,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// Wall-clock time.
    pub seconds: f64,
    pub tests: Vec<TestCase>,
    /// The end of its output, if it did not pass. More is in `logs/`.
    pub output: Option<String>,
    /// Its command's log, in `logs/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// Whether it is only shown, and left out of the verdict and the score. That is so for a check
    /// that needs the skill, when arms with and without the skill are compared.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unscored: bool,
    /// Whether it could not be decided from the evidence. It is then unscored too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unseen: bool,
    /// For one that is unseen, whether it would be unscored anyway.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_skill: bool,
    /// The judge's reason for its verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// How the judge voted. Every judged assertion has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub votes: Option<Votes>,
    /// For a skill check, whether the skill fired. It is absent if the agent did not get far enough to tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<TriggerOutcome>,
    #[serde(skip)]
    pub tests_seen: TestsSeen,
}

/// The weighted mean of the checks' scores.
pub fn score(checks: &[CheckResult]) -> f64 {
    let scored = || checks.iter().filter(|check| !check.unscored);
    let weight: f64 = scored().map(|check| check.weight).sum();
    let earned: f64 = scored().map(|check| check.weight * check.score).sum();
    if weight > 0.0 { earned / weight } else { 0.0 }
}

/// What the output of a plain command showed of a test runner.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TestsSeen {
    pub has_totals: bool,
    pub ran: i64,
    /// How many runners printed their totals.
    pub runners: usize,
    /// Test programs that began, and printed no totals.
    pub unfinished: i64,
    /// The names of the files that are listed in place of their tests.
    pub whole_files: Vec<String>,
}

/// The judge's votes on one assertion.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Votes {
    pub passed: u32,
    pub failed: u32,
    /// How often it could not tell.
    pub unseen: u32,
}

/// Whether an installed skill was used, and whether it should have been.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TriggerOutcome {
    /// The skill's folder name.
    pub skill: String,
    pub should_fire: bool,
    pub fired: bool,
}

/// One test in a check's report.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCase {
    /// Its name, after its class and `::` if it has one.
    pub name: String,
    pub outcome: TestOutcome,
}

/// What became of one test, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestOutcome {
    Passed,
    /// It did not run.
    Skipped,
    Failed,
}

/// The models that answered an agent or a judge.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answered {
    /// As the replies name them, in the order that they first answered.
    pub models: Vec<String>,
    /// For each name that was asked for, the model that answered first.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub asked_for: BTreeMap<String, String>,
    /// The models that have no price, and were counted at the highest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpriced: Vec<String>,
}

impl Answered {
    /// A service or an agent chooses these names, so their number is bounded.
    const MAX_NAMES: usize = 32;

    pub fn add_name(names: &mut Vec<String>, name: &str) {
        if names.len() < Self::MAX_NAMES && !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }

    pub fn add(&mut self, asked: &str, answered: &str) {
        Self::add_name(&mut self.models, answered);
        if self.asked_for.len() < Self::MAX_NAMES {
            self.asked_for.entry(asked.to_owned()).or_insert_with(|| answered.to_owned());
        }
    }

    /// Adds what `later` has. Where both asked for one name, this one's answer stands.
    pub fn extend(&mut self, later: &Self) {
        later.models.iter().for_each(|model| Self::add_name(&mut self.models, model));
        later.asked_for.iter().for_each(|(asked, answered)| self.add(asked, answered));
        later.unpriced.iter().for_each(|model| Self::add_name(&mut self.unpriced, model));
    }

    /// Whether one name led to another model here than in `other`.
    pub fn contradicts(&self, other: &Self) -> bool {
        let differs =
            |(asked, answered)| other.asked_for.get(asked).is_some_and(|own| own != answered);
        self.asked_for.iter().any(differs)
    }
}
