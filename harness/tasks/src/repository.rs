//! The folder that a suite's paths must stay inside, and the skills in it.

use std::path::{Path, PathBuf};

use testbay_base::path::collapse;

use crate::manifest::Project;
use crate::skill::{PluginManifest, SKILL_FILE, front_matter_value};
use crate::source::suite::{discover, fields};

/// How far below a suite's own folder its skill is looked for.
const MAX_SKILL_DEPTH: usize = 5;

#[derive(Debug, Clone)]
pub(crate) struct Repository {
    pub root: PathBuf,
    /// Where runs are kept, which holds earlier answers.
    pub output_root: PathBuf,
    pub project_root: PathBuf,
}

pub(crate) enum PathFault {
    Missing,
    Outside,
}

impl Repository {
    /// The git checkout around a suite, or else the project if it is in that, or else its own plugin or
    /// skill. It is never the home folder, from which a stranger's suite could name the user's keys.
    pub fn around(suite: &Path, project: &Project) -> Self {
        let home = std::env::home_dir()
            .and_then(|home| home.canonicalize().ok())
            .unwrap_or_else(|| "/".into());
        let above = || suite.ancestors().skip(1).filter(|folder| !home.starts_with(folder));
        let root = (above().find(|folder| folder.join(".git").exists()))
            .or_else(|| above().find(|folder| *folder == project.root()))
            .or_else(|| above().find(|folder| is_plugin(folder)))
            .or_else(|| above().find(|folder| is_skill(folder)))
            .or_else(|| above().next());
        Self {
            root: root.unwrap_or(suite).to_owned(),
            output_root: project.output_root(),
            project_root: project.root().to_owned(),
        }
    }

    pub fn of_project(project: &Project) -> Self {
        let root = project.root().to_owned();
        Self { project_root: root.clone(), output_root: project.output_root(), root }
    }

    pub fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.root).unwrap_or(Path::new(""))
    }

    /// The real path that `path` leads to, if that is inside.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, PathFault> {
        match path.canonicalize() {
            Ok(real) if self.holds(&real) => Ok(real),
            Ok(_) => Err(PathFault::Outside),
            Err(_) if self.holds(&collapse(path)) => Err(PathFault::Missing),
            Err(_) => Err(PathFault::Outside),
        }
    }

    /// `.git` can hold credentials, and the output root holds earlier answers.
    fn holds(&self, real: &Path) -> bool {
        let is_private = |name: &std::ffi::OsStr| {
            name == ".testbay" || testbay_base::path::is_git_name(name.as_encoded_bytes())
        };
        real.starts_with(&self.root)
            && !real.starts_with(&self.output_root)
            && !self.relative(real).iter().any(is_private)
    }

    /// `folder` and those above it, up to the root.
    pub fn upwards<'p>(&self, folder: &'p Path) -> impl Iterator<Item = &'p Path> {
        folder.ancestors().take_while(|folder| folder.starts_with(&self.root))
    }

    /// The skill that a JSON suite tests: the one that it is in, or else the one below it with the name
    /// that it gives, or else the only one there.
    pub fn skill_of(&self, suite: &Path, name: Option<&str>) -> Result<PathBuf, String> {
        let folder = suite.parent().unwrap_or(suite);
        if let Some(skill) =
            self.upwards(folder).take(MAX_SKILL_DEPTH).find(|folder| is_skill(folder))
        {
            return Ok(skill.to_owned());
        }
        // A repository may keep each skill's evals somewhere beneath `evals/<skill>/`.
        let folder_names = self.relative(folder).iter().rev().filter_map(|name| name.to_str());
        let wanted: Vec<&str> = name.into_iter().chain(folder_names).collect();
        let mut unnamed = Vec::new();
        for top in self.upwards(folder).skip(1).take(4) {
            let skills = skills_beneath(top);
            if let Some(skill) =
                wanted.iter().find_map(|name| skills.iter().find(|skill| has_name(skill, name)))
            {
                return Ok(skill.clone());
            }
            if unnamed.is_empty() {
                unnamed = skills;
            }
            if is_plugin(top) {
                break;
            }
        }
        match (&unnamed[..], name) {
            ([other, ..], _) if other.parent().is_some_and(|all| all.ends_with("skills") && folder.parent().and_then(Path::parent) == Some(all)) => {
                Err(format!("the folder that it is in has no {SKILL_FILE}; restore that, or remove the evals"))
            }
            ([only], _) => Ok(only.clone()),
            ([], _) => Err(format!("there is no {SKILL_FILE} above or beside it; move it into its skill's evals/ folder")),
            (_, Some(name)) => Err(format!("no skill near it is named `{name}`; correct its `skill_name`")),
            (_, None) => Err("there are several skills near it; name one in `skill_name`, or move it into that skill's evals/ folder".to_owned()),
        }
    }

    /// The other skills in the same folder as this one, in order.
    pub fn siblings(&self, skill: &Path) -> Vec<PathBuf> {
        let Some(parent) = skill.parent().filter(|parent| parent.starts_with(&self.root)) else {
            return Vec::new();
        };
        let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
        let mut siblings: Vec<_> = entries
            .map(|entry| entry.path())
            .filter(|path| path != skill && is_skill(path))
            .collect();
        siblings.retain(|sibling| self.resolve(&sibling.join(SKILL_FILE)).is_ok());
        siblings.sort();
        siblings
    }
}

pub(crate) fn is_skill(folder: &Path) -> bool {
    folder.join(SKILL_FILE).is_file()
}

pub(crate) fn is_plugin(folder: &Path) -> bool {
    PluginManifest::read(folder).is_some()
}

pub(crate) fn folder_name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether that is its folder's name or the one in its front matter, with or without a `plugin:` prefix.
pub(crate) fn has_name(skill: &Path, name: &str) -> bool {
    let name = name.rsplit(':').next().unwrap_or(name).trim();
    folder_name(skill) == name
        || fields::read_text(&skill.join(SKILL_FILE))
            .is_ok_and(|text| front_matter_value(&text, "name") == Some(name))
}

/// Those in hidden folders come last, as they are usually installed copies of the others.
fn skills_beneath(top: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.standard_filters(false).max_depth(Some(MAX_SKILL_DEPTH)).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        !discover::is_skipped(entry.file_name()) && !discover::is_eval_folder(entry.file_name())
    });
    let files = walk.build().flatten().filter(|entry| entry.file_name() == SKILL_FILE);
    let skills = files.filter_map(|entry| Some(entry.path().parent()?.to_owned()));
    let is_hidden = |skill: &PathBuf| {
        skill
            .strip_prefix(top)
            .is_ok_and(|path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b".")))
    };
    let (hidden, mut visible): (Vec<_>, Vec<_>) = skills.partition(is_hidden);
    let unique: Vec<_> = hidden
        .into_iter()
        .filter(|copy| visible.iter().all(|skill| skill.file_name() != copy.file_name()))
        .collect();
    visible.extend(unique);
    visible
}
