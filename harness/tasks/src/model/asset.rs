//! One part of a workspace, and where it comes from.

use std::fmt;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::Deserialize;
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_base::text::printable;

/// A file, a folder or a git revision, and its place in the workspace.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "AssetKeys")]
#[schemars(with = "AssetKeys")]
pub struct Asset {
    /// Where the content comes from.
    pub origin: Origin,
    /// Where it goes. A single file sent to `.` keeps its name.
    pub workspace_path: WorkspacePath,
    /// What to do about symlinks.
    pub symlinks: Symlinks,
    exclude: Gitignore,
}

/// Where an asset's content comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// A file or folder in the project.
    Source(ProjectPath),
    /// The tree of a git revision, with no history.
    Git {
        /// A URL, or a path from the project root.
        repository: String,
        /// A commit, tag or branch.
        rev: String,
        /// The part of the tree to take; `.` for all of it.
        subdir: ProjectPath,
    },
}

/// What to do about a symlink in an asset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Symlinks {
    /// Stop with an error.
    #[default]
    Refuse,
    /// Copy it as a symlink, if it stays inside the workspace.
    Preserve,
}

impl Asset {
    pub fn file(source: ProjectPath, workspace_path: WorkspacePath) -> Self {
        let (origin, exclude) = (Origin::Source(source), Gitignore::empty());
        Self { origin, workspace_path, symlinks: Symlinks::Refuse, exclude }
    }

    /// The project as it is committed, without its manifest, its evals and these other paths.
    pub(crate) fn repository<'a>(secret: impl Iterator<Item = &'a ProjectPath>) -> Self {
        let own = ["/testbay.toml", "/testbay.json", "/testbay.lock", "evals/"].map(str::to_owned);
        let globs: Vec<_> = own
            .into_iter()
            .chain(secret.map(|path| format!("/{}", globset::escape(path.as_str()))))
            .collect();
        Self {
            origin: Origin::Git {
                repository: ".".to_owned(),
                rev: "HEAD".to_owned(),
                subdir: ProjectPath::root(),
            },
            workspace_path: WorkspacePath::root(),
            symlinks: Symlinks::Preserve,
            exclude: patterns(&globs).unwrap_or_else(|_| Gitignore::empty()),
        }
    }

    /// A skill's folder without `evals/`, which holds its answer key.
    pub fn skill(source: ProjectPath) -> Self {
        let exclude = patterns(&["/evals".to_owned()]).expect("a valid pattern");
        Self { exclude, ..Self::file(source, WorkspacePath::root()) }
    }

    /// A plugin's folder without any `evals/`, or the other folder that it names for its cases.
    pub fn plugin(source: ProjectPath, eval_dir: &str) -> Self {
        let eval_dir = format!("/{}", globset::escape(eval_dir));
        let exclude =
            patterns(&["evals/".to_owned(), eval_dir]).unwrap_or_else(|_| Gitignore::empty());
        Self { exclude, ..Self::file(source, WorkspacePath::root()) }
    }

    /// Its path in the project, unless it comes from git.
    pub(crate) fn source(&self) -> Option<&ProjectPath> {
        if let Origin::Source(path) = &self.origin { Some(path) } else { None }
    }

    /// Whether a path inside the asset is left out. The caller must check the folders above it too.
    pub(crate) fn excludes(&self, relative: &Path, is_folder: bool) -> bool {
        self.exclude.matched(relative, is_folder).is_ignore()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(path) => path.fmt(f),
            Self::Git { repository, rev, .. } => {
                write!(f, "{}@{}", printable(repository), printable(rev))
            }
        }
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "an asset, such as { source = \"a\", workspace_path = \".\" }"
)]
struct AssetKeys {
    source: Option<ProjectPath>,
    git: Option<String>,
    rev: Option<String>,
    subdir: Option<ProjectPath>,
    #[serde(default = "WorkspacePath::root")]
    workspace_path: WorkspacePath,
    #[serde(default)]
    symlinks: Symlinks,
    #[serde(default)]
    exclude: Vec<String>,
}

impl TryFrom<AssetKeys> for Asset {
    type Error = String;

    fn try_from(keys: AssetKeys) -> Result<Self, String> {
        let origin = match (keys.source, keys.git, keys.rev, keys.subdir) {
            (Some(source), None, None, None) => Origin::Source(source),
            (None, Some(repository), Some(rev), subdir) => {
                if [&repository, &rev].iter().any(|v| v.is_empty() || v.contains(char::is_control))
                {
                    return Err("`git` and `rev` must each be one line of text".to_owned());
                }
                Origin::Git { repository, rev, subdir: subdir.unwrap_or_else(ProjectPath::root) }
            }
            (None, Some(_), None, _) => {
                return Err("`git` needs a `rev`: a commit, tag or branch".into());
            }
            (Some(_), Some(_), ..) => {
                return Err(
                    "give `source` or `git`, not both; `subdir` picks a folder of a revision"
                        .into(),
                );
            }
            (Some(_), None, ..) => {
                return Err("`rev` and `subdir` go with `git`, not `source`".into());
            }
            (None, None, ..) => return Err("an asset needs a `source`, or `git` and `rev`".into()),
        };
        let exclude = patterns(&keys.exclude).map_err(|error| format!("in `exclude`: {error}"))?;
        Ok(Self { origin, workspace_path: keys.workspace_path, symlinks: keys.symlinks, exclude })
    }
}

/// Compiles patterns in `.gitignore` syntax.
pub(crate) fn patterns(globs: &[String]) -> Result<Gitignore, ignore::Error> {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for glob in globs {
        builder.add_line(None, glob)?;
    }
    builder.build()
}
