//! What Ctrl-C and its kin do: stop the work in hand, reach a child, or end us.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::{SigId, flag};

use crate::exit::Exit;

/// Set while a signal should end us at once. A handler cannot be taken back, so it asks this.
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

/// Catching a hang-up under `nohup` would undo that, for us and for a child.
fn stop_signals() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM]
        .into_iter()
        .chain((!testbay_harness::internal::ignores_hang_ups()).then_some(SIGHUP))
}

/// While this lives, the first signal sets a flag, and the second ends us.
pub(crate) struct CancelOnSignal(Vec<SigId>);

impl CancelOnSignal {
    pub fn begin(cancelled: Arc<AtomicBool>) -> io::Result<Self> {
        EXIT_ON_SIGNAL.store(false, Ordering::SeqCst);
        let pairs =
            stop_signals().flat_map(|signal| [(signal, &cancelled), (signal, &*EXIT_ON_SIGNAL)]);
        pairs
            .map(|(signal, set)| flag::register(signal, Arc::clone(set)))
            .collect::<Result<_, _>>()
            .map(Self)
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

/// Catches the signals that a child should get in our place, and gives where the last one is stored.
pub(crate) fn forward() -> io::Result<Arc<AtomicUsize>> {
    EXIT_ON_SIGNAL.store(false, Ordering::SeqCst);
    let pending = Arc::new(AtomicUsize::new(0));
    for signal in stop_signals().chain([SIGQUIT, SIGUSR1, SIGUSR2]) {
        flag::register_usize(signal, Arc::clone(&pending), signal as usize)?;
    }
    Ok(pending)
}
