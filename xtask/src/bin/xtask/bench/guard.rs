//! `check-guard` beside as many bare bubblewrap launches as it makes.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;

use super::measure::{Table, once, time_interleaved};
use super::sandbox::bare_launches;

#[derive(clap::Args)]
pub struct Options {
    /// A folder of skills with guards
    #[arg(value_name = "DIR", default_value = "fixtures/skills")]
    folder: PathBuf,
}

pub fn run(options: &Options, testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let check = || {
        let mut command = Command::new(testbay);
        command.args(["check-guard", "--format", "json"]).current_dir(&options.folder);
        command
    };
    let report: serde_json::Value = serde_json::from_slice(&check().output()?.stdout)?;
    let launches =
        report["launches"].as_u64().with_context(|| format!("check-guard said {report}"))?;
    let guards = report["guards"].as_array().map_or(0, Vec::len);
    let [ours, bare] = time_interleaved(
        7,
        [&mut || once(&mut check(), &[0, 1]), &mut || bare_launches(launches)],
    )?;
    let what = format!("{guards} guards: check-guard / {launches} bare launches");
    table.ratio(&what, ours, bare, 4.0);
    Ok(())
}
