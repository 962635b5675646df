//! The tasks that were asked for, held back until each pack among them is approved.

use std::path::Path;

use super::catalog::{Home, Pick, Resolver};
use super::gate::{Copy, EXAMPLES, qualify};
use super::{Catalog, PackError, Review, Store, Version, local};
use crate::manifest::Id;
use crate::progress::Monitor;
use crate::workspace::TaskSet;

/// Verified tasks, and the review of each pack that they come from.
#[derive(Debug)]
pub struct Selection {
    pub(super) tasks: TaskSet,
    pub(super) gates: Vec<Gate>,
    has_local_tasks: bool,
}

#[derive(Debug)]
pub(super) struct Gate {
    pub store: Store,
    pub version: Version,
    review: Review,
    /// Whether it was asked for as whichever version is the current one.
    is_current: bool,
    pub is_approved: bool,
}

/// Finds, copies and verifies the tasks with these references, or with none, those that the project
/// declares. It gives no consent.
pub fn select(
    catalog: &Catalog<'_>,
    references: &[String],
    monitor: &Monitor,
) -> Result<Selection, PackError> {
    let resolver = Resolver::new(catalog, true)?;
    let named = references.iter().map(|reference| resolver.resolve(reference, Path::new("")));
    let found = if references.is_empty() {
        resolver.declared()?
    } else {
        named.collect::<Result<_, _>>()?
    };
    let mut homes: Vec<(Home, Vec<Pick>)> = Vec::new();
    for (home, pick) in found {
        let is_same = |other: &Home| match (other, &home) {
            (Home::Pack { version: a, .. }, Home::Pack { version: b, .. }) => a == b,
            (other, home) => other == home,
        };
        match homes.iter_mut().find(|(other, _)| is_same(other)) {
            Some((_, picks)) => picks.push(pick),
            None => homes.push((home, vec![pick])),
        }
    }

    let mut selection =
        Selection { tasks: TaskSet::default(), gates: Vec::new(), has_local_tasks: false };
    for (home, picks) in homes {
        selection.has_local_tasks |= !matches!(home, Home::Pack { .. });
        let tasks = match (home, &catalog.store) {
            (Home::Pack { version, is_current }, Some(store)) => {
                let pack = resolver.registry()?.packs.get(&version.name);
                let mut copy = Copy::take(store, &version, monitor)?;
                let review = copy.review(&version, pack.and_then(|pack| pack.before(&version)))?;
                let ids =
                    local::picked(&copy.project, &picks, &format!("pack `{}`", version.name))?;
                copy.tasks.stocks.retain(|stock| ids.contains(&stock.name));
                qualify(&mut copy.tasks, &version.name, &version.label());
                let is_approved = pack.is_some_and(|pack| pack.approved.contains(&review.identity));
                selection.gates.push(Gate {
                    store: store.clone(),
                    version: *version,
                    review,
                    is_current,
                    is_approved,
                });
                copy.tasks
            }
            (Home::Folder(folder), _) => local::open_folder(&folder, &picks, monitor)?,
            (Home::Examples, _) => {
                let mut tasks = local::open_examples(catalog, &picks, monitor)?;
                qualify(&mut tasks, &Id::like(EXAMPLES), EXAMPLES);
                tasks
            }
            _ => TaskSet::open(
                catalog.project,
                &local::picked(catalog.project, &picks, "the project")?,
                monitor,
            )?,
        };
        selection.tasks.append(tasks);
    }
    Ok(selection)
}

impl Selection {
    /// Fails unless every task is from a pack that has one of these identities.
    pub fn expect_identities(&self, expected: &[String]) -> Result<(), PackError> {
        if self.has_local_tasks {
            let message = "--expect-identity is for packs, but a local task is among those chosen; choose with --task";
            return Err(PackError::Request(message.to_owned()));
        }
        match self.gates.iter().find(|gate| !expected.contains(&gate.review.identity.to_string())) {
            Some(Gate { review, .. }) => Err(PackError::UnexpectedIdentity {
                name: review.name.to_string(),
                found: review.identity,
            }),
            None => Ok(()),
        }
    }

    /// The next review that the user has not approved.
    pub fn awaiting_consent(&self) -> Option<&Review> {
        self.gates.iter().find(|gate| !gate.is_approved).map(|gate| &gate.review)
    }

    /// Records consent to the identity in [`Selection::awaiting_consent`], and to no other. Fails if the
    /// pack has changed since it was selected.
    pub fn approve(&mut self) -> Result<(), PackError> {
        let Some(gate) = self.gates.iter_mut().find(|gate| !gate.is_approved) else {
            return Ok(());
        };
        let (mut store, identity) = (gate.store.lock()?, gate.review.identity);
        let pack = store.registry.packs.get_mut(&gate.version.name).filter(|pack| {
            let candidates = if gate.is_current { 1 } else { usize::MAX };
            pack.versions
                .iter()
                .rev()
                .take(candidates)
                .any(|version| version.identity() == identity)
        });
        let pack =
            pack.ok_or_else(|| PackError::ChangedMeanwhile(gate.version.name.to_string()))?;
        pack.approved.retain(|other| *other != identity);
        pack.approved.push(identity);
        store.commit()?;
        gate.is_approved = true;
        Ok(())
    }

    /// Hashes the local tasks against their locks. Packs were verified as they were copied.
    pub fn verify(&self, monitor: &Monitor) -> Result<(), PackError> {
        Ok(self.tasks.verify(monitor)?)
    }

    /// What each task is called.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tasks.names()
    }

    /// The tasks, unless a pack still awaits consent.
    pub fn into_tasks(self) -> Result<TaskSet, PackError> {
        match self.awaiting_consent() {
            Some(review) => Err(PackError::ConsentNeeded(Box::new(review.clone()))),
            None => Ok(self.tasks),
        }
    }
}
