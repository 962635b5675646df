//! What one simple command does to a state.

use std::ops::Range;

use super::state::{Jump, State, States, Status};
use super::{Flow, is_tracked, root_of};
use crate::lint::facts::{Harm, Steps, UncheckedUse};
use crate::lint::shell::ast::{Assignment, Command, Modifier, Piece, Redirect, Statement, Word};
use crate::lint::shell::expand::{expand, expand_piece};
use crate::lint::shell::programs::{
    FolderArguments, Role, is_fatal, is_private_mode, is_private_umask, role,
};
use crate::lint::shell::survey::runs_mktemp;
use crate::lint::value::{Part, Value};

impl<'a> Flow<'a> {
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
        let words = command
            .words
            .iter()
            .chain(command.assignments.iter().map(|assignment| &assignment.value));
        if words.flat_map(|word| &word.pieces).any(|piece| is_required_but_empty(piece, &state)) {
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
            let called = inner.first_command().map(|command| command.program().0);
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
                states.extend(self.failing_mktemp(inner, word, &state).map(|(empty, status)| {
                    let mut failed = state.clone().with(status);
                    failed.set(name, Some(empty));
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

    /// The word's value and the status when the mktemp that it starts with fails. `None` where the
    /// substitution has a second resort of its own.
    fn failing_mktemp(
        &self,
        inner: &Statement,
        word: &Word,
        state: &State,
    ) -> Option<(Value, bool)> {
        let text = self.code.text[inner.range.clone()].trim_end_matches([')', '`', ' ']);
        let resort = text.rsplit_once("||").map(|(_, resort)| resort.trim());
        let is_swallowed = matches!(resort, Some("true" | ":"));
        if resort.is_some_and(|resort| {
            !is_swallowed && !resort.starts_with("mktemp") && !resort.starts_with("exit")
        }) {
            return None;
        }
        let mut value = Value::from(Part::FailedMktemp(inner.range.start));
        word.pieces[1..]
            .iter()
            .for_each(|piece| value.append(expand_piece(piece, &state.scope.variables)));
        Some((value, is_swallowed))
    }

    /// Follows what a word runs, for the uses in there alone.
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
        let (program, arguments) = command.program();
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
        self.note_harm(command, &values, &state);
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
            // A guard that is defined in another file is taken at its word.
            _ if ["ensure", "secure", "guard", "private"]
                .iter()
                .any(|word| program.contains(word))
                && values.iter().any(|value| root_of(value).is_some()) =>
            {
                let mut guarded = state.clone().with(true);
                values
                    .iter()
                    .filter_map(root_of)
                    .for_each(|(root, _)| guarded.proof(&root).steps = Steps::ALL);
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
        let (program, arguments) = command.program();
        let role = role(program, arguments);
        let prints = matches!(program, "echo" | "printf")
            && !statement.redirects.iter().any(|r| matches!(r, Redirect::ToStderr));
        let settings = command
            .assignments
            .iter()
            .map(|assignment| expand(&assignment.value, &state.scope.variables));
        for value in settings.collect::<Vec<_>>().into_iter().chain(values).map(Value::operand) {
            let Some((root, _)) = root_of(&value) else { continue };
            match role {
                Role::Speaks if prints && !value.to_string().contains(' ') => {
                    // A function that prints a candidate hands it to its caller, who may yet guard it.
                    if self.calling.is_empty() {
                        self.use_root(&root, &state);
                    } else {
                        state.printed = Some(value);
                    }
                }
                Role::Speaks | Role::Remote => {}
                Role::Looks if !matches!(program, "cd" | "source" | ".") => {
                    self.verdict(&root).probed = true
                }
                _ => self.use_root(&root, &state),
            }
        }
        vec![state.with(if role == Role::Speaks && matches!(program, "echo" | "printf") {
            Status::Succeeded
        } else {
            Status::Either
        })]
    }

    fn make_folders(&mut self, command: &Command, is_install: bool, state: State) -> States {
        let arguments = FolderArguments::parse(command.program().1);
        let has_private_mode = arguments.mode.is_some_and(is_private_mode);
        let is_private = has_private_mode
            || (state.scope.private_umask && arguments.mode.is_none() && !is_install);
        // Without `-p`, success means that the folder is new, and so ours.
        let is_exclusive = !is_install && !arguments.flags.contains('p');
        let (mut made, mut failed) = (state.clone().with(true), state.with(false));
        for operand in &arguments.operands {
            let path = expand(operand, &made.scope.variables);
            let Some((root, depth)) = root_of(&path) else { continue };
            if depth > 0 {
                self.use_root(&root, &made);
                let site = (command.range.start, command.range.end);
                // `-m` does not reach the folders that `-p` makes on the way.
                if !(made.scope.private_umask
                    || (is_private && (depth == 1 || is_exclusive || is_install)))
                {
                    self.subdirs.entry(site).or_insert((root, Steps::NONE)).1 |=
                        Steps::PRIVATE_CREATION;
                }
                if !(is_private && (is_exclusive || is_install)) {
                    made.loose_subdirs.insert((key(&path), site.0, site.1));
                }
                continue;
            }
            self.verdict(&root).set_up = true;
            let proof = made.proof(&root);
            if !proof.steps.has(Steps::NOT_SYMLINK | Steps::OWNED) {
                // A link may have been planted since the last test, and `-p` accepts one.
                proof.steps = proof.steps.without(Steps::NOT_SYMLINK | Steps::MODE_700);
            }
            if !is_private {
                proof.exposed = true;
                proof.steps = proof.steps.without(Steps::PRIVATE_CREATION);
                continue;
            }
            let gained = if is_install {
                Steps::PRIVATE_CREATION | Steps::MODE_700
            } else {
                Steps::PRIVATE_CREATION
            };
            self.verdict(&root).attempted |= gained;
            proof.steps |= if is_exclusive { Steps::ALL } else { gained };
            proof.once_not_symlink |= is_exclusive;
            if is_exclusive {
                // It failed because something is there, which is for the other steps to judge.
                failed.proof(&root).steps |= Steps::PRIVATE_CREATION;
            }
        }
        vec![made, failed]
    }

    fn chmod(&mut self, arguments: &[Word], mut state: State) -> States {
        let arguments = FolderArguments::parse(arguments);
        let Some((mode, operands)) = arguments.operands.split_first() else {
            return vec![state.with(Status::Either)];
        };
        let is_private =
            expand(mode, &state.scope.variables).literal().is_some_and(is_private_mode);
        let paths: Vec<Value> =
            operands.iter().map(|word| expand(word, &state.scope.variables)).collect();
        for path in paths.iter().filter(|_| is_private).map(key) {
            let is_recursive = arguments.flags.contains('R');
            state.loose_subdirs.retain(|(loose, ..)| {
                *loose != path && !(is_recursive && loose.starts_with(&path))
            });
        }
        let mut changed = state.clone().with(true);
        for (root, _) in paths.iter().filter_map(root_of).filter(|(_, depth)| *depth == 0) {
            self.verdict(&root).set_up = true;
            let proof = changed.proof(&root);
            if !is_private {
                proof.steps = proof.steps.without(Steps::MODE_700);
                continue;
            }
            let verdict = self.verdict(&root);
            verdict.attempted |= Steps::MODE_700;
            proof.steps |= Steps::MODE_700;
            if !proof.once_not_symlink {
                // It has just changed the mode of whatever a link there points to.
                verdict.unproven |= Steps::NOT_SYMLINK;
            }
        }
        vec![changed, state.with(false)]
    }

    pub fn redirects(&mut self, statement: &Statement, state: &State) {
        for redirect in &statement.redirects {
            let Redirect::Output(target) = redirect else { continue };
            let path = self.astray(target, expand(target, &state.scope.variables), state);
            if let Some((root, _)) = root_of(&path) {
                self.use_root(&root, state);
            }
            if path.parts().len() > 1 {
                self.harm(&path, Harm::Write, target.range.clone());
            }
        }
    }

    /// `value`, or what the word becomes when a mktemp written right in it fails.
    fn astray(&self, word: &Word, value: Value, state: &State) -> Value {
        match word.pieces.first() {
            Some(Piece::Substitution(inner, _)) if runs_mktemp(inner) => {
                self.failing_mktemp(inner, word, state).map_or(value, |(empty, _)| empty)
            }
            _ => value,
        }
    }

    /// An empty operand by itself is an error for most commands, and so harmless. `cd` accepts it.
    fn note_harm(&mut self, command: &Command, values: &[Value], state: &State) {
        let (program, arguments) = command.program();
        let is_recursive = || {
            arguments
                .iter()
                .any(|word| word.prefix().starts_with('-') && word.prefix().contains(['r', 'R']))
        };
        for (index, (word, value)) in arguments.iter().zip(values).enumerate() {
            let path = self.astray(word, value.clone(), state);
            let option = index.checked_sub(1).map_or("", |before| arguments[before].prefix());
            let harm = match role(program, arguments) {
                _ if matches!(program, "cd" | "pushd") || (program, option) == ("git", "-C") => {
                    Harm::Enter
                }
                _ if path.parts().len() < 2 => continue,
                _ if program == "rm"
                    && is_recursive()
                    && path.to_string().starts_with(['/', '*']) =>
                {
                    Harm::Remove
                }
                Role::MakesFolders | Role::WritesAll => Harm::Write,
                Role::Copies if index + 1 == arguments.len() => Harm::Write,
                Role::Unknown if matches!(option, "-o" | "-O" | "--output" | "--out" | "-out") => {
                    Harm::Write
                }
                _ => continue,
            };
            self.harm(&path, harm, word.range.clone());
        }
    }

    fn harm(&mut self, path: &Value, harm: Harm, range: Range<usize>) {
        if let Some(Part::FailedMktemp(call)) = path.parts().first() {
            self.unchecked
                .entry(*call)
                .or_insert_with(|| UncheckedUse { span: self.code.span(range), harm });
        }
    }
}

/// One spelling for each path, so that a `chmod` can be matched with its `mkdir`.
fn key(path: &Value) -> String {
    path.temp().map_or_else(|| path.to_string(), |temp| temp.up_to(usize::MAX))
}

fn is_required_but_empty(piece: &Piece, state: &State) -> bool {
    let Piece::Variable { name, modifier: Modifier::Required } = piece else { return false };
    state
        .scope
        .variables
        .get(name)
        .is_some_and(|value| matches!(value.parts(), [] | [Part::FailedMktemp(_)]))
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
        (word.starts_with(['-', '+']) && (word.contains('e') || is_named))
            .then(|| word.starts_with('-'))
    })
}
