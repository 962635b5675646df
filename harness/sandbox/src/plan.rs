//! A policy resolved to real paths, and in-process access checks against it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;
use testbay_base::path::collapse;
use testbay_base::path::resolve::resolve;

use super::glob::Glob;
use super::policy::AttemptOverrides;
use super::rule::{PathKind, lossy};
use super::{Access, Backend, Host, Network, Origin, Rule};

/// What a command may try to do with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    /// Reading a file or listing a folder.
    Read,
    /// Creating or changing it.
    Write,
}

/// The answer to [`Plan::check`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Decision {
    /// Whether the policy allows it. The file's own permissions apply on top of that.
    pub allowed: bool,
    /// The path that would really be touched.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The rule that decided; `None` for a path that cannot be resolved.
    pub rule: Option<Rule>,
    pub reason: String,
}

/// A resolved policy. It describes the disk as it was then, so resolve again for each command.
#[derive(Debug, Clone)]
pub struct Plan {
    pub(super) backend: Backend,
    pub(super) host: Host,
    pub(super) workspace: PathBuf,
    pub(super) network: Network,
    pub(super) rules: BTreeMap<PathBuf, Rule>,
    /// Symlinks on the way to a restricted path, which the command could replace.
    pub(super) replaceable_links: Vec<(PathBuf, PathBuf)>,
    /// Files that cannot be denied, and are moved aside afterwards if the command made them.
    pub(super) must_stay_absent: Vec<PathBuf>,
    /// Symlinks that lead to a visible path, and so must be recreated in an empty root.
    pub(super) visible_links: Vec<(PathBuf, PathBuf)>,
    /// Denied paths where nothing exists to mask.
    pub(super) missing_denied: Vec<Rule>,
    pub(super) globs: Vec<Glob>,
    pub(super) notes: Vec<String>,
    pub(super) is_remote: bool,
    pub(super) isolation: Option<Isolation>,
}

/// What the attempt profile adds to the rules.
#[derive(Debug, Clone)]
pub(super) struct Isolation {
    /// The folder that stands in for `/tmp`.
    pub temp: PathBuf,
    pub session: PathBuf,
    pub overrides: AttemptOverrides,
    pub view: super::view::View,
    pub loopback_ports: Vec<u16>,
    /// The whole environment.
    pub variables: BTreeMap<OsString, OsString>,
}

impl Plan {
    /// The folder that commands start in, and that relative paths start from.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub fn network(&self) -> Network {
        self.network
    }

    /// The rules, parents first. The deepest one that covers a path decides.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.values()
    }

    /// Where the plan is wider or narrower than its profile says.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether a command could do this. A leading `~` is the home folder, and symlinks and `..` are
    /// resolved as the kernel does.
    ///
    /// Paths are the caller's own: for an attempt, `/tmp` is the real one, not its private stand-in.
    pub fn check(&self, operation: Operation, path: impl AsRef<Path>) -> Decision {
        self.decide(operation, &self.workspace.join(self.host.expand_tilde(path.as_ref())))
    }

    /// Like [`Plan::check`], for a file tool that collapses `..` itself and leaves `~` alone.
    pub fn check_lexical(&self, operation: Operation, path: impl AsRef<Path>) -> Decision {
        self.decide(operation, &collapse(&self.workspace.join(path)))
    }

    fn decide(&self, operation: Operation, path: &Path) -> Decision {
        let resolved = match resolve(path) {
            Ok(resolved) => resolved,
            Err(why) => {
                return Decision {
                    allowed: false,
                    path: path.to_owned(),
                    rule: None,
                    reason: format!("it cannot be resolved, because {why}"),
                };
            }
        };
        let mut rule = self.rule_for(&resolved.path).clone();
        if operation == Operation::Read && resolved.is_folder.is_none() && rule.access.can_read() {
            rule = self.denial_of_missing(&resolved.path).unwrap_or(rule);
        }
        // A path cannot be resolved through a masked folder or symlink either.
        let links = resolved
            .links
            .iter()
            .filter(|link| !self.visible_links.contains(link))
            .map(|link| &link.0);
        let mut passed = links
            .chain(resolved.exited_folders.iter().filter(|folder| !self.leads_to_visible(folder)));
        let obstacle = passed.find(|place| {
            self.backend == Backend::Bwrap && !self.rule_for(place).access.can_read()
        });
        let rule = obstacle.map_or(rule, |place| self.rule_for(place).clone());

        let allowed = if operation == Operation::Write {
            rule.access == Access::Writable
        } else {
            rule.access.can_read()
        };
        Decision { allowed, path: resolved.path, reason: rule.to_string(), rule: Some(rule) }
    }

    /// The rule that would deny a missing path, if that existed.
    fn denial_of_missing(&self, path: &Path) -> Option<Rule> {
        if let Some(rule) = self.missing_denied.iter().find(|rule| path.starts_with(&rule.path)) {
            return Some(rule.clone());
        }
        let matched = self.globs.iter().find_map(|glob| glob.covering(path))?;
        Some(Rule::new(Origin::DenyRead, matched, PathKind::Missing { folder: false }))
    }

    pub(super) fn overrides(&self) -> AttemptOverrides {
        self.isolation.as_ref().map(|isolation| isolation.overrides).unwrap_or_default()
    }

    /// The TCP ports of the machine's own loopback that a command without the network may still connect to.
    pub(super) fn loopback_ports(&self) -> &[u16] {
        match &self.isolation {
            Some(isolation) if self.network == Network::None => &isolation.loopback_ports,
            _ => &[],
        }
    }

    pub(super) fn rule_for(&self, path: &Path) -> &Rule {
        deepest(&self.rules, path).expect("every plan has a rule for the root")
    }

    /// The rule that would decide a rule's own path if it were not there.
    pub(super) fn outer(&self, rule: &Rule) -> Option<&Rule> {
        deepest(&self.rules, rule.path.parent()?)
    }

    /// The rules strictly beneath `path`.
    pub(super) fn beneath<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Rule> {
        let from = (std::ops::Bound::Excluded(path), std::ops::Bound::Unbounded);
        self.rules
            .range::<Path, _>(from)
            .map(|(_, rule)| rule)
            .take_while(move |rule| rule.path.starts_with(path))
    }

    pub(super) fn leads_to_visible(&self, folder: &Path) -> bool {
        self.beneath(folder).any(|rule| rule.access.can_read())
            || self.visible_links.iter().any(|(link, _)| link.parent() == Some(folder))
    }

    /// The rules whose access differs from that of the enclosing rule, and `/dev`, which is always
    /// remounted.
    pub(super) fn access_changes(&self) -> impl Iterator<Item = &Rule> {
        self.rules().filter(|rule| {
            rule.origin == Origin::Devices
                || self.outer(rule).is_none_or(|outer| outer.access != rule.access)
        })
    }
}

pub(super) fn deepest<'a>(rules: &'a BTreeMap<PathBuf, Rule>, path: &Path) -> Option<&'a Rule> {
    path.ancestors().find_map(|ancestor| rules.get(ancestor))
}
