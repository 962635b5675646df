//! `prepare` on three shapes of fixture.

use std::path::Path;

use super::measure::{Table, time_interleaved};
use super::project::{FIXTURE_TASK, Place, Project};

#[derive(clap::Args)]
pub struct Options {
    /// Timed rounds for each contender
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    #[command(flatten)]
    place: Place,
}

enum Baseline {
    Copy,
    Hashing,
}

struct Fixture {
    name: &'static str,
    files: usize,
    bytes: (usize, usize),
    baseline: Baseline,
    at_most: f64,
    under_mib: Option<f64>,
}

const FIXTURES: [Fixture; 3] = [
    Fixture {
        name: "10,000 files of 1-64 KiB",
        files: 10_000,
        bytes: (1 << 10, 64 << 10),
        baseline: Baseline::Copy,
        at_most: 0.9,
        under_mib: None,
    },
    Fixture {
        name: "100,000 files under 1 KiB",
        files: 100_000,
        bytes: (16, 1 << 10),
        baseline: Baseline::Copy,
        at_most: 0.6,
        under_mib: Some(150.0),
    },
    Fixture {
        name: "4 files of 256 MiB",
        files: 4,
        bytes: (256 << 20, 256 << 20),
        baseline: Baseline::Hashing,
        at_most: 1.5,
        under_mib: Some(64.0),
    },
];

pub fn run(options: &Options, release: &Path, table: &mut Table) -> anyhow::Result<()> {
    let debug = std::env::current_exe()?;
    let projects = FIXTURES.iter().map(|_| Project::at(&options.place, release));
    let projects: Vec<Project> = projects.collect::<Result<_, _>>()?;
    for (fixture, project) in FIXTURES.iter().zip(&projects) {
        project.write_fixture(fixture.files, fixture.bytes)?;
        project.write("testbay.toml", FIXTURE_TASK)?;
        project.testbay("pin -q")?;

        let mut copies = 0;
        let mut baseline = || match fixture.baseline {
            Baseline::Copy => {
                copies += 1;
                project.time("cp", &format!("-a fixture copy-{copies}"))
            }
            // The same reads and hashes on as many threads, with nothing written.
            Baseline::Hashing => project.testbay("verify -q"),
        };
        let prepare = |binary: &Path| {
            if matches!(fixture.baseline, Baseline::Hashing) {
                project.testbay("clean -q")?;
            }
            project.time(binary, "prepare -q")
        };
        let [ours, unoptimised, theirs] = time_interleaved(
            options.rounds,
            [&mut || prepare(release), &mut || prepare(&debug), &mut baseline],
        )?;

        let baseline_name =
            if matches!(fixture.baseline, Baseline::Copy) { "cp -a" } else { "hashing alone" };
        let what = format!("{}: prepare / {baseline_name}", fixture.name);
        table.ratio(&what, ours, theirs, fixture.at_most);
        table.ratio(&format!("{}: debug / release", fixture.name), unoptimised, ours, 2.0);
        if let Some(limit) = fixture.under_mib {
            table.memory(&format!("{}: peak memory", fixture.name), ours, limit);
        }
    }
    Ok(())
}
