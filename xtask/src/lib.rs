//! The whole `testbay` command line. `testbay-cli` has its code.

use std::ffi::OsString;
use std::process::ExitCode;

#[doc(hidden)]
pub use testbay_cli::command;

/// Runs one command line, whose first item is the program's name, and gives its exit status.
///
/// Another project's xtask gains every command by passing on what is not its own:
///
/// ```no_run
/// # fn dist() -> std::process::ExitCode { std::process::ExitCode::SUCCESS }
/// fn main() -> std::process::ExitCode {
///     match std::env::args().nth(1).as_deref() {
///         Some("dist") => dist(),
///         _ => testbay::run(std::env::args_os()),
///     }
/// }
/// ```
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    testbay_cli::run(arguments)
}
