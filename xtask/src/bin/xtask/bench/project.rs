//! A temp folder in which a benchmark writes its inputs and times its commands.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::measure::{Sample, once};

/// The manifest of a project whose one task copies the folder that [`Project::write_fixture`] fills.
pub const FIXTURE_TASK: &str = "[[task]]\nid = 'bench'\nassets = [{ source = 'fixture' }]\n";
/// Follows a `[[task]]`, and gives it a prompt, a check and an agent that do next to nothing.
pub const TRIVIAL_WORK: &str = "prompt_text = 'Go.'\n[[task.check]]\ncommand = 'test -e answer'\n[[agent]]\nid = 'a'\ncommand = ': > answer'\n";

#[derive(clap::Args, Default)]
pub struct Place {
    /// Work in this folder, to measure its file system [default: the temp folder]
    #[arg(long, value_name = "DIR")]
    within: Option<PathBuf>,
}

/// Keep it until the last measurement, because ext4 is slow to reuse inodes that were freed moments ago.
pub struct Project {
    testbay: PathBuf,
    folder: tempfile::TempDir,
}

impl Project {
    pub fn new(testbay: &Path) -> anyhow::Result<Self> {
        Self::at(&Place::default(), testbay)
    }

    pub fn at(place: &Place, testbay: &Path) -> anyhow::Result<Self> {
        let parent = place.within.clone().unwrap_or_else(std::env::temp_dir);
        Ok(Self { testbay: testbay.to_owned(), folder: tempfile::tempdir_in(parent)? })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: &str) -> anyhow::Result<()> {
        crate::test_project::write_file(&self.path().join(name), content)
    }

    /// Writes `files` files to `fixture`, a hundred to a folder, the same on every run.
    pub fn write_fixture(
        &self,
        files: usize,
        (min_bytes, max_bytes): (usize, usize),
    ) -> anyhow::Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = vec![0; 1 << 20];
        random.fill(&mut noise);
        for index in 0..files {
            let folder =
                self.path().join(format!("fixture/part-{}/folder-{}", index / 10_000, index / 100));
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
        Ok(())
    }

    pub fn testbay(&self, arguments: &str) -> anyhow::Result<Sample> {
        self.time(&self.testbay, arguments)
    }

    pub fn time(&self, program: impl AsRef<Path>, arguments: &str) -> anyhow::Result<Sample> {
        self.time_after_sync(Command::new(program.as_ref()).args(arguments.split_whitespace()))
    }

    pub fn shell(&self, script: &str) -> anyhow::Result<Sample> {
        self.time_after_sync(Command::new("sh").args(["-ec", script]))
    }

    /// Waits for earlier writes to reach the disk, so that the command does not pay for them.
    fn time_after_sync(&self, command: &mut Command) -> anyhow::Result<Sample> {
        once(&mut Command::new("sync"), &[0])?;
        once(command.env("TESTBAY_HOME", self.path().join("home")).current_dir(self.path()), &[0])
    }
}
