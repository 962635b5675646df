//! Landlock: the plan as an allow-list.
//!
//! Landlock only grants. To leave one path out of a readable folder, its siblings are granted one by
//! one. Inside a writable folder that cannot work, as new files there would get no access at all.

use std::path::{Path, PathBuf};

use super::{Description, Gap};
use crate::paths::{entries, shown};
use crate::rule::PathKind;
use crate::{Access, Network, Origin, Plan, Rule};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Grant {
    List,
    Read,
    Write,
    /// Files can be made, used and removed by name, but not listed.
    Shm,
}

/// Where the C library keeps named semaphores and shared memory. No variable moves it.
const SHARED_MEMORY: &str = "/dev/shm";

/// The kernel's Landlock version; 0 without one.
fn abi() -> i32 {
    #[cfg(target_os = "linux")]
    return super::landlock_kernel::abi();
    #[cfg(not(target_os = "linux"))]
    0
}

/// Whether this kernel's Landlock has rules for TCP ports, which came with Linux 6.7.
pub(super) fn has_port_rules() -> bool {
    abi() >= 4
}

pub(super) struct Ruleset<'a> {
    pub plan: &'a Plan,
    pub grants: Vec<(Grant, PathBuf)>,
    abi: i32,
    gaps: Vec<Gap>,
}

impl<'a> Ruleset<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let abi = abi();
        let mut ruleset = Self { plan, grants: Vec::new(), abi, gaps: Vec::new() };
        for rule in plan.access_changes() {
            let mut outer = std::iter::successors(plan.outer(rule), |outer| plan.outer(outer));
            let is_in_writable = outer.any(|outer| outer.access == Access::Writable);
            match rule.access {
                // These name the command's own descriptors, which need no rule.
                _ if rule.origin == Origin::Device
                    && rule.path.is_symlink()
                    && !rule.path.ends_with("ptmx") => {}
                Access::Writable if is_in_writable => {}
                _ if is_in_writable => {
                    ruleset.gap(rule, "Landlock cannot take access away inside a writable folder")
                }
                Access::Writable
                    if matches!(rule.kind, PathKind::Missing { .. }) && !rule.path.exists() =>
                {
                    ruleset.gap(rule, "Landlock can grant only what exists, so it stays read-only");
                }
                Access::Writable => ruleset.grants.push((Grant::Write, rule.path.clone())),
                Access::ReadOnly => ruleset.grant_reading(&rule.path),
                Access::Denied if rule.origin == Origin::Socket && abi < 9 => {
                    ruleset.gap(
                        rule,
                        "before version 9, Landlock cannot stop a connection to a socket",
                    );
                }
                Access::Denied if rule.kind == PathKind::Folder && plan.isolation.is_none() => {
                    ruleset.gaps.push(Gap::new(format!(
                        "{rule}: its files cannot be read, but their names can be listed"
                    )));
                }
                _ => {}
            }
        }
        if plan.isolation.is_none() {
            // Allow listing everywhere. A folder above a denied path is not granted itself, so `ls
            // ~` would otherwise fail.
            ruleset.grants.push((Grant::List, "/".into()));
        } else if plan.beneath(Path::new(SHARED_MEMORY)).all(|rule| rule.access.can_read()) {
            // Python's multiprocessing needs this. It is left out if it would open a hidden path.
            ruleset.grants.push((Grant::Shm, SHARED_MEMORY.into()));
        }
        ruleset
    }

    fn gap(&mut self, rule: &Rule, why: &str) {
        self.gaps.push(Gap { path: Some(rule.path.clone()), ..Gap::new(format!("{rule}: {why}")) });
    }

    fn grant_reading(&mut self, path: &Path) {
        if self.plan.beneath(path).all(|inner| inner.access.can_read()) {
            self.grants.push((Grant::Read, path.to_owned()));
            return;
        }

        // Skip symlinks, because a grant on one would apply to its target.
        let mut children: Vec<PathBuf> = entries(path)
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
            .map(|entry| entry.path())
            .collect();
        children.sort();
        children.retain(|child| self.plan.rule_for(child).access == Access::ReadOnly);
        children.iter().for_each(|child| self.grant_reading(child));
    }

    /// Without a network namespace, the only way to have no network is to have no sockets, or only TCP ones
    /// for the allowed ports.
    pub fn blocks_network(&self) -> bool {
        self.plan.network == Network::None
    }

    /// Whether seccomp can close the allowed ports on every host but this machine.
    pub fn keeps_to_loopback(&self) -> bool {
        #[cfg(target_os = "linux")]
        return !self.plan.loopback_ports().is_empty() && super::loopback_sockets::is_available();
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Where Landlock cannot tell one named socket from another, an attempt gets none.
    pub fn blocks_local_sockets(&self) -> bool {
        self.plan.isolation.is_some() && self.abi < 9
    }

    pub fn describe(mut self, description: &mut Description) {
        if (1..3).contains(&self.abi) {
            let gap =
                "before version 3, Landlock cannot stop a read-only file from being truncated";
            self.gaps.push(Gap::new(gap));
        }
        if (1..6).contains(&self.abi) && self.plan.isolation.is_some() {
            let gap =
                "before version 6, Landlock cannot stop signals to the user's other processes";
            self.gaps.push(Gap::new(gap));
        }
        if !self.plan.loopback_ports().is_empty() && !self.keeps_to_loopback() {
            let message = "the ports of the network allow-list were open on every host, as seccomp could not keep connections on this machine";
            self.gaps.push(Gap::accepted(message, message));
        }
        if self.blocks_network() {
            description
                .notes
                .push("without a network namespace there is no loopback either".to_owned());
        }
        if self.plan.isolation.is_some() {
            description
                .notes
                .push("/tmp is out of reach; TMPDIR names the private temp folder".to_owned());
        }
        description.gaps.append(&mut self.gaps);
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (grant, path) in &self.grants {
            lines.push(format!("{:<5} {}", format!("{grant:?}").to_lowercase(), shown(path)));
        }
        lines.extend(self.plan.loopback_ports().iter().map(|port| format!("tcp   {port}")));
        if self.blocks_network() {
            lines.push("deny  network sockets (seccomp)".to_owned());
        }
        if self.blocks_local_sockets() {
            lines.push("deny  local sockets (seccomp)".to_owned());
        }
        lines
    }
}
