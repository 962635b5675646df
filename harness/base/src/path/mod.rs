//! Path types that are validated on construction, and checks for collisions between paths.

pub mod collision;
pub mod links;
pub mod resolve;

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::printable;

const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 256;

/// Why a path was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the path `{}` {reason}", printable(path))]
pub struct PathError {
    path: String,
    reason: &'static str,
}

/// A normalised relative POSIX path inside a workspace. `.` is the workspace itself.
///
/// ```
/// use testbay_base::path::WorkspacePath;
///
/// assert_eq!(WorkspacePath::new("./src//lib/")?.as_str(), "src/lib");
/// assert!(WorkspacePath::new("a/../b").is_err());
/// # Ok::<(), testbay_base::path::PathError>(())
/// ```
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String")]
pub struct WorkspacePath(String);

impl WorkspacePath {
    /// Normalises `path`, or says why no workspace can hold it.
    pub fn new(path: &str) -> Result<Self, PathError> {
        Self::try_from(path.to_owned())
    }

    pub fn root() -> Self {
        Self(".".to_owned())
    }

    pub fn is_root(&self) -> bool {
        self.0 == "."
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path of `relative` beneath this one.
    pub fn join(&self, relative: &Path) -> Result<Self, PathError> {
        let text = relative.to_str().ok_or_else(|| PathError {
            path: relative.to_string_lossy().into_owned(),
            reason: "is not valid UTF-8",
        })?;
        Self::try_from(if self.is_root() { text.to_owned() } else { [&self.0, text].join("/") })
    }

    /// The folders above this path, innermost first, without the workspace itself.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.0.rmatch_indices('/').map(|(slash, _)| &self.0[..slash])
    }
}

impl TryFrom<String> for WorkspacePath {
    type Error = PathError;

    fn try_from(path: String) -> Result<Self, PathError> {
        if memchr::memchr(b':', path.as_bytes()).is_some() {
            return Err(PathError { path, reason: "has a colon, which is not portable" });
        }
        normalise(path).map(Self)
    }
}

impl std::borrow::Borrow<str> for WorkspacePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0))
    }
}

/// A normalised relative path that stays inside the project root. `.` is the root itself.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct ProjectPath(String);

impl ProjectPath {
    /// Normalises `path`, or says why it could leave the project.
    pub fn new(path: &str) -> Result<Self, PathError> {
        Self::try_from(path.to_owned())
    }

    pub fn root() -> Self {
        Self(".".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path to join to the project root; empty for the root itself.
    pub fn as_path(&self) -> &Path {
        Path::new(if self.0 == "." { "" } else { &self.0 })
    }
}

impl TryFrom<String> for ProjectPath {
    type Error = PathError;

    fn try_from(path: String) -> Result<Self, PathError> {
        normalise(path).map(Self)
    }
}

impl fmt::Display for ProjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0))
    }
}

/// Drops each `..` with the name before it, without looking at the disk.
pub fn collapse(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut collapsed, component| {
        if component == Component::ParentDir {
            collapsed.pop();
        } else {
            collapsed.push(component);
        }
        collapsed
    })
}

/// Whether a name is git's own folder, in any spelling that a macOS volume would take for it.
pub fn is_git_name(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git")
}

fn normalise(path: String) -> Result<String, PathError> {
    match check(path.as_bytes()) {
        Err(reason) => Err(PathError { path, reason }),
        Ok(true) => Ok(path),
        Ok(false) => {
            let names: Vec<&str> = path.split('/').filter(|n| !matches!(*n, "" | ".")).collect();
            Ok(if names.is_empty() { ".".to_owned() } else { names.join("/") })
        }
    }
}

/// Whether the path is already normal, or why it is refused.
fn check(path: &[u8]) -> Result<bool, &'static str> {
    match path.first() {
        None => return Err("is empty; write `.` for the top folder"),
        Some(b'/') => return Err("is absolute; write it relative to the top folder"),
        Some(_) => {}
    }
    match memchr::memchr2(b'\\', 0, path).map(|index| path[index]) {
        Some(0) => return Err("has a NUL character"),
        Some(_) => return Err("has a backslash; separate folders with `/`"),
        None => {}
    }
    let (mut normal, mut depth) = (true, 0);
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => normal = false,
            b".." => return Err("has a `..` component; it must stay inside the top folder"),
            _ if is_git_name(name) => return Err("has a `.git` component, which belongs to git"),
            _ if name.len() > MAX_NAME_BYTES => return Err("has a name longer than 255 bytes"),
            _ => depth += 1,
        }
    }
    if depth > MAX_DEPTH { Err("is more than 256 folders deep") } else { Ok(normal) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testkit::seeded;

    #[test]
    fn accepts_and_refuses_the_documented_forms() {
        for (given, normal) in
            [("..foo", "..foo"), ("./a", "a"), ("a/", "a"), ("./", "."), (".gitx", ".gitx")]
        {
            assert_eq!(WorkspacePath::new(given).unwrap().as_str(), normal);
        }
        for given in ["", "/a", "..", "a/../b", "a\\b", "c:a", "a\0", ".git", "a/.GIT/b"] {
            assert!(WorkspacePath::new(given).is_err(), "{given:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn normalising_is_idempotent_and_never_escapes(text in r"(\.|\.\.|/|/|a|é|\.git|\\|:| ){0,8}") {
            if let Ok(path) = WorkspacePath::new(&text) {
                prop_assert_eq!(&WorkspacePath::new(path.as_str()).unwrap(), &path);
                let mut components = Path::new(path.as_str()).components();
                prop_assert!(path.is_root() || components.all(|c| matches!(c, Component::Normal(_))));
                prop_assert_eq!(Path::new("/w").join(path.as_str()), Path::new("/w").join(&text));
            }
        }
    }
}
