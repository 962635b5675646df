//! What the readers find in a file, in terms that do not depend on its language. Rules judge these.

use std::ops::{BitOr, BitOrAssign, Range};

use super::value::{Base, Naming, TempLocation, Value};

/// Bytes of the file's decoded text.
pub(crate) type Span = Range<usize>;

#[derive(Debug, Default)]
pub(crate) struct Facts {
    pub paths: Vec<TempPath>,
    pub mktemps: Vec<Mktemp>,
    pub unchecked: Vec<UncheckedUse>,
    /// Assignments of a mktemp result to `TMPDIR`.
    pub tmpdir_overwrites: Vec<Span>,
    pub installs: Vec<InstallDir>,
    pub roots: Vec<Root>,
    pub subdirs: Vec<Subdir>,
    /// Only for a reader that was asked for them.
    pub guards: Vec<FoundGuard>,
    /// Examples that the text marks as bad. Nothing inside them is reported.
    pub exempt: Vec<Span>,
}

/// What is done with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    /// Shown to someone, or used as a pattern.
    Mention,
    /// Spoken of in prose as a place that is in use.
    Described,
    /// Read, tested or removed.
    Probe,
    /// Given a name, and judged by what is done with that.
    Stored {
        as_folder: bool,
    },
    /// Written to, or handed to something that may write to it.
    Write,
    MakeFolder,
}

/// The place where a path in the shared temp folder is first spelled out.
#[derive(Debug)]
pub(crate) struct TempPath {
    pub span: Span,
    pub temp: TempLocation,
    pub naming: Naming,
    pub is_folder: bool,
    described: bool,
    stored: bool,
    probed: bool,
    written: bool,
}

impl TempPath {
    /// Whether this file puts something there, or names it for later and does not just look.
    pub fn is_written_or_reserved(&self) -> bool {
        self.written || (self.stored && !self.probed)
    }

    /// Whether it is spelled out as part of the file's own layout, and not just in passing.
    pub fn is_named(&self) -> bool {
        self.is_written_or_reserved() || self.stored || self.described
    }

    /// Whether this is a folder of the user's own, to be judged by its guard.
    pub fn is_root(&self) -> bool {
        self.naming == Naming::PerUser && (self.is_folder || !self.temp.has_extension())
    }
}

impl Facts {
    /// Notes one use of `value`, and gives it back marked with the path that it starts with.
    pub fn record_use(&mut self, mut value: Value, span: Span, usage: Usage) -> Value {
        let Some((naming, temp)) = value.temp().and_then(|temp| Some((temp.naming()?, temp)))
        else {
            return value;
        };
        let is_folder = temp.names.len() > 1
            || temp.ends_with_slash
            || usage == Usage::MakeFolder
            || (usage == (Usage::Stored { as_folder: true }) && !temp.has_extension());
        let index = *value.origin.get_or_insert(self.paths.len());
        if index == self.paths.len() {
            self.paths.push(TempPath {
                span,
                temp,
                naming,
                is_folder,
                described: false,
                stored: false,
                probed: false,
                written: false,
            });
        }
        let path = &mut self.paths[index];
        path.is_folder |= is_folder;
        match usage {
            Usage::Mention => {}
            Usage::Probe => path.probed = true,
            Usage::Stored { .. } => path.stored = true,
            Usage::Described => path.described = true,
            Usage::Write | Usage::MakeFolder => path.written = true,
        }
        value
    }
}

impl Usage {
    /// Storing under `name`, which may say that the value is a folder.
    pub fn stored_as(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let endings =
            ["dir", "directory", "folder", "root", "home", "base", "profile", "workspace"];
        Self::Stored { as_folder: endings.iter().any(|ending| name.ends_with(ending)) }
    }
}

/// A call of `mktemp`, or of a library's equivalent.
#[derive(Debug, Default)]
pub(crate) struct Mktemp {
    pub span: Span,
    pub ignores_tmpdir: Option<TmpdirProblem>,
    pub unportable: Option<TemplateProblem>,
    /// It gives a name without creating anything.
    pub racy: bool,
    pub makes_folder: bool,
    pub in_shell: bool,
    /// The whole call in its right form, when that is sure to behave the same.
    pub rewrite: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TmpdirProblem {
    NoTemplate,
    DashT,
    Literal(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TemplateProblem {
    TextAfterXs,
    TooFewXs,
    SuffixOption,
}

/// A command that goes astray when the mktemp before it has failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct UncheckedUse {
    pub span: Span,
    pub consequence: Consequence,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consequence {
    Enter,
    Remove,
    Write,
}

#[derive(Debug)]
pub(crate) struct InstallDir {
    pub span: Span,
    pub rewrite: Option<String>,
}

/// A set of a guard's steps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GuardSteps(u8);

impl GuardSteps {
    pub const NONE: Self = Self(0);
    pub const NOT_SYMLINK: Self = Self(1);
    pub const PRIVATE_CREATION: Self = Self(2);
    pub const OWNED: Self = Self(4);
    pub const MODE_700: Self = Self(8);
    pub const ALL: Self = Self(15);

    pub fn has(self, steps: Self) -> bool {
        self.0 & steps.0 == steps.0
    }

    pub fn without(self, steps: Self) -> Self {
        Self(self.0 & !steps.0)
    }
}

impl BitOr for GuardSteps {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for GuardSteps {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// A per-user root that is used, and how well it is guarded.
#[derive(Debug)]
pub(crate) struct Root {
    pub span: Span,
    pub temp: TempLocation,
    /// The steps that some way of reaching a use has not passed.
    pub unproven: GuardSteps,
    /// The steps that are written somewhere, whether or not they count.
    pub attempted: GuardSteps,
    /// Whether the same code also uses a root under TMPDIR.
    pub has_fallback: bool,
}

impl Root {
    /// Records the roots of one piece of code, which serve as each other's fallbacks.
    pub fn record_all(mut roots: Vec<Self>, facts: &mut Facts) {
        let has_fallback = roots.iter().any(|root| root.temp.base == Base::Tmpdir);
        roots.sort_by_key(|root| root.span.start);
        facts.roots.extend(roots.into_iter().map(|root| Self { has_fallback, ..root }));
    }
}

/// A folder below a root, made without all that keeps it private.
#[derive(Debug)]
pub(crate) struct Subdir {
    pub span: Span,
    pub unproven: GuardSteps,
}

/// A shell guard, cut out so that it can be run.
#[derive(Debug)]
pub(crate) struct FoundGuard {
    pub span: Span,
    pub extracted: GuardScript,
    /// The fence's label or the script's interpreter; empty if there is neither.
    pub shell: String,
    /// The literal folder that its root is in, unless it has a root only under TMPDIR.
    pub fixed_base: Option<&'static str>,
}

/// A guard that stands alone.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct GuardScript {
    pub script: String,
    /// The variable that ends up naming the root, or something in it.
    pub result: Option<String>,
    pub makes_subfolders: bool,
}
