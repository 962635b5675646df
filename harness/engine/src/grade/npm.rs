//! The parts of an npm project through which an agent could steer `npm test`.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use testbay_tasks::workspace::{Part, ResolvedTask};

use super::hooks::is_listed;
use crate::grade::git_patch::Blob;

/// Programs that run tests, and that an entry in `node_modules/.bin` would take the place of.
const PROGRAMS: &str = "node nodejs npm npx yarn pnpm bun deno tsx ts-node tsc ava tap tape jasmine c8 nyc run-s run-p npm-run-all cross-env";

/// npm puts `node_modules/.bin` first on the `PATH` of its scripts.
pub(super) fn shadows_program(names: &[&str], is_link: bool) -> bool {
    match names {
        [.., "node_modules", ".bin", name] => {
            is_listed(PROGRAMS, name)
                || ["/usr/bin", "/bin"].iter().any(|folder| Path::new(folder).join(name).exists())
        }
        [.., "node_modules", ".bin"] | [.., "node_modules"] => is_link,
        _ => false,
    }
}

/// The keys of a `package.json` that decide how its tests run, as JSON pointers without the first `/`.
pub(super) fn runner_keys(
    original: Option<&Blob>,
    path: &Path,
    task: &ResolvedTask,
) -> Vec<String> {
    let text = original
        .map(|blob| testbay_base::text::Decoded::new(&blob.content).text)
        .unwrap_or_default();
    let package: Value = serde_json::from_str(&text).unwrap_or_default();
    let path = path.to_string_lossy();
    let solved = task.part(Part::Solution).and_then(|files| files.tree().get(&path));
    let is_work = task.config.solve.is_some()
        || !task.has_solution()
        || solved.is_some_and(|file| Some(file) != task.workspace().tree().get(&path));
    let commands = task.config.command_checks().map(|check| check.command.as_str());
    let scripts = test_scripts(&package["scripts"], commands, is_work);
    let keys = scripts
        .iter()
        .map(|name| format!("scripts/{}", name.replace('~', "~0").replace('/', "~1")));
    keys.chain(["jest", "mocha", "ava", "tap"].map(str::to_owned)).collect()
}

/// `test`, the scripts that the checks run, and all that those lead to. If the file may be part of the
/// work, a script such as `build` is the agent's to change.
fn test_scripts<'a>(
    scripts: &Value,
    commands: impl Iterator<Item = &'a str>,
    is_work: bool,
) -> BTreeSet<String> {
    let names = || scripts.as_object().into_iter().flat_map(|table| table.keys());
    let mentioned = |command: &str| -> Vec<String> {
        let words: Vec<&str> = command
            .split(|c: char| c.is_whitespace() || "\"';&|()".contains(c))
            .map(|word| word.trim_start_matches("npm:"))
            .collect();
        let is_match = |name: &str, word: &str| {
            word == name
                || word
                    .split_once('*')
                    .is_some_and(|(start, _)| !start.is_empty() && name.starts_with(start))
        };
        names().filter(|name| words.iter().any(|word| is_match(name, word))).cloned().collect()
    };
    let is_about_tests = |name: &String| {
        ["test", "spec", "check", "unit", "e2e", "verify", "lint"]
            .iter()
            .any(|word| name.contains(word))
    };
    let mut pending: Vec<String> =
        commands.flat_map(mentioned).chain(["test".to_owned()]).collect();
    let mut found = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if (!is_work || is_about_tests(&name)) && found.insert(name.clone()) {
            for script in [format!("pre{name}"), format!("post{name}"), name] {
                pending.extend(scripts[&script].as_str().map(mentioned).unwrap_or_default());
            }
        }
    }
    found
        .iter()
        .flat_map(|name| [format!("pre{name}"), name.clone(), format!("post{name}")])
        .collect()
}

#[test]
fn scripts_are_followed_from_test_and_from_the_checks() {
    let scripts = serde_json::json!({ "pretest": "npm run build", "test": "run-s test:*", "test:a": "yarn go", "go": "", "build": "", "ci": "", "start": "" });
    let found = |is_work| {
        let all = test_scripts(&scripts, ["npm run ci"].into_iter(), is_work);
        all.into_iter().filter(|name| !scripts[name].is_null()).collect::<Vec<_>>()
    };
    assert_eq!(found(false), ["build", "ci", "go", "pretest", "test", "test:a"]);
    assert_eq!(found(true), ["pretest", "test", "test:a"]);
}
