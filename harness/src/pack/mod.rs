//! Sharing tasks through git, and running them only verified and with consent.
//!
//! A pack's tasks carry commands. [`select`] copies a pack into a private folder, verifies that copy
//! and builds a [`Review`] from it. The tasks come from that same copy, and only once the user has
//! approved that review.
//!
//! ```
//! use testbay_harness::manifest::Project;
//! use testbay_harness::pack::{self, Catalog, Source, Store};
//! use testbay_harness::progress::Monitor;
//!
//! # let (temp, repository) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let manifest = "pack = { name = 'demo', version = '1' }\ntask = [{ id = 'a', check = [{ command = 'true' }] }]";
//! # std::fs::write(repository.path().join("testbay.toml"), manifest)?;
//! # let commit = "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a";
//! # std::process::Command::new("sh").args(["-c", commit]).env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH")).current_dir(&repository).status()?;
//! # let (location, project) = (repository.path().to_string_lossy(), Project::empty(&temp)?);
//! let (store, monitor) = (Store::at(temp.path().join("packs")), Monitor::default());
//! store.add(&Source::new(location), &monitor)?;
//!
//! let mut catalog = Catalog::new(&project);
//! catalog.store = Some(store);
//! let mut selection = pack::select(&catalog, &["demo:*".to_owned()], &monitor)?;
//! while let Some(review) = selection.awaiting_consent() {
//!     println!("{review}");
//!     // Ask the user here.
//!     selection.approve()?;
//! }
//! assert!(selection.into_tasks()?.names().eq(["demo:a"]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod consent;
mod error;
mod fetch;
mod install;
mod registry;
mod review;
mod state;
mod store;
mod verified;

pub(crate) use consent::Consent;
pub use error::PackError;
pub use install::{Installed, Source};
pub(crate) use registry::Registry;
pub use registry::{TaskChanges, TaskInfo, Version};
pub use review::{Review, ReviewedCommand, ReviewedTask};
pub use state::PackState;
pub use store::Store;
pub(crate) use store::unknown_pack;
pub(crate) use verified::{EXAMPLES, VerifiedPack};

// These belong to `source`. Programs written against a release find them here too.
pub use crate::source::{
    Catalog, Filter, Listing, Selection, Shown, TaskListing, list, pin, select, show,
};
