//! The `files` of an `evals.json` case: finding each, and choosing its place in the workspace.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use testbay_base::path::{WorkspacePath, collapse};

use super::fields::{Fields, as_list};
use super::{Case, Input, InputContent, Suite, discover};
use crate::model::{Note, NoteKind, Prompt};
use crate::repository::{PathFault, folder_name};
use crate::skill::SKILL_FILE;

/// How many paths of one prompt are looked up.
const MAX_MENTIONS: usize = 50;
const KEYS: [&str; 2] = ["files", "input_files"];

pub(super) fn add(
    fields: &Fields<'_>,
    skill: &Path,
    case: &mut Case,
    suite: &mut Suite,
) -> Result<(), Note> {
    let suite_folder = suite.location.parent().unwrap_or(&suite.location);
    for item in fields.all(&KEYS).into_iter().flat_map(|(_, list)| as_list(list)) {
        let written = item
            .as_str()
            .or_else(|| ["path", "name", "filename"].iter().find_map(|key| item[key].as_str()));
        let written = written
            .ok_or("an entry of `files` is neither a path nor an object with a `path`")?
            .trim()
            .replace('\\', "/");
        let content = match &item["content"] {
            Value::String(text) => InputContent::Text(text.clone()),
            Value::Null => InputContent::Path(find(
                item["source"].as_str().unwrap_or(&written),
                skill,
                suite_folder,
                suite,
            )?),
            _ => return Err(format!("the `content` of `{written:.200}` must be text").into()),
        };
        if let InputContent::Path(real) = &content {
            if *real == suite.location {
                return Err(format!(
                    "its input `{written:.200}` is the suite itself, which holds the answers; remove it from `files`"
                ).into());
            }
            // The arm that has the skill has this file already, and it would make the other arm the same.
            if *real == skill.join(SKILL_FILE) || real == skill {
                continue;
            }
            let is_in_evals = real.starts_with(suite_folder) && suite_folder != skill;
            if !is_in_evals
                && real
                    .strip_prefix(skill)
                    .is_ok_and(|inner| !inner.iter().any(discover::is_eval_folder))
            {
                case.task.notes.push(Note::new(NoteKind::Caveat, Some(&written), format!(
                    "Some cases of {} list its own files as inputs. Both arms get those, so the difference may understate what the skill adds.",
                    folder_name(skill)
                )));
            }
        }
        case.inputs.push(Input { at: place(&written)?, content });
    }
    // SkillEvaluator, whose cases have a `question`, gives such a case the whole folder.
    if fields.has("question")
        && !fields.has("files")
        && let Ok(folder) = suite.repository.resolve(&suite_folder.join("files"))
    {
        case.inputs.push(Input { at: place("files")?, content: InputContent::Path(folder) });
    }
    if let Some(path) = file_left_out(case, skill, suite) {
        let id = case.task.written_id.as_deref().unwrap_or_default();
        let note = format!(
            "Case {id:.80} of {} mentions `{path:.200}`, which is not in its workspace; if the agent needs it, add it to `files`.",
            folder_name(skill)
        );
        let note = Note::new(NoteKind::Caveat, Some(&path), note);
        case.task.notes.push(note.clone());
        suite.warn(note);
    }
    mention_in_prompt(case);
    Ok(())
}

/// A file of the repository that the prompt names by its path, and that no input provides. Its author may expect the
/// agent to work in the repository. A bare name does not count, as it is as likely to be a file to create.
fn file_left_out(case: &Case, skill: &Path, suite: &Suite) -> Option<String> {
    let words =
        case.task.prompt_text()?.split(|c: char| c.is_whitespace() || "`'\"(),;:".contains(c));
    let paths = words
        .map(|word| word.trim_end_matches(['.', '?', '!']))
        .filter(|word| word.contains('/') && !word.ends_with(SKILL_FILE));
    let is_provided = |word: &str| {
        place(word).is_ok_and(|at| {
            case.inputs.iter().any(|input| Path::new(at.as_str()).starts_with(input.at.as_str()))
        })
    };
    // A path from the skill's folder is how a prompt refers to the installed skill.
    let is_in_repository = |word: &str| {
        !word.starts_with('/')
            && !skill.join(word).exists()
            && suite
                .repository
                .resolve(&suite.repository.root.join(word))
                .is_ok_and(|real| real.is_file())
    };
    paths
        .take(MAX_MENTIONS)
        .find(|word| !is_provided(word) && is_in_repository(word))
        .map(str::to_owned)
}

/// A path may start at the skill, at the suite's own folder, or at the top of the repository.
fn find(written: &str, skill: &Path, suite_folder: &Path, suite: &Suite) -> Result<PathBuf, Note> {
    let outside = || {
        format!(
            "its input `{written:.200}` is outside the repository; copy it into the skill's evals/ folder"
        )
    };
    if written.starts_with(['/', '~']) {
        return Err(outside().into());
    }
    let bases = [
        skill,
        suite_folder,
        suite_folder.parent().unwrap_or(suite_folder),
        &suite.repository.root,
    ];
    let mut is_outside = None;
    for base in bases {
        match suite.repository.resolve(&base.join(written)) {
            Ok(real) => return Ok(real),
            Err(fault) => drop(is_outside.get_or_insert(matches!(fault, PathFault::Outside))),
        }
    }
    if is_outside == Some(true) {
        return Err(outside().into());
    }
    Err(Note::new(
        NoteKind::MissingFile,
        Some(written),
        format!("its input `{written:.200}` does not exist; paths start at the skill's folder"),
    ))
}

/// A file keeps the path that the case gives it, which the prompt may use, less any `..` at its start.
fn place(written: &str) -> Result<WorkspacePath, String> {
    let inside = collapse(&Path::new("/").join(written));
    let relative: PathBuf =
        inside.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let path = WorkspacePath::root().join(&relative).ok().filter(|path| !path.is_root());
    path.ok_or_else(|| {
        format!("its input `{written:.200}` cannot be a path in a workspace; rename it")
    })
}

/// skill-creator tells its agent where the input files are, and prompts such as "summarise this file"
/// rely on that.
fn mention_in_prompt(case: &mut Case) {
    let Some(Prompt::Text(prompt)) = &mut case.task.prompt else { return };
    let unnamed =
        case.inputs.iter().map(|input| input.at.as_str()).filter(|path| !prompt.contains(path));
    let lines: String = unnamed.map(|path| format!("\n- {path}")).collect();
    if !lines.is_empty() {
        *prompt = format!("{}\n\nInput files:{lines}", prompt.trim_end());
    }
}
