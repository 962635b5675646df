//! Patterns for workspace paths.

use ignore::gitignore::Gitignore;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::asset::patterns;

/// Patterns for workspace paths, in `.gitignore` syntax.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "PatternsForm", into = "Vec<String>")]
pub struct Patterns {
    written: Vec<String>,
    matcher: Option<Gitignore>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write true, or a list of patterns such as [\"conftest.py\"]")]
pub(crate) enum PatternsForm {
    All(bool),
    Some(Vec<String>),
}

impl Patterns {
    /// Whether a file, or a folder above it, matches.
    pub fn cover(&self, path: &std::path::Path) -> bool {
        let matches =
            |matcher: &Gitignore| matcher.matched_path_or_any_parents(path, false).is_ignore();
        self.matcher.as_ref().is_some_and(matches)
    }
}

impl TryFrom<PatternsForm> for Patterns {
    type Error = String;

    fn try_from(form: PatternsForm) -> Result<Self, String> {
        let written = match form {
            PatternsForm::All(all) => all.then(|| "*".to_owned()).into_iter().collect(),
            PatternsForm::Some(written) => written,
        };
        Ok(Self { matcher: Some(patterns(&written).map_err(|e| e.to_string())?), written })
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.written
    }
}
