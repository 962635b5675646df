//! Handing a Landlock ruleset, and a filter on sockets, to the kernel.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, AccessNet, NetPort, PathBeneath, PathFd, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::landlock::{Grant, Ruleset};

/// The newest version whose rights are all accounted for here. Older kernels get what they have.
const NEWEST_KNOWN_ABI: ABI = ABI::V9;

/// The kernel's Landlock version; 0 without one.
pub(super) fn abi() -> i32 {
    const VERSION_ONLY: libc::c_uint = 1;
    // SAFETY: with this flag the call takes no attributes, and only reports the version.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0, VERSION_ONLY)
    };
    version.max(0) as i32
}

/// Everything is built here, in the parent, so that the child has only system calls to make.
pub(super) fn install(ruleset: &Ruleset<'_>, command: &mut Command) -> Result<(), String> {
    let rules = build(ruleset).map_err(|error| error.to_string())?;
    let rules = rules.ok_or("this kernel has no Landlock, or it is switched off")?;
    let filter = super::seccomp::socket_filter(ruleset)
        .map_err(|error| format!("cannot filter sockets: {error}"))?;
    let hook = move || {
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the descriptor is a ruleset that the closure owns.
        if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) } != 0 {
            return Err(io::Error::last_os_error());
        }
        filter.as_ref().map_or(Ok(()), |filter| {
            seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
        })
    };
    // SAFETY: the hook makes only async-signal-safe calls.
    unsafe { command.pre_exec(hook) };
    if ruleset.keeps_to_loopback() {
        super::loopback_sockets::install(command).map_err(|error| error.to_string())?;
    }
    Ok(())
}

fn build(ruleset: &Ruleset<'_>) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let is_closed = ruleset.blocks_network() || ruleset.plan.isolation.is_some();
    let scopes =
        if is_closed { Scope::Signal | Scope::AbstractUnixSocket } else { Scope::Signal.into() };
    let mut handled = landlock::Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_KNOWN_ABI))?
        .scope(scopes)?;
    let ports = ruleset.plan.loopback_ports();
    if !ports.is_empty() {
        handled = handled.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    let mut created = handled.create()?;
    for port in ports {
        created = created.add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
    }
    if !ports.is_empty() {
        // Some clients bind to a port of the kernel's choosing before they connect.
        created = created.add_rule(NetPort::new(0, AccessNet::BindTcp))?;
    }
    for (grant, path) in &ruleset.grants {
        let rights = match grant {
            Grant::List => AccessFs::ReadDir.into(),
            // As with a read-only mount, a socket there can still be reached.
            Grant::Read => AccessFs::from_read(NEWEST_KNOWN_ABI) | AccessFs::ResolveUnix,
            Grant::Shm => {
                AccessFs::MakeReg
                    | AccessFs::ReadFile
                    | AccessFs::WriteFile
                    | AccessFs::Truncate
                    | AccessFs::RemoveFile
            }
            Grant::Write => {
                AccessFs::from_all(NEWEST_KNOWN_ABI) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
            }
        };
        // A path that is missing or cannot be opened needs no grant.
        if let Ok(fd) = PathFd::new(path) {
            created = created.add_rule(PathBeneath::new(fd, rights))?;
        }
    }
    Ok(created.into())
}

/// Stops root from regaining its capabilities at the next exec. Other users have none.
pub(super) fn empty_bounding_set() {
    for capability in 0..64 {
        // SAFETY: takes only integers. It fails harmlessly past the last capability, or without privilege.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
    }
}

pub(super) fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    Ok(rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}
