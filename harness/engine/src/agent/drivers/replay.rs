//! An agent that plays a script of events and edits, with no model.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Dir, IoError};
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_base::process::Ending;
use testbay_base::text::{Complaint, Decoded, printable};
use testbay_base::tree::{Checksum, EntryKind};
use testbay_runs::journal::Event;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Agent;
use testbay_tasks::workspace::ResolvedTask;

use super::Driver;
use crate::agent::AgentContext;
use crate::agent::summary::EventSummary;
use crate::attempt::{AttemptError, AttemptFolders};

const MAX_BYTES: u64 = 16 << 20;

pub(super) struct Replay {
    checksum: Checksum,
    lines: Vec<(When, Action)>,
}

/// The trials that a line is for. Each key that is given must match.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct When {
    task: Option<String>,
    repetition: Option<Vec<u32>>,
    skill: Option<String>,
}

enum Action {
    Emit(Event),
    Change(Change),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, tag = "type", rename_all = "lowercase")]
enum Change {
    Write {
        path: WorkspacePath,
        content: String,
        /// By default, as the task has it.
        executable: Option<bool>,
    },
    Remove {
        path: WorkspacePath,
    },
}

impl Replay {
    pub fn read(project: &Project, agent: &Agent, path: &ProjectPath) -> Result<Self, Error> {
        let bytes =
            Dir::open(project.root())?.read(path.as_path(), MAX_BYTES).map_err(|error| {
                Error::caused_by(
                    Kind::Source,
                    project.complain(&format!("{}.replay", project.key_of_agent(agent)), error),
                )
            })?;
        let text = Decoded::new(&bytes).text;
        let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let lines = lines.map(|(index, line)| {
            parse(line).map_err(|message| {
                let (file, line) = (project.root().join(path.as_path()), Some(index + 1));
                Error::caused_by(
                    Kind::Source,
                    Complaint { file, line, key: String::new(), message },
                )
            })
        });
        Ok(Self { checksum: Checksum::of(&bytes), lines: lines.collect::<Result<_, _>>()? })
    }
}

impl Driver for Replay {
    fn run(
        &self,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let AgentContext { task, prepared, folders, recorder, .. } = context;
        let applies = |when: &When| {
            let is_this_task =
                |name: &String| *name == task.name || name == task.config.id.as_str();
            let is_installed =
                |name: &String| context.skills.all().any(|skill| skill.name == *name);
            let repetition = prepared.identity.repetition;
            when.task.as_ref().is_none_or(is_this_task)
                && when.repetition.as_ref().is_none_or(|listed| listed.contains(&repetition))
                && when.skill.as_ref().is_none_or(is_installed)
        };
        let mut emit = |event: &Event| {
            summary.add(event);
            recorder.event(event)
        };
        emit(&Event::Session { model: None, agent_version: None, skills: None, scripted: true })?;
        for (_, action) in self.lines.iter().filter(|(when, _)| applies(when)) {
            match action {
                Action::Emit(event) => emit(event)?,
                Action::Change(change) => {
                    emit(&Event::Edit { path: change.apply(task, folders)?.to_owned() })?
                }
            }
        }
        Ok(Ending::Exited(0))
    }

    fn is_scripted(&self) -> bool {
        true
    }

    fn has_events(&self) -> bool {
        true
    }

    fn checksum(&self) -> Option<Checksum> {
        Some(self.checksum)
    }
}

impl Change {
    /// Returns the path that it changed.
    fn apply(&self, task: &ResolvedTask, folders: &AttemptFolders<'_>) -> Result<&str, IoError> {
        let (Self::Write { path, .. } | Self::Remove { path }) = self;
        let (parent, name) = folders.workspace()?.clear_path(Path::new(path.as_str()))?;
        match self {
            Self::Write { content, executable, .. } => {
                let pinned = task.workspace().tree().get(path.as_str());
                let is_executable = executable
                    .unwrap_or(pinned.is_some_and(|file| file.kind == EntryKind::Executable));
                parent.write_plain(name, content.as_bytes(), is_executable)?;
            }
            Self::Remove { .. } if folders.is_overlay() => parent.whiteout(name)?,
            Self::Remove { .. } => {}
        }
        Ok(path.as_str())
    }
}

fn parse(line: &str) -> Result<(When, Action), String> {
    let explain = |error: serde_json::Error| printable(&error.to_string()).into_owned();
    let Value::Object(mut fields) = serde_json::from_str(line).map_err(explain)? else {
        return Err("write one JSON object on each line".to_owned());
    };
    let when = fields.shift_remove("when").map(When::deserialize).transpose().map_err(explain)?;
    let value = Value::Object(fields);
    let action = if value["type"] == "write" || value["type"] == "remove" {
        let change = Change::deserialize(value).map_err(explain)?;
        let (Change::Write { path, .. } | Change::Remove { path }) = &change;
        if path.is_root() {
            return Err("`path` must name a file in the workspace".to_owned());
        }
        Action::Change(change)
    } else {
        let unknown = format!(
            "{} is not a `type` that an agent has; use `write`, `remove`, or an event such as `message`",
            printable(&value["type"].to_string())
        );
        match Event::deserialize(value).map_err(explain)? {
            event if event.is_from_agent() => Action::Emit(event),
            _ => return Err(unknown),
        }
    };
    Ok((when.unwrap_or_default(), action))
}
