//! Trigger sets: queries that should, or should not, make an agent use a skill.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::evals_json::{self, ASSERTION_KEYS, PROMPT_KEYS, SKILL_KEYS};
use super::fields::Fields;
use super::{Case, Suite};
use crate::model::{Check, CheckKind, Note, Prompt, SkillCheck};
use crate::repository::folder_name;

pub(super) const FLAG_KEYS: [&str; 4] =
    ["should_trigger", "shouldTrigger", "should_activate", "should_fire"];
const SHOULD: [&str; 3] = ["should_trigger", "should_trigger_queries", "should_trigger_prompts"];
const SHOULD_NOT: [&str; 3] =
    ["should_not_trigger", "should_not_trigger_queries", "should_not_trigger_prompts"];
/// A query needs no long work, and one that runs out of time is an error, not a miss.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// One query, with the answer that the list it is in gives.
struct Query<'a> {
    item: &'a Value,
    should_trigger: Option<bool>,
}

fn queries(json: &Value) -> Vec<Query<'_>> {
    let listed = |keys: [&'static str; 3], should_trigger| {
        let items =
            keys.into_iter().flat_map(move |key| json[key].as_array().into_iter().flatten());
        items.map(move |item| Query { item, should_trigger: Some(should_trigger) })
    };
    let in_two_lists: Vec<_> = listed(SHOULD, true).chain(listed(SHOULD_NOT, false)).collect();
    if !in_two_lists.is_empty() {
        return in_two_lists;
    }
    let items = evals_json::case_list(json).unwrap_or_default();
    items.iter().map(|item| Query { item, should_trigger: None }).collect()
}

/// Whether a JSON file is a trigger set. The results of a trigger run repeat its keys, but are not one.
pub(super) fn has_shape(json: &Value) -> bool {
    let queries = queries(json);
    let has_any =
        |query: &Query<'_>, keys: &[&str]| keys.iter().any(|key| query.item.get(key).is_some());
    let is_query = |query: &Query<'_>| {
        let has_text = query.item.is_string() || has_any(query, &PROMPT_KEYS);
        has_text && (query.should_trigger.is_some() || has_any(query, &FLAG_KEYS))
    };
    let is_other = |query: &Query<'_>| {
        has_any(query, &["trigger_rate", "triggers", "triggered"])
            || has_any(query, &ASSERTION_KEYS)
    };
    json.get("results").is_none() && queries.iter().any(is_query) && !queries.iter().any(is_other)
}

pub(super) fn read(json: &Value, suite: &mut Suite) {
    let name = SKILL_KEYS.iter().find_map(|key| json[key].as_str());
    let skill = suite.repository.skill_of(&suite.location, name);
    for (index, query) in queries(json).into_iter().enumerate() {
        let id = evals_json::case_id(query.item, index);
        let case = skill.clone().and_then(|skill| read_query(&id, &query, &skill, suite));
        suite.add(&id, case.map_err(Note::from));
    }
}

fn read_query(
    id: &str,
    query: &Query<'_>,
    skill: &Path,
    suite: &mut Suite,
) -> Result<Case, String> {
    let (text, should_trigger) = match query.item {
        Value::String(text) => {
            (Some(text.clone()).filter(|text| !text.trim().is_empty()), query.should_trigger)
        }
        Value::Object(object) => {
            let fields = Fields::new(object);
            fields.ignore(&evals_json::LABEL_KEYS);
            let read =
                (fields.text(&PROMPT_KEYS)?, fields.flag(&FLAG_KEYS)?.or(query.should_trigger));
            for (key, _) in fields.unknown() {
                suite.warn_of_key(key);
            }
            read
        }
        _ => return Err("it is neither a text nor an object".to_owned()),
    };
    let mut case = Case::new(id);
    case.task.title.clone_from(&text);
    case.task.prompt = Some(Prompt::Text(text.ok_or("it has no `query`")?));
    case.task.checks.push(skill_check(
        &folder_name(skill),
        should_trigger.ok_or("it has no `should_trigger`")?,
    ));
    case.folders.skills.push(skill.to_owned());
    case.make_trigger(&suite.repository);
    Ok(case)
}

pub(super) fn skill_check(name: &str, used: bool) -> Check {
    let label = if used { format!("uses {name}") } else { format!("leaves {name} unused") };
    Check::new(
        Some(&label),
        CheckKind::Skill(SkillCheck { name: name.to_owned(), used, alternatives: Vec::new() }),
    )
}
