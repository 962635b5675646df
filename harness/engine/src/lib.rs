//! Planning and scheduling a run, one attempt, agents, models and grading.
//!
//! This crate is internal to testbay, and any release may change it.

pub mod agent;
mod ask;
pub mod attempt;
pub mod edit;
pub mod environment;
mod grade;
pub mod guard;
mod lifecycle;
mod models;
pub mod run;
pub mod serve;
mod stand_in;
pub mod view;
mod work;
