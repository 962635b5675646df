//! This repository's `cargo xtask`. It has `prepare` and the lint, and builds the rest of testbay only when a
//! command needs that.
//!
//! It is an example because a second package with a binary would break a bare `cargo install --git`.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// What `cargo run` sets for the program. Build scripts watch some of these, so a build that inherited them
/// would compile those crates again.
const SET_BY_CARGO: [&str; 4] =
    ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_CRATE_", "CARGO_PRIMARY_PACKAGE"];

fn main() -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or("--help".into());
    if first == "--help" || first == "-h" {
        let own = "Examples:\n  cargo xtask prepare\n  cargo xtask lint-scratch\n\n\
            `run`, the other commands and this repository's chores are built when first used.\n\
            `cargo xtask help` lists them.";
        let printed = testbay_cli::command().bin_name("cargo xtask").after_help(own).print_help();
        return if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    } else if testbay_cli::command().find_subcommand(first).is_some() {
        return testbay_cli::run(std::env::args_os());
    }
    run_whole_xtask().unwrap_or_else(|error| {
        eprintln!("error: cannot start the rest of xtask: {error}");
        ExitCode::FAILURE
    })
}

/// It does not use `cargo run`, which would set those variables again for the chores that call cargo.
fn run_whole_xtask() -> std::io::Result<ExitCode> {
    let mut cargo = command(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    if !cargo
        .args("build --quiet --package testbay --features xtask --bin xtask".split(' '))
        .status()?
        .success()
    {
        return Ok(ExitCode::FAILURE);
    }
    let whole = std::env::current_exe()?.with_file_name("../xtask");
    Err(command(whole).args(std::env::args_os().skip(1)).exec())
}

fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if SET_BY_CARGO.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}
