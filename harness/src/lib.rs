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
//! | `run` | running, grading, importing and packs, with the proxy |
//! | `report` | statistics and views |
//! | `libtest` | each task's validation as a test |
//!
//! All but `libtest` are on by default.

// What only a feature uses is still compiled without it.
#![cfg_attr(not(all(feature = "lint", feature = "run")), allow(dead_code, unused_imports))]

#[cfg(feature = "run")]
mod agent;
#[cfg(feature = "run")]
pub mod attempt;
pub mod error;
pub mod fs;
pub mod git;
#[cfg(feature = "run")]
mod grade;
#[cfg(feature = "lint")]
pub mod guard;
#[cfg(feature = "run")]
pub mod import;
#[cfg(feature = "run")]
pub mod journal;
#[cfg(feature = "lint")]
pub mod lint;
pub mod manifest;
#[cfg(feature = "run")]
pub mod pack;
pub mod path;
pub mod process;
pub mod progress;
#[cfg(feature = "report")]
pub mod report;
#[cfg(feature = "run")]
pub mod run;
pub mod sandbox;
pub mod scratch;
pub mod testing;
pub mod text;
pub mod tree;
pub mod user;
pub mod workspace;

#[cfg(test)]
mod testkit;
