//! A task that is listed and pinned, ready to hand out verified copies of its parts.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::progress::Monitor;
use testbay_base::tree::{Checksum, Layout, Tree};

use super::PinnedFiles;
use super::sources::{Part, Sources};
use crate::manifest::lock::{PinnedTask, PinnedTree};
use crate::mocks::Mocks;
use crate::model::{Id, Reach, SetupCachePolicy, Task};
use crate::skill::{Skill, SkillSet};

/// Marks a prompt that stands in for one that nobody has written yet.
pub const PLACEHOLDER: &str = "TESTBAY-PLACEHOLDER-PROMPT";
/// The conversation that a case continues, in the agent's home folder.
pub const HISTORY: &str = "history.jsonl";
/// Names the folder that holds a case's scaffold script and its fixtures.
pub const SCAFFOLD_VARIABLE: &str = "TESTBAY_SCAFFOLD";

#[derive(Debug)]
pub struct ResolvedTask {
    /// Its settings, as its source wrote them.
    pub config: Task,
    /// How to name it again, when it is not the project's own: `pack:task`, or a path.
    pub reference: Option<String>,
    /// What the task is called in a run.
    pub name: String,
    /// What its trials' folders are named after: `name`, as far as a file name can hold that.
    pub stem: Id,
    /// Covers everything about the task that can change a verdict.
    pub checksum: Checksum,
    /// Its skills and plugins. They are not in its checksum, so that it stays the same task when they
    /// are edited, and runs before and after can be compared.
    pub skills: SkillSet,
    /// For a case that tests one skill, the folder of that skill in its repository.
    pub skill_folder: Option<String>,
    /// The real paths of its suite and its skills, which an agent's `read` must not uncover.
    pub secret_paths: Vec<std::path::PathBuf>,
    /// What the user lets its set-up and its agent reach, beyond their own `network`.
    pub network: Reach,
    /// The digest that its `image` is pinned to.
    pub image_digest: Option<Checksum>,
    pub(super) parts: BTreeMap<Part, PinnedFiles>,
    prompt: OnceLock<Option<Vec<u8>>>,
    mocks: OnceLock<Mocks>,
}

impl ResolvedTask {
    pub(super) fn new(
        sources: &Sources<'_>,
        task: &Task,
        layouts: Vec<(Part, Layout)>,
        mut pinned: PinnedTask,
    ) -> Self {
        let parts = layouts.into_iter().map(|(part, layout)| {
            let name = part.to_string();
            // A part that was added since pinning then shows as added files.
            let tree =
                pinned.trees.remove(&name).unwrap_or_else(|| PinnedTree::new(Tree::default()));
            (part, PinnedFiles::new(&sources.root, layout, tree, Some(&task.id), name))
        });
        let mut resolved = Self::from_parts(task.clone(), parts.collect());
        if let Some(image) = pinned.image {
            resolved.image_digest = Some(image.digest);
            resolved.checksum = Checksum::of_settings(&(resolved.checksum, image.digest));
        }
        resolved
    }

    pub fn from_parts(config: Task, parts: BTreeMap<Part, PinnedFiles>) -> Self {
        // A plugin case's scaffold may read its whole plugin, and an edit to the plugin must not make this another task.
        let trees: BTreeMap<_, _> = parts
            .iter()
            .filter(|(part, _)| **part != Part::Scaffold || config.claude.is_none())
            .map(|(part, files)| (part.to_string(), files.checksum()))
            .collect();
        Self {
            reference: None,
            name: config.id.to_string(),
            stem: config.id.clone(),
            checksum: Checksum::of_settings(&(config.fingerprint(), trees)),
            skills: SkillSet::default(),
            skill_folder: None,
            secret_paths: Vec::new(),
            image_digest: None,
            config,
            parts,
            prompt: OnceLock::new(),
            mocks: OnceLock::new(),
            network: Reach::None,
        }
    }

    /// Covers everything about the task that can change what an agent does. That leaves out the checks, unless they
    /// decide when the agent is stopped.
    pub fn work_checksum(&self) -> Checksum {
        let mut config = Task {
            expected_output: None,
            solve: None,
            allow_hooks: Default::default(),
            ..self.config.clone()
        };
        if !config.is_trigger {
            config.checks.clear();
        }
        let given =
            self.parts.iter().filter(|(part, _)| !matches!(part, Part::Check(_) | Part::Solution));
        let trees: Vec<_> =
            given.map(|(part, files)| (part.to_string(), files.checksum())).collect();
        Checksum::of_settings(&(config.fingerprint(), trees, self.image_digest, &self.network))
    }

    /// Lets it reach these hosts, unless it says that it is offline.
    pub(crate) fn grant_network(&mut self, more: &Reach) {
        if !more.is_none() && !self.config.is_offline() {
            self.network = std::mem::take(&mut self.network).with(more);
            self.checksum = Checksum::of_settings(&(self.checksum, more));
        }
    }

    /// The hosts that it asks for and does not get, as values for `--allow`.
    pub fn lacking_hosts(&self) -> Vec<String> {
        self.config.network.iter().flat_map(|asked| self.network.lacking(asked)).collect()
    }

    /// Its verified mocks. The files are read once.
    pub fn mocks(&self, monitor: &Monitor) -> Result<&Mocks, Error> {
        const MAX_BYTES: u64 = 64 << 20;
        if let Some(mocks) = self.mocks.get() {
            return Ok(mocks);
        }
        let (mut texts, mut room) = (BTreeMap::new(), MAX_BYTES);
        if let Some(files) = self.part(Part::Mocks) {
            let folder = testbay_base::scratch::private_folder("mocks")?;
            let copy = Dir::open(folder.path())?;
            files.copy(&copy, false, &monitor.silent())?;
            for (path, _) in files.tree().iter() {
                let bytes = copy.read(path, room)?;
                room -= bytes.len() as u64;
                texts.insert(
                    path.to_owned(),
                    testbay_base::text::Decoded::new(&bytes).text.into_owned(),
                );
            }
        }
        let mocks = Mocks::parse(texts)
            .map_err(|note| Error::usage(testbay_base::text::printable(&note.message)))?;
        Ok(self.mocks.get_or_init(|| mocks))
    }

    /// Its one skill, if only the user can start that. A case for Claude Code is run as that tool would run it.
    pub fn manual_skill(&self) -> Option<&Skill> {
        let [skill] = &self.skills.skills[..] else { return None };
        Some(&**skill).filter(|skill| skill.is_manual() && self.config.claude.is_none())
    }

    pub fn part(&self, part: Part) -> Option<&PinnedFiles> {
        self.parts.get(&part)
    }

    pub fn workspace(&self) -> &PinnedFiles {
        &self.parts[&Part::Workspace]
    }

    /// Every file that an agent is given.
    pub fn visible_files(&self) -> impl Iterator<Item = (&str, testbay_base::tree::Fingerprint)> {
        let parts = self.parts.iter().filter(|(part, _)| {
            matches!(
                part,
                Part::Workspace | Part::Mount(_) | Part::FallbackWorkspace | Part::FallbackRoot
            )
        });
        parts.flat_map(|(_, files)| files.tree().iter())
    }

    /// Whether anything is added to its files before the agent starts.
    pub fn has_set_up(&self) -> bool {
        self.config.setup.is_some() || self.config.has_image()
    }

    pub fn has_snapshot(&self) -> bool {
        self.config.setup_cache_policy == SetupCachePolicy::Snapshot && self.has_set_up()
    }

    /// The folder that its manifest's paths start at.
    pub fn project_root(&self) -> &std::path::Path {
        self.workspace().root.path()
    }

    pub fn has_solution(&self) -> bool {
        self.part(Part::Solution).is_some() || self.config.solve.is_some()
    }

    /// The verified bytes of the prompt. The file is read once.
    pub fn prompt(&self, monitor: &Monitor) -> Result<Option<&[u8]>, Error> {
        if let Some(prompt) = self.prompt.get() {
            return Ok(prompt.as_deref());
        }
        let prompt = self.read_prompt(monitor)?;
        Ok(self.prompt.get_or_init(|| prompt).as_deref())
    }

    fn read_prompt(&self, monitor: &Monitor) -> Result<Option<Vec<u8>>, Error> {
        const MAX_BYTES: u64 = 16 << 20;
        let Some(files) = self.part(Part::Prompt) else {
            return Ok(self.config.prompt_text().map(Vec::from));
        };
        let folder = testbay_base::scratch::private_folder("prompt")?;
        files.copy(&Dir::open(folder.path())?, false, &monitor.silent())?;
        Ok(Some(testbay_base::fs::read_limited(&folder.path().join("prompt"), MAX_BYTES)?))
    }
}
