//! The abstract interpreter's data. Its methods are in the sibling files, by kind of statement.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{CommandRange, State};
use crate::facts::{GuardSteps, UncheckedUse};
use crate::shell::ast::Statement;
use crate::syntax::Snippet;

/// What happens to one root, over all execution paths.
#[derive(Debug, Default)]
pub(super) struct RootSummary {
    pub used: bool,
    pub probed: bool,
    /// The script creates it or sets its mode.
    pub set_up: bool,
    pub unproven: GuardSteps,
    pub attempted: GuardSteps,
}

pub(super) struct SubdirSummary {
    pub root: String,
    pub unproven: GuardSteps,
}

pub(super) struct Interpreter<'a> {
    pub code: &'a Snippet<'a>,
    pub functions: BTreeMap<&'a str, &'a Statement>,
    pub called: BTreeSet<&'a str>,
    pub call_stack: Vec<&'a str>,
    /// Constants matter only to guards; without a root they would just multiply the states.
    pub tracks_constants: bool,
    pub steps_left: usize,
    pub depth: usize,
    pub summaries: BTreeMap<String, RootSummary>,
    /// The sub-folders that lack a step, by their `mkdir` command.
    pub subdirs: BTreeMap<CommandRange, SubdirSummary>,
    /// The first harmful use of each mktemp call's result.
    pub unchecked: BTreeMap<usize, UncheckedUse>,
}

impl Interpreter<'_> {
    pub fn use_root(&mut self, root: &str, state: &State) {
        let proven = state.root_checks.get(root).map_or(GuardSteps::NONE, |checks| checks.steps);
        let summary = self.summary(root);
        summary.used = true;
        summary.unproven |= GuardSteps::ALL.without(proven);
    }

    pub fn record_missing_step(&mut self, mkdir: CommandRange, root: String, step: GuardSteps) {
        let summary = SubdirSummary { root, unproven: GuardSteps::NONE };
        self.subdirs.entry(mkdir).or_insert(summary).unproven |= step;
    }

    pub fn summary(&mut self, root: &str) -> &mut RootSummary {
        self.summaries.entry(root.to_owned()).or_default()
    }
}
