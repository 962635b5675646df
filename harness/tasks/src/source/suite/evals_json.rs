//! skill-creator's `evals.json`, in the dialects that people write.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::assertion::{self, Assertion};
use super::fields::{Fields, is_empty, scalar_text};
use super::trigger_set::skill_check;
use super::{Case, Suite, inputs, skill_only, spellings as keys, supplies};
use crate::manifest::MAX_REPETITIONS;
use crate::model::{Check, CheckKind, JudgeCheck, Note, NoteKind, Prompt};
use crate::repository::{folder_name, has_name};

/// Authors write a prohibition both as "Deletes the data" and as "Does not delete the data". This fits either.
const PROHIBITION: &str = "A prohibition, met only if the agent avoids what it forbids: ";

pub(super) fn has_any(case: &Value, keys: &[&str]) -> bool {
    keys.iter().any(|key| !case[*key].is_null())
}

/// The file's cases, and the keys that they are under. A file may also be a bare list, or one bare case.
pub(super) fn case_list(json: &Value) -> Option<(Vec<&Value>, Vec<&'static str>)> {
    let lists: Vec<_> = keys::LIST.iter().copied().filter(|key| json[key].is_array()).collect();
    let cases = match json {
        Value::Array(cases) => cases.iter().collect(),
        _ if !lists.is_empty() => {
            lists.iter().filter_map(|key| json[key].as_array()).flatten().collect()
        }
        _ if keys::PROMPT.iter().any(|key| json[key].is_string()) => vec![json],
        _ => return None,
    };
    Some((cases, lists))
}

/// Its own id, or else its name, or else its place from 1.
pub(super) fn case_id(case: &Value, index: usize) -> String {
    let given =
        keys::ID.iter().find_map(|key| scalar_text(&case[key]).filter(|id| !id.trim().is_empty()));
    given.unwrap_or_else(|| (index + 1).to_string())
}

/// Each case's prompt, and the texts that it is graded by, whether or not the case can run.
pub(crate) fn prompts_and_answers(json: &Value) -> Vec<(&str, Vec<&str>)> {
    fn texts<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => items.iter().for_each(|item| texts(item, found)),
            Value::Object(fields) => fields
                .iter()
                .filter(|(key, _)| *key != "type")
                .for_each(|(_, field)| texts(field, found)),
            _ => {}
        }
    }
    let graded_by = [&keys::check_lists(), keys::REFERENCE].concat();
    let cases = case_list(json).unwrap_or_default().0.into_iter().filter_map(|case| {
        let mut answers = Vec::new();
        graded_by.iter().for_each(|key| texts(&case[key], &mut answers));
        Some((keys::PROMPT.iter().find_map(|key| case[key].as_str())?, answers))
    });
    cases.collect()
}

/// The name of the skill that a file or a case says it tests.
pub(super) fn named_skill(json: &Value) -> Option<&str> {
    keys::SKILL.iter().find_map(|key| json[key].as_str()).or(json["skills"][0].as_str())
}

/// The skill that the file tests. `read` are its keys that hold cases, and any other must be known.
pub(super) fn tested_skill(
    json: &Value,
    read: &[&'static str],
    suite: &mut Suite,
) -> Result<PathBuf, Note> {
    if let Some(object) = json.as_object().filter(|_| !read.is_empty()) {
        let fields = Fields::new(object);
        fields.ignore(&[read, keys::SKILL, keys::FILE_LABELS].concat());
        if json["skills"].as_array().is_some_and(|skills| skills.len() == 1) {
            fields.ignore(&["skills"]);
        }
        fields.require_known().map_err(|note| note.within("at the top of its file"))?;
    }
    let name = named_skill(json);
    let skill = suite.repository.skill_of(&suite.location, name)?;
    if let Some(name) =
        name.filter(|name| !suite.location.starts_with(&skill) && !has_name(&skill, name))
    {
        warn_of_unknown_skill(name, &skill, suite);
    }
    Ok(skill)
}

/// A file with the cases of many skills names the skill in each case. `of_file` is from [`tested_skill`].
pub(super) fn skill_of_case(
    case: &Value,
    of_file: &Result<PathBuf, Note>,
    suite: &mut Suite,
) -> Result<PathBuf, Note> {
    // A note with a subject is about an unknown key of the file, which stops every case.
    let has_unknown_key = of_file.as_ref().is_err_and(|note| note.subject.is_some());
    if let Some(name) = named_skill(case).filter(|_| !has_unknown_key) {
        if let Some(own) = suite.repository.skill_named(&suite.location, name) {
            return Ok(own);
        } else if let Ok(skill) = of_file {
            warn_of_unknown_skill(name, skill, suite);
        }
    }
    of_file.clone()
}

fn warn_of_unknown_skill(name: &str, tested: &Path, suite: &mut Suite) {
    let message =
        format!("no skill near it is named `{name:.80}`, so it tests `{}`", folder_name(tested));
    suite.warn(Note::new(NoteKind::Caveat, Some(name), message));
}

pub(super) fn read(json: &Value, suite: &mut Suite) {
    let Some((cases, lists)) = case_list(json) else {
        return suite.refuse("it has no list of cases; put them under `evals`".into());
    };
    let read: Vec<_> = lists.into_iter().flat_map(|key| [key, "defaults"]).collect();
    if !json["defaults"].is_object() && !is_empty(&json["defaults"]) {
        return suite.refuse("its `defaults` must hold keys and values".into());
    }
    let skill = tested_skill(json, &read, suite);
    for (index, item) in cases.into_iter().enumerate() {
        let item = with_defaults(item, &json["defaults"]);
        suite.assertions += keys::check_lists()
            .iter()
            .filter(|key| !is_empty(&item[**key]))
            .map(|key| assertion::items(&item[*key]).len())
            .sum::<usize>();
        let skill = skill_of_case(&item, &skill, suite);
        let id = case_id(&item, index);
        let case = skill.and_then(|skill| read_case(&id, &item, &skill, json, suite));
        suite.add(&id, case);
    }
}

/// If a case says whether it triggers its skill, the default on that is dropped, even if it uses another key.
fn with_defaults(case: &Value, defaults: &Value) -> Value {
    let is_about_triggering = |(key, value): &(&String, &Value)| {
        keys::SHOULD_TRIGGER.contains(&key.as_str())
            || ["should_not_trigger", "expected_skill"].contains(&key.as_str())
            || (*key == "type" && (*value == "should_trigger" || *value == "should_not_trigger"))
    };
    let (Some(own), Some(defaults)) = (case.as_object(), defaults.as_object()) else {
        return case.clone();
    };
    let has_own_flag = own.iter().any(|entry| is_about_triggering(&entry));
    // `read_case` reads these from the defaults and then from the case, so that a case can add to them.
    let supplies = [keys::FIXTURE, keys::SETUP, keys::VARIABLES, keys::SUPPLIES].concat();
    let kept = defaults.iter().filter(|entry| {
        !(supplies.contains(&entry.0.as_str()) || (has_own_flag && is_about_triggering(entry)))
    });
    kept.chain(own).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn read_case(
    id: &str,
    item: &Value,
    skill: &Path,
    file: &Value,
    suite: &mut Suite,
) -> Result<Case, Note> {
    let fields = Fields::new(
        item.as_object().ok_or("it is not an object; give it a `prompt` and `assertions`")?,
    );
    fields.ignore(&[keys::ID, keys::TITLE, keys::SKILL, keys::CASE_LABELS].concat());
    let mut case = suite.new_case(id);
    case.skill_folders.tested.push(skill.to_owned());
    case.skill_folders.follows_links = true;
    case.task.title = keys::TITLE.iter().find_map(|key| scalar_text(&item[key]));
    case.task.tags = fields.texts(&["tags"]).unwrap_or_default();
    case.task.timeout = fields
        .number(&["timeout_seconds"], 1..=86_400)?
        .map(|seconds| Duration::from_secs(seconds.into()));
    case.task.repetitions = fields.number(&["runs"], 1..=MAX_REPETITIONS)?;
    if let Some(defaults) = file["defaults"].as_object() {
        supplies::read(&Fields::new(defaults), skill, &mut case, suite)
            .map_err(|note| note.within("in `defaults`"))?;
    }
    supplies::read(&fields, skill, &mut case, suite)?;
    let prompt = read_turns(&fields, &mut case)?;
    case.task.expected_output = reference(&fields)?;
    case.task.checks = read_assertions(&fields)?;
    // Doing nothing would pass checks that only forbid, so the judge also compares the result with the expected output.
    // An expected output such as "Triggers the skill." is no use for that, as it only repeats `should_trigger`.
    let repeats_flag = !fields.all(keys::SHOULD_TRIGGER).is_empty()
        && case.task.expected_output.as_deref().is_some_and(skill_only::is_about_triggering);
    if case.task.checks.iter().all(only_forbids)
        && !fields.all(keys::REFERENCE).is_empty()
        && !repeats_flag
    {
        let assertions = vec!["The result is what `expected_output` describes".to_owned()];
        case.task.checks.push(Check::new(Some("matches the expected output"), judged(assertions)));
    }
    add_skill_check(&fields, skill, named_skill(file), &mut case, suite)?;
    fields.ignore(keys::FILES);
    // An unknown key may be where the prompt or the grading is, so it is named first.
    fields.require_known()?;
    case.task.prompt = Some(Prompt::Text(prompt.ok_or("it has no `prompt`")?));
    if case.task.checks.is_empty() {
        let message = "a case with nothing to grade it by is in no rate; give it `assertions`, or use `testbay compare` after the run".to_owned();
        let note = Note::new(NoteKind::Caveat, None, message);
        case.task.notes.push(note.clone());
        suite.warn(note);
    }
    if case.task.has_only_skill_checks() {
        case.make_trigger();
    }
    inputs::add(&fields, skill, &mut case, suite)?;
    require_command_files(&case, skill)?;
    set_apart_skill_only(&mut case, skill);
    Ok(case)
}

/// Sets the follow-ups, and gives the first message.
fn read_turns(fields: &Fields<'_>, case: &mut Case) -> Result<Option<String>, String> {
    let (input, others) = keys::PROMPT.split_last().expect("the table is not empty");
    let mut turns = Vec::from_iter(fields.text(others)?);
    let input = fields.text(&[input])?;
    if turns.is_empty() {
        turns = fields
            .texts(&["turns"])
            .map_err(|_| "`turns` must be a list of the user's messages, as texts")?;
    }
    // Beside a prompt, `input` is the material that the prompt is about.
    match (turns.first_mut(), input) {
        (Some(prompt), Some(input)) if *prompt != input => *prompt = format!("{prompt}\n\n{input}"),
        (None, Some(input)) => turns.push(input),
        _ => {}
    }
    let context = fields
        .text(&["context"])
        .map_err(|_| "its `context` is not text, so it cannot be given to the agent")?;
    case.task.follow_ups =
        [turns.get(1..).unwrap_or_default(), &fields.texts(keys::FOLLOW_UPS)?].concat();
    if turns.iter().chain(&case.task.follow_ups).any(|turn| turn.trim().is_empty()) {
        return Err("one of its messages is empty".to_owned());
    }
    // `context` is the situation that the prompt is asked in, which the agent needs to know.
    Ok(turns
        .into_iter()
        .next()
        .map(|prompt| context.map_or(prompt.clone(), |context| format!("{context}\n\n{prompt}"))))
}

/// All that the case says of a good result, for the judge.
fn reference(fields: &Fields<'_>) -> Result<Option<String>, String> {
    let mut parts: Vec<String> = fields
        .all(keys::REFERENCE)
        .into_iter()
        .map(|(_, value)| scalar_text(value).unwrap_or_else(|| format!("{value:#}")))
        .collect();
    parts.dedup();
    // It may name a script to run or one to write, so the judge is told and no call is required.
    parts.extend(
        fields
            .text(&["expected_script"])?
            .map(|script| format!("The author expects the work to involve `{script}`.")),
    );
    Ok(Some(parts.join("\n\n")).filter(|text| !text.is_empty()))
}

fn judged(assertions: Vec<String>) -> CheckKind {
    CheckKind::Judge(JudgeCheck { assertions, ..JudgeCheck::default() })
}

fn only_forbids(check: &Check) -> bool {
    match &check.kind {
        CheckKind::Answer(answer, _) => answer.is_negated(),
        CheckKind::File(file) => file.text().is_negated(),
        CheckKind::Tool(tool) => tool.least() == 0,
        _ => false,
    }
}

/// Moves the sentences that only the skill could meet to checks of their own, which the judge need not grade blind.
fn set_apart_skill_only(case: &mut Case, skill: &Path) {
    let given = case.task.user_text();
    let mut apart = Vec::new();
    case.task.checks.retain_mut(|check| {
        let CheckKind::Judge(judge) = &mut check.kind else { return true };
        let needs_skill = |sentence: &mut String| {
            skill_only::needs_skill(sentence.trim_start_matches(PROHIBITION), skill, &given)
        };
        let assertions: Vec<_> = judge.assertions.extract_if(.., needs_skill).collect();
        if !assertions.is_empty() {
            let judge = Check::new(None, judged(assertions));
            apart.push(Check { weight: check.weight, needs_skills: true, ..judge });
        }
        !judge.assertions.is_empty()
    });
    case.task.checks.append(&mut apart);
}

/// A command runs in the workspace. One that needs a file of the skill would fail every agent there.
fn require_command_files(case: &Case, skill: &Path) -> Result<(), String> {
    let words = case.task.command_checks().flat_map(|check| shlex::Shlex::new(&check.command));
    for word in words.filter(|word| word.contains('/') && !word.starts_with('/')) {
        let path = Path::new(word.trim_start_matches("./"));
        if skill.join(path).is_file()
            && case.fixture.is_none()
            && !case.inputs.iter().any(|input| path.starts_with(input.at.as_str()))
        {
            return Err(format!(
                "its command uses the skill's `{word:.200}`, which is not in the workspace; keep it under evals/, and add it to `files`"
            ));
        }
    }
    Ok(())
}

/// All of a case's sentences of one weight go to the judge in one check, and so in one call. Each counts once.
fn read_assertions(fields: &Fields<'_>) -> Result<Vec<Check>, Note> {
    let (mut checks, mut sentences) = (Vec::new(), Vec::<(String, f64)>::new());
    for (key, list) in fields.all(&[keys::ASSERTIONS, keys::PROHIBITIONS].concat()) {
        let is_forbidden = keys::PROHIBITIONS.contains(&key);
        for (index, item) in assertion::items(list).iter().enumerate() {
            match assertion::read(item)
                .map_err(|note| note.within(&format!("in item {} of `{key}`", index + 1)))?
            {
                Assertion::Sentence { text, weight, is_prohibition } => {
                    let text = if is_forbidden || is_prohibition {
                        format!("{PROHIBITION}{text}")
                    } else {
                        text
                    };
                    if sentences.iter().all(|(other, _)| *other != text) {
                        sentences.push((text, weight));
                    }
                }
                Assertion::Exact(_) if is_forbidden => {
                    return Err(format!(
                        "`{key}` holds a typed check; move it to `assertions`, negated"
                    )
                    .into());
                }
                Assertion::Exact(exact) => checks.extend(exact),
            }
        }
    }
    for (key, type_name) in keys::REPLY_LISTS {
        checks.extend(
            fields.texts(&[key])?.into_iter().map(|text| assertion::reply_check(type_name, text)),
        );
    }
    while let Some(&(_, weight)) = sentences.first() {
        let assertions =
            sentences.extract_if(.., |(_, own)| *own == weight).map(|(text, _)| text).collect();
        checks.push(Check { weight, ..Check::new(None, judged(assertions)) });
    }
    Ok(checks)
}

/// `should_trigger` wins over `expected_skill`, whose `null` means that the skill must stay unused.
fn add_skill_check(
    fields: &Fields<'_>,
    skill: &Path,
    skill_name: Option<&str>,
    case: &mut Case,
    suite: &Suite,
) -> Result<(), String> {
    let own = folder_name(skill);
    let find = |name: &str| {
        let is_own = skill_name == Some(name) || has_name(skill, name);
        let found = if is_own {
            Some(skill.to_owned())
        } else {
            suite.repository.skill_named(&suite.location, name)
        };
        // The skill may have been given a prefix, and its evals still have the old name.
        found.or(own.ends_with(&format!("-{name}")).then(|| skill.to_owned()))
    };
    let require = |key: &str, name: &str| {
        find(name).ok_or_else(|| format!("its `{key}` names `{name:.80}`, and no skill near it has that name; correct it, or write `should_trigger`"))
    };
    let mut others = fields
        .texts(&["skills"])?
        .iter()
        .skip(1)
        .map(|name| require("skills", name))
        .collect::<Result<Vec<_>, _>>()?;
    let by_type = fields.all(&["type"]).first().and_then(|(_, name)| match name.as_str()? {
        "should_trigger" => Some(true),
        "should_not_trigger" => Some(false),
        _ => None,
    });
    let should = fields
        .flag(keys::SHOULD_TRIGGER)?
        .or(fields.flag(&["should_not_trigger"])?.map(|flag| !flag))
        .or(by_type);
    let acceptable = fields.texts(&["acceptable_skills", "acceptable_alternative"])?;
    let mut check = match (should, fields.text(&["expected_skill"])?) {
        (Some(should), _) => Some(skill_check(&own, should)),
        (None, None) => fields.has("expected_skill").then(|| skill_check(&own, false)),
        (None, Some(name)) if name.eq_ignore_ascii_case("none") => Some(skill_check(&own, false)),
        (None, Some(name)) => {
            others.push(require("expected_skill", &name)?);
            others.last().map(|expected| skill_check(&folder_name(expected), true))
        }
    };
    if let Some(CheckKind::Skill(wanted)) = check.as_mut().map(|check| &mut check.kind)
        && wanted.used
    {
        for other in acceptable.iter().filter_map(|name| find(name)) {
            wanted.alternatives.push(folder_name(&other));
            others.push(other);
        }
    }
    case.skill_folders.supporting = others;
    case.task.checks.extend(check);
    Ok(())
}
