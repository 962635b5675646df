//! Many attempts at one large fixture, beside as many `cp -a`.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::measure::{Sample, Table, once, time_interleaved};
use super::prepare::write_project;

const ATTEMPTS: usize = 50;
const TASK: &str = "prompt = \"prompt\"\n[[task.check]]\ncommand = \"test -e answer\"\n[[agent]]\nid = \"a\"\ncommand = \": > answer\"\n";

#[derive(clap::Args)]
pub struct Options {
    /// Work in this folder, to measure its file system [default: the temp folder]
    #[arg(long, value_name = "DIR")]
    within: Option<PathBuf>,
}

pub fn run(options: &Options, testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    // Removed only at the end: ext4 is slow to reuse inodes that were freed moments ago.
    let project = tempfile::tempdir_in(options.within.clone().unwrap_or_else(std::env::temp_dir))?;
    write_project(project.path(), 10_000, (256, 8 << 10))?;
    let manifest = project.path().join("testbay.toml");
    std::fs::write(
        &manifest,
        format!("repetitions = {ATTEMPTS}\n{}{TASK}", std::fs::read_to_string(&manifest)?),
    )?;
    std::fs::write(project.path().join("prompt"), "Go.")?;
    let shell = |script: &str| -> anyhow::Result<Sample> {
        once(&mut Command::new("sync"), &[0])?;
        once(Command::new("sh").args(["-ec", script]).arg(testbay).current_dir(&project), &[0])
    };
    shell("$0 pin -q")?;
    let copies = format!(
        "d=$(mktemp -d copies.XXXXXX); for n in $(seq {ATTEMPTS}); do cp -a fixture $d/$n; done"
    );
    let [copied, prepared] =
        time_interleaved(1, [&mut || shell(&copies), &mut || shell("$0 prepare -q")])?;
    let what = |ours: &str| format!("{ATTEMPTS} attempts of 10,000 files: {ours} / cp -a");
    table.ratio(&what("prepare"), prepared, copied, 0.8);
    table.ratio(&what("run --overlay"), shell("$0 run -q --overlay")?, copied, 0.1);
    table.note(&what("the same, --keep none"), shell("$0 run -q --overlay --keep none")?, copied);
    table.ratio(&what("run"), shell("$0 run -q")?, copied, 0.8);
    Ok(())
}
