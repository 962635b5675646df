//! Skills and plugins that are pinned and ready to install.

pub(crate) mod answers;
pub(crate) mod declared;
mod edit;
pub(crate) mod file_list;
mod history;
pub(crate) mod links;
pub(crate) mod load;
mod moved;
pub(crate) mod servers;
mod set;

pub use answers::is_answer_key;
pub use declared::skills_of;
pub use edit::Edit;
pub use history::{SkillHistory, resolve_revision};
pub use set::{LinkedFiles, Siblings, SkillSet};

use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use testbay_base::text::{Decoded, split_front_matter};

use crate::repository::children;
use crate::workspace::PinnedFiles;

pub const SKILL_FILE: &str = "SKILL.md";
/// Where a plugin's manifest may be.
pub(crate) const PLUGIN_MANIFESTS: [&str; 2] = [".claude-plugin/plugin.json", "plugin.json"];

#[derive(Debug)]
pub struct Skill {
    /// Its folder's name, which it is installed under and which results call it.
    pub name: String,
    /// The name in its front matter, or else its folder's. Models know it by this one.
    pub declared_name: String,
    /// The plugin that it is part of.
    pub plugin: Option<String>,
    /// The text of its `SKILL.md`.
    pub text: String,
    pub files: PinnedFiles,
    pages: OnceLock<Vec<Page>>,
}

/// One of a skill's files of prose.
#[derive(Debug)]
pub struct Page {
    pub digest: [u8; 32],
    pub text: String,
}

impl Skill {
    pub fn new(name: String, files: PinnedFiles) -> Self {
        let text = files.read_text(SKILL_FILE).unwrap_or_default();
        let declared_name = front_matter_value(&text, "name").unwrap_or(&name).to_owned();
        Self { name, declared_name, plugin: None, text, files, pages: OnceLock::new() }
    }

    /// Its `SKILL.md` and its references. They are read once.
    pub fn pages(&self) -> &[Page] {
        const MAX_PAGES: usize = 500;
        self.pages.get_or_init(|| {
            let prose = self
                .files
                .tree()
                .iter()
                .filter(|(path, _)| path.ends_with(".md") || path.ends_with(".txt"));
            prose
                .take(MAX_PAGES)
                .filter_map(|(path, file)| {
                    Some(Page { digest: file.digest, text: self.files.read_text(path)? })
                })
                .collect()
        })
    }

    /// A stretch of plain words from the start of its description. It reads the same in any format that quotes it.
    pub fn description_sample(&self) -> Option<&str> {
        let (_, rest) = split_front_matter(&self.text)?.0.split_once("description:")?;
        let line = rest.lines().find(|line| line.contains(char::is_alphabetic))?;
        let start = line.split(" #").next()?.trim();
        let stretches = start[..start.floor_char_boundary(80)]
            .split(|c: char| !(c.is_alphanumeric() || c == ' '));
        stretches
            .flat_map(|stretch| stretch.split("  "))
            .map(str::trim)
            .max_by_key(|stretch| stretch.len())
    }

    /// Whether only the user can start it. Claude Code does not even list such a skill to its model.
    pub fn is_manual(&self) -> bool {
        is_manual(&self.text)
    }

    /// Whether `name` is one of its names, with or without a leading `/` and a `plugin:` prefix.
    pub fn is_named(&self, name: &str) -> bool {
        let name = name.trim().trim_start_matches('/');
        let is_own = |name: &str| name == self.name || name == self.declared_name;
        let is_own_plugin =
            |prefix: &str| self.plugin.as_ref().is_none_or(|plugin| plugin == prefix);
        is_own(name)
            || name
                .split_once(':')
                .is_some_and(|(prefix, name)| is_own_plugin(prefix) && is_own(name))
    }
}

pub(crate) fn is_manual(page: &str) -> bool {
    front_matter_value(page, "disable-model-invocation")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// A value on one line of a `SKILL.md`'s front matter. It is not parsed as YAML, because agents load
/// skills whose descriptions are not valid YAML.
pub fn front_matter_value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let (front_matter, _) = split_front_matter(text)?;
    let value = front_matter.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    let value = value.split(" #").next().unwrap_or(value).trim().trim_matches(['"', '\'']);
    Some(value).filter(|value| !value.is_empty())
}

/// What a plugin's `plugin.json` says.
pub struct PluginManifest {
    pub name: Option<String>,
    /// The folder of its cases, from its own.
    pub eval_dir: String,
    pub has_hooks_or_agents: bool,
}

impl PluginManifest {
    /// `None` if the folder is not a plugin.
    pub fn read(folder: &Path) -> Option<Self> {
        let file =
            PLUGIN_MANIFESTS.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let bytes = testbay_base::fs::read_limited(&file, 1 << 20).unwrap_or_default();
        let manifest: Value = serde_json::from_str(&Decoded::new(&bytes).text).unwrap_or_default();
        let eval_dir = manifest["experimental"]["evals"]
            .as_str()
            .and_then(|dir| testbay_base::path::WorkspacePath::new(dir).ok());
        Some(Self {
            has_hooks_or_agents: ["hooks", "agents"].iter().any(|key| !manifest[key].is_null())
                || folder.join("hooks/hooks.json").is_file()
                || children(&folder.join("agents"))
                    .any(|file| file.extension().is_some_and(|end| end == "md")),
            name: manifest["name"].as_str().map(str::to_owned),
            eval_dir: eval_dir
                .filter(|dir| !dir.is_root())
                .map_or("evals".to_owned(), |dir| dir.as_str().to_owned()),
        })
    }
}

/// A folder of skills, commands, hooks and sub-agents.
#[derive(Debug)]
pub struct Plugin {
    /// Its folder's name, which it is installed under.
    pub name: String,
    declared_name: Option<String>,
    pub skills: Vec<Arc<Skill>>,
    pub files: PinnedFiles,
}

impl Plugin {
    /// `declared_name` is the one in its manifest.
    pub fn new(name: String, declared_name: Option<String>, files: PinnedFiles) -> Self {
        let prefix = declared_name.as_ref().unwrap_or(&name);
        let mut skills = Vec::new();
        for (path, _) in files.tree().iter() {
            if let ["skills", skill, SKILL_FILE] = path.split('/').collect::<Vec<_>>()[..] {
                let skill = Skill::new(skill.to_owned(), files.subtree(&format!("skills/{skill}")));
                skills.push(Arc::new(Skill { plugin: Some(prefix.clone()), ..skill }));
            }
        }
        Self { name, declared_name, skills, files }
    }

    pub(crate) fn with_files(&self, files: PinnedFiles) -> Self {
        Self::new(self.name.clone(), self.declared_name.clone(), files)
    }

    /// The same without the folder of one skill, given by its path in the plugin.
    pub(crate) fn without(&self, folder: &Path) -> Self {
        let files = self.files.clone().without(folder);
        let kept =
            self.skills.iter().filter(|skill| Path::new("skills").join(&skill.name) != folder);
        Self {
            name: self.name.clone(),
            declared_name: self.declared_name.clone(),
            skills: kept.cloned().collect(),
            files,
        }
    }
}
