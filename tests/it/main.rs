//! End-to-end tests of the built command.

// Helpers outside `#[test]` functions should fail a test just as loudly.
#![allow(clippy::unwrap_used)]

mod action;
mod agents;
mod arms;
mod backends;
mod blame;
mod clean;
mod cli;
mod clones;
mod consumers;
mod evals;
mod everyday;
mod external;
mod formats;
mod git_sources;
mod grading;
mod guard;
mod guide;
mod hosted;
mod images;
mod import;
mod install;
mod interruption;
mod isolation;
mod json;
mod limits;
mod lint;
mod lint_fix;
mod lint_skill;
mod manual;
mod matrix;
mod mistakes;
mod mock_model;
mod network;
mod overlay;
mod pack_gate;
mod pack_store;
mod packs;
mod prebuilt;
mod prepare;
mod presets;
mod report;
mod runners;
mod sandbox;
mod scratch;
mod serve;
mod server;
mod shards;
mod skills;
mod snapshots;
mod support;
mod trials;
mod validate;
