//! `sandbox run` beside a bare bubblewrap launch.

use std::path::Path;
use std::process::Command;

use super::measure::{Sample, Table, in_parallel, once, time_interleaved};
use super::project::{FIXTURE_TASK, Project};

const ROUNDS: usize = 101;

/// bubblewrap with all its namespaces, a read-only root and nothing else.
fn bare_launch() -> Command {
    let mut command = Command::new("bwrap");
    command.args(
        "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true".split(' '),
    );
    command
}

pub fn bare_launches(count: u64) -> anyhow::Result<Sample> {
    in_parallel(count, bare_launch)
}

/// Fills a temp folder as months of use do: 1,000 files, 200 folders with 200 more in them, and 5 repositories.
const CROWD: &str = "for n in $(seq 0 999); do : > file-$n; done
    for n in $(seq 0 199); do mkdir -p folder-$n/inner; done
    for n in $(seq 0 4); do git init -q clone-$n; done";

pub fn run(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    for (files, is_crowded, at_most) in [(10, false, 2.0), (10, true, 2.0), (100_000, false, 10.0)]
    {
        let (workspace, temp) = (Project::new(testbay)?, Project::new(testbay)?);
        workspace.write_fixture(files, (0, 0))?;
        workspace.write("testbay.toml", FIXTURE_TASK)?;
        workspace.shell("git init -q")?;
        if is_crowded {
            temp.shell(CROWD)?;
        }
        once(&mut Command::new("sync"), &[0])?;
        let mut ours = || {
            let mut command = Command::new(testbay);
            command.args(["sandbox", "run", "--", "true"]).env("TMPDIR", temp.path());
            once(command.current_dir(workspace.path()), &[0])
        };
        let [ours, bare] =
            time_interleaved(ROUNDS, [&mut ours, &mut || once(&mut bare_launch(), &[0])])?;
        let case =
            if is_crowded { "crowded temp folder".to_owned() } else { format!("{files} files") };
        table.ratio(&format!("{case}: sandbox run / bare bubblewrap"), ours, bare, at_most);
    }
    Ok(())
}
