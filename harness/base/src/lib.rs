//! Files, paths, processes, git, trees, scratch roots and the error type.
//!
//! This crate is internal to testbay, and any release may change it.

pub mod error;
pub mod fs;
pub mod git;
pub mod path;
pub mod process;
pub mod progress;
pub mod scratch;
pub mod sync;
#[cfg(any(test, feature = "testkit"))]
pub mod testkit;
pub mod text;
pub mod tree;
pub mod user;
