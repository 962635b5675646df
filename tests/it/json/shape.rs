//! Compares JSON by its fields and their types, and not by its values.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// How `output` would break a program that was written for `sample`.
pub fn breaks(sample: &Value, output: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", &[sample], &[output], &mut found);
    found
}

/// Compares all the values at one path: an array's items are taken together, in any order.
fn compare(path: &str, samples: &[&Value], outputs: &[&Value], found: &mut Vec<String>) {
    let types = |values: &[&Value]| values.iter().map(|v| type_of(v)).collect::<BTreeSet<_>>();
    let (before, now) = (types(samples), types(outputs));
    // A null or an empty array does not show which type belongs there.
    if before.iter().all(|name| *name == "null") {
        return;
    }
    if !now.is_subset(&before) || before.difference(&now).any(|name| *name != "null") {
        found.push(format!("{path} was {before:?} and is {now:?}"));
        return;
    }
    compare(&format!("{path}[]"), &items(samples), &items(outputs), found);

    let objects = samples.iter().filter_map(|value| value.as_object());
    for key in objects.flat_map(|object| object.keys()).collect::<BTreeSet<_>>() {
        let path = format!("{path}.{key}");
        let is_in_all = |values: &[&Value]| {
            values.iter().all(|value| !value.is_object() || value.get(key).is_some())
        };
        let fields = field(outputs, key);
        if fields.is_empty() || (is_in_all(samples) && !is_in_all(outputs)) {
            found.push(format!("{path} is gone"));
        } else {
            compare(&path, &field(samples, key), &fields, found);
        }
    }
}

fn items<'a>(values: &[&'a Value]) -> Vec<&'a Value> {
    values.iter().filter_map(|value| value.as_array()).flatten().collect()
}

fn field<'a>(values: &[&'a Value], key: &str) -> Vec<&'a Value> {
    values.iter().filter_map(|value| value.get(key)).collect()
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Cuts long text, and drops each array item that has the shape of an earlier one.
pub fn shortened(value: &Value) -> Value {
    match value {
        Value::String(text) => text.chars().take(160).collect::<String>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), shortened(value))).collect()
        }
        Value::Array(items) => {
            let mut seen = BTreeSet::new();
            items.iter().filter(|item| seen.insert(shape(item))).map(shortened).collect()
        }
        other => other.clone(),
    }
}

fn shape(value: &Value) -> String {
    let parts: BTreeSet<_> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| format!("{key}: {}", shape(value))).collect()
        }
        Value::Array(items) => items.iter().map(shape).collect(),
        _ => BTreeSet::new(),
    };
    format!("{}({})", type_of(value), Vec::from_iter(parts).join(", "))
}

#[test]
fn a_lost_field_or_another_type_is_a_break_and_a_new_field_is_not() {
    let sample = json!({ "a": [{ "n": 1, "why": null }, { "n": 2, "why": "x" }], "b": null });
    for (output, expected) in [
        (json!({ "a": [{ "n": 7, "why": "y", "new": 1 }], "b": 1, "new": 1 }), None),
        (json!({ "a": [{ "n": 1, "why": "x" }] }), Some(".b is gone")),
        (json!({ "a": [{ "n": 1, "why": "x" }, { "n": 1 }], "b": 1 }), Some(".a[].why is gone")),
        (json!({ "a": [{ "n": "1", "why": "x" }], "b": 1 }), Some(".a[].n was")),
        (json!({ "a": [{ "n": 1.0, "why": "x" }], "b": 1 }), Some(".a[].n was")),
        (
            json!({ "a": [{ "n": 1, "why": "x" }, { "n": null, "why": "x" }], "b": 1 }),
            Some(".a[].n was"),
        ),
        (json!({ "a": [{ "n": 1, "why": null }], "b": 1 }), Some(".a[].why was")),
        (json!({ "a": [], "b": 1 }), Some(".a[] was")),
        (json!({ "a": {}, "b": 1 }), Some(".a was")),
    ] {
        let found = breaks(&sample, &output);
        assert_eq!(found.len(), expected.iter().len(), "{output}: {found:?}");
        assert!(found.concat().starts_with(expected.unwrap_or_default()), "{output}: {found:?}");
    }
}
