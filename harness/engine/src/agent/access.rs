//! What an agent may read beyond its attempt, and what stays hidden even there.

use std::path::{Path, PathBuf};

use testbay_base::error::{Error, Kind};
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Origin;

use crate::environment::SandboxCommand;

const MAX_MASKS: usize = 64;

pub(crate) struct ReadAccess {
    pub project_root: PathBuf,
    /// The agent's `read` paths.
    pub allowed: Vec<PathBuf>,
    /// The checks, solutions, skills and runs inside those, which stay hidden.
    pub denied: Vec<PathBuf>,
    /// `allowed` and `denied`, reduced to few enough paths for a sandbox to mount and to mask.
    mounts: Vec<PathBuf>,
    masks: Vec<PathBuf>,
}

impl ReadAccess {
    /// Nothing beyond the attempt.
    pub fn none(project: &Project) -> Self {
        Self {
            project_root: project.root().to_owned(),
            allowed: Vec::new(),
            denied: Vec::new(),
            mounts: Vec::new(),
            masks: Vec::new(),
        }
    }

    /// `read` is the `read` of the manifest's table with this `key`.
    pub fn new(project: &Project, read: &[PathBuf], key: &str, host: &Host) -> Result<Self, Error> {
        let refuse = |message: String| {
            Error::caused_by(Kind::Source, project.complain(&format!("{key}.read"), message))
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
            let secrets: Vec<_> =
                secret_paths.iter().filter(|secret| secret.starts_with(&real)).cloned().collect();
            plan_mounts(
                if secrets.len() > MAX_MASKS { &real } else { &path },
                &secrets,
                &mut access.mounts,
                &mut access.masks,
            );
            access.denied.extend(secrets);
            access.allowed.push(path);
        }
        Ok(access)
    }

    /// Opens the allowed paths to a command. `secrets` are more real paths that must stay hidden.
    pub fn grant(&self, command: &mut SandboxCommand<'_>, secrets: &[PathBuf]) {
        command.allow_read(&self.mounts);
        command.deny_read(&self.masks);
        let allowed: Vec<_> =
            self.allowed.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let uncovered =
            secrets.iter().filter(|secret| allowed.iter().any(|path| secret.starts_with(path)));
        command.deny_read(&uncovered.cloned().collect::<Vec<_>>());
        command.env("TESTBAY_PROJECT_ROOT", &self.project_root);
    }
}

/// Adds what to mount and what to mask, so that all of `folder` is readable but for `secrets`, which are
/// sorted and beneath it. Each mask costs a mount, so where there are too many, the folder is opened entry
/// by entry, and entries that hold secrets stay closed as a whole.
fn plan_mounts(
    folder: &Path,
    secrets: &[PathBuf],
    mounts: &mut Vec<PathBuf>,
    masks: &mut Vec<PathBuf>,
) {
    if secrets.len() <= MAX_MASKS {
        mounts.push(folder.to_owned());
        masks.extend_from_slice(secrets);
        return;
    }
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let beneath = |entry: PathBuf| {
        let rest = &secrets[secrets.partition_point(|secret| *secret < entry)..];
        (&rest[..rest.partition_point(|secret| secret.starts_with(&entry))], entry)
    };
    // A symlink's target was not declared.
    let entries: Vec<_> = entries
        .filter(|entry| !entry.is_symlink())
        .map(beneath)
        .filter(|(inside, entry)| inside.first() != Some(entry))
        .collect();
    let small: usize =
        entries.iter().map(|(inside, _)| inside.len()).filter(|count| *count <= MAX_MASKS).sum();
    for (inside, entry) in entries {
        if inside.is_empty() || inside.len() > MAX_MASKS || small <= MAX_MASKS {
            plan_mounts(&entry, inside, mounts, masks);
        }
    }
}

/// The real paths that would give an answer away, or spoil a comparison.
fn secret_paths(project: &Project, host: &Host) -> Vec<PathBuf> {
    let root = project.root();
    let mut paths = vec![
        project.lock_path(),
        root.join(project.manifest_path().file_name().unwrap_or_default()),
    ];
    paths.extend(root.ancestors().map(|folder| folder.join(".git")));
    paths.extend(host.user_dirs.iter().flat_map(|own| [own.data.clone(), own.cache.clone()]));
    for task in &project.tasks {
        paths.extend(
            task.skills
                .iter()
                .chain(&task.siblings)
                .chain(&task.plugins)
                .chain(&task.mocks)
                .map(|path| root.join(path.as_path())),
        );
        let hidden =
            task.solution.iter().chain(task.command_checks().flat_map(|check| &check.assets));
        paths.extend(hidden.map(|asset| match &asset.origin {
            Origin::Source(source) => root.join(source.as_path()),
            Origin::Git { repository, .. } => root.join(repository),
        }));
    }
    for agent in &project.agents {
        paths.extend(
            agent
                .skills
                .iter()
                .chain(&agent.plugins)
                .chain(agent.program.replay())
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
