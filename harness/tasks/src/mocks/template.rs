//! Filling in a mock's body.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::{part, text_of};

/// `read` gives a file of the mock's folder. What is put in is not filled in again.
pub(super) fn fill<'a>(
    body: &str,
    input: &Value,
    read: impl Fn(&str) -> Option<&'a str>,
) -> Result<String, String> {
    static SLOT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{\s*(?:input\.([^\s{}]+)|file:((?:[^{}]|\{input\.[^{}]+\})+?))\s*\}\}|\{input\.([^{}]+)\}").expect("the pattern is valid")
    });
    let (value, mut fault) =
        (|path: &str| part(input, path).map(text_of).unwrap_or_default(), None);
    let filled = SLOT.replace_all(body, |slot: &Captures<'_>| {
        let Some(written) = slot.get(2) else {
            return slot.get(1).map_or_else(|| slot[0].to_owned(), |path| value(path.as_str()));
        };
        let mut is_plain = true;
        let path = SLOT.replace_all(written.as_str().trim(), |inner: &Captures<'_>| {
            let name = inner.get(3).map(|path| value(path.as_str())).unwrap_or_default();
            is_plain &= !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\']);
            name
        });
        let text = read(path.trim_start_matches("./")).filter(|_| is_plain);
        fault = fault.take().or(text.is_none().then(|| format!("not found: {path:.200}")));
        text.unwrap_or_default().to_owned()
    });
    fault.map_or(Ok(filled.into_owned()), Err)
}

#[test]
fn a_body_takes_parts_of_the_input_and_files() {
    let input = serde_json::json!({ "id": "7", "a": [{ "b": [1] }], "up": "../7" });
    for (body, expected) in [
        ("{{input.id}} {{ input.a.0.b }}{{input.none}}", Some("7 [1]")),
        ("{{other}} {input.id}", Some("{{other}} {input.id}")),
        ("<{{file:data/{input.id}.json}}>", Some("< {{input.id}} >")),
        ("{{file:data/8.json}}", None),
        ("{{file:data/{input.up}.json}}", None),
    ] {
        let read = |path: &str| path.ends_with("7.json").then_some(" {{input.id}} ");
        assert_eq!(fill(body, &input, read).ok().as_deref(), expected, "{body}");
    }
}
