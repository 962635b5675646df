//! Showing a command its task: the image, the folders, the mounts and the variables.

use std::path::{Path, PathBuf};

use testbay_base::fs::{Context, Dir, FileType, optional};
use testbay_base::tree::capture::Capture;
use testbay_sandbox::ImageView;
use testbay_tasks::workspace::Part;

use super::SandboxCommand;
use super::root::ImageRoot;
use crate::attempt::{AttemptError, FOLDERS, ROOT_LAYER};

/// What happens to changes outside the workspace: in the image, and in the task's `folders`.
#[derive(Clone, Copy)]
pub(super) enum Outside<'a> {
    /// The command sees the attempt's changes, and adds to them.
    Attempt,
    /// The command sees no earlier changes, and its own go in this folder.
    Baseline(&'a Dir),
    /// The command sees the attempt's changes, and its own are thrown away.
    Check,
}

/// [`SandboxCommand::mount_read_only`] or [`SandboxCommand::mount_writable`].
type Mount<C> = fn(&mut C, &Path, &Path) -> PathBuf;

impl SandboxCommand<'_> {
    pub(super) fn add_task(&mut self, outside: Outside<'_>) -> Result<(), AttemptError> {
        let task = self.environment.task;
        self.add_image(outside)?;
        self.add_folders(outside)?;
        for (index, mount) in task.config.mounts.iter().enumerate() {
            self.mount_part(Part::Mount(index), mount.at.as_path())?;
        }
        let fallback = self.environment.fallback();
        if fallback.is_some() {
            self.mount_part(Part::FallbackRoot, Path::new("/"))?;
        }
        for (name, value) in
            fallback.iter().flat_map(|fallback| &fallback.variables).chain(&task.config.variables)
        {
            if name == "PATH" {
                self.env(name, value.replace("$PATH", &self.search_path().to_string_lossy()));
            } else {
                self.env(name, value);
            }
        }
        Ok(())
    }

    fn add_image(&mut self, outside: Outside<'_>) -> Result<(), AttemptError> {
        let (environment, folders) = (self.environment, self.environment.folders);
        let Some(image) = environment.chosen_root.image() else { return Ok(()) };
        let upper_in = |holder: &Dir| {
            Some(holder.path().join(ROOT_LAYER).join(ImageView::UPPER))
                .filter(|upper| upper.is_dir())
        };
        let mut lower: Vec<PathBuf> = vec![image.root()];
        lower.extend(image.users.as_ref().map(|(_, owners)| owners.clone()));
        lower.extend(folders.snapshot.get().and_then(|snapshot| upper_in(&snapshot.dir)));
        let top = match outside {
            Outside::Attempt => folders.root.subfolder(ROOT_LAYER)?,
            Outside::Baseline(baseline) => baseline.subfolder(ROOT_LAYER)?,
            Outside::Check => {
                lower.extend(upper_in(folders.root));
                folders.temp_dir()?
            }
        };
        let namespace =
            image.users.as_ref().map(|(range, _)| environment.image_users.namespace(*range));
        self.profile.view.image = Some(ImageView {
            lower,
            top: top.path().to_owned(),
            mounts_session: environment.image_home().is_none(),
            namespace: namespace.transpose().context("map ids for", top.path())?,
        });
        self.env("PATH", environment.root.search_path());
        self.env("HOME", ImageRoot(image).home());
        // The image's home folder can be large, so it stays in its layer, and what testbay installed is added to it.
        if let Some(home) = environment.image_home() {
            self.mount_entries(&Dir::open(&self.profile.session)?, &home, Self::mount_writable)?;
        }
        for (name, value) in image.variables().filter(|(name, _)| *name != "HOME") {
            self.env(name, value);
        }
        Ok(())
    }

    /// Adds the layer that depends on the command's network, just above the image.
    pub(super) fn add_system_layer(
        &self,
        view: &mut ImageView,
        shares_network: bool,
    ) -> Result<(), AttemptError> {
        let Some(image) = self.environment.chosen_root.image() else { return Ok(()) };
        let layer = self.environment.folders.temp_dir()?;
        ImageRoot(image).write_system_layer(&layer, shares_network)?;
        self.environment.give_to_commands(layer.path())?;
        view.lower.insert(1, layer.path().to_owned());
        Ok(())
    }

    fn add_folders(&mut self, outside: Outside<'_>) -> Result<(), AttemptError> {
        let (environment, folders) = (self.environment, self.environment.folders);
        for (index, at) in environment.task.config.folders.iter().enumerate() {
            let name = (index + 1).to_string();
            let folder = match outside {
                Outside::Attempt => folders.root.subfolder(FOLDERS)?.force_folder(name.as_ref())?,
                Outside::Baseline(baseline) => baseline.subfolder(FOLDERS)?.subfolder(&name)?,
                Outside::Check => folders.temp_dir()?,
            };
            if let (Outside::Check, Some(all)) = (outside, optional(folders.root.child(FOLDERS))?) {
                Capture::copy(&folder)
                    .run(&all.force_folder(name.as_ref())?, environment.monitor)?;
            }
            self.mount_for_output(&folder, at.as_path())?;
        }
        Ok(())
    }

    fn mount_part(&mut self, part: Part, at: &Path) -> Result<(), AttemptError> {
        let folder = self.environment.folders.temp_dir()?;
        if let Some(files) = self.environment.task.part(part) {
            files.copy(&folder, false, self.environment.monitor)?;
        }
        self.mount_entries(&folder, at, Self::mount_read_only)
    }

    /// Mounts each entry of `folder` inside `at`, so that what the sandbox already has there stays.
    fn mount_entries(
        &mut self,
        folder: &Dir,
        at: &Path,
        mount: Mount<Self>,
    ) -> Result<(), AttemptError> {
        for (name, file_type) in folder.entries()? {
            let target = at.join(&name);
            let already_exists = self.environment.root.has_folder(&target)
                || self.workspace_inside.starts_with(&target)
                || self.home_inside.starts_with(&target);
            match file_type {
                FileType::Directory if already_exists => {
                    self.mount_entries(&folder.child(&name)?, &target, mount)?
                }
                // Mounting a symlink would follow it, out of the sandbox.
                FileType::Symlink => {}
                _ => drop(mount(self, &folder.path().join(&name), &target)),
            }
        }
        Ok(())
    }
}
