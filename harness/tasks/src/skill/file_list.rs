//! Listing a skill's or a case's files for copying. Links are followed only inside the repository, and the answer
//! key is always left out.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use testbay_base::path::WorkspacePath;
use testbay_base::tree::{Content, Item, Layout};

use super::SKILL_FILE;
use super::answers::{Withhold, answer_key, is_answer_key};
use crate::repository::{Repository, is_plugin, is_skill};
use crate::source::suite::fields;
use crate::workspace::sources::find_collision;

const MAX_FILES: usize = 100_000;
const MAX_DEPTH: usize = 60;

fn is_generated(name: &std::ffi::OsStr) -> bool {
    [".git", ".testbay", "testbay.lock", "__pycache__", ".DS_Store"]
        .iter()
        .any(|generated| name == *generated)
}

pub(crate) struct FileList<'a> {
    pub repository: &'a Repository,
    items: BTreeMap<WorkspacePath, Content>,
    withhold: Withhold,
    /// The suite that is being run, if it may be outside what is listed.
    suite: Option<PathBuf>,
    pub answer_key: Vec<PathBuf>,
    /// The paths that were left out because they give answers away, apart from the usual `evals`.
    pub withheld: Vec<PathBuf>,
    /// The `SKILL.md` of each skill that must stay out, with any copy of it.
    skill_pages: Vec<String>,
    /// What git ignores in a skill. Its users do not have that, and it may hold its author's keys.
    pub ignored: Vec<PathBuf>,
    untracked: HashSet<PathBuf>,
    /// Stray files of a plugin, outside its skills, whose names a workspace cannot have.
    pub unportable: Vec<PathBuf>,
    /// The links that were not followed.
    pub skipped_links: Vec<PathBuf>,
}

impl<'a> FileList<'a> {
    pub fn new(repository: &'a Repository, withhold: Withhold, suite: Option<PathBuf>) -> Self {
        Self {
            repository,
            items: BTreeMap::new(),
            withhold,
            answer_key: Vec::from_iter(suite.clone()),
            suite,
            withheld: Vec::new(),
            skill_pages: Vec::new(),
            ignored: Vec::new(),
            untracked: HashSet::new(),
            unportable: Vec::new(),
            skipped_links: Vec::new(),
        }
    }

    /// Both arms get a case's inputs, so a folder among those must not bring in the skill under test.
    pub fn leave_out_skills(&mut self, skills: &[PathBuf]) {
        self.skill_pages.extend(
            skills.iter().filter_map(|skill| fields::read_text(&skill.join(SKILL_FILE)).ok()),
        );
    }

    pub fn add_text(&mut self, at: WorkspacePath, text: String) {
        self.items.insert(at, Content::Text { text, executable: false });
    }

    /// Adds a real file or folder. The error says why the case cannot run.
    pub fn add(&mut self, real: &Path, at: WorkspacePath) -> Result<(), String> {
        self.find_withheld(real);
        self.add_entry(real, at, &mut Vec::new())
    }

    /// Adds a folder's content at the root, and keeps the files that are listed already. The manifest may name a
    /// folder outside the suite's repository, and then all source paths start at `project` instead.
    pub fn add_beneath(&mut self, folder: &Path, project: &'a Repository) -> Result<(), String> {
        let shown = project.relative(folder).display();
        if self.repository.resolve(folder).is_err() {
            let inner = self
                .repository
                .root
                .strip_prefix(&project.root)
                .map_err(|_| format!("`{shown}` is not a folder in its repository"))?;
            for content in self.items.values_mut() {
                if let Content::File(path) = content {
                    *path = inner.join(&path);
                }
            }
            self.repository = project;
        }
        let real = self.repository.resolve(folder).ok().filter(|real| real.is_dir());
        self.add(
            &real.ok_or_else(|| {
                format!(
                    "`{shown}` is not a folder; paths in the manifest start at the project root"
                )
            })?,
            WorkspacePath::root(),
        )
    }

    /// Adds what git tracks of the repository, without any evals, and without the manifest, which may describe a case.
    pub fn add_repository(&mut self) -> Result<(), String> {
        let root = &self.repository.root;
        let untracked = testbay_base::git::Repository::around(root)
            .filter(|git| git.top() == root)
            .and_then(|git| git.untracked_paths().ok());
        let untracked =
            untracked.ok_or("its `fixture` is the repository, but it is in no git checkout")?;
        self.untracked = untracked.iter().map(|path| root.join(path)).collect();
        self.untracked.extend(
            ["testbay.toml", "testbay.json"].map(|name| self.repository.project_root.join(name)),
        );
        self.withhold = Withhold::Evals;
        self.add(root, WorkspacePath::root())?;
        (self.ignored, self.withheld) = Default::default();
        Ok(())
    }

    fn find_withheld(&mut self, real: &Path) {
        self.answer_key.extend(answer_key(
            real,
            self.withhold,
            self.suite.as_deref(),
            self.repository,
        ));
        if self.withhold == Withhold::Evals && real.is_dir() {
            let ignored = testbay_base::git::ignored_inside(real).into_iter();
            let is_withheld_anyway = |path: &PathBuf| {
                path.strip_prefix(real).is_ok_and(|inside| inside.iter().any(is_generated))
                    || self.answer_key.iter().any(|key| path.starts_with(key))
            };
            self.ignored.extend(ignored.filter(|path| !is_withheld_anyway(path)));
        }
    }

    /// `open_folders` are those being listed, which a link must not lead back into.
    fn add_entry(
        &mut self,
        real: &Path,
        at: WorkspacePath,
        open_folders: &mut Vec<PathBuf>,
    ) -> Result<(), String> {
        if self.items.len() > MAX_FILES || open_folders.len() > MAX_DEPTH {
            return Err(format!(
                "it has more than the limit of {MAX_FILES} files, or folders more than {MAX_DEPTH} deep"
            ));
        }
        let page = if real.ends_with(SKILL_FILE) { real.to_owned() } else { real.join(SKILL_FILE) };
        if !self.skill_pages.is_empty()
            && page.is_file()
            && fields::read_text(&page).is_ok_and(|text| self.skill_pages.contains(&text))
        {
            return Ok(());
        }
        if real.is_file() {
            self.items
                .entry(at)
                .or_insert(Content::File(self.repository.relative(real).to_owned()));
            return Ok(());
        }
        if !real.is_dir() || open_folders.iter().any(|folder| folder == real) {
            return Ok(());
        }
        let unreadable = |error: std::io::Error| {
            format!("{} cannot be read: {error}", self.repository.relative(real).display())
        };
        let entries = std::fs::read_dir(real)
            .and_then(|entries| entries.collect::<Result<Vec<_>, _>>())
            .map_err(unreadable)?;
        open_folders.push(real.to_owned());
        let owns_evals = self.withhold == Withhold::Evals && (is_skill(real) || is_plugin(real));
        for entry in entries {
            let (name, path) = (entry.file_name(), entry.path());
            if is_generated(&name)
                || self.ignored.contains(&path)
                || self.untracked.contains(&path)
                || path == self.repository.output_root
                || (owns_evals && name == "evals")
            {
                continue;
            }
            let is_link = entry.file_type().is_ok_and(|file_type| file_type.is_symlink());
            let target =
                if is_link { self.repository.resolve(&path).ok() } else { Some(path.clone()) };
            let Some(target) = target else {
                self.skipped_links.push(path);
                continue;
            };
            if is_link {
                self.find_withheld(&target);
            }
            if (owns_evals && is_answer_key(&name))
                || self
                    .answer_key
                    .iter()
                    .any(|secret| target.starts_with(secret) || path.starts_with(secret))
            {
                if self.withhold == Withhold::Evals {
                    self.withheld.push(path);
                }
                continue;
            }
            match at.join(name.as_ref()) {
                Ok(inner) => self.add_entry(&target, inner, open_folders)?,
                Err(_)
                    if self.withhold == Withhold::Evals
                        && !open_folders.iter().any(|folder| is_skill(folder)) =>
                {
                    self.unportable.push(path)
                }
                Err(error) => return Err(format!("{error}; rename it")),
            }
        }
        open_folders.pop();
        if !at.is_root() {
            self.items.entry(at).or_insert(Content::Folder);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Layout, String> {
        let items: Vec<Item> = self
            .items
            .into_iter()
            .map(|(path, content)| Item { path, content, asset: 0 })
            .collect();
        if let Some((first, second, _)) = find_collision(&items) {
            return Err(format!(
                "`{}` and `{}` cannot both be in one workspace; rename one",
                first.path, second.path
            ));
        }
        Ok(Layout { items, repositories: Vec::new() })
    }
}
