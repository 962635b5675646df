//! Which sandbox back ends work here, and what the best of them can do.
//!
//! A test runs on the best one, as a user's command would. It asks for what it needs, and returns
//! if the answer is no; the reason has then been printed:
//!
//! ```ignore
//! let Some(project) = trials::project(TASK) else { return }; // Any sandbox will do.
//! if !sandbox_has(Ability::FixedPaths) {
//!     return;
//! }
//! ```

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Project, say_skipped, skip, stdout};

/// Names the one back end that works, where that is on purpose. The tests fail if it is not so, and
/// may skip for an ability that it lacks, even in CI.
const ONLY_BACKEND: &str = "TESTBAY_TEST_BACKEND";

/// Each back end's flag and its name in `doctor`, the best first.
const PLATFORM: &[(&str, &str)] = if cfg!(target_os = "macos") {
    &[("seatbelt", "Seatbelt")]
} else {
    &[("bwrap", "bubblewrap"), ("landlock", "Landlock")]
};

static WORKING: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let report: Value =
        stdout(&Project::empty().run("doctor --quick --format json")).parse().unwrap();
    let checks = report["checks"].as_array().unwrap();
    let works = |name| checks.iter().any(|check| check["name"] == name && check["ok"] == true);
    PLATFORM.iter().filter(|(_, name)| works(*name)).map(|(flag, _)| *flag).collect()
});

/// Something that not every back end can do.
#[derive(Clone, Copy)]
pub enum Ability {
    FixedPaths,
    NetworkAllowList,
    Overlay,
    ProtectedPaths,
    Namespaces,
    EndingDescendants,
}

impl Ability {
    /// The back ends that have it, and what the others cannot do.
    fn describe(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::FixedPaths => (&["bwrap"], "show a folder at another path"),
            Self::NetworkAllowList if landlock_has_port_rules() => {
                (&["bwrap", "landlock", "seatbelt"], "")
            }
            Self::NetworkAllowList => {
                (&["bwrap", "seatbelt"], "limit the network to an allow-list")
            }
            Self::Overlay => (&["bwrap"], "lay a workspace over a shared copy"),
            Self::ProtectedPaths => {
                (&["bwrap", "seatbelt"], "protect a path inside a writable folder")
            }
            Self::Namespaces => (&["bwrap"], "give a command mounts and namespaces of its own"),
            Self::EndingDescendants => {
                (&["bwrap", "landlock"], "end a process that left its process group")
            }
        }
    }
}

/// Landlock's port rules came with Linux 6.7.
pub fn landlock_has_port_rules() -> bool {
    let kernel = rustix::system::uname();
    let release = kernel.release().to_string_lossy();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    version >= vec![6, 7]
}

/// The `--backend` values that work here, the best first. With none, the test is reported as skipped.
pub fn backends() -> &'static [&'static str] {
    if let Ok(only) = std::env::var(ONLY_BACKEND) {
        assert_eq!(*WORKING, [only], "{ONLY_BACKEND} must name the only back end that works");
    } else if std::env::var_os("CI").is_some() {
        assert_eq!(
            WORKING.len(),
            PLATFORM.len(),
            "CI needs every back end, not only {:?}",
            *WORKING
        );
    } else if WORKING.is_empty() {
        skip("no sandbox works here");
    }
    &WORKING
}

/// Whether any back end works. If not, the test is reported as skipped.
pub fn has_sandbox() -> bool {
    !backends().is_empty()
}

/// Whether the best back end has this ability. If not, the test is reported as skipped.
pub fn sandbox_has(ability: Ability) -> bool {
    let Some(best) = backends().first() else { return false };
    let (able, action) = ability.describe();
    if !able.contains(best) {
        say_skipped(&format!("{best} cannot {action}"));
    }
    able.contains(best)
}

/// For a test of Landlock itself, which passes `--backend landlock`; see [`skip`].
pub fn has_landlock() -> bool {
    let works = backends().contains(&"landlock");
    if !works {
        skip("Landlock does not work here");
    }
    works
}
