//! Helpers for the tests of every crate.

#![expect(
    clippy::unwrap_used,
    reason = "only tests call these helpers, and a panic fails the test"
)]

use proptest::test_runner::{Config, RngSeed};

/// A property test that draws the same cases on every run, unless `PROPTEST_RNG_SEED` or
/// `PROPTEST_CASES` asks for others.
pub fn seeded(cases: u32) -> Config {
    let from_env = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { from_env.cases } else { cases },
        rng_seed: match from_env.rng_seed {
            RngSeed::Random => RngSeed::Fixed(0x7e57_ba11),
            chosen => chosen,
        },
        failure_persistence: None,
        ..from_env
    }
}

/// `text` after a few random cuts, repeats and insertions: a fuzzer for parsers.
pub fn mutated(text: &'static str) -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::prelude::*;
    let edit =
        (any::<prop::sample::Index>(), 0..40_usize, 0..3_usize, "[ -~\n\r\t\\x00é\u{202e}]{0,3}");
    prop::collection::vec(edit, 1..6).prop_map(move |edits| {
        edits.into_iter().fold(text.to_owned(), |mut text, (at, length, copies, noise)| {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            let span = start..text.floor_char_boundary(start + length);
            text.replace_range(span.clone(), &(text[span].repeat(copies) + &noise));
            text
        })
    })
}

/// Prints why a test cannot run on this machine. In CI that is a failure.
pub fn skip(reason: &str) {
    use std::io::Write;
    assert!(std::env::var_os("CI").is_none(), "{reason}, and CI must run every test");
    // Not `eprintln!`, which the test runner would swallow.
    let _ = writeln!(
        std::io::stderr(),
        "skipped {}: {reason}",
        std::thread::current().name().unwrap_or("a test")
    );
}

/// When the tests run as root, runs those that match `filter` once more as an ordinary user.
pub fn again_as_ordinary_user(filter: &str) {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    const USER: u32 = 60999;

    if !rustix::process::geteuid().is_root() {
        return;
    }
    // The build folder may be out of that user's reach.
    let temp = tempfile::tempdir().unwrap();
    std::fs::set_permissions(temp.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let copy = temp.path().join("tests");
    // Not `fs::copy`: a child of another test could inherit the open file, and exec would fail with ETXTBSY.
    let this_program = std::env::current_exe().unwrap();
    assert!(Command::new("cp").arg(this_program).arg(&copy).status().unwrap().success());
    let mut command = Command::new(copy);
    command
        .arg(filter)
        .uid(USER)
        .gid(USER)
        .current_dir(temp.path())
        .env("HOME", temp.path())
        .env("TMPDIR", temp.path());
    let output = command.env("PATH", "/usr/local/bin:/usr/bin:/bin").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && !said.contains(" 0 passed"),
        "{said}{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
