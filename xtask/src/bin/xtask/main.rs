//! `cargo xtask`: every testbay command, plus this repository's own chores.

mod bench;
mod ci;
mod dist;
mod docs;
mod landlock;
mod slurm;
mod stress;
mod surface;
mod test_project;

#[allow(dead_code, clippy::unwrap_used, reason = "it is a helper of the tests")]
#[path = "../../../../tests/it/hosted.rs"]
mod hosted;
#[allow(dead_code, clippy::unwrap_used, reason = "it is a helper of the tests")]
#[path = "../../../../tests/it/mock_model.rs"]
mod mock_model;
#[allow(dead_code, clippy::unwrap_used, reason = "it is a helper of the tests")]
#[path = "../../../../tests/it/server.rs"]
mod server;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{FromArgMatches, Subcommand};
use xshell::{Shell, cmd};

#[derive(Subcommand)]
enum Chore {
    /// Check formatting, run clippy and run the tests
    Ci,
    /// Check each feature alone, and build the packages inside other projects
    Packages,
    /// Write the wheel, the npm packages and the archive to target/dist
    Dist(dist::Options),
    /// Write the generated pages in docs/
    Docs,
    /// Add new commands, flags and manifest keys to surface.txt, and fail if anything in it is gone
    Surface,
    /// Run the end-to-end tests without bubblewrap, and fail if more than a quarter skip
    Landlock,
    /// Measure a command beside its peer, in a release build
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Kill commands at random moments, and try a failing machine and hostile agents
    Stress(stress::Stress),
    /// Run the sbatch script on a real Slurm, started on loopback for the purpose (needs root)
    Slurm,
}

fn main() -> ExitCode {
    let command =
        testbay_cli::with_grouped_commands(Chore::augment_subcommands(testbay::command()))
            .bin_name("cargo xtask");
    let is_own =
        |word: &str| Chore::has_subcommand(word) || matches!(word, "help" | "-h" | "--help");
    if std::env::args_os().nth(1).is_some_and(|word| !word.to_str().is_some_and(is_own)) {
        return testbay::run(std::env::args_os());
    }
    let chore =
        Chore::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    match run(chore) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(chore: Chore) -> anyhow::Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(repository());
    match chore {
        Chore::Ci => ci::run(&shell),
        Chore::Packages => ci::packages(&shell),
        Chore::Stress(stress) => stress.run(),
        Chore::Slurm => slurm::run(),
        Chore::Dist(options) => dist::run(&shell, &options),
        Chore::Docs => docs::run(false),
        Chore::Surface => surface::run(&shell, false),
        Chore::Landlock => landlock::run(&shell),
        Chore::Bench(bench) => bench.run(&shell),
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn target_folder(shell: &Shell) -> anyhow::Result<PathBuf> {
    let metadata = cargo_metadata(shell)?;
    Ok(metadata["target_directory"].as_str().context("cargo named no target folder")?.into())
}

fn cargo_metadata(shell: &Shell) -> anyhow::Result<serde_json::Value> {
    Ok(cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?.parse()?)
}
