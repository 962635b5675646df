//! An image's users other than root, where the user has a range of ids.
//!
//! Files belong to those users only while a command runs. Afterwards testbay lists their owners and takes them back,
//! and the next command starts by giving them away again. So everything else reads, copies and deletes them as usual.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use testbay_base::fs::id_range::{self, IdRange, OF_OTHER_USERS, UserNamespace};
use testbay_base::fs::{Context, Dir, FileType, IoError};
use testbay_base::tree::capture::MAX_DEPTH;
use testbay_base::tree::walk::walk;
use testbay_sandbox as sandbox;
use testbay_sandbox::image::owners::{FIND_FORMAT, Owner, Owners};
use testbay_sandbox::{ImageView, Job};

use super::{Environment, SandboxCommand};
use crate::attempt::AttemptError;

const SCRIPT_INSIDE: &str = "/.testbay-owners";
/// The mode of the folders that testbay makes.
const USUAL_MODE: u32 = 0o755;

/// Each attempt has a namespace of its own, because the kernel limits processes by namespace and uid.
#[derive(Default)]
pub(super) struct ImageUsers {
    namespace: OnceCell<UserNamespace>,
    /// What the agent's servers still use, and so cannot be taken back yet.
    in_use: RefCell<Option<Writable>>,
}

/// The files that one command could change.
struct Writable {
    /// The folder of its layer over the image.
    top: PathBuf,
    workspace: PathBuf,
    /// From a real path to where the command found it.
    mounts: BTreeMap<PathBuf, PathBuf>,
}

impl ImageUsers {
    pub fn namespace(&self, range: IdRange) -> std::io::Result<UserNamespace> {
        match self.namespace.get() {
            Some(namespace) => Ok(namespace.clone()),
            None => {
                range.namespace().map(|namespace| self.namespace.get_or_init(|| namespace).clone())
            }
        }
    }

    pub fn servers_have_ended(&self) {
        if let Some((writable, namespace)) = self.in_use.take().zip(self.namespace.get()) {
            // If this fails, `clean` can still remove them.
            let _ = namespace
                .reclaim(&writable.mounts.into_keys().chain([writable.top]).collect::<Vec<_>>());
        }
    }
}

impl Writable {
    /// Lists the owners for the next command, and takes the files back. A layer that servers use is only listed.
    fn take_back(&self, namespace: &UserNamespace, has_servers: bool) -> Result<(), IoError> {
        let upper = self.top.join(ImageView::UPPER);
        let mut changed: Vec<&PathBuf> =
            self.mounts.keys().chain([&upper]).filter(|path| may_have_other_owners(path)).collect();
        let mut owners = Owners::default();
        if !changed.is_empty() {
            let mut find = namespace.command("find");
            find.args(&changed).args(OF_OTHER_USERS.split(' ')).args(["-printf", FIND_FORMAT]);
            // find fails if a server removes a folder as it looks.
            let listing = if has_servers {
                find.output().map(|output| output.stdout)
            } else {
                id_range::output(&mut find)
            };
            for (path, mut owner) in
                Owners::parse(&listing.context("list the owners in", &self.top)?).0
            {
                let Some((top, rest)) =
                    changed.iter().find_map(|top| Some((*top, path.strip_prefix(top).ok()?)))
                else {
                    continue;
                };
                // Changing a file's owner clears its set-id bits, and nothing else.
                owner.mode = owner.mode.filter(|mode| mode & 0o6000 != 0);
                let inside = self.mounts.get(top).map_or(Path::new("/"), |inside| inside);
                owners.0.insert(inside.iter().chain(rest).collect(), owner);
            }
        }
        keep_mode(&mut owners, &self.mounts[&self.workspace], &self.workspace);
        owners.write(&self.top)?;
        changed.retain(|path| !has_servers || **path != upper);
        if changed.is_empty() {
            Ok(())
        } else {
            namespace.reclaim(&changed).context("take back the files in", &self.top)
        }
    }
}

impl Environment<'_> {
    /// Grading must read the files that the agent's servers use, and the servers must find them unchanged. So a copy
    /// takes their place. The servers' mounts follow the originals to a temp folder.
    pub(super) fn detach_from_servers(&self) -> Result<(), IoError> {
        let in_use = self.image_users.in_use.borrow();
        let Some((writable, namespace)) = in_use.as_ref().zip(self.image_users.namespace.get())
        else {
            return Ok(());
        };
        for path in writable.mounts.keys().filter(|path| may_have_other_owners(path)) {
            let holder = self.folders.temp_dir()?;
            let bwrap = self.sandbox.host.system_program("bwrap").unwrap_or_default();
            // A server could put a symlink in a folder's place, so cp sees nothing else of the user's.
            let mut copy = namespace.command(bwrap);
            copy.arg("--die-with-parent").args(
                ["/usr", "/bin", "/lib", "/lib64"]
                    .iter()
                    .flat_map(|system| ["--ro-bind-try", system, system]),
            );
            copy.arg("--ro-bind")
                .arg(path)
                .args(["/from", "--bind"])
                .arg(holder.path())
                .args("/into cp -aT /from /into/copy".split(' '));
            // cp fails if a server removes a file as it copies. If it made nothing, the next step fails.
            copy.output().context("copy", path)?;
            let mut swap = namespace.command("sh");
            swap.args([
                "-ec",
                r#"test -e "$1/copy"; mv -T "$0" "$1/original"; mv -T "$1/copy" "$0""#,
            ])
            .args([path, holder.path()]);
            id_range::output(&mut swap).context("copy", path)?;
        }
        writable.take_back(namespace, true)
    }
}

impl SandboxCommand<'_> {
    /// Has `job` start by restoring the owners that the last command left, or that the image has.
    pub(super) fn restore_owners(
        &self,
        profile: &mut sandbox::Attempt,
        job: &mut Job,
    ) -> Result<(), AttemptError> {
        let Some(view) = profile.view.image.as_ref().filter(|view| view.namespace.is_some()) else {
            return Ok(());
        };
        let earlier = view
            .lower
            .iter()
            .rev()
            .filter(|layer| layer.ends_with(ImageView::UPPER))
            .filter_map(|layer| layer.parent());
        let listed = [&*view.top]
            .into_iter()
            .chain(earlier)
            .find_map(|folder| Owners::read(folder).transpose());
        let owners = listed.unwrap_or_else(|| self.owners_of_image(profile))?;
        if owners.0.is_empty() {
            return Ok(());
        }
        let folder = self.environment.folders.temp_dir()?;
        folder.write_new("owners", &owners.script(""))?;
        profile.provided.push((folder.path().join("owners"), false));
        profile.view.moved.insert(folder.path().join("owners"), SCRIPT_INSIDE.into());
        // Grading may have removed a file that is listed, so errors are ignored.
        let start = format!(r#"/bin/sh {SCRIPT_INSIDE} </dev/null >/dev/null 2>&1; exec "$@""#);
        job.command.splice(..0, ["/bin/sh", "-c", &start, "sh"].map(Into::into));
        Ok(())
    }

    /// The image's owners of the workspace, and of the folders above each mount. Mounts hide those from the image's
    /// layer of owners, which supplies all the others.
    fn owners_of_image(&self, profile: &sandbox::Attempt) -> Result<Owners, IoError> {
        let Some(image) = self.environment.chosen_root.image() else {
            return Ok(Owners::default());
        };
        let (mut owners, workspace) = (image.owners()?, resolved(image, &self.workspace_inside));
        let mounts: Vec<PathBuf> =
            profile.view.moved.values().map(|path| resolved(image, path)).collect();
        owners.0.retain(|path, _| {
            path.starts_with(&workspace) || mounts.iter().any(|mount| mount.starts_with(path))
        });
        if self.environment.task.config.git {
            // git refuses a repository that is not its caller's.
            owners.0.remove(&workspace);
        }
        let real = image.root().join(image.resolve(&workspace).unwrap_or_default());
        keep_mode(&mut owners, &workspace, &real);
        Ok(owners)
    }

    /// Call this when a command has ended.
    pub(super) fn record_owners(
        &self,
        workspace: &Path,
        profile: &sandbox::Attempt,
    ) -> Result<(), IoError> {
        let Some((view, namespace)) =
            profile.view.image.as_ref().and_then(|view| Some((view, view.namespace.as_ref()?)))
        else {
            return Ok(());
        };
        let provided = profile
            .provided
            .iter()
            .filter(|(_, is_writable)| *is_writable)
            .map(|(path, _)| &**path);
        let mounted = [workspace]
            .into_iter()
            .chain(view.mounts_session.then_some(&*profile.session))
            .chain(provided);
        let with_place = |path: &Path| {
            (path.to_owned(), profile.view.moved.get(path).map_or(path, |inside| inside).to_owned())
        };
        let writable = Writable {
            top: view.top.clone(),
            workspace: workspace.to_owned(),
            mounts: mounted.map(with_place).collect(),
        };
        if !self.environment.is_agents_turn.get() {
            return writable.take_back(namespace, false);
        }
        let has_servers = self.environment.servers.init().is_some();
        // While the files keep their owners, the agent's next turn has nothing to restore.
        let recorded = if has_servers {
            Owners::default().write(&view.top)
        } else {
            writable.take_back(namespace, false)
        };
        self.environment.image_users.in_use.replace(has_servers.then_some(writable));
        recorded
    }
}

/// A copy of a folder does not get that folder's own mode, which decides whether other users can write there.
fn keep_mode(owners: &mut Owners, inside: &Path, real: &Path) {
    if let Some(mode) =
        real.metadata().ok().map(|folder| folder.mode() & 0o7777).filter(|mode| *mode != USUAL_MODE)
    {
        owners.0.entry(inside.to_owned()).or_insert(Owner { uid: 0, gid: 0, mode: None }).mode =
            Some(mode);
    }
}

fn resolved(image: &testbay_sandbox::image::Image, path: &Path) -> PathBuf {
    Path::new("/").join(image.resolve(path).unwrap_or_else(|| path.to_owned()))
}

/// Most commands change no file's owner, and walking the folder is much quicker than starting `find`.
fn may_have_other_owners(path: &Path) -> bool {
    let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let look = || {
        let parent = Dir::open(path.parent().unwrap_or(path))?;
        let name = path.file_name().unwrap_or_default();
        let top = parent.stat(name)?;
        let mut found = (top.st_uid, top.st_gid) != own;
        if FileType::from_raw_mode(top.st_mode) == FileType::Directory {
            walk(&parent.child(name)?, &mut |visit| {
                found = found
                    || visit.path.iter().count() > MAX_DEPTH
                    || visit
                        .parent
                        .stat(visit.name)
                        .map(|stat| (stat.st_uid, stat.st_gid) != own)?;
                Ok::<_, IoError>(!found)
            })?;
        }
        Ok::<_, IoError>(found)
    };
    look().unwrap_or_else(|_| path.symlink_metadata().is_ok())
}
