//! Sharing tasks through git, and running them only verified and with consent.
//!
//! A pack's tasks carry commands. [`select`] copies a pack into a private folder, verifies that copy
//! and builds a [`Review`] from it. The tasks come from that same copy, and only once the user has
//! approved that review.
//!
//! ```no_run
//! use testbay_harness::manifest::Project;
//! use testbay_harness::pack::{self, Catalog};
//! use testbay_harness::progress::Monitor;
//!
//! let (project, monitor) = (Project::discover(".")?, Monitor::default());
//! let mut selection = pack::select(&Catalog::new(&project), &["demo:*".to_owned()], &monitor)?;
//! while let Some(review) = selection.awaiting_consent() {
//!     println!("{review}");
//!     // Ask the user here.
//!     selection.approve()?;
//! }
//! let tasks = selection.into_tasks()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalog;
mod discover;
mod error;
mod fetch;
mod gate;
mod install;
mod local;
mod pin;
mod registry;
mod review;
mod selection;
mod store;

pub use catalog::Catalog;
pub use discover::{Filter, Listing, PackState, Shown, TaskListing, list, show};
pub use error::PackError;
pub use install::{Installed, Source};
pub use pin::pin;
pub use registry::{TaskChanges, TaskInfo, Version};
pub use review::{Review, ReviewedCommand, ReviewedTask};
pub use selection::{Selection, select};
pub use store::Store;
