//! Worker threads, which mostly wait for a sandbox. They are apart from rayon's pool, so that it stays
//! free for copying files.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use testbay_base::error::Error;
use testbay_base::fs::IoError;
use testbay_base::sync::locked;

/// Calls `work` for each index below `count`, with a state for each thread, and gives the results in
/// order. After an error, calls that have started are finished and no others start.
pub(super) fn map<S, T: Send>(
    count: usize,
    jobs: Option<NonZeroUsize>,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&S, usize) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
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
