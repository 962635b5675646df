//! What one stored attempt made: its conversation with the user, and its files. It names neither the arm nor the skill.

use std::path::{Component, Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::{Dir, optional};
use testbay_base::progress::Monitor;
use testbay_base::tree::capture::Capture;
use testbay_runs::patch::{self, Action, Body};
use testbay_runs::result::{AttemptResult, PATCH, PROMPT};
use testbay_runs::transcript::Transcript;
use testbay_tasks::workspace::WORKSPACE;

use crate::agent::OUTSIDE;
use crate::grade::document::MAX_FILE_BYTES;

const MAX_BYTES: u64 = 64 << 20;
/// Files and folders that tools write. They would crowd out the agent's own work.
#[rustfmt::skip]
pub(crate) const GENERATED: [&str; 17] = [
    "node_modules", "__pycache__", "site-packages", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv", ".next",
    "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "Cargo.lock", "uv.lock", "poetry.lock", "go.sum", "composer.lock",
];

pub(crate) struct Work {
    pub prompt: String,
    /// The agent's reply of each turn, with what the user said in between.
    pub messages: Vec<String>,
    pub files: Vec<MadeFile>,
}

pub(crate) struct MadeFile {
    pub path: PathBuf,
    pub action: Action,
    /// Known only if the workspace was kept.
    pub is_executable: bool,
    /// For a text file that was there before.
    pub diff: Option<String>,
    /// `None` if it is removed, is too large, or is only in a workspace that was not kept.
    pub content: Option<Vec<u8>>,
}

impl Work {
    /// No symlink is followed, so nothing outside the attempt is read.
    pub fn read(attempt: &Dir, result: &AttemptResult) -> Result<Self, Error> {
        let text = |name| -> Result<String, Error> {
            let bytes = optional(attempt.read(name, MAX_BYTES))?.unwrap_or_default();
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let has_events = result.agent_run.as_ref().is_some_and(|run| run.tool_calls.is_some());
        // An attempt's path holds its cell's name, which holds the arm's.
        let cell = format!("cells/{}", result.identity.cell_id);
        let transcript = Transcript::read(attempt, has_events)?;
        let messages =
            transcript.turns().into_iter().map(|message| message.replace(&cell, "cells/trial"));
        let mut room = MAX_BYTES;
        let mut read = |path: PathBuf| {
            let content = attempt.read(path, MAX_FILE_BYTES.min(room)).ok()?;
            room -= content.len() as u64;
            Some(content)
        };
        let (patch, mut files) = (text(PATCH)?, Vec::new());
        for change in patch::changes(&patch) {
            if change.path.iter().any(|name| GENERATED.iter().any(|generated| name == *generated)) {
                continue;
            }
            let is_in_workspace = change.action != Action::Removed
                && change.path.components().all(|part| matches!(part, Component::Normal(_)));
            let kept = is_in_workspace.then(|| Path::new(WORKSPACE).join(&change.path));
            let is_executable = kept.as_ref().is_some_and(|path| has_execute_bit(attempt, path));
            let content = change.content().or_else(|| read(kept?));
            let diff = match change.body {
                Body::Hunks(hunks) if change.action == Action::Changed => Some(hunks.to_owned()),
                _ => None,
            };
            files.push(MadeFile {
                path: change.path,
                action: change.action,
                is_executable,
                diff,
                content,
            });
        }
        if let Some(outside) = optional(attempt.child(OUTSIDE))? {
            for path in Capture::list().run(&outside, &Monitor::default())?.entries.into_keys() {
                let content = read(Path::new(OUTSIDE).join(&path));
                files.push(MadeFile {
                    path: Path::new(OUTSIDE).join(path),
                    action: Action::Added,
                    is_executable: false,
                    diff: None,
                    content,
                });
            }
        }
        Ok(Self { prompt: text(PROMPT)?, messages: messages.collect(), files })
    }

    /// The work of two attempts, and the shorter of their prompts. The longer one may start by invoking a skill.
    pub fn read_pair(attempts: &[PathBuf; 2]) -> Result<(String, [Self; 2]), Error> {
        let [first, second] = attempts.each_ref().map(|root| {
            let result = AttemptResult::open(root)?
                .ok_or_else(|| Error::usage(format!("{} has no result", root.display())))?;
            Self::read(&Dir::open(root)?, &result)
        });
        let pair = [first?, second?];
        let prompt = std::cmp::min_by_key(&pair[0].prompt, &pair[1].prompt, |prompt| prompt.len());
        Ok((prompt.clone(), pair))
    }
}

fn has_execute_bit(top: &Dir, path: &Path) -> bool {
    let status = || top.descend(path.parent()?).ok()?.stat(path.file_name()?).ok();
    status().is_some_and(|status| status.st_mode & 0o100 != 0)
}
