//! What this process does with signals.

/// Whether this process was started with hang-ups ignored, as by `nohup`.
pub fn ignores_hang_ups() -> bool {
    // SAFETY: an action is plain data, and with no new action given the call only reads the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
