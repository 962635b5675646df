//! Makes the n-th file-system operation of a test fail.

use std::cell::Cell;
use std::io;

thread_local! {
    static UNTIL_FAULT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) fn next_operation() -> io::Result<()> {
    let remaining = UNTIL_FAULT.get();
    UNTIL_FAULT.set(remaining.and_then(|count| count.checked_sub(1)));
    if remaining == Some(0) { Err(io::Error::from_raw_os_error(libc::ENOSPC)) } else { Ok(()) }
}

/// Runs `work` on one thread with operation `index` failing. Also says whether it got that far.
pub fn inject<T: Send>(index: usize, work: impl FnOnce() -> T + Send) -> (T, bool) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    pool.expect("a test can start one thread").install(|| {
        UNTIL_FAULT.set(Some(index));
        (work(), UNTIL_FAULT.take().is_none())
    })
}
