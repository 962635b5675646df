//! The folder that a suite's paths must stay inside, and the skills in it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use testbay_base::path::collapse;
use testbay_base::sync::locked;

use crate::manifest::Project;
use crate::skill::links::{self, Links};
use crate::skill::{PLUGIN_MANIFESTS, SKILL_FILE, front_matter_value};
use crate::source::suite::{discover, fields};

/// How far below a suite's own folder its skill is looked for.
const MAX_SKILL_DEPTH: usize = 5;

#[derive(Debug, Clone)]
pub(crate) struct Repository {
    pub root: PathBuf,
    /// Where runs are kept, which holds earlier answers.
    pub output_root: PathBuf,
    pub project_root: PathBuf,
    pub index: Arc<Index>,
}

/// Caches by folder, because many suites look up the same skills, links and ignored paths.
#[derive(Debug, Default)]
pub(crate) struct Index {
    skills: Mutex<HashMap<PathBuf, Arc<NamedSkills>>>,
    links: Mutex<HashMap<PathBuf, Arc<Links>>>,
    ignored: Mutex<HashMap<PathBuf, HashSet<PathBuf>>>,
}

#[derive(Debug)]
struct NamedSkills {
    all: Vec<PathBuf>,
    by_name: HashMap<String, usize>,
}

impl Index {
    fn beneath(&self, top: &Path) -> Arc<NamedSkills> {
        let search = || {
            let (all, mut by_name) = (skills_beneath(top), HashMap::new());
            let declared = all
                .iter()
                .enumerate()
                .filter_map(|(index, skill)| Some((index, declared_name(skill)?)));
            for (index, name) in
                all.iter().map(|skill| folder_name(skill)).enumerate().chain(declared)
            {
                by_name.entry(plain_name(&name)).or_insert(index);
            }
            Arc::new(NamedSkills { all, by_name })
        };
        Arc::clone(locked(&self.skills).entry(top.to_owned()).or_insert_with(search))
    }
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
            index: Arc::default(),
        }
    }

    pub fn of_project(project: &Project) -> Self {
        let root = project.root().to_owned();
        Self {
            project_root: root.clone(),
            output_root: project.output_root(),
            root,
            index: Arc::default(),
        }
    }

    /// The project that it is run from.
    pub fn project(&self) -> Self {
        Self { root: self.project_root.clone(), ..self.clone() }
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

    pub fn ignores(&self, path: &Path) -> bool {
        let mut by_root = locked(&self.index.ignored);
        let ignored = by_root
            .entry(self.root.clone())
            .or_insert_with(|| testbay_base::git::ignored_inside(&self.root).into_iter().collect());
        path.ancestors().any(|above| ignored.contains(above))
    }

    pub fn links_of(&self, skill: &Path) -> Arc<Links> {
        let mut known = locked(&self.index.links);
        Arc::clone(
            known.entry(skill.to_owned()).or_insert_with(|| Arc::new(links::find(skill, self))),
        )
    }

    /// `folder` and those above it, up to the root.
    pub fn upwards<'p>(&self, folder: &'p Path) -> impl Iterator<Item = &'p Path> {
        folder.ancestors().take_while(|folder| folder.starts_with(&self.root))
    }

    /// The folders that a suite's skill is looked for in, the nearest first.
    fn search_folders<'p>(&self, suite: &'p Path) -> impl Iterator<Item = &'p Path> {
        let mut is_past_plugin = false;
        self.upwards(suite)
            .skip(1)
            .take(MAX_SKILL_DEPTH + 1)
            .take_while(move |top| !std::mem::replace(&mut is_past_plugin, is_plugin(top)))
    }

    /// The skill of this name that is nearest to a suite.
    pub fn skill_named(&self, suite: &Path, name: &str) -> Option<PathBuf> {
        self.search_folders(suite).find_map(|top| {
            let skills = self.index.beneath(top);
            skills.by_name.get(&plain_name(name)).map(|index| skills.all[*index].clone())
        })
    }

    /// The skill that a JSON suite tests: the one that it is in, or else the one that it or its path names, or else the
    /// only one near it.
    pub fn skill_of(&self, suite: &Path, name: Option<&str>) -> Result<PathBuf, String> {
        let folder = suite.parent().unwrap_or(suite);
        let around = self.upwards(folder).take(MAX_SKILL_DEPTH).find(|folder| is_skill(folder));
        if let Some(skill) = around.filter(|skill| *skill != self.root) {
            return Ok(skill.to_owned());
        }
        // A repository may keep a skill's evals in `evals/<skill>/`, `<skill>.json` or `<skill>-workspace/`.
        let in_path = suite
            .file_stem()
            .into_iter()
            .chain(self.relative(folder).iter().rev())
            .filter_map(|name| name.to_str());
        let in_path = in_path
            .flat_map(|name| {
                [name, name.trim_end_matches("-workspace"), name.split('.').next().unwrap_or(name)]
            })
            .filter(|name| !discover::is_eval_folder(name.as_ref()));
        let named = name
            .into_iter()
            .chain(in_path.filter(|_| around.is_none()))
            .find_map(|name| self.skill_named(suite, name));
        if let Some(skill) = named.or(around.map(Path::to_owned)) {
            return Ok(skill);
        }
        let nearest = self
            .search_folders(suite)
            .map(|top| self.index.beneath(top))
            .find(|skills| !skills.all.is_empty());
        let unnamed = nearest.as_ref().map_or(&[][..], |skills| &skills.all);
        // The suite is in `skills/<name>/evals/`, and that skill's page is gone.
        let is_orphan_beside = |other: &Path| {
            other.parent().is_some_and(|all| {
                all.ends_with("skills") && folder.ancestors().nth(2) == Some(all)
            }) && folder.file_name().is_some_and(discover::is_eval_folder)
        };
        match (unnamed, name) {
            ([other, ..], _) if is_orphan_beside(other) => {
                Err(format!("the folder that it is in has no {SKILL_FILE}; restore that, or remove the evals"))
            }
            ([only], _) => Ok(only.clone()),
            ([], _) => Err(format!("there is no {SKILL_FILE} above or beside it; move it into its skill's evals/ folder")),
            (_, Some(name)) => Err(format!("no skill near it is named `{name}`; correct its `skill_name`")),
            (_, None) => Err("there are several skills near it; name one in `skill_name`, or move it into that skill's evals/ folder".to_owned()),
        }
    }

    /// The skills directly in this folder, in order.
    pub fn skills_in(&self, folder: &Path) -> Vec<PathBuf> {
        let mut skills: Vec<_> = children(folder)
            .filter(|_| folder.starts_with(&self.root))
            .filter(|path| is_skill(path) && self.resolve(&path.join(SKILL_FILE)).is_ok())
            .collect();
        skills.sort();
        skills
    }
}

/// The real path, except that a link inside a skill is kept, so that evals which are linked in still belong to the skill.
pub(crate) fn locate(path: &Path) -> std::io::Result<PathBuf> {
    let (real, written) = (path.canonicalize()?, collapse(&std::path::absolute(path)?));
    let in_skill = written
        .ancestors()
        .find(|folder| is_skill(folder))
        .and_then(|skill| Some(skill.canonicalize().ok()?.join(written.strip_prefix(skill).ok()?)));
    Ok(in_skill
        .filter(|kept| kept.canonicalize().is_ok_and(|same| same == real))
        .map_or(real, |kept| kept.components().collect()))
}

pub(crate) fn is_skill(folder: &Path) -> bool {
    folder.join(SKILL_FILE).is_file()
}

pub(crate) fn is_plugin(folder: &Path) -> bool {
    PLUGIN_MANIFESTS.iter().any(|name| folder.join(name).is_file())
}

/// The paths in a folder, in no order. A folder that cannot be read has none.
pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn folder_name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether that is its folder's name or the one in its front matter, with or without a `plugin:` prefix.
pub(crate) fn has_name(skill: &Path, name: &str) -> bool {
    plain_name(&folder_name(skill)) == plain_name(name)
        || declared_name(skill).is_some_and(|own| plain_name(&own) == plain_name(name))
}

fn declared_name(skill: &Path) -> Option<String> {
    front_matter_value(&fields::read_text(&skill.join(SKILL_FILE)).ok()?, "name").map(str::to_owned)
}

/// `plugin:Tidy Up` and `/tidy_up` are both `tidy-up`.
fn plain_name(name: &str) -> String {
    name.rsplit(':')
        .next()
        .unwrap_or(name)
        .trim()
        .trim_start_matches('/')
        .to_lowercase()
        .replace([' ', '_'], "-")
}

/// Those in hidden folders come last, as they are usually installed copies of the others.
fn skills_beneath(top: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.standard_filters(false).max_depth(Some(MAX_SKILL_DEPTH)).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        !discover::is_skipped(entry.file_name())
            && !discover::is_eval_folder(entry.file_name())
            && !discover::is_workspace(entry.path())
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
