//! The installed binary.

// Parsing is mostly small allocations, tree-sitter's included. The library leaves this choice to its user.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    testbay::run(std::env::args_os())
}
