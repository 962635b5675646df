//! For other projects' own tests. Unlike the rest of the library, these panic and print, as a test does.
//!
//! Each finds the nearest `testbay.toml` at or above the package that is being tested.

#[cfg(feature = "libtest")]
mod evals;
#[cfg(feature = "libtest")]
mod validation;
mod workspace;

#[cfg(feature = "libtest")]
pub use evals::run_evals;
#[cfg(feature = "libtest")]
pub use validation::validate_tasks;
pub use workspace::{Workspace, workspace};

/// cargo and cargo-nextest both start a test in its package's folder, and both also name that folder.
fn package_root() -> std::path::PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR").map_or(".".into(), Into::into)
}

#[track_caller]
fn or_fail<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Panics, listing the findings, unless `testbay lint` would pass these skills. A relative path starts
/// at the package, and one that holds nothing to lint fails too.
///
/// ```
/// # let skills = tempfile::tempdir()?;
/// # std::fs::write(skills.path().join("notes.sh"), "echo Keep notes in the project.")?;
/// testbay_harness::testing::assert_clean(&skills);
/// # Ok::<(), std::io::Error>(())
/// ```
#[cfg(feature = "lint")]
#[track_caller]
pub fn assert_clean(skills: impl AsRef<std::path::Path>) {
    use testbay_base::text::printable;
    let project = or_fail(testbay_tasks::manifest::Project::discover_if_any(package_root()));
    let options = testbay_lint::Options {
        suite_faults: Some(testbay_tasks::source::suite_faults),
        ..project.map(|project| project.lint_options()).unwrap_or_default()
    };
    let report = or_fail(testbay_lint::lint(&[package_root().join(skills)], &options));
    let findings = report.findings.iter().map(|f| {
        format!("{}:{}:{}: [{}] {}; {}", f.path, f.line, f.column, f.rule, f.message, f.help)
    });
    let unreadable: Vec<_> = report.skipped.iter().filter(|file| file.unreadable).collect();
    let unread = unreadable.iter().map(|file| format!("{}: {}", file.path, file.reason));
    let lines: String =
        findings.chain(unread).map(|line| format!("\n{}", printable(&line))).collect();
    assert!(report.passed() && unreadable.is_empty(), "the skills are not clean:{lines}");
}
