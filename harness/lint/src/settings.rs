//! The manifest's `[lint]` table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Deserializer, de};

use super::finding::Severity;
use super::rule::Rule;

/// How a project configures the lint.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a [lint] table")]
#[schemars(rename = "Lint")]
pub struct Settings {
    /// Only these rules, when given.
    pub select: Option<Vec<Rule>>,
    /// These rules too, which is how to turn on one that is off by default.
    pub extend_select: Vec<Rule>,
    /// Not these rules.
    pub ignore: Vec<Rule>,
    /// The severity of all findings of a rule.
    pub severity: BTreeMap<Rule, Severity>,
    /// The file of accepted findings, from the project root.
    pub baseline: Option<PathBuf>,
    pub(super) exclude: Globs,
    #[serde(deserialize_with = "by_glob")]
    #[schemars(with = "BTreeMap<String, Vec<Rule>>")]
    pub(super) per_path_ignores: Vec<(Globs, Vec<Rule>)>,
    pub(super) helper_scripts: Option<Globs>,
    #[serde(rename = "contract")]
    pub(super) contracts: Vec<Contract>,
}

impl Settings {
    /// Whether `rule` is on for a file at this path from the project root.
    pub(super) fn enables(&self, rule: Rule, path: Option<&Path>) -> bool {
        let is_ignored_there = |(globs, rules): &(Globs, Vec<Rule>)| {
            rules.contains(&rule) && path.is_some_and(|path| globs.covers(path))
        };
        let is_selected = self
            .select
            .as_ref()
            .map_or(rule.is_on_by_default(), |selected| selected.contains(&rule));
        (is_selected || self.extend_select.contains(&rule))
            && !self.ignore.contains(&rule)
            && !self.per_path_ignores.iter().any(is_ignored_there)
    }

    pub(super) fn is_helper(&self, absolute: &Path) -> bool {
        match &self.helper_scripts {
            None => absolute.ends_with("scripts/scratch-root.py"),
            Some(globs) => {
                let mut tail = absolute.components();
                std::iter::from_fn(|| tail.next().map(|_| tail.as_path()))
                    .any(|tail| globs.set.is_match(tail))
            }
        }
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "ContractKeys")]
#[schemars(with = "ContractKeys")]
pub(super) struct Contract {
    pub files: Globs,
    pub each_contains: Vec<String>,
    pub some_contains: Vec<String>,
    pub none_contains: Vec<String>,
    pub reason: Option<String>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a [[lint.contract]] table")]
struct ContractKeys {
    files: Option<Globs>,
    each_contains: OneOrMany,
    some_contains: OneOrMany,
    none_contains: OneOrMany,
    reason: Option<String>,
}

impl TryFrom<ContractKeys> for Contract {
    type Error = &'static str;

    fn try_from(keys: ContractKeys) -> Result<Self, Self::Error> {
        let [each_contains, some_contains, none_contains] =
            [keys.each_contains, keys.some_contains, keys.none_contains].map(Vec::from);
        let all = [&each_contains, &some_contains, &none_contains];
        if all.iter().all(|texts| texts.is_empty())
            || all.into_iter().flatten().any(String::is_empty)
        {
            return Err(
                "a contract needs some text in `each_contains`, `some_contains` or `none_contains`",
            );
        }
        let files =
            keys.files.ok_or("a contract needs `files`; write `files = [\"**\"]` for all")?;
        Ok(Self { files, each_contains, some_contains, none_contains, reason: keys.reason })
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected text in quotes, or a list of it")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl Default for OneOrMany {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl From<OneOrMany> for Vec<String> {
    fn from(given: OneOrMany) -> Self {
        match given {
            OneOrMany::One(text) => vec![text],
            OneOrMany::Many(texts) => texts,
        }
    }
}

/// Globs from the project root. One without a slash matches at any depth, and one that matches a
/// folder covers all beneath it.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "OneOrMany")]
#[schemars(with = "OneOrMany")]
pub(super) struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn covers(&self, relative: &Path) -> bool {
        !self.patterns.is_empty() && relative.ancestors().any(|path| self.set.is_match(path))
    }
}

impl TryFrom<OneOrMany> for Globs {
    type Error = String;

    fn try_from(given: OneOrMany) -> Result<Self, String> {
        let patterns = Vec::from(given);
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            if pattern.contains('\\') {
                return Err(format!("`{pattern}` has a backslash; separate folders with `/`"));
            }
            let pattern = pattern.trim_end_matches('/');
            let anchored = match pattern.contains('/') {
                true => pattern.trim_start_matches("./").trim_start_matches('/').to_owned(),
                false => format!("**/{pattern}"),
            };
            set.add(
                GlobBuilder::new(&anchored)
                    .literal_separator(true)
                    .build()
                    .map_err(|error| error.to_string())?,
            );
        }
        Ok(Self { patterns, set: set.build().map_err(|error| error.to_string())? })
    }
}

fn by_glob<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<(Globs, Vec<Rule>)>, D::Error> {
    let table = BTreeMap::<String, Vec<Rule>>::deserialize(deserializer)?;
    let entry = |(glob, rules)| {
        Ok((Globs::try_from(OneOrMany::One(glob)).map_err(de::Error::custom)?, rules))
    };
    table.into_iter().map(entry).collect()
}
