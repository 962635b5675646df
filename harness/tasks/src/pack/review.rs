//! Everything that a pack would run, for the user to approve.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::path::ProjectPath;
use testbay_base::text::printable;
use testbay_base::tree::Checksum;

use super::{TaskChanges, Version};
use crate::manifest::Project;
use crate::model::{CheckKind, Id, Reach, Setup, Task};

const MAX_RECIPE_BYTES: usize = 64 << 10;
const MAX_REVIEW_BYTES: usize = 1 << 20;

/// One version of a pack, with every command in full. It displays with all control and direction
/// characters spelled out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Review {
    pub name: Id,
    pub version: String,
    pub source: String,
    pub commit: String,
    pub checksum: Checksum,
    /// What consent is given to.
    pub identity: Checksum,
    /// How its tasks differ from those of the version approved last, or else the one before.
    pub changes: Option<TaskChanges>,
    /// All its tasks, as consent covers them all.
    pub tasks: Vec<ReviewedTask>,
}

/// What one task would run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ReviewedTask {
    pub id: Id,
    /// Its set-up, its solution's command, what it asks the user's models, and its checks.
    pub commands: Vec<ReviewedCommand>,
    /// The variables that it sets for those, and for the agent.
    pub variables: BTreeMap<String, String>,
    /// What they can read, beyond the system and its toolchains.
    pub read: Vec<String>,
    /// What it expects and does not get, such as services.
    pub needs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Which of `recipes` an engine would build, outside the sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dockerfile: Option<String>,
    /// Its Dockerfiles and their like, by path.
    pub recipes: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ReviewedCommand {
    /// `setup`, `solve`, `user`, `simulate`, `mocks`, or `check-1` and so on.
    pub role: String,
    pub command: String,
    pub network: Reach,
    /// The user's own variables that it gets.
    pub env: Vec<String>,
}

fn too_long(what: impl fmt::Display) -> Error {
    super::refused(format!(
        "{what} is past the limit of 64 KiB, and a review is never cut short; shorten it"
    ))
}

pub(super) fn recipe(project: &Project, path: &ProjectPath) -> Result<String, Error> {
    match Dir::open(project.root())?.read(path.as_path(), MAX_RECIPE_BYTES as u64) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.is_too_large() => Err(too_long(format_args!("the recipe `{path}`"))),
        Err(error) => {
            Err(super::refused(format!("the recipe `{path}` cannot be read: {}", error.cause())))
        }
    }
}

impl Review {
    pub(super) fn new(
        project: &Project,
        version: &Version,
        changes: Option<TaskChanges>,
    ) -> Result<Self, Error> {
        let Version { name, version: number, source, commit, checksum, .. } = version.clone();
        let mut review = Self {
            name,
            version: number,
            source,
            commit,
            checksum,
            identity: version.identity(),
            changes,
            tasks: Vec::new(),
        };
        let mut bytes = review.to_string().len();
        for task in &project.tasks {
            let reviewed = ReviewedTask::new(project, task)?;
            bytes += reviewed.to_string().len();
            if bytes > MAX_REVIEW_BYTES {
                return Err(super::refused(
                    "its review is past the limit of 1 MiB, and is never cut short; split the pack"
                        .to_owned(),
                ));
            }
            review.tasks.push(reviewed);
        }
        Ok(review)
    }
}

impl ReviewedTask {
    pub(super) fn new(project: &Project, task: &Task) -> Result<Self, Error> {
        let mut commands = Vec::new();
        if let Some(Setup { command, network, env, .. }) = task.setup.clone() {
            commands.push(ReviewedCommand { role: "setup".to_owned(), command, network, env });
        }
        if let Some(command) = task.solve.clone() {
            let (network, env) = (task.solve_network.clone(), Vec::new());
            commands.push(ReviewedCommand { role: "solve".to_owned(), command, network, env });
        }
        commands.extend(played_parts(task));
        for (index, check) in task.checks.iter().enumerate() {
            let (command, network, env) = match &check.kind {
                CheckKind::Command(check) => {
                    (check.command.clone(), check.network.clone(), check.env.clone())
                }
                // The judge is the user's own choice, so a pack cannot know where it is. The widest reach is shown.
                CheckKind::Judge(judge) => {
                    let assertions: String = judge
                        .assertions
                        .iter()
                        .map(|text| format!("\n# - {}", text.replace('\n', "\n#   ")))
                        .collect();
                    (
                        format!(
                            "# Sends the agent's work to your judge, with your key, to ask:{assertions}"
                        ),
                        Reach::All,
                        Vec::new(),
                    )
                }
                // Other checks only read what the agent left.
                _ => continue,
            };
            commands.push(ReviewedCommand {
                role: format!("check-{}", index + 1),
                command,
                network,
                env,
            });
        }
        if let Some(long) =
            commands.iter().find(|reviewed| reviewed.command.len() > MAX_RECIPE_BYTES)
        {
            return Err(too_long(format_args!("the {} command of task `{}`", long.role, task.id)));
        }
        let workspace = task
            .workdir
            .as_ref()
            .map_or("its workspace".to_owned(), |at| format!("its workspace at {at}"));
        let mounts =
            task.mounts.iter().map(|mount| format!("the pack's own files under {}", mount.at));
        let recipes = task
            .recipes
            .iter()
            .chain(task.dockerfile())
            .map(|path| Ok((path.as_str().to_owned(), recipe(project, path)?)));
        Ok(Self {
            id: task.id.clone(),
            commands,
            variables: task
                .fallback
                .iter()
                .flat_map(|fallback| fallback.variables.clone())
                .chain(task.variables.clone())
                .collect(),
            image: task.image_name().map(str::to_owned),
            dockerfile: task.dockerfile().map(|path| path.as_str().to_owned()),
            read: [workspace].into_iter().chain(mounts).collect(),
            needs: task.needs.clone(),
            recipes: recipes.collect::<Result<_, Error>>()?,
        })
    }
}

/// What a task has the user's own model play. As for the judge, the widest reach is shown.
fn played_parts(task: &Task) -> Vec<ReviewedCommand> {
    let part = |role: &str, text: String| ReviewedCommand {
        role: role.to_owned(),
        command: format!("# {}", text.replace('\n', "\n# ")),
        network: Reach::All,
        env: Vec::new(),
    };
    let plays = "Has your model, with your key, play";
    let user = task.user.iter().map(|text| part("user", format!("{plays} the user:\n{text}")));
    let programs = task.commands.iter().filter_map(|mock| {
        Some(part("simulate", format!("{plays} `{}`:\n{}", mock.program, mock.simulate.as_ref()?)))
    });
    let servers = task.mocks.iter().map(|folder| {
        part("mocks", format!("{plays} any tool in `{folder}` that has no fixed answer."))
    });
    user.chain(programs).chain(servers).collect()
}

impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Pack {} {}", self.name, printable(&self.version))?;
        writeln!(
            f,
            "  source   {}\n  commit   {}",
            printable(&self.source),
            printable(&self.commit)
        )?;
        writeln!(f, "  identity {}", self.identity)?;
        self.changes.iter().try_for_each(|changes| changes.fmt(f))?;
        self.tasks.iter().try_for_each(|task| task.fmt(f))
    }
}

impl fmt::Display for ReviewedTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Each line starts with `|`, so that a pack's text cannot be mistaken for the review's own.
        let quote = |f: &mut fmt::Formatter<'_>, text: &str| {
            text.trim_end_matches('\n')
                .split('\n')
                .try_for_each(|line| writeln!(f, "    | {}", printable(line)))
        };
        f.write_char('\n')?;
        writeln!(
            f,
            "Task {}\n  reads the system, toolchains, {}",
            self.id,
            printable(&self.read.join(", "))
        )?;
        for (name, value) in &self.variables {
            writeln!(f, "  sets {}={}", printable(name), printable(value))?;
        }
        for ReviewedCommand { role, command, network, env } in &self.commands {
            let env = if env.is_empty() { "none".to_owned() } else { env.join(", ") };
            writeln!(f, "  {role} (network: {network}; your variables: {})", printable(&env))?;
            quote(f, command)?;
        }
        self.image
            .iter()
            .try_for_each(|image| writeln!(f, "  runs on the image {}", printable(image)))?;
        self.needs.iter().try_for_each(|need| writeln!(f, "  needs {}", printable(need)))?;
        self.recipes.iter().try_for_each(|(path, text)| {
            let fate = if self.dockerfile.as_ref() == Some(path) {
                "built by your engine, outside the sandbox and with your network"
            } else {
                "never built"
            };
            writeln!(f, "  {} ({fate})", printable(path))?;
            quote(f, text)
        })
    }
}

#[test]
fn a_review_shows_what_the_users_model_would_play() {
    let temp = tempfile::tempdir().unwrap();
    let mock = toml::from_str("program = 'gh'\nsimulate = 'No pull requests.'").unwrap();
    let task = Task { user: Some("Say no.".to_owned()), commands: vec![mock], ..Task::default() };

    let review =
        ReviewedTask::new(&Project::empty(temp.path()).unwrap(), &task).unwrap().to_string();

    for part in ["play the user:\n    | # Say no.", "play `gh`:\n    | # No pull requests."] {
        assert!(review.contains(part), "{review}");
    }
}
