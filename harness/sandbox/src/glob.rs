//! The one glob matcher. Back ends never see a pattern, only the paths that it matched.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use testbay_base::path::resolve::resolve;
use testbay_base::text::printable;

use super::SandboxError;
use super::paths::entries;

/// A real folder, and a pattern for what lies beneath it.
#[derive(Debug, Clone)]
pub(super) struct Glob {
    base: PathBuf,
    matcher: GlobMatcher,
    /// How deep a match can be; `None` with `**`.
    depth: Option<usize>,
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

impl Glob {
    /// `None` for a plain path. Wildcards count only in `pattern`, and never in `start`.
    pub fn new(start: &Path, pattern: &str) -> Result<Option<Self>, SandboxError> {
        let mut base = if pattern.starts_with('/') { PathBuf::from("/") } else { start.to_owned() };
        let mut names = pattern.split('/').filter(|name| !matches!(*name, "" | ".")).peekable();
        // A component of `start` such as `p[1]` is literal, even though it looks like a pattern.
        while let Some(name) =
            names.next_if(|name| !has_wildcard(name) || (start.starts_with(base.join(name))))
        {
            base.push(name);
        }
        let names: Vec<&str> = names.collect();
        if names.is_empty() {
            return Ok(None);
        }
        let invalid = |why: &str| {
            SandboxError::Policy(format!("cannot use the pattern `{}`: {why}", printable(pattern)))
        };
        if names.contains(&"..") {
            return Err(invalid("`..` cannot follow a wildcard"));
        }
        let rest = names.join("/");
        let glob = GlobBuilder::new(&rest)
            .literal_separator(true)
            .case_insensitive(cfg!(target_os = "macos"))
            .build();
        let matcher = glob
            .map_err(|error| invalid(&format!("{}; write a literal `[` as `[[]`", error.kind())))?
            .compile_matcher();
        let base = resolve(&base).map_err(invalid)?.path;
        Ok(Some(Self { base, matcher, depth: (!rest.contains("**")).then_some(names.len()) }))
    }

    /// The ancestor of `path` that matches, if one does.
    pub fn covering<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors()
            .take_while(|ancestor| *ancestor != self.base)
            .find(|ancestor| self.matches(ancestor))
    }

    fn matches(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|relative| self.matcher.is_match(relative))
    }

    /// What matches now. A matching folder is not entered, and `**` follows no symlink.
    pub fn expand(&self) -> Vec<PathBuf> {
        let (mut found, mut pending) = (Vec::new(), vec![(self.base.clone(), 1)]);
        while let Some((folder, depth)) = pending.pop() {
            for entry in entries(&folder) {
                let path = entry.path();
                let may_enter = match self.depth {
                    Some(max_depth) => depth < max_depth && path.is_dir(),
                    None => {
                        entry.file_type().is_ok_and(|file_type| file_type.is_dir())
                            && path != Path::new("/proc")
                    }
                };
                if self.matches(&path) {
                    found.push(path);
                } else if may_enter {
                    pending.push((path, depth + 1));
                }
            }
        }
        found
    }
}
