//! System-call filters.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::landlock::Ruleset;

/// Refuses the sockets that Landlock itself cannot.
pub(super) fn socket_filter(
    ruleset: &Ruleset<'_>,
) -> Result<Option<BpfProgram>, seccompiler::BackendError> {
    let family = |operator, family: libc::c_int| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, operator, family as u64)
    };
    let mut refused = Vec::new();
    if ruleset.blocks_network() {
        refused.push(SeccompRule::new(vec![family(SeccompCmpOp::Ne, libc::AF_UNIX)?])?);
    }
    if ruleset.blocks_local_sockets() {
        refused.push(SeccompRule::new(vec![family(SeccompCmpOp::Eq, libc::AF_UNIX)?])?);
    }
    if refused.is_empty() {
        return Ok(None);
    }
    // io_uring can open a socket without the system call.
    let mut calls =
        BTreeMap::from([(libc::SYS_socket, refused), (libc::SYS_io_uring_setup, Vec::new())]);
    if cfg!(target_arch = "x86_64") {
        const X32: i64 = 0x4000_0000;
        calls.extend(
            [libc::SYS_socket, libc::SYS_io_uring_setup].map(|call| (call | X32, Vec::new())),
        );
    }
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(calls, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?
        .try_into()
        .map(Some)
}

/// Makes every `chmod` succeed and do nothing, in the form that bubblewrap loads.
pub(super) fn inert_chmod() -> Result<Vec<u8>, seccompiler::BackendError> {
    // The same number on every architecture.
    const FCHMODAT2: i64 = 452;
    let calls = [
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod,
        libc::SYS_fchmod,
        libc::SYS_fchmodat,
        FCHMODAT2,
    ];
    let calls = calls.map(|call| (call, Vec::new())).into();
    let program: BpfProgram = SeccompFilter::new(
        calls,
        SeccompAction::Allow,
        SeccompAction::Errno(0),
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()?;
    Ok(program
        .iter()
        .flat_map(|step| {
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
        })
        .collect())
}
