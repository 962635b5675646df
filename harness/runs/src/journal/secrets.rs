//! Keeping the values of passed-on variables out of what we write.

use std::collections::BTreeSet;
use std::ffi::OsString;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// A shorter value, such as `1`, is no secret, and hiding it would shred every log.
const MIN_BYTES: usize = 4;
/// A shorter run of base64 would turn up by chance in an encoded image.
const MIN_BASE64_BYTES: usize = 8;
/// Where the `base64` program breaks its lines.
const BASE64_LINE_BYTES: usize = 76;
/// The punctuation that percent-encoding leaves alone in RFC 3986, Python, JavaScript and HTML forms.
const KEPT_IN_URLS: [&str; 4] = ["-_.~", "-_.~/", "-_.~!*'()", "-_.*"];

/// The secret variables of an agent or a judge.
#[derive(Clone, Default)]
pub struct SecretVariables {
    /// Those that enter its sandbox, and so may be in any file that it wrote.
    pub given: Vec<(OsString, OsString)>,
    /// Those that stay in this process.
    pub withheld: Vec<(OsString, OsString)>,
}

impl SecretVariables {
    pub fn extend(&mut self, more: &Self) {
        self.given.extend_from_slice(&more.given);
        self.withheld.extend_from_slice(&more.withheld);
    }
}

/// Values to replace by `[redacted NAME]`.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    matcher: Option<AhoCorasick>,
    replacements: Vec<String>,
}

impl Secrets {
    pub fn new(variables: &SecretVariables) -> Self {
        let (mut patterns, mut replacements) = (Vec::new(), Vec::new());
        let mask = |name: &OsString| format!("[redacted {}]", name.to_string_lossy());
        for (name, value) in variables.given.iter().chain(&variables.withheld) {
            patterns.extend(spellings(value.as_encoded_bytes()));
            replacements.resize(patterns.len(), mask(name));
        }
        // No tool can encode a key that it never had, and masking its placeholder would only damage the encoded text.
        for (name, value) in &variables.given {
            let forms = in_base64(value.as_encoded_bytes().trim_ascii());
            patterns.extend(forms.into_iter().map(String::into_bytes));
            replacements.resize(patterns.len(), mask(name));
        }
        let build = || {
            // The default kind, a DFA, would take megabytes for the spellings of a private key.
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(&patterns)
                .expect("an environment is far smaller than the matcher's limits")
        };
        Self { matcher: (!patterns.is_empty()).then(build), replacements }
    }

    pub fn redact(&self, bytes: Vec<u8>) -> Vec<u8> {
        match &self.matcher {
            Some(matcher) => matcher.replace_all_bytes(&bytes, &self.replacements),
            None => bytes,
        }
    }

    pub fn redact_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact(text.as_bytes().to_vec())).into_owned()
    }

    /// Takes from `pending` all that no further bytes could make part of a secret, and redacts it.
    pub fn release(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let Some(matcher) = &self.matcher else { return std::mem::take(pending) };
        let safe = pending.len().saturating_sub(matcher.max_pattern_len() - 1);
        let begun = matcher.find_iter(&*pending).take_while(|found| found.start() < safe);
        let rest = pending.split_off(begun.last().map_or(safe, |found| found.end().max(safe)));
        self.redact(std::mem::replace(pending, rest))
    }
}

/// The ways in which a tool may print this value, apart from base64.
fn spellings(untrimmed: &[u8]) -> BTreeSet<Vec<u8>> {
    let value = untrimmed.trim_ascii();
    if value.len() < MIN_BYTES {
        return BTreeSet::new();
    }
    let mut forms = BTreeSet::new();
    for kept in KEPT_IN_URLS {
        let encode = |byte: &u8| match char::from(*byte) {
            plain if plain.is_ascii_alphanumeric() || kept.contains(plain) => plain.to_string(),
            _ => format!("%{byte:02X}"),
        };
        let encoded = String::from_iter(value.iter().map(encode));
        forms.extend([encoded.replace("%20", "+"), encoded]);
    }
    // Python escapes what is not ASCII, Go escapes HTML's characters, and PHP escapes slashes too.
    let json = in_json(&String::from_utf8_lossy(value));
    let ascii = with_unicode_escapes(&json, |character| !character.is_ascii());
    let html_safe = with_unicode_escapes(&json, |character| "<>&".contains(character));
    let escaped = [ascii.replace('/', "\\/"), ascii, html_safe, json];
    // A tool's JSON is escaped once more in the agent's own stream of JSON.
    forms.extend(escaped.iter().map(|form| in_json(form)));
    forms.extend(escaped);
    forms.insert(in_json(&String::from_utf8_lossy(untrimmed)));
    forms.into_iter().map(String::into_bytes).chain([value.to_vec()]).collect()
}

/// The characters that depend on the value alone, for each of the three alignments that it can have in a longer text.
fn in_base64(value: &[u8]) -> Vec<String> {
    if value.len() < MIN_BYTES {
        return Vec::new();
    }
    let mut forms = Vec::from_iter((0..3_usize).map(|offset| {
        let encoded = STANDARD.encode([&[0_u8; 2][..offset], value].concat());
        encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6].to_owned()
    }));
    let lines = forms[0].as_bytes().chunks(BASE64_LINE_BYTES);
    let lines = Vec::from_iter(lines.map(|line| String::from_utf8_lossy(line).into_owned()));
    forms.extend(lines);
    forms.retain(|form| form.len() >= MIN_BASE64_BYTES);
    forms.into_iter().flat_map(|form| [form.replace('+', "-").replace('/', "_"), form]).collect()
}

/// A JSON string, without its quotes.
fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn with_unicode_escapes(text: &str, is_escaped: fn(char) -> bool) -> String {
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(character) if !is_escaped(character) => character.to_string(),
        Some(_) | None => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}
