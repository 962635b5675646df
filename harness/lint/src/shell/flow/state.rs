//! The abstract state of one execution path.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::facts::GuardSteps;
use crate::value::{Part, Value, Variables};

/// Past this many states, plain constants are forgotten so that states merge.
const DROP_CONSTANTS_ABOVE: usize = 24;
/// Past this many states, the rest are dropped. That can lose a finding, but never add a false one.
const MAX_STATES: usize = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    #[default]
    Succeeded,
    Failed,
    Either,
}

impl From<bool> for Status {
    fn from(succeeded: bool) -> Self {
        if succeeded { Self::Succeeded } else { Self::Failed }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Jump {
    Continue,
    Break,
    Return,
    Exit,
}

/// The guard steps that one root has passed on this execution path.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RootChecks {
    pub steps: GuardSteps,
    /// It passed a symlink test at some time, so `chmod` will not follow a planted link.
    pub once_not_symlink: bool,
    /// It may have been created with a loose mode.
    pub exposed: bool,
}

/// Where a command is in its snippet. Unlike `Range`, it can be a key in an ordered map.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CommandRange {
    pub start: usize,
    pub end: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CreatedSubdir {
    pub path: String,
    pub mkdir: CommandRange,
}

/// What a subshell cannot change for its parent.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scope {
    pub variables: Rc<Variables>,
    pub private_umask: bool,
    pub errexit: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct State {
    pub status: Status,
    pub jump: Option<Jump>,
    pub scope: Scope,
    /// By the root's path.
    pub root_checks: BTreeMap<String, RootChecks>,
    /// Sub-folders that were created and not yet set to mode 700.
    pub subdirs_without_chmod: BTreeSet<CreatedSubdir>,
    /// The last path printed, which a command substitution would capture.
    pub printed: Option<Value>,
}

pub(super) type States = Vec<State>;

impl State {
    pub fn with(mut self, status: impl Into<Status>) -> Self {
        self.status = status.into();
        self
    }

    pub fn set(&mut self, name: &str, value: Option<Value>) {
        if self.scope.variables.get(name) != value.as_ref() {
            let variables = Rc::make_mut(&mut self.scope.variables);
            match value {
                Some(value) => variables.insert(name.to_owned(), value),
                None => variables.remove(name),
            };
        }
    }

    pub fn checks(&mut self, root: &str) -> &mut RootChecks {
        self.root_checks.entry(root.to_owned()).or_default()
    }

    /// What it costs to carry this state through one statement.
    pub fn cost(&self) -> usize {
        1 + (self.scope.variables.len() + self.root_checks.len() + self.subdirs_without_chmod.len())
            / 2
    }

    pub fn has_failed_mktemp(&self) -> bool {
        self.scope
            .variables
            .values()
            .any(|value| matches!(value.parts().first(), Some(Part::FailedMktemp(_))))
    }
}

/// States, grouped by how their last command ended.
pub(super) struct ByStatus {
    pub succeeded: States,
    pub failed: States,
    /// After `exit`, `return`, `break` or `continue`.
    pub jumping: States,
}

/// A state whose status is unknown goes into both `succeeded` and `failed`.
pub(super) fn split(states: States) -> ByStatus {
    let (mut succeeded, mut failed, mut jumping) = (Vec::new(), Vec::new(), Vec::new());
    for state in states {
        match state.status {
            _ if state.jump.is_some() => jumping.push(state),
            Status::Succeeded => succeeded.push(state),
            Status::Failed => failed.push(state),
            Status::Either => {
                succeeded.push(state.clone().with(true));
                failed.push(state.with(false));
            }
        }
    }
    ByStatus { succeeded, failed, jumping }
}

/// The states after `!`.
pub(super) fn negate(states: States) -> States {
    let ByStatus { succeeded, failed, jumping } = split(states);
    let now_failed = succeeded.into_iter().map(|state| state.with(false));
    now_failed.chain(failed.into_iter().map(|state| state.with(true))).chain(jumping).collect()
}

pub(super) fn merge(mut states: States) -> States {
    if states.len() > DROP_CONSTANTS_ABOVE {
        for state in &mut states {
            if !state.scope.variables.values().all(is_tracked) {
                Rc::make_mut(&mut state.scope.variables).retain(|_, value| is_tracked(value));
            }
        }
    }
    states.sort_unstable_by(|a, b| (a.jump, a).cmp(&(b.jump, b)));
    states.dedup();
    states.truncate(MAX_STATES);
    states
}

/// Whether a variable with this value can affect a finding, and so must be kept in the state.
pub(super) fn is_tracked(value: &Value) -> bool {
    matches!(value.parts().first(), Some(Part::FailedMktemp(_) | Part::OwnerOf(_)))
        || value.parts().contains(&Part::User)
        || value.is_temp_folder()
}
