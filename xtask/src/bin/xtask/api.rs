//! Compares the two libraries with the released commit, so that programs written against it still compile.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::signatures::Library;
use crate::{cargo_metadata, target_folder};

/// The latest release. Move it forward with each new one.
const RELEASED_COMMIT: &str = "69fa1e611786b0be4e4af656f8dec72cace4f35d";
/// Those that it had.
const PACKAGES: [&str; 2] = ["testbay-harness", "testbay"];

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    let (metadata, target) = (cargo_metadata(shell)?, target_folder(shell)?);
    let released_shell = check_out_release(shell, &target)?;

    // Cargo names a workspace's artifacts without regard to where it is, so it would take one tree's
    // for the other's. A different profile keeps them apart, while the dependencies are shared.
    let mut options = Vec::from(
        PACKAGES.map(|name| format!("--config=profile.dev.package.{name}.codegen-units=17")),
    );
    // The release optimised every dependency, so it would share none with this tree.
    options.push(r#"--config=profile.dev.package."*".opt-level=0"#.to_owned());
    let released = document(&released_shell, &target, &options)?;
    let current = document(shell, &target, &[])?;

    let features_now = features(&metadata);
    let mut breaks: Vec<String> = features(&cargo_metadata(&released_shell)?)
        .difference(&features_now)
        .map(|feature| format!("{feature} is gone"))
        .collect();
    let mut compared = 0;
    for (released, current) in released.iter().zip(&current) {
        let (released, current) = (Library::new(released)?, Library::new(current)?);
        let (before, now) = (released.signatures(&released), current.signatures(&released));
        ensure!(!before.is_empty(), "found no public item; has rustdoc's JSON changed?");
        compared += before.len();
        breaks.extend(differences(&before, &now));
    }
    ensure!(
        breaks.is_empty(),
        "these changes break programs written against {RELEASED_COMMIT:.7}:\n{}",
        breaks.join("\n")
    );
    eprintln!("All {compared} signatures of {RELEASED_COMMIT:.7} are unchanged.");
    Ok(())
}

fn differences(before: &BTreeMap<String, String>, now: &BTreeMap<String, String>) -> Vec<String> {
    let difference = |(name, before): (&String, &String)| match now.get(name) {
        None => Some(format!("{name} is gone")),
        Some(now) if now != before => Some(format!("{name}\n    was: {before}\n    now: {now}")),
        Some(_) => None,
    };
    before.iter().filter_map(difference).collect()
}

/// Unpacks the released commit below `target`, and gives a shell there.
pub fn check_out_release(shell: &Shell, target: &Path) -> anyhow::Result<Shell> {
    let (archive, folder) = (target.join("api/released.tar"), target.join("api/released"));
    shell.remove_path(&folder)?;
    shell.create_dir(&folder)?;
    cmd!(shell, "git archive --output {archive} {RELEASED_COMMIT}").run().context(
        "cannot read the released commit; a shallow clone needs `git fetch --unshallow`",
    )?;
    // With new times, or cargo would keep what it built from an earlier release.
    cmd!(shell, "tar -xmf {archive} -C {folder}").run()?;
    let released_shell = Shell::new()?;
    released_shell.change_dir(folder);
    Ok(released_shell)
}

/// Rustdoc's JSON for each of [`PACKAGES`].
fn document(shell: &Shell, target: &Path, options: &[String]) -> anyhow::Result<Vec<Value>> {
    // The JSON is unstable. Only rustdoc is given the variable that allows it, as build scripts watch
    // that variable and every dependency would be compiled again.
    let rustdoc = target.join("api/rustdoc");
    shell.write_file(&rustdoc, "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n")?;
    std::fs::set_permissions(&rustdoc, PermissionsExt::from_mode(0o755))?;

    let files = PACKAGES.map(|name| target.join(format!("doc/{}.json", name.replace('-', "_"))));
    // Both trees write these, and one left behind would be compared with itself.
    files.iter().try_for_each(|file| shell.remove_path(file))?;
    cmd!(shell, "cargo doc --workspace --lib --no-deps --all-features {options...}")
        .env("CARGO_TARGET_DIR", target)
        .env("RUSTDOC", &rustdoc)
        .env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json --cap-lints=allow")
        .run()?;
    files.iter().map(|file| Ok(shell.read_file(file)?.parse()?)).collect()
}

/// Each package's features, and which of its other features each one turns on.
fn features(metadata: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let name = package["name"].as_str().unwrap_or_default();
        for (feature, enabled) in package["features"].as_object().into_iter().flatten() {
            found.insert(format!("{name}: feature `{feature}`"));
            let enabled = enabled.as_array().into_iter().flatten().filter_map(Value::as_str);
            for other in enabled.filter(|other| !other.contains([':', '/'])) {
                found.insert(format!("{name}: `{other}` in feature `{feature}`"));
            }
        }
    }
    found
}
