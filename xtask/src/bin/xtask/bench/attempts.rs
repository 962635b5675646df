//! Many attempts at one large fixture, beside as many `cp -a`.

use std::path::Path;

use super::measure::{Table, time_interleaved};
use super::project::{FIXTURE_TASK, Place, Project, TRIVIAL_WORK};

const ATTEMPTS: usize = 50;

pub fn run(place: &Place, testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = Project::at(place, testbay)?;
    project.write_fixture(10_000, (256, 8 << 10))?;
    project.write(
        "testbay.toml",
        &format!("repetitions = {ATTEMPTS}\n{FIXTURE_TASK}{TRIVIAL_WORK}"),
    )?;
    project.testbay("pin -q")?;
    let copies = format!(
        "d=$(mktemp -d copies.XXXXXX); for n in $(seq {ATTEMPTS}); do cp -a fixture $d/$n; done"
    );
    let [copied, prepared] = time_interleaved(
        1,
        [&mut || project.shell(&copies), &mut || project.testbay("prepare -q")],
    )?;
    let what = |ours: &str| format!("{ATTEMPTS} attempts of 10,000 files: {ours} / cp -a");
    table.ratio(&what("prepare"), prepared, copied, 0.8);
    table.ratio(&what("run --overlay"), project.testbay("run -q --overlay")?, copied, 0.1);
    table.note(
        &what("the same, --keep none"),
        project.testbay("run -q --overlay --keep none")?,
        copied,
    );
    table.ratio(&what("run"), project.testbay("run -q")?, copied, 0.8);
    Ok(())
}
