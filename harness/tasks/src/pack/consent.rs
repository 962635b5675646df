//! The user's approval of one version of a pack.

use std::path::PathBuf;

use testbay_base::error::{Error, Kind};

use super::{Review, Store, VerifiedPack, Version};

#[derive(Debug)]
pub struct Consent {
    store: Store,
    version: Version,
    /// Whether the pack was asked for as whichever version is current.
    is_current: bool,
    pub review: Review,
    pub is_given: bool,
}

impl Consent {
    /// Builds the review from the same verified copy that the tasks will come from.
    pub fn new(
        store: &Store,
        version: &Version,
        pack: &VerifiedPack,
        is_current: bool,
    ) -> Result<Self, Error> {
        let registry = store.registry()?;
        let entry = registry.packs.get(&version.name);
        let review = pack.review(version, entry.and_then(|entry| entry.before(version)))?;
        let is_given = entry.is_some_and(|entry| entry.approved.contains(&review.identity));
        Ok(Self { store: store.clone(), version: version.clone(), is_current, review, is_given })
    }

    /// The pack's folder in the store.
    pub fn path(&self) -> PathBuf {
        self.store.path_of(&self.version)
    }

    /// Records the approval in the store. Fails if the pack has been updated since it was reviewed.
    pub fn give(&mut self) -> Result<(), Error> {
        let identity = self.review.identity;
        let mut store = self.store.lock()?;
        let entry = store.registry.packs.get_mut(&self.version.name).filter(|entry| {
            let candidates = if self.is_current { 1 } else { usize::MAX };
            entry
                .versions
                .iter()
                .rev()
                .take(candidates)
                .any(|version| version.identity() == identity)
        });
        let entry =
            entry.ok_or_else(|| Error::new(Kind::IdentityMismatch, format!("pack `{}` changed while it was being reviewed, so nothing was approved; run the command again", self.version.name)))?;
        entry.approved.retain(|other| *other != identity);
        entry.approved.push(identity);
        store.commit()?;
        self.is_given = true;
        Ok(())
    }
}
