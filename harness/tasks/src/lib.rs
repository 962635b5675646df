//! Tasks and skills: their model, a reader for each place that they are written, pinning and `prepare`.
//!
//! This crate is internal to testbay, and any release may change it.

pub mod import;
pub mod manifest;
pub mod mocks;
pub mod model;
pub mod needs;
pub mod pack;
mod repository;
pub mod skill;
pub mod source;
pub mod workspace;
