//! Remote repositories, each cloned once into the user's cache.

use sha2::{Digest, Sha256};

use super::{GitError, Repository};
use crate::fs::{Context, Dir, LockMode};
use crate::user::UserDirs;

/// Whether git would take `location` for a URL, `host:path` included, and not for a local path.
pub fn is_url(location: &str) -> bool {
    location.split_once(':').is_some_and(|(before, _)| !before.contains('/'))
}

impl Repository {
    /// The cached clone of `url`. It is fetched again only if `is_stale` says so.
    pub fn cached(
        url: &str,
        is_stale: impl FnOnce(&Self) -> Result<bool, GitError>,
    ) -> Result<Self, GitError> {
        let name = hex::encode(&Sha256::digest(url)[..12]);
        let folder = UserDirs::from_env()?.cache.join("git").join(name);
        std::fs::create_dir_all(&folder).context("create", &folder)?;
        let cache_dir = Dir::open(&folder.canonicalize().context("open", &folder)?)?;
        cache_dir.lock(LockMode::Exclusive)?;

        let clone = Self::at(cache_dir.path().join("repository"));
        if cache_dir.file_type("repository")?.is_none() {
            // Clone under a temporary name, so that an interrupted clone is not mistaken for a
            // complete one.
            cache_dir.remove_all("partial")?;
            let arguments = ["clone", "--quiet", "--bare", "--template=", "--", url, "partial"];
            Self::at(cache_dir.path().to_owned()).run(arguments)?;
            cache_dir.rename("partial", &cache_dir, "repository")?;
        } else if is_stale(&clone)? {
            let refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
            clone.run(["fetch", "--quiet", "--prune", "--", url].into_iter().chain(refs))?;
        }
        Ok(clone)
    }
}
