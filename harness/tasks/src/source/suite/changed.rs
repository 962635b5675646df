//! Choosing the suites whose inputs a branch has changed. `--reuse` compares the same inputs.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::path::collapse;

use super::supplies::Fixture;
use super::{InputContent, Suite};
use crate::manifest::Project;
use crate::repository;
use crate::skill::load::SiblingFolders;
use crate::skill::{SKILL_FILE, links, resolve_revision};

/// Keeps the suites that would run differently since the current branch left `revision`, committed or not.
pub fn retain_changed(
    project: &Project,
    suites: &mut Vec<Suite>,
    revision: &str,
) -> Result<(), Error> {
    let mut changes: HashMap<PathBuf, Changes> = HashMap::new();
    for root in suites.iter().map(|suite| &suite.repository.root) {
        if !changes.contains_key(root) {
            let (repository, commit) = resolve_revision(project, root, revision)?;
            let mut paths = repository.changed_since(&commit).map_err(Error::from)?;
            paths.retain(|path| !path.starts_with(project.output_root()));
            changes.insert(
                root.clone(),
                Changes {
                    top: repository.top().to_owned(),
                    paths,
                    known: HashMap::new(),
                    known_siblings: HashMap::new(),
                },
            );
        }
    }
    let of_all = inputs_of_every_suite(project);
    suites.retain(|suite| {
        let Some(changes) = changes.get_mut(&suite.repository.root) else { return true };
        inputs(suite).iter().chain(&of_all).any(|input| changes.reach(input))
            || changes.changes_sibling_of(suite)
    });
    Ok(())
}

/// The manifest, and the project's files that its agents and its judge use.
fn inputs_of_every_suite(project: &Project) -> Vec<PathBuf> {
    let presets = project
        .manifest()
        .presets
        .iter()
        .filter_map(|preset| project.preset_agent(preset.id.as_str()));
    let agents: Vec<_> = project.agents.iter().cloned().chain(presets).collect();
    let skills = agents
        .iter()
        .flat_map(|agent| agent.skills.iter().chain(&agent.plugins))
        .map(|path| path.as_path().to_owned());
    let programs = agents
        .iter()
        .map(|agent| &agent.program)
        .chain(project.judge.iter().map(|judge| &judge.program));
    let files = programs.flat_map(|program| {
        program.all_files().filter_map(|file| file.source.clone()).chain(program.all_read())
    });
    let mut paths: Vec<_> =
        skills.chain(files).map(|path| collapse(&project.root().join(path))).collect();
    paths.push(project.absolute_manifest_path());
    paths
}

fn inputs(suite: &Suite) -> HashSet<PathBuf> {
    // A suite of which no case can run still belongs to the skill that it is in.
    let own_skill =
        suite.repository.upwards(&suite.location).find(|folder| repository::is_skill(folder));
    let mut paths: HashSet<PathBuf> =
        own_skill.into_iter().chain([&*suite.location]).map(Path::to_owned).collect();
    paths.extend(
        suite.repository.upwards(&suite.location).take(3).map(|folder| folder.join(SKILL_FILE)),
    );
    for case in &suite.runnable {
        let files = case.inputs.iter().filter_map(|input| {
            if let InputContent::Path(path) = &input.content { Some(path) } else { None }
        });
        paths.extend(
            files
                .chain(&case.skill_folders.tested)
                .chain(&case.skill_folders.supporting)
                .chain(&case.skill_folders.plugins)
                .chain(&case.scaffold_root)
                .chain(&case.history)
                .chain(&case.mocks)
                .chain(case.fixture.iter().map(|fixture| match fixture {
                    Fixture::Folder(folder) => folder,
                    Fixture::Repository => &suite.repository.root,
                }))
                .cloned(),
        );
        if case.skill_folders.follows_links {
            let skills = [&case.skill_folders.tested[..], &case.skill_folders.supporting].concat();
            for skill in links::linked_skills(&skills, &suite.repository).iter().chain(&skills) {
                let links = suite.repository.links_of(skill);
                paths.extend(
                    links
                        .files
                        .iter()
                        .chain(&links.missing)
                        .chain(&links.plugin)
                        .chain([skill])
                        .cloned(),
                );
            }
        }
    }
    paths
}

struct Changes {
    top: PathBuf,
    paths: Vec<PathBuf>,
    known: HashMap<PathBuf, bool>,
    known_siblings: HashMap<PathBuf, bool>,
}

impl Changes {
    /// Whether a changed path is in `input`, is behind one of its links, or is the submodule that holds it.
    fn reach(&mut self, input: &Path) -> bool {
        if let Some(known) = self.known.get(input) {
            return *known;
        }
        let (mut pending, mut seen) = (vec![input.to_owned()], HashSet::new());
        let mut is_reached = false;
        while !is_reached && let Some(path) = pending.pop() {
            if path.starts_with(&self.top) && seen.insert(path.clone()) {
                is_reached = self
                    .paths
                    .iter()
                    .any(|changed| changed.starts_with(&path) || path.starts_with(changed));
                pending.extend(path.canonicalize().into_iter().chain(link_targets(&path)));
            }
        }
        self.known.insert(input.to_owned(), is_reached);
        is_reached
    }

    /// Whether a skill that its queries compete with was edited, added or removed.
    fn changes_sibling_of(&mut self, suite: &Suite) -> bool {
        let folders: HashSet<_> =
            suite.runnable.iter().filter_map(|case| case.skill_folders.siblings.as_ref()).collect();
        folders.into_iter().any(|folders| {
            let SiblingFolders::In(parent) = folders else { return false };
            if !self.known_siblings.contains_key(parent) {
                let is_changed = self.paths.iter().any(|path| {
                    path.ends_with(SKILL_FILE) && path.ancestors().nth(2) == Some(parent)
                }) || suite
                    .repository
                    .skills_in(parent)
                    .iter()
                    .any(|skill| self.reach(&skill.join(SKILL_FILE)));
                self.known_siblings.insert(parent.clone(), is_changed);
            }
            self.known_siblings[parent]
        })
    }
}

/// The targets of the links at or beneath `path`. They are not resolved, so a deleted target is among them.
fn link_targets(path: &Path) -> Vec<PathBuf> {
    let target = |link: &Path| Some(collapse(&link.with_file_name(link.read_link().ok()?)));
    if let Some(target) = target(path) {
        return vec![target];
    }
    let walk = ignore::WalkBuilder::new(path)
        .hidden(false)
        .ignore(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    walk.flatten()
        .filter(ignore::DirEntry::path_is_symlink)
        .filter_map(|entry| target(entry.path()))
        .collect()
}
