//! Recognising paths in a per-user root such as `/tmp/tool-$(id -u)`.

use crate::value::{Naming, Value};

/// A path that is a per-user root, or lies below one.
pub(super) struct PathInRoot {
    pub root: String,
    /// How many components below the root the path is. The root itself has 0.
    pub depth: usize,
}

pub(super) fn root_of(value: &Value) -> Option<PathInRoot> {
    let temp = value.temp().filter(|temp| temp.naming() == Some(Naming::PerUser))?;
    let is_file = temp.names.len() == 1 && temp.has_extension();
    if is_file {
        return None;
    }
    Some(PathInRoot { root: temp.truncated_to(1), depth: temp.names.len() - 1 })
}

pub(super) fn is_in_root(value: &Value) -> bool {
    root_of(value).is_some()
}
