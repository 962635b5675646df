//! Writing the files and manifest of an imported project.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::fs::{Dir, FileType, describe, optional};
use testbay_base::path::is_git_name;
use testbay_base::progress::Monitor;
use testbay_base::tree::walk::walk;

use super::source_error;
use crate::manifest::Project;
use crate::model::Id;
use crate::workspace::unusable_tasks;

const MAX_FILES: usize = 1_000_000;
const MAX_BYTES: u64 = 16 << 30;
const MAX_DEPTH: usize = 200;

pub(super) struct ProjectWriter<'a> {
    root: &'a Dir,
    monitor: &'a Monitor,
    /// The manifest's keys, but for its tasks.
    pub top_level_keys: Value,
    tasks: Vec<Value>,
    ids: BTreeSet<Id>,
    /// The task that was begun last.
    latest: Option<Id>,
    /// The folders that have a symlink somewhere beneath them.
    folders_with_symlinks: BTreeSet<PathBuf>,
    files_written: usize,
    bytes_written: u64,
    pub warnings: Vec<String>,
}

impl<'a> ProjectWriter<'a> {
    pub fn new(root: &'a Dir, monitor: &'a Monitor) -> Self {
        Self {
            root,
            monitor,
            top_level_keys: json!({}),
            tasks: Vec::new(),
            ids: BTreeSet::new(),
            latest: None,
            folders_with_symlinks: BTreeSet::new(),
            files_written: 0,
            bytes_written: 0,
            warnings: Vec::new(),
        }
    }

    /// A task's id, as near to `name` as ids allow, and the folder for its files.
    pub fn begin_task(&mut self, name: &str, source: &Path) -> Result<(Id, PathBuf), Error> {
        let id = Id::like(name);
        if !self.ids.insert(id.clone()) {
            return Err(source_error(
                source,
                format!("two tasks would be named `{id}`; rename one"),
            ));
        }
        self.latest = Some(id.clone());
        let folder = Path::new("tasks").join(id.as_str());
        Ok((id, folder))
    }

    /// Calls `convert` for one task. If its source is at fault, the task is left out with a warning.
    pub fn try_task(
        &mut self,
        source: &Path,
        convert: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let ids_before = self.ids.len();
        let Err(error) = convert(self) else { return Ok(()) };
        let Some(super::BadSource { path, reason }) =
            error.cause().filter(|_| !self.is_past_limits())
        else {
            return Err(error);
        };
        let reason = format!("{}: {reason}", path.strip_prefix(source).unwrap_or(path).display());
        if let Some(id) = self.latest.take().filter(|_| self.ids.len() > ids_before) {
            self.remove_task(&id)?;
        }
        self.warnings.push(format!(
            "left out {}: {}",
            source.display(),
            reason.trim_start_matches(": ")
        ));
        Ok(())
    }

    /// Leaves out, with a warning, each task that would keep the project from loading or being pinned.
    pub fn drop_unusable_tasks(&mut self) -> Result<(), Error> {
        while !self.tasks.is_empty() {
            self.write_manifest()?;
            let (unusable, is_all) = match Project::load(self.root.path()) {
                Ok(project) => (unusable_tasks(&project, self.monitor)?, true),
                Err(error) => {
                    let Some(complaint) = error.cause::<testbay_base::text::Complaint>() else {
                        return Err(error);
                    };
                    let index = complaint
                        .key
                        .strip_prefix("task[")
                        .and_then(|rest| rest.split(']').next()?.parse::<usize>().ok());
                    let id =
                        index.and_then(|index| self.tasks.get(index)?["id"].as_str().map(Id::like));
                    let reason = complaint.message.clone();
                    (vec![(id.ok_or(error)?, reason)], false)
                }
            };
            for (id, reason) in unusable {
                self.remove_task(&id)?;
                self.warnings.push(format!("left out `{id}`: {reason}"));
            }
            if is_all {
                break;
            }
        }
        Ok(())
    }

    fn remove_task(&mut self, id: &Id) -> Result<(), Error> {
        self.tasks.retain(|task| task["id"] != id.as_str());
        optional(self.root.child("tasks"))?
            .map(|tasks| tasks.remove_all(id.as_str()))
            .transpose()?;
        Ok(())
    }

    fn is_past_limits(&self) -> bool {
        self.files_written > MAX_FILES || self.bytes_written > MAX_BYTES
    }

    /// Adds a `[[task]]`. Keys that are null or empty are left out.
    pub fn add_task(&mut self, mut task: Value) {
        prune(&mut task);
        self.tasks.push(task);
    }

    pub fn write(
        &mut self,
        path: &Path,
        content: &mut dyn Read,
        is_executable: bool,
    ) -> Result<(), Error> {
        self.monitor.check()?;
        let (parent, name) = self.root.clear_path(path)?;
        let mut file = parent.create_file(name, if is_executable { 0o755 } else { 0o644 })?;
        let max_bytes = MAX_BYTES.saturating_sub(self.bytes_written) + 1;
        let bytes = parent.run_operation("write", name, || {
            std::io::copy(&mut content.take(max_bytes), &mut file)
        })?;
        self.files_written += 1;
        self.bytes_written += bytes;
        if self.is_past_limits() {
            return Err(source_error(
                path,
                "the tasks are past the limit of a million files or 16 GiB; import fewer",
            ));
        }
        Ok(())
    }

    /// Writes a text file, and gives its path for the manifest.
    pub fn write_text(&mut self, path: PathBuf, text: &str) -> Result<String, Error> {
        self.write(&path, &mut text.as_bytes(), false)?;
        Ok(path.to_string_lossy().into_owned())
    }

    pub fn symlink(&mut self, path: &Path, target: &std::ffi::OsStr) -> Result<(), Error> {
        let (parent, name) = self.root.clear_path(path)?;
        self.folders_with_symlinks.extend(path.ancestors().map(Path::to_owned));
        Ok(parent.symlink(name, target)?)
    }

    /// Copies the file or folder at `path` in `from`, following no symlink.
    pub fn copy(&mut self, from: &Dir, path: &Path, to: &Path) -> Result<(), Error> {
        let is_plain = path.components().all(|part| {
            matches!(part, std::path::Component::Normal(_) | std::path::Component::CurDir)
        });
        if !is_plain {
            return Err(source_error(&from.path().join(path), "the path leads out of its task"));
        }
        let missing =
            || source_error(&from.path().join(path), "the task names it, but it does not exist");
        let parent = optional(from.descend(path.parent().unwrap_or(path)))?.ok_or_else(missing)?;
        let name = path.file_name().unwrap_or(".".as_ref());
        match parent.file_type(name)?.ok_or_else(missing)? {
            FileType::Directory => {
                self.copy_folder(&parent.child(name)?, |inner| Some(to.join(inner)))
            }
            file_type => self.copy_entry(&parent, name, file_type, to),
        }
    }

    /// Copies each entry of a folder to where `destination_of` says, or leaves it out with all beneath it.
    pub fn copy_folder(
        &mut self,
        from: &Dir,
        destination_of: impl Fn(&Path) -> Option<PathBuf>,
    ) -> Result<(), Error> {
        walk(from, &mut |visit| {
            let Some(to) =
                destination_of(visit.path).filter(|_| !is_git_name(visit.name.as_encoded_bytes()))
            else {
                return Ok(false);
            };
            if visit.path.iter().count() > MAX_DEPTH {
                return Err(source_error(
                    from.path(),
                    format!("it is past the limit of {MAX_DEPTH} folders deep"),
                ));
            }
            if visit.file_type != FileType::Directory {
                self.copy_entry(visit.parent, visit.name, visit.file_type, &to)?;
            }
            Ok(true)
        })
    }

    fn copy_entry(
        &mut self,
        parent: &Dir,
        name: &std::ffi::OsStr,
        file_type: FileType,
        to: &Path,
    ) -> Result<(), Error> {
        match file_type {
            FileType::RegularFile => {
                let (mut file, stat) = parent.open_file(name)?;
                self.write(to, &mut file, stat.st_mode & 0o100 != 0)
            }
            FileType::Symlink => self.symlink(to, &parent.read_link(name)?),
            other => Err(source_error(
                &parent.path().join(name),
                format!("it is {}; remove it", describe(other)),
            )),
        }
    }

    pub fn has_folder(&self, folder: &Path) -> bool {
        self.root.descend(folder).is_ok()
    }

    /// Fails, with this reason and what was left out, unless a task has been added.
    pub fn require_tasks(&self, source: &Path, reason: &str) -> Result<(), Error> {
        let reasons = [reason].into_iter().chain(self.warnings.iter().map(String::as_str));
        if self.tasks.is_empty() {
            Err(source_error(source, reasons.collect::<Vec<_>>().join("; ")))
        } else {
            Ok(())
        }
    }

    /// The `assets` value for a folder of the project; empty if nothing was written there.
    pub fn assets(&self, folder: &Path) -> Value {
        if !self.has_folder(folder) {
            return json!([]);
        }
        let symlinks = self.folders_with_symlinks.contains(folder).then_some("preserve");
        json!([{ "source": folder.to_string_lossy(), "symlinks": symlinks }])
    }

    fn write_manifest(&mut self) -> Result<(), Error> {
        self.top_level_keys["setup_cache_policy"] = "snapshot".into();
        let manifest = super::manifest_text::render(&self.top_level_keys, &self.tasks)
            .map_err(|error| source_error("testbay.toml".as_ref(), error.to_string()))?;
        self.write_text("testbay.toml".into(), &manifest).map(drop)
    }

    /// Writes the manifest, and gives the warnings.
    pub fn finish(mut self) -> Result<Vec<String>, Error> {
        self.write_manifest()?;
        // If git converted line endings, the files would no longer match the lock.
        self.write_text(".gitattributes".into(), "tasks/** -text\n")?;
        Ok(self.warnings)
    }
}

fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(keys) => {
            keys.values_mut().for_each(prune);
            keys.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
        }
        _ => {}
    }
}
