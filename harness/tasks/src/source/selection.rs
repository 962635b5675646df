//! The tasks that were asked for, held back until each pack among them is approved.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use testbay_base::error::{Error, Kind};
use testbay_base::progress::Monitor;

use super::catalog::{Lookup, Resolver};
use super::suite::Suites;
use super::{Catalog, Found, Opened, Pick, Suite, TaskSource};
use crate::pack::{Consent, Review};
use crate::workspace::TaskSet;

/// Verified tasks, and the review of each pack that they come from.
#[derive(Debug)]
pub struct Selection {
    pub(super) tasks: TaskSet,
    pub(super) consents: Vec<Consent>,
    has_local_tasks: bool,
}

/// Finds, copies and verifies the tasks with these references, or with none, those that the project
/// declares. It gives no consent.
pub fn select(
    catalog: &Catalog<'_>,
    references: &[String],
    monitor: &Monitor,
) -> Result<Selection, Error> {
    let resolver = Resolver::new(catalog, Lookup::Locked)?;
    let named = references.iter().map(|reference| resolver.resolve(reference, Path::new("")));
    let found = if references.is_empty() {
        resolver.declared()?
    } else {
        named.collect::<Result<_, _>>()?
    };
    open(found, catalog, monitor)
}

/// Pins the cases of these suites: those with these names or ids, or with none, all that can run.
pub fn select_cases(
    catalog: &Catalog<'_>,
    suites: &[Suite],
    names: &[String],
    monitor: &Monitor,
) -> Result<Selection, Error> {
    let source = Suites { key: PathBuf::new(), suites: suites.to_vec() };
    let Opened { mut tasks, .. } = source.open(&picks(names), catalog, monitor)?;
    tasks.grant(&catalog.project.grants);
    tasks.tell_stems_apart();
    Ok(Selection { tasks, consents: Vec::new(), has_local_tasks: true })
}

fn picks(names: &[String]) -> Vec<Pick> {
    if names.is_empty() { vec![Pick::All] } else { names.iter().cloned().map(Pick::Id).collect() }
}

fn open(found: Vec<Found>, catalog: &Catalog<'_>, monitor: &Monitor) -> Result<Selection, Error> {
    let mut sources: Vec<(Rc<dyn TaskSource>, Vec<Pick>)> = Vec::new();
    let mut positions = HashMap::new();
    for Found { source, pick } in found {
        let position = *positions.entry(source.key()).or_insert(sources.len());
        match sources.get_mut(position) {
            Some((_, picks)) => picks.push(pick),
            None => sources.push((source, vec![pick])),
        }
    }

    let mut selection =
        Selection { tasks: TaskSet::default(), consents: Vec::new(), has_local_tasks: false };
    for (source, picks) in sources {
        let opened = source.open(&picks, catalog, monitor)?;
        selection.tasks.append(opened.tasks);
        match opened.consent {
            Some(consent) => selection.consents.push(consent),
            None => selection.has_local_tasks = true,
        }
    }
    selection.tasks.grant(&catalog.project.grants);
    selection.tasks.tell_stems_apart();
    Ok(selection)
}

impl Selection {
    /// Fails unless every task is from a pack that has one of these identities.
    pub fn expect_identities(&self, expected: &[String]) -> Result<(), Error> {
        if self.has_local_tasks {
            let message = "--expect-identity is for packs, but a local task is among those chosen; choose with --task";
            return Err(Error::usage(message));
        }
        match self
            .consents
            .iter()
            .find(|consent| !expected.contains(&consent.review.identity.to_string()))
        {
            Some(Consent { review, .. }) => Err(Error::new(
                Kind::IdentityMismatch,
                format!(
                    "pack `{}` has the identity {}, which is not the expected one; review it again",
                    review.name, review.identity
                ),
            )),
            None => Ok(()),
        }
    }

    /// The next review that the user has not approved.
    pub fn awaiting_consent(&self) -> Option<&Review> {
        self.consents.iter().find(|consent| !consent.is_given).map(|consent| &consent.review)
    }

    /// Records consent to the identity in [`Selection::awaiting_consent`], and to no other. Fails if the
    /// pack has changed since it was selected.
    pub fn approve(&mut self) -> Result<(), Error> {
        let awaiting = self.consents.iter_mut().find(|consent| !consent.is_given);
        awaiting.map_or(Ok(()), Consent::give)
    }

    /// Hashes the local tasks against their locks. Packs were verified as they were copied.
    pub fn verify(&self, monitor: &Monitor) -> Result<(), Error> {
        self.tasks.verify(monitor)
    }

    /// What each task is called.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tasks.names()
    }

    /// For a dry run, which needs no consent. The caller must not run any of these tasks.
    pub fn unapproved_tasks(self) -> TaskSet {
        self.tasks
    }

    /// The tasks, unless a pack still awaits consent.
    pub fn into_tasks(self) -> Result<TaskSet, Error> {
        match self.awaiting_consent() {
            Some(review) => Err(Error::new(Kind::ConsentRequired, format!("nothing in pack `{}` runs until you approve its commands; run this on a terminal, or read the review and pass `--yes --expect-identity {}`", review.name, review.identity)).with("review", review)),
            None => Ok(self.tasks),
        }
    }
}
