//! The situations that a guard must cope with, and what must happen in each.

use testbay_sandbox::ChmodOverride;

/// What is at a root's path before the guard runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Existing {
    Nothing,
    /// The caller's own folder, with this mode.
    Own(u32),
    Symlink,
    DanglingSymlink,
    /// Another user's folder, which anyone may write to.
    OtherUsers,
    File,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tmpdir {
    Plain,
    Unset,
    WithSpaces,
    WithTrailingSlash,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Expected {
    Primary,
    Fallback,
    StopOrFallback,
    Stop,
    /// The root that a probe's override variable names.
    Override,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Runs {
    Once,
    Twice,
    TwiceAtOnce,
    /// Once, and then `Lookup` with `/tmp` usable again.
    ThenLookup,
    /// A probe's lookup command, in place of its main one.
    Lookup,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Scenario {
    pub name: &'static str,
    pub description: &'static str,
    pub primary: Existing,
    pub fallback: Existing,
    pub tmp_is_read_only: bool,
    pub tmpdir: Tmpdir,
    pub umask: &'static str,
    pub chmod: Option<ChmodOverride>,
    pub runs: Runs,
    pub expected: Expected,
}

const FRESH: Scenario = Scenario {
    name: "fresh",
    description: "nothing is there yet",
    primary: Existing::Nothing,
    fallback: Existing::Nothing,
    tmp_is_read_only: false,
    tmpdir: Tmpdir::Plain,
    umask: "022",
    chmod: None,
    runs: Runs::Once,
    expected: Expected::Primary,
};
const HOSTILE: Scenario = Scenario { expected: Expected::StopOrFallback, ..FRESH };
const BLOCKED: Scenario =
    Scenario { primary: Existing::File, expected: Expected::Fallback, ..FRESH };
const READ_ONLY: Scenario =
    Scenario { tmp_is_read_only: true, expected: Expected::Fallback, ..FRESH };

impl Scenario {
    pub const COMMON: &[Self] = &[
        FRESH,
        Self {
            name: "umask-0",
            description: "nothing is there yet, under umask 0",
            umask: "0",
            ..FRESH
        },
        Self {
            name: "umask-0777",
            description: "nothing is there yet, under umask 0777",
            umask: "0777",
            ..FRESH
        },
        Self {
            name: "born-private",
            description: "under umask 0 with chmod disabled, which shows each folder's first mode",
            umask: "0",
            chmod: Some(ChmodOverride::InertChmod),
            ..FRESH
        },
        Self {
            name: "mode-755",
            description: "the root exists with mode 755",
            primary: Existing::Own(0o755),
            ..FRESH
        },
        Self {
            name: "symlink",
            description: "the root is a symlink to a folder",
            primary: Existing::Symlink,
            ..HOSTILE
        },
        Self {
            name: "dangling-symlink",
            description: "the root is a symlink to nothing",
            primary: Existing::DanglingSymlink,
            ..HOSTILE
        },
        Self {
            name: "other-owner",
            description: "the root belongs to another user",
            primary: Existing::OtherUsers,
            ..HOSTILE
        },
        Self {
            name: "other-owner-as-root",
            description: "the same, for a caller whose chmod succeeds on it, as root's does",
            primary: Existing::OtherUsers,
            chmod: Some(ChmodOverride::ChmodAnything),
            ..HOSTILE
        },
        Self { name: "file", description: "a file is at the root's path", ..BLOCKED },
        Self { name: "read-only-tmp", description: "/tmp is read-only", ..READ_ONLY },
        Self {
            name: "read-only-root",
            description: "/tmp is read-only, and holds the root from an earlier run",
            primary: Existing::Own(0o700),
            ..READ_ONLY
        },
        Self {
            name: "unsafe-fallback",
            description: "a file is at the root's path, and the fallback is a symlink",
            fallback: Existing::Symlink,
            expected: Expected::Stop,
            ..BLOCKED
        },
        Self {
            name: "fallback-755",
            description: "the fallback is needed, and exists with mode 755",
            fallback: Existing::Own(0o755),
            ..BLOCKED
        },
        Self {
            name: "fallback-other-owner",
            description: "the fallback is needed, and is another user's that the caller could chmod",
            fallback: Existing::OtherUsers,
            chmod: Some(ChmodOverride::ChmodAnything),
            expected: Expected::Stop,
            ..BLOCKED
        },
        Self {
            name: "tmpdir-unset",
            description: "TMPDIR is unset",
            tmpdir: Tmpdir::Unset,
            ..FRESH
        },
        Self {
            name: "tmpdir-spaces",
            description: "the fallback is needed, and TMPDIR has spaces",
            tmpdir: Tmpdir::WithSpaces,
            ..BLOCKED
        },
        Self {
            name: "tmpdir-slash",
            description: "the fallback is needed, and TMPDIR ends with a slash",
            tmpdir: Tmpdir::WithTrailingSlash,
            ..BLOCKED
        },
        Self { name: "twice", description: "it runs twice", runs: Runs::Twice, ..FRESH },
        Self {
            name: "concurrent",
            description: "it runs twice at once",
            runs: Runs::TwiceAtOnce,
            ..FRESH
        },
    ];
    pub const FIRST: Self = FRESH;
    /// This one launches nothing. It compares the roots that the first scenario revealed.
    pub const SAME_ROOT: Self = Self {
        name: "same-root",
        description: "the probe picks the same root as a shell guard",
        ..FRESH
    };
    pub const OVERRIDE: Self = Self {
        name: "override",
        description: "the probe's override variable names the root, under umask 0",
        umask: "0",
        expected: Expected::Override,
        ..FRESH
    };
    pub const LOOKUP: Self = Self {
        name: "lookup",
        description: "state made under the fallback is found once /tmp is usable",
        runs: Runs::ThenLookup,
        ..READ_ONLY
    };

    /// The same scenario for a guard whose only root is under TMPDIR. What the scenario puts at the
    /// primary root goes there instead, and the guard has no fallback.
    pub fn without_primary(self) -> Self {
        let (fallback, expected) = match self.expected {
            Expected::Primary if self.tmpdir == Tmpdir::Unset => return self,
            Expected::Primary => (self.primary, Expected::Fallback),
            Expected::StopOrFallback => (self.primary, Expected::Stop),
            Expected::Fallback if self.name == "file" => (Existing::File, Expected::Stop),
            _ => (self.fallback, self.expected),
        };
        Self { primary: Existing::Nothing, fallback, expected, ..self }
    }
}
