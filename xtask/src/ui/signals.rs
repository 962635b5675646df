//! What Ctrl-C and its kin do: stop the work in hand, reach a child, or end us.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::{SigId, flag};

use crate::exit::Exit;

/// Set while a signal should end us at once. A handler cannot be taken back, so it asks this.
static ENDS_US: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let ends_us = Arc::new(AtomicBool::new(false));
    for signal in stopping() {
        // It fails only for signals that cannot be caught.
        let _ = flag::register_conditional_shutdown(
            signal,
            Exit::INTERRUPTED.0.into(),
            Arc::clone(&ends_us),
        );
    }
    ends_us
});

/// Catching a hang-up under `nohup` would undo that, for us and for a child.
fn stopping() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM]
        .into_iter()
        .chain((!testbay_harness::internal::ignores_hang_ups()).then_some(SIGHUP))
}

/// While this lives, the first signal sets a flag, and the second ends us.
pub(crate) struct Catch(Vec<SigId>);

impl Catch {
    pub fn begin(cancelled: Arc<AtomicBool>) -> io::Result<Self> {
        ENDS_US.store(false, Ordering::SeqCst);
        let pairs = stopping().flat_map(|signal| [(signal, &cancelled), (signal, &*ENDS_US)]);
        pairs
            .map(|(signal, set)| flag::register(signal, Arc::clone(set)))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Drop for Catch {
    fn drop(&mut self) {
        ENDS_US.store(true, Ordering::SeqCst);
        for id in self.0.drain(..) {
            signal_hook::low_level::unregister(id);
        }
    }
}

/// Catches the signals that a child should get in our place, and gives where the last one is stored.
pub(crate) fn forward() -> io::Result<Arc<AtomicUsize>> {
    ENDS_US.store(false, Ordering::SeqCst);
    let pending = Arc::new(AtomicUsize::new(0));
    for signal in stopping().chain([SIGQUIT, SIGUSR1, SIGUSR2]) {
        flag::register_usize(signal, Arc::clone(&pending), signal as usize)?;
    }
    Ok(pending)
}
