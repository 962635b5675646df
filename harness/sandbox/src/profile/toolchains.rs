//! What the programs on PATH need in order to run where the home folder is invisible.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use testbay_base::fs::read_limited;

use crate::Host;
use crate::paths::entries;

/// Paths that mark the parent of a `bin` folder as a toolchain's installation prefix.
const PREFIX_MARKERS: [&str; 7] = [
    "pyvenv.cfg",
    "conda-meta",
    "include/node",
    "lib/rustlib",
    "pkg/tool",
    "lib/jrt-fs.jar",
    "Cellar",
];
/// Version managers: the variable for the root, and the root's default place in the home folder.
const MANAGERS: [(&str, &str); 6] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NODENV_ROOT", ".nodenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("VOLTA_HOME", ".volta"),
];

#[derive(Default)]
pub(super) struct Toolchains {
    pub folders: Vec<PathBuf>,
    /// HOME changes, so each manager is told where its root is.
    pub variables: Vec<(OsString, OsString)>,
}

/// `hidden` are real paths. Inside those, except for the home folder, only a virtualenv counts as a toolchain.
pub(super) fn find(host: &Host, hidden: &[PathBuf]) -> Toolchains {
    let mut found = Toolchains::default();
    for (variable, default) in MANAGERS {
        if let Some(root) = host.tool_home(variable, default).filter(|root| root.is_dir()) {
            found.variables.push((variable.into(), root.clone().into()));
            found.folders.push(root);
        }
    }
    let mut pending: Vec<PathBuf> =
        host.search_path().chain(host.path("VIRTUAL_ENV").map(|venv| venv.join("bin"))).collect();
    while let Some(bin) = pending.pop() {
        let is_prefix = |prefix: &&Path| {
            bin.ends_with("shims")
                || (bin.ends_with("bin") && !prefix.ends_with(".local") && is_toolchain(prefix))
        };
        let folder = bin.parent().filter(is_prefix).unwrap_or(&bin).to_owned();
        if found.folders.contains(&folder) {
            continue;
        }
        // A virtualenv borrows its interpreter and standard library from another installation.
        if let Ok(settings) = read_limited(&folder.join("pyvenv.cfg"), 1 << 16) {
            let settings = String::from_utf8_lossy(&settings);
            let base = settings
                .lines()
                .find_map(|line| line.strip_prefix("home")?.trim_start().strip_prefix('='));
            pending.extend(
                base.map(|base| PathBuf::from(base.trim())).filter(|base| base.is_absolute()),
            );
            let python = bin.join("python").canonicalize().ok();
            pending.extend(python.and_then(|python| Some(python.parent()?.to_owned())));
        }
        found.folders.push(folder);
    }
    let home = host.real_home();
    found.folders.retain(|folder| {
        let Ok(real) = folder.canonicalize() else { return false };
        // A hidden folder that holds the home folder, or is the home folder, does not hide the toolchains there.
        let home = home.as_ref().filter(|home| real.starts_with(home));
        let is_in_project = hidden.iter().any(|hidden| {
            real.starts_with(hidden) && !home.is_some_and(|home| home.starts_with(hidden))
        });
        let is_shared = host.temp_folders.contains(&real)
            || hidden.iter().any(|hidden| hidden.starts_with(&real));
        !is_shared && (!is_in_project || real.join("pyvenv.cfg").exists())
    });
    found
}

fn is_toolchain(prefix: &Path) -> bool {
    let has_python = || {
        entries(&prefix.join("lib")).any(|entry| {
            entry.file_name().to_string_lossy().starts_with("python3")
                && entry.path().join("os.py").exists()
        })
    };
    PREFIX_MARKERS.iter().any(|mark| prefix.join(mark).exists())
        || (!prefix.starts_with("/usr") && prefix.parent().is_some() && has_python())
}
