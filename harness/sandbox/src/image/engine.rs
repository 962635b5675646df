//! Pulling and building with podman, buildah or docker.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use testbay_base::process::{self, Ending, Limits, Stream};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::Checksum;

use super::ImageError;
use super::reference::{is_on_loopback, repository};

/// Names the one engine to use, or is `none`.
const VARIABLE: &str = "TESTBAY_ENGINE";
const ENGINES: [&str; 3] = ["podman", "buildah", "docker"];
const MAX_TIME: Duration = Duration::from_secs(2 * 3600);
const MAX_OUTPUT_BYTES: usize = 4000;

pub struct Engine<'a> {
    program: &'static str,
    monitor: &'a Monitor,
}

impl<'a> Engine<'a> {
    /// The first that works. docker's client, for one, may be there without its daemon.
    pub fn find(monitor: &'a Monitor) -> Result<Self, ImageError> {
        let chosen = std::env::var(VARIABLE).ok().filter(|name| !name.is_empty());
        let mut problem = chosen.as_ref().map_or("none is installed".to_owned(), |name| {
            format!("{VARIABLE} is `{}`", printable(name))
        });
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_installed = |program: &&str| {
            std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
        };
        let candidates = ENGINES
            .into_iter()
            .filter(|program| chosen.as_ref().is_none_or(|name| name == program));
        for program in candidates.filter(is_installed) {
            let engine = Self { program, monitor };
            match engine.run(&["images", "--quiet"], &[]) {
                Ok(_) => return Ok(engine),
                Err(ImageError::Engine(said)) => problem = said,
                Err(other) => return Err(other),
            }
        }
        Err(ImageError::NoEngine(problem))
    }

    pub fn pull(&self, name: &str) -> Result<(), ImageError> {
        let mut words = vec!["pull", "--quiet"];
        // docker allows plain HTTP on loopback by itself.
        if !self.is_docker() && is_on_loopback(name) {
            words.push("--tls-verify=false");
        }
        self.run(&words, &[name.as_ref()]).map(drop)
    }

    /// Pulls an image, and gives the digest that its registry has for it.
    pub fn digest_of(&self, name: &str) -> Result<Checksum, ImageError> {
        self.pull(name)?;
        let inspect: &[&str] = match self.program {
            "buildah" => &["inspect", "--type", "image", "--format", "{{.FromImageDigest}}"],
            _ => &["image", "inspect", "--format", "{{range .RepoDigests}}{{println .}}{{end}}"],
        };
        let printed = self.run(inspect, &[name.as_ref()])?;
        // An image that was pulled from several repositories has a digest in each.
        let in_repository = printed
            .lines()
            .find(|line| line.split('@').next().is_some_and(|own| own.ends_with(repository(name))));
        let digest = in_repository.unwrap_or(printed.trim()).rsplit('@').next().unwrap_or_default();
        Checksum::try_from(digest.to_owned()).map_err(|_| {
            ImageError::Engine(format!("{} gave no digest for `{name}`", self.program))
        })
    }

    /// Builds a Dockerfile, and writes the image as an OCI layout in `work`.
    pub fn build(&self, dockerfile: &Path, context: &Path, work: &Path) -> Result<(), ImageError> {
        // A tag of its own, so that removing it leaves any other use of the same image alone.
        let tag = format!("localhost/testbay-build:{}", testbay_base::fs::random_hex(12));
        self.run(
            &["build", "--tag", &tag, "--file"],
            &[dockerfile.as_os_str(), context.as_os_str()],
        )?;
        let exported = self.export(&tag, work);
        let _ = self.run(&["rmi", &tag], &[]);
        exported
    }

    /// Writes an image that the engine holds as an OCI layout in `work`.
    pub fn export(&self, name: &str, work: &Path) -> Result<(), ImageError> {
        if !self.is_docker() {
            // From inside the folder, as a colon in its path would be read as a tag.
            let mut command = Command::new(self.program);
            command
                .args(["push", "--quiet"])
                .args(Some("--disable-compression").filter(|_| self.program == "buildah"));
            command.args([name, "oci:."]).current_dir(work);
            return self.finish(command, "push").map(drop);
        }
        // Since version 25, what docker saves is an OCI layout in a tar file.
        let archive = work.join("image.tar");
        self.run(&["save", name, "--output"], &[archive.as_os_str()])?;
        let mut command = Command::new("tar");
        command.args(["-xf", "image.tar"]).current_dir(work);
        self.finish(command, "save").map(drop)
    }

    fn is_docker(&self) -> bool {
        self.program == "docker"
    }

    fn run(&self, words: &[&str], operands: &[&OsStr]) -> Result<String, ImageError> {
        let mut command = Command::new(self.program);
        command.args(words).args(operands);
        self.finish(command, words[0])
    }

    /// Gives the end of the command's standard output.
    fn finish(&self, command: Command, action: &str) -> Result<String, ImageError> {
        let (mut out, mut both) = (Vec::new(), Vec::new());
        let keep_end = |kept: &mut Vec<u8>, bytes: &[u8]| {
            kept.extend_from_slice(bytes);
            kept.drain(..kept.len().saturating_sub(MAX_OUTPUT_BYTES));
        };
        let sink = &mut |stream, bytes: &[u8]| {
            keep_end(&mut both, bytes);
            if stream == Stream::Out {
                keep_end(&mut out, bytes);
            }
        };
        let limits = Limits { time: Some(MAX_TIME), ..Limits::default() };
        let ending = process::run_within(command, limits, sink, &|| self.monitor.check().is_err());
        self.monitor.check()?;
        let printed = String::from_utf8_lossy(&both);
        let said = match ending {
            Ok(Ending::Exited(0)) => return Ok(String::from_utf8_lossy(&out).into_owned()),
            Ok(Ending::TimedOut) => "it took more than two hours".to_owned(),
            Ok(_) => {
                let lines: Vec<_> =
                    printed.lines().filter(|line| !line.trim().is_empty()).map(printable).collect();
                // A summary shows only the first line, and an engine says what went wrong last.
                match lines[lines.len().saturating_sub(8)..].split_last() {
                    Some((last, [])) => last.to_string(),
                    Some((last, before)) => {
                        format!("{last}\nBefore that, it printed:\n{}", before.join("\n"))
                    }
                    None => "it printed nothing".to_owned(),
                }
            }
            Err(error) => error.to_string(),
        };
        Err(ImageError::Engine(format!("`{} {action}` failed: {said}", self.program)))
    }
}
