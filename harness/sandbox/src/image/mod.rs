//! OCI images: asking an engine for one, verifying it, and unpacking it into the user's cache.

pub mod engine;
#[cfg(feature = "attempts")]
mod layer;
pub mod layout;
#[cfg(feature = "attempts")]
pub mod owners;
mod reference;
mod rooted;
#[cfg(feature = "attempts")]
mod store;

use std::path::Path;

use testbay_base::fs::IoError;
use testbay_base::progress::{Interrupted, Monitor};
use testbay_base::tree::Checksum;

pub use reference::Reference;
pub(crate) use rooted::resolve_in_root;
#[cfg(feature = "attempts")]
pub use store::{Image, Recipe, Store};

/// The folder of the user's cache that holds images.
pub const CACHE_FOLDER: &str = "images";
/// When root runs testbay, this uid owns every unpacked image, and is root inside one. It is just below the range
/// of `Account`'s uids.
pub const OWNER_UNDER_ROOT: u32 = 61183;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error(
        "that takes podman, buildah or docker, and {0}; install one, or name an OCI layout as `oci:PATH`"
    )]
    NoEngine(String),
    /// A pull or a build failed.
    #[error("{0}")]
    Engine(String),
    /// The image is damaged, hostile, too large, or not the one that was pinned.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] IoError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

/// The digest of the manifest that a reference names now. Only a registry's image without a digest is pulled.
pub fn current_digest(
    reference: &Reference,
    project: &Path,
    monitor: &Monitor,
) -> Result<Checksum, ImageError> {
    match reference {
        Reference::Layout(path) => Ok(layout::Layout::at(project, path)?.digest),
        Reference::Registry { digest: Some(digest), .. } => Ok(*digest),
        Reference::Registry { name, digest: None } => {
            engine::Engine::find(monitor)?.digest_of(name)
        }
    }
}
