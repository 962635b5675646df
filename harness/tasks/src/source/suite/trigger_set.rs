//! Trigger sets: queries that should, or should not, make an agent use a skill.

use std::path::Path;

use serde_json::Value;

use super::evals_json::{self, has_any};
use super::fields::Fields;
use super::{Case, Suite, spellings as keys};
use crate::model::{Check, CheckKind, Note, Prompt, SkillCheck};
use crate::repository::folder_name;

struct Query<'a> {
    item: &'a Value,
    /// Set if the file has one list of queries that should trigger, and one of those that should not.
    should_trigger: Option<bool>,
}

/// The queries, and the keys that they are under.
fn queries(json: &Value) -> (Vec<Query<'_>>, Vec<&'static str>) {
    let listed = |keys: &'static [&'static str], should_trigger| {
        let items = keys.iter().flat_map(move |key| json[key].as_array().into_iter().flatten());
        items.map(move |item| Query { item, should_trigger: Some(should_trigger) })
    };
    let in_two_lists: Vec<_> =
        listed(keys::TRIGGERING_QUERIES, true).chain(listed(keys::OTHER_QUERIES, false)).collect();
    if !in_two_lists.is_empty() {
        return (in_two_lists, [keys::TRIGGERING_QUERIES, keys::OTHER_QUERIES].concat());
    }
    let (items, lists) = evals_json::case_list(json).unwrap_or_default();
    (items.into_iter().map(|item| Query { item, should_trigger: None }).collect(), lists)
}

/// Whether a JSON file holds only queries.
pub(super) fn has_shape(json: &Value) -> bool {
    let (queries, _) = queries(json);
    let is_query = |query: &Query<'_>| {
        let has_text = query.item.is_string() || has_any(query.item, keys::PROMPT);
        has_text && (query.should_trigger.is_some() || has_any(query.item, keys::SHOULD_TRIGGER))
    };
    let is_case = |query: &Query<'_>| {
        query.should_trigger.is_none()
            && has_any(query.item, &[keys::ASSERTIONS, keys::REFERENCE, keys::FILES].concat())
    };
    queries.iter().any(is_query) && !queries.iter().any(is_case)
}

pub(super) fn read(json: &Value, suite: &mut Suite) {
    let (queries, read) = queries(json);
    let skill = evals_json::tested_skill(json, &read, suite);
    for (index, query) in queries.into_iter().enumerate() {
        let id = evals_json::case_id(query.item, index);
        let case = evals_json::skill_of_case(query.item, &skill, suite)
            .and_then(|skill| read_query(suite.new_case(&id), &query, &skill));
        suite.add(&id, case);
    }
}

fn read_query(mut case: Case, query: &Query<'_>, skill: &Path) -> Result<Case, Note> {
    let (text, should_trigger) = match query.item {
        Value::String(text) => {
            (Some(text.clone()).filter(|text| !text.trim().is_empty()), query.should_trigger)
        }
        Value::Object(object) => {
            let fields = Fields::new(object);
            // Beside the flag, `expected_skill` says only where a query that must not trigger belongs.
            fields.ignore(
                &[
                    keys::ID,
                    keys::TITLE,
                    keys::SKILL,
                    keys::CASE_LABELS,
                    &["expected_skill", "route_to"],
                ]
                .concat(),
            );
            case.task.repetitions =
                fields.number(&["runs"], 1..=crate::manifest::MAX_REPETITIONS)?;
            let read = (
                fields.text(keys::PROMPT)?,
                fields.flag(keys::SHOULD_TRIGGER)?.or(query.should_trigger),
            );
            fields.require_known()?;
            read
        }
        _ => return Err("it is neither a text nor an object".into()),
    };
    case.task.title.clone_from(&text);
    case.task.prompt = Some(Prompt::Text(text.ok_or("it has no `query`")?));
    case.task.checks.push(skill_check(
        &folder_name(skill),
        should_trigger.ok_or("it has no `should_trigger`")?,
    ));
    case.skill_folders.tested.push(skill.to_owned());
    case.make_trigger();
    Ok(case)
}

pub(super) fn skill_check(name: &str, used: bool) -> Check {
    let label = if used { format!("uses {name}") } else { format!("leaves {name} unused") };
    Check::new(
        Some(&label),
        CheckKind::Skill(SkillCheck { name: name.to_owned(), used, alternatives: Vec::new() }),
    )
}
