//! The library behind `testbay`, a test harness for agent skills and coding agents.
//!
//! Start at [`testing`] for a test of your own, or at [`manifest::Project`] for a program. Outside
//! [`testing`] nothing prints or exits: functions return data and typed errors, and long work reports
//! through a [`progress::Monitor`].
//!
//! | feature | adds |
//! |---|---|
//! | none | the manifest, workspaces, the sandbox and scratch roots |
//! | `lint` | the lint and `guard`, with their parsers |
//! | `source` | tasks from suites, packs and importers |
//! | `run` | running and grading, with the proxy |
//! | `report` | statistics and views |
//! | `serve` | an attempt's sandbox over ssh |
//! | `libtest` | each task's validation, or each case of a suite, as a test |
//!
//! All but `libtest` are on by default.
//!
//! Types gain fields and variants from release to release. So make an options type with `default()`
//! or `new` and then set its fields, and give a `match` on a `#[non_exhaustive]` type a last arm.

// Helpers that only a feature uses are still compiled without it. The full build finds dead code.
#![cfg_attr(not(all(feature = "lint", feature = "serve")), allow(dead_code, unused_imports))]

#[cfg(feature = "run")]
mod agent;
#[cfg(feature = "run")]
pub mod attempt;
#[cfg(feature = "run")]
pub mod environment;
pub mod error;
mod fs;
mod git;
#[cfg(feature = "run")]
mod grade;
#[cfg(feature = "lint")]
pub mod guard;
mod image;
#[cfg(feature = "source")]
pub mod import;
#[cfg(feature = "run")]
pub mod journal;
#[cfg(feature = "run")]
mod lifecycle;
#[cfg(feature = "lint")]
pub mod lint;
pub mod manifest;
#[cfg(feature = "run")]
mod models;
#[cfg(feature = "source")]
pub mod pack;
mod path;
pub mod process;
pub mod progress;
#[cfg(feature = "report")]
pub mod report;
#[cfg(feature = "run")]
pub mod run;
pub mod sandbox;
pub mod scratch;
#[cfg(feature = "serve")]
pub mod serve;
#[cfg(feature = "source")]
pub mod source;
mod sync;
pub mod testing;
mod text;
mod tree;
mod user;
pub mod workspace;

pub use fs::{IoError, StoredError};
pub use git::GitError;
pub use path::{PathError, ProjectPath, WorkspacePath};
pub use text::{Complaint, printable};
pub use tree::{Change, ChangeKind, Checksum};
pub use user::{NoHome, UserDirs};

/// For the `testbay` command line alone, which is always of the same version. Like all that is hidden
/// from these pages, it may change in any release.
pub mod internal {
    pub use crate::fs::write_atomic;
    pub use crate::git::probe as probe_git;
    pub use crate::manifest::hints::misnamed_manifest;
    pub use crate::process::signals::ignores_hang_ups;
    pub use crate::text::{counted, escape_markdown, is_unprintable, shell_word};
    pub use crate::workspace::init::init;
}

#[cfg(test)]
mod testkit;
