//! The prebuilt packages. One build of the binary goes into a wheel, an npm package and an archive.

mod npm;

use std::path::{Path, PathBuf};

use anyhow::Context;
use testbay_base::tree::Checksum;
use xshell::{Shell, cmd};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// zig links against an older glibc than the building machine has.
const TOOLS: [&str; 2] = ["maturin==1.17.1", "ziglang==0.15.2"];
/// glibc 2.17. maturin refuses a binary that needs a later one.
const LINUX_COMPATIBILITY: &str = "manylinux2014";
const DOCUMENTS: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];

struct Platform {
    target: &'static str,
    /// As Node.js names them.
    os: &'static str,
    cpu: &'static str,
}

const PLATFORMS: [Platform; 4] = [
    Platform { target: "x86_64-unknown-linux-gnu", os: "linux", cpu: "x64" },
    Platform { target: "aarch64-unknown-linux-gnu", os: "linux", cpu: "arm64" },
    Platform { target: "x86_64-apple-darwin", os: "darwin", cpu: "x64" },
    Platform { target: "aarch64-apple-darwin", os: "darwin", cpu: "arm64" },
];

#[derive(clap::Args)]
pub struct Options {
    /// Build for this Rust target [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Package a debug build, which runs only on machines like this one
    #[arg(long, conflicts_with = "target")]
    debug: bool,
}

pub fn run(shell: &Shell, options: &Options) -> anyhow::Result<()> {
    let target = match &options.target {
        Some(target) => target.clone(),
        None => cmd!(shell, "rustc --print host-tuple").read()?,
    };
    let platform =
        PLATFORMS.iter().find(|platform| platform.target == target).with_context(|| {
            format!(
                "there is no package for {target}; choose --target from {}",
                PLATFORMS.map(|platform| platform.target).join(", ")
            )
        })?;
    let target_folder = crate::target_folder(shell)?;
    let (dist, work) = (target_folder.join("dist"), tempfile::tempdir_in(&target_folder)?);
    let packages = shell.create_dir(work.path().join("packages"))?;

    let binary = build_wheel(shell, options, platform, &target_folder, &packages)?;
    let name = format!("testbay-{target}-v{VERSION}");
    copy_with_documents(shell, &binary, &work.path().join(&name))?;
    pack(shell, &work.path().join(&name), &packages.join(format!("{name}.tgz")))?;
    npm::write(shell, platform, &binary, work.path(), &shell.create_dir(packages.join("npm"))?)?;
    for folder in [&packages, &packages.join("npm")] {
        for file in shell.read_dir(folder)?.iter().filter(|path| path.is_file()) {
            write_checksum(shell, file)?;
        }
    }
    // Replaced whole, so that `*.whl` never matches an earlier build.
    shell.remove_path(&dist)?;
    std::fs::rename(&packages, &dist)?;
    println!("Wrote {}.", dist.display());
    Ok(())
}

/// Builds the wheel, and returns the path of the binary that went into it.
fn build_wheel(
    shell: &Shell,
    options: &Options,
    platform: &Platform,
    target_folder: &Path,
    into: &Path,
) -> anyhow::Result<PathBuf> {
    let uses_zig = platform.os == "linux" && !options.debug;
    let (tools, wanted) =
        (target_folder.join("dist-tools"), &TOOLS[..if uses_zig { 2 } else { 1 }]);
    cmd!(shell, "python3 -m venv {tools}")
        .run()
        .context("the packages need Python 3 with its venv module")?;
    cmd!(
        shell,
        "{tools}/bin/python -m pip install --quiet --disable-pip-version-check {wanted...}"
    )
    .run()?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(
        [tools.join("bin")].into_iter().chain(std::env::split_paths(&inherited)),
    )?;

    let mut maturin = cmd!(shell, "{tools}/bin/maturin build --out {into}").env("PATH", path);
    let mut folder = target_folder.join("debug");
    if !options.debug {
        maturin = maturin.args(["--release", "--target", platform.target]);
        folder = target_folder.join(platform.target).join("release");
    }
    if uses_zig {
        maturin = maturin.args(["--zig", "--compatibility", LINUX_COMPATIBILITY]);
    }
    maturin.run()?;
    Ok(folder.join("testbay"))
}

fn copy_with_documents(shell: &Shell, program: &Path, folder: &Path) -> anyhow::Result<()> {
    shell.create_dir(folder)?;
    Ok(DOCUMENTS
        .iter()
        .map(Path::new)
        .chain([program])
        .try_for_each(|file| shell.copy_file(file, folder))?)
}

/// Writes a gzipped tar file whose one top entry is `folder`.
fn pack(shell: &Shell, folder: &Path, archive: &Path) -> anyhow::Result<()> {
    let (parent, name) =
        folder.parent().zip(folder.file_name()).context("the folder has no name")?;
    // Without the variable, macOS adds a `._` file for each entry.
    Ok(cmd!(shell, "tar --numeric-owner -czf {archive} -C {parent} {name}")
        .env("COPYFILE_DISABLE", "1")
        .quiet()
        .run()?)
}

/// In the form that `sha256sum --check` reads.
fn write_checksum(shell: &Shell, file: &Path) -> anyhow::Result<()> {
    let digest = Checksum::of(&shell.read_binary_file(file)?).hex();
    let name = file.file_name().unwrap_or_default().display();
    Ok(shell.write_file(file.with_added_extension("sha256"), format!("{digest}  {name}\n"))?)
}
