//! What the readers find in a file, in terms that do not depend on its language. The rules see only
//! these.

use std::ops::{BitOr, BitOrAssign};

pub use super::skill_facts::Named;
use super::skill_facts::SkillFacts;
use super::syntax::Language;
use super::value::{Base, Naming, TempLocation, Value};

pub(crate) use super::syntax::Span;

#[derive(Debug, Default)]
pub struct Facts {
    pub paths: Vec<TempPath>,
    pub mktemps: Vec<Mktemp>,
    pub unchecked: Vec<UncheckedUse>,
    /// Assignments of a mktemp result to `TMPDIR`.
    pub tmpdir_overwrites: Vec<Span>,
    pub tmpdir_assumptions: Vec<TmpdirAssumption>,
    /// Words such as `$(mktemp).html`.
    pub extended_mktemps: Vec<Span>,
    pub traps_on_locals: Vec<Named>,
    pub glob_deletes: Vec<Span>,
    pub lost_variables: Vec<Named>,
    pub installs: Vec<InstallDir>,
    pub roots: Vec<Root>,
    pub subdirs: Vec<Subdir>,
    /// Filled only by `Reader::for_guards`.
    pub guards: Vec<FoundGuard>,
    /// Spans in which nothing is reported: examples marked as bad, assertions and Windows-only
    /// code.
    pub exempt: Vec<Span>,
    /// What `testbay lint` looks at beyond temp files.
    pub skill: SkillFacts,
    /// The language of the code that is being read.
    pub language: Language,
}

/// A path that starts with `TMPDIR`, and is right only on some systems.
#[derive(Debug)]
pub struct TmpdirAssumption {
    pub span: Span,
    pub assumption: Assumption,
    pub rewrite: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assumption {
    IsSet,
    EndsInSlash,
}

/// What is done with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// Shown to someone, or used as a pattern.
    Mention,
    /// Read, tested or removed.
    Probe,
    /// Assigned to a variable. Later uses of the variable decide whether it is reported.
    Stored {
        as_folder: bool,
    },
    /// Written to, or handed to something that may write to it.
    Write,
    MakeFolder,
}

/// The place where a path in the shared temp folder is first spelled out.
#[derive(Debug)]
pub struct TempPath {
    pub span: Span,
    pub temp: TempLocation,
    pub naming: Naming,
    pub is_folder: bool,
    pub language: Language,
    stored: bool,
    probed: bool,
    written: bool,
}

impl TempPath {
    /// Whether the file writes to this path, or stores it in a variable that it never reads, tests
    /// or removes. Such a variable is presumably for writing later.
    pub fn is_written_or_reserved(&self) -> bool {
        self.written || (self.stored && !self.probed)
    }

    /// Whether the file writes or stores this path, as opposed to only mentioning it.
    pub fn is_named(&self) -> bool {
        self.written || self.stored
    }

    /// Whether this is a per-user folder, which is safe only if it is guarded.
    pub fn is_root(&self) -> bool {
        self.naming == Naming::PerUser && (self.is_folder || !self.temp.has_extension())
    }
}

impl Facts {
    /// The paths in the shared temp folder. Once a file has pointed `TMPDIR` at a folder of its own, in
    /// another fence or function too, a path below `TMPDIR` is private.
    pub fn shared_paths(&self) -> impl Iterator<Item = &TempPath> + Clone {
        let private_from = self.tmpdir_overwrites.iter().map(|span| span.start).min();
        self.paths.iter().filter(move |path| {
            path.temp.base != Base::Tmpdir || private_from.is_none_or(|at| path.span.start < at)
        })
    }

    /// Records one use of `value`. Returns it with `origin` set, so that later uses are added to
    /// the same `TempPath`.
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
                language: self.language,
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
            Usage::Write | Usage::MakeFolder => path.written = true,
        }
        value
    }
}

impl Usage {
    /// The usage for an assignment to `name`. A name such as `work_dir` implies a folder.
    pub fn stored_as(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let endings =
            ["dir", "directory", "folder", "root", "home", "base", "profile", "workspace"];
        Self::Stored { as_folder: endings.iter().any(|ending| name.ends_with(ending)) }
    }
}

/// A call of `mktemp`, or of a library's equivalent.
#[derive(Debug, Default)]
pub struct Mktemp {
    pub span: Span,
    pub ignores_tmpdir: Option<TmpdirProblem>,
    pub unportable: Option<TemplateProblem>,
    /// It gives a name without creating anything.
    pub racy: bool,
    pub makes_folder: bool,
    /// Its template names no folder.
    pub is_relative: bool,
    pub in_shell: bool,
    /// A corrected call, given only when it is certain to behave the same.
    pub rewrite: Option<String>,
    /// If `rewrite` moves the result out of a literal `/tmp`, the template's name up to its Xs.
    pub moved_name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TmpdirProblem {
    NoTemplate,
    DashT,
    Literal(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TemplateProblem {
    TextAfterXs,
    TooFewXs,
    SuffixOption,
}

/// A command that acts on the wrong path when an earlier mktemp has failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UncheckedUse {
    pub span: Span,
    pub consequence: Consequence,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consequence {
    Enter,
    Remove,
    Write,
}

#[derive(Debug)]
pub struct InstallDir {
    pub span: Span,
    pub rewrite: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GuardSteps(u8);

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
pub struct Root {
    pub span: Span,
    pub temp: TempLocation,
    /// The steps that at least one execution path skips before it uses the root.
    pub unproven: GuardSteps,
    /// The steps that appear in the code, whether or not they take effect.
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

/// A folder below a root that is created without `umask 077` or `chmod 700`.
#[derive(Debug)]
pub struct Subdir {
    pub span: Span,
    pub unproven: GuardSteps,
}

/// A shell guard, extracted so that `check-guard` can run it.
#[derive(Debug)]
pub struct FoundGuard {
    pub span: Span,
    pub extracted: GuardScript,
    /// The fence's label or the script's interpreter; empty if there is neither.
    pub shell: String,
    /// The literal folder that holds its root, such as `/tmp`. `None` if its only root is under
    /// TMPDIR.
    pub fixed_base: Option<&'static str>,
}

/// A guard as a self-contained script.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GuardScript {
    pub script: String,
    /// The variable that ends up naming the root, or something in it.
    pub result: Option<String>,
    pub makes_subfolders: bool,
}
