//! What a word expands to, as far as that can be known.

use super::ast::{Invocation, Modifier, Piece, Statement, Word};
use crate::value::{Naming, Part, Value, Variables};

const TEMP_VARIABLES: [&str; 3] = ["TMPDIR", "TMP", "TEMP"];

pub(super) fn expand(word: &Word, variables: &Variables) -> Value {
    let mut value = Value::default();
    for piece in &word.pieces {
        value.append(expand_piece(piece, variables));
    }
    value
}

pub(super) fn expand_piece(piece: &Piece, variables: &Variables) -> Value {
    match piece {
        Piece::Text(text) => Value::text(text),
        Piece::Placeholder(text) => Value::named(text, text),
        Piece::Opaque(text) => Part::Other(text.clone()).into(),
        Piece::Variable { name, modifier } => variable(name, modifier, variables),
        Piece::Substitution(statement, text) => {
            output(statement, text, variables).unwrap_or_else(|| Part::Other(text.clone()).into())
        }
    }
}

fn variable(name: &str, modifier: &Modifier, variables: &Variables) -> Value {
    let default = match modifier {
        Modifier::Default { word, .. } => Some(expand(word, variables)),
        _ => None,
    };
    match (variables.get(name), default) {
        (Some(known), Some(default)) if known.is_empty() => default,
        (Some(known), _) => known.clone(),
        (None, _) if name == "TMPDIR" => Part::Tmpdir.into(),
        // `${HOME:-/tmp}` is not treated as a temp path, because HOME is almost always set.
        (None, Some(default)) if name != "HOME" => match default.temp() {
            Some(temp) if temp.names.is_empty() => Part::Tmpdir.into(),
            Some(_) => default,
            None if matches!(default.parts(), [Part::Unique | Part::User]) => default,
            None if TEMP_VARIABLES.contains(&name) => Part::Tmpdir.into(),
            None => Value::named(name, &format!("${name}")),
        },
        (None, _) => Value::named(name, &format!("${name}")),
    }
}

/// What a command substitution prints.
fn output(statement: &Statement, text: &str, variables: &Variables) -> Option<Value> {
    let Invocation { program, arguments } = statement.first_command()?.invocation();
    let has = |wanted: &[&str]| {
        arguments.iter().any(|word| wanted.iter().any(|w| word.prefix().contains(w)))
    };
    let last = || arguments.last().map(|word| expand(word, variables));
    match program {
        "mktemp" | "uuidgen" => Some(Part::Unique.into()),
        "openssl" if has(&["rand"]) => Some(Part::Unique.into()),
        "id" | "whoami" | "logname" => Some(Part::User.into()),
        "dirname" => last()?.parent(),
        "realpath" | "readlink" => last().filter(|path| path.temp().is_some()),
        "stat" | "ls" if program == "ls" || has(&["%u", "%U", "%Su"]) => {
            let temp = last()?.temp().filter(|temp| temp.naming() == Some(Naming::PerUser))?;
            Some(Part::OwnerOf(temp.truncated_to(usize::MAX)).into())
        }
        _ if has(&["random", "uuid", "token_hex"]) || text.contains("/dev/urandom") => {
            Some(Part::Unique.into())
        }
        _ => None,
    }
}
