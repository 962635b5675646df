use std::path::Path;

use super::help::snippet_hint;
use crate::rule::Rule;
use crate::settings::Settings;
use crate::violation::Violation;

manual! {
    /// A scratch-root helper script copied into a skill.
    ///
    /// Each skill is installed by itself, so the helper has to be copied into every one, and the copies
    /// drift apart. It also costs an interpreter and a permission prompt where a few lines of shell do.
    ///
    /// By default the helper is any file that ends in `scripts/scratch-root.py`. Name others in the
    /// manifest:
    ///
    /// ```toml
    /// [lint]
    /// helper_scripts = ["scripts/scratch-root.py", "bin/tmp-root*"]
    /// ```
}

pub fn check(absolute: &Path, settings: &Settings) -> Option<Violation> {
    if !settings.is_helper(absolute) {
        return None;
    }
    let help =
        format!("delete it and put the guard where the root is needed; {}", snippet_hint("NAME"));
    Some(Violation::new(
        Rule::HelperCopy,
        &(0..0),
        "this is a copy of a scratch-root helper script",
        help,
    ))
}
