//! `sandbox run` beside a bare bubblewrap launch.

use std::path::Path;
use std::process::Command;

use super::measure::{Table, once, race};
use super::prepare::write_project;

const ROUNDS: usize = 101;

/// bubblewrap with all its namespaces, a read-only root and nothing else.
pub fn bare_launch() -> Command {
    let mut command = Command::new("bwrap");
    command.args(
        "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true".split(' '),
    );
    command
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
        let [ours, bare] = race(ROUNDS, [&mut ours, &mut || once(&mut bare_launch(), &[0])])?;
        table.ratio(&format!("{files} files: sandbox run / bare bubblewrap"), ours, bare, at_most);
    }
    Ok(())
}
