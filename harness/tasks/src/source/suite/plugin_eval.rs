//! A case folder of `claude plugin eval`: `case.yaml`, `prompt.md` or both, and `graders/*.md`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value};
use testbay_base::path::WorkspacePath;
use testbay_base::text::split_front_matter;

use super::fields::{self, Fields};
use super::{Case, Input, InputContent, Suite, plugin_grader};
use crate::mocks::REPLAY;
use crate::model::{ClaudeOptions, Note, NoteKind, Prompt, Setup};
use crate::repository::{PathFault, children, folder_name, is_plugin, is_skill};
use crate::skill::servers;
use crate::workspace::SCAFFOLD_VARIABLE;

const DEFAULT_MAX_TURNS: u32 = 10;
const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
const SCAFFOLD_TIMEOUT: Duration = Duration::from_secs(2 * 60);
const MAX_GRADER_FILES: usize = 256;

/// The keys of both files in one flat table, and each grader's keys.
#[derive(Default)]
struct Definition {
    keys: Map<String, Value>,
    graders: Vec<Map<String, Value>>,
}

pub(super) fn read(suite: &mut Suite, ignored_keys: &[String]) {
    let id = folder_name(&suite.location);
    let case = read_definition(suite).and_then(|mut definition| {
        definition.keys.retain(|key, _| !ignored_keys.contains(key));
        definition
            .graders
            .iter_mut()
            .for_each(|grader| grader.retain(|key, _| !ignored_keys.contains(key)));
        suite.assertions = definition.graders.len();
        read_case(&id, &definition, suite)
    });
    suite.add(&id, case);
}

/// The real path of something that must be inside the case's folder.
pub(super) fn inside_case(written: &str, key: &str, suite: &Suite) -> Result<PathBuf, Note> {
    match suite.repository.resolve(&suite.location.join(written)) {
        Ok(real) if real.starts_with(suite.real_location()) => Ok(real),
        Err(PathFault::Missing) => Err(Note::new(
            NoteKind::MissingFile,
            Some(written),
            format!("its {key} `{written:.200}` does not exist"),
        )),
        _ => {
            Err(format!("its {key} `{written:.200}` is outside the case's folder; move it in")
                .into())
        }
    }
}

fn read_file(name: &str, suite: &Suite) -> Result<Option<String>, String> {
    let path = suite.location.join(name);
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let real = suite
        .repository
        .resolve(&path)
        .map_err(|_| format!("{name} is a link that leads out of the repository"))?;
    fields::read_text(&real).map(Some).map_err(|cause| format!("{name}: {cause}"))
}

fn parse_table(yaml: &str, name: &str) -> Result<Map<String, Value>, Note> {
    match fields::parse_yaml(yaml) {
        Ok(Value::Object(table)) => Ok(table),
        Ok(_) => Err(format!("{name}: it must hold keys and values").into()),
        Err(cause) => Err(cause.within(name)),
    }
}

/// `case.yaml` is the base, and `prompt.md` overrides it.
fn read_definition(suite: &Suite) -> Result<Definition, Note> {
    let mut definition = Definition::default();
    if let Some(text) = read_file("case.yaml", suite)? {
        for (key, value) in parse_table(&text, "case.yaml")? {
            match (key.as_str(), value) {
                ("execution" | "context", Value::Object(inner)) => definition.keys.extend(inner),
                ("graders", Value::Array(graders)) => {
                    for grader in graders {
                        let Value::Object(grader) = grader else {
                            return Err(
                                "case.yaml: each of `graders` must hold keys and values".into()
                            );
                        };
                        definition.graders.push(grader);
                    }
                }
                ("execution" | "context" | "graders", value) if !value.is_null() => {
                    return Err(format!("case.yaml: `{key}` has the wrong shape").into());
                }
                (_, value) => {
                    definition.keys.insert(key, value);
                }
            }
        }
    }
    if let Some(text) = read_file("prompt.md", suite)? {
        let (front_matter, body) = split_front_matter(&text).unwrap_or(("", &text));
        for (key, mut value) in parse_table(front_matter, "prompt.md")? {
            // Of all keys, only this one adds to the other file's.
            if let (Value::Array(more), Some(Value::Array(earlier))) =
                (&mut value, definition.keys.get(&key))
                && key == "disallowed_tools"
            {
                more.extend(earlier.iter().cloned());
            }
            definition.keys.insert(key, value);
        }
        if !body.trim().is_empty() {
            definition.keys.insert("prompt".to_owned(), body.trim().into());
        }
    }
    let mut names: Vec<String> = children(&suite.location.join("graders"))
        .filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()))
        .filter(|name| name.ends_with(".md"))
        .collect();
    if names.len() > MAX_GRADER_FILES {
        return Err(format!("it has more than the limit of {MAX_GRADER_FILES} grader files").into());
    }
    names.sort();
    for name in names {
        let path = format!("graders/{name}");
        let text = read_file(&path, suite)?.unwrap_or_default();
        // A file without front matter is a note, and no grader.
        let Some((front_matter, body)) = split_front_matter(&text) else { continue };
        let mut grader = parse_table(front_matter, &path)?;
        grader.entry("name").or_insert_with(|| name.trim_end_matches(".md").into());
        let body_key = match grader.get("type").and_then(Value::as_str) {
            Some("regex") => Some("pattern"),
            Some("llm" | "baseline") => Some("criteria"),
            _ => None,
        };
        if let Some(key) = body_key.filter(|_| !body.trim().is_empty()) {
            grader.entry(key).or_insert_with(|| body.trim().into());
        }
        definition.graders.push(grader);
    }
    Ok(definition)
}

fn read_case(id: &str, definition: &Definition, suite: &mut Suite) -> Result<Case, Note> {
    let fields = Fields::new(&definition.keys);
    fields.ignore(&["description", "expected_outcome"]);
    if let Some(version) =
        fields.text(&["schema_version"])?.filter(|version| version.split('.').next() != Some("1"))
    {
        return Err(format!(
            "its `schema_version` is {version:.20}, and only 1.x can be read; upgrade testbay"
        )
        .into());
    }
    let mut case = suite.new_case(id);
    case.task.title = fields.text(&["name"])?.filter(|name| name != id);
    case.task.tags = fields.texts(&["tags"])?;
    case.task.prompt = Some(Prompt::Text(
        fields.text(&["prompt"])?.ok_or("it has no prompt; write one in prompt.md")?,
    ));
    let seconds = fields.number(&["timeout_seconds"], 1..=3600)?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    case.task.timeout = Some(Duration::from_secs(seconds.into()));
    case.task.repetitions = fields.number(&["runs"], 1..=50)?;
    let options = ClaudeOptions {
        model: fields.text(&["model"])?,
        max_turns: fields.number(&["max_turns"], 1..=200)?.unwrap_or(DEFAULT_MAX_TURNS),
        allowed_tools: fields.texts(&["allowed_tools"])?,
        disallowed_tools: fields.texts(&["disallowed_tools"])?,
        append_system_prompt: fields.text(&["append_system_prompt"])?,
    };
    if let Some(fault) = options.fault() {
        return Err(fault.into());
    }
    if options.allowed_tools.iter().any(|tool| tool.starts_with("WebFetch")) {
        let message = "Some cases allow WebFetch, which reaches only the hosts that you allow.";
        case.task.notes.push(Note::new(NoteKind::Caveat, None, message.to_owned()));
    }
    case.task.claude = Some(options);
    read_variables(&fields, &mut case)?;
    read_subjects(&fields, &mut case, suite)?;
    read_context(&fields, &mut case, suite)?;

    if definition.graders.is_empty() {
        return Err("it has no grader; add one under graders/".into());
    }
    let mut names = HashSet::new();
    for grader in &definition.graders {
        let name = grader
            .get("name")
            .and_then(fields::scalar_text)
            .ok_or("a grader in case.yaml has no `name`")?;
        let mut check = plugin_grader::read(&name, grader, suite)
            .map_err(|cause| cause.within(&format!("grader `{name:.80}`")))?;
        if !names.insert(name.clone()) {
            return Err(format!("two graders are named `{name:.80}`; rename one").into());
        }
        check.needs_skills |= check.reads_mock_calls()
            && !grader.contains_key("arm")
            && has_only_plugins_mocks(&case);
        case.task.checks.push(check);
    }
    fields.require_known()?;
    Ok(case)
}

/// Whether every mock stands in for a server of the case's plugins, which the baseline lacks.
fn has_only_plugins_mocks(case: &Case) -> bool {
    let declared: Vec<_> =
        case.skill_folders.plugins.iter().flat_map(|plugin| servers::declared_in(plugin)).collect();
    let mut mocked = case
        .mocks
        .iter()
        .flat_map(|folder| children(folder))
        .filter(|path| path.is_dir() && !path.ends_with(REPLAY))
        .map(|path| folder_name(&path));
    !case.mocks.is_empty()
        && mocked.all(|name| {
            declared.iter().any(|server| name == server.name || name == server.full_name)
        })
}

/// Only `EVAL_*` names are allowed, so that a case cannot set the agent's base URL or its `PATH`.
fn read_variables(fields: &Fields<'_>, case: &mut Case) -> Result<(), String> {
    let Some((_, variables)) = fields.get(&["env"])? else { return Ok(()) };
    for (name, value) in variables.as_object().ok_or("`env` must hold names and values")? {
        let is_allowed = name.starts_with("EVAL_")
            && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        let value = fields::text_of(value);
        if !is_allowed || value.contains('\0') {
            return Err(format!(
                "its variable `{name:.80}` is not allowed; a name must start with EVAL_"
            ));
        }
        case.task.variables.insert(name.clone(), value);
    }
    Ok(())
}

/// The plugins that it names, or else the plugin or the skill that it is in.
fn read_subjects(fields: &Fields<'_>, case: &mut Case, suite: &Suite) -> Result<(), String> {
    let mut folders = Vec::new();
    for written in fields.texts(&["plugins"])? {
        let folder = suite.repository.resolve(&suite.location.join(&written));
        folders.push(folder.map_err(|_| {
            format!("its plugin `{written:.200}` is not a folder in the repository")
        })?);
    }
    if !fields.has("plugins") {
        let above = || suite.repository.upwards(&suite.location);
        folders.extend(
            above()
                .find(|folder| is_plugin(folder))
                .or_else(|| above().find(|folder| is_skill(folder)))
                .map(Path::to_owned),
        );
    }
    for folder in folders {
        if is_skill(&folder) && !is_plugin(&folder) {
            case.skill_folders.tested.push(folder);
        } else {
            case.skill_folders.plugins.push(folder);
        }
    }
    Ok(())
}

fn read_context(fields: &Fields<'_>, case: &mut Case, suite: &Suite) -> Result<(), Note> {
    // Claude Code leaves these folders in place, and does not tell the model where they are.
    for written in fields.texts(&["add_dirs"])? {
        let real = inside_case(&written, "folder", suite)?;
        let inside = real.strip_prefix(suite.real_location()).unwrap_or(Path::new(""));
        let at = WorkspacePath::root()
            .join(&Path::new(".").join(inside))
            .map_err(|error| error.to_string())?;
        case.inputs.push(Input { at, content: InputContent::Path(real) });
    }
    if let Some(written) = fields.text(&["history_file"])? {
        case.history = Some(inside_case(&written, "history_file", suite)?);
    }
    if let Some(written) = fields.text(&["scaffold_script"])? {
        let script = inside_case(&written, "scaffold_script", suite)?;
        // A script finds its fixtures from `$0`, and cases share some, so it gets all that is around it.
        let owner = suite
            .repository
            .upwards(&suite.location)
            .find(|folder| is_plugin(folder) || is_skill(folder));
        let real = suite.real_location();
        let root = owner.filter(|owner| real.starts_with(owner)).or(real.parent()).unwrap_or(&real);
        let relative = script.strip_prefix(root).unwrap_or(&script).to_string_lossy();
        let quoted = shlex::try_quote(&relative).map_err(|error| error.to_string())?;
        let command = format!("bash \"${SCAFFOLD_VARIABLE}\"/{quoted}");
        case.task.setup =
            Some(Setup { command, timeout: Some(SCAFFOLD_TIMEOUT), ..Setup::default() });
        case.scaffold_root = Some(root.to_owned());
    }
    Ok(())
}
