//! A first suite for a skill that has none.

use std::path::{Path, PathBuf};

use serde_json::json;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, write_atomic};
use testbay_base::text::printable;

use super::fields::read_text;
use crate::repository::{folder_name, is_skill};
use crate::skill::{SKILL_FILE, front_matter_value};

/// Writes `evals/evals.json` and `evals/triggers.json` into a skill, and returns their paths. They are
/// made from the skill's description, and run as they are.
pub fn write_starter_suite(skill: &Path) -> Result<Vec<PathBuf>, Error> {
    let skill = if skill.ends_with(SKILL_FILE) { skill.parent().unwrap_or(skill) } else { skill };
    let shown = printable(&skill.to_string_lossy()).into_owned();
    let folder = Path::new(".").join(skill).canonicalize().ok().filter(|folder| is_skill(folder));
    let folder = folder.ok_or_else(|| {
        Error::usage(format!(
            "`{shown}` is not a folder with a {SKILL_FILE}; name the skill's own folder"
        ))
    })?;
    let text = read_text(&folder.join(SKILL_FILE))
        .map_err(|cause| Error::usage(format!("{shown}/{SKILL_FILE}: {cause}")))?;
    let name =
        front_matter_value(&text, "name").map_or_else(|| folder_name(&folder), str::to_owned);
    let description = super::fields::parse_yaml(
        testbay_base::text::split_front_matter(&text).unwrap_or_default().0,
    )
    .unwrap_or_default();
    let description = description["description"]
        .as_str()
        .or(front_matter_value(&text, "description"))
        .unwrap_or(&name)
        .trim();

    let evals = json!({
        "skill_name": name,
        "evals": [{
            "id": 1,
            "name": "first-example",
            "prompt": format!("I need help in this area: {description}\n\nPick one small, typical example of such a job, and do it from start to finish."),
            "expected_output": "One small job of that kind, carried out and not only described.",
            "files": [],
            "assertions": ["Carries out one concrete example, instead of only describing how it could be done", "Does not claim work that it did not do"],
        }],
    });
    let triggers = json!([
        { "query": format!("I need help with this: {description}"), "should_trigger": true },
        { "query": "What is 17 times 23?", "should_trigger": false },
    ]);
    let files = [("evals.json", evals), ("triggers.json", triggers)];
    let paths: Vec<PathBuf> =
        files.iter().map(|(name, _)| folder.join("evals").join(name)).collect();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        let reason =
            format!("it exists, and `init` overwrites nothing; run it with `testbay run {shown}`");
        return Err(Error::destination(taken, &reason));
    }
    let evals_dir = Dir::open(&folder)?.subfolder("evals")?;
    for (name, content) in files {
        write_atomic(&evals_dir.path().join(name), format!("{content:#}\n").as_bytes())?;
    }
    Ok(paths)
}
