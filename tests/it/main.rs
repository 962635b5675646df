//! End-to-end tests of the built command.

// Helpers outside `#[test]` functions should fail a test just as loudly.
#![allow(clippy::unwrap_used)]

mod clean;
mod cli;
mod git_sources;
mod guard;
mod interruption;
mod layers;
mod lint;
mod lint_fix;
mod prepare;
mod sandbox;
mod scratch;
mod support;
