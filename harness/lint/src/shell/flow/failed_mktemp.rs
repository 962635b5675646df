//! Finding the commands that act on the wrong path after a mktemp has failed.

use std::ops::Range;

use super::interpreter::Interpreter;
use super::state::State;
use crate::facts::{Consequence, UncheckedUse};
use crate::shell::ast::{Command, Invocation, Piece, Statement, Word};
use crate::shell::expand::expand_piece;
use crate::shell::programs::{Role, role, runs_mktemp};
use crate::value::{Part, Value};

/// What a word that starts with `$(mktemp ...)` gives when mktemp fails.
pub(super) struct MktempFailure {
    pub value: Value,
    /// The substitution hides the failure, as with `|| true`.
    pub reports_success: bool,
}

impl Interpreter<'_> {
    /// Evaluates `word` as if its leading mktemp failed. `None` if the substitution has its own
    /// fallback after `||`.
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

    /// The word's value if it starts with a `$(mktemp ...)` that fails. Otherwise `value`.
    pub fn value_if_mktemp_fails(&self, word: &Word, value: Value, state: &State) -> Value {
        match word.pieces.first() {
            Some(Piece::Substitution(inner, _)) if runs_mktemp(inner) => {
                self.failing_mktemp(inner, word, state).map_or(value, |failure| failure.value)
            }
            _ => value,
        }
    }

    /// Records the arguments that name a wrong path after a failed mktemp. A wholly empty operand
    /// is harmless, because most commands reject it, but `cd` accepts one.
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
