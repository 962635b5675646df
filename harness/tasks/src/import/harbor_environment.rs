//! What a Harbor task runs on: its image, and what can stand in for that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::fs::{Dir, optional};

use super::dockerfile::Dockerfile;
use super::image;
use super::project_writer::ProjectWriter;
use super::source::read_text;

pub(super) struct Environment {
    /// Keys of the `[[task]]`.
    pub keys: Value,
    /// What not even the image provides.
    pub needs: Vec<String>,
    pub verifier_variables: BTreeMap<String, String>,
}

/// `settings` is the `[environment]` table, and `folder` is where the task's files go.
pub(super) fn convert(
    dir: &Dir,
    settings: &Value,
    folder: &Path,
    writer: &mut ProjectWriter<'_>,
) -> Result<Environment, Error> {
    let prebuilt = settings["docker_image"].as_str();
    let dockerfile = read_text(dir, "environment/Dockerfile")?;
    let mut recipes = Vec::new();
    let mut recipe = |path: &str| {
        let text = read_text(dir, path)?;
        recipes.extend(
            text.as_ref()
                .map(|text| writer.write_text(folder.join("recipes").join(path), text))
                .transpose()?,
        );
        Ok::<_, Error>(text)
    };
    if prebuilt.is_some() {
        recipe("environment/Dockerfile")?;
    }
    let for_tests = Dockerfile::parse(&recipe("tests/Dockerfile")?.unwrap_or_default());
    let has_services = recipe("environment/docker-compose.yaml")?
        .or(recipe("environment/docker-compose.yml")?)
        .is_some();
    let file = Dockerfile::parse(dockerfile.as_deref().unwrap_or_default());

    let workdir = settings["workdir"].as_str().filter(|path| Path::new(path).parent().is_some());
    let guessed_workdir = workdir
        .map(PathBuf::from)
        .or(file.workdir.clone())
        .filter(|path| path.parent().is_some())
        .unwrap_or("/app".into());
    let mut keys = json!({ "image": prebuilt, "workdir": workdir, "memory": memory(settings), "recipes": recipes });
    let context = optional(dir.child("environment"))?;
    let mounts = context
        .as_ref()
        .map(|context| image::copy_files(&file, context, &guessed_workdir, folder, writer))
        .transpose()?;
    match (prebuilt, &dockerfile) {
        (None, Some(_)) => {
            writer.copy(dir, "environment".as_ref(), &folder.join("environment"))?;
            keys["dockerfile"] = json!(folder.join("environment/Dockerfile"));
        }
        // With nothing to build, Harbor uploads the folder instead.
        (Some(_), None) if context.is_some() && !has_services => {
            writer.copy(dir, "environment".as_ref(), &folder.join("environment"))?;
            keys["assets"] = writer.assets(&folder.join("environment"));
        }
        (None, None) => keys["workdir"] = json!(guessed_workdir),
        _ => {}
    }
    if prebuilt.is_some() || dockerfile.is_some() {
        let mut unbuilt = image::needs(&file, false);
        unbuilt.retain(|need| need != image::ENTRY_POINT);
        keys["fallback"] = json!({
            "assets": writer.assets(&folder.join("start")),
            "root_assets": mounts.unwrap_or_default()[0]["assets"],
            "workdir": guessed_workdir,
            "variables": file.variables,
            "needs": unbuilt,
        });
    }

    let mut needs: Vec<String> = image::needs(&for_tests, false)
        .iter()
        .map(|need| format!("{need}, for its tests"))
        .collect();
    needs.extend(Some(image::ENTRY_POINT.to_owned()).filter(|_| file.has_entry_point));
    needs.extend(
        Some("the services in its docker-compose file".to_owned()).filter(|_| has_services),
    );
    let is_set = |key: &&str| ![Value::Null, json!([]), json!(0)].contains(&settings[*key]);
    needs.extend(
        ["gpus", "tpu", "mcp_servers", "skills_dir", "healthcheck"]
            .into_iter()
            .filter(is_set)
            .map(|key| format!("its `environment.{key}`")),
    );
    Ok(Environment { keys, needs, verifier_variables: for_tests.variables })
}

/// Older tasks write a size such as `2G`, which Harbor reads in powers of two.
fn memory(settings: &Value) -> Option<String> {
    let older = || Some(format!("{}iB", settings["memory"].as_str()?.trim().to_uppercase()));
    settings["memory_mb"]
        .as_u64()
        .filter(|size| *size > 0)
        .map(|size| format!("{size} MiB"))
        .or_else(older)
}
