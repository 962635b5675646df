//! What an agent may read beyond its attempt, and what stays hidden even there.

use std::path::{Path, PathBuf};

use crate::environment::SandboxCommand;
use crate::fs::Dir;
use crate::manifest::{Origin, Project};
use crate::progress::Monitor;
use crate::sandbox::Host;
use crate::tree::Checksum;
use crate::tree::capture::Capture;
use crate::workspace::WorkspaceError;

pub(crate) struct ReadAccess {
    pub project_root: PathBuf,
    /// The agent's `read` paths.
    pub allowed: Vec<PathBuf>,
    /// The checks, solutions, skills and runs inside those, which stay hidden.
    pub denied: Vec<PathBuf>,
}

impl ReadAccess {
    /// Nothing beyond the attempt.
    pub fn none(project: &Project) -> Self {
        Self { project_root: project.root().to_owned(), allowed: Vec::new(), denied: Vec::new() }
    }

    /// `read` is the `read` of the manifest's table with this `key`.
    pub fn new(
        project: &Project,
        read: &[PathBuf],
        key: &str,
        host: &Host,
    ) -> Result<Self, WorkspaceError> {
        let refuse = |message: String| {
            WorkspaceError::Source(project.complain(&format!("{key}.read"), message))
        };
        let mut access = Self::none(project);
        let secret_paths = if read.is_empty() { Vec::new() } else { secret_paths(project, host) };
        for declared in read {
            let (path, shown) =
                (project.root().join(host.expand_tilde(declared)), declared.display());
            let real = path.canonicalize().map_err(|error| {
                refuse(format!("cannot use `{shown}`: {error}; paths start at the project root"))
            })?;
            if let Some(secret) = secret_paths.iter().find(|secret| real.starts_with(secret)) {
                return Err(refuse(format!(
                    "`{shown}` is part of {}, which holds checks, solutions, skills or runs and is hidden from agents; move it out",
                    secret.display()
                )));
            }
            access
                .denied
                .extend(secret_paths.iter().filter(|secret| secret.starts_with(&real)).cloned());
            access.allowed.push(path);
        }
        Ok(access)
    }

    /// Opens the allowed paths to a command. `secrets` are more real paths that must stay hidden.
    pub fn grant(&self, command: &mut SandboxCommand<'_>, secrets: &[PathBuf]) {
        command.allow_read(&self.allowed);
        command.deny_read(&self.denied);
        let allowed: Vec<_> =
            self.allowed.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let uncovered =
            secrets.iter().filter(|secret| allowed.iter().any(|path| secret.starts_with(path)));
        command.deny_read(&uncovered.cloned().collect::<Vec<_>>());
        command.env("TESTBAY_PROJECT_ROOT", &self.project_root);
    }

    /// Covers the project's files that the agent reads, which are typically its own script.
    pub fn checksum(&self, monitor: &Monitor) -> Result<Vec<Checksum>, WorkspaceError> {
        let mut checksums = Vec::new();
        for path in self.allowed.iter().filter_map(|path| path.canonicalize().ok()) {
            // `read = ["."]` is not covered, because the project changes for many other reasons.
            let Some((folder, name)) = path.parent().zip(path.file_name()) else { continue };
            if !folder.starts_with(&self.project_root) {
                continue;
            }
            let skips = |inner: &Path| {
                !inner.starts_with(name)
                    || inner.ends_with("__pycache__")
                    || self.denied.contains(&folder.join(inner))
            };
            let capture = Capture { into: None, skips: &skips, hashes: &|_| true, is_layer: false };
            let entries = capture.run(&Dir::open(folder)?, monitor)?.entries;
            let listing: Vec<_> = entries
                .iter()
                .map(|(path, entry)| (path.to_string_lossy(), entry.digest))
                .collect();
            checksums.push(Checksum::of_settings(&listing));
        }
        Ok(checksums)
    }
}

/// The real paths that would give an answer away, or spoil a comparison.
fn secret_paths(project: &Project, host: &Host) -> Vec<PathBuf> {
    let (manifest, root) = (project.manifest(), project.root());
    let mut paths = vec![
        project.lock_path(),
        root.join(project.manifest_path().file_name().unwrap_or_default()),
    ];
    paths.extend(root.ancestors().map(|folder| folder.join(".git")));
    paths.extend(host.user_dirs.iter().flat_map(|own| [own.data.clone(), own.cache.clone()]));
    for task in &manifest.tasks {
        paths.extend(task.skills.iter().chain(&task.plugins).map(|path| root.join(path.as_path())));
        let hidden = task.solution.iter().chain(task.checks.iter().flat_map(|check| &check.assets));
        paths.extend(hidden.map(|asset| match &asset.origin {
            Origin::Source(source) => root.join(source.as_path()),
            Origin::Git { repository, .. } => root.join(repository),
        }));
    }
    for agent in &manifest.agents {
        paths.extend(
            agent
                .skills
                .iter()
                .chain(&agent.plugins)
                .chain(&agent.replay)
                .map(|path| root.join(path.as_path())),
        );
    }
    // Merged runs, whose patches hold solutions.
    let nearby =
        ignore::WalkBuilder::new(root).standard_filters(false).max_depth(Some(3)).build().flatten();
    let runs = nearby
        .filter(|entry| entry.file_name() == "run.json")
        .filter_map(|entry| Some(entry.path().parent()?.to_owned()));
    paths.extend(
        runs.filter(|run| run.join("cells").is_dir() && !run.starts_with(project.output_root())),
    );
    let real = paths.iter().filter_map(|path| path.canonicalize().ok());
    // The project root itself cannot be hidden. If it is a task's repository, hiding `.git` is enough.
    // The output root is added apart, because it may not exist yet.
    let mut paths: Vec<_> =
        real.filter(|path| !root.starts_with(path)).chain([project.output_root()]).collect();
    paths.sort();
    paths.dedup();
    paths
}
