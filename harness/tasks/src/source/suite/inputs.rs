//! The `files` of an `evals.json` case: finding each, and choosing its place in the workspace.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use testbay_base::path::{WorkspacePath, collapse};

use super::fields::{Fields, as_list, read_text};
use super::{Case, Input, InputContent, Suite, spellings as keys};
use crate::model::{Note, NoteKind, Prompt};
use crate::repository::{PathFault, folder_name};
use crate::skill::SKILL_FILE;

/// How many paths of one prompt are looked up.
const MAX_MENTIONS: usize = 50;
/// Where the specification has a skill keep what it knows and what it runs.
const OWN_FOLDERS: [&str; 3] = ["references", "reference", "scripts"];

pub(super) fn add(
    fields: &Fields<'_>,
    skill: &Path,
    case: &mut Case,
    suite: &mut Suite,
) -> Result<(), Note> {
    let location = suite.location.clone();
    let suite_folder = location.parent().unwrap_or(&location);
    let messages = case.task.user_text();
    for item in fields.all(keys::FILES).into_iter().flat_map(|(_, list)| as_list(list)) {
        let (written, source, content) = read_entry(item)?;
        let content = match content {
            Some(text) => InputContent::Text(text),
            None => InputContent::Path(find(source.as_deref().unwrap_or(&written), skill, suite)?),
        };
        if let InputContent::Path(real) = &content {
            if *real == suite.real_location() {
                return Err(format!("its input `{written:.200}` is the suite itself, which holds the answers; remove it from `files`").into());
            }
            // The arm with the skill has this already, and it would give the skill to the other arm.
            let through_links = [skill, &suite.repository.root]
                .map(|start| collapse(&start.join(source.as_deref().unwrap_or(&written))));
            let mut paths = through_links
                .iter()
                .filter(|path| path.canonicalize().is_ok_and(|own| own == *real))
                .chain([real]);
            if paths.any(|path| is_skills_own(path, skill, &messages)) {
                let message = format!(
                    "Some cases of {} list its own files as inputs. Only the arm with the skill has those, as part of the skill.",
                    folder_name(skill)
                );
                case.task.notes.push(Note::new(NoteKind::LeftOut, Some(&written), message));
                continue;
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
    move_to_prompts_place(&mut case.inputs, &messages, suite)?;
    if let Some(path) = file_left_out(case, skill, suite)
        .filter(|_| case.fixture.is_none() && case.task.setup.is_none())
    {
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

/// An entry's path in the workspace, and its own source or content.
fn read_entry(item: &Value) -> Result<(String, Option<String>, Option<String>), Note> {
    let clean = |path: &str| path.trim().replace('\\', "/");
    let Value::Object(object) = item else {
        let path = item
            .as_str()
            .ok_or("an entry of `files` is neither a path nor an object with a `path`")?;
        return Ok((clean(path), None, None));
    };
    let fields = Fields::new(object);
    fields.ignore(&["description", "note", "content"]);
    let source = fields.text(&["source", "src"])?;
    let path = fields
        .text(&["path", "dest", "destination"])?
        .or(fields.text(&["name", "filename"])?)
        .or(source.clone());
    fields.require_known().map_err(|note| note.within("in `files`"))?;
    let path = path.ok_or("an entry of `files` has no `path`")?;
    match &item["content"] {
        Value::String(text) => Ok((clean(&path), None, Some(text.clone()))),
        Value::Null => Ok((clean(&path), source.as_deref().map(clean), None)),
        _ => Err(format!("the `content` of `{path:.200}` must be text").into()),
    }
}

/// Whether a file is part of what the skill teaches, and not material that the case works on.
fn is_skills_own(real: &Path, skill: &Path, prompt: &str) -> bool {
    let Ok(inner) = real.strip_prefix(skill) else { return false };
    if inner.iter().any(super::discover::is_eval_folder) {
        return false;
    }
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let is_named_by_skill = || {
        read_text(&skill.join(SKILL_FILE))
            .is_ok_and(|page| page.contains(&*inner.to_string_lossy()))
    };
    let is_data =
        inner.iter().any(|folder| ["fixtures", "testdata"].iter().any(|data| folder == *data));
    real == skill
        || inner == Path::new(SKILL_FILE)
        || (!is_data
            && (OWN_FOLDERS.iter().any(|own| inner.starts_with(own))
                || (!prompt.contains(&*name) && is_named_by_skill())))
}

/// The words of a text that could be paths.
pub(crate) fn path_words(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split(|c: char| c.is_whitespace() || "`'\"()[]<>,;:@=，。：、（）".contains(c));
    words.map(|word| word.trim_end_matches(['.', '?', '!', '/']).trim_start_matches("./"))
}

/// Whether the text has this path whole, and not as part of another.
fn names(text: &str, path: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-/".contains(c);
    text.match_indices(path).any(|(at, _)| {
        let after = text[at + path.len()..].trim_start_matches(['.', '/']);
        !text[..at].trim_end_matches("./").ends_with(is_in_name) && !after.starts_with(is_in_name)
    })
}

/// A prompt may name an input by a longer or a shorter part of its path than `files` does. The inputs beside it move too,
/// so that they still find each other.
fn move_to_prompts_place(inputs: &mut [Input], prompt: &str, suite: &Suite) -> Result<(), String> {
    if inputs
        .iter()
        .any(|input| input.at.as_str().contains('/') && names(prompt, input.at.as_str()))
    {
        return Ok(());
    }
    let shift = |input: &Input, word: &str| {
        let InputContent::Path(real) = &input.content else { return None };
        let (at, from_top, word) =
            (Path::new(input.at.as_str()), suite.repository.relative(real), Path::new(word));
        // The word may also be a file inside a folder that is an input.
        let mut folders = word.ancestors().filter(|folder| !folder.as_os_str().is_empty());
        let word = folders.find(|folder| {
            from_top.ends_with(folder)
                && word
                    .strip_prefix(folder)
                    .is_ok_and(|inner| real.join(inner).exists() || *folder == word)
        })?;
        let shared = at.iter().rev().zip(word.iter().rev()).take_while(|(a, b)| a == b).count();
        Some((at.ancestors().nth(shared)?.to_owned(), word.ancestors().nth(shared)?.to_owned()))
    };
    let mut words = path_words(prompt).filter(|word| word.contains('/')).take(MAX_MENTIONS);
    let Some((from, to)) =
        words.find_map(|word| inputs.iter().find_map(|input| shift(input, word)))
    else {
        return Ok(());
    };
    for input in inputs {
        if let Ok(rest) = Path::new(input.at.as_str()).strip_prefix(&from)
            && !rest.as_os_str().is_empty()
        {
            input.at = place(&to.join(rest).to_string_lossy())?;
        }
    }
    Ok(())
}

/// A file of the repository that the prompt names by its path, and that no input provides. Its author may expect the
/// agent to work in the repository. A bare name does not count, as it is as likely to be a file to create.
fn file_left_out(case: &Case, skill: &Path, suite: &Suite) -> Option<String> {
    let paths = path_words(case.task.prompt_text()?)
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
pub(super) fn find(written: &str, skill: &Path, suite: &Suite) -> Result<PathBuf, Note> {
    let suite_folder = suite.location.parent().unwrap_or(&suite.location);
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
            Err(fault) => is_outside = is_outside.or(Some(matches!(fault, PathFault::Outside))),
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
pub(super) fn place(written: &str) -> Result<WorkspacePath, String> {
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
        case.inputs.iter().map(|input| input.at.as_str()).filter(|path| !names(prompt, path));
    let lines: String = unnamed.map(|path| format!("\n- {path}")).collect();
    if !lines.is_empty() {
        *prompt = format!("{}\n\nInput files:{lines}", prompt.trim_end());
    }
}
