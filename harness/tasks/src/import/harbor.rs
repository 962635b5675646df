//! Harbor's tasks: `task.toml`, `instruction.md`, `environment/`, `tests/` and `solution/`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::fs::Dir;

use super::harbor_environment::{self, Environment};
use super::project_writer::ProjectWriter;
use super::shell::quoted;
use super::source::{folders_with, read_text};
use super::source_error;
use crate::source::suite::fields::text_of;

/// Programs that may download something.
const DOWNLOADERS: &str = "apt apt-get apk dnf yum curl wget uv uvx pip pip3 pipx conda npm npx pnpm yarn gem bundle cargo go mvn gradle clone";
/// Harbor makes these for every task, and its verifier sees what the agent wrote there.
const LOG_FOLDERS: [&str; 2] = ["/logs/agent", "/logs/artifacts"];

pub(super) fn convert(source: &Path, writer: &mut ProjectWriter<'_>) -> Result<(), Error> {
    for path in folders_with(source, "task.toml", 4)? {
        writer.try_task(&path, |writer| convert_task(&Dir::open(&path)?, writer))?;
    }
    writer.drop_unusable_tasks()?;
    writer.require_tasks(
        source,
        "it has no task with a task.toml, an instruction.md and a tests/test.sh",
    )
}

fn convert_task(dir: &Dir, writer: &mut ProjectWriter<'_>) -> Result<(), Error> {
    let settings: Value = toml::from_str(&read_text(dir, "task.toml")?.unwrap_or_default())
        .map_err(|error| source_error(&dir.path().join("task.toml"), error.message()))?;
    let (Some(prompt), Some(verifier)) =
        (read_text(dir, "instruction.md")?, read_text(dir, "tests/test.sh")?)
    else {
        let why = if settings["steps"].is_array() {
            "has several steps"
        } else {
            "lacks instruction.md or tests/test.sh"
        };
        writer.warnings.push(format!("left out {}, which {why}", dir.path().display()));
        return Ok(());
    };
    let (id, folder) = writer
        .begin_task(&dir.path().file_name().unwrap_or_default().to_string_lossy(), dir.path())?;
    let Environment { keys: mut task, mut needs, verifier_variables } =
        harbor_environment::convert(dir, &settings["environment"], &folder, writer)?;
    writer.copy(dir, "tests".as_ref(), &folder.join("hidden"))?;
    let solution = read_text(dir, "solution/solve.sh")?;
    if solution.is_some() {
        writer.copy(dir, "solution".as_ref(), &folder.join("solution"))?;
    }

    let variables = literal_variables(&settings["environment"]["env"], &mut needs);
    let mut script = |path: &str, text: &str, mut set: BTreeMap<String, String>, table: &Value| {
        set.extend(literal_variables(&table["env"], &mut needs));
        set.remove("PATH");
        let pairs: Vec<_> = set.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let env = if pairs.is_empty() {
            String::new()
        } else {
            format!("env {} ", quoted(pairs.iter().map(String::as_str)))
        };
        // Harbor executes the file from bash, which reads one without a shebang itself.
        if text.starts_with("#!") {
            format!("chmod +x {path}; {env}{path}")
        } else {
            format!("{env}bash {path}")
        }
    };
    let mut command =
        script("/tests/test.sh", &verifier, verifier_variables, &settings["verifier"]);
    // reward.json takes precedence over reward.txt. If the verifier never writes one, it could only
    // come from the agent's code, so it is removed.
    if verifier.contains("reward.txt") && !mentions(&dir.child("tests")?, "reward.json")? {
        command += "; rm -rf /logs/verifier/reward.json";
    }
    // Harbor grades a solution whatever its script's status.
    let solve = solution.as_ref().map(|text| {
        script("/solution/solve.sh", text, BTreeMap::new(), &settings["solution"]) + " || true"
    });

    let time = |table: &str| {
        let seconds = settings[table]["timeout_sec"]
            .as_f64()
            .filter(|seconds| (0.001..1e9).contains(seconds));
        seconds.map(|seconds| format!("{}s", seconds.ceil()))
    };
    let words = |list: &Value| {
        list.as_array()
            .map(|list| list.iter().filter(|word| word.is_string()).cloned().collect::<Vec<_>>())
    };
    let metadata = &settings["metadata"];
    let mut keys = json!({
        "id": id,
        "title": settings["task"]["description"].as_str().filter(|text| !text.is_empty()),
        "type": metadata["category"].as_str(),
        "difficulty": metadata["difficulty"].as_str(),
        "tags": words(&metadata["tags"]).or_else(|| words(&settings["task"]["keywords"])),
        "prompt": writer.write_text(folder.join("prompt.md"), without_canary(&prompt))?,
        "solution": writer.assets(&folder.join("solution")),
        "solve": solve,
        "solve_network": solution.and_then(|text| network_for(&text, &settings, "agent")),
        "timeout": time("agent"),
        "keep_servers": true,
        "folders": LOG_FOLDERS,
        "variables": variables,
        "needs": needs,
    });
    task["check"] = json!([{
        "assets": writer.assets(&folder.join("hidden")),
        "assets_at": "/tests",
        "results_at": "/logs/verifier",
        "command": command,
        "network": network_for(&verifier, &settings, "verifier"),
        "reward": true,
        "timeout": time("verifier"),
    }]);
    for (key, value) in task.as_object_mut().into_iter().flat_map(std::mem::take) {
        keys[key] = value;
    }
    writer.add_task(keys);
    Ok(())
}

/// The network that Harbor gives a phase, if the phase's script downloads anything.
fn network_for(script: &str, settings: &Value, phase: &str) -> Option<Value> {
    let mut commands = script.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let is_local = |line: &str| ["localhost", "127.0.0.1"].iter().any(|host| line.contains(host));
    let downloads = |line: &str| {
        line.split(|c: char| c.is_whitespace() || ";&|(/".contains(c))
            .any(|word| DOWNLOADERS.split(' ').any(|program| program == word))
    };
    commands.find(|line| downloads(line) && !is_local(line))?;
    let table = if settings[phase]["network_mode"].is_string() {
        &settings[phase]
    } else {
        &settings["environment"]
    };
    match table["network_mode"].as_str() {
        Some("allowlist") => Some(table["allowed_hosts"].clone()),
        Some("public") => Some("all".into()),
        None if table["allow_internet"] != false => Some("all".into()),
        _ => None,
    }
}

/// Harbor drops the comments that open an instruction to mark it as a benchmark's.
fn without_canary(prompt: &str) -> &str {
    let is_canary = |line: &&str| {
        let line = line.trim().to_lowercase();
        line.contains("canary")
            && (line.starts_with('#') || (line.starts_with("<!--") && line.ends_with("-->")))
    };
    let kept: usize = prompt
        .split_inclusive('\n')
        .skip_while(is_canary)
        .skip_while(|line| line.trim().is_empty())
        .map(str::len)
        .sum();
    &prompt[prompt.len() - kept..]
}

/// Harbor fills `${NAME}` in from the user's environment, which a task is never given here.
fn literal_variables(table: &Value, needs: &mut Vec<String>) -> BTreeMap<String, String> {
    let pairs = table.as_object().into_iter().flatten().filter_map(|(name, value)| {
        let value = text_of(value);
        let Some(template) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'))
        else {
            return Some((name.clone(), value));
        };
        let default =
            template.split_once(":-").map(|(_, default)| (name.clone(), default.to_owned()));
        if default.is_none() {
            needs.push(format!("your variable `{template}`"));
        }
        default
    });
    pairs.collect()
}

fn mentions(folder: &Dir, words: &str) -> Result<bool, Error> {
    let mut found = false;
    testbay_base::tree::walk::walk(folder, &mut |visit| {
        found |= read_text(visit.parent, visit.name)
            .ok()
            .flatten()
            .is_some_and(|text| text.contains(words));
        Ok::<_, Error>(!found)
    })?;
    Ok(found)
}
