//! skill-creator's `evals.json`, in the dialects that people write. No one program reads these files,
//! so each key has several spellings.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::assertion::{self, Assertion};
use super::fields::{Fields, scalar_text, words};
use super::trigger_set::{self, skill_check};
use super::{Case, Suite, inputs};
use crate::model::{Check, CheckKind, JudgeCheck, Note, NoteKind, Prompt};
use crate::repository::{folder_name, has_name};

const LIST_KEYS: [&str; 9] = [
    "evals",
    "cases",
    "test_cases",
    "testCases",
    "tests",
    "scenarios",
    "evaluations",
    "queries",
    "prompts",
];
pub(super) const SKILL_KEYS: [&str; 3] = ["skill_name", "skill", "skillName"];
pub(super) const PROMPT_KEYS: [&str; 7] =
    ["prompt", "question", "task", "query", "user_prompt", "user_message", "input"];
const REFERENCE_KEYS: [&str; 8] = [
    "expected_output",
    "ground_truth",
    "expectedOutput",
    "expected",
    "expected_outcome",
    "expected_result",
    "expected_answer",
    "reference_answer",
];
pub(super) const ASSERTION_KEYS: [&str; 14] = [
    "assertions",
    "expectations",
    "expected_behavior",
    "expected_behaviors",
    "expected_behaviour",
    "criteria",
    "success_criteria",
    "acceptance_criteria",
    "evaluation_criteria",
    "grading_criteria",
    "pass_criteria",
    "checks",
    "rubric",
    "must",
];
/// Lists of things that must not happen.
const PROHIBITION_KEYS: [&str; 8] = [
    "must_not",
    "should_not",
    "forbidden",
    "forbidden_behavior",
    "forbidden_behaviors",
    "anti_patterns",
    "negative_assertions",
    "anti_expectations",
];
/// Lists of exact texts, and whether the reply must have them.
const PHRASE_KEYS: [(&str, bool); 4] = [
    ("must_contain", true),
    ("should_contain", true),
    ("must_not_contain", false),
    ("should_not_contain", false),
];
/// Keys that describe a case to people. `trap` gives the answer away, so not even the judge sees it.
pub(super) const LABEL_KEYS: [&str; 19] = [
    "id",
    "eval_id",
    "name",
    "eval_name",
    "title",
    "description",
    "trap",
    "case_set",
    "category",
    "tags",
    "notes",
    "note",
    "comment",
    "reason",
    "rationale",
    "difficulty",
    "priority",
    "type",
    "metadata",
];
/// Keys of the whole file that describe it to people.
const FILE_LABEL_KEYS: [&str; 9] = [
    "$schema",
    "schema_version",
    "version",
    "description",
    "scope",
    "scope_note",
    "notes",
    "name",
    "metadata",
];
/// A key with one of these words in its name says how to run or grade a case.
const DECISIVE_WORDS: [&str; 27] = [
    "contain",
    "contains",
    "include",
    "includes",
    "regex",
    "patterns",
    "files",
    "system",
    "assert",
    "asserts",
    "assertion",
    "assertions",
    "expectations",
    "criteria",
    "rubric",
    "grader",
    "graders",
    "checks",
    "must",
    "forbidden",
    "setup",
    "fixture",
    "fixtures",
    "attachments",
    "turns",
    "messages",
    "conversation",
];

/// The file's list of cases. A file may also be one bare case.
pub(super) fn case_list(json: &Value) -> Option<&[Value]> {
    if let Some(cases) =
        json.as_array().or_else(|| LIST_KEYS.iter().find_map(|key| json[key].as_array()))
    {
        return Some(cases);
    }
    if PROMPT_KEYS.iter().any(|key| json[key].is_string()) {
        return Some(std::slice::from_ref(json));
    }
    None
}

/// Whether a file holds prompts with their expected results, whatever it is called.
pub(crate) fn has_shape(json: &Value) -> bool {
    let has_any = |case: &Value, keys: &[&str]| keys.iter().any(|key| !case[*key].is_null());
    let is_case = |case: &Value| {
        has_any(case, &PROMPT_KEYS)
            && (has_any(case, &ASSERTION_KEYS) || has_any(case, &REFERENCE_KEYS[..3]))
    };
    case_list(json).is_some_and(|cases| cases.iter().any(is_case))
}

/// Its own id, or else its name, or else its place from 1.
pub(super) fn case_id(case: &Value, index: usize) -> String {
    let given = ["id", "eval_id", "name", "eval_name"]
        .iter()
        .find_map(|key| scalar_text(&case[key]).filter(|id| !id.trim().is_empty()));
    given.unwrap_or_else(|| (index + 1).to_string())
}

pub(super) fn read(json: &Value, suite: &mut Suite) {
    let Some(cases) = case_list(json) else {
        return suite.refuse("it has no list of cases; put them under `evals`".into());
    };
    let name = SKILL_KEYS.iter().find_map(|key| json[key].as_str());
    let mut skill = suite.repository.skill_of(&suite.location, name);
    if let (Ok(found), Some(name)) = (&skill, name)
        && !suite.location.starts_with(found)
        && !has_name(found, name)
    {
        let message =
            format!("no skill near it is named `{name:.80}`, so it tests `{}`", folder_name(found));
        suite.warn(Note::new(NoteKind::Caveat, Some(name), message));
    }
    if let Some(object) = json.as_object().filter(|_| cases != std::slice::from_ref(json)) {
        let fields = Fields::new(object);
        fields.ignore(&SKILL_KEYS);
        fields.ignore(&FILE_LABEL_KEYS);
        fields.ignore(
            &LIST_KEYS.into_iter().find(|key| json[key].is_array()).into_iter().collect::<Vec<_>>(),
        );
        if let Err(message) = report_unknown(&fields, suite) {
            skill = Err(message);
        }
    }
    for (index, item) in cases.iter().enumerate() {
        let lists = ASSERTION_KEYS
            .iter()
            .chain(&PROHIBITION_KEYS)
            .chain(PHRASE_KEYS.iter().map(|(key, _)| key));
        suite.assertions += lists
            .filter(|key| !item[**key].is_null())
            .map(|key| assertion::items(&item[*key]).len())
            .sum::<usize>();
        let id = case_id(item, index);
        let case = skill
            .clone()
            .map_err(Note::from)
            .and_then(|skill| read_case(&id, item, &skill, name, suite));
        suite.add(&id, case);
    }
}

/// An unknown key is a warning, unless its name says that ignoring it would change a verdict.
fn report_unknown(fields: &Fields<'_>, suite: &mut Suite) -> Result<(), String> {
    for (key, value) in fields.unknown() {
        let is_setting = value.is_boolean() || value.is_number();
        if !is_setting && words(key).iter().any(|word| DECISIVE_WORDS.contains(&word.as_str())) {
            return Err(format!(
                "its key `{key:.80}` is not known, and ignoring it could change the verdict; move it into `assertions`, `files` or `follow_ups`"
            ));
        }
        suite.warn_of_key(key);
    }
    Ok(())
}

fn read_case(
    id: &str,
    item: &Value,
    skill: &Path,
    skill_name: Option<&str>,
    suite: &mut Suite,
) -> Result<Case, Note> {
    let fields = Fields::new(
        item.as_object().ok_or("it is not an object; give it a `prompt` and `assertions`")?,
    );
    fields.ignore(&LABEL_KEYS);
    fields.ignore(&SKILL_KEYS);
    let mut case = Case::new(id);
    case.folders.skills.push(skill.to_owned());
    case.task.title = ["eval_name", "name", "title"].iter().find_map(|key| scalar_text(&item[key]));
    case.task.tags = fields.texts(&["tags"]).unwrap_or_default();

    let mut turns: Vec<String> = fields.text(&PROMPT_KEYS)?.into_iter().collect();
    if turns.is_empty() {
        turns = fields
            .texts(&["turns"])
            .map_err(|_| "`turns` must be a list of the user's messages, as texts")?;
    }
    turns.extend(fields.texts(&["follow_ups", "follow_up_prompts", "follow_up"])?);
    if turns.is_empty() || turns.iter().any(|turn| turn.trim().is_empty()) {
        return Err("it has no `prompt`".into());
    }
    let mut prompt = turns.remove(0);
    case.task.follow_ups = turns;
    // It is the situation that the prompt is asked in, which the agent needs to know.
    if let Some(context) = fields
        .text(&["context"])
        .map_err(|_| "its `context` is not text, so it cannot be given to the agent")?
    {
        prompt = format!("{context}\n\n{prompt}");
    }
    // Beside a prompt, it is the material that the prompt is about.
    if let Some(input) = fields.text(&["input"])?.filter(|input| !prompt.contains(input)) {
        prompt = format!("{prompt}\n\n{input}");
    }
    case.task.prompt = Some(Prompt::Text(prompt));
    let seconds = fields.number(&["timeout_seconds"], 1..=86_400)?;
    case.task.timeout = seconds.map(|seconds| Duration::from_secs(seconds.into()));
    case.task.expected_output = fields
        .get(&REFERENCE_KEYS)
        .map(|(_, value)| scalar_text(value).unwrap_or_else(|| format!("{value:#}")));
    case.task.expected_output.take_if(|text| text.trim().is_empty());

    case.task.checks = read_assertions(&fields, suite)?;
    // Checks that only forbid would be passed by doing nothing.
    if case.task.checks.iter().all(only_forbids) && case.task.expected_output.is_some() {
        let assertion = "The result is what `expected_output` describes".to_owned();
        case.task.checks.push(judge_check(Some("matches the expected output"), vec![assertion]));
    }
    add_routing(&fields, skill, skill_name, &mut case, suite)?;
    if case.task.checks.is_empty() {
        return Err(
            "it has nothing to grade it by; give it `assertions` or an `expected_output`".into()
        );
    }
    if case.task.has_only_skill_checks() {
        case.make_trigger(&suite.repository);
    }
    inputs::add(&fields, skill, &mut case, suite)?;
    require_command_files(&case, skill)?;
    report_unknown(&fields, suite)?;
    Ok(case)
}

fn only_forbids(check: &Check) -> bool {
    match &check.kind {
        CheckKind::Answer(answer, _) => answer.is_negated(),
        CheckKind::File(file) => file.text().is_negated(),
        CheckKind::Tool(tool) => tool.least() == 0,
        _ => false,
    }
}

fn judge_check(name: Option<&str>, assertions: Vec<String>) -> Check {
    Check::new(name, CheckKind::Judge(JudgeCheck { assertions, ..JudgeCheck::default() }))
}

/// A command runs in the workspace. One that needs a file of the skill would fail every agent there.
fn require_command_files(case: &Case, skill: &Path) -> Result<(), String> {
    let words = case.task.command_checks().flat_map(|check| shlex::Shlex::new(&check.command));
    for word in words.filter(|word| word.contains('/') && !word.starts_with('/')) {
        let path = Path::new(word.trim_start_matches("./"));
        if skill.join(path).is_file()
            && !case.inputs.iter().any(|input| path.starts_with(input.at.as_str()))
        {
            return Err(format!(
                "its command uses the skill's `{word:.200}`, which is not in the workspace; add it to `files`"
            ));
        }
    }
    Ok(())
}

/// All of a case's prose goes to the judge in one check, and so in one call.
fn read_assertions(fields: &Fields<'_>, suite: &mut Suite) -> Result<Vec<Check>, String> {
    let (mut checks, mut prose) = (Vec::new(), Vec::new());
    for (key, list) in fields.all(&ASSERTION_KEYS).into_iter().chain(fields.all(&PROHIBITION_KEYS))
    {
        let is_prohibition = PROHIBITION_KEYS.contains(&key);
        for (index, item) in assertion::items(list).into_iter().enumerate() {
            match assertion::read(item, suite)
                .map_err(|cause| format!("item {} of `{key}` {cause}", index + 1))?
            {
                Assertion::Prose(text) if is_prohibition => {
                    prose.push(format!("The agent does not do this: {text}"))
                }
                Assertion::Prose(text) => prose.push(text),
                Assertion::Exact(_) if is_prohibition => {
                    return Err(format!(
                        "`{key}` holds a typed check; move it to `assertions`, negated"
                    ));
                }
                Assertion::Exact(exact) => checks.extend(exact),
            }
        }
    }
    for (key, is_wanted) in PHRASE_KEYS {
        checks.extend(
            fields
                .texts(&[key])?
                .into_iter()
                .map(|phrase| assertion::phrase_check(phrase, is_wanted)),
        );
    }
    if !prose.is_empty() {
        checks.push(judge_check(None, prose));
    }
    Ok(checks)
}

/// `should_trigger` wins over `expected_skill`, whose `null` means that the skill must stay unused.
fn add_routing(
    fields: &Fields<'_>,
    skill: &Path,
    skill_name: Option<&str>,
    case: &mut Case,
    suite: &mut Suite,
) -> Result<(), String> {
    let own = folder_name(skill);
    let expected = fields.text(&["expected_skill"])?;
    let acceptable = fields.texts(&["acceptable_skills"])?;
    if let Some(script) = fields.text(&["expected_script"])? {
        // It may name a script to run or one to write, so the judge is told and no call is required.
        let hint = format!("The author expects the work to involve `{script}`.");
        case.task.expected_output = Some(
            case.task
                .expected_output
                .take()
                .map_or(hint.clone(), |text| format!("{text}\n\n{hint}")),
        );
    }
    let sibling = |name: &str| {
        suite.repository.siblings(skill).into_iter().find(|sibling| has_name(sibling, name))
    };
    let mut warning = None;
    let mut check = match (fields.flag(&trigger_set::FLAG_KEYS)?, expected) {
        (Some(should), _) => skill_check(&own, should),
        (None, None) if fields.has("expected_skill") => skill_check(&own, false),
        (None, None) => return Ok(()),
        (None, Some(name))
            if name == own || skill_name == Some(&name) || has_name(skill, &name) =>
        {
            skill_check(&own, true)
        }
        (None, Some(name)) => match sibling(&name) {
            Some(other) => {
                let check = skill_check(&folder_name(&other), true);
                case.folders.skills.push(other);
                check
            }
            // The skill was given a prefix, and its evals still have the old name.
            None if own.ends_with(&format!("-{name}")) => skill_check(&own, true),
            None => {
                warning = Some(format!(
                    "`expected_skill` names `{name:.80}`, which is not beside this skill, so this skill is expected to stay unused"
                ));
                skill_check(&own, false)
            }
        },
    };
    if let CheckKind::Skill(wanted) = &mut check.kind
        && wanted.used
    {
        for other in acceptable.iter().filter_map(|name| sibling(name)) {
            wanted.alternatives.push(folder_name(&other));
            case.folders.skills.push(other);
        }
    }
    case.task.checks.push(check);
    warning.into_iter().for_each(|warning| suite.warn(Note::new(NoteKind::Caveat, None, warning)));
    Ok(())
}
