//! An image's users other than root, where the user has a range of ids.
//!
//! Files belong to those users only while a command runs. Afterwards testbay lists their owners and takes them back,
//! and the next command starts by giving them away again. So everything else reads, copies and deletes them as usual.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use super::SandboxCommand;
use crate::attempt::AttemptError;
use crate::fs::id_range::{self, IdRange, UserNamespace};
use crate::fs::{Context, Dir, FileType, IoError};
use crate::image::owners::{FIND_FORMAT, Owners};
use crate::sandbox::{self, ImageView, Job};
use crate::tree::capture::MAX_DEPTH;
use crate::tree::walk::walk;

const SCRIPT_INSIDE: &str = "/.testbay-owners";
const OF_OTHER_USERS: &str = "-xdev -ignore_readdir_race ( ! -uid 0 -o ! -gid 0 )";
const UNREADABLE: &str = "( -type d ! -perm -o=rx -o -type f ! -perm -o=r )";

/// Each attempt has a namespace of its own, because the kernel limits processes by namespace and uid.
#[derive(Default)]
pub(super) struct ImageUsers {
    namespace: OnceCell<UserNamespace>,
    /// The folders that the agent's servers still use, and that are taken back when those end.
    in_use: RefCell<Vec<PathBuf>>,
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
        let folders = self.in_use.take();
        if let Some(namespace) = self.namespace.get().filter(|_| !folders.is_empty()) {
            // If this fails, `clean` can still remove them.
            let _ = namespace.reclaim(&folders);
        }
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

    /// The image's layer of owners has the rest, but a mount and the folders above it cover that.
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
        Ok(owners)
    }

    /// Lists the owners that a command has left, and takes its files back.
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
        let upper = view.top.join(ImageView::UPPER);
        let provided = profile
            .provided
            .iter()
            .filter(|(_, is_writable)| *is_writable)
            .map(|(path, _)| &**path);
        let mounted: Vec<&Path> = [workspace]
            .into_iter()
            .chain(view.mounts_session.then_some(&*profile.session))
            .chain(provided)
            .collect();
        let changed: Vec<&Path> = mounted
            .iter()
            .copied()
            .chain([&*upper])
            .filter(|path| may_have_other_owners(path))
            .collect();
        if changed.is_empty() {
            return Owners::default().write(&view.top);
        }
        let mut find = namespace.command("find");
        find.args(&changed).args(OF_OTHER_USERS.split(' ')).args(["-printf", FIND_FORMAT]);
        let found =
            Owners::parse(&id_range::output(&mut find).context("list the owners in", workspace)?);

        let has_servers =
            self.environment.is_agents_turn.get() && self.environment.servers.init().is_some();
        let mut owners = Owners::default();
        for (path, mut owner) in found.0 {
            let Some((top, rest)) =
                changed.iter().find_map(|top| Some((*top, path.strip_prefix(top).ok()?)))
            else {
                continue;
            };
            let inside = if top == upper {
                Path::new("/")
            } else {
                profile.view.moved.get(top).map_or(top, |path| path)
            };
            owner.mode =
                owner.mode.filter(|mode| has_servers && top != upper && mode & 0o005 != 0o005);
            owners.0.insert(inside.iter().chain(rest).collect(), owner);
        }
        owners.write(&view.top)?;
        if !has_servers {
            return namespace.reclaim(&changed).context("take back the files in", workspace);
        }
        self.environment
            .image_users
            .in_use
            .borrow_mut()
            .extend(mounted.iter().map(|path| path.to_path_buf()).chain([upper]));
        self.make_readable(&mounted, namespace).context("open up the files in", workspace)
    }

    /// A server needs its files to stay its own, and grading needs to copy them. `chmod` follows a symlink, which a
    /// server could put in a file's place, so it runs where nothing else is writable.
    fn make_readable(&self, paths: &[&Path], namespace: &UserNamespace) -> std::io::Result<()> {
        let bwrap = self
            .environment
            .sandbox
            .host
            .system_program("bwrap")
            .ok_or(std::io::ErrorKind::NotFound)?;
        let mut command = namespace.command(bwrap);
        command.args(["--die-with-parent", "--ro-bind", "/", "/"]);
        for path in paths {
            command.arg("--bind").args([path, path]);
        }
        command.arg("find").args(paths).args(
            format!("{OF_OTHER_USERS} {UNREADABLE} -execdir chmod -f o+rX {{}} +").split(' '),
        );
        // A server may delete a file first. One that stays unreadable is reported when it is read.
        command.output().map(drop)
    }
}

fn resolved(image: &crate::image::Image, path: &Path) -> PathBuf {
    Path::new("/").join(image.resolve(path).unwrap_or_else(|| path.to_owned()))
}

/// Most commands give nothing away, and looking is much quicker than starting `find`.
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
