//! A slow set-up with and without its snapshot, and attempts on an image.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;

use super::measure::{Table, in_parallel, once, time_interleaved};
use super::project::{Project, TRIVIAL_WORK};

const TRIALS_ON_IMAGE: u64 = 200;

#[derive(clap::Args)]
pub struct ImageOptions {
    /// An OCI layout of an image that has a shell
    #[arg(value_name = "DIR")]
    layout: PathBuf,
}

fn disk_mib(folder: &Path) -> anyhow::Result<f64> {
    let printed = String::from_utf8(Command::new("du").arg("-sm").arg(folder).output()?.stdout)?;
    Ok(printed.split_whitespace().next().context("du printed nothing")?.parse()?)
}

pub fn setup(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = Project::new(testbay)?;
    project.write_fixture(30_000, (256, 4 << 10))?;
    project.shell("mkdir packages; tar -czf packages/all.tgz fixture; rm -r fixture")?;
    // Each run has its own output root, and none is removed until the end: ext4 is slow to reuse inodes.
    let run = |root: &str, policy: &str, flags: &str| {
        let setup = "assets = [{ source = 'packages' }]\nsetup = 'tar -xzf all.tgz && rm all.tgz'";
        let top =
            format!("output_root = '{root}'\nsetup_cache_policy = '{policy}'\nrepetitions = 50");
        project.write(
            "testbay.toml",
            &format!("{top}\n[[task]]\nid = 't'\n{setup}\n{TRIVIAL_WORK}"),
        )?;
        let sample = project.testbay(&format!("run -q --unlocked {flags}"))?;
        anyhow::Ok((sample, disk_mib(&project.path().join(root))?))
    };
    let (layers, copies, isolated) =
        (run("a", "snapshot", "--overlay")?, run("b", "snapshot", "")?, run("c", "isolated", "")?);
    table.ratio("50 trials: snapshot and --overlay / isolated", layers.0, isolated.0, 0.15);
    table.size_ratio("the same, on disk", layers.1, isolated.1, 0.05);
    table.note("50 trials: snapshot alone / isolated", copies.0, isolated.0);
    Ok(())
}

pub fn image(options: &ImageOptions, testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = Project::new(testbay)?;
    let image =
        serde_json::to_string(&format!("oci:{}", options.layout.canonicalize()?.display()))?;
    let task = format!("[[task]]\nid = 't'\nimage = {image}\n{TRIVIAL_WORK}");
    project.write("testbay.toml", &format!("setup_cache_policy = 'snapshot'\n{task}"))?;
    project.testbay("pin -q")?;
    project.testbay("run -q")?;
    let cached = std::fs::read_dir(project.path().join("home/cache/images"))?.flatten();
    let root = cached
        .map(|entry| entry.path().join("rootfs"))
        .find(|root| root.is_dir())
        .context("no image was unpacked")?;

    let bare = || {
        let mut command = Command::new("bwrap");
        command
            .args(["--unshare-all", "--die-with-parent", "--ro-bind"])
            .arg(&root)
            .args("/ --dev /dev --proc /proc /bin/sh -c :".split(' '));
        command
    };
    let mut trials = || project.testbay(&format!("run -q --repetitions {TRIALS_ON_IMAGE}"));
    let [ours, bare] =
        time_interleaved(3, [&mut trials, &mut || in_parallel(2 * TRIALS_ON_IMAGE, bare)])?;
    table.ratio("200 trials on an image / 400 bare launches on it", ours, bare, 3.0);

    let podman = || {
        let mut command = Command::new("podman");
        command.args(["run", "--rm", "--network=none", "--ulimit=host", "--rootfs"]);
        command.args([&format!("{}:O", root.display()), "/bin/sh", "-c", ":"]);
        command
    };
    match once(&mut podman(), &[0]) {
        Ok(_) => {
            // A tenth as many, as each takes far longer.
            let mut few = in_parallel(2 * TRIALS_ON_IMAGE / 10, podman)?;
            few.time *= 10;
            table.note("the same / 400 of `podman run`, going by 40", ours, few);
        }
        Err(error) => println!("podman was not timed: {error}"),
    }
    Ok(())
}
