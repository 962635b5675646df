//! What can happen in an attempt.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One thing that happened. Every field has a default, so a record from an older release loads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A phase began: `setup`, `agent` or `grade`.
    PhaseStarted {
        #[serde(default)]
        phase: String,
    },
    /// A phase ended. `problem` says what went wrong in it, if anything did.
    PhaseFinished {
        #[serde(default)]
        phase: String,
        problem: Option<String>,
    },
    /// The agent introduced itself, with the skills that it loaded if it tells.
    Session {
        model: Option<String>,
        agent_version: Option<String>,
        skills: Option<Vec<String>>,
        #[serde(default)]
        scripted: bool,
    },
    /// The agent said something.
    Message {
        #[serde(default)]
        text: String,
    },
    /// The agent's reasoning.
    Thinking {
        #[serde(default)]
        text: String,
    },
    /// The agent called a tool.
    ToolStarted {
        #[serde(default)]
        id: String,
        #[serde(default)]
        name: String,
        #[serde(default)]
        input: Value,
    },
    /// The call with this id returned.
    ToolFinished {
        #[serde(default)]
        id: String,
        #[serde(default)]
        output: String,
        #[serde(default)]
        is_error: bool,
    },
    /// A background job changed state.
    Job {
        #[serde(default)]
        id: String,
        #[serde(default)]
        state: String,
        #[serde(default)]
        description: String,
    },
    /// A sub-agent changed state.
    SubAgent {
        #[serde(default)]
        id: String,
        #[serde(default)]
        state: String,
        #[serde(default)]
        description: String,
    },
    /// A sub-agent was started whose tool calls the agent does not report.
    HiddenCalls,
    /// An edit was completed.
    Edit {
        #[serde(default)]
        path: String,
    },
    /// The agent's plan, as it now stands.
    Plan {
        #[serde(default)]
        steps: Vec<Step>,
    },
    /// What the agent has used so far, in all.
    Usage(Usage),
    /// The agent's model service failed. Unless the agent then goes on, the attempt is an error.
    ServiceFailure {
        #[serde(default)]
        cause: Cause,
        #[serde(default)]
        message: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resets_at: Option<String>,
    },
    /// A connection was refused by the allow-list.
    NetworkRefused {
        #[serde(default)]
        host: String,
        #[serde(default)]
        port: u16,
    },
    /// A stand-in for a program or an MCP tool was called.
    MockCall(MockCall),
    /// A test-runner hook was put back as it was.
    HookRestored {
        #[serde(default)]
        path: String,
    },
    /// The attempt's result was written.
    Verdict {
        #[serde(default)]
        status: String,
        score: Option<f64>,
    },
    /// The journal is full, so the agent's further events are not stored.
    Truncated,
    /// A line of the agent's stream was too long to read, so its events are missing.
    LineSkipped,
    /// Part of a message that is still being written. Never stored.
    TextDelta {
        #[serde(default)]
        text: String,
    },
    /// An edit that is not complete yet. Never stored.
    Preview {
        #[serde(default)]
        path: String,
        #[serde(default)]
        text: String,
    },
    /// A command's live output. Never stored.
    Output {
        #[serde(default)]
        text: String,
    },
    /// The user said something more, which begins another turn.
    FollowUp {
        #[serde(default)]
        text: String,
    },
    /// The agent met a limit of its own. Unless it then goes on, its work so far is graded.
    LimitReached {
        #[serde(default)]
        limit: Limit,
        #[serde(default)]
        message: String,
    },
    /// An event that this release does not know.
    #[serde(other)]
    Unknown,
}

impl Event {
    /// Whether it is only for a live display.
    pub(crate) fn is_display_only(&self) -> bool {
        matches!(self, Self::TextDelta { .. } | Self::Preview { .. } | Self::Output { .. })
    }

    /// Whether an agent may report it. Only testbay writes the others, so an agent cannot forge them.
    pub fn is_from_agent(&self) -> bool {
        !matches!(
            self,
            Self::PhaseStarted { .. }
                | Self::PhaseFinished { .. }
                | Self::NetworkRefused { .. }
                | Self::MockCall(_)
                | Self::HookRestored { .. }
                | Self::Verdict { .. }
                | Self::FollowUp { .. }
                | Self::Truncated
                | Self::LineSkipped
                | Self::Unknown
        )
    }
}

/// A call of a stand-in, and its answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MockCall {
    /// A program's name, or `mcp__SERVER__TOOL`.
    pub tool: String,
    /// For a program, its `args`, and any `stdin`.
    pub input: Value,
    pub output: String,
    pub verdict: MockVerdict,
}

/// How a stand-in answered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MockVerdict {
    /// It succeeded.
    #[default]
    Ok,
    /// It failed, as the case meant it to.
    ToolError,
    /// The case has no answer for the call.
    Unmatched,
    /// The call was one that the case forbids, which ends the trial.
    Abort,
}

/// One step of a plan.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// What is to be done.
    pub text: String,
    /// Whether it has been.
    pub done: bool,
}

/// What an agent used. A figure that is not known is `None`, never zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Tokens read by the model, cached ones included.
    pub input_tokens: Option<u64>,
    /// The part of those that came from a cache.
    pub cached_tokens: Option<u64>,
    /// Tokens written by the model.
    pub output_tokens: Option<u64>,
    /// The cost in US dollars.
    pub cost_usd: Option<f64>,
    /// Turns, by the agent's own count.
    pub turns: Option<u64>,
}

impl Usage {
    /// The total of both. A figure that neither has stays `None`.
    pub fn plus(self, other: Self) -> Self {
        let add = |a: Option<u64>, b| [a, b].into_iter().flatten().reduce(u64::saturating_add);
        Self {
            input_tokens: add(self.input_tokens, other.input_tokens),
            cached_tokens: add(self.cached_tokens, other.cached_tokens),
            output_tokens: add(self.output_tokens, other.output_tokens),
            cost_usd: [self.cost_usd, other.cost_usd].into_iter().flatten().reduce(|a, b| a + b),
            turns: add(self.turns, other.turns),
        }
    }
}

/// A limit that ends an agent's work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// The number of turns that it was allowed.
    Turns,
    /// The cost, or the number of tool calls, that it was allowed.
    Budget,
    /// Its model's context window, or the size of one request.
    RequestSize,
    /// The length of one reply.
    ReplySize,
    /// The model service's filter on content.
    Policy,
    /// A limit that this release does not know.
    #[default]
    #[serde(other)]
    Other,
}

impl Limit {
    /// Words that follow "the agent".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Turns => "ran out of turns",
            Self::Budget => "ran out of budget",
            Self::RequestSize => "sent a request too large for its model",
            Self::ReplySize => "went past its model's limit on the length of a reply",
            Self::Policy => "was stopped by its model service's content filter",
            Self::Other => "reached one of its own limits",
        }
    }
}

/// Why an attempt has no verdict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The task's `setup` failed.
    Setup,
    /// The task cannot be graded here, whatever the agent does.
    BrokenTask,
    /// The task needs something that testbay does not provide.
    Unsupported,
    /// The agent could not be started.
    AgentStart,
    /// The model service did not accept the agent's credentials, account or request.
    Login,
    /// The model service asked the agent to slow down.
    RateLimit,
    /// The model service failed, or could not be reached.
    #[default]
    Api,
    /// The disk or the sandbox failed.
    Machine,
    /// The judge failed, or its answer could not be read.
    Judge,
    /// The agent cancelled its own turn, or ended or was stopped before it was known whether it would use a skill.
    Unfinished,
    /// The account has used up a quota, and must wait long for it to reset.
    Quota,
    /// The agent was stopped because the run's budget was spent.
    Budget,
    /// What a check asks about could not be seen.
    Unseen,
    /// The case lacked something that it needs, such as a project, a host or an answer.
    Blocked,
    /// The model that plays the user, a program or a server failed.
    Simulation,
    /// The case has no check. The work is whole, and can be compared with another arm's.
    Ungraded,
    /// A cause that this release does not know.
    #[serde(other)]
    Other,
}

impl Cause {
    /// Whether the work was graded, although that gave no verdict.
    pub fn is_graded(self) -> bool {
        matches!(self, Self::Unseen | Self::Blocked | Self::Ungraded)
    }

    /// Whether another attempt could end differently.
    pub fn is_worth_retrying(self) -> bool {
        matches!(self, Self::Setup | Self::RateLimit | Self::Api | Self::Machine)
    }
}
