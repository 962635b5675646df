//! Clean debug builds: this repository's xtask beside the released one's, and other projects' xtasks.

use std::path::Path;
use std::process::Command;

use xshell::{Shell, cmd};

use super::measure::{Sample, Table, once};

/// The commit whose build time is the peer. It must be in the clone.
const RELEASED_COMMIT: &str = "69fa1e611786b0be4e4af656f8dec72cace4f35d";

pub fn run(shell: &Shell, table: &mut Table) -> anyhow::Result<()> {
    let work = tempfile::tempdir()?;
    let (archive, released) = (work.path().join("released.tar"), work.path());
    cmd!(shell, "git archive --output {archive} {RELEASED_COMMIT}").run()?;
    cmd!(shell, "tar -xf {archive} -C {released}").run()?;
    let lint = "xtask lint-scratch --quiet fixtures/skills";
    let (ours, released) = (from_clean(crate::repository(), lint)?, from_clean(released, lint)?);
    table.ratio("cold `cargo xtask lint-scratch` / the released commit's", ours, released, 0.75);

    let (few, all) = (other_xtask("testbay-cli", "harness/cli")?, other_xtask("testbay", ".")?);
    table.ratio("another project's xtask: testbay-cli / testbay", few, all, 0.5);
    Ok(())
}

/// Builds a project that depends on this package, which is in this folder of the repository.
fn other_xtask(package: &str, folder: &str) -> anyhow::Result<Sample> {
    let (project, repository) = (tempfile::tempdir()?, crate::repository());
    let dependency = format!("{package}.path = '{}'", repository.join(folder).display());
    let manifest = format!(
        "[package]\nname = 'xtask'\nedition = '2024'\n[[bin]]\nname = 'xtask'\npath = 'main.rs'\n[dependencies]\n{dependency}"
    );
    std::fs::write(project.path().join("Cargo.toml"), manifest)?;
    let main = format!(
        "fn main() -> std::process::ExitCode {{ {}::run(std::env::args_os()) }}",
        package.replace('-', "_")
    );
    std::fs::write(project.path().join("main.rs"), main)?;
    std::fs::copy(repository.join("Cargo.lock"), project.path().join("Cargo.lock"))?;
    from_clean(project.path(), "build --quiet")
}

/// Times cargo with these arguments and an empty target folder. Downloads are not timed.
fn from_clean(project: &Path, arguments: &str) -> anyhow::Result<Sample> {
    let target = tempfile::tempdir()?;
    let cargo = |arguments: &str| {
        let mut cargo = Command::new("cargo");
        once(
            cargo
                .args(arguments.split(' '))
                .current_dir(project)
                .env("CARGO_TARGET_DIR", target.path()),
            &[0],
        )
    };
    cargo("fetch --quiet")?;
    cargo(arguments)
}
