//! Abstract interpretation of a script: following success and failure without running it.
//!
//! A guard is sound if every execution path to a use of its root passes every step. So variable
//! names, and the choice between `if`, `&&`, `set -e` and a function, make no difference.

mod commands;

mod control;
mod failed_mktemp;
mod folders;
mod interpreter;
mod state;
mod test_command;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use self::interpreter::{Interpreter, RootSummary};
use self::state::{CreatedSubdir, Jump, RootChecks, Scope, State, States, Status, is_tracked};
use super::ast::Statement;
use super::roots::root_of;
use crate::facts::{Facts, GuardSteps, Root, Subdir};
use crate::syntax::{Snippet, TooComplex, mentions_temp};
use crate::value::{Base, TempLocation, Variables};

/// How many commands may be followed, per byte of script, which keeps the time linear.
const STEPS_PER_BYTE: usize = 2;

/// Adds roots, sub-folders and unchecked uses to `facts`. This script's paths start at `first_path`.
pub(super) fn analyse(
    facts: &mut Facts,
    code: &Snippet<'_>,
    script: &Statement,
    inherited: &Variables,
    first_path: usize,
) -> Result<(), TooComplex> {
    let mut sites = BTreeMap::new();
    for path in facts.paths[first_path..].iter().filter(|path| path.is_root()) {
        sites.entry(path.temp.truncated_to(1)).or_insert((path.span.clone(), path.temp.clone()));
    }
    let mut interpreter = Interpreter {
        code,
        functions: script.functions(),
        called: BTreeSet::new(),
        call_stack: Vec::new(),
        tracks_constants: !sites.is_empty(),
        steps_left: 100_000 + STEPS_PER_BYTE * code.text.len(),
        depth: 0,
        summaries: BTreeMap::new(),
        subdirs: BTreeMap::new(),
        unchecked: BTreeMap::new(),
    };
    let ends = interpreter.run_all(script, starting_state(&code.text, inherited));
    // If the step limit was reached, skip the file instead of passing a partly analysed guard.
    if interpreter.steps_left == 0 && !sites.is_empty() {
        return Err(TooComplex::StepLimit);
    }
    let reached: Vec<String> = sites.keys().chain(interpreter.summaries.keys()).cloned().collect();
    interpreter.check_final_states(&ends, reached.iter());

    facts.unchecked.extend(interpreter.unchecked.into_values());
    // A root with no guard at all is reported by itself, without its sub-folders.
    let has_guard = |root: &String| {
        !sites.contains_key(root)
            || interpreter.summaries.get(root).is_some_and(|v| v.attempted != GuardSteps::NONE)
    };
    for (mkdir, subdir) in interpreter.subdirs.iter().filter(|(_, subdir)| has_guard(&subdir.root))
    {
        facts
            .subdirs
            .push(Subdir { span: code.span(mkdir.start..mkdir.end), unproven: subdir.unproven });
    }
    // In `for base in /tmp "$TMPDIR"`, `collect` saw only the first root, so add the TMPDIR one.
    for (span, temp) in sites.values().cloned().collect::<Vec<_>>() {
        let fallback = TempLocation { base: Base::Tmpdir, ..temp };
        sites.entry(fallback.truncated_to(1)).or_insert((span, fallback));
    }
    let roots = sites.into_iter().filter_map(|(root, (span, temp))| {
        let RootSummary { unproven, attempted, .. } =
            *interpreter.summaries.get(&root).filter(|summary| summary.used)?;
        Some(Root { span, temp, unproven, attempted, has_fallback: false })
    });
    Root::record_all(roots.collect(), facts);
    Ok(())
}

/// The state at the top of a script. If it mentions no temp path, its inherited roots count as
/// guarded, because they were checked in the fence that set them.
fn starting_state(text: &str, inherited: &Variables) -> State {
    let shebang = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
    let errexit =
        shebang.split_whitespace().any(|word| word.starts_with('-') && word.contains('e'));
    let variables: Variables = inherited
        .iter()
        .filter(|(_, v)| is_tracked(v))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect();
    let proven = RootChecks { steps: GuardSteps::ALL, once_not_symlink: true, exposed: false };
    let root_checks = if mentions_temp(text) {
        BTreeMap::new()
    } else {
        variables.values().filter_map(root_of).map(|path| (path.root, proven)).collect()
    };
    State {
        scope: Scope { variables: Rc::new(variables), private_umask: false, errexit },
        root_checks,
        ..State::default()
    }
}

impl<'a> Interpreter<'a> {
    /// Runs the script, then each function that it never called. Returns the final states, except
    /// those that exit or return with a failure.
    fn run_all(&mut self, script: &'a Statement, start: State) -> States {
        let mut ends = self.run(script, vec![start.clone()], false);
        let state_after_script =
            ends.iter().find(|state| !state.has_failed_mktemp()).unwrap_or(&start);
        let state_after_script = State { jump: None, ..state_after_script.clone() };
        for (name, body) in self.functions.clone() {
            if mentions_temp(&self.code.text[body.range.clone()]) && self.called.insert(name) {
                let returned = self.run(body, vec![state_after_script.clone()], false);
                ends.extend(returned.into_iter().filter(|state| state.status != Status::Failed));
            }
        }
        ends.retain(|state| {
            !(matches!(state.jump, Some(Jump::Exit | Jump::Return))
                && state.status != Status::Succeeded)
        });
        ends
    }

    fn check_final_states<'k>(&mut self, ends: &[State], roots: impl Iterator<Item = &'k String>) {
        for CreatedSubdir { path, mkdir } in
            ends.iter().flat_map(|state| &state.subdirs_without_chmod)
        {
            let root = self
                .summaries
                .keys()
                .find(|root| path.starts_with(*root))
                .cloned()
                .unwrap_or_default();
            self.record_missing_step(*mkdir, root, GuardSteps::MODE_700);
        }
        // A root that is set up but never used here is assumed to be used after the script ends.
        let is_for_later_use =
            |summary: &RootSummary| !summary.used && (!summary.probed || summary.set_up);
        let for_later_use: Vec<&String> =
            roots.filter(|root| self.summaries.get(*root).is_none_or(is_for_later_use)).collect();
        for state in ends.iter().filter(|state| state.jump != Some(Jump::Exit)) {
            let held: BTreeSet<String> =
                state.scope.variables.values().filter_map(root_of).map(|path| path.root).collect();
            let is_proven = |root: &String| {
                state.root_checks.get(root).is_some_and(|checks| checks.steps == GuardSteps::ALL)
            };
            let candidates = for_later_use.iter().filter(|root| {
                held.contains(**root) || (held.is_empty() && state.root_checks.contains_key(**root))
            });
            // If a variable holds a fully guarded root, any other root is a rejected candidate and
            // is not used.
            let any_proven = held.iter().any(is_proven);
            for root in candidates.filter(|root| !any_proven || is_proven(root)) {
                self.use_root(root, state);
            }
        }
    }
}
