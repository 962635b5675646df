//! Signal handling: cancelling the current work, forwarding to a child, or exiting.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::{SigId, flag};
use testbay_base::error::Kind;
use testbay_base::fs::IoError;

use crate::exit::{Error, Exit};

/// Set while a signal should exit the process at once. The default action cannot be restored once a
/// handler is installed, so the handler checks this flag.
static EXIT_ON_SIGNAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let exit_on_signal = Arc::new(AtomicBool::new(false));
    for signal in stop_signals() {
        // It fails only for signals that cannot be caught.
        let _ = flag::register_conditional_shutdown(
            signal,
            Exit::INTERRUPTED.0.into(),
            Arc::clone(&exit_on_signal),
        );
    }
    exit_on_signal
});

/// The signals that stop work. SIGHUP is left out under `nohup`, because a handler would stop this
/// process and its children from ignoring it.
fn stop_signals() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM]
        .into_iter()
        .chain((!testbay_base::process::signals::ignores_hang_ups()).then_some(SIGHUP))
}

/// While this guard lives, the first signal sets the cancel flag, and the second exits the process.
pub(crate) struct CancelOnSignal(Vec<SigId>);

impl CancelOnSignal {
    pub fn begin(cancelled: Arc<AtomicBool>) -> Result<Self, Error> {
        EXIT_ON_SIGNAL.store(false, Ordering::SeqCst);
        let pairs =
            stop_signals().flat_map(|signal| [(signal, &cancelled), (signal, &*EXIT_ON_SIGNAL)]);
        pairs
            .map(|(signal, set)| flag::register(signal, Arc::clone(set)))
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(cannot_handle)
    }
}

impl Drop for CancelOnSignal {
    fn drop(&mut self) {
        EXIT_ON_SIGNAL.store(true, Ordering::SeqCst);
        for id in self.0.drain(..) {
            signal_hook::low_level::unregister(id);
        }
    }
}

/// Catches the signals that should be passed on to a child. The returned value holds the last one caught.
pub(crate) fn forward_signals() -> Result<Arc<AtomicUsize>, Error> {
    EXIT_ON_SIGNAL.store(false, Ordering::SeqCst);
    let pending = Arc::new(AtomicUsize::new(0));
    for signal in stop_signals().chain([SIGQUIT, SIGUSR1, SIGUSR2]) {
        flag::register_usize(signal, Arc::clone(&pending), signal as usize)
            .map_err(cannot_handle)?;
    }
    Ok(pending)
}

fn cannot_handle(error: std::io::Error) -> Error {
    Error::new(Kind::Io, IoError::new("handle", "signals", error).to_string())
}
