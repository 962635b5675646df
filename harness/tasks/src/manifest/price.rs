//! The keys of a `[prices."MODEL"]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

/// What a model costs, in US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `input` and `output`")]
pub struct Price {
    /// For tokens that it reads.
    #[serde(deserialize_with = "dollars")]
    pub input: f64,
    /// For tokens that it reads from its prompt cache; by default, the same as `input`.
    #[serde(default, deserialize_with = "optional_dollars")]
    pub cached: Option<f64>,
    /// For tokens that it writes, its reasoning included.
    #[serde(deserialize_with = "dollars")]
    pub output: f64,
}

fn dollars<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let amount = f64::deserialize(input).ok().filter(|amount| amount.is_finite() && *amount >= 0.0);
    amount.ok_or_else(|| {
        de::Error::custom("write the dollars for a million tokens as a number, such as 2.5")
    })
}

fn optional_dollars<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    dollars(input).map(Some)
}
