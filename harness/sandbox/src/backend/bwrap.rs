//! Starting bubblewrap. `bwrap_mounts` and `bwrap_image` translate the rules into its options.

use std::ffi::{OsStr, OsString};
use std::io::{PipeReader, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use testbay_base::process::{KEEP_ALIVE_SCRIPT, StatusChannel, reaper};

use super::tracked_stubs::TrackedStubs;
use super::{Launch, bwrap_image, bwrap_mounts, close_inherited_on_exec, ssh_includes};
use crate::account::{is_root, passwd};
use crate::placeholder::Placeholders;
use crate::rule::PathKind;
use crate::{Access, Backend, ChmodOverride, Job, Network, Origin, Plan, Rule, SandboxError};

/// Only a session leader can acquire a controlling terminal, and bubblewrap's init process does
/// not. So this shell runs as the leader, and acquires the terminal by reopening it.
const TERMINAL_SHIM: &str =
    r#"exec 0<>/proc/self/fd/0; trap : HUP INT QUIT TERM USR1 USR2; "$@"; exit $?"#;

fn unavailable(reason: impl ToString) -> SandboxError {
    SandboxError::Unavailable { backend: Backend::Bwrap, reason: reason.to_string() }
}

/// Rejects a program that a sandboxed command could have written, because it runs outside the sandbox.
pub(super) fn program(plan: &Plan, name: &str) -> Result<PathBuf, SandboxError> {
    let is_trusted = |path: &PathBuf| {
        path.canonicalize().is_ok_and(|real| {
            plan.rule_for(&real).access != Access::Writable || real.starts_with("/usr")
        })
    };
    plan.host
        .system_program(name)
        .filter(is_trusted)
        .ok_or_else(|| unavailable(format!("`{name}` is not installed")))
}

/// The command that runs another as `uid`. bubblewrap's own `--uid` only renames root, who would still own every
/// system file.
fn change_user(plan: &Plan, uid: u32, capabilities: &str) -> Result<Vec<OsString>, SandboxError> {
    let mut words: Vec<OsString> = vec![program(plan, "setpriv")?.into()];
    words.extend(["reuid", "regid"].map(|id| format!("--{id}={uid}").into()));
    for set in ["inh-caps", "ambient-caps", "bounding-set"] {
        words.push(format!("--{set}={capabilities}").into());
    }
    words.extend(["--clear-groups", "--pdeathsig=keep", "--"].map(OsString::from));
    Ok(words)
}

/// The descriptors that bubblewrap inherits.
#[derive(Default)]
struct Inherited {
    descriptors: Vec<RawFd>,
    pipes: Vec<PipeReader>,
}

impl Inherited {
    /// Gives the descriptor's number, for an option.
    fn pass(&mut self, descriptor: RawFd) -> String {
        self.descriptors.push(descriptor);
        descriptor.to_string()
    }

    /// `content` must fit in a pipe, because nothing reads it yet.
    fn pass_content(&mut self, content: &[u8]) -> Result<String, SandboxError> {
        let (reader, mut writer) = std::io::pipe().map_err(unavailable)?;
        writer.write_all(content).map_err(unavailable)?;
        let number = self.pass(reader.as_raw_fd());
        self.pipes.push(reader);
        Ok(number)
    }
}

/// The files of `/etc` that bubblewrap replaces, each with the content that the command sees.
fn replaced_files(plan: &Plan, uid: Option<u32>) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = Vec::new();
    if let Some((uid, isolation)) = uid.zip(plan.isolation.as_ref())
        && Path::new("/etc/passwd").is_file()
    {
        let home = isolation.variables.get(OsStr::new("HOME")).map_or(Path::new("/"), Path::new);
        files.push(("/etc/passwd".into(), passwd(uid, home).into_bytes()));
    }
    let may_use_ssh = plan.isolation.is_none() || plan.network == Network::All;
    if may_use_ssh && !is_root() {
        let included = ssh_includes::included_files().into_iter();
        files.extend(included.filter(|(path, _)| plan.rule_for(path).access == Access::ReadOnly));
    }
    files
}

pub(super) fn launch(
    plan: &Plan,
    job: &Job,
    uid: Option<u32>,
    has_terminal: bool,
) -> Result<Launch, SandboxError> {
    let mut command = Command::new(program(plan, "bwrap")?);
    let stubs = TrackedStubs::create(plan)?;
    let mut placeholders = Placeholders::default();
    let mut ensure = |rule: &Rule| {
        let exists = match rule.kind {
            _ if plan.isolation.is_some() && rule.origin != Origin::Protected => true,
            PathKind::Missing { folder } => placeholders.ensure(&rule.path, folder)?,
            kind => placeholders.keep(&rule.path, kind == PathKind::Folder)?,
        };
        if matches!(rule.origin, Origin::OutputRoot | Origin::Protected) {
            placeholders.hide_from_git(&rule.path);
        }
        Ok(exists)
    };
    let mut arguments = match plan.image() {
        None => bwrap_mounts::arguments(plan, uid.is_some(), &stubs.stubs, &mut ensure)?,
        Some(image) => {
            let (arguments, handover) = bwrap_image::arguments(plan, image, uid)?;
            if let Some(uid) = uid {
                command
                    .args(handover.arguments())
                    .arg("--")
                    .args(change_user(plan, uid, "-all")?)
                    .arg(program(plan, "bwrap")?);
            }
            arguments
        }
    };
    let namespace = plan.image().and_then(|image| image.namespace.as_ref());
    if let Some(init) = job.joins_network {
        arguments.0.retain(|option| *option != ["--unshare-net"]);
        if uid.is_none() && plan.image().is_none() {
            let (uid, gid) =
                (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
            arguments.add(&format!("--unshare-user --uid {uid} --gid {gid}"), &[]);
        }
        testbay_base::process::join_on_exec(&mut command, init).map_err(|error| {
            unavailable(format!("the agent's servers cannot be reached: {error}"))
        })?;
    } else if let Some(namespace) = namespace {
        // Joining the servers' network enters this same namespace.
        namespace.enter_on_exec(&mut command);
    }
    command.args(arguments.0.concat());
    // On an image, bubblewrap itself runs as that uid, and the image has its own users and settings.
    let (uid, is_image) = (uid.filter(|_| plan.image().is_none()), plan.image().is_some());

    let mut channel =
        StatusChannel::for_namespace(job.limits, job.listeners.clone()).map_err(unavailable)?;
    let mut inherited = Inherited::default();
    command.arg("--json-status-fd").arg(inherited.pass(channel.status_fd()));
    if let Some(block_fd) = channel.block_fd() {
        command.arg("--block-fd").arg(inherited.pass(block_fd));
    }
    let status_writer = match &job.leaves_servers {
        Some(servers) => Some(inherited.pass(channel.keep_alive(servers).map_err(unavailable)?)),
        None => None,
    };
    if !is_image {
        for (path, content) in replaced_files(plan, uid) {
            let descriptor = inherited.pass_content(&content)?;
            command.args(["--perms", "0644", "--ro-bind-data", &descriptor]).arg(path);
        }
    }
    let chmod = plan.overrides().chmod;
    #[cfg(target_os = "linux")]
    if (is_image && namespace.is_none()) || chmod == Some(ChmodOverride::InertChmod) {
        let filter =
            if is_image { super::seccomp::inert_ids() } else { super::seccomp::inert_chmod() };
        command.args(["--seccomp", &inherited.pass_content(&filter.map_err(unavailable)?)?]);
    }
    let keeps_fowner = chmod == Some(ChmodOverride::ChmodAnything);
    if keeps_fowner {
        command.args(["--cap-add", "CAP_FOWNER"]);
    }
    if has_terminal {
        command.arg("--as-pid-1");
    }
    command.arg("--");
    if let Some(uid) = uid {
        command.args(change_user(plan, uid, if keeps_fowner { "-all,+fowner" } else { "-all" })?);
    }
    if let Some(writer) = status_writer {
        command.args(["/bin/sh", "-c", KEEP_ALIVE_SCRIPT, &format!("/proc/self/fd/{writer}")]);
    }
    if has_terminal {
        command.args(["/bin/sh", "-c", TERMINAL_SHIM, "sh"]);
    }
    command.args(&job.command);
    command.env_clear().envs(plan.variables()).envs(stubs.variables(plan));

    let Inherited { descriptors, pipes } = inherited;
    let is_isolated = plan.isolation.is_some();
    let hook = move || {
        if is_isolated {
            close_inherited_on_exec();
        }
        for descriptor in &descriptors {
            // SAFETY: the channel and the pipes keep these open until after the spawn.
            let descriptor = unsafe { BorrowedFd::borrow_raw(*descriptor) };
            rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::empty())?;
        }
        Ok(())
    };
    // SAFETY: the hook makes only async-signal-safe calls.
    unsafe { command.pre_exec(hook) };
    reaper::install_above_wrapper(&mut command).map_err(|error| SandboxError::Launch {
        backend: Backend::Bwrap,
        said: error.to_string(),
    })?;
    Ok(Launch { command, channel, resources: Box::new((placeholders, pipes, stubs)) })
}
