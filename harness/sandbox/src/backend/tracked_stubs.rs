//! Stand-ins for denied files that git tracks.
//!
//! Behind an ordinary mask such a file looks deleted, and `git commit -a` would record that. A stub is an
//! unreadable file with the original's size and time, which git takes for unchanged without opening it.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use testbay_base::fs::{Context, IoError};
use testbay_base::git::Repository;
use testbay_base::scratch::{Temporary, private_folder};

use crate::{Access, Origin, Plan, Rule};

/// These stop git from comparing the inode, owner and change time, in which a stub differs from the original.
const GIT_SETTINGS: [(&str, &str); 2] =
    [("core.checkStat", "minimal"), ("core.trustctime", "false")];

#[derive(Default)]
pub(super) struct TrackedStubs {
    /// From a denied file or folder to what is mounted over it.
    pub stubs: BTreeMap<PathBuf, PathBuf>,
    folder: Option<Temporary>,
}

impl TrackedStubs {
    pub fn create(plan: &Plan) -> Result<Self, IoError> {
        let is_in_the_way = |rule: &&Rule| {
            matches!(rule.origin, Origin::DenyRead | Origin::Credential)
                && plan.outer(rule).is_some_and(|outer| outer.access == Access::Writable)
                && !plan.leads_to_visible(&rule.path)
        };
        let mut by_checkout: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for rule in plan.access_changes().filter(is_in_the_way) {
            if let Some(top) = rule.path.ancestors().skip(1).find(|top| top.join(".git").exists()) {
                by_checkout.entry(top).or_default().push(&rule.path);
            }
        }
        let mut stubs = Self::default();
        for (top, denied) in by_checkout {
            let repository = Repository::at(top.to_owned());
            // Where git fails, nothing shows as deleted either.
            let tracked = repository.tracked_files(&denied).unwrap_or_default();
            // Only the workspace's own repository is refreshed: a command may have written a nested one's configuration.
            if plan.workspace.starts_with(top) {
                let _ = repository.refresh_if_racy(&tracked);
            }
            for file in &tracked {
                if let Some(denied) = denied.iter().find(|denied| file.starts_with(denied)) {
                    stubs.add(denied, file)?;
                }
            }
        }
        for stub in stubs.stubs.values() {
            close_folders(stub).context("set the mode of", stub)?;
        }
        Ok(stubs)
    }

    fn add(&mut self, denied: &Path, file: &Path) -> Result<(), IoError> {
        let Some(original) = file.symlink_metadata().ok().filter(|metadata| metadata.is_file())
        else {
            return Ok(());
        };
        let folder = match &mut self.folder {
            Some(folder) => folder,
            none => none.insert(private_folder("stubs")?),
        };
        let next = folder.path().join(self.stubs.len().to_string());
        let mut path = self.stubs.entry(denied.to_owned()).or_insert(next).clone();
        path.extend(file.strip_prefix(denied).into_iter().flatten());
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let stub = File::create(&path)?;
            stub.set_len(original.len())?;
            stub.set_modified(original.modified()?)?;
            stub.set_permissions(Permissions::from_mode(original.mode() & 0o100))
        };
        write().context("create", &path)
    }

    /// The variables that add [`GIT_SETTINGS`] to any that the command has.
    pub fn variables(&self, plan: &Plan) -> Vec<(String, String)> {
        if self.stubs.is_empty() {
            return Vec::new();
        }
        let count =
            plan.host.text_variable("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok());
        let first = usize::from(count.unwrap_or(0));
        let mut variables =
            vec![("GIT_CONFIG_COUNT".to_owned(), (first + GIT_SETTINGS.len()).to_string())];
        for (index, (key, value)) in (first..).zip(GIT_SETTINGS) {
            variables.push((format!("GIT_CONFIG_KEY_{index}"), key.to_owned()));
            variables.push((format!("GIT_CONFIG_VALUE_{index}"), value.to_owned()));
        }
        variables
    }
}

/// Lets the folders be passed through, but not listed.
fn close_folders(path: &Path) -> std::io::Result<()> {
    if !path.is_dir() {
        return Ok(());
    }
    path.read_dir()?.try_for_each(|entry| close_folders(&entry?.path()))?;
    std::fs::set_permissions(path, Permissions::from_mode(0o111))
}
