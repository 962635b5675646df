//! The files that a Dockerfile would copy into its image, as a workspace and a mount.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::path::collapse;
use testbay_base::tree::walk::walk;

use super::dockerfile::Dockerfile;
use super::project_writer::ProjectWriter;
use super::source::read_text;
use super::source_error;

/// Base images that provide nothing beyond what the host has.
const BASE_IMAGES: [&str; 5] = ["ubuntu", "debian", "alpine", "busybox", "scratch"];

pub(super) const ENTRY_POINT: &str = "whatever its `ENTRYPOINT` starts";

/// What the Dockerfile needs and testbay does not provide. One of `BASE_IMAGES` is listed only with
/// `with_base_images`.
pub(super) fn needs(file: &Dockerfile, with_base_images: bool) -> Vec<String> {
    let is_base_image =
        |image: &str| BASE_IMAGES.contains(&image.split([':', '@']).next().unwrap_or_default());
    let image = file.image.iter().filter(|image| with_base_images || !is_base_image(image));
    let mut needs: Vec<String> = image.map(|image| format!("the image `{image}`")).collect();
    needs.extend(file.unbuilt.iter().cloned());
    needs.extend(Some(ENTRY_POINT.to_owned()).filter(|_| file.has_entry_point));
    if let Some(error) = &file.parse_error {
        needs.push(format!("a Dockerfile that can be parsed ({error:.300})"));
    }
    needs
}

/// Carries out each `COPY`: what lands in `workdir` goes to `<folder>/start`, and the rest to the
/// mounts that are returned.
pub(super) fn copy_files(
    file: &Dockerfile,
    context: &Dir,
    workdir: &Path,
    folder: &Path,
    writer: &mut ProjectWriter<'_>,
) -> Result<Value, Error> {
    let mut ignored = GitignoreBuilder::new(".");
    for line in read_text(context, ".dockerignore")?.unwrap_or_default().lines().map(str::trim) {
        // Unlike git's patterns, Docker's are always anchored at the root of the context.
        let (sign, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
        if !pattern.is_empty() && !pattern.starts_with('#') {
            let _ = ignored.add_line(
                None,
                &format!("{sign}/{}", pattern.trim_start_matches("./").trim_matches('/')),
            );
        }
    }
    let ignored =
        ignored.build().map_err(|error| source_error(context.path(), error.to_string()))?;
    let output_path = |inside: &Path| match inside.strip_prefix(workdir) {
        Ok(relative) => folder.join("start").join(relative),
        Err(_) => folder.join("image").join(inside.strip_prefix("/").unwrap_or(inside)),
    };
    for step in &file.copies {
        for source in step
            .sources
            .iter()
            .map(|pattern| matches(context, pattern))
            .collect::<Result<Vec<_>, _>>()?
            .concat()
        {
            let is_kept =
                |path: &Path| !ignored.matched_path_or_any_parents(path, false).is_ignore();
            if let Ok(from) = context.descend(&source) {
                writer.copy_folder(&from, |inner| {
                    is_kept(&source.join(inner)).then(|| output_path(&step.destination.join(inner)))
                })?;
            } else if is_kept(&source) {
                let is_folder = step.is_into_folder
                    || workdir.starts_with(&step.destination)
                    || step.destination == Path::new("/tmp")
                    || writer.has_folder(&output_path(&step.destination));
                let name = source.file_name().filter(|_| is_folder);
                writer.copy(
                    context,
                    &source,
                    &output_path(
                        &name.map_or(step.destination.clone(), |name| step.destination.join(name)),
                    ),
                )?;
            }
        }
    }
    let image = folder.join("image");
    Ok(if writer.has_folder(&image) {
        json!([{ "at": "/", "assets": writer.assets(&image) }])
    } else {
        Value::Null
    })
}

/// The paths in the context that one source names. As in Docker, `..` cannot leave it.
fn matches(context: &Dir, pattern: &str) -> Result<Vec<PathBuf>, Error> {
    let path: PathBuf = collapse(&Path::new("/").join(pattern)).iter().skip(1).collect();
    if !pattern.contains(['*', '?', '[']) {
        return Ok(vec![path]);
    }
    let glob = globset::GlobBuilder::new(&path.to_string_lossy()).literal_separator(true).build();
    let glob =
        glob.map_err(|error| source_error(context.path(), error.to_string()))?.compile_matcher();
    let mut found = Vec::new();
    walk(context, &mut |visit| {
        if glob.is_match(visit.path) {
            found.push(visit.path.to_owned());
        }
        Ok::<_, Error>(visit.path.iter().count() < path.iter().count())
    })?;
    Ok(found)
}
