//! Deciding whether a symlink stays inside its tree, before the tree exists.

use std::collections::HashMap;

use super::WorkspacePath;
use super::collision::fold;

/// Linux follows at most this many symlinks in one path.
const MAX_HOPS: usize = 40;

/// Every symlink of one tree. A target can pass through other links, so all are needed to judge one.
pub struct Links<'a>(HashMap<String, &'a str>);

impl<'a> Links<'a> {
    pub fn new(links: impl IntoIterator<Item = (&'a WorkspacePath, &'a str)>) -> Self {
        Self(links.into_iter().map(|(path, target)| (fold(path.as_str()), target)).collect())
    }

    /// Why following `link` is unsafe, or `None` when it ends inside the tree.
    pub fn fault(&self, link: &'a WorkspacePath) -> Option<&'static str> {
        let mut position: Vec<&str> = Vec::new();
        let mut pending: Vec<&str> = link.as_str().rsplit('/').collect();
        let mut hops = 0;
        while let Some(name) = pending.pop() {
            match name {
                "" | "." => {}
                ".." if position.pop().is_none() => return Some("leaves the workspace"),
                ".." => {}
                _ => {
                    position.push(name);
                    let Some(target) = self.0.get(&fold(&position.join("/"))) else { continue };
                    hops += 1;
                    if target.starts_with('/') {
                        return Some("leaves the workspace");
                    } else if hops > MAX_HOPS {
                        return Some("never stops pointing at other symlinks");
                    }
                    position.pop();
                    pending.extend(target.rsplit('/'));
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_is_safe(links: &[(&str, &str)]) -> bool {
        let paths: Vec<_> = links.iter().map(|(p, _)| WorkspacePath::new(p).unwrap()).collect();
        Links::new(paths.iter().zip(links.iter().map(|link| link.1))).fault(&paths[0]).is_none()
    }

    #[test]
    fn follows_links_as_the_kernel_does() {
        assert!(first_is_safe(&[("a/b", "../c")]));
        assert!(first_is_safe(&[("a", "deep/../.."), ("deep", "x/y")]));
        assert!(!first_is_safe(&[("a", "../workspace/b")]));
        assert!(!first_is_safe(&[("a", "/etc")]));
        assert!(!first_is_safe(&[("a", "d/up/.."), ("d/up", "..")]));
        assert!(!first_is_safe(&[("a", "D/UP/.."), ("d/up", "..")]));
        assert!(!first_is_safe(&[("a", "b"), ("b", "a")]));
    }
}
