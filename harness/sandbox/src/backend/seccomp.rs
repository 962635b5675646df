//! System-call filters.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::landlock::Ruleset;

/// The x32 ABI has its own number for each call, with this bit set.
const X32: i64 = 0x4000_0000;

fn argument(
    index: u8,
    operator: SeccompCmpOp,
    value: libc::c_int,
) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value as u64)
}

fn has_bit(index: u8, bit: libc::c_int) -> Result<SeccompCondition, BackendError> {
    argument(index, SeccompCmpOp::MaskedEq(bit as u64), bit)
}

fn compile(
    calls: BTreeMap<i64, Vec<SeccompRule>>,
    action: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    SeccompFilter::new(calls, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

/// Refuses the sockets that Landlock itself cannot.
pub(super) fn socket_filter(ruleset: &Ruleset<'_>) -> Result<Option<BpfProgram>, BackendError> {
    let (mut refused, mut calls) = (Vec::new(), BTreeMap::new());
    let not_family = |family| argument(0, SeccompCmpOp::Ne, family);
    if !ruleset.plan.loopback_ports().is_empty() {
        // Landlock's port rules cover plain TCP alone, so every other family, type and protocol is refused.
        refused.push(vec![
            not_family(libc::AF_UNIX)?,
            not_family(libc::AF_INET)?,
            not_family(libc::AF_INET6)?,
        ]);
        for other_type in [
            argument(1, SeccompCmpOp::MaskedEq(1), 0)?,
            has_bit(1, 2)?,
            has_bit(1, 4)?,
            has_bit(1, 8)?,
        ] {
            refused.push(vec![not_family(libc::AF_UNIX)?, other_type]);
        }
        let not_protocol = |protocol| argument(2, SeccompCmpOp::Ne, protocol);
        refused.push(vec![
            not_family(libc::AF_UNIX)?,
            not_protocol(0)?,
            not_protocol(libc::IPPROTO_TCP)?,
        ]);
        // TCP Fast Open connects without the call that Landlock checks.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            calls.insert(call, vec![SeccompRule::new(vec![has_bit(flags, libc::MSG_FASTOPEN)?])?]);
        }
    } else if ruleset.blocks_network() {
        refused.push(vec![not_family(libc::AF_UNIX)?]);
    }
    if ruleset.blocks_local_sockets() {
        refused.push(vec![argument(0, SeccompCmpOp::Eq, libc::AF_UNIX)?]);
    }
    if refused.is_empty() {
        return Ok(None);
    }
    calls.insert(
        libc::SYS_socket,
        refused.into_iter().map(SeccompRule::new).collect::<Result<_, _>>()?,
    );
    // io_uring can open a socket without the system call.
    calls.insert(libc::SYS_io_uring_setup, Vec::new());
    if cfg!(target_arch = "x86_64") {
        // The last two are x32's own `sendmsg` and `sendmmsg`.
        let twins = [libc::SYS_socket, libc::SYS_io_uring_setup, libc::SYS_sendto, 518, 538];
        calls.extend(twins.map(|call| (call | X32, Vec::new())));
    }
    compile(calls, SeccompAction::Errno(libc::EACCES as u32)).map(Some)
}

/// Passes each request for an IPv4 or IPv6 socket to the filter's listener.
pub(super) fn notify_on_inet_socket() -> Result<BpfProgram, BackendError> {
    let family = |family| SeccompRule::new(vec![argument(0, SeccompCmpOp::Eq, family)?]);
    let calls = [(libc::SYS_socket, vec![family(libc::AF_INET)?, family(libc::AF_INET6)?])];
    // seccompiler has no name for this action, so another one holds its place.
    let mut program = compile(calls.into(), SeccompAction::Trace(0))?;
    for step in program
        .iter_mut()
        .filter(|step| u32::from(step.code) == libc::BPF_RET && step.k == libc::SECCOMP_RET_TRACE)
    {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}

/// Makes every `chmod` succeed and do nothing, in the form that bubblewrap loads.
pub(super) fn inert_chmod() -> Result<Vec<u8>, BackendError> {
    // The same number on every architecture.
    const FCHMODAT2: i64 = 452;
    let calls = [
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod,
        libc::SYS_fchmod,
        libc::SYS_fchmodat,
        FCHMODAT2,
    ];
    succeeding(&calls)
}

/// Makes every change of a file's owner or a process's user succeed and do nothing, so that packages install in a
/// namespace that has only one uid.
pub(super) fn inert_ids() -> Result<Vec<u8>, BackendError> {
    succeeding(&[
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown,
        libc::SYS_fchown,
        libc::SYS_fchownat,
        libc::SYS_setuid,
        libc::SYS_setgid,
        libc::SYS_setreuid,
        libc::SYS_setregid,
        libc::SYS_setresuid,
        libc::SYS_setresgid,
        libc::SYS_setgroups,
    ])
}

fn succeeding(calls: &[i64]) -> Result<Vec<u8>, BackendError> {
    let calls = calls.iter().map(|call| (*call, Vec::new())).collect();
    Ok(compile(calls, SeccompAction::Errno(0))?
        .iter()
        .flat_map(|step| {
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
        })
        .collect())
}
