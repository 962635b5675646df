//! Running one command under a plan.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use testbay_base::fs::{Context, IoError, random_hex};
use testbay_base::process::{self, Ending, Limits, Stream, Streams, Tail, Terminal};
use testbay_base::progress::Monitor;

use super::account::{Account, is_root};
use super::backend::{Description, Launch};
use super::host::DEFAULT_PATH;
use super::paths::is_executable;
use super::placeholder::{Placeholders, WORKTREE_LOCK};
use super::{Access, Denial, Gap, Operation, Origin, Plan, SandboxError};

/// A command to run in a sandbox.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<OsString>,
    pub limits: Limits,
    /// Run even if the back end cannot enforce every rule.
    pub best_effort: bool,
    /// With inherited streams, fill [`Finished::denials`]. Unless it is a terminal, the command's standard error
    /// then passes through a pipe.
    pub explain_denials: bool,
    /// Setting this ends only this command, whereas cancelling the monitor ends all work.
    pub stop: Option<Arc<AtomicBool>>,
    pub listeners: Option<process::NetnsListeners>,
    /// Keeps the sandbox alive if the command leaves processes running. Only bubblewrap honours it.
    pub leaves_servers: Option<Arc<process::Servers>>,
    /// Share the network of the sandbox whose first process this is. Only bubblewrap honours it.
    pub joins_network: Option<rustix::process::Pid>,
}

impl Job {
    /// This program and these arguments, with no limits.
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// A command that has ended, along with everything that it started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finished {
    pub ending: Ending,
    /// What was not enforced, with `best_effort`.
    pub gaps: Vec<Gap>,
    /// Protected paths that the back end could not stop the command from changing, and that were put back.
    pub restored: Vec<PathBuf>,
    /// With `explain_denials`, the paths that the sandbox kept from the command, as far as its errors show.
    pub denials: Vec<Denial>,
}

impl Plan {
    /// Runs a command in the workspace and waits for it.
    ///
    /// When root starts an attempt, its folders are handed to the unprivileged uid that it runs as.
    pub fn run(
        &self,
        job: &Job,
        mut streams: Streams<'_>,
        monitor: &Monitor,
    ) -> Result<Finished, SandboxError> {
        let description = self.describe_for(job.best_effort);
        if !description.gaps.is_empty() && !job.best_effort {
            return Err(SandboxError::Unenforceable {
                backend: self.backend,
                gaps: description.gaps,
            });
        }
        if self.image().is_none() {
            self.find_program(job)?;
        }
        let account = self.hand_over_folders(&description)?;
        let uid = self.overrides().uid.or(account.as_ref().map(|account| account.uid));

        let mut locks = Placeholders::default();
        for rule in self
            .access_changes()
            .filter(|rule| rule.origin == Origin::GitControl && rule.path.ends_with(WORKTREE_LOCK))
        {
            locks.lock_worktree(&rule.path)?;
        }

        let mut error_tail = Tail::default();
        // In a shared temp folder, a protected path may vanish just as it is being mounted.
        let mut retries = 0..5;
        let ending = loop {
            let before = self.existing_paths();
            match self.launch(job, uid, &mut streams, &mut error_tail, monitor) {
                Err(SandboxError::Launch { .. })
                    if self.existing_paths() != before && retries.next().is_some() => {}
                Err(error) => {
                    // The command may have run before its supervision failed. That failure is the one to report.
                    let _ = self.restore();
                    return Err(error);
                }
                Ok(ending) => break ending,
            }
        };
        let mut denials = Vec::new();
        if job.explain_denials && self.backend.capabilities().confines {
            denials = self.explain(&error_tail.0, &job.command, ending != Ending::Exited(0));
        }
        Ok(Finished { ending, gaps: description.gaps, restored: self.restore()?, denials })
    }

    /// Runs a command with no input, and gives its standard output and error, each cut off at `max_bytes`.
    pub fn output(
        &self,
        job: &Job,
        max_bytes: usize,
        monitor: &Monitor,
    ) -> Result<(Finished, [String; 2]), SandboxError> {
        let mut outputs = [Vec::new(), Vec::new()];
        let mut sink = |stream: Stream, bytes: &[u8]| {
            let output = &mut outputs[usize::from(stream == Stream::Err)];
            output.extend(&bytes[..bytes.len().min(max_bytes - output.len())]);
        };
        let result = self.run(job, Streams::capture(None, &mut sink), monitor);
        let outputs = outputs.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        match result {
            Err(SandboxError::Launch { backend, said }) if said.is_empty() => {
                Err(SandboxError::Launch { backend, said: outputs[1].trim().to_owned() })
            }
            result => Ok((result?, outputs)),
        }
    }

    fn launch(
        &self,
        job: &Job,
        uid: Option<u32>,
        streams: &mut Streams<'_>,
        error_tail: &mut Tail,
        monitor: &Monitor,
    ) -> Result<Ending, SandboxError> {
        let failed = |error: std::io::Error| SandboxError::Launch {
            backend: self.backend,
            said: error.to_string(),
        };
        let terminal = if matches!(streams, Streams::Inherit { .. }) {
            Terminal::open_if_interactive().map_err(failed)?
        } else {
            None
        };
        if let Some((terminal, uid)) = terminal.as_ref().zip(uid) {
            terminal.give_to(uid).map_err(failed)?;
        }
        let Launch { mut command, channel, resources: _resources } =
            self.command(job, uid, terminal.is_some())?;
        command.current_dir(&self.workspace);
        let error_tail = Some(error_tail).filter(|_| job.explain_denials);
        let ending = process::supervise(
            command,
            channel,
            streams,
            terminal,
            job.limits,
            error_tail,
            &|| {
                monitor.check().is_err()
                    || job.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed))
            },
        )
        .map_err(failed)?;
        ending.ok_or(SandboxError::Launch { backend: self.backend, said: String::new() })
    }

    pub fn variables(&self) -> &std::collections::BTreeMap<OsString, OsString> {
        self.isolation.as_ref().map_or(&self.host.variables, |isolation| &isolation.variables)
    }

    /// Checks that the program exists before launching. Otherwise a missing program would be
    /// reported as a sandbox failure.
    pub fn find_program(&self, job: &Job) -> Result<(), SandboxError> {
        let Some(program) = job.command.first().map(Path::new) else {
            return Err(SandboxError::Policy("there is no command to run".to_owned()));
        };
        let search_path = self.variables().get(OsStr::new("PATH"));
        let search_path = search_path.map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
        let is_path = program.as_os_str().as_encoded_bytes().contains(&b'/');
        let folders: Vec<PathBuf> = if is_path {
            vec![PathBuf::new()]
        } else {
            std::env::split_paths(search_path).collect()
        };
        let is_usable = |candidate: PathBuf| {
            is_executable(&candidate)
                && has_interpreter(&candidate, &self.workspace)
                && (!self.backend.capabilities().confines
                    || self.check(Operation::Read, candidate).allowed)
        };
        let found =
            folders.into_iter().any(|folder| is_usable(self.workspace.join(folder).join(program)));
        if found {
            Ok(())
        } else if is_path && self.workspace.join(program).exists() {
            Err(SandboxError::NotExecutable(program.to_owned()))
        } else {
            Err(SandboxError::NoProgram(program.to_owned()))
        }
    }

    /// Gives an attempt's folders to the uid that the command will run as, and returns that uid's reservation.
    fn hand_over_folders(&self, description: &Description) -> Result<Option<Account>, IoError> {
        let overrides = self.overrides();
        if overrides.uid.is_some() {
            return Ok(None);
        }
        if description.changes_user {
            let reserve = || Account::reserve(&self.workspace);
            let account = overrides.account.map_or_else(reserve, Account::borrowed);
            self.chown_writable_folders(&account)?;
            return Ok(Some(account));
        }
        // Root has no capabilities in the sandbox, so it takes back the folders that an earlier command's uid owns.
        if self.isolation.is_some()
            && is_root()
            && self.workspace.metadata().is_ok_and(|folder| Account::is_ours(folder.uid()))
        {
            self.chown_writable_folders(&Account::borrowed(0))?;
        }
        Ok(None)
    }

    fn chown_writable_folders(&self, account: &Account) -> Result<(), IoError> {
        for rule in self.rules().filter(|rule| {
            rule.access == Access::Writable
                && rule.origin != Origin::Device
                && !rule.origin.is_grant()
        }) {
            account.chown_tree(&rule.path)?;
        }
        Ok(())
    }

    /// Each path that exists, with what tells it from one that was removed and made again.
    fn existing_paths(&self) -> Vec<(&Path, (u64, Option<SystemTime>))> {
        let rules = self.access_changes().filter(|_| self.isolation.is_none());
        let identify = |path: &Path| {
            let metadata = path.symlink_metadata().ok()?;
            Some((metadata.ino(), metadata.created().ok()))
        };
        rules.filter_map(|rule| Some((&*rule.path, identify(&rule.path)?))).collect()
    }

    /// Restores each protected symlink, and moves aside each file that must stay absent. What the
    /// command left there is kept under another name.
    fn restore(&self) -> Result<Vec<PathBuf>, IoError> {
        let replaced = self
            .replaceable_links
            .iter()
            .filter(|(link, target)| link.read_link().ok().as_ref() != Some(target));
        let made = self.must_stay_absent.iter().filter(|path| path.symlink_metadata().is_ok());
        let mut restored = Vec::new();
        for (path, target) in
            replaced.map(|(link, target)| (link, Some(target))).chain(made.map(|path| (path, None)))
        {
            // Skip a path whose parent has been replaced by a symlink.
            let is_real = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
            if restored.contains(path) || !path.parent().is_some_and(is_real) {
                continue;
            }
            if path.symlink_metadata().is_ok() {
                let aside = path.with_added_extension(format!("replaced-{}", random_hex(6)));
                std::fs::rename(path, aside).context("restore", path)?;
            }
            if let Some(target) = target {
                std::os::unix::fs::symlink(target, path).context("restore", path)?;
            }
            restored.push(path.clone());
        }
        Ok(restored)
    }
}

/// False for a script whose `#!` line names a program that is not there.
fn has_interpreter(program: &Path, workspace: &Path) -> bool {
    let mut head = [0; 256];
    let length =
        std::fs::File::open(program).and_then(|mut file| file.read(&mut head)).unwrap_or(0);
    let line = head[..length]
        .strip_prefix(b"#!")
        .and_then(|line| line.trim_ascii_start().split(|byte| b" \t\n".contains(byte)).next());
    line.is_none_or(|interpreter| is_executable(&workspace.join(OsStr::from_bytes(interpreter))))
}
