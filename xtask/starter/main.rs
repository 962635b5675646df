//! `cargo xtask`: builds the smallest program that has the command, and starts it.
//!
//! It has no dependencies, so that nothing is compiled before the command is known.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// The commands of `testbay-cli` without its `all-commands`, which builds in less than half the time.
const QUICK_COMMANDS: [&str; 5] = ["prepare", "pin", "clean", "lint", "lint-scratch"];
/// What `cargo run` sets for the program. Build scripts watch some of these, so a build that inherited them
/// would compile those crates again.
const SET_BY_CARGO: [&str; 4] =
    ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_CRATE_", "CARGO_PRIMARY_PACKAGE"];
const HELP: &str = "\
Usage: cargo xtask <COMMAND>

Examples:
  cargo xtask run
  cargo xtask prepare
  cargo xtask lint-scratch

`cargo xtask help` builds testbay, and lists its commands and this repository's chores.";

fn main() -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or("--help".into());
    if first == "--help" || first == "-h" {
        println!("{HELP}");
        return ExitCode::SUCCESS;
    }
    build_and_start(QUICK_COMMANDS.iter().any(|quick| first == *quick)).unwrap_or_else(|error| {
        eprintln!("error: cannot start xtask: {error}");
        ExitCode::FAILURE
    })
}

/// It does not use `cargo run`, which would set those variables again for the chores that call cargo.
fn build_and_start(is_quick: bool) -> std::io::Result<ExitCode> {
    let beside = |path| std::env::current_exe().map(|own| own.with_file_name(path));
    let whole = beside("../xtask")?;
    // The two builds share few dependencies, so once the whole one exists it serves every command.
    let (program, target) = if is_quick && !whole.exists() {
        (beside("quick")?, "--package testbay-cli --example quick")
    } else {
        (whole, "--package testbay --features xtask --bin xtask")
    };
    let mut cargo = command(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    if !cargo.args(["build", "--quiet"]).args(target.split(' ')).status()?.success() {
        return Ok(ExitCode::FAILURE);
    }
    Err(command(program).args(std::env::args_os().skip(1)).exec())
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
