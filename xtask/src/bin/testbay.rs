//! The installed binary.

fn main() -> std::process::ExitCode {
    testbay::run(std::env::args_os())
}
