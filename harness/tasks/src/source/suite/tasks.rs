//! From a suite's cases to tasks whose files are pinned as they are now.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;
use testbay_base::text::{printable, suggest};

use super::files::{Listing, Withhold, answer_key};
use super::repository::folder_name;
use super::{Case, InputContent, Suite};
use crate::manifest::Id;
use crate::source::Pick;
use crate::workspace::{
    HISTORY, Part, PinnedFiles, Plugin, PluginManifest, ResolvedTask, SKILL_FILE, Skill,
    SkippedCase, TaskSet,
};

pub(super) fn open(suites: &[Suite], picks: &[Pick], monitor: &Monitor) -> Result<TaskSet, Error> {
    require_matches(suites, picks)?;
    let mut set = TaskSet::default();
    let mut pinner = Pinner {
        roots: HashMap::new(),
        skills: HashMap::new(),
        plugins: HashMap::new(),
        warnings: Vec::new(),
        monitor,
    };
    for suite in suites {
        if picks.contains(&Pick::All) {
            set.skipped.extend(suite.skipped());
        }
        for case in suite.picked(picks) {
            monitor.check()?;
            match pinner.task(suite, case) {
                Ok(task) => set.tasks.push(task),
                Err(message) => {
                    monitor.check()?;
                    let case = case.task.case.as_ref().map(|settings| settings.id.clone());
                    set.skipped.push(SkippedCase { suite: suite.path.clone(), case, message });
                }
            }
        }
        let warnings = suite.warnings.iter().cloned().chain(pinner.warnings.drain(..));
        set.warnings.extend(warnings.map(|warning| format!("{}: {warning}", suite.path)));
    }
    Ok(set)
}

/// Fails for a pick that matches no case that can run.
pub(in crate::source) fn require_matches(suites: &[Suite], picks: &[Pick]) -> Result<(), Error> {
    for pick in picks {
        let Pick::Id(id) = pick else { continue };
        if suites.iter().any(|suite| suite.picked(std::slice::from_ref(pick)).next().is_some()) {
            continue;
        }
        let is_about_it = |case: &Option<String>| {
            case.as_ref()
                .is_none_or(|case| Id::like(case).as_str() == id.rsplit(':').next().unwrap_or(id))
        };
        let problem = suites.iter().find_map(|suite| {
            Some((suite, suite.problems.iter().find(|problem| is_about_it(&problem.case))?))
        });
        let names: Vec<String> =
            suites.iter().flat_map(Suite::named_tasks).map(|(name, _)| name).collect();
        return Err(Error::usage(match problem {
            Some((suite, problem)) => format!(
                "case `{}` of {} cannot run: {}",
                printable(id),
                printable(&suite.path),
                printable(&problem.message)
            ),
            None => format!(
                "there is no case `{}`; {}",
                printable(id),
                suggest(id, &names.iter().map(String::as_str).collect::<Vec<_>>())
            ),
        }));
    }
    Ok(())
}

/// Hashes each skill and plugin once, however many cases use it. Its errors say why a case cannot run.
struct Pinner<'a> {
    roots: HashMap<PathBuf, Arc<Dir>>,
    /// By folder, and whether it is only a sibling.
    skills: HashMap<(PathBuf, bool), Arc<Skill>>,
    plugins: HashMap<PathBuf, Arc<Plugin>>,
    warnings: Vec<String>,
    monitor: &'a Monitor,
}

impl Pinner<'_> {
    fn task(&mut self, suite: &Suite, case: &Case) -> Result<ResolvedTask, String> {
        let name = suite.task_name(&case.task);
        let mut parts = BTreeMap::new();
        let mut inputs = Listing::new(&suite.repository, Withhold::Graders);
        inputs.leave_out_skills(&case.skills);
        for input in &case.inputs {
            match &input.content {
                InputContent::Path(real) => inputs.add(real, input.at.clone())?,
                InputContent::Text(text) => inputs.add_text(input.at.clone(), text.clone()),
            }
        }
        parts.insert(Part::Workspace, self.pin(inputs, format!("input of {name}"), suite)?);
        if let Some(root) = &case.scaffold_root {
            parts.insert(
                Part::Scaffold,
                self.pin_path(root, ".", Withhold::Graders, format!("scaffold of {name}"), suite)?,
            );
        }
        if let Some(file) = &case.history {
            parts.insert(
                Part::History,
                self.pin_path(
                    file,
                    HISTORY,
                    Withhold::Graders,
                    format!("history of {name}"),
                    suite,
                )?,
            );
        }

        let mut task = ResolvedTask::from_parts(case.task.clone(), parts);
        task.stem = Id::like(&name);
        task.name = name;
        task.reference = Some(suite.reference(&case.task));
        for folder in &case.skills {
            let skill = self.skill(folder, false, suite)?;
            task.skills
                .merge(&crate::workspace::SkillSet { skills: vec![skill], ..Default::default() });
        }
        for folder in case
            .skills
            .iter()
            .take(1)
            .filter(|_| case.has_siblings)
            .flat_map(|skill| suite.repository.siblings(skill))
        {
            if !case.skills.contains(&folder) {
                task.skills.skills.push(self.skill(&folder, true, suite)?);
            }
        }
        for folder in &case.plugins {
            task.skills.plugins.push(self.plugin(folder, suite)?);
        }
        let subjects = case
            .skills
            .iter()
            .chain(&case.plugins)
            .filter(|folder| **folder != suite.repository.root);
        task.secret_paths = subjects.cloned().chain([suite.location.clone()]).collect();
        for folder in case
            .skills
            .iter()
            .chain(&case.plugins)
            .filter(|folder| **folder == suite.repository.root)
        {
            task.secret_paths.extend(answer_key(folder, Withhold::Evals, &suite.repository));
            task.secret_paths.push(folder.join(SKILL_FILE));
        }
        Ok(task)
    }

    /// Of a sibling only `SKILL.md` is installed, which is all that an agent sees when it chooses.
    fn skill(
        &mut self,
        folder: &Path,
        is_sibling: bool,
        suite: &Suite,
    ) -> Result<Arc<Skill>, String> {
        let key = (folder.to_owned(), is_sibling);
        if let Some(skill) = self.skills.get(&key) {
            return Ok(Arc::clone(skill));
        }
        let name = folder_name(folder);
        let description = format!("skill {name}");
        let page = suite.repository.resolve(&folder.join(SKILL_FILE));
        let page = page.map_err(|_| {
            format!("the {SKILL_FILE} of `{name}` is a link that leads out of the repository")
        })?;
        let files = if is_sibling {
            self.pin_path(&page, SKILL_FILE, Withhold::Evals, description, suite)?
        } else {
            self.pin_path(folder, ".", Withhold::Evals, description, suite)?
        };
        let mut skill = Skill::new(name, files);
        skill.is_sibling = is_sibling;
        Ok(Arc::clone(self.skills.entry(key).or_insert(Arc::new(skill))))
    }

    fn plugin(&mut self, folder: &Path, suite: &Suite) -> Result<Arc<Plugin>, String> {
        if let Some(plugin) = self.plugins.get(folder) {
            return Ok(Arc::clone(plugin));
        }
        let name = folder_name(folder);
        let files = self.pin_path(folder, ".", Withhold::Evals, format!("plugin {name}"), suite)?;
        let declared_name = PluginManifest::read(folder).and_then(|manifest| manifest.name);
        let plugin = Arc::new(Plugin::new(name, declared_name, files));
        Ok(Arc::clone(self.plugins.entry(folder.to_owned()).or_insert(plugin)))
    }

    fn pin_path(
        &mut self,
        real: &Path,
        at: &str,
        withhold: Withhold,
        description: String,
        suite: &Suite,
    ) -> Result<PinnedFiles, String> {
        let mut listing = Listing::new(&suite.repository, withhold);
        listing.add(real, WorkspacePath::new(at).map_err(|error| error.to_string())?)?;
        self.pin(listing, description, suite)
    }

    fn pin(
        &mut self,
        listing: Listing<'_>,
        description: String,
        suite: &Suite,
    ) -> Result<PinnedFiles, String> {
        if let Some(link) = listing.skipped_links.first() {
            self.warnings.push(format!("links that lead out of the repository are left out of the {description}, such as {link}"));
        }
        if !listing.ignored.is_empty() {
            let paths: Vec<_> = listing
                .ignored
                .iter()
                .map(|path| suite.repository.relative(path).to_string_lossy())
                .collect();
            self.warnings.push(format!(
                "what git ignores is left out of the {description}: {:.300}",
                paths.join(", ")
            ));
        }
        let root = &suite.repository.root;
        if !self.roots.contains_key(root) {
            self.roots.insert(
                root.clone(),
                Arc::new(Dir::open(root).map_err(|error| error.to_string())?),
            );
        }
        PinnedFiles::hash(&self.roots[root], listing.finish()?, description, self.monitor)
            .map_err(|error| error.to_string())
    }
}
