//! What a skill needs from outside its own folder: other skills, shared files, and its plugin.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use testbay_base::path::collapse;

use super::answers::is_answer_key;
use super::{PluginManifest, SKILL_FILE};
use crate::repository::{PathFault, Repository, children, is_plugin, is_skill};
use crate::source::suite::{discover, fields};

/// An installed skill, such as `.claude/skills/pdf`, is this far below the workspace.
pub(super) const MAX_LEVELS_UP: usize = 3;
const MAX_SCANNED_FILES: usize = 500;
const SCRIPT_EXTENSIONS: [&str; 8] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb"];

#[derive(Debug, Default)]
pub(crate) struct Links {
    /// The skills beside it that it names a file of.
    pub skills: BTreeSet<PathBuf>,
    /// Other files and folders, as it names them, without resolving links.
    pub files: BTreeSet<PathBuf>,
    /// The paths outside its folder that it names and that do not exist.
    pub missing: BTreeSet<PathBuf>,
    /// Its plugin, if that gives it more than its own folder has.
    pub plugin: Option<PathBuf>,
    /// Why a page that it links to cannot be installed with it.
    pub fault: Option<String>,
}

/// Each word of a text that could be a path, and whether it is the target of a Markdown link.
pub(super) fn paths_in(text: &str) -> impl Iterator<Item = (String, bool)> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"\]\(<([^>#\n]+)|(\]\()?((?:\.\./)+\.?[\w@][\w@.+%/-]*|\w[\w+%-]*[./][\w.+%/-]*)",
        )
        .expect("the pattern is valid")
    });
    PATH.captures_iter(text).filter_map(|found| {
        let written = found.get(1).or(found.get(3))?.as_str().trim_end_matches(['.', '/']);
        let path = percent_encoding::percent_decode_str(written).decode_utf8_lossy().into_owned();
        Some((path, found.get(1).or(found.get(2)).is_some()))
    })
}

/// Whether a file may name others that it needs.
pub(super) fn may_link(file: &Path) -> bool {
    has_extension(file, &SCRIPT_EXTENSIONS) || has_extension(file, &["md"])
}

/// Reads `SKILL.md`, and the pages and scripts that it names in turn. A path that leads nowhere is no link, as the
/// skill's users lack that file too.
pub(crate) fn find(skill: &Path, repository: &Repository) -> Links {
    let plugin = repository.upwards(skill).find(|folder| is_plugin(folder));
    let mut needs_plugin =
        plugin.and_then(PluginManifest::read).is_some_and(|manifest| manifest.has_hooks_or_agents)
            || plugin.is_some_and(|plugin| !super::servers::declared_in(plugin).is_empty());
    let (mut links, mut pending) = (Links::default(), vec![skill.join(SKILL_FILE)]);
    let mut seen: HashSet<PathBuf> = HashSet::new();
    for _ in 0..MAX_SCANNED_FILES {
        let Some(file) = pending.pop() else { break };
        let text = fields::read_text(&file).unwrap_or_default();
        needs_plugin |= text.contains("CLAUDE_PLUGIN_ROOT");
        for (written, is_link) in paths_in(&text) {
            // Authors start a path both at the file that holds it and at the skill.
            let targets = [file.parent().unwrap_or(skill), skill]
                .map(|start| collapse(&start.join(&written)));
            let Some(target) = targets.iter().find(|target| target.exists()).cloned() else {
                links.missing.extend(
                    targets
                        .into_iter()
                        .filter(|target| !target.starts_with(skill) && !skill.starts_with(target)),
                );
                continue;
            };
            if skill.starts_with(&target)
                || is_private(&target, skill, repository)
                || !seen.insert(target.clone())
            {
                continue;
            }
            let is_outside = matches!(repository.resolve(&target), Err(PathFault::Outside));
            let is_too_far = levels_up(skill, &target) > MAX_LEVELS_UP;
            if is_outside || is_too_far {
                // A plugin's users get nothing from outside the plugin.
                if is_link && plugin.is_none() && file.starts_with(skill) {
                    let place = if is_outside {
                        "outside the repository"
                    } else {
                        "more than three folders above it"
                    };
                    links.fault.get_or_insert(format!("its skill links to `{written:.200}`, which is {place} and cannot be installed with it; move that file nearer"));
                }
                needs_plugin |= plugin.is_some_and(|plugin| target.starts_with(plugin));
                continue;
            }
            let is_script = has_extension(&target, &SCRIPT_EXTENSIONS);
            let beside = target
                .ancestors()
                .find(|folder| folder.parent() == skill.parent() && is_skill(folder));
            match beside {
                Some(own) if own == skill => {}
                Some(other) => {
                    links
                        .skills
                        .extend(repository.resolve(&other.join(".")).map(|_| other.to_owned()));
                    continue;
                }
                // A script may import the files beside it, which no path names.
                None if is_script && levels_up(skill, &target) < MAX_LEVELS_UP => {
                    let folder = target.parent().filter(|folder| !skill.starts_with(folder));
                    links.files.insert(folder.unwrap_or(&target).to_owned());
                }
                None => drop(links.files.insert(target.clone())),
            }
            if !is_projects_own(skill, &target) {
                let mut pages: Vec<_> = children(&target)
                    .filter(|page| seen.insert(page.clone()))
                    .chain([target.clone()])
                    .filter(|page| page.is_file() && may_link(page))
                    .collect();
                pages.sort();
                pending.append(&mut pages);
            }
        }
    }
    links.plugin = plugin.filter(|_| needs_plugin).map(Path::to_owned);
    links
}

/// The skills that these link to, and those that they link to in turn, apart from these themselves.
pub(crate) fn linked_skills(skills: &[PathBuf], repository: &Repository) -> Vec<PathBuf> {
    let (mut all, mut seen, mut next) =
        (skills.to_vec(), HashSet::<PathBuf>::from_iter(skills.to_vec()), 0);
    while let Some(skill) = all.get(next) {
        let links = repository.links_of(skill);
        all.extend(links.skills.iter().filter(|other| seen.insert(other.to_path_buf())).cloned());
        next += 1;
    }
    all.split_off(skills.len())
}

/// How many folders above the skill's own is the one that holds both it and `target`.
pub(super) fn levels_up(skill: &Path, target: &Path) -> usize {
    skill.ancestors().take_while(|folder| !target.starts_with(folder)).count()
}

/// Whether an agent in the author's project would have this file without the skill too.
pub(super) fn is_projects_own(skill: &Path, target: &Path) -> bool {
    let is_installed_there = skill
        .ancestors()
        .nth(2)
        .and_then(Path::file_name)
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    ["CLAUDE.md", "AGENTS.md", "GEMINI.md"].iter().any(|name| target.ends_with(name))
        && !target.starts_with(skill)
        || (is_installed_there && levels_up(skill, target) == MAX_LEVELS_UP)
}

/// Evals and their results give answers away, and what git ignores may hold the author's keys.
fn is_private(target: &Path, skill: &Path, repository: &Repository) -> bool {
    holds_answers(target, skill) || (!target.starts_with(skill) && repository.ignores(target))
}

pub(super) fn holds_answers(target: &Path, skill: &Path) -> bool {
    target.ancestors().take_while(|folder| !skill.starts_with(folder)).any(|path| {
        path.file_name()
            .is_some_and(|name| is_answer_key(name) || name.as_encoded_bytes().starts_with(b".env"))
            || discover::is_workspace(path)
    })
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}
