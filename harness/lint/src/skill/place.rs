//! Which skill, plugin and checkout a folder is in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use testbay_base::fs::read_limited;
use testbay_base::text::Decoded;

use crate::markdown::front_matter_end;

/// More files than this are not searched for a name.
const MAX_LISTED: usize = 20_000;

#[derive(Default, Clone)]
pub struct Place {
    pub skill: Option<Arc<Package>>,
    pub plugin: Option<Arc<Package>>,
    pub checkout: Option<PathBuf>,
}

/// The folder of a skill or a plugin.
pub struct Package {
    pub root: PathBuf,
    files: OnceLock<HashMap<std::ffi::OsString, Vec<PathBuf>>>,
    main_page: OnceLock<String>,
}

/// Each folder is looked at once.
#[derive(Default)]
pub struct Places(Mutex<HashMap<PathBuf, Arc<Place>>>);

impl Places {
    pub fn of(&self, folder: &Path) -> Arc<Place> {
        let known = || testbay_base::sync::locked(&self.0);
        if let Some(place) = known().get(folder) {
            return Arc::clone(place);
        }
        let mut place = Place::default();
        if folder.join(".git").exists() {
            place.checkout = Some(folder.to_owned());
        } else if let Some(parent) = folder.parent() {
            place = Place::clone(&self.of(parent));
        }
        let package = || {
            Some(Arc::new(Package {
                root: folder.to_owned(),
                files: OnceLock::new(),
                main_page: OnceLock::new(),
            }))
        };
        if folder.join("SKILL.md").is_file() {
            place.skill = package();
        }
        if folder.join(".claude-plugin/plugin.json").exists() {
            place.plugin = package();
        }
        Arc::clone(known().entry(folder.to_owned()).or_insert(Arc::new(place)))
    }
}

impl Place {
    /// Whether an agent is given this file to follow or to run. A repository's own notes and scripts are not.
    pub fn ships(&self, file: &Path) -> bool {
        let is_in = |root: &Path, folders: &[&str]| {
            folders.iter().any(|folder| file.starts_with(root.join(folder)))
        };
        let by_plugin = self.plugin.as_ref().is_some_and(|plugin| {
            is_in(
                &plugin.root,
                &["commands", "agents", "hooks", "bin", ".claude-plugin", ".mcp.json"],
            ) || (self.checkout.as_ref() != Some(&plugin.root) && is_in(&plugin.root, &["scripts"]))
        });
        let by_skill = self.skill.as_ref().is_some_and(|skill| {
            // A page beside `SKILL.md` that it never names is for people, as a README is.
            let is_for_people = file.parent() == Some(&skill.root)
                && file.extension().is_some_and(|extension| extension == "md")
                && !file.file_name().is_some_and(|name| skill.names(&name.to_string_lossy()));
            !is_for_people && !is_in(&skill.root, &[".github", "docs"])
        });
        // Translations and samples of a repository's skills are kept there.
        let holder = self.skill.as_ref().map_or(file, |skill| &skill.root);
        if self.checkout.as_ref().is_some_and(|checkout| holder.starts_with(checkout.join("docs")))
        {
            return false;
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        if name == "skill.md" {
            // As in `templates/SKILL.md` and `templates/basic/SKILL.md`, but not a checkout called `templates`.
            let folders = file.ancestors().skip(1).take(2);
            let mut inside = folders.take_while(|folder| Some(*folder) != self.checkout.as_deref());
            return !inside.any(|folder| folder.ends_with("templates"));
        }
        (by_plugin || by_skill)
            && !["readme", "contributing"].iter().any(|start| name.starts_with(start))
    }
}

impl Package {
    /// Its files with this name, at any depth.
    pub fn files_named(&self, name: &std::ffi::OsStr) -> &[PathBuf] {
        let files = self.files.get_or_init(|| {
            let mut walk = ignore::WalkBuilder::new(&self.root);
            walk.standard_filters(false).filter_entry(|entry| {
                entry.file_name() != ".git" && entry.file_name() != "node_modules"
            });
            let mut files: HashMap<_, Vec<_>> = HashMap::new();
            for entry in walk.build().flatten().take(MAX_LISTED) {
                files.entry(entry.file_name().to_owned()).or_default().push(entry.into_path());
            }
            files
        });
        files.get(name).map_or(&[], Vec::as_slice)
    }

    /// The skill's front matter, in lower case.
    pub fn about(&self) -> String {
        self.main_page()[..front_matter_end(self.main_page())].to_lowercase()
    }

    fn names(&self, file_name: &str) -> bool {
        self.main_page().contains(file_name)
    }

    fn main_page(&self) -> &str {
        self.main_page.get_or_init(|| {
            let bytes = read_limited(&self.root.join("SKILL.md"), 4 << 20).unwrap_or_default();
            Decoded::new(&bytes).text.into_owned()
        })
    }
}
