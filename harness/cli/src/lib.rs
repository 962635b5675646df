//! The `testbay` command line: arguments, rendering and exit codes. The logic is in the crates beside it.
//!
//! On its own this package has `prepare`, `pin`, `clean`, `lint` and `lint-scratch`, which keeps an
//! xtask's build short. The `testbay` package has every command.

// Helpers that only the other commands use are still compiled without them. The full build finds dead code.
#![cfg_attr(not(feature = "all-commands"), allow(dead_code, unused_imports))]

mod commands;
mod examples;
mod exit;
mod help;
mod options;
#[cfg(feature = "all-commands")]
mod stored;
mod ui;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::exit::{Error, Exit};
#[doc(hidden)]
pub use crate::help::with_grouped_commands;
use crate::options::globals::{Format, Globals};
use crate::ui::Ui;

/// A test harness for agent skills and coding agents
#[derive(Parser)]
#[command(name = "testbay", version, propagate_version = true, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

/// Each command's definition, for this repository's own chores. It is hidden so that clap's version
/// is no part of the public interface.
#[doc(hidden)]
pub fn command() -> clap::Command {
    help::with_grouped_commands(Cli::command())
}

/// Runs one command line, whose first item is the program's name, and gives its exit status.
///
/// Another project's xtask gains these commands by passing on what is not its own:
///
/// ```no_run
/// # fn dist() -> std::process::ExitCode { std::process::ExitCode::SUCCESS }
/// fn main() -> std::process::ExitCode {
///     match std::env::args().nth(1).as_deref() {
///         Some("dist") => dist(),
///         _ => testbay_cli::run(std::env::args_os()),
///     }
/// }
/// ```
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    let exit = match parse(&arguments) {
        Ok(cli) => {
            let mut ui = Ui::new(cli.globals);
            ui.arguments = arguments;
            cli.command.run(&ui).unwrap_or_else(|error| ui.fail(error))
        }
        Err(error) => usage(&error, &arguments),
    };
    exit.into()
}

fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    #[cfg(feature = "all-commands")]
    if let Some(cli) = parse_sandbox_call(arguments) {
        return Ok(cli);
    }
    Cli::from_arg_matches(&command().try_get_matches_from(arguments)?)
}

/// An agent calls `testbay sandbox` for each of its commands, and building the whole parser would add a
/// millisecond to each call. Help and usage errors are left to the whole parser.
#[cfg(feature = "all-commands")]
fn parse_sandbox_call(arguments: &[OsString]) -> Option<Cli> {
    #[derive(Parser)]
    struct SandboxCall {
        #[command(subcommand)]
        command: commands::full::Sandbox,
        #[command(flatten)]
        globals: Globals,
    }
    let rest =
        arguments.get(1..).filter(|rest| rest.first().is_some_and(|name| name == "sandbox"))?;
    let SandboxCall { command, globals } = SandboxCall::try_parse_from(rest).ok()?;
    Some(Cli { command: Command::Other(commands::full::OtherCommand::Sandbox(command)), globals })
}

/// Prints help, or a usage error in the format that the arguments asked for.
fn usage(error: &clap::Error, arguments: &[OsString]) -> Exit {
    let options = &arguments[..arguments.iter().position(|a| a == "--").unwrap_or(arguments.len())];
    let wants_json = options.iter().any(|argument| argument == "--format=json")
        || options.windows(2).any(|pair| pair[0] == "--format" && pair[1] == "json");
    if error.use_stderr() && wants_json {
        let text = error.to_string();
        let message = text.trim_start_matches("error: ").trim_end();
        return Ui::new(Globals { format: Some(Format::Json), ..Globals::default() })
            .fail(Error::usage(message));
    }
    let _ = error.print();
    if error.use_stderr() { Exit::INVALID } else { Exit::SUCCESS }
}
