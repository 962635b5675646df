//! `sandbox run` beside a bare bubblewrap launch.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use rayon::prelude::*;

use super::measure::{Sample, Table, once, time_interleaved};
use super::prepare::write_project;

const ROUNDS: usize = 101;

/// bubblewrap with all its namespaces, a read-only root and nothing else.
fn bare_launch() -> Command {
    let mut command = Command::new("bwrap");
    command.args(
        "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true".split(' '),
    );
    command
}

/// Times `count` bare launches, as many at once as testbay would make.
pub fn bare_launches(count: u64) -> anyhow::Result<Sample> {
    let start = Instant::now();
    (0..count).into_par_iter().try_for_each(|_| once(&mut bare_launch(), &[0]).map(drop))?;
    Ok(Sample { time: start.elapsed(), peak_mib: 0.0 })
}

pub fn run(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    for (files, at_most) in [(10, 2.5), (100_000, 10.0)] {
        let workspace = tempfile::tempdir()?;
        write_project(workspace.path(), files, (0, 0))?;
        once(Command::new("git").args(["init", "-q"]).current_dir(&workspace), &[0])?;
        once(&mut Command::new("sync"), &[0])?;
        let mut ours = || {
            once(
                Command::new(testbay)
                    .args(["sandbox", "run", "--", "true"])
                    .current_dir(&workspace),
                &[0],
            )
        };
        let [ours, bare] =
            time_interleaved(ROUNDS, [&mut ours, &mut || once(&mut bare_launch(), &[0])])?;
        table.ratio(&format!("{files} files: sandbox run / bare bubblewrap"), ours, bare, at_most);
    }
    Ok(())
}
