//! The checks that every change must pass.

use xshell::{Shell, cmd};

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    cmd!(shell, "cargo fmt --check").run()?;
    cmd!(shell, "cargo clippy --all-targets --all-features -- -D warnings").run()?;
    crate::docs::run(true)?;
    crate::surface::run(shell, true)?;
    cmd!(shell, "cargo test").run()?;
    Ok(())
}

/// The packages as others build them. Each set of features compiles the dependencies again, so this is a job
/// of its own.
pub fn packages(shell: &Shell) -> anyhow::Result<()> {
    for feature in ["source", "lint", "run"] {
        cmd!(shell, "cargo clippy -p testbay-harness --no-default-features --features {feature} -- -D warnings").run()?;
    }
    cmd!(shell, "cargo clippy -p testbay-cli --all-targets -- -D warnings").run()?;
    cmd!(shell, "cargo doc --workspace --lib --no-deps --all-features")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    // Those need `cargo xtask dist` first, and the other job runs them.
    cmd!(shell, "cargo test --test it -- --ignored --skip prebuilt::").run()?;
    Ok(())
}
