//! Building a plan from the rules that a profile requests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use testbay_base::path::resolve::resolve;

use super::paths::shown;
use super::plan::deepest;
use super::rule::PathKind;
use super::{Access, Backend, Host, Network, Origin, Plan, Rule, SandboxError};

/// Collects the requested rules, and resolves the conflicts between them.
#[derive(Debug, Clone)]
pub(super) struct PlanBuilder {
    pub plan: Plan,
    /// Symlinks in a folder of credentials that stay visible, each with its target. The targets get no rule.
    pub links_in_credentials: Vec<(PathBuf, PathBuf)>,
    requested: Vec<Rule>,
}

impl PlanBuilder {
    pub fn new(host: &Host, backend: Backend, workspace: PathBuf, network: Network) -> Self {
        let plan = Plan {
            backend,
            host: host.clone(),
            workspace,
            network,
            rules: BTreeMap::new(),
            replaceable_links: Vec::new(),
            must_stay_absent: Vec::new(),
            visible_links: Vec::new(),
            missing_denied: Vec::new(),
            globs: Vec::new(),
            notes: Vec::new(),
            is_remote: false,
            isolation: None,
        };
        Self { plan, requested: Vec::new(), links_in_credentials: Vec::new() }
    }

    /// Adds a rule that holds whether or not a folder is there yet.
    pub fn folder(&mut self, origin: Origin, path: impl AsRef<Path>) {
        self.add(origin, path.as_ref(), Some(PathKind::Missing { folder: true }));
    }

    pub fn file(&mut self, origin: Origin, path: impl AsRef<Path>) {
        self.add(origin, path.as_ref(), Some(PathKind::Missing { folder: false }));
    }

    /// Adds a rule only if something is there, and gives its real path.
    pub fn existing(&mut self, origin: Origin, path: impl AsRef<Path>) -> Option<PathBuf> {
        self.add(origin, path.as_ref(), None)
    }

    fn add(
        &mut self,
        origin: Origin,
        path: &Path,
        if_missing: Option<PathKind>,
    ) -> Option<PathBuf> {
        let mut resolved = resolve(path).ok()?;
        let mut kind = match resolved.is_folder {
            Some(true) => PathKind::Folder,
            Some(false) => PathKind::File,
            None => if_missing?,
        };
        if matches!(kind, PathKind::Missing { .. }) {
            let nearest = resolved.path.ancestors().find(|ancestor| ancestor.exists())?;
            // Protect the file instead: while it exists, nothing can be created beneath it.
            if !nearest.is_dir() && origin.access() == Access::ReadOnly {
                (resolved.path, kind) = (nearest.to_owned(), PathKind::File);
            }
        }
        let links = if origin.restricts() {
            &mut self.plan.replaceable_links
        } else {
            &mut self.plan.visible_links
        };
        if origin.access() != Access::Hidden {
            links.extend(resolved.links);
        }
        self.exact(origin, &resolved.path, kind);
        Some(resolved.path)
    }

    /// Adds the rules that all attempts share.
    pub fn extend(&mut self, other: &Self) {
        self.requested.extend_from_slice(&other.requested);
        self.plan.visible_links.extend_from_slice(&other.plan.visible_links);
    }

    /// Adds a path that is known to be free of symlinks.
    pub fn exact(&mut self, origin: Origin, path: impl Into<PathBuf>, kind: PathKind) {
        self.requested.push(Rule::new(origin, path, kind));
    }

    pub fn finish(self) -> Result<Plan, SandboxError> {
        let Self { mut plan, mut requested, links_in_credentials } = self;
        requested.sort_by(|a, b| {
            (&a.path, b.origin.precedence()).cmp(&(&b.path, a.origin.precedence()))
        });
        requested.dedup_by(|weaker, stronger| {
            weaker.path == stronger.path && !is_missing_denied(stronger)
        });
        for rule in requested {
            let outer = deepest(&plan.rules, &rule.path);
            let is_missing = matches!(rule.kind, PathKind::Missing { .. });
            let is_writable_anyway = outer.is_some_and(|outer| outer.access == Access::Writable);
            if is_missing_denied(&rule) {
                plan.missing_denied.push(rule);
            } else if rule.origin.is_grant() && is_missing && !is_writable_anyway {
                // It could be meant as a file or as a folder, and only what exists can be mounted.
                let problem = format!("the grant {} does not exist", shown(&rule.path));
                if rule.origin == Origin::Grant {
                    return Err(SandboxError::Policy(format!(
                        "{problem}; create it first, or grant the folder above it"
                    )));
                }
                plan.notes.push(format!("{problem}, and has no effect until it does"));
            } else if outer.is_none_or(|outer| outer.origin.allows_nested(rule.origin)) {
                plan.rules.insert(rule.path.clone(), rule);
            }
        }
        let access_at = |link: &Path| deepest(&plan.rules, link).map(|rule| rule.access);
        plan.replaceable_links.retain(|(link, _)| access_at(link) == Some(Access::Writable));
        plan.visible_links.retain(|(link, _)| access_at(link) == Some(Access::Hidden));
        let is_credential = |link: &Path| {
            deepest(&plan.rules, link).is_some_and(|rule| rule.origin == Origin::Credential)
        };
        plan.visible_links
            .extend(links_in_credentials.into_iter().filter(|(link, _)| is_credential(link)));
        for links in [&mut plan.replaceable_links, &mut plan.visible_links] {
            links.sort();
            links.dedup();
        }
        let replaceable = plan.replaceable_links.iter().map(|(link, _)| shown(link));
        plan.notes.extend(replaceable.map(|link| {
            format!("{link} is a symlink: its target is protected, and if a command replaces the link, it is put back afterwards")
        }));
        Ok(plan)
    }
}

fn is_missing_denied(rule: &Rule) -> bool {
    rule.access == Access::Denied && matches!(rule.kind, PathKind::Missing { .. })
}
