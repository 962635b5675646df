//! What a tree of processes uses together, from `/proc`. Elsewhere nothing is measured.
//!
//! rlimits are not suitable: they apply per process, and a limit on address space breaks runtimes
//! that reserve far more memory than they use.

use std::fs;

use rustix::process::Pid;

use super::{Ending, Limits};

/// The limit that the descendants of `root` are past, if any.
pub(super) fn exceeded_limit(root: Pid, limits: Limits) -> Option<Ending> {
    limits.memory.or(limits.processes)?;
    let (mut kibibytes, mut tasks) = (0, 0);
    let mut pending = children(&root.as_raw_pid().to_string()).1;
    while let Some(pid) = pending.pop() {
        let (threads, own) = children(&pid);
        pending.extend(own);
        tasks += threads;
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let sizes = status.lines().filter_map(|line| {
            ["RssAnon:", "RssShmem:", "VmSwap:"].iter().find_map(|key| line.strip_prefix(key))
        });
        kibibytes += sizes
            .filter_map(|size| size.trim_end_matches("kB").trim().parse::<u64>().ok())
            .sum::<u64>();
        if limits.processes.is_some_and(|max| tasks > max) {
            return Some(Ending::TooManyProcesses);
        }
    }
    limits.memory.is_some_and(|max| kibibytes > max >> 10).then_some(Ending::OutOfMemory)
}

/// How many threads a process has, and the children of all of them.
fn children(pid: &str) -> (u64, Vec<String>) {
    let (mut threads, mut children) = (0, Vec::new());
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        threads += 1;
        let listing = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(listing.split_whitespace().map(str::to_owned));
    }
    (threads, children)
}
