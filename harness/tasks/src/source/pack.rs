//! One version of an installed pack.

use testbay_base::error::Error;
use testbay_base::progress::Monitor;

use super::pick::picked_ids;
use super::{Catalog, Opened, Pick, TaskSource};
use crate::pack::{Consent, Store, VerifiedPack, Version};

pub(super) struct InstalledPack {
    pub store: Store,
    pub version: Version,
    /// Whether the reference named no version, and so means the current one.
    pub is_current: bool,
}

impl TaskSource for InstalledPack {
    fn key(&self) -> String {
        format!("pack {}", self.version.identity())
    }

    fn open(&self, picks: &[Pick], _: &Catalog<'_>, monitor: &Monitor) -> Result<Opened, Error> {
        let Self { store, version, is_current } = self;
        let pack = VerifiedPack::copy_from(store, version, monitor)?;
        let consent = Consent::new(store, version, &pack, *is_current)?;
        let ids = picked_ids(&pack.project.tasks, picks, &format!("pack `{}`", version.name))?;
        let mut tasks = pack.tasks;
        tasks.tasks.retain(|task| ids.contains(&task.name));
        tasks.set_pack(&version.name, &version.label());
        Ok(Opened { tasks, consent: Some(consent) })
    }

    fn may_have(&self, pick: &Pick, _: &Catalog<'_>) -> bool {
        match pick {
            Pick::Id(id) => self.version.tasks.iter().any(|task| task.id.as_str() == id),
            Pick::All | Pick::Beneath(_) => true,
        }
    }

    fn pack_version(&self) -> Option<&Version> {
        Some(&self.version)
    }
}
