//! Keys that stay outside the sandbox. A command gets a placeholder, which the gateway replaces.

use hyper::HeaderMap;
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use testbay_base::fs::random_hex;

/// Programs tell kinds of key apart by these, so a placeholder keeps its key's prefix. The first match counts.
const PREFIXES: [&str; 11] = [
    "sk-ant-api03-",
    "sk-ant-oat01-",
    "sk-proj-",
    "sk-or-v1-",
    "sk-",
    "github_pat_",
    "gho_",
    "ghu_",
    "ghp_",
    "AIza",
    "at-",
];
/// Where the built-in providers expect a key.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// A local server's key is often a word, such as `ollama`, which a reply may well contain.
const MIN_MASKED_BYTES: usize = 16;
const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub struct Key {
    pub placeholder: String,
    pub real: String,
}

impl Key {
    /// The placeholder is random, because other users of the machine may be able to reach the gateway.
    pub fn new(real: &str) -> Self {
        let real = real.trim().to_owned();
        let prefix = PREFIXES.iter().find(|prefix| real.starts_with(**prefix)).unwrap_or(&"");
        Self { placeholder: format!("{prefix}placeholder{}", random_hex(32)), real }
    }
}

#[derive(Clone, Default)]
pub struct Keys {
    pub all: Vec<Key>,
    /// Whether the service may expect its key in a header that we do not know.
    pub go_in_any_header: bool,
}

impl Keys {
    pub fn find(&self, real: &str) -> Option<&Key> {
        self.all.iter().find(|key| key.real == real.trim())
    }

    /// The body and the path are left alone, because a service may repeat those in its reply.
    pub(super) fn put_into(&self, request: &mut Parts) {
        for Key { placeholder, real } in &self.all {
            for (name, value) in &mut request.headers {
                if (self.go_in_any_header || KEY_HEADERS.contains(&name.as_str()))
                    && let Ok(text) = value.to_str()
                    && let Ok(with_key) = text.replace(placeholder, real).parse()
                {
                    *value = with_key;
                }
            }
            let in_query = format!("key={placeholder}");
            if let Some(query) = request.uri.query().filter(|query| query.contains(&in_query)) {
                let real = format!("key={}", utf8_percent_encode(real, ESCAPED_IN_QUERY));
                let uri = format!("{}?{}", request.uri.path(), query.replace(&in_query, &real));
                request.uri = uri.parse().unwrap_or_default();
            }
        }
    }

    pub(super) fn mask(&self) -> Mask {
        let keys = self.all.iter().map(|key| key.real.clone().into_bytes());
        Mask { keys: keys.filter(|key| key.len() >= MIN_MASKED_BYTES).collect(), held: Vec::new() }
    }
}

/// Overwrites a key that a service repeats, as some do in an error. Lengths stay the same.
pub(super) struct Mask {
    keys: Vec<Vec<u8>>,
    /// The end of the stream so far, where that could be the start of a key.
    held: Vec<u8>,
}

impl Mask {
    pub fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.overwrite(&mut bytes);
            if let Ok(masked) = HeaderValue::from_bytes(&bytes) {
                *value = masked;
            }
        }
    }

    /// The bytes that can be passed on now.
    pub fn pass(&mut self, more: &[u8]) -> Vec<u8> {
        let mut bytes = [&self.held, more].concat();
        self.overwrite(&mut bytes);
        let starts = self.keys.iter().flat_map(|key| (1..key.len()).map(|length| &key[..length]));
        let begun = starts.filter(|start| bytes.ends_with(start)).map(<[u8]>::len).max();
        self.held = bytes.split_off(bytes.len() - begun.unwrap_or(0));
        bytes
    }

    pub fn finish(self) -> Vec<u8> {
        self.held
    }

    fn overwrite(&self, bytes: &mut [u8]) {
        for key in &self.keys {
            let starts: Vec<usize> = memchr::memmem::find_iter(bytes, key).collect();
            starts.into_iter().for_each(|start| bytes[start..start + key.len()].fill(b'*'));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REAL: &str = "sk-proj-0123456789/abcdef";

    fn keys() -> Keys {
        Keys { all: vec![Key::new(&format!("{REAL}\r\n"))], go_in_any_header: false }
    }

    #[test]
    fn the_key_goes_only_where_a_service_expects_one() {
        let keys = keys();
        let placeholder = &keys.all[0].placeholder;
        assert!(placeholder.starts_with("sk-proj-") && !placeholder.contains("0123456789/"));
        let request = hyper::Request::get(format!("/{placeholder}?alt=sse&key={placeholder}"))
            .header("authorization", format!("Bearer {placeholder}"))
            .header("x-request-id", placeholder);
        let (mut request, ()) = request.body(()).unwrap().into_parts();

        keys.put_into(&mut request);

        assert_eq!(request.headers["authorization"], format!("Bearer {REAL}"));
        assert_eq!(request.headers["x-request-id"], *placeholder);
        assert_eq!(request.uri, *format!("/{placeholder}?alt=sse&key=sk-proj-0123456789%2Fabcdef"));
    }

    #[test]
    fn a_repeated_key_is_masked_wherever_the_reply_is_split() {
        let reply = format!("wrong key {REAL}, of s");
        for split in 0..reply.len() {
            let (mut mask, (first, second)) = (keys().mask(), reply.as_bytes().split_at(split));
            let passed = [mask.pass(first), mask.pass(second), mask.finish()].concat();
            assert_eq!(passed, reply.replace(REAL, &"*".repeat(REAL.len())).as_bytes());
        }
        assert_eq!(keys().mask().pass(b"data: {}\n\n"), b"data: {}\n\n");
    }
}
