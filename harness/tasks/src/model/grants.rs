//! What the user allows on the command line, beyond what the manifest does.

use serde::{Deserialize, Serialize};

use super::{Reach, Task};

const ALL: &str = "all";
const DECLARED: &str = "declared";

/// A run keeps these, so that it is resumed and graded as it began.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    /// Hosts, or one of the words `declared` and `all`.
    pub hosts: Vec<String>,
    pub real_servers: bool,
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Checks one value of `--allow`.
    pub fn host(text: &str) -> Result<String, String> {
        text.parse::<testbay_sandbox::HostPattern>()
            .map(|_| text.to_owned())
            .map_err(|error| error.to_string())
    }

    /// `declared` grants only the hosts that a task lists, and so nothing to a task that asks for `all`.
    pub(crate) fn network_for(&self, task: &Task) -> Reach {
        let grant = |word: &String| match (word.as_str(), &task.network) {
            (ALL, _) => Reach::All,
            (DECLARED, Some(asked @ Reach::Hosts(_))) => asked.clone(),
            (DECLARED, _) => Reach::None,
            (host, _) => Reach::None.with_hosts(&Vec::from_iter(host.parse().ok())),
        };
        self.hosts.iter().map(grant).fold(Reach::None, |all, one| all.with(&one))
    }
}
