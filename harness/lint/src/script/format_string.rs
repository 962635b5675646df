//! Evaluating `%` and `{}` format strings.

use crate::value::{Part, Value};

/// Puts `items` into the slots of a `%` or `{}` format string.
pub(super) fn fill(format: &Value, opener: char, items: Vec<Value>) -> Value {
    let Some(text) = format.literal() else { return format.clone() };
    let mut items = items.into_iter();
    let mut pieces = text.split(opener);
    let mut value = Value::text(pieces.next().unwrap_or_default());
    for piece in pieces {
        let closes = |c: char| if opener == '%' { c.is_ascii_alphabetic() } else { c == '}' };
        value.append(items.next().unwrap_or_else(|| Part::Other("{…}".to_owned()).into()));
        value.push(Part::Text(piece.split_once(closes).map_or("", |(_, rest)| rest).to_owned()));
    }
    value
}
