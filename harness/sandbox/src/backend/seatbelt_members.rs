//! Ending what is left in a Seatbelt sandbox. macOS has no subreaper, and an agent starts each of its commands in a
//! session of its own, so the process group is not enough.

use testbay_base::fs::random_hex;

/// The processes of one launch, which are killed when this is dropped.
pub(super) struct Members {
    /// A made-up service that only this launch's profile allows.
    pub mark: String,
}

impl Members {
    pub fn new() -> Self {
        Self { mark: format!("testbay.{}", random_hex(16)) }
    }
}

#[cfg(target_os = "macos")]
impl Drop for Members {
    fn drop(&mut self) {
        use std::ffi::{CString, c_char, c_int};

        use rustix::process::{Pid, Signal, kill_process};

        const BY_GLOBAL_NAME_UNLOGGED: c_int = 2 | 0x4000_0000;
        const MAX_PROCESSES: usize = 1 << 15;
        /// A process may start another just before it is killed.
        const MAX_ROUNDS: usize = 100;
        unsafe extern "C" {
            fn sandbox_check(
                pid: libc::pid_t,
                operation: *const c_char,
                filter: c_int,
                ...
            ) -> c_int;
        }

        // Any other profile, and no profile, gives the same answer for both names.
        let [Ok(own), Ok(other)] =
            [self.mark.clone(), format!("testbay.{}", random_hex(16))].map(CString::new)
        else {
            return;
        };
        // SAFETY: both strings end in a null, and this filter takes one string.
        let check = |pid, name: &CString| unsafe {
            sandbox_check(pid, c"mach-lookup".as_ptr(), BY_GLOBAL_NAME_UNLOGGED, name.as_ptr())
        };
        let mut pids: Vec<libc::pid_t> = vec![0; MAX_PROCESSES];
        for _ in 0..MAX_ROUNDS {
            // SAFETY: the size is that of the buffer, in bytes.
            let count = unsafe {
                libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int)
            };
            let members = pids
                .iter()
                .take(count.max(0) as usize)
                .filter(|pid| **pid > 1 && check(**pid, &own) == 0 && check(**pid, &other) == 1);
            if members
                .filter_map(|pid| kill_process(Pid::from_raw(*pid)?, Signal::KILL).ok())
                .count()
                == 0
            {
                return;
            }
        }
    }
}
