//! What worker threads share.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, because a panic in any worker ends the whole run anyway.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub struct Semaphore {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Semaphore {
    pub fn new(permits: usize) -> Self {
        Self { free: Mutex::new(permits), freed: Condvar::new() }
    }

    /// Calls `work` once a permit is free.
    pub fn with_permit<T>(&self, work: impl FnOnce() -> T) -> T {
        let free = self.freed.wait_while(locked(&self.free), |free| *free == 0);
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        let result = work();
        *locked(&self.free) += 1;
        self.freed.notify_one();
        result
    }
}
