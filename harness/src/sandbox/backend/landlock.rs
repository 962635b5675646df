//! Landlock: the plan as an allow-list.
//!
//! Landlock only grants. To leave one path out of a readable folder, its siblings are granted one by
//! one. Inside a writable folder that cannot work, as new files there would get no access at all.

use std::path::{Path, PathBuf};

use super::{Description, Gap};
use crate::sandbox::rule::PathKind;
use crate::sandbox::{Access, Network, Origin, Plan, Rule};
use crate::text::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Grant {
    List,
    Read,
    Write,
}

pub(super) struct Ruleset<'a> {
    pub plan: &'a Plan,
    pub grants: Vec<(Grant, PathBuf)>,
    /// The kernel's Landlock version; 0 without one.
    pub abi: i32,
    gaps: Vec<Gap>,
}

impl<'a> Ruleset<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        #[cfg(target_os = "linux")]
        let abi = super::landlock_kernel::abi();
        #[cfg(not(target_os = "linux"))]
        let abi = 0;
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
                    let message =
                        format!("{rule}: its files cannot be read, but their names can be listed");
                    ruleset.gaps.push(Gap { path: None, message, keeps_root: false });
                }
                _ => {}
            }
        }
        if plan.isolation.is_none() {
            // Allow listing everywhere. A folder above a denied path is not granted itself, so `ls
            // ~` would otherwise fail.
            ruleset.grants.push((Grant::List, "/".into()));
        }
        ruleset
    }

    fn gap(&mut self, rule: &Rule, why: &str) {
        self.gaps.push(Gap {
            path: Some(rule.path.clone()),
            message: format!("{rule}: {why}"),
            keeps_root: false,
        });
    }

    fn grant_reading(&mut self, path: &Path) {
        if self.plan.beneath(path).all(|inner| inner.access.can_read()) {
            self.grants.push((Grant::Read, path.to_owned()));
            return;
        }
        let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
        // Skip symlinks, because a grant on one would apply to its target.
        let mut children: Vec<PathBuf> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
            .map(|entry| entry.path())
            .collect();
        children.sort();
        children.retain(|child| self.plan.rule_for(child).access == Access::ReadOnly);
        children.iter().for_each(|child| self.grant_reading(child));
    }

    /// Without a network namespace, the only way to have no network is to have no sockets.
    pub fn blocks_network(&self) -> bool {
        self.plan.network == Network::None
    }

    /// Where Landlock cannot tell one named socket from another, an attempt gets none.
    pub fn blocks_local_sockets(&self) -> bool {
        self.plan.isolation.is_some() && self.abi < 9
    }

    pub fn describe(mut self, description: &mut Description) {
        let mut gap = |is_open: bool, message: &str| {
            if is_open {
                self.gaps.push(Gap { path: None, message: message.to_owned(), keeps_root: false });
            }
        };
        gap(
            (1..3).contains(&self.abi),
            "before version 3, Landlock cannot stop a read-only file from being truncated",
        );
        gap(
            (1..6).contains(&self.abi) && self.plan.isolation.is_some(),
            "before version 6, Landlock cannot stop signals to the user's other processes",
        );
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
        let line = |(grant, path): &(Grant, PathBuf)| {
            format!(
                "{:<5} {}",
                format!("{grant:?}").to_lowercase(),
                printable(&path.to_string_lossy())
            )
        };
        let filters = [
            (self.blocks_network(), "deny  network sockets (seccomp)"),
            (self.blocks_local_sockets(), "deny  local sockets (seccomp)"),
        ];
        self.grants
            .iter()
            .map(line)
            .chain(filters.iter().filter(|filter| filter.0).map(|filter| filter.1.to_owned()))
            .collect()
    }
}
