//! Reading what a guard or probe printed.

use std::path::Path;

use testbay_base::process::Ending;

use super::target::MARKER;

/// The exit and output of one sandbox launch.
pub(super) struct LaunchOutput {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl LaunchOutput {
    pub fn marker_values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.stdout
            .lines()
            .filter_map(move |line| line.strip_prefix(MARKER)?.strip_prefix(key)?.strip_prefix(' '))
    }

    /// The path that each finished run ended up with: its result, or else the last one that it printed.
    pub fn paths(&self) -> Vec<Option<&Path>> {
        let printed = self.stdout.lines().rfind(|line| line.starts_with('/'));
        self.marker_values("root")
            .map(|result| if result.is_empty() { printed } else { Some(result) }.map(Path::new))
            .collect()
    }

    pub fn failure_status(&self) -> Option<&str> {
        self.marker_values("status").find(|status| *status != "0")
    }

    /// What the guard or probe printed, without the wrapper's marker lines.
    pub fn printed_text(&self) -> String {
        let own = self.stdout.lines().filter(|line| !line.is_empty() && !line.starts_with(MARKER));
        own.chain(self.stderr.lines()).collect::<Vec<_>>().join("\n")
    }
}
