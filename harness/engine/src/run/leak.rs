//! Finding a check's or the solution's files among those that an agent is given.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::{Part, ResolvedTask};

/// Describes the first such file, and the remedy. Files are compared by content.
pub(super) fn find(task: &ResolvedTask) -> Option<String> {
    let visible = visible_by_digest(task);
    let in_checks = task.config.checks.iter().enumerate().find_map(|(index, check)| {
        let check = check.command()?;
        let files = task.part(Part::Check(index))?.tree().iter();
        let mut hidden = files.filter(|(path, _)| !check.visible.cover(path.as_ref()));
        let (path, copy) =
            hidden.find_map(|(path, file)| Some((path, visible.get(&file.digest)?)))?;
        Some(format!("the hidden file `{path}` is visible as `{copy}`; exclude it from the assets, or list it in the check's `visible`"))
    });
    in_checks.or_else(|| of_solution(task))
}

/// A solution may well copy or move one visible file. It has leaked only if all of it is visible.
pub(super) fn of_solution(task: &ResolvedTask) -> Option<String> {
    let (start, solution) = (task.workspace().tree(), task.part(Part::Solution)?.tree());
    let new: Vec<_> =
        solution.iter().filter(|(path, file)| start.get(path) != Some(*file)).collect();
    if new.is_empty() && task.config.solve.is_none() {
        return Some(format!(
            "the solution's `{}` is a starting file already; start from the unsolved files",
            solution.iter().next()?.0
        ));
    }
    let visible = visible_by_digest(task);
    let is_other_content = |(path, file): &&(&str, testbay_base::tree::Fingerprint)| {
        start.get(path).is_none_or(|old| old.digest != file.digest)
    };
    let copies: Vec<_> = new
        .iter()
        .filter(is_other_content)
        .map(|(path, file)| Some((path, visible.get(&file.digest)?)))
        .collect::<Option<_>>()?;
    let (path, copy) = copies.first()?;
    Some(format!(
        "the solution's `{path}` is visible as `{copy}`; exclude it from the assets, or if the task is to copy it, give a `solve` command in place of the files"
    ))
}

fn visible_by_digest(task: &ResolvedTask) -> HashMap<[u8; 32], &str> {
    let trivial = trivial_digests();
    task.visible_files()
        .map(|(path, file)| (file.digest, path))
        .filter(|(digest, _)| !trivial.contains(digest))
        .collect()
}

fn trivial_digests() -> [[u8; 32]; 3] {
    ["", "\n", "\r\n"].map(|content| Sha256::digest(content).into())
}

/// What a reader should know of the skills that an agent has for this task: what was left out of them, and
/// any copy in them of a check's file or of the solution.
pub(super) fn in_skills(task: &ResolvedTask, skills: &SkillSet) -> Vec<String> {
    let mut notes = skills.notes.iter().map(|note| note.as_sentence()).collect::<Vec<_>>();
    if skills.is_empty() {
        return notes;
    }
    let parts = (0..task.config.checks.len()).map(Part::Check).chain([Part::Solution]);
    let mut hidden: HashMap<_, _> = parts
        .filter_map(|part| task.part(part))
        .flat_map(|files| files.tree().iter())
        .map(|(path, file)| (file.digest, path))
        .collect();
    for digest in task.visible_files().map(|(_, file)| file.digest).chain(trivial_digests()) {
        hidden.remove(&digest);
    }
    let in_skills = skills.skills.iter().map(|skill| (&skill.name, &skill.files));
    for (name, files) in
        in_skills.chain(skills.plugins.iter().map(|plugin| (&plugin.name, &plugin.files)))
    {
        let copy =
            files.tree().iter().find_map(|(path, file)| Some((path, hidden.get(&file.digest)?)));
        notes.extend(copy.map(|(path, original)| {
            format!("The skill {name} has `{path}`, a copy of the hidden `{original}` of {}, so it gives that answer away.", task.name)
        }));
    }
    notes
}
