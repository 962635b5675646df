//! What one simple command does to a state.

use super::interpreter::Interpreter;
use super::state::{Jump, State, States, Status, is_tracked};
use crate::facts::{Consequence, GuardSteps};
use crate::shell::ast::{
    Assignment, Command, Invocation, Modifier, Piece, Redirect, Statement, Word,
};
use crate::shell::expand::expand;
use crate::shell::programs::{
    FolderArguments, Role, is_fatal, is_private_umask, role, runs_mktemp,
};
use crate::shell::roots::{PathInRoot, root_of};
use crate::value::{Part, Value};

impl<'a> Interpreter<'a> {
    /// Whether to remember a variable with this value.
    pub fn keeps(&self, value: &Value) -> bool {
        is_tracked(value)
            || (self.tracks_constants && value.literal().is_some_and(|text| text.len() < 64))
    }

    pub fn command(
        &mut self,
        statement: &'a Statement,
        command: &'a Command,
        state: State,
        tested: bool,
    ) -> States {
        if command
            .words_and_values()
            .flat_map(|word| &word.pieces)
            .any(|piece| is_required_but_empty(piece, &state))
        {
            return vec![State { jump: Some(Jump::Exit), ..state.with(false) }];
        }
        self.redirects(statement, &state);
        if !command.words.is_empty() {
            return self.invoke(statement, command, state, tested);
        }
        let assigned =
            command.assignments.iter().fold(vec![state.with(true)], |states, assignment| {
                states.into_iter().flat_map(|state| self.assign(assignment, state)).collect()
            });
        let hides_failure = command.declaration.is_some();
        assigned
            .into_iter()
            .map(|state| if hides_failure { state.with(true) } else { state })
            .collect()
    }

    fn assign(&mut self, assignment: &'a Assignment, mut state: State) -> States {
        let Assignment { name, value: word, .. } = assignment;
        let mut states = Vec::new();
        if let [Piece::Substitution(inner, _), rest @ ..] = &word.pieces[..] {
            let called = inner.first_command().map(|command| command.program());
            if called.is_some_and(|called| self.functions.contains_key(called)) && rest.is_empty() {
                let mut ends = self.subshell(inner, state, true);
                for end in &mut ends {
                    let printed = end.printed.take();
                    end.set(name, printed);
                }
                return ends;
            }
            // One failure at a time is enough to find each, and keeps the states few.
            if runs_mktemp(inner) && !state.has_failed_mktemp() {
                states.extend(self.failing_mktemp(inner, word, &state).map(|failure| {
                    let mut failed = state.clone().with(failure.reports_success);
                    failed.set(name, Some(failure.value));
                    failed
                }));
            }
        }
        self.substitutions(word, &state);
        let value = expand(word, &state.scope.variables);
        state.set(name, Some(value).filter(|value| self.keeps(value)));
        let is_certain = word.substitutions().iter().all(|inner| runs_mktemp(inner));
        states.push(if is_certain { state } else { state.with(Status::Either) });
        states
    }

    /// Runs the word's command substitutions to record the uses in them. Their states are
    /// discarded.
    fn substitutions(&mut self, word: &'a Word, state: &State) {
        if state.scope.variables.values().any(is_tracked) {
            for inner in word.substitutions() {
                self.subshell(inner, state.clone(), true);
            }
        }
    }

    fn invoke(
        &mut self,
        statement: &'a Statement,
        command: &'a Command,
        mut state: State,
        tested: bool,
    ) -> States {
        let Invocation { program, arguments } = command.invocation();
        let status_before = state.status;
        let values: Vec<Value> = arguments
            .iter()
            .map(|word| match (&word.pieces[..], status_before) {
                ([Piece::Variable { name, .. }], Status::Succeeded) if name == "?" => {
                    Value::text("0")
                }
                ([Piece::Variable { name, .. }], Status::Failed) if name == "?" => Value::text("1"),
                _ => expand(word, &state.scope.variables),
            })
            .collect();
        arguments.iter().for_each(|word| self.substitutions(word, &state));
        state = match self.call(program, &values, state, tested) {
            Ok(ends) => return ends,
            Err(state) => state,
        };
        self.check_arguments(command, &values, &state);
        let first = values.first().and_then(Value::literal);
        let jump = |jump, state: State, status: Status| {
            vec![State { jump: Some(jump), ..state.with(status) }]
        };
        let given_status = match first {
            _ if values.is_empty() => status_before,
            Some(code) => (code == "0").into(),
            None => Status::Failed,
        };
        match program {
            "exit" => jump(Jump::Exit, state, given_status),
            "return" => jump(Jump::Return, state, given_status),
            "break" => jump(Jump::Break, state, Status::Succeeded),
            "continue" => jump(Jump::Continue, state, Status::Succeeded),
            _ if is_fatal(program) => jump(Jump::Exit, state, Status::Failed),
            "true" | ":" => vec![state.with(true)],
            "false" => vec![state.with(false)],
            "test" => {
                // Unquoted and empty, an operand vanishes, and `[ -d ]` is true.
                let splits = !self.code.text[command.range.clone()].starts_with("[[");
                let vanishes = |(word, value): &(&Word, &Value)| {
                    splits
                        && matches!(value.parts(), [Part::FailedMktemp(_)])
                        && self.code.text[word.range.clone()].starts_with('$')
                };
                let operands: Vec<Value> = arguments
                    .iter()
                    .zip(&values)
                    .filter(|pair| !vanishes(pair))
                    .map(|pair| pair.1.clone())
                    .collect();
                self.test(&operands, state)
            }
            // A function from another file with a name like `ensure_private_dir` is assumed to be a
            // sound guard.
            _ if ["ensure", "secure", "guard", "private"]
                .iter()
                .any(|word| program.contains(word))
                && values.iter().any(|value| root_of(value).is_some()) =>
            {
                let mut guarded = state.clone().with(true);
                values
                    .iter()
                    .filter_map(root_of)
                    .for_each(|path| guarded.checks(&path.root).steps = GuardSteps::ALL);
                vec![guarded, state.with(false)]
            }
            "umask" => {
                state.scope.private_umask =
                    values.first().map_or(state.scope.private_umask, |mask| {
                        mask.literal().is_some_and(is_private_umask)
                    });
                vec![state.with(true)]
            }
            "set" => {
                state.scope.errexit = errexit_after(&values).unwrap_or(state.scope.errexit);
                vec![state.with(true)]
            }
            "mkdir" | "install"
                if program == "mkdir" || FolderArguments::parse(arguments).flags.contains('d') =>
            {
                self.make_folders(command, program == "install", state)
            }
            "chmod" => self.chmod(arguments, state),
            _ => self.other(statement, command, values, state),
        }
    }

    fn other(
        &mut self,
        statement: &Statement,
        command: &Command,
        values: Vec<Value>,
        mut state: State,
    ) -> States {
        let Invocation { program, arguments } = command.invocation();
        let role = role(program, arguments);
        let prints = matches!(program, "echo" | "printf")
            && !statement.redirects.iter().any(|r| matches!(r, Redirect::ToStderr));
        let settings = command.values().map(|word| expand(word, &state.scope.variables));
        for value in settings.collect::<Vec<_>>().into_iter().chain(values).map(Value::operand) {
            let Some(PathInRoot { root, .. }) = root_of(&value) else { continue };
            match role {
                Role::Prints if prints && !value.to_string().contains(' ') => {
                    // A function that prints a candidate hands it to its caller, who may yet guard it.
                    if self.call_stack.is_empty() {
                        self.use_root(&root, &state);
                    } else {
                        state.printed = Some(value);
                    }
                }
                Role::Prints | Role::Remote => {}
                Role::Inspects if !matches!(program, "cd" | "source" | ".") => {
                    self.summary(&root).probed = true
                }
                _ => self.use_root(&root, &state),
            }
        }
        vec![state.with(if role == Role::Prints && matches!(program, "echo" | "printf") {
            Status::Succeeded
        } else {
            Status::Either
        })]
    }

    pub fn redirects(&mut self, statement: &Statement, state: &State) {
        for redirect in &statement.redirects {
            let Redirect::Output(target) = redirect else { continue };
            let path =
                self.value_if_mktemp_fails(target, expand(target, &state.scope.variables), state);
            if let Some(PathInRoot { root, .. }) = root_of(&path) {
                self.use_root(&root, state);
            }
            if path.parts().len() > 1 {
                self.record_unchecked_use(&path, Consequence::Write, target.range.clone());
            }
        }
    }
}

fn is_required_but_empty(piece: &Piece, state: &State) -> bool {
    let Piece::Variable { name, modifier: Modifier::Required } = piece else { return false };
    state.scope.variables.get(name).is_some_and(Value::is_empty)
}

/// Whether `set` with these arguments turns `-e` on or off.
fn errexit_after(arguments: &[Value]) -> Option<bool> {
    let words: Vec<&str> = arguments
        .iter()
        .map(|value| value.literal().unwrap_or_default())
        .take_while(|w| *w != "--")
        .collect();
    words.iter().enumerate().rev().find_map(|(index, word)| {
        let is_named = word.ends_with('o') && words.get(index + 1) == Some(&"errexit");
        let sets_errexit = word.starts_with(['-', '+']) && (word.contains('e') || is_named);
        if sets_errexit { Some(word.starts_with('-')) } else { None }
    })
}
