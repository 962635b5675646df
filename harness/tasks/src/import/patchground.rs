//! patchground's packs and challenges, in version 0.1 of its format.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, FileType, optional};
use testbay_base::path::ProjectPath;
use testbay_base::tree::walk::walk;

use super::dockerfile::Dockerfile;
use super::project_writer::ProjectWriter;
use super::source::{folders_with, read_text};
use super::{image, source_error};
use crate::model::Id;

const SPEC_VERSION: &str = "0.1";
const WORKDIR: &str = "/workspace";

#[derive(Deserialize)]
struct Header {
    spec_version: serde_json::Value,
}

#[derive(Deserialize)]
struct Pack {
    name: String,
    version: String,
    #[serde(default)]
    description: String,
    challenges: Vec<ProjectPath>,
}

#[derive(Deserialize)]
struct Challenge {
    id: String,
    title: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    difficulty: Option<String>,
    #[serde(default)]
    languages: Vec<String>,
    #[serde(default)]
    tags: Vec<String>,
    environment: Environment,
    #[serde(default)]
    checks: Checks,
    solution: Option<ProjectPath>,
}

#[derive(Deserialize)]
struct Environment {
    dockerfile: Option<ProjectPath>,
    test_command: String,
    #[serde(default)]
    services: Vec<serde_json::Value>,
}

#[derive(Default, Deserialize)]
struct Checks {
    visible: Option<ProjectPath>,
    hidden: Option<ProjectPath>,
}

fn read_yaml<T: DeserializeOwned>(dir: &Dir, name: &str) -> Result<Option<T>, Error> {
    let Some(text) = read_text(dir, name)? else { return Ok(None) };
    let invalid = |reason: String| source_error(&dir.path().join(name), reason);
    let explain = |error: serde_saphyr::Error| {
        invalid(error.to_string().lines().next().unwrap_or_default().to_owned())
    };
    let version =
        serde_saphyr::from_str::<Header>(&text).map_err(explain)?.spec_version.to_string();
    if version.trim_matches('"') != SPEC_VERSION {
        return Err(invalid(format!(
            "its spec_version is {version}, and only {SPEC_VERSION} can be read"
        )));
    }
    serde_saphyr::from_str(&text).map(Some).map_err(explain)
}

pub(super) fn convert(source: &Path, writer: &mut ProjectWriter<'_>) -> Result<(), Error> {
    let root = Dir::open(source)?;
    if let Some(pack) = read_yaml::<Pack>(&root, "pack.yaml")? {
        writer.top_level_keys = json!({ "pack": { "name": Id::like(&pack.name), "version": pack.version, "description": pack.description } });
        for name in &pack.challenges {
            let missing = |_| {
                source_error(
                    &source.join(name.as_path()),
                    "pack.yaml lists it, but it is not a folder",
                )
            };
            convert_challenge(&root.descend(name.as_path()).map_err(missing)?, writer)?;
        }
    } else {
        for path in folders_with(source, "challenge.yaml", 3)? {
            convert_challenge(&Dir::open(&path)?, writer)?;
        }
    }
    writer.require_tasks(source, "it has neither a pack.yaml nor a folder with a challenge.yaml")
}

fn convert_challenge(dir: &Dir, writer: &mut ProjectWriter<'_>) -> Result<(), Error> {
    let lacks = |name: &str| source_error(dir.path(), format!("it has no {name}"));
    let challenge: Challenge =
        read_yaml(dir, "challenge.yaml")?.ok_or_else(|| lacks("challenge.yaml"))?;
    if dir.path().file_name().is_none_or(|name| *name != *challenge.id) {
        return Err(source_error(
            dir.path(),
            format!("its id is `{}`; make that the folder's name", challenge.id),
        ));
    }
    let (id, folder) = writer.begin_task(&challenge.id, dir.path())?;
    let [start, hidden, solution] = ["start", "hidden", "solution"].map(|part| folder.join(part));
    let Environment { dockerfile, test_command, services } = &challenge.environment;

    let (mut file, mut recipes, mut mounts) = (Dockerfile::default(), Vec::new(), None);
    if let Some(path) = dockerfile.as_ref().map(ProjectPath::as_path) {
        let text = read_text(dir, path)?.ok_or_else(|| lacks(&path.to_string_lossy()))?;
        recipes.push(writer.write_text(folder.join("recipes/Dockerfile"), &text)?);
        file = Dockerfile::parse(&text);
        let beside = dir.descend(path.parent().unwrap_or(path))?;
        let mut sources = file.copies.iter().flat_map(|step| &step.sources);
        let is_beside =
            sources.all(|source| source.contains('*') || beside.path().join(source).exists());
        mounts = Some(image::copy_files(
            &file,
            if is_beside { &beside } else { dir },
            WORKDIR.as_ref(),
            &folder,
            writer,
        )?);
    }
    writer.copy(dir, "workspace".as_ref(), &start)?;
    if dir.file_type("artifacts")?.is_some() {
        writer.copy(dir, "artifacts".as_ref(), &start.join("artifacts"))?;
    }
    // The visible checks are graded too, as the author wrote them.
    let checks = |path: &Option<ProjectPath>, default: &str| {
        optional(dir.descend(path.as_ref().map_or(Path::new(default), ProjectPath::as_path)))
    };
    let mut visible: Vec<PathBuf> = Vec::new();
    if let Some(from) = checks(&challenge.checks.visible, "checks/visible")? {
        [&start, &hidden].into_iter().try_for_each(|to| writer.copy(&from, "".as_ref(), to))?;
        walk(&from, &mut |visit| {
            if visit.file_type != FileType::Directory {
                visible.push(Path::new("/").join(visit.path));
            }
            Ok::<_, Error>(true)
        })?;
    }
    writer.copy(
        &checks(&challenge.checks.hidden, "checks/hidden")?
            .ok_or_else(|| lacks("hidden checks"))?,
        "".as_ref(),
        &hidden,
    )?;
    if let Some(patch) = &challenge.solution {
        writer.copy(dir, patch.as_path(), &solution.join("reference.patch"))?;
    }

    let mut needs = image::needs(&file, challenge.solution.is_some());
    needs.extend(services.iter().map(|service| format!("the service {service}")));
    let visible: Vec<_> =
        visible.iter().map(|path| globset::escape(&path.to_string_lossy())).collect();
    let task = json!({
        "id": id,
        "title": challenge.title,
        "type": challenge.kind,
        "difficulty": challenge.difficulty,
        "languages": challenge.languages,
        "tags": challenge.tags,
        "prompt": writer.write_text(folder.join("prompt.md"), &read_text(dir, "TICKET.md")?.ok_or_else(|| lacks("TICKET.md"))?)?,
        "assets": writer.assets(&start),
        "solution": writer.assets(&solution),
        "solve": challenge.solution.is_some().then_some("git apply \"$TESTBAY_SOLUTION/reference.patch\""),
        "workdir": WORKDIR,
        "variables": file.variables,
        "needs": needs,
        "recipes": recipes,
        "mount": mounts,
        "check": [{
            "assets": writer.assets(&hidden),
            "visible": visible,
            "command": format!("export PG_RESULTS=\"$TESTBAY_RESULTS\"; {test_command}"),
            "junit": "junit.xml",
        }],
    });
    writer.add_task(task);
    Ok(())
}
