//! An xtask with only `prepare`, the lint and their companions. This repository's `cargo xtask` starts it for those.

fn main() -> std::process::ExitCode {
    testbay_cli::run(std::env::args_os())
}
