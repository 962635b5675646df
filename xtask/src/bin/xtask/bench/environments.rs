//! A slow set-up with and without its snapshot, and attempts on an image.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Context;
use rayon::prelude::*;

use super::measure::{Sample, Table, once, time_interleaved};
use super::prepare::write_project;

const TASK: &str = "prompt_text = 'Go.'\n[[task.check]]\ncommand = 'test -e answer'\n[[agent]]\nid = 'a'\ncommand = ': > answer'\n";
const TRIALS_ON_IMAGE: usize = 200;

#[derive(clap::Args)]
pub struct ImageOptions {
    /// An OCI layout of an image that has a shell
    #[arg(value_name = "DIR")]
    layout: PathBuf,
}

/// Runs a shell command in `project`, with `$0` as testbay.
fn shell(testbay: &Path, project: &Path, script: &str) -> anyhow::Result<Sample> {
    once(&mut Command::new("sync"), &[0])?;
    once(
        Command::new("sh")
            .args(["-ec", script])
            .arg(testbay)
            .env("TESTBAY_HOME", project.join("home"))
            .current_dir(project),
        &[0],
    )
}

fn disk_mib(folder: &Path) -> anyhow::Result<f64> {
    let printed = String::from_utf8(Command::new("du").arg("-sm").arg(folder).output()?.stdout)?;
    Ok(printed.split_whitespace().next().context("du printed nothing")?.parse()?)
}

pub fn setup(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = tempfile::tempdir()?;
    let project = project.path();
    write_project(project, 30_000, (256, 4 << 10))?;
    shell(testbay, project, "mkdir packages; tar -czf packages/all.tgz fixture; rm -r fixture")?;
    // Each has its own output root, and none is removed until the end: ext4 is slow to reuse inodes.
    let run = |root: &str, policy: &str, flags: &str| {
        let setup = "assets = [{ source = 'packages' }]\nsetup = 'tar -xzf all.tgz && rm all.tgz'";
        let top =
            format!("output_root = '{root}'\nsetup_cache_policy = '{policy}'\nrepetitions = 50");
        std::fs::write(
            project.join("testbay.toml"),
            format!("{top}\n[[task]]\nid = 't'\n{setup}\n{TASK}"),
        )?;
        anyhow::Ok((
            shell(testbay, project, &format!("$0 run -q --unlocked {flags}"))?,
            disk_mib(&project.join(root))?,
        ))
    };
    let (layers, copies, isolated) =
        (run("a", "snapshot", "--overlay")?, run("b", "snapshot", "")?, run("c", "isolated", "")?);
    table.ratio("50 trials: snapshot and --overlay / isolated", layers.0, isolated.0, 0.15);
    table.size_ratio("the same, on disk", layers.1, isolated.1, 0.05);
    table.note("50 trials: snapshot alone / isolated", copies.0, isolated.0);
    Ok(())
}

pub fn image(options: &ImageOptions, testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = tempfile::tempdir()?;
    let (project, layout) = (project.path(), options.layout.canonicalize()?);
    let image = serde_json::to_string(&format!("oci:{}", layout.display()))?;
    std::fs::write(
        project.join("testbay.toml"),
        format!("setup_cache_policy = 'snapshot'\n[[task]]\nid = 't'\nimage = {image}\n{TASK}"),
    )?;
    shell(testbay, project, "$0 pin -q; $0 run -q")?;
    let cached = std::fs::read_dir(project.join("home/cache/images"))?.flatten();
    let root = cached
        .map(|entry| entry.path().join("rootfs"))
        .find(|root| root.is_dir())
        .context("no image was unpacked")?;

    let launches = |command: &(dyn Fn() -> Command + Sync), count: usize| {
        let start = Instant::now();
        (0..count).into_par_iter().try_for_each(|_| once(&mut command(), &[0]).map(drop))?;
        anyhow::Ok(Sample { time: start.elapsed(), peak_mib: 0.0 })
    };
    let bare = || {
        let mut command = Command::new("bwrap");
        command
            .args(["--unshare-all", "--die-with-parent", "--ro-bind"])
            .arg(&root)
            .args("/ --dev /dev --proc /proc /bin/sh -c :".split(' '));
        command
    };
    let mut trials =
        || shell(testbay, project, &format!("$0 run -q --repetitions {TRIALS_ON_IMAGE}"));
    let [ours, bare] =
        time_interleaved(3, [&mut trials, &mut || launches(&bare, 2 * TRIALS_ON_IMAGE)])?;
    table.ratio("200 trials on an image / 400 bare launches on it", ours, bare, 3.0);

    let podman = || {
        let mut command = Command::new("podman");
        command.args([
            "run",
            "--rm",
            "--network=none",
            "--ulimit=host",
            "--rootfs",
            &format!("{}:O", root.display()),
            "/bin/sh",
            "-c",
            ":",
        ]);
        command
    };
    match once(&mut podman(), &[0]) {
        Ok(_) => {
            // A tenth as many, as each takes far longer.
            let mut few = launches(&podman, 2 * TRIALS_ON_IMAGE / 10)?;
            few.time *= 10;
            table.note("the same / 400 of `podman run`, going by 40", ours, few);
        }
        Err(error) => println!("podman was not timed: {error}"),
    }
    Ok(())
}
