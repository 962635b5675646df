//! A clean debug build of a project that depends on the library, with its features and without.

use std::process::Command;

use super::measure::{Sample, Table, once};

pub fn run(table: &mut Table) -> anyhow::Result<()> {
    let (all, least) = (clean_build(true)?, clean_build(false)?);
    table.note("clean build: no features / default features", least, all);
    Ok(())
}

fn clean_build(has_features: bool) -> anyhow::Result<Sample> {
    let (project, repository) = (tempfile::tempdir()?, crate::repository());
    let dependency = format!(
        "path = '{}'\ndefault-features = {has_features}",
        repository.join("harness").display()
    );
    std::fs::write(
        project.path().join("Cargo.toml"),
        format!(
            "[package]\nname = 'user'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[dependencies.testbay-harness]\n{dependency}"
        ),
    )?;
    std::fs::write(project.path().join("lib.rs"), "")?;
    std::fs::copy(repository.join("Cargo.lock"), project.path().join("Cargo.lock"))?;
    let cargo = |arguments: &str| {
        once(Command::new("cargo").args(arguments.split(' ')).current_dir(&project), &[0])
    };
    cargo("fetch --quiet")?;
    cargo("build --quiet --target-dir target")
}
