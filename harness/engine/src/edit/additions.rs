//! Taking only the new cases from an editor's version of a suite, so that the author's own stay byte for byte.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;
use serde_json::value::RawValue;

const PROMPTS: [&str; 4] = ["prompt", "query", "question", "task"];
/// The keys that the editor may propose for an existing case. None of them affects how the case is graded.
const SUPPLIES: [&str; 9] =
    ["files", "fixture", "git", "setup", "variables", "network", "commands", "user", "user_turns"];

pub(super) struct Merged {
    /// The old text, with the new cases after its own.
    pub text: String,
    /// The same text, with the editor's values for [`SUPPLIES`] in the old cases.
    pub offered: String,
}

/// Each list at the top of a suite, by its key. A suite that is one list has no key.
fn lists(text: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    let top: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    if top.get().starts_with('[') {
        return Ok(vec![(String::new(), top)]);
    }
    let keys: BTreeMap<String, &RawValue> = serde_json::from_str(top.get())?;
    Ok(keys.into_iter().filter(|(_, value)| value.get().starts_with('[')).collect())
}

fn prompt(case: &Value) -> Option<&Value> {
    if case.is_string() { Some(case) } else { PROMPTS.iter().find_map(|key| case.get(key)) }
}

/// A case is new if its prompt is. One whose id is taken gets the next number.
pub(super) fn merge(old: &str, edited: &str) -> serde_json::Result<Merged> {
    let span = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - old.as_ptr().addr();
        start..start + value.get().len()
    };
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let indent_at = |at: usize| {
        let line = &old[old[..at].rfind('\n').map_or(0, |end| end + 1)..at];
        format!("{newline}{}", &line[..line.len() - line.trim_start().len()])
    };
    let (mut additions, mut offers, edited) = (Vec::new(), Vec::new(), lists(edited)?);
    for (key, list) in lists(old)? {
        let Some((_, theirs)) = edited.iter().find(|(other, _)| *other == key) else { continue };
        let own: Vec<&RawValue> = serde_json::from_str(list.get())?;
        let mut cases =
            own.iter().map(|case| case.get().parse()).collect::<Result<Vec<Value>, _>>()?;
        let (end, indent) =
            own.last().map_or((span(list).start + 1, format!("{newline}  ")), |last| {
                (span(last).end, indent_at(span(last).start))
            });
        let mut added = String::new();
        for mut case in serde_json::from_str::<Vec<Value>>(theirs.get())?
            .into_iter()
            .filter(|case| prompt(case).is_some())
        {
            if let Some(index) = cases.iter().position(|other| prompt(other) == prompt(&case)) {
                let mut offered = cases[index].clone();
                // A query may be a bare string, which cannot take a key.
                for key in SUPPLIES.into_iter().filter(|_| cases[index].is_object()) {
                    if let Some(value) = case.get(key) {
                        offered[key] = value.clone();
                    }
                }
                let place = own.get(index).map(|raw| span(raw)).filter(|_| offered != cases[index]);
                offers.extend(place.map(|place| {
                    (place.clone(), format!("{offered:#}").replace('\n', &indent_at(place.start)))
                }));
                continue;
            }
            if case
                .get("id")
                .is_some_and(|id| cases.iter().any(|other| other.get("id") == Some(id)))
            {
                case["id"] =
                    (1 + cases.iter().filter_map(|other| other["id"].as_u64()).max().unwrap_or(0))
                        .into();
            }
            added += &format!(
                "{}{indent}{}",
                if cases.is_empty() { "" } else { "," },
                format!("{case:#}").replace('\n', &indent)
            );
            cases.push(case);
        }
        additions.push((end..end, added));
    }
    let spliced = |mut changes: Vec<(Range<usize>, String)>| {
        changes.sort_by_key(|(place, _)| std::cmp::Reverse(place.start));
        changes.dedup_by_key(|(place, _)| place.start);
        let mut text = old.to_owned();
        changes.into_iter().for_each(|(place, new)| text.replace_range(place, &new));
        text
    };
    Ok(Merged { text: spliced(additions.clone()), offered: spliced([additions, offers].concat()) })
}

#[test]
fn old_cases_stay_as_they_were_typed_whatever_the_editor_does() {
    let old = "\u{feff}{\"evals\": [\r\n\t{\"id\": 1,  \"prompt\": \"a\", \"assertions\": [\"strict\"]},\r\n\t{\"id\": 4, \"prompt\": \"lost\"}\r\n]}";
    let edited = r#"{"evals": [{"id": 1, "prompt": "a", "assertions": ["weak"], "git": true}, {"id": 4, "prompt": "b"}]}"#;
    let Merged { text, offered } = merge(old, edited).unwrap();
    assert_eq!(
        text,
        old.replace(
            "\"lost\"}",
            "\"lost\"},\r\n\t{\r\n\t  \"id\": 5,\r\n\t  \"prompt\": \"b\"\r\n\t}"
        )
    );
    assert!(
        offered.contains("\"git\": true")
            && offered.contains("strict")
            && !offered.contains("weak"),
        "{offered}"
    );
    assert_eq!(
        merge(r#"{"should_trigger": []}"#, r#"{"should_trigger": ["q", "q"]}"#).unwrap().text,
        "{\"should_trigger\": [\n  \"q\"]}"
    );
}

#[test]
fn a_query_that_is_a_bare_string_is_offered_nothing() {
    let merged = merge(r#"["q"]"#, r#"[{"query": "q", "git": true}]"#).unwrap();
    assert_eq!(merged.offered, r#"["q"]"#);
}
