//! Stored runs, their transcripts, their statistics and the views of them. It knows no sandbox and no agent.
//!
//! This crate is internal to testbay, and any release may change it.

pub mod bill;
pub mod index;
pub mod journal;
pub mod patch;
pub mod record;
pub mod report;
pub mod result;
pub mod reviews;
pub mod shard;
pub mod skill_texts;
pub mod stored;
pub mod transcript;
