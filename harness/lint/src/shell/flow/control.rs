//! The shell's control structures, over sets of states.

use super::interpreter::Interpreter;
use super::state::{ByStatus, Jump, State, States, Status, is_tracked, merge, negate, split};
use crate::shell::ast::{Branch, Kind, Link, Statement, Word};
use crate::shell::expand::expand;
use crate::syntax::MAX_DEPTH;
use crate::value::Value;

/// Enough for a retry loop to try a root and then its fallback.
const LOOP_ROUNDS: usize = 3;
const MAX_CALL_DEPTH: usize = 6;

impl<'a> Interpreter<'a> {
    /// Runs a statement from each of `states`. With `tested`, its status is used as a condition, so
    /// `set -e` does not apply.
    pub fn run(&mut self, statement: &'a Statement, states: States, tested: bool) -> States {
        let (mut passing, active): (States, States) =
            states.into_iter().partition(|state| state.jump.is_some());
        if active.is_empty() || self.steps_left == 0 || self.depth >= MAX_DEPTH {
            return passing;
        }
        self.steps_left = self.steps_left.saturating_sub(active.iter().map(State::cost).sum());
        if !matches!(statement.kind, Kind::Command(_)) {
            active.iter().for_each(|state| self.redirects(statement, state));
        }
        self.depth += 1;
        passing.extend(self.step(statement, active, tested));
        self.depth -= 1;
        if !tested
            && matches!(statement.kind, Kind::Command(_) | Kind::Subshell(_) | Kind::Pipeline(_))
        {
            for state in
                passing.iter_mut().filter(|state| state.scope.errexit && state.jump.is_none())
            {
                match state.status {
                    Status::Failed => state.jump = Some(Jump::Exit),
                    _ => state.status = Status::Succeeded,
                }
            }
        }
        merge(passing)
    }

    fn step(&mut self, statement: &'a Statement, states: States, tested: bool) -> States {
        match &statement.kind {
            Kind::Command(command) => states
                .into_iter()
                .flat_map(|state| self.command(statement, command, state, tested))
                .collect(),
            Kind::Sequence(all) => all.iter().fold(states, |states, next| {
                let mut states = self.run(next, states, tested);
                // A path that has exited with a failure cannot affect a finding, so its state is
                // dropped.
                if self.depth == 1 {
                    states.retain(|state| {
                        state.jump != Some(Jump::Exit) || state.status == Status::Succeeded
                    });
                }
                states
            }),
            Kind::Not(inner) => negate(self.run(inner, states, true)),
            Kind::Chain(first, links) => {
                let mut states = self.run(first, states, true);
                for (index, Link { is_and, statement: link }) in links.iter().enumerate() {
                    let ByStatus { succeeded, failed, jumping } = split(states);
                    let (taking, skipping) =
                        if *is_and { (succeeded, failed) } else { (failed, succeeded) };
                    states = [
                        self.run(link, taking, tested || index + 1 < links.len()),
                        skipping,
                        jumping,
                    ]
                    .concat();
                }
                states
            }
            Kind::Subshell(inner) => {
                states.into_iter().flat_map(|state| self.subshell(inner, state, tested)).collect()
            }
            Kind::Pipeline(stages) => stages.iter().fold(states, |states, stage| {
                merge(
                    states
                        .into_iter()
                        .flat_map(|state| self.subshell(stage, state, true))
                        .collect(),
                )
            }),
            Kind::If(branches, otherwise) => {
                let (mut remaining, mut done) = (states, Vec::new());
                for Branch { condition, body } in branches {
                    let ByStatus { succeeded, failed, jumping } =
                        split(self.run(condition, remaining, true));
                    done.extend(self.run(body, succeeded, tested).into_iter().chain(jumping));
                    remaining = failed;
                }
                done.extend(match otherwise {
                    Some(body) => self.run(body, remaining, tested),
                    None => remaining.into_iter().map(|state| state.with(true)).collect(),
                });
                done
            }
            Kind::Case { arms, has_default, .. } => {
                let mut done = if *has_default { Vec::new() } else { states.clone() };
                for arm in arms {
                    // A `case` on a failed mktemp's result is a check of it.
                    let text = &self.code.text[statement.range.start..arms[0].range.start];
                    let entering = states.iter().filter(|state| {
                        !(state.has_failed_mktemp() && mentions_variable(text, state))
                    });
                    done.extend(self.run(arm, entering.cloned().collect(), tested));
                }
                done
            }
            Kind::While { condition, until, body } => {
                let (mut looping, mut done) = (states, Vec::new());
                for _ in 0..LOOP_ROUNDS {
                    let ByStatus { succeeded, failed, jumping } =
                        split(self.run(condition, looping, true));
                    let (entering, leaving) =
                        if *until { (failed, succeeded) } else { (succeeded, failed) };
                    done.extend(leaving.into_iter().map(|state| state.with(true)).chain(jumping));
                    let before = entering.clone();
                    looping = self.iterate(body, entering, tested, &mut done);
                    if looping.iter().all(|state| before.contains(&state.clone().with(!*until))) {
                        break;
                    }
                }
                done
            }
            Kind::For { variable, items, body } => {
                self.for_each(variable, items, body, states, tested)
            }
            Kind::Function { .. } => states.into_iter().map(|state| state.with(true)).collect(),
            // Unparsed text that mentions a tracked variable may be the check. Such states are
            // dropped, so that a gap in the grammar causes no false finding.
            Kind::Unparsed => {
                let text = &self.code.text[statement.range.clone()];
                states
                    .into_iter()
                    .filter(|state| !mentions_variable(text, state))
                    .map(|s| s.with(Status::Either))
                    .collect()
            }
        }
    }

    fn for_each(
        &mut self,
        variable: &str,
        items: &'a [Word],
        body: &'a Statement,
        mut looping: States,
        tested: bool,
    ) -> States {
        let names_a_path = |item: &Word| {
            looping.iter().any(|state| is_tracked(&expand(item, &state.scope.variables)))
        };
        let rounds: Vec<Option<&Word>> = if items.iter().any(names_a_path) {
            items.iter().map(Some).collect()
        } else {
            vec![None]
        };
        let mut done = Vec::new();
        for item in rounds {
            for state in &mut looping {
                let value = item.map(|item| expand(item, &state.scope.variables));
                state.set(variable, value.filter(is_tracked));
            }
            looping = self.iterate(body, looping, tested, &mut done);
        }
        done.extend(looping);
        done
    }

    /// Runs a loop's body once. Gives the states that go round again, and adds the rest to `done`.
    fn iterate(
        &mut self,
        body: &'a Statement,
        entering: States,
        tested: bool,
        done: &mut States,
    ) -> States {
        let mut looping = Vec::new();
        for state in self.run(body, entering, tested) {
            match state.jump {
                None | Some(Jump::Continue) => looping.push(State { jump: None, ..state }),
                Some(Jump::Break) => done.push(State { jump: None, ..state }),
                Some(_) => done.push(state),
            }
        }
        looping
    }

    pub fn subshell(&mut self, body: &'a Statement, state: State, tested: bool) -> States {
        let scope = state.scope.clone();
        let ends = self.run(body, vec![state], tested);
        ends.into_iter().map(|end| State { jump: None, scope: scope.clone(), ..end }).collect()
    }

    /// Runs one of the script's own functions, if `name` is one.
    pub fn call(
        &mut self,
        name: &str,
        arguments: &[Value],
        mut state: State,
        tested: bool,
    ) -> Result<States, State> {
        let Some((&name, &body)) = self.functions.get_key_value(name) else { return Err(state) };
        if self.call_stack.contains(&name) || self.call_stack.len() >= MAX_CALL_DEPTH {
            return Ok(vec![state.with(Status::Either)]);
        }
        let outer = state.scope.variables.clone();
        let mut locals = vec!["1", "2", "3", "4"];
        for (index, parameter) in locals.iter().enumerate() {
            state.set(parameter, arguments.get(index).filter(|value| self.keeps(value)).cloned());
        }
        declared_locals(body, &mut locals);
        self.called.insert(name);
        self.call_stack.push(name);
        let mut ends = self.run(body, vec![state], tested);
        self.call_stack.pop();
        for end in &mut ends {
            end.jump = end.jump.filter(|jump| *jump == Jump::Exit);
            locals.iter().for_each(|local| end.set(local, outer.get(*local).cloned()));
        }
        Ok(ends)
    }
}

fn declared_locals<'a>(statement: &'a Statement, names: &mut Vec<&'a str>) {
    match &statement.kind {
        Kind::Command(command) if command.declares_locals() => {
            names.extend(command.assignments.iter().map(|assignment| assignment.name.as_str()));
        }
        _ => statement.children().into_iter().for_each(|child| declared_locals(child, names)),
    }
}

fn mentions_variable(text: &str, state: &State) -> bool {
    state.scope.variables.iter().any(|(name, value)| {
        is_tracked(value)
            && (text.contains(&format!("${name}")) || text.contains(&format!("${{{name}")))
    })
}
