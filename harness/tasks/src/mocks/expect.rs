//! One condition of a mock's `expect`.

use serde_json::Value;

use super::{part, text_of};
use crate::model::Pattern;
use crate::model::pattern::{Matcher, from_javascript};
use crate::source::suite::fields::as_list;

type IsOfType = fn(&Value) -> bool;

const TYPES: [(&str, IsOfType); 5] = [
    ("string", Value::is_string),
    ("number", Value::is_number),
    ("boolean", Value::is_boolean),
    ("array", Value::is_array),
    ("object", Value::is_object),
];

#[derive(Debug, Clone)]
pub(super) struct Expectation {
    path: String,
    wanted: Value,
    /// If `wanted` is written as `/PATTERN/FLAGS`.
    regex: Option<String>,
}

impl Expectation {
    pub fn parse(path: &str, wanted: &Value) -> Result<Self, String> {
        if as_list(wanted).iter().any(|item| item.is_object() || item.is_array()) {
            return Err(format!(
                "`{path:.80}` in `expect` must be a type, a pattern, a value or a list of values"
            ));
        }
        let written = wanted.as_str().and_then(|text| text.strip_prefix('/')?.rsplit_once('/'));
        let written = written.filter(|(_, flags)| flags.chars().all(|flag| "is".contains(flag)));
        let compile = |(source, flags): (&str, &str)| {
            let regex = from_javascript(source, flags)
                .map_err(|cause| format!("`{source:.200}` is not a valid pattern: {cause}"))?;
            let pattern = Pattern { written: source.to_owned(), regex };
            pattern.validate().map(|()| pattern.regex)
        };
        Ok(Self {
            path: path.to_owned(),
            wanted: wanted.clone(),
            regex: written.map(compile).transpose()?,
        })
    }

    pub fn violation(&self, input: &Value) -> Option<String> {
        let Self { path, wanted, regex } = self;
        let Some(found) = part(input, path) else { return Some(format!("`{path}` is missing")) };
        let text = text_of(found);
        let is_met = match (regex, TYPES.iter().find(|(name, _)| wanted == name)) {
            (Some(regex), _) => {
                Matcher::new(regex).and_then(|matcher| matcher.count(&text, 1)) == Ok(1)
            }
            (None, Some((_, is_of_type))) => is_of_type(found),
            (None, None) => as_list(wanted).iter().any(|allowed| text_of(allowed) == text),
        };
        (!is_met)
            .then(|| format!("`{path}` is {:.200}, and {wanted} is expected", found.to_string()))
    }
}

#[test]
fn each_kind_of_condition_holds_or_not() {
    use serde_json::json;
    let input = json!({ "id": 123, "to": ["Ann"], "path": "/a/b" });
    for (path, wanted, is_met) in [
        ("id", json!("number"), true),
        ("id", json!("string"), false),
        ("id", json!("123"), true),
        ("id", json!([1, 2]), false),
        ("id", json!("/2/"), true),
        ("to.0", json!("/^ann$/i"), true),
        ("to.0", json!("/^ann$/"), false),
        ("to.1", json!("string"), false),
        ("path", json!("/a/b"), true),
    ] {
        assert_eq!(
            Expectation::parse(path, &wanted).unwrap().violation(&input).is_none(),
            is_met,
            "{path}: {wanted}"
        );
    }
}
