//! The session and remote profiles.

use std::path::{Path, PathBuf};

use super::git::{self, Repository};
use super::scan::{Coverage, find_protected_paths, is_protected_name};
use super::{credentials, devices};
use crate::paths::is_executable;
use crate::plan_builder::PlanBuilder;
use crate::rule::PathKind;
use crate::{Host, Origin};

/// `grants` are the real paths of the grants that exist.
pub fn session(builder: &mut PlanBuilder, host: &Host, grants: &[PathBuf]) {
    let (workspace, is_remote) = (builder.plan.workspace.clone(), builder.plan.is_remote);
    builder.exact(Origin::Everything, "/", PathKind::Folder);
    devices(builder);
    builder.exact(Origin::Workspace, &workspace, PathKind::Folder);
    let shared = temp_and_caches(builder, host);
    download_stores(builder, host);
    credentials::deny_credentials(builder, host);
    // The cache is included, because testbay's own git calls obey the configuration of the clones
    // in it.
    for folder in host.own_folders() {
        builder.folder(Origin::OwnFiles, folder);
    }

    let mut trees = [std::slice::from_ref(&workspace), grants].concat();
    // If the repository is the home folder, as with dotfiles, do not make all of it writable.
    let home = host.real_home().unwrap_or_default();
    if let Some(repository) = Repository::around(&workspace) {
        let main = repository.main_checkout();
        if is_remote {
            builder.existing(Origin::SharedCheckout, main);
            repository.allow_commits(builder);
        } else if !home.starts_with(main) {
            trees.extend(builder.existing(Origin::MainCheckout, main));
        }
        git::protect(builder, &repository.common, Coverage::Whole);
        if let Some((dot_git, admin)) = &repository.linked {
            builder.existing(Origin::GitControl, dot_git);
            builder.file(Origin::GitControl, admin.join("config.worktree"));
        }
    }
    if is_remote {
        credentials::deny_sockets(builder, host);
    } else {
        credentials::allow_ssh_settings(builder, host);
    }

    builder.folder(Origin::OutputRoot, workspace.join(".testbay"));
    git::protect(builder, &workspace.join(".git"), Coverage::Whole);
    trees.sort();
    let is_in_protected = |inner: &Path, outer: &Path| {
        inner.strip_prefix(outer).is_ok_and(|rest| rest.iter().any(is_protected_name))
    };
    trees.dedup_by(|inner, outer| inner.starts_with(&*outer) && !is_in_protected(inner, outer));
    let whole = trees.iter().map(|tree| (tree, Coverage::Whole));
    for (root, coverage) in whole.chain(shared.iter().map(|folder| (folder, Coverage::Shallow))) {
        let above = root
            .ancestors()
            .filter(|path| path.file_name().is_some_and(is_protected_name))
            .map(Path::to_owned);
        for protected in find_protected_paths(root, coverage).into_iter().chain(above) {
            if protected.ends_with(".git") {
                git::protect(builder, &protected, coverage);
            } else if protected.is_dir() {
                builder.existing(Origin::OutputRoot, protected);
            }
        }
    }
    builder.plan.notes.push(
        "`.git` and `.testbay` are protected where they are at launch: anywhere in the workspace, the main checkout and grants, \
         and two levels into temp folders and caches; one that a command creates below the workspace's top is protected from the next launch"
            .to_owned(),
    );
}

/// Makes the temp folders and caches writable, and gives the real paths of those that exist.
fn temp_and_caches(builder: &mut PlanBuilder, host: &Host) -> Vec<PathBuf> {
    let home = host.home();
    // A variable that names the root or the home folder would make the whole policy void.
    let is_narrow = |folder: &PathBuf| {
        let real = folder.canonicalize().unwrap_or_else(|_| folder.clone());
        real.parent().is_some() && host.real_home() != Some(real)
    };
    let tmpdir = host.path("TMPDIR").filter(is_narrow);
    let mut found: Vec<PathBuf> = host
        .temp_folders
        .iter()
        .chain(&tmpdir)
        .filter_map(|folder| builder.existing(Origin::Temp, folder))
        .collect();
    if cfg!(target_os = "macos") {
        // macOS keeps a per-user cache folder, `C`, beside the temp folder, `T`.
        let beside =
            tmpdir.filter(|folder| folder.ends_with("T")).map(|folder| folder.with_file_name("C"));
        let caches =
            beside.into_iter().chain(home.as_ref().map(|home| home.join("Library/Caches")));
        found.extend(caches.filter_map(|folder| builder.existing(Origin::Cache, folder)));
    }
    if let Some(cache) = host.tool_home("XDG_CACHE_HOME", ".cache").filter(is_narrow) {
        builder.folder(Origin::Cache, &cache);
        found.extend(cache.canonicalize());
    }
    if let Some(npm) = home.map(|home| home.join(".npm")).filter(|npm| npm.is_dir()) {
        builder.folder(Origin::Cache, npm.join("_cacache"));
    }
    found.sort();
    found.dedup();
    found
}

fn download_stores(builder: &mut PlanBuilder, host: &Host) {
    let is_in_use = |variable: &str, home: &Path, program: &str| {
        host.path(variable).is_some()
            || home.is_dir()
            || host.search_path().any(|folder| is_executable(&folder.join(program)))
    };
    if let Some(cargo) =
        host.tool_home("CARGO_HOME", ".cargo").filter(|home| is_in_use("CARGO_HOME", home, "cargo"))
    {
        builder.folder(Origin::DownloadStore, cargo.join("registry"));
        builder.folder(Origin::DownloadStore, cargo.join("git"));
        for lock in [".package-cache", ".package-cache-mutate"] {
            builder.existing(Origin::DownloadStore, cargo.join(lock));
        }
        builder.folder(Origin::ToolBinaries, cargo.join("bin"));
    }
    // Go downloads into the first entry of its path.
    let first_entry = host.path("GOPATH").and_then(|list| std::env::split_paths(&list).next());
    if let Some(go) = first_entry
        .or_else(|| Some(host.home()?.join("go")))
        .filter(|home| is_in_use("GOPATH", home, "go"))
    {
        builder.folder(Origin::DownloadStore, go.join("pkg/mod"));
        builder.folder(Origin::DownloadStore, go.join("pkg/sumdb"));
        builder.folder(Origin::ToolBinaries, go.join("bin"));
    }
    if let Some(store) = host.path("GOMODCACHE") {
        builder.folder(Origin::DownloadStore, store);
    }
}
