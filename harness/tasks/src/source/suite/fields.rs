//! Reading other tools' files: bounded, and with a record of which keys were understood.

use std::cell::RefCell;
use std::path::Path;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};
use testbay_base::text::{Decoded, shell_word};

use crate::model::{Note, NoteKind};

/// `claude plugin eval` has the same limit for a case's files.
const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_JSON_BYTES: u64 = 16 << 20;

/// The errors of this module do not name the file.
pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    read(path, MAX_TEXT_BYTES)
}

fn read(path: &Path, limit: u64) -> Result<String, String> {
    // Reading a FIFO would never end.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err("it is not a regular file".to_owned());
    }
    let bytes = testbay_base::fs::read_limited(path, limit)
        .map_err(|error| format!("it cannot be read: {}", error.cause()))?;
    let decoded = Decoded::new(&bytes);
    if let Some(offset) = decoded.first_invalid.or_else(|| decoded.text.find('\0')) {
        let (line, _) = testbay_base::text::line_and_column(&decoded.text, offset);
        return Err(format!("line {line} is not valid Unicode; save the file as UTF-8"));
    }
    Ok(testbay_base::text::with_newlines(&decoded.text).replace("\r\n", "\n"))
}

pub(crate) fn read_json(path: &Path) -> Result<Value, Note> {
    let text = read(path, MAX_JSON_BYTES)?;
    serde_json::from_str::<UniqueKeys>(&text).and_then(|_| serde_json::from_str(&text)).map_err(
        |error| Note::new(NoteKind::Unreadable, None, format!("it is not valid JSON: {error}")),
    )
}

/// Any JSON in which no object has a key twice. The parser would silently keep only the last.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> de::Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut seen = std::collections::HashSet::new();
        while let Some((key, Self)) = entries.next_entry::<String, Self>()? {
            // Some authors write comments as a repeated key.
            if let Some(key) = seen.replace(key).filter(|key| !key.starts_with(['_', '$', '/'])) {
                return Err(de::Error::custom(format!("`{key:.80}` is given twice")));
            }
        }
        Ok(self)
    }
}

/// The parser has limits on depth, size and the expansion of aliases.
pub(crate) fn parse_yaml(text: &str) -> Result<Value, Note> {
    // In YAML 1.2, which Claude Code reads, `no` and `on` are text.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(Value::Null) => Ok(Value::Object(Map::new())),
        Ok(value) => Ok(value),
        Err(error) => Err(Note::new(
            NoteKind::Unreadable,
            None,
            format!(
                "it is not valid YAML: {:.300}",
                error.to_string().lines().next().unwrap_or_default()
            ),
        )),
    }
}

/// An object whose keys are asked for one by one, so that those left over can be reported.
pub(crate) struct Fields<'a> {
    object: &'a Map<String, Value>,
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Fields<'a> {
    pub fn new(object: &'a Map<String, Value>) -> Self {
        Self { object, asked: RefCell::default() }
    }

    /// The value that these synonyms have. It is an error if two of them differ, as one would be dropped.
    pub fn get(&self, keys: &[&'static str]) -> Result<Option<(&'static str, &'a Value)>, String> {
        let all = self.all(keys);
        let Some((key, value)) = all.first() else { return Ok(None) };
        match all.iter().find(|(_, other)| other != value) {
            Some((other, _)) => Err(format!(
                "it has both `{key}` and `{other}`, which differ; keep one, or pass `--ignore-key` for the other"
            )),
            None => Ok(Some((key, value))),
        }
    }

    /// The value of each of these keys that has one.
    pub fn all(&self, keys: &[&'static str]) -> Vec<(&'static str, &'a Value)> {
        self.ignore(keys);
        keys.iter()
            .filter_map(|key| Some((*key, self.object.get(*key).filter(|value| !is_empty(value))?)))
            .collect()
    }

    /// Whether the key is there, even with the value `null`.
    pub fn has(&self, key: &str) -> bool {
        self.object.contains_key(key)
    }

    /// The key's value, even if that is empty.
    pub fn raw(&self, key: &str) -> Option<&'a Value> {
        self.object.get(key)
    }

    /// Marks keys that are known, and that cannot change a verdict.
    pub fn ignore(&self, keys: &[&'static str]) {
        self.asked.borrow_mut().extend(keys);
    }

    /// A string, or a number as its digits. A blank string counts as none.
    pub fn text(&self, keys: &[&'static str]) -> Result<Option<String>, String> {
        let Some((key, value)) = self.get(keys)? else { return Ok(None) };
        scalar_text(value).map(Some).ok_or_else(|| format!("`{key}` must be text"))
    }

    /// A list of strings, or one string.
    pub fn texts(&self, keys: &[&'static str]) -> Result<Vec<String>, String> {
        let Some((key, value)) = self.get(keys)? else { return Ok(Vec::new()) };
        texts_of(value).ok_or_else(|| format!("`{key}` must be a list of texts"))
    }

    pub fn flag(&self, keys: &[&'static str]) -> Result<Option<bool>, String> {
        match self.get(keys)? {
            None => Ok(None),
            Some((_, Value::Bool(flag))) => Ok(Some(*flag)),
            Some((_, Value::String(word))) if word.eq_ignore_ascii_case("true") => Ok(Some(true)),
            Some((_, Value::String(word))) if word.eq_ignore_ascii_case("false") => Ok(Some(false)),
            Some((key, _)) => Err(format!("`{key}` must be true or false")),
        }
    }

    pub fn number(
        &self,
        keys: &[&'static str],
        range: std::ops::RangeInclusive<u32>,
    ) -> Result<Option<u32>, String> {
        let Some((key, value)) = self.get(keys)? else { return Ok(None) };
        let number = value
            .as_u64()
            .and_then(|number| u32::try_from(number).ok())
            .filter(|number| range.contains(number));
        number.map(Some).ok_or_else(|| {
            format!("`{key}` must be a whole number from {} to {}", range.start(), range.end())
        })
    }

    /// Fails for a key that nothing has asked for, as it could change the verdict. By custom, a key that starts with
    /// `_` or `$` is a comment.
    pub fn require_known(&self) -> Result<(), Note> {
        let unknown: Vec<&str> = self
            .unknown()
            .into_iter()
            .map(|(key, _)| key)
            .filter(|key| !key.starts_with(['_', '$']))
            .collect();
        let Some(first) = unknown.first() else { return Ok(()) };
        let keys =
            unknown.iter().take(8).map(|key| format!("`{key:.80}`")).collect::<Vec<_>>().join(", ");
        let message = format!(
            "testbay does not know {keys}, and ignoring a key could change the verdict; if it only describes the case, pass `--ignore-key {:.80}`",
            shell_word(first)
        );
        Err(Note::new(NoteKind::Unsupported, Some(first), message))
    }

    /// The keys that nothing has asked for, and that hold something.
    pub fn unknown(&self) -> Vec<(&'a str, &'a Value)> {
        let asked = self.asked.borrow();
        let unknown = self
            .object
            .iter()
            .filter(|(key, value)| !asked.contains(&key.as_str()) && !is_empty(value));
        unknown.map(|(key, value)| (key.as_str(), value)).collect()
    }
}

pub(crate) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Removes these keys from the file and its cases. Inside a case, a key that has a meaning there stays.
pub(crate) fn remove_keys(value: &mut Value, keys: &[String]) {
    let is_case = super::evals_json::has_any(value, super::spellings::PROMPT);
    let inner_keys: Vec<String> = keys
        .iter()
        .filter(|key| {
            !is_case
                || !(super::assertion::is_known_key(key)
                    || ["source", "src", "dest"].contains(&key.as_str()))
        })
        .cloned()
        .collect();
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove_keys(item, keys)),
        Value::Object(object) => {
            object.retain(|key, _| !keys.contains(key));
            object.values_mut().for_each(|inner| remove_keys(inner, &inner_keys));
        }
        _ => {}
    }
}

pub(crate) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A string as it is, and anything else as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(crate) fn texts_of(value: &Value) -> Option<Vec<String>> {
    as_list(value).iter().map(scalar_text).collect()
}

/// A list as it is, and any other value as a list of one.
pub(crate) fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
