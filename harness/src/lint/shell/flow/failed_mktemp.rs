//! Where a command lands when the mktemp before it has failed.

use std::ops::Range;

use super::interpreter::Interpreter;
use super::state::State;
use crate::lint::facts::{Consequence, UncheckedUse};
use crate::lint::shell::ast::{Command, Invocation, Piece, Statement, Word};
use crate::lint::shell::expand::expand_piece;
use crate::lint::shell::programs::{Role, role, runs_mktemp};
use crate::lint::value::{Part, Value};

/// What a word that starts with `$(mktemp ...)` gives when mktemp fails.
pub(super) struct MktempFailure {
    pub value: Value,
    /// The substitution hides the failure, as with `|| true`.
    pub reports_success: bool,
}

impl Interpreter<'_> {
    /// The word's value and the status when the mktemp that it starts with fails. `None` where the
    /// substitution has a second resort of its own.
    pub fn failing_mktemp(
        &self,
        inner: &Statement,
        word: &Word,
        state: &State,
    ) -> Option<MktempFailure> {
        let text = self.code.text[inner.range.clone()].trim_end_matches([')', '`', ' ']);
        let fallback = text.rsplit_once("||").map(|(_, fallback)| fallback.trim());
        let ignores_failure = matches!(fallback, Some("true" | ":"));
        if fallback.is_some_and(|fallback| {
            !ignores_failure && !fallback.starts_with("mktemp") && !fallback.starts_with("exit")
        }) {
            return None;
        }
        let mut value = Value::from(Part::FailedMktemp(inner.range.start));
        word.pieces[1..]
            .iter()
            .for_each(|piece| value.append(expand_piece(piece, &state.scope.variables)));
        Some(MktempFailure { value, reports_success: ignores_failure })
    }

    /// `value`, or what the word becomes when a mktemp written right in it fails.
    pub fn value_if_mktemp_fails(&self, word: &Word, value: Value, state: &State) -> Value {
        match word.pieces.first() {
            Some(Piece::Substitution(inner, _)) if runs_mktemp(inner) => {
                self.failing_mktemp(inner, word, state).map_or(value, |failure| failure.value)
            }
            _ => value,
        }
    }

    /// An empty operand by itself is an error for most commands, and so harmless. `cd` accepts it.
    pub fn check_arguments(&mut self, command: &Command, values: &[Value], state: &State) {
        let Invocation { program, arguments } = command.invocation();
        let is_recursive = || {
            arguments
                .iter()
                .any(|word| word.prefix().starts_with('-') && word.prefix().contains(['r', 'R']))
        };
        for (index, (word, value)) in arguments.iter().zip(values).enumerate() {
            let path = self.value_if_mktemp_fails(word, value.clone(), state);
            let option = index.checked_sub(1).map_or("", |before| arguments[before].prefix());
            let consequence = match role(program, arguments) {
                _ if matches!(program, "cd" | "pushd") || (program, option) == ("git", "-C") => {
                    Consequence::Enter
                }
                _ if path.parts().len() < 2 => continue,
                _ if program == "rm"
                    && is_recursive()
                    && path.to_string().starts_with(['/', '*']) =>
                {
                    Consequence::Remove
                }
                Role::MakesFolders | Role::WritesAll => Consequence::Write,
                Role::Copies if index + 1 == arguments.len() => Consequence::Write,
                Role::Unknown if matches!(option, "-o" | "-O" | "--output" | "--out" | "-out") => {
                    Consequence::Write
                }
                _ => continue,
            };
            self.record_unchecked_use(&path, consequence, word.range.clone());
        }
    }

    pub fn record_unchecked_use(
        &mut self,
        path: &Value,
        consequence: Consequence,
        range: Range<usize>,
    ) {
        if let Some(Part::FailedMktemp(call)) = path.parts().first() {
            self.unchecked
                .entry(*call)
                .or_insert_with(|| UncheckedUse { span: self.code.span(range), consequence });
        }
    }
}
