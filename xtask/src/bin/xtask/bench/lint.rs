//! `lint-scratch` beside a plain search, beside `cat`, and beside itself on ten times the input.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::measure::{Table, once, time_interleaved};

/// The words that the lint's own filter looks for.
const WORDS: &str = r"/tmp|mktemp|TMPDIR|tmpdir\(|gettempdir|install -|tmpName|tempnam|tmpnam";

#[derive(clap::Args)]
pub struct Options {
    /// A folder of skills, or of repositories that hold them
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Timed rounds for each contender
    #[arg(long, default_value_t = 21)]
    rounds: usize,
}

pub fn run(options: &Options, testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let lint = |folder: &Path, path: &Path| {
        once(
            Command::new(testbay)
                .args(["lint-scratch", "-q", "--format", "concise"])
                .arg(path)
                .current_dir(folder),
            &[0, 1],
        )
    };
    let (folder, here) = (&options.folder, Path::new("."));
    let mut search = || {
        once(
            Command::new("rg")
                .args(["--hidden", "--glob", "!.git", WORDS, "."])
                .current_dir(folder),
            &[0, 1],
        )
    };
    let [ours, ripgrep] =
        time_interleaved(options.rounds, [&mut || lint(folder, here), &mut search])?;
    table.ratio("whole folder: lint-scratch / ripgrep", ours, ripgrep, 4.0);

    // The middle one by size, of the files that have something to parse.
    let listing = Command::new("rg")
        .args(["--hidden", "--files-with-matches", "--glob", "SKILL.md", WORDS, "."])
        .current_dir(folder)
        .output()?;
    let mut skills: Vec<PathBuf> =
        String::from_utf8(listing.stdout)?.lines().map(PathBuf::from).collect();
    skills.sort_by_key(|skill| {
        (folder.join(skill).metadata().map_or(0, |metadata| metadata.len()), skill.clone())
    });
    let skill = skills
        .get(skills.len() / 2)
        .ok_or_else(|| anyhow::anyhow!("no SKILL.md there mentions a temp file"))?;
    let mut cat = || once(Command::new("cat").arg(skill).current_dir(folder), &[0]);
    let [ours, cat] =
        time_interleaved(options.rounds * 10, [&mut || lint(folder, skill), &mut cat])?;
    let size = folder.join(skill).metadata()?.len() >> 10;
    table.ratio(&format!("one SKILL.md of {size} KiB: lint-scratch / cat"), ours, cat, 10.0);

    let scratch = tempfile::tempdir()?;
    let script = "work=$(mktemp -d)\nif [ -n \"$1\" ]; then cp \"$1\" \"$work/in\"; fi\ndate > /tmp/stamp-$$\n";
    let document = format!("Save it to `/tmp/a.md`.\n\n```sh\n{script}```\n\n");
    for (name, unit) in [("skill.md", document.as_str()), ("script.sh", script)] {
        let [small, large] = [1, 10].map(|times| PathBuf::from(format!("{times}-{name}")));
        std::fs::write(scratch.path().join(&small), unit.repeat(500))?;
        std::fs::write(scratch.path().join(&large), unit.repeat(5000))?;
        let [small, large] = time_interleaved(
            5,
            [&mut || lint(scratch.path(), &small), &mut || lint(scratch.path(), &large)],
        )?;
        table.ratio(&format!("{name}: ten times the size / once"), large, small, 12.0);
    }
    Ok(())
}
