//! The abstract interpreter's data. Its methods are in the sibling files, by kind of statement.

use std::collections::{BTreeMap, BTreeSet};

use super::state::State;
use crate::lint::facts::{Steps, UncheckedUse};
use crate::lint::shell::ast::Statement;
use crate::lint::syntax::Snippet;

/// What was seen of one root over all the ways through the script.
#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub used: bool,
    pub probed: bool,
    /// The script creates it or sets its mode.
    pub set_up: bool,
    pub unproven: Steps,
    pub attempted: Steps,
}

pub(super) struct Flow<'a> {
    pub code: &'a Snippet<'a>,
    pub functions: BTreeMap<&'a str, &'a Statement>,
    pub called: BTreeSet<&'a str>,
    pub calling: Vec<&'a str>,
    /// Constants matter only to guards; without a root they would just multiply the states.
    pub tracks_constants: bool,
    pub fuel: usize,
    pub depth: usize,
    pub verdicts: BTreeMap<String, Verdict>,
    /// By the range of the `mkdir`: its root, and what it lacks.
    pub subdirs: BTreeMap<(usize, usize), (String, Steps)>,
    /// The first harmful use of each mktemp call's result.
    pub unchecked: BTreeMap<usize, UncheckedUse>,
}

impl Flow<'_> {
    pub fn use_root(&mut self, root: &str, state: &State) {
        let proven = state.proofs.get(root).map_or(Steps::NONE, |proof| proof.steps);
        let verdict = self.verdict(root);
        verdict.used = true;
        verdict.unproven |= Steps::ALL.without(proven);
    }

    pub fn verdict(&mut self, root: &str) -> &mut Verdict {
        self.verdicts.entry(root.to_owned()).or_default()
    }
}
