//! A SHA-256 value in its written form.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A SHA-256 digest, written `sha256:<hex>`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Checksum([u8; 32]);

impl Checksum {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes the keys that are set, so that a key added in a later release changes the checksum
    /// only once it is used.
    pub fn of_settings(value: &impl Serialize) -> Self {
        fn prune(value: &mut Value) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(prune),
                Value::Object(keys) => {
                    keys.values_mut().for_each(prune);
                    keys.retain(|_, value| {
                        ![Value::Null, json!(false), json!([]), json!({})].contains(value)
                    });
                    keys.sort_keys();
                }
                _ => {}
            }
        }
        // JSON cannot hold a path that is not UTF-8. Such settings must not pass for any others.
        let Ok(mut value) = serde_json::to_value(value) else {
            return Self::of(crate::fs::random_hex(64).as_bytes());
        };
        prune(&mut value);
        Self::of(value.to_string().as_bytes())
    }

    /// The first twelve digits, for names.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }

    pub fn from_hasher(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }

    /// Its 64 digits, which make a file name.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

pub(super) fn parse_hex(digits: &str) -> Option<[u8; 32]> {
    let mut digest = [0; 32];
    hex::decode_to_slice(digits, &mut digest).ok()?;
    Some(digest)
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

impl fmt::Debug for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Checksum> for String {
    fn from(checksum: Checksum) -> Self {
        checksum.to_string()
    }
}

impl TryFrom<String> for Checksum {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digest = text.strip_prefix("sha256:").and_then(parse_hex);
        digest.map(Self).ok_or("a checksum is `sha256:` and 64 hexadecimal digits")
    }
}
