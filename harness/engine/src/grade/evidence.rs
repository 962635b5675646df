//! Everything that a grader may know about an attempt.

use std::cell::OnceCell;
use std::path::Path;

use testbay_base::fs::Dir;
use testbay_base::progress::Monitor;
use testbay_runs::journal::Secrets;
use testbay_runs::result::{AgentRun, PATCH};
use testbay_runs::transcript::Transcript;
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::ResolvedTask;

use super::document::{Format, MAX_FILE_BYTES};
use super::final_tree::FinalTree;
use super::hooks::{self, Restoration};
use crate::attempt::{AttemptError, AttemptFolders};

pub(crate) struct Evidence<'a> {
    /// The workspace as the agent left it.
    pub(super) tree: FinalTree<'a>,
    /// How the agent ended and which skills it used. `None` if testbay did not run it.
    pub(super) agent_run: Option<&'a AgentRun>,
    pub(super) skills: &'a SkillSet,
    /// It is read only if a check asks for it.
    transcript: OnceCell<Transcript>,
    /// The test-runner hooks that the agent changed, each with its original content.
    restorations: Vec<Restoration>,
    folders: &'a AttemptFolders<'a>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        tree: FinalTree<'a>,
        task: &ResolvedTask,
        folders: &'a AttemptFolders<'a>,
        agent_run: Option<&'a AgentRun>,
        skills: &'a SkillSet,
        monitor: &Monitor,
    ) -> Result<Self, AttemptError> {
        let restorations = hooks::find(&tree, task, folders, monitor)?;
        Ok(Self { tree, agent_run, skills, transcript: OnceCell::new(), restorations, folders })
    }

    /// Writes `changes.patch`.
    pub fn save_patch(&self, secrets: &Secrets, monitor: &Monitor) -> Result<(), AttemptError> {
        let patch = super::patch::render(&self.tree, secrets, monitor)?;
        Ok(self.folders.write_atomic(PATCH, &patch)?)
    }

    /// What the agent said and did.
    pub(super) fn transcript(&self) -> Result<&Transcript, AttemptError> {
        if let Some(transcript) = self.transcript.get() {
            return Ok(transcript);
        }
        let has_events = self.agent_run.is_some_and(|run| run.tool_calls.is_some());
        let transcript = Transcript::read(self.folders.root, has_events)?;
        Ok(self.transcript.get_or_init(|| transcript))
    }

    /// A file's text, which for a document is what the judge reads. `None` if there is no such file. The inner error
    /// says why it cannot be read.
    pub(super) fn text_of(
        &self,
        path: &Path,
    ) -> Result<Option<Result<String, String>>, AttemptError> {
        let text = |bytes: Vec<u8>| {
            let format = Format::of(path, &bytes);
            if format.is_document() { format.text(&bytes) } else { Format::Text.text(&bytes) }
        };
        match self.tree.read_file(path, MAX_FILE_BYTES) {
            Err(error) if error.is_too_large() => {
                Ok(Some(Err("it is larger than 50 MiB".to_owned())))
            }
            read => Ok(read?.map(text)),
        }
    }

    /// A copy of the final tree that nothing has run in, with the test-runner hooks restored.
    pub(super) fn private_copy(&self, is_layer: bool) -> Result<Dir, AttemptError> {
        let copy = self.tree.copy(is_layer)?;
        for restoration in &self.restorations {
            restoration.apply(&copy, is_layer)?;
        }
        Ok(copy)
    }

    /// The restored hooks that a result should name.
    pub(super) fn restored_hooks(&self) -> impl Iterator<Item = &Path> {
        self.restorations.iter().filter(|hook| hook.is_reported).map(|hook| &*hook.path)
    }
}
