//! The lint beside a plain search, agnix and `cat`, and beside itself on ten times the input.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::measure::{Table, once, time_interleaved};

/// The words that the lint's own filter looks for.
const WORDS: &str = r"/tmp|mktemp|TMPDIR|tmpdir\(|gettempdir|install -|tmpName|tempnam|tmpnam|env:TE?MP|GetTempPath";

/// Each is repeated to make a file, with `#` replaced by a count.
const SHAPES: [(&str, &str); 6] = [
    (
        "lines.sh",
        "work=$(mktemp -d)\nif [ -n \"$1\" ]; then cp \"$1\" \"$work/in\"; fi\ndate > /tmp/stamp-$$\n",
    ),
    (
        "functions.sh",
        "f#() {\n  local d\n  d=$(mktemp -d) || exit 1\n  trap 'rm -rf \"$d\"' EXIT\n}\nf#\n",
    ),
    ("variables.sh", "v#=/tmp/a#.txt\nsed -i 1d \"$v#\"\n"),
    ("functions.py", "def f#():\n    path = \"/tmp/a#.txt\"\n    return open(path, \"w\")\n"),
    ("fences.md", "Save it to `/tmp/a.md`.\n\n```sh\nd#=$(mktemp -d)\ndate > \"$d#/a\"\n```\n\n"),
    ("paragraph.md", "Save it to `/tmp/a#.md`, and see [this](references/a#.md). "),
];

#[derive(clap::Args)]
pub struct Options {
    /// A folder of skills, or of repositories that hold them
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Timed rounds for each contender
    #[arg(long, default_value_t = 21)]
    rounds: usize,
    /// The program of agnix, another lint for skills, to time as well. It refuses over 10,000 files
    #[arg(long, value_name = "PROGRAM")]
    agnix: Option<PathBuf>,
}

pub fn run(options: &Options, testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let lint = |command: &str, folder: &Path, path: &Path| {
        once(
            Command::new(testbay)
                .args([command, "-q", "--format", "concise"])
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
    let [scratch, all, ripgrep] = time_interleaved(
        options.rounds,
        [
            &mut || lint("lint-scratch", folder, here),
            &mut || lint("lint", folder, here),
            &mut search,
        ],
    )?;
    table.ratio("whole folder: lint-scratch / ripgrep", scratch, ripgrep, 3.0);
    table.ratio("whole folder: lint / ripgrep", all, ripgrep, 5.0);
    if let Some(agnix) = &options.agnix {
        let mut peer = || once(Command::new(agnix).arg(".").current_dir(folder), &[0, 1]);
        let [ours, agnix] = time_interleaved(5, [&mut || lint("lint", folder, here), &mut peer])?;
        table.ratio("whole folder: lint / agnix", ours, agnix, 1.0);
    }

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
    let [ours, cat] = time_interleaved(
        options.rounds * 10,
        [&mut || lint("lint-scratch", folder, skill), &mut cat],
    )?;
    let size = folder.join(skill).metadata()?.len() >> 10;
    table.ratio(&format!("one SKILL.md of {size} KiB: lint-scratch / cat"), ours, cat, 10.0);

    let scratch = tempfile::tempdir()?;
    std::fs::write(scratch.path().join("SKILL.md"), "")?;
    for (name, unit) in SHAPES {
        let [small, large] = [1, 10].map(|times| PathBuf::from(format!("{times}-{name}")));
        for (path, count) in [(&small, 1000), (&large, 10_000)] {
            let text: String =
                (0..count).map(|index| unit.replace('#', &index.to_string())).collect();
            std::fs::write(scratch.path().join(path), text)?;
        }
        let [small, large] = time_interleaved(
            5,
            [&mut || lint("lint", scratch.path(), &small), &mut || {
                lint("lint", scratch.path(), &large)
            }],
        )?;
        table.ratio(&format!("{name}: ten times the size / once"), large, small, 12.0);
    }
    Ok(())
}
