//! From a suite's cases to tasks whose files are pinned as they are now.

use std::collections::{BTreeMap, HashSet};

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::text::{printable, suggest};

use super::supplies::Fixture;
use super::{Case, InputContent, Suite};
use crate::model::{Check, Id};
use crate::skill::SKILL_FILE;
use crate::skill::answers::Withhold;
use crate::skill::file_list::FileList;
use crate::skill::load::Loader;
use crate::source::Pick;
use crate::workspace::{HISTORY, Part, ResolvedTask, SkippedCase, TaskSet};

/// A pick may give a task's whole name, or only its id. One that matches no case that can run is an error.
pub(super) fn open(suites: &[Suite], picks: &[Pick], monitor: &Monitor) -> Result<TaskSet, Error> {
    let takes_all = picks.contains(&Pick::All);
    let (mut known, mut written) = (HashSet::new(), HashSet::new());
    for suite in suites {
        for (name, task) in suite.named_tasks() {
            known.extend([name, task.id.to_string()]);
            written.extend(suite.written_names(task));
        }
    }
    // Stored runs name their tasks exactly, so a written id counts only if no task has that name or id.
    let (mut ids, mut written_ids) = (HashSet::new(), HashSet::new());
    for pick in picks {
        let Pick::Id(id) = pick else { continue };
        if known.contains(id) {
            ids.insert(id.as_str());
        } else if written.contains(id) {
            written_ids.insert(id);
        } else {
            return Err(no_such_case(suites, id));
        }
    }
    let (mut set, mut loader) = (TaskSet::default(), Loader::new(monitor));
    for suite in suites {
        if takes_all {
            set.skipped.extend(suite.skipped());
        }
        for case in &suite.runnable {
            let name = suite.task_name(case.task.id.as_str());
            let is_picked = takes_all
                || ids.contains(&*name)
                || ids.contains(case.task.id.as_str())
                || suite.written_names(&case.task).iter().any(|own| written_ids.contains(own));
            if !is_picked {
                continue;
            }
            let task = pin(case, name, suite, &mut loader)
                .and_then(|task| with_valid_mocks(task, monitor));
            monitor.check()?;
            match task {
                Ok(task) => set.tasks.push(task),
                Err(message) => set.skipped.push(SkippedCase {
                    suite: suite.path.clone(),
                    case: case.task.written_id.clone(),
                    message,
                }),
            }
        }
        let warnings = suite.warnings.iter().cloned().chain(loader.notes.drain(..));
        set.warnings.extend(warnings.map(|warning| (suite.path.clone(), warning)));
    }
    Ok(set)
}

fn no_such_case(suites: &[Suite], id: &str) -> Error {
    let bare_id = id.rsplit(':').next().unwrap_or(id);
    let is_about_it = |case: &SkippedCase| {
        case.case.as_ref().is_none_or(|case| case == bare_id || Id::like(case).as_str() == bare_id)
    };
    let names: Vec<String> =
        suites.iter().flat_map(Suite::named_tasks).map(|(name, _)| name).collect();
    Error::usage(match suites.iter().flat_map(Suite::skipped).find(is_about_it) {
        Some(case) => format!(
            "case `{}` of {} cannot run: {}",
            printable(id),
            printable(&case.suite),
            printable(&case.message)
        ),
        None => format!(
            "there is no case `{}`; {}",
            printable(id),
            suggest(id, &names.iter().map(String::as_str).collect::<Vec<_>>())
        ),
    })
}

/// Without a stand-in, a check that forbids a call would pass although nothing was checked.
fn with_valid_mocks(task: ResolvedTask, monitor: &Monitor) -> Result<ResolvedTask, String> {
    let has_stand_in = !task.mocks(monitor).map_err(|error| error.message)?.servers.is_empty()
        || !task.config.commands.is_empty();
    if !has_stand_in && task.config.checks.iter().any(Check::reads_mock_calls) {
        return Err(
            "a check reads `mock_calls`, and it has no stand-in; add `mocks/` or `commands`"
                .to_owned(),
        );
    }
    Ok(task)
}

/// The error says why the case cannot run.
fn pin(
    case: &Case,
    name: String,
    suite: &Suite,
    loader: &mut Loader<'_>,
) -> Result<ResolvedTask, String> {
    let (repository, project) = (&suite.repository, &suite.repository.project());
    let mut inputs = loader.list(Withhold::Graders, Some(suite.location.clone()), repository);
    inputs.leave_out_skills(&case.skill_folders.tested);
    for input in &case.inputs {
        match &input.content {
            InputContent::Path(real) => inputs.add(real, input.at.clone())?,
            InputContent::Text(text) => inputs.add_text(input.at.clone(), text.clone()),
        }
    }
    match &case.fixture {
        Some(Fixture::Folder(folder)) => inputs.add_beneath(folder, project)?,
        Some(Fixture::Repository) if case.skill_folders.tested.contains(&repository.root) => {
            return Err(
                "its skill is the whole repository, so that cannot be its `fixture`; name a folder"
                    .to_owned(),
            );
        }
        Some(Fixture::Repository) => inputs.add_repository()?,
        None => {}
    }
    let mut parts =
        BTreeMap::from([(Part::Workspace, loader.pin(inputs, format!("input of {name}"))?)]);
    if !case.mocks.is_empty() {
        let mut mocks = FileList::new(repository, Withhold::Graders, None);
        case.mocks.iter().try_for_each(|folder| mocks.add_beneath(folder, project))?;
        parts.insert(Part::Mocks, loader.pin(mocks, format!("mocks of {name}"))?);
        for folder in &case.mocks {
            if !loader.answers.contains(folder) {
                loader.answers.push(folder.clone());
            }
        }
    }
    for (part, real, at) in
        [(Part::Scaffold, &case.scaffold_root, "."), (Part::History, &case.history, HISTORY)]
    {
        if let Some(real) = real {
            parts.insert(part, loader.pin_path(real, at, format!("{part} of {name}"), repository)?);
        }
    }
    let mut task = ResolvedTask::from_parts(case.task.clone(), parts);
    task.grant_network(&case.granted);
    task.stem = Id::like(&name);
    task.name = name;
    task.reference = Some(suite.reference(&case.task));
    let file = Some(suite.real_location()).filter(|path| path.is_file());
    task.skills = loader.load(&case.skill_folders, file.as_deref(), repository)?;
    if let [skill] = &case.skill_folders.tested[..] {
        task.skill_folder = Some(repository.relative(skill).to_string_lossy().into_owned());
    }
    task.secret_paths = [&suite.location].into_iter().chain(&case.mocks).cloned().collect();
    for folder in case.skill_folders.tested.iter().chain(&case.skill_folders.plugins) {
        if *folder == repository.root {
            task.secret_paths.extend(loader.answers_in_root(repository).iter().cloned());
            task.secret_paths.push(folder.join(SKILL_FILE));
        } else {
            task.secret_paths.push(folder.clone());
        }
    }
    Ok(task)
}
