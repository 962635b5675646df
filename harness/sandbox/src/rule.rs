//! One line of a resolved policy.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::paths::shown;

/// What a command may do at a path and beneath it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Writable,
    ReadOnly,
    Denied,
    /// Like `Denied`, but the path appears not to exist.
    Hidden,
}

impl Access {
    pub(super) fn can_read(self) -> bool {
        matches!(self, Self::Writable | Self::ReadOnly)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Writable => "writable",
            Self::ReadOnly => "read-only",
            Self::Denied => "denied",
            Self::Hidden => "hidden",
        })
    }
}

macro_rules! origins {
    ($($variant:ident: $access:ident, $reason:literal;)*) => {
        /// Why a rule exists. Of two rules for one path, the one that is later in this list wins, but
        /// `SshSettings` loses to all.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Origin { $(#[doc = $reason] $variant,)* }

        impl Origin {
            pub(super) fn access(self) -> Access {
                match self { $(Self::$variant => Access::$access,)* }
            }

            pub fn reason(self) -> &'static str {
                match self { $(Self::$variant => $reason,)* }
            }
        }
    };
}

origins! {
    Everything: ReadOnly, "the default for all other paths";
    Unlisted: Hidden, "not on the attempt's allow-list";
    Devices: Hidden, "the machine's devices";
    Invisible: Hidden, "hidden from attempts";
    System: ReadOnly, "the operating system";
    Toolchain: ReadOnly, "a toolchain";
    DeclaredRead: ReadOnly, "a declared `read` path";
    Withheld: Hidden, "it would give the answer away";
    Provided: ReadOnly, "provided by the task";
    Device: Writable, "a standard device";
    Temp: Writable, "a temp folder";
    Cache: Writable, "the user's caches";
    DownloadStore: Writable, "Cargo's or Go's downloads";
    SharedCheckout: ReadOnly, "the main checkout, under the remote profile";
    MainCheckout: Writable, "the repository's main checkout";
    Commit: Writable, "needed to commit in this worktree";
    Session: Writable, "the attempt's session folder";
    Workspace: Writable, "the workspace";
    OtherBranch: ReadOnly, "another branch";
    ToolBinaries: ReadOnly, "Cargo's or Go's installed programs";
    OwnFiles: ReadOnly, "testbay's own configuration and store";
    OutputRoot: ReadOnly, "a .testbay folder";
    GitControl: ReadOnly, "it can make git run code";
    Credential: Denied, "credentials";
    LastingGrant: Writable, "a grant in sandbox.json";
    Protected: ReadOnly, "protected by --protect or configuration";
    Grant: Writable, "granted by --write";
    Socket: Denied, "sockets of the user's own services";
    DenyRead: Denied, "denied by --deny-read or configuration";
    SshSettings: ReadOnly, "ssh's settings and public keys";
}

impl Origin {
    pub(super) fn is_grant(self) -> bool {
        matches!(self, Self::LastingGrant | Self::Grant)
    }

    /// Of two rules for one path, the one with the greater precedence wins.
    pub(super) fn precedence(self) -> impl Ord {
        (self != Self::SshSettings, self)
    }

    /// Whether this rule only takes access away.
    pub(super) fn restricts(self) -> bool {
        self == Self::SharedCheckout
            || (self >= Self::OtherBranch && !self.is_grant() && self != Self::SshSettings)
    }

    /// Whether a rule from `inner` has any effect beneath one from `self`.
    pub(super) fn allows_nested(self, inner: Self) -> bool {
        match self {
            Self::Socket | Self::DenyRead => false,
            _ if inner == Self::SshSettings => self == Self::Credential,
            Self::Withheld => {
                matches!(inner, Self::Provided | Self::Temp | Self::Session | Self::Workspace)
            }
            _ if inner.is_grant() => true,
            // Making a path read-only must not make it readable.
            _ if inner.restricts() => {
                self.access().can_read()
                    && !(inner == Self::SharedCheckout && self.is_protected_zone())
            }
            _ if inner.access() == Access::Hidden => self.access() != Access::Denied,
            _ => !self.is_protected_zone(),
        }
    }

    /// Whether only a grant can restore access beneath this rule.
    fn is_protected_zone(self) -> bool {
        self.restricts() && self != Self::SharedCheckout
    }
}

/// What was at a rule's path when the plan was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PathKind {
    Folder,
    File,
    /// `folder` says which kind of placeholder to make, if a back end needs something to mount on.
    Missing {
        folder: bool,
    },
}

impl PathKind {
    /// For a path that exists.
    pub fn of(path: &Path) -> Self {
        if path.is_dir() { Self::Folder } else { Self::File }
    }
}

/// The access to one real path and all beneath it, unless a deeper rule says otherwise.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Rule {
    /// Absolute, with symlinks resolved.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub access: Access,
    pub origin: Origin,
    #[serde(skip)]
    pub(super) kind: PathKind,
}

impl Rule {
    pub(super) fn new(origin: Origin, path: impl Into<PathBuf>, kind: PathKind) -> Self {
        Self { path: path.into(), access: origin.access(), origin, kind }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {} ({})", shown(&self.path), self.access, self.origin.reason())
    }
}

pub(super) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
