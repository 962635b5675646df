//! A repository with three branches for each task: `<id>_baseline`, and on top of it the siblings
//! `<id>_test` and `<id>_golden`.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::json;
use testbay_base::error::Error;
use testbay_base::fs::{Context, Dir};
use testbay_base::git::{EntryKind, Repository};
use testbay_base::path::is_git_name;
use testbay_base::text::printable;

use super::project_writer::ProjectWriter;
use super::shell::{pytest, quoted};
use super::source::read_text;
use super::{Request, source_error};
use crate::workspace::PLACEHOLDER;

type Files = BTreeMap<PathBuf, (EntryKind, String)>;

pub(super) fn convert(
    source: &Path,
    request: &Request,
    writer: &mut ProjectWriter<'_>,
) -> Result<(), Error> {
    let repository = Repository::at(source.to_owned());
    if let Some(defect) = repository.defect()? {
        return Err(source_error(source, defect));
    }
    let open = |path: &PathBuf| {
        Dir::open(path).map_err(|error| source_error(path, error.cause().to_string()))
    };
    let (prompts, branches) =
        (request.prompts.as_ref().map(open).transpose()?, repository.branches()?);
    let mut without_prompt = Vec::new();
    for name in branches.keys().filter_map(|branch| branch.strip_suffix("_baseline")) {
        let commits =
            ["baseline", "test", "golden"].map(|role| branches.get(&format!("{name}_{role}")));
        let [Some(baseline), Some(test), Some(golden)] = commits else {
            writer.warnings.push(format!(
                "left out `{}`, which lacks a `_test` or a `_golden` branch",
                printable(name)
            ));
            continue;
        };
        let (id, folder) = writer.begin_task(name, source)?;
        let (start, tested, solved) =
            (files(&repository, baseline)?, files(&repository, test)?, files(&repository, golden)?);
        let changed = |files: &Files| -> Files {
            files
                .iter()
                .filter(|(path, entry)| start.get(*path) != Some(entry))
                .map(|(p, e)| (p.clone(), e.clone()))
                .collect()
        };
        let (hidden, mut solution) = (changed(&tested), changed(&solved));
        // Some golden branches are built on the test branch, not beside it.
        solution.retain(|path, entry| hidden.get(path) != Some(entry));
        for (part, files) in [("start", &start), ("hidden", &hidden), ("solution", &solution)] {
            export(&repository, files, &folder.join(part), writer)?;
        }
        let removed: Vec<_> = start
            .keys()
            .filter(|path| !solved.contains_key(*path))
            .filter_map(|p| p.to_str())
            .collect();
        let solve = (!removed.is_empty())
            .then(|| format!("rm -f {} && cp -RP \"$TESTBAY_SOLUTION\"/. .", quoted(removed)));

        let mut prompt = None;
        for file in [
            format!("{name}.md"),
            format!("{name}.txt"),
            format!("{id}.md"),
            format!("{name}/prompt.md"),
        ] {
            prompt = prompt.or(prompts
                .as_ref()
                .map(|prompts| read_text(prompts, file))
                .transpose()?
                .flatten());
        }
        let prompt = prompt.unwrap_or_else(|| {
            without_prompt.push(id.to_string());
            format!("{PLACEHOLDER}\n\nReplace this file with the task's instructions, and run `testbay pin`.\n")
        });
        let is_test = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
        };
        let mut check = match &request.command {
            Some(command) => json!({ "command": command }),
            None => pytest(hidden.keys().filter(is_test).filter_map(|path| path.to_str())),
        };
        check["assets"] = writer.assets(&folder.join("hidden"));
        let task = json!({
            "id": id,
            "prompt": writer.write_text(folder.join("prompt.md"), &prompt)?,
            "assets": writer.assets(&folder.join("start")),
            "solution": writer.assets(&folder.join("solution")),
            "solve": solve,
            "check": [check],
        });
        writer.add_task(task);
    }
    writer.require_tasks(source, "it has no `<id>_baseline`, `<id>_test` and `<id>_golden` branches, locally or under origin/")?;
    if !without_prompt.is_empty() {
        let ids = without_prompt.join(", ");
        writer.warnings.push(format!("these have placeholder prompts, which `run` refuses: {ids}; write them, or pass --prompts"));
    }
    Ok(())
}

fn files(repository: &Repository, commit: &str) -> Result<Files, Error> {
    Ok(repository
        .tree(commit)?
        .into_iter()
        .map(|entry| (entry.path, (entry.kind, entry.object)))
        .collect())
}

fn export(
    repository: &Repository,
    files: &Files,
    into: &Path,
    writer: &mut ProjectWriter<'_>,
) -> Result<(), Error> {
    let mut blobs = repository.blobs()?;
    for (path, (kind, object)) in files {
        if path.is_absolute()
            || path.iter().any(|name| name == ".." || is_git_name(name.as_bytes()))
        {
            return Err(source_error(path, "the path leads out of the tree"));
        }
        match kind {
            EntryKind::File { executable } => {
                blobs.read(object, |blob| writer.write(&into.join(path), blob, *executable))?
            }
            EntryKind::Symlink => blobs.read(object, |blob| {
                let mut target = Vec::new();
                blob.take(4096).read_to_end(&mut target).context("read", path)?;
                writer.symlink(&into.join(path), std::ffi::OsStr::from_bytes(&target))
            })?,
            EntryKind::Submodule => writer.warnings.push(format!(
                "left out the submodule {}",
                printable(&into.join(path).to_string_lossy())
            )),
        }
    }
    Ok(())
}
