//! Telling a run that can be made again for nothing from one that was paid for, or worked on by hand.

use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;
use testbay_base::fs::read_limited;

use super::{RECORD, SESSION, WORKSPACE};

const MAX_RECORD_BYTES: u64 = 64 << 20;
/// From a run's folder: `cells`, a cell, a trial and an attempt.
const ATTEMPT_DEPTH: usize = 4;

/// Whatever cannot be read counts as worth keeping.
pub(super) fn can_be_made_again(run: &Path) -> bool {
    if run.join(super::REVIEWS).exists() {
        return false;
    }
    let plan = run.join("run.json");
    let is_scripted = || {
        let plan: Value =
            serde_json::from_slice(&read_limited(&plan, MAX_RECORD_BYTES).ok()?).ok()?;
        Some(
            plan["judge"].is_null()
                && plan["agents"].as_array()?.iter().all(|agent| agent["scripted"] == true),
        )
    };
    let is_untouched = |attempt: &Path| match plan.exists() {
        true => is_scripted() == Some(true) && is_as_graded(attempt),
        false => is_unchanged_since(attempt, RECORD),
    };
    let entries = walk(run).max_depth(Some(ATTEMPT_DEPTH)).build();
    entries.into_iter().all(|entry| {
        entry.is_ok_and(|entry| {
            entry.depth() < ATTEMPT_DEPTH
                || !entry.path().join(RECORD).exists()
                || is_untouched(entry.path())
        })
    })
}

/// A second verdict means that someone graded the attempt by hand, perhaps after editing it.
fn is_as_graded(attempt: &Path) -> bool {
    let journal = read_limited(&attempt.join("events.jsonl"), MAX_RECORD_BYTES).unwrap_or_default();
    let verdicts = memchr::memmem::find_iter(&journal, br#""type":"verdict""#).count();
    verdicts == 0 || (verdicts == 1 && is_unchanged_since(attempt, "result.json"))
}

fn is_unchanged_since(attempt: &Path, record: &str) -> bool {
    let modified =
        |path: &Path| path.symlink_metadata().and_then(|metadata| metadata.modified()).ok();
    let written = modified(&attempt.join(record)).unwrap_or(SystemTime::UNIX_EPOCH);
    let folders = [WORKSPACE, SESSION].map(|name| attempt.join(name));
    let mut entries =
        folders.iter().filter(|folder| folder.exists()).flat_map(|folder| walk(folder).build());
    entries.all(|entry| {
        entry.is_ok_and(|entry| modified(entry.path()).is_some_and(|time| time <= written))
    })
}

fn walk(folder: &Path) -> ignore::WalkBuilder {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false);
    walk
}
