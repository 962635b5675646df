//! The user's cache of unpacked images.
//!
//! `<id>/` holds an image, whose files never change. `source-<key>/id` says which image a reference or a build gave.

use std::path::{Path, PathBuf};

use testbay_base::fs::id_range::IdRange;
use testbay_base::fs::{Context, Dir, LockMode, PrivateFolder, optional, write_atomic};
use testbay_base::progress::Monitor;
use testbay_base::tree::{Checksum, lock_folder};

use super::engine::Engine;
use super::layer::Unpacker;
use super::layout::{Layout, Settings};
use super::owners::Owners;
use super::reference::repository;
use super::{CACHE_FOLDER, ImageError, OWNER_UNDER_ROOT, Reference, resolve_in_root};
use crate::account::is_root;

const WORK_PREFIX: &str = ".work-";
const ROOTFS: &str = "rootfs";
const SETTINGS: &str = "settings.json";
const ID: &str = "id";

/// An unpacked image. `clean` leaves it alone while this exists.
pub struct Image {
    /// The checksum of its layers and its settings.
    pub id: Checksum,
    pub settings: Settings,
    /// Set if the image can have several users: their range of ids, and the layer that gives files their owners.
    pub users: Option<(IdRange, PathBuf)>,
    dir: Dir,
}

/// Where an image comes from.
pub enum Recipe<'a> {
    /// `project` is where the path of a layout starts.
    Named { reference: &'a Reference, pinned: Option<Checksum>, project: &'a Path },
    /// `write_context` fills an empty folder, in which the Dockerfile has this name.
    Dockerfile {
        name: &'a str,
        context: Checksum,
        write_context: &'a dyn Fn(&Dir) -> Result<(), ImageError>,
    },
}

pub struct Store<'a> {
    dir: Dir,
    monitor: &'a Monitor,
}

impl<'a> Store<'a> {
    pub fn open(cache: &Path, monitor: &'a Monitor) -> Result<Self, ImageError> {
        std::fs::create_dir_all(cache).context("create", cache)?;
        let cache = Dir::open(&cache.canonicalize().context("open", cache)?)?;
        cache.make_dir(CACHE_FOLDER, 0o700)?;
        Ok(Self { dir: cache.child(CACHE_FOLDER)?, monitor })
    }

    pub fn by_id(&self, id: Checksum) -> Result<Option<Image>, ImageError> {
        let Some(dir) = optional(self.dir.child(id.hex()))? else { return Ok(None) };
        dir.lock(LockMode::Shared)?;
        let settings = optional(dir.read(SETTINGS, 8 << 20))?
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let is_still_there = self.dir.holds(id.hex(), &dir)?;
        let Some(settings): Option<Settings> = settings.filter(|_| is_still_there) else {
            return Ok(None);
        };
        // Commands run as root. If the image wants another user, one uid can stand for both.
        let range = IdRange::of_user().filter(|_| settings.runs_as_root());
        let users = range
            .map(|range| self.owners_layer(&dir, range).map(|layer| (range, layer)))
            .transpose()?;
        Ok(Some(Image { id, settings, users, dir }))
    }

    fn owners_layer(&self, image: &Dir, range: IdRange) -> Result<PathBuf, ImageError> {
        let name = format!("owned-{}-{}", range.first_uid, range.first_gid);
        if image.file_type(&name)?.is_none() {
            let work = self.work_folder()?;
            let namespace = range.namespace().context("map ids for", image.path())?;
            let owners = Owners::read(image.path())?.unwrap_or_default();
            owners.write_layer(&image.child(ROOTFS)?, &work.dir().subfolder(&name)?, &namespace)?;
            // Another command may have made it meanwhile.
            work.dir()
                .rename(&name, image, &name)
                .or_else(|error| image.child(&name).map(drop).map_err(|_| error))?;
        }
        Ok(image.path().join(name))
    }

    /// The cached image, or else a new one. With `is_fresh`, a build or an unpinned pull is done again.
    pub fn obtain(&self, recipe: &Recipe<'_>, is_fresh: bool) -> Result<Image, ImageError> {
        match recipe {
            Recipe::Named { reference: Reference::Layout(path), pinned, project } => {
                let layout = Layout::at(project, path)?;
                if pinned.is_some_and(|pinned| pinned != layout.digest) {
                    let problem =
                        "it differs from testbay.lock; if that is intended, run `testbay pin`";
                    return Err(ImageError::Invalid(problem.to_owned()));
                }
                self.unpack(&layout)
            }
            Recipe::Named { reference: Reference::Registry { name, digest }, pinned, .. } => {
                let digest = digest.or(*pinned);
                let key = Checksum::of_settings(&(name, digest));
                let name =
                    digest.map_or(name.clone(), |digest| format!("{}@{digest}", repository(name)));
                self.ask_engine_once(key, is_fresh && digest.is_none(), |engine, _, layout| {
                    engine.pull(&name)?;
                    engine.export(&name, layout)
                })
            }
            Recipe::Dockerfile { name, context, write_context } => {
                let key = Checksum::of_settings(&(context, name));
                self.ask_engine_once(key, is_fresh, |engine, work, layout| {
                    let context = work.subfolder("context")?;
                    write_context(&context)?;
                    engine.build(&context.path().join(name), context.path(), layout)
                })
            }
        }
    }

    /// The image that `key` gave last time, unless `is_fresh`. Otherwise `export` gets a work folder, and must write
    /// an OCI layout at the path that it is given.
    fn ask_engine_once(
        &self,
        key: Checksum,
        is_fresh: bool,
        export: impl FnOnce(&Engine<'_>, &Dir, &Path) -> Result<(), ImageError>,
    ) -> Result<Image, ImageError> {
        let source =
            lock_folder::<ImageError>(&self.dir, &format!("source-{}", key.hex()), self.monitor)?;
        let known = optional(source.read(ID, 100))?
            .and_then(|id| Checksum::try_from(String::from_utf8(id).ok()?).ok());
        if !is_fresh
            && let Some(id) = known
            && let Some(image) = self.by_id(id)?
        {
            return Ok(image);
        }
        let (engine, work) = (Engine::find(self.monitor)?, self.work_folder()?);
        export(&engine, work.dir(), work.dir().subfolder("layout")?.path())?;
        let image = self.unpack(&Layout::at(work.dir().path(), "layout")?)?;
        write_atomic(&source.path().join(ID), image.id.to_string().as_bytes())?;
        Ok(image)
    }

    fn unpack(&self, layout: &Layout) -> Result<Image, ImageError> {
        let contents = layout.contents()?;
        let id = Checksum::of_settings(&contents);
        let _lock =
            lock_folder::<ImageError>(&self.dir, &format!("unpacking-{}", id.hex()), self.monitor)?;
        if let Some(image) = self.by_id(id)? {
            return Ok(image);
        }
        let work = self.work_folder()?;
        let image = work.dir().subfolder("image")?;
        let root = image.subfolder(ROOTFS)?;
        let owner = Some(OWNER_UNDER_ROOT).filter(|_| is_root());
        let mut unpacker = Unpacker::new(&root, owner, self.monitor);
        unpacker.give_away(&image, ROOTFS.as_ref())?;
        for (digest, diff_id) in contents.blobs.iter().zip(&contents.diff_ids) {
            unpacker.apply(&layout.blob_path(*digest), *digest, *diff_id)?;
        }
        unpacker.into_owners().write(image.path())?;
        image.write_new(
            SETTINGS,
            &testbay_base::fs::stored::encode(image.path(), &contents.settings)?,
        )?;
        self.dir.remove_all(id.hex())?;
        work.dir().rename("image", &self.dir, id.hex())?;
        self.by_id(id)?.ok_or_else(|| {
            ImageError::Engine("it was removed as it was unpacked; run again".to_owned())
        })
    }

    fn work_folder(&self) -> Result<PrivateFolder, ImageError> {
        PrivateFolder::sweep(&self.dir, WORK_PREFIX);
        Ok(PrivateFolder::create(&self.dir, WORK_PREFIX)?)
    }
}

impl Image {
    /// Like `id`, but it also depends on whether the image has several users, because commands can tell.
    pub fn version(&self) -> Checksum {
        Checksum::of_settings(&(self.id, self.users.is_some()))
    }

    /// The files that belong to other users than root.
    pub fn owners(&self) -> Result<Owners, testbay_base::fs::IoError> {
        Ok(Owners::read(self.dir.path())?.unwrap_or_default())
    }

    pub fn root(&self) -> PathBuf {
        self.dir.path().join(ROOTFS)
    }

    /// Where a path of the image leads, from its root.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        resolve_in_root(&self.root(), path)
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.settings.env.iter().flatten().filter(|pair| !pair.contains('\0'));
        pairs.filter_map(|pair| pair.split_once('=')).filter(|(name, _)| !name.is_empty())
    }
}
