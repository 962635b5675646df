//! Elapsed time that does not count the time in which this process was suspended, as by Ctrl-Z or a laptop's sleep.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A supervising thread wakes many times a second, so a longer gap was a pause.
const LONGEST_TICK: Duration = Duration::from_secs(1);

thread_local! {
    static PAUSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// It must be read on the thread that started it.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    started: Instant,
    paused_before: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { started: Instant::now(), paused_before: PAUSED.get() }
    }

    pub fn elapsed(self) -> Duration {
        self.started.elapsed().saturating_sub(PAUSED.get() - self.paused_before)
    }
}

/// Records a pause if this thread's last tick was long ago.
pub(super) fn tick(last: &mut Instant) {
    let gap = std::mem::replace(last, Instant::now()).elapsed();
    if gap > LONGEST_TICK {
        PAUSED.set(PAUSED.get() + gap);
    }
}
