//! Threads that each wait on a sandbox. They are not the pool's, which stays free for copying.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::RunError;
use crate::fs::IoError;

/// Calls `work` for each index below `count`, with a state for each thread, and gives the results in
/// order. After an error, work in hand is finished and no more is begun.
pub(super) fn map<S, T: Send>(
    count: usize,
    jobs: Option<NonZeroUsize>,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&S, usize) -> Result<T, RunError> + Sync,
) -> Result<Vec<T>, RunError> {
    let jobs = jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let (next, done, failure) = (AtomicUsize::new(0), Mutex::new(Vec::new()), Mutex::new(None));
    let fail = |error| {
        next.store(count, Ordering::Relaxed);
        locked(&failure).get_or_insert(error);
    };
    std::thread::scope(|scope| {
        for _ in 0..jobs.min(count) {
            let spawned = std::thread::Builder::new().spawn_scoped(scope, || {
                let state = new_state();
                let take =
                    || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < count);
                while let Some(index) = take() {
                    match work(&state, index) {
                        Ok(value) => locked(&done).push((index, value)),
                        Err(error) => fail(error),
                    }
                }
            });
            if let Err(error) = spawned {
                return fail(IoError::new("start", "a thread", error).into());
            }
        }
    });
    let mut done = std::mem::take(&mut *locked(&done));
    done.sort_by_key(|(index, _)| *index);
    locked(&failure).take().map_or(Ok(done.into_iter().map(|(_, value)| value).collect()), Err)
}

/// A panic elsewhere ends the whole scope anyway, so a poisoned lock needs no handling of its own.
fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Values that are worked out once each, by whichever thread needs one first.
pub(super) struct Memo<T>(Mutex<HashMap<String, Arc<Mutex<Option<T>>>>>);

impl<T: Clone> Memo<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Each key that has a value so far, with that value.
    pub fn known(&self) -> Vec<(String, T)> {
        locked(&self.0)
            .iter()
            .filter_map(|(key, slot)| Some((key.clone(), locked(slot).clone()?)))
            .collect()
    }

    pub fn get<E>(&self, key: String, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let slot = Arc::clone(locked(&self.0).entry(key).or_default());
        let mut slot = locked(&slot);
        let value = slot.take().map_or_else(make, Ok)?;
        Ok(slot.insert(value).clone())
    }
}
