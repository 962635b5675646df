//! What passing or failing a `test` establishes.

use super::interpreter::Interpreter;
use super::state::{ByStatus, State, States, Status, merge, negate, split};
use crate::facts::GuardSteps;
use crate::shell::roots::{PathInRoot, root_of};
use crate::value::{Part, Value};

/// Each operator may double the states.
const MAX_OPERANDS: usize = 40;

impl Interpreter<'_> {
    pub fn test(&mut self, words: &[Value], state: State) -> States {
        if words.len() > MAX_OPERANDS {
            return vec![state.with(Status::Either)];
        }
        for (operators, is_and) in [(["||", "-o"], false), (["&&", "-a"], true)] {
            if let Some(at) = find_outside_brackets(words, operators) {
                let ByStatus { succeeded, failed, .. } = split(self.test(&words[..at], state));
                let (taking, mut states) =
                    if is_and { (succeeded, failed) } else { (failed, succeeded) };
                states.extend(
                    taking.into_iter().flat_map(|state| self.test(&words[at + 1..], state)),
                );
                return merge(states);
            }
        }
        match words {
            [not, rest @ ..] if not.literal() == Some("!") => negate(self.test(rest, state)),
            [open, inner @ .., _] if bracket(open) == 1 => self.test(inner, state),
            [operand] => self.unary("-n", operand, state),
            [operator, operand] => {
                self.unary(operator.literal().unwrap_or_default(), operand, state)
            }
            [left, operator, right] => match operator.literal() {
                Some("=" | "==" | "-eq") => self.equality(left, right, true, state),
                Some("!=" | "-ne") => self.equality(left, right, false, state),
                _ => vec![state.with(Status::Either)],
            },
            _ => vec![state.with(Status::Either)],
        }
    }

    fn unary(&mut self, operator: &str, operand: &Value, state: State) -> States {
        let is_empty = operand.is_empty();
        let is_known = is_empty || !operand.prefix().is_empty() || operand.temp().is_some();
        if matches!(operator, "-n" | "-z") && is_known {
            return vec![state.with(is_empty == (operator == "-z"))];
        } else if matches!(operand.parts().first(), Some(Part::FailedMktemp(_))) {
            return vec![state.with(!is_empty && operator == "-n")];
        }
        let Some(PathInRoot { root, depth }) = root_of(operand) else {
            return vec![state.with(Status::Either)];
        };
        self.summary(&root).probed = true;
        let (mut passed, mut failed) = (state.clone().with(true), state.with(false));
        match operator {
            _ if depth > 0 => {}
            // A trailing slash follows the link, so the test never sees one.
            "-L" | "-h" if operand.temp().is_some_and(|temp| temp.ends_with_slash) => {
                return vec![failed];
            }
            "-L" | "-h" => {
                self.summary(&root).attempted |= GuardSteps::NOT_SYMLINK;
                if passed.checks(&root).steps.has(GuardSteps::NOT_SYMLINK | GuardSteps::OWNED) {
                    return vec![failed];
                }
                passed.checks(&root).steps =
                    passed.checks(&root).steps.without(GuardSteps::NOT_SYMLINK);
                failed.checks(&root).steps |= GuardSteps::NOT_SYMLINK;
                failed.checks(&root).once_not_symlink = true;
            }
            "-O" => {
                self.summary(&root).attempted |= GuardSteps::OWNED;
                passed.checks(&root).steps |= GuardSteps::OWNED;
            }
            // A folder that is there already needs no creating.
            "-d" | "-e" if !passed.checks(&root).exposed => {
                passed.checks(&root).steps |= GuardSteps::PRIVATE_CREATION
            }
            _ => {}
        }
        vec![passed, failed]
    }

    fn equality(&mut self, left: &Value, right: &Value, wants_equal: bool, state: State) -> States {
        let known = |value: &Value| match value.parts() {
            [Part::FailedMktemp(_)] => Some(String::new()),
            _ => value.literal().filter(|text| !text.contains(['*', '?', '['])).map(str::to_owned),
        };
        match (left.parts(), right.parts()) {
            ([Part::OwnerOf(root)], [Part::User]) | ([Part::User], [Part::OwnerOf(root)]) => {
                self.summary(root).attempted |= GuardSteps::OWNED;
                let mut owned = state.clone().with(wants_equal);
                owned.checks(root).steps |= GuardSteps::OWNED;
                vec![owned, state.with(!wants_equal)]
            }
            (a, b) if a == b && root_of(left).is_some() => vec![state.with(wants_equal)],
            _ => match known(left).zip(known(right)) {
                Some((a, b)) => vec![state.with((a == b) == wants_equal)],
                None => vec![state.with(Status::Either)],
            },
        }
    }
}

fn bracket(word: &Value) -> i32 {
    match word.literal() {
        Some("(" | "\\(") => 1,
        Some(")" | "\\)") => -1,
        _ => 0,
    }
}

fn find_outside_brackets(words: &[Value], operators: [&str; 2]) -> Option<usize> {
    let mut depth = 0;
    words.iter().enumerate().position(|(index, word)| {
        depth += bracket(word);
        index > 0 && depth == 0 && word.literal().is_some_and(|text| operators.contains(&text))
    })
}
