//! Sharing tasks through git, and running them only verified and with consent.
//!
//! A pack's tasks carry commands. Selecting a task copies a pack into a private folder, verifies that copy
//! and builds a [`Review`] from it. The tasks come from that same copy, and only once the user has
//! approved that review.

mod consent;
mod fetch;
mod install;
mod registry;
mod review;
mod state;
mod store;
mod verified;

use testbay_base::error::{Error, Kind};

pub use consent::Consent;
pub use install::{Installed, Source};
pub(crate) use registry::Registry;
pub use registry::{TaskChanges, TaskInfo, Version};
pub use review::{Review, ReviewedCommand, ReviewedTask};
pub use state::PackState;
pub use store::Store;
pub(crate) use store::unknown_pack;
pub use verified::EXAMPLES;
pub(crate) use verified::VerifiedPack;

const REFUSED: &str = "the pack is refused: ";

/// The repository cannot be a pack.
fn refused(reason: String) -> Error {
    Error::new(Kind::Pack, format!("{REFUSED}{reason}"))
}
