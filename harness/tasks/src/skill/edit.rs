//! A skill with an edit that exists only in memory, so that trying one changes none of the user's files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;
use testbay_base::tree::{Content, EntryKind, Item};

use super::answers::Withhold;
use super::load::Loader;
use super::{SKILL_FILE, Skill, SkillSet};
use crate::manifest::Project;
use crate::repository::{Repository, folder_name};
use crate::workspace::PinnedFiles;

/// The new text of each file, by its path in the skill. `None` removes the file.
pub type Edit = BTreeMap<String, Option<String>>;

impl Skill {
    /// As it would be installed, and so without its evals. `folder` is a real path.
    pub fn open(folder: &Path, project: &Project, monitor: &Monitor) -> Result<Self, Error> {
        if !folder.join(SKILL_FILE).is_file() {
            return Err(Error::usage(format!(
                "{} has no {SKILL_FILE}; name one skill's folder",
                folder.display()
            )));
        }
        let (repository, mut loader, name) =
            (Repository::around(folder, project), Loader::new(monitor), folder_name(folder));
        let mut files = loader.list(Withhold::Evals, None, &repository);
        let files = files
            .add(folder, WorkspacePath::root())
            .and_then(|()| loader.pin(files, format!("skill {name}")));
        Ok(Self::new(name, files.map_err(Error::usage)?))
    }
}

impl PinnedFiles {
    /// An [`Edit`] has only text. So an existing file keeps its kind, and a new one is executable if it starts with `#!`.
    pub fn kind_after_edit(&self, path: &str, text: Option<&str>) -> EntryKind {
        match self.tree().get(path) {
            Some(file) => file.kind,
            None if text.is_some_and(|text| text.starts_with("#!")) => EntryKind::Executable,
            None => EntryKind::File,
        }
    }

    /// `folder` is where the edit's paths start. It is empty, or ends in a slash.
    pub fn edited(&self, folder: &str, edit: &Edit, monitor: &Monitor) -> Result<Self, Error> {
        let mut layout = self.layout.clone();
        for (path, text) in edit {
            let path = WorkspacePath::new(&format!("{folder}{path}"))
                .map_err(|error| Error::usage(error.to_string()))?;
            let executable =
                self.kind_after_edit(path.as_str(), text.as_deref()) == EntryKind::Executable;
            layout.items.retain(|item| item.path != path);
            layout.items.extend(text.clone().map(|text| Item {
                path,
                content: Content::Text { text, executable },
                asset: 0,
            }));
        }
        layout.items.sort_by(|a, b| a.path.cmp(&b.path));
        Self::hash(&self.root, layout, "edited skill".to_owned(), monitor)
    }
}

impl SkillSet {
    /// The same with one skill edited, in its plugin too.
    pub fn edited(mut self, name: &str, edit: &Edit, monitor: &Monitor) -> Result<Self, Error> {
        for skill in self.skills.iter_mut().filter(|skill| skill.name == name) {
            let files = skill.files.edited("", edit, monitor)?;
            *skill = Arc::new(Skill {
                plugin: skill.plugin.clone(),
                ..Skill::new(name.to_owned(), files)
            });
        }
        for plugin in self.plugins.iter_mut().chain(&mut self.host_plugins) {
            if plugin.skills.iter().any(|skill| skill.name == name) {
                *plugin = Arc::new(plugin.with_files(plugin.files.edited(
                    &format!("skills/{name}/"),
                    edit,
                    monitor,
                )?));
            }
        }
        Ok(self)
    }
}

#[test]
fn a_new_script_is_executable() {
    let temp = tempfile::tempdir().unwrap();
    let (root, monitor) = (temp.path().canonicalize().unwrap(), Monitor::default());
    std::fs::write(root.join(SKILL_FILE), "Tidy.").unwrap();
    let skill = Skill::open(&root, &Project::empty(&root).unwrap(), &monitor).unwrap();
    let texts = [("run.sh", "#!/bin/sh"), ("notes.md", "Notes."), (SKILL_FILE, "#!")];
    let edit = Edit::from(texts.map(|(path, text)| (path.to_owned(), Some(text.to_owned()))));

    let files = skill.files.edited("", &edit, &monitor).unwrap();

    let kinds = texts.map(|(path, _)| files.tree().get(path).unwrap().kind);
    assert_eq!(kinds, [EntryKind::Executable, EntryKind::File, EntryKind::File]);
}
