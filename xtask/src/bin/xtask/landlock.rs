//! Runs the end-to-end tests as on a machine without bubblewrap, where Landlock takes over.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

/// These take most of the time, and test the agents, the statistics or the pages, or need bubblewrap.
const NOT_ABOUT_LANDLOCK: &str = "action:: agents::acp agents::odd_skills agents::programs evals::checks evals::editing \
    evals::spending evals::vendors evals::verdicts evals::view guide:: images:: lint:: report:: runners:: shards::";

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    cmd!(shell, "cargo test --test it --no-run").run()?;
    // bubblewrap covers its own program, for these processes alone, and confines nothing else.
    let program = cmd!(shell, "sh -c 'command -v bwrap'").read().context("bwrap is not on PATH")?;
    let program = std::fs::canonicalize(program)?;
    let skip = NOT_ABOUT_LANDLOCK.split_whitespace().flat_map(|name| ["--skip", name]);
    let output = cmd!(
        shell,
        "bwrap --dev-bind / / --ro-bind /dev/null {program} cargo test --test it -- {skip...}"
    )
    // With these, the tests fail unless Landlock is the only back end that works, and skip only
    // for an ability that it lacks.
    .env("TESTBAY_TEST_BACKEND", "landlock")
    .env("CI", "true")
    .ignore_status()
    .output()?;
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    eprint!("{stderr}");
    print!("{stdout}");
    ensure!(output.status.success(), "the tests failed under Landlock");

    let total: usize = stdout
        .rsplit_once("test result: ok. ")
        .and_then(|(_, counts)| counts.split(' ').next()?.parse().ok())
        .context("the test runner did not say how many tests passed")?;
    let skipped: BTreeSet<_> = stderr
        .lines()
        .filter_map(|line| line.strip_prefix("skipped ")?.split(' ').next())
        .collect();
    let skipped = skipped.len();
    eprintln!("Under Landlock, {skipped} of {total} tests skipped all or part of their work.");
    ensure!(skipped > 0, "some tests need bubblewrap, so the skips were not counted");
    ensure!(skipped * 4 <= total, "more than a quarter of the tests skipped");
    Ok(())
}
