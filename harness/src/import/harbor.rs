//! Harbor's tasks: `task.toml`, `instruction.md`, `environment/`, `tests/` and `solution/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::dockerfile::Dockerfile;
use super::project_writer::ProjectWriter;
use super::shell::quoted;
use super::source::{folders_with, read_text};
use super::{ImportError, image, source_error};
use crate::fs::{Dir, optional};

const DOWNLOADERS: [&str; 8] =
    ["apt-get ", "apt install", "apk add", "curl ", "wget ", "uvx ", "pip install", "npm install"];

pub(super) fn convert(source: &Path, writer: &mut ProjectWriter<'_>) -> Result<(), ImportError> {
    for path in folders_with(source, "task.toml", 4)? {
        convert_task(&Dir::open(&path)?, writer)?;
    }
    writer.require_tasks(
        source,
        "it has no task with a task.toml, an instruction.md and a tests/test.sh",
    )
}

fn convert_task(dir: &Dir, writer: &mut ProjectWriter<'_>) -> Result<(), ImportError> {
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
    let (environment, metadata) = (&settings["environment"], &settings["metadata"]);
    let mut recipes = Vec::new();
    let mut recipe = |path: &str| {
        let text = read_text(dir, path)?;
        recipes.extend(
            text.as_ref()
                .map(|text| writer.write_text(folder.join("recipes").join(path), text))
                .transpose()?,
        );
        Ok::<_, ImportError>(text)
    };
    let mut file = Dockerfile::parse(&recipe("environment/Dockerfile")?.unwrap_or_default());
    let for_tests = Dockerfile::parse(&recipe("tests/Dockerfile")?.unwrap_or_default());
    let has_services = recipe("environment/docker-compose.yaml")?
        .or(recipe("environment/docker-compose.yml")?)
        .is_some();

    let workdir = environment["workdir"].as_str().map(PathBuf::from).or(file.workdir.clone());
    let workdir = workdir.filter(|path| path.parent().is_some()).unwrap_or("/app".into());
    let context = optional(dir.child("environment"))?;
    let mounts = context
        .map(|context| image::copy_files(&file, &context, &workdir, &folder, writer))
        .transpose()?;
    writer.copy(dir, "tests".as_ref(), &folder.join("hidden"))?;
    let has_solution = read_text(dir, "solution/solve.sh")?.is_some();
    if has_solution {
        writer.copy(dir, "solution".as_ref(), &folder.join("solution"))?;
    }

    file.image = environment["docker_image"].as_str().map(str::to_owned).or(file.image);
    // A task with any need is tried with its solution first, which also catches one that works
    // outside WORKDIR.
    let mut needs = image::needs(&file, has_solution);
    needs.extend(
        image::needs(&for_tests, false).iter().map(|need| format!("{need}, for its tests")),
    );
    let commands = verifier.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let downloads = commands.filter(|line| DOWNLOADERS.iter().any(|word| line.contains(word)));
    needs.extend(downloads.map(|line| format!("a network while grading, for `{line:.200}`")));
    if has_services {
        needs.push("the services in its docker-compose file".to_owned());
    }
    let is_set = |key: &&str| ![Value::Null, json!([]), json!(0)].contains(&environment[*key]);
    needs.extend(
        ["gpus", "tpu", "mcp_servers", "skills_dir", "healthcheck"]
            .into_iter()
            .filter(is_set)
            .map(|key| format!("its `environment.{key}`")),
    );
    let mut variables = file.variables;
    variables.extend(literal_variables(&environment["env"], &mut needs));
    let mut script = |path: &str, mut set: BTreeMap<String, String>, table: &Value| {
        set.extend(literal_variables(&table["env"], &mut needs));
        set.remove("PATH");
        let pairs: Vec<_> = set.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let env = if pairs.is_empty() {
            String::new()
        } else {
            format!("env {} ", quoted(pairs.iter().map(String::as_str)))
        };
        format!("{env}bash {path}")
    };
    let mut command = script("/tests/test.sh", for_tests.variables, &settings["verifier"]);
    // reward.json takes precedence over reward.txt. If the verifier never writes one, it could only
    // come from the agent's code, so it is removed.
    if verifier.contains("reward.txt") && !mentions(&dir.child("tests")?, "reward.json")? {
        command += "; rm -rf /logs/verifier/reward.json";
    }
    // Harbor grades a solution whatever its script's status.
    let solve = has_solution
        .then(|| script("/solution/solve.sh", BTreeMap::new(), &settings["solution"]) + " || true");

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
    let task = json!({
        "id": id,
        "title": settings["task"]["description"].as_str().filter(|text| !text.is_empty()),
        "type": metadata["category"].as_str(),
        "difficulty": metadata["difficulty"].as_str(),
        "tags": words(&metadata["tags"]).or_else(|| words(&settings["task"]["keywords"])),
        "prompt": writer.write_text(folder.join("prompt.md"), &prompt)?,
        "assets": writer.assets(&folder.join("start")),
        "solution": writer.assets(&folder.join("solution")),
        "solve": solve,
        "timeout": time("agent"),
        "workdir": workdir.to_string_lossy(),
        "variables": variables,
        "needs": needs,
        "recipes": recipes,
        "mount": mounts,
        "check": [{
            "assets": writer.assets(&folder.join("hidden")),
            "assets_at": "/tests",
            "results_at": "/logs/verifier",
            "command": command,
            "reward": true,
            "timeout": time("verifier"),
        }],
    });
    writer.add_task(task);
    Ok(())
}

/// Harbor fills `${NAME}` in from the user's environment, which a task is never given here.
fn literal_variables(table: &Value, needs: &mut Vec<String>) -> BTreeMap<String, String> {
    let pairs = table.as_object().into_iter().flatten().filter_map(|(name, value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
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

fn mentions(folder: &Dir, words: &str) -> Result<bool, ImportError> {
    let mut found = false;
    crate::tree::walk::walk(folder, &mut |visit| {
        found |= read_text(visit.parent, visit.name)
            .ok()
            .flatten()
            .is_some_and(|text| text.contains(words));
        Ok::<_, ImportError>(!found)
    })?;
    Ok(found)
}
