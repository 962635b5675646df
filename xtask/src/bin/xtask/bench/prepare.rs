//! `prepare` on three shapes of fixture.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::measure::{Sample, Table, once, time_interleaved};

#[derive(clap::Args)]
pub struct Options {
    /// Timed rounds for each contender
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Work in this folder, to measure its file system [default: the temp folder]
    #[arg(long, value_name = "DIR")]
    within: Option<PathBuf>,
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
    // Removed only at the end: ext4 is slow to reuse inodes that were freed moments ago.
    let scratch = tempfile::tempdir_in(options.within.clone().unwrap_or_else(std::env::temp_dir))?;
    for (index, fixture) in FIXTURES.iter().enumerate() {
        let project = &scratch.path().join(index.to_string());
        write_project(project, fixture.files, fixture.bytes)?;
        let testbay = |binary: &Path, command: &str| {
            time_after_sync(project, Command::new(binary).args([command, "-q"]))
        };
        testbay(release, "pin")?;

        let mut copies = 0;
        let mut baseline = || match fixture.baseline {
            Baseline::Copy => {
                copies += 1;
                time_after_sync(
                    project,
                    Command::new("cp").args(["-a", "fixture", &format!("copy-{copies}")]),
                )
            }
            // The same reads and hashes on as many threads, with nothing written.
            Baseline::Hashing => testbay(release, "verify"),
        };
        let prepare = |binary: &Path| {
            if matches!(fixture.baseline, Baseline::Hashing) {
                testbay(release, "clean")?;
            }
            testbay(binary, "prepare")
        };
        let [ours, unoptimised, theirs] = time_interleaved(
            options.rounds,
            [&mut || prepare(release), &mut || prepare(&debug), &mut baseline],
        )?;

        let baseline_name =
            if matches!(fixture.baseline, Baseline::Copy) { "cp -a" } else { "hashing alone" };
        table.ratio(
            &format!("{}: prepare / {baseline_name}", fixture.name),
            ours,
            theirs,
            fixture.at_most,
        );
        table.ratio(&format!("{}: debug / release", fixture.name), unoptimised, ours, 2.0);
        if let Some(limit) = fixture.under_mib {
            table.memory(&format!("{}: peak memory", fixture.name), ours, limit);
        }
    }
    Ok(())
}

/// Times a command once earlier writes have reached the disk, so that it does not pay for them.
fn time_after_sync(folder: &Path, command: &mut Command) -> anyhow::Result<Sample> {
    once(&mut Command::new("sync"), &[0])?;
    once(command.current_dir(folder), &[0])
}

/// A project with one task of `files` files, a hundred to a folder, the same on every run.
pub fn write_project(
    root: &Path,
    files: usize,
    (min_bytes, max_bytes): (usize, usize),
) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = vec![0; 1 << 20];
    random.fill(&mut noise);
    for index in 0..files {
        let folder = root.join(format!("fixture/part-{}/folder-{}", index / 10_000, index / 100));
        if index % 100 == 0 {
            std::fs::create_dir_all(&folder)?;
        }
        let mut file = std::fs::File::create(folder.join(format!("file-{index}.dat")))?;
        let mut remaining = random.usize(min_bytes..=max_bytes);
        while remaining > 0 {
            let chunk = &noise[random.usize(..noise.len() / 2)..];
            remaining -= file.write(&chunk[..remaining.min(chunk.len())])?;
        }
    }
    let manifest = "[[task]]\nid = \"bench\"\nassets = [{ source = \"fixture\" }]\n";
    Ok(std::fs::write(root.join("testbay.toml"), manifest)?)
}
