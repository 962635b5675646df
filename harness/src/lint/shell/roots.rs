//! Recognising paths in a per-user root such as `/tmp/tool-$(id -u)`.

use crate::lint::value::{Naming, Value};

/// The per-user root that a value is or lies in, and how many components below it the value is.
pub(super) fn root_of(value: &Value) -> Option<(String, usize)> {
    let temp = value.temp().filter(|temp| temp.naming() == Some(Naming::PerUser))?;
    (temp.names.len() > 1 || !temp.has_extension())
        .then(|| (temp.truncated_to(1), temp.names.len() - 1))
}

pub(super) fn is_in_root(value: &Value) -> bool {
    root_of(value).is_some()
}
