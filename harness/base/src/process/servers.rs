//! Keeping a sandbox alive after its command has ended, for the servers that the command left running.

use std::fmt;
use std::io::PipeReader;
use std::sync::Mutex;

use rustix::process::Pid;

use super::SupervisedChild;
use crate::sync::locked;

/// Runs its arguments as a command. If the command leaves processes running, the script reports its status to the
/// file `$0` and never exits. It uses only built-ins, as the agent may have removed any program.
pub const KEEP_ALIVE_SCRIPT: &str = r#""$@"; status=$?; set -- /proc/[0-9]*; [ $# -le 2 ] && exit $status
echo "{\"exit-code\": $status, \"stays\": true}" >"$0"; while :; do kill -STOP $$; done"#;

/// A sandbox that has outlived its command, if one has. Dropping this ends it.
#[derive(Default)]
pub struct Servers(Mutex<Option<SupervisedChild>>);

impl Servers {
    pub(super) fn keep(&self, child: SupervisedChild, outputs: impl Iterator<Item = PipeReader>) {
        // A server that logs to a closed or full pipe would die or hang.
        for mut pipe in outputs {
            let _ = rustix::io::ioctl_fionbio(&pipe, false);
            let _ = std::thread::Builder::new()
                .spawn(move || std::io::copy(&mut pipe, &mut std::io::sink()));
        }
        *locked(&self.0) = Some(child);
    }

    /// The first process of the sandbox, while that is kept.
    pub fn init(&self) -> Option<Pid> {
        locked(&self.0).as_ref()?.init()
    }

    pub fn stop(&self) {
        *locked(&self.0) = None;
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Servers").field(&self.init()).finish()
    }
}
