//! Fetching from an untrusted repository, within limits and without executing anything from it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use rustix::process::Resource;

use super::{GitError, Repository};
use crate::process::{self, Ending, Limits, Stream};
use crate::progress::Monitor;

const MAX_MEMORY: u64 = 2 << 30;

/// How a bounded call to git ended.
pub enum BoundedOutcome {
    Done(Vec<u8>),
    TooSlow,
    TooLarge,
    Cancelled,
}

impl Repository {
    /// Creates a bare repository for fetching from an untrusted source. It uses none of the user's
    /// configuration or credentials, and no `git` from `untrusted_folders` or a relative PATH
    /// entry.
    pub fn init_untrusted(folder: PathBuf, untrusted_folders: &[&Path]) -> Result<Self, GitError> {
        let is_trusted = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|real| !untrusted_folders.iter().any(|s| real.starts_with(s)))
        };
        let path = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
        let folders = std::env::split_paths(&path)
            .filter(|folder| folder.is_absolute() && is_trusted(folder));
        let folders: Vec<_> = folders
            .filter(|folder| !folder.join("git").exists() || is_trusted(&folder.join("git")))
            .collect();
        let program = folders.iter().map(|folder| folder.join("git")).find(|git| git.is_file());
        let program =
            program.ok_or_else(|| GitError::Unavailable(std::io::ErrorKind::NotFound.into()))?;
        let path = std::env::join_paths(folders).unwrap_or_default();
        let repository =
            Self { program, ..Self::at(folder) }.without_configuration().with_variables(&[
                ("PATH", &*path.to_string_lossy()),
                // curl would send the credentials in ~/.netrc.
                ("HOME", "/dev/null"),
                ("GIT_ALLOW_PROTOCOL", "file:https"),
                ("GIT_ASKPASS", ""),
                ("SSH_ASKPASS", ""),
                ("GIT_EXEC_PATH", ""),
                // A partial clone's configuration names a command to fetch what it lacks.
                ("GIT_NO_LAZY_FETCH", "1"),
            ]);
        repository.run(["init", "--quiet", "--bare", "--template="])?;
        Ok(repository)
    }

    /// Runs git until `deadline`. No file that it writes, nor its output, may pass `max_bytes`.
    pub fn run_bounded(
        &self,
        arguments: &[&str],
        deadline: Instant,
        max_bytes: u64,
        monitor: &Monitor,
    ) -> Result<BoundedOutcome, GitError> {
        let mut command = self.command();
        // Keep the download as one pack file, so that the file size limit applies to all of it.
        command.args(["-c", "fetch.unpackLimit=1"]).args(arguments);
        limit_file_size(&mut command, max_bytes);
        let (mut output, mut stderr, is_output_too_large) =
            (Vec::new(), Vec::new(), std::cell::Cell::new(false));
        let sink = &mut |stream, bytes: &[u8]| {
            let (kept, limit) = if stream == Stream::Out {
                (&mut output, max_bytes as usize)
            } else {
                (&mut stderr, 4096)
            };
            kept.extend(&bytes[..bytes.len().min(limit - kept.len())]);
            is_output_too_large.set(output.len() as u64 >= max_bytes);
        };
        let should_stop = || is_output_too_large.get() || monitor.check().is_err();
        let time = deadline.saturating_duration_since(Instant::now());
        let limits = Limits { time: Some(time), memory: Some(MAX_MEMORY), processes: None };
        let ending = process::run_within(command, limits, sink, &should_stop)
            .map_err(GitError::Unavailable)?;
        let is_at_limit =
            |entry: std::fs::DirEntry| entry.metadata().is_ok_and(|file| file.len() >= max_bytes);
        let is_pack_too_large = || {
            std::fs::read_dir(self.folder.join("objects/pack"))
                .into_iter()
                .flatten()
                .flatten()
                .any(is_at_limit)
        };
        match ending {
            _ if is_output_too_large.get() => Ok(BoundedOutcome::TooLarge),
            Ending::Exited(0) => Ok(BoundedOutcome::Done(output)),
            Ending::TimedOut => Ok(BoundedOutcome::TooSlow),
            Ending::Cancelled => Ok(BoundedOutcome::Cancelled),
            Ending::Exited(_) if !is_pack_too_large() => {
                Err(self.failed(arguments[0], String::from_utf8_lossy(&stderr).trim()))
            }
            _ => Ok(BoundedOutcome::TooLarge),
        }
    }
}

fn limit_file_size(command: &mut Command, max_bytes: u64) {
    let hook = move || {
        process::lower_limit(Resource::Fsize, max_bytes);
        process::lower_limit(Resource::Core, 0);
        Ok(())
    };
    // SAFETY: the hook makes only async-signal-safe calls.
    unsafe { command.pre_exec(hook) };
}
