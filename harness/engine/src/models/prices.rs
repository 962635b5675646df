//! What tokens cost, at the list prices of December 2026.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use testbay_tasks::manifest::Price;

use super::reply::Tokens;

/// A higher price for a call with more input than this.
#[derive(Clone, Copy)]
struct LongContext {
    above_tokens: u64,
    input_factor: f64,
    output_factor: f64,
}

const OPENAI: Option<LongContext> =
    Some(LongContext { above_tokens: 272_000, input_factor: 2.0, output_factor: 1.5 });
const GOOGLE: Option<LongContext> =
    Some(LongContext { above_tokens: 200_000, input_factor: 2.0, output_factor: 1.5 });
const HAIKU: Option<LongContext> =
    Some(LongContext { above_tokens: 100_000, input_factor: 5.0, output_factor: 5.0 });

/// List prices in dollars for a million tokens: input, cached input and output.
const TABLE: &[(&str, [f64; 3], Option<LongContext>)] = &[
    ("claude-fable-5", [10.0, 1.0, 50.0], None),
    ("claude-fable-5-1", [10.0, 0.25, 50.0], None),
    ("claude-fable-5-2", [8.0, 0.2, 40.0], None),
    ("claude-haiku-4-5", [1.0, 0.1, 5.0], None),
    ("claude-haiku-5-5", [0.1, 0.01, 0.5], HAIKU),
    (
        "claude-opus-4-5 claude-opus-4-6 claude-opus-4-7 claude-opus-4-8 claude-opus-5",
        [5.0, 0.5, 25.0],
        None,
    ),
    ("claude-opus-5-5 claude-opus-5-6", [4.0, 0.2, 20.0], None),
    ("claude-sonnet-4-5 claude-sonnet-4-6", [3.0, 0.3, 15.0], None),
    ("claude-sonnet-5", [2.0, 0.2, 10.0], None),
    ("claude-sonnet-5-5 claude-sonnet-5-6", [2.0, 0.1, 10.0], None),
    ("gemini-2.5-flash", [0.3, 0.03, 2.5], None),
    ("gemini-2.5-flash-lite", [0.1, 0.01, 0.4], None),
    ("gemini-3-flash-preview", [0.5, 0.05, 3.0], None),
    ("gemini-3.1-flash-lite gemini-flash-lite-latest", [0.25, 0.025, 1.5], None),
    (
        "gemini-3.1-pro-preview gemini-3.1-pro-preview-customtools gemini-pro-latest",
        [2.0, 0.2, 12.0],
        GOOGLE,
    ),
    ("gemini-3.5-flash gemini-flash-latest", [1.5, 0.15, 9.0], None),
    ("gemini-3.5-flash-lite", [0.3, 0.03, 2.5], None),
    ("gemini-3.6-flash gemini-3.7-flash gemini-3.8-flash", [0.75, 0.075, 3.75], None),
    ("gemini-4-argon gemini-4-carbon", [4.0, 0.2, 20.0], None),
    ("gemini-4-hydrogen", [1.5, 0.075, 7.5], None),
    ("gemini-4-neon", [3.0, 0.15, 15.0], None),
    ("gpt-4.1 o3", [2.0, 0.5, 8.0], None),
    ("gpt-4.1-mini", [0.4, 0.1, 1.6], None),
    ("gpt-4o", [2.5, 1.25, 10.0], None),
    ("gpt-4o-mini", [0.15, 0.075, 0.6], None),
    ("gpt-5 gpt-5.1", [1.25, 0.125, 10.0], None),
    ("gpt-5-mini", [0.25, 0.025, 2.0], None),
    ("gpt-5.2 gpt-5.3-codex", [1.75, 0.175, 14.0], None),
    ("gpt-5.4", [2.5, 0.25, 15.0], OPENAI),
    ("gpt-5.4-mini", [0.75, 0.075, 4.5], None),
    ("gpt-5.4-pro gpt-5.5-pro", [30.0, 30.0, 180.0], OPENAI),
    ("gpt-5.5", [5.0, 0.5, 30.0], OPENAI),
    ("gpt-5.6-luna", [0.2, 0.02, 1.2], OPENAI),
    ("gpt-5.6-sol", [4.0, 0.4, 20.0], OPENAI),
    ("gpt-5.6-terra", [2.0, 0.2, 12.0], OPENAI),
    ("gpt-6-astra", [10.0, 1.0, 50.0], OPENAI),
    ("gpt-6-luna", [0.1, 0.01, 0.5], OPENAI),
    ("gpt-6-sol", [2.0, 0.2, 10.0], OPENAI),
    ("gpt-6.1-sol gpt-6.2-sol", [2.0, 0.1, 10.0], OPENAI),
    ("gpt-6.1-terra", [1.0, 0.05, 5.0], OPENAI),
    ("gpt-6.2-astra gpt-6.3-astra", [8.0, 0.4, 40.0], OPENAI),
];
/// Writing to Anthropic's prompt cache costs this much of the input price, for five minutes and for an hour.
const CACHE_WRITE_FACTORS: [f64; 2] = [1.25, 2.0];

#[derive(Clone, Copy)]
pub(super) struct Rate([f64; 3], Option<LongContext>);

impl Rate {
    pub fn cost(self, tokens: Tokens) -> f64 {
        let Self([input, cached, output], long) = self;
        let long = long.filter(|long| tokens.input > long.above_tokens);
        let factors = long.map_or((1.0, 1.0), |long| (long.input_factor, long.output_factor));
        let surcharge = |(count, factor): (&u64, f64)| *count as f64 * (factor - 1.0);
        let surcharges: f64 =
            tokens.cache_writes.iter().zip(CACHE_WRITE_FACTORS).map(surcharge).sum();
        let uncached = tokens.input.saturating_sub(tokens.cached) as f64 + surcharges;
        let read = uncached * input + tokens.cached as f64 * cached;
        (read * factors.0 + tokens.output as f64 * output * factors.1) / 1e6
    }
}

pub(super) struct Prices {
    own: BTreeMap<String, Rate>,
    built_in: HashMap<String, Rate>,
}

impl Prices {
    pub fn new(own: &BTreeMap<String, Price>) -> Self {
        let rate = |price: &Price| {
            Rate([price.input, price.cached.unwrap_or(price.input), price.output], None)
        };
        let built_in = TABLE.iter().flat_map(|(names, prices, long)| {
            names.split(' ').map(|name| (base_name(name), Rate(*prices, *long)))
        });
        Self {
            own: own.iter().map(|(name, price)| (name.clone(), rate(price))).collect(),
            built_in: built_in.collect(),
        }
    }

    /// The user's price for the first of these names that has one.
    pub fn own(&self, names: &[&str]) -> Option<Rate> {
        let is_alike = |own: &str, name: &str| base_name(own) == base_name(name);
        names.iter().find_map(|name| {
            let alike =
                || self.own.iter().find(|(own, _)| is_alike(own, name)).map(|(_, rate)| rate);
            self.own.get(*name).or_else(alike).copied()
        })
    }

    pub fn built_in(&self, names: &[&str]) -> Option<Rate> {
        names.iter().find_map(|name| self.built_in.get(&base_name(name)).copied())
    }

    pub fn highest() -> Rate {
        let highest =
            |column: usize| TABLE.iter().map(|(_, prices, _)| prices[column]).fold(0.0, f64::max);
        Rate([0, 1, 2].map(highest), None)
    }
}

/// The name without what clouds and routers add: a vendor, a region, a date, a version or a context size.
fn base_name(model: &str) -> String {
    static ADDED: LazyLock<Regex> = LazyLock::new(|| {
        let added =
            r"^.*/|^([a-z-]+\.)?(anthropic|openai)\.|[-@]20\d\d-?\d\d-?\d\d|-v\d+(:\d+)?$|\[\w+\]$";
        Regex::new(added).expect("the pattern is valid")
    });
    let once = ADDED.replace_all(&model.trim().to_lowercase(), "").into_owned();
    ADDED.replace_all(&once, "").replace('.', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(model: &str, tokens: Tokens) -> Option<f64> {
        Prices::new(&BTreeMap::new()).built_in(&[model]).map(|rate| rate.cost(tokens))
    }

    #[test]
    fn a_model_has_its_price_under_every_cloud_s_name_and_no_other_model_has() {
        let tokens = Tokens { output: 1_000_000, ..Tokens::default() };
        for name in [
            "claude-opus-4-5-20251101",
            "anthropic/claude-opus-4.5",
            "eu.anthropic.claude-opus-4-5-20251101-v1:0",
            "claude-opus-4-5@20251101",
            "Claude-Opus-4-6[1m]",
        ] {
            assert_eq!(cost(name, tokens), Some(25.0), "{name}");
        }
        assert_eq!(cost("gpt-4o-2024-08-06", tokens), Some(10.0));
        for name in ["gpt-5-turbo", "claude-opus-4-9", ""] {
            assert_eq!(cost(name, tokens), None, "{name}");
        }
    }

    #[test]
    fn the_cache_and_a_long_context_change_the_price() {
        let tokens = Tokens {
            input: 1_000_000,
            cached: 400_000,
            cache_writes: [200_000, 100_000],
            output: 0,
        };
        assert_eq!(
            cost("claude-opus-5", tokens),
            Some(0.3 * 5.0 + 0.4 * 0.5 + 0.2 * 6.25 + 0.1 * 10.0)
        );
        let of_length = |input| cost("gpt-5.5", Tokens { input, ..Tokens::default() });
        assert_eq!([of_length(200_000), of_length(400_000)], [Some(1.0), Some(4.0)]);
    }
}
