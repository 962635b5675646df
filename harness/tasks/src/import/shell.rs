//! The shell commands that importers write into a manifest.

use serde_json::{Value, json};

/// Quotes and joins words for a shell command.
pub(super) fn quoted<'w>(words: impl IntoIterator<Item = &'w str>) -> String {
    // With `./`, no file's name can pass for an option.
    let words: Vec<String> = words
        .into_iter()
        .map(|word| if word.starts_with('-') { format!("./{word}") } else { word.to_owned() })
        .collect();
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// A check that runs these files under pytest.
pub(super) fn pytest<'w>(files: impl IntoIterator<Item = &'w str>) -> Value {
    let command =
        format!("python3 -m pytest -q --junitxml=\"$TESTBAY_RESULTS/junit.xml\" {}", quoted(files));
    json!({ "command": command.trim_end(), "junit": "junit.xml" })
}
