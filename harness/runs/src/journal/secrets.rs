//! Keeping the values of passed-on variables out of what we write.

use std::ffi::OsString;

use aho_corasick::{AhoCorasick, MatchKind};

/// A shorter value, such as `1`, is no secret, and hiding it would shred every log.
const MIN_BYTES: usize = 4;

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
    pub fn new<'a>(variables: impl IntoIterator<Item = &'a (OsString, OsString)>) -> Self {
        let (mut patterns, mut replacements) = (Vec::new(), Vec::new());
        for (name, value) in variables {
            // Agents print JSON, where a value with quotes or line breaks is spelled differently.
            let json = serde_json::Value::from(value.to_string_lossy()).to_string();
            for form in [value.as_encoded_bytes().trim_ascii(), &json.as_bytes()[1..json.len() - 1]]
            {
                if form.len() >= MIN_BYTES {
                    patterns.push(form.to_vec());
                    replacements.push(format!("[redacted {}]", name.to_string_lossy()));
                }
            }
        }
        let build = || {
            let built =
                AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns);
            built.expect("an environment is far smaller than the matcher's limits")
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
