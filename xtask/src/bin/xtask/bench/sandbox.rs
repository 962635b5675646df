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

/// Fills a temp folder as months of use do: 1,000 files, 200 folders with 200 more in them, and 5 repositories.
fn crowd(temp: &Path) -> anyhow::Result<()> {
    for index in 0..1000 {
        std::fs::write(temp.join(format!("file-{index}")), "")?;
    }
    for index in 0..200 {
        std::fs::create_dir_all(temp.join(format!("folder-{index}/inner")))?;
    }
    for index in 0..5 {
        once(
            Command::new("git").args(["init", "-q", &format!("clone-{index}")]).current_dir(temp),
            &[0],
        )?;
    }
    Ok(())
}

pub fn run(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    for (files, is_crowded, at_most) in [(10, false, 2.0), (10, true, 2.0), (100_000, false, 10.0)]
    {
        let (workspace, temp) = (tempfile::tempdir()?, tempfile::tempdir()?);
        write_project(workspace.path(), files, (0, 0))?;
        once(Command::new("git").args(["init", "-q"]).current_dir(&workspace), &[0])?;
        if is_crowded {
            crowd(temp.path())?;
        }
        once(&mut Command::new("sync"), &[0])?;
        let mut ours = || {
            let mut command = Command::new(testbay);
            once(
                command
                    .args(["sandbox", "run", "--", "true"])
                    .env("TMPDIR", temp.path())
                    .current_dir(&workspace),
                &[0],
            )
        };
        let [ours, bare] =
            time_interleaved(ROUNDS, [&mut ours, &mut || once(&mut bare_launch(), &[0])])?;
        let case =
            if is_crowded { "crowded temp folder".to_owned() } else { format!("{files} files") };
        table.ratio(&format!("{case}: sandbox run / bare bubblewrap"), ours, bare, at_most);
    }
    Ok(())
}
