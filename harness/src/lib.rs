//! The library behind `testbay`, a test harness for agent skills and coding agents.
//!
//! Nothing here prints or exits. Functions return data and typed errors, and long work reports
//! through a [`progress::Monitor`].

mod agent;
pub mod attempt;
pub mod error;
pub mod fs;
pub mod git;
mod grade;
pub mod guard;
pub mod import;
pub mod journal;
pub mod lint;
pub mod manifest;
pub mod pack;
pub mod path;
pub mod process;
pub mod progress;
pub mod report;
pub mod run;
pub mod sandbox;
pub mod scratch;
pub mod text;
pub mod tree;
pub mod user;
pub mod workspace;

#[cfg(test)]
mod testing;
