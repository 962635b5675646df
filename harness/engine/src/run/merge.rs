//! Joining shards into one ordinary run.

use std::collections::BTreeMap;
use std::path::Path;

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Dir, NewFolder, stored};
use testbay_base::progress::Monitor;
use testbay_base::text::counted;
use testbay_base::tree::capture::Capture;
use testbay_runs::record::{FILE_NAME, RunRecord};
use testbay_runs::stored::{StoredRun, latest, subfolders, trial_folder};
use testbay_tasks::workspace::{ATTEMPT_PREFIX, RunId};

use super::{Finished, Trial};
use crate::attempt::LARGE_FOLDERS;

const MOST_NAMED: usize = 20;

#[derive(Debug, Clone, Default)]
pub struct MergeOptions {
    /// Accept shards that are missing or unfinished, and mark the run so.
    pub partial: bool,
}

/// Copies the shards' records, patches and logs into a folder that is absent or empty. Workspaces stay
/// where they are.
pub fn merge(
    shards: &[StoredRun],
    into: &Path,
    options: &MergeOptions,
    monitor: &Monitor,
) -> Result<Finished, Error> {
    let (mut record, has_gaps) = inspect(shards, options.partial)?;
    let named = into.file_name().and_then(|name| name.to_str()?.parse().ok());
    (record.run_id, record.shard, record.partial) =
        (named.unwrap_or_else(RunId::generate), None, has_gaps);
    let folder = NewFolder::begin(into)?.ok_or_else(|| Error::occupied(into))?;
    let mut trials = BTreeMap::new();
    monitor.start("merging", record.trials().len());
    for (shard, own) in shards.iter().filter_map(|shard| Some((shard, shard.record.as_ref()?))) {
        let root = Dir::open(&shard.dir)?;
        testbay_runs::reviews::lines(&shard.dir)?
            .iter()
            .try_for_each(|review| review.save(folder.dir().path()))?;
        for index in own.trials() {
            let trial = trial_folder(Path::new(""), &own.cell(index), index.repetition);
            // Read before the copy, so that a shard that is still running cannot be ahead of it.
            let Some((last, result)) = latest(&shard.dir.join(&trial))?.result else { continue };
            for attempt in subfolders(&shard.dir.join(&trial), ATTEMPT_PREFIX)?
                .iter()
                .filter(|attempt| **attempt <= last)
            {
                let attempt = trial.join(attempt.file_name().unwrap_or_default());
                let skips = &|path: &Path| LARGE_FOLDERS.iter().any(|name| path == Path::new(name));
                let copy = folder.dir().force_folder(&attempt)?;
                if let Some(limit) = (Capture { skips, ..Capture::copy(&copy) })
                    .run(&root.descend(&attempt)?, monitor)?
                    .excess
                {
                    return Err(Error::new(
                        Kind::Shards,
                        format!(
                            "{} holds more than {limit} of records",
                            shard.dir.join(attempt).display()
                        ),
                    ));
                }
            }
            trials.insert(
                index,
                Trial::new(trial.join(last.file_name().unwrap_or_default()), result),
            );
            monitor.advance(1, 0);
        }
    }
    folder.dir().write_new(FILE_NAME, &stored::encode(into, &record)?)?;
    monitor.check()?;
    let run_dir = folder.publish()?;
    let trials = trials
        .into_values()
        .map(|trial| Trial { attempt_root: run_dir.join(&trial.attempt_root), ..trial })
        .collect();
    let spent_usd = StoredRun::open(&run_dir)?.cost_usd()?.unwrap_or(0.0);
    Ok(Finished {
        run_id: record.run_id,
        run_dir,
        trials,
        stopped: None,
        spent_usd,
        budget_usd: None,
        quota_resets_at: None,
    })
}

/// The plan that the shards share, and whether they leave gaps in it.
fn inspect(shards: &[StoredRun], partial: bool) -> Result<(RunRecord, bool), Error> {
    let (mut faults, mut gaps, mut seen) = (Vec::new(), Vec::new(), BTreeMap::new());
    let mut first: Option<(&StoredRun, &RunRecord, u32)> = None;
    for run in shards {
        let here = run.dir.display();
        let Some((record, shard)) =
            run.record.as_ref().and_then(|record| Some((record, record.shard.as_ref()?)))
        else {
            return Err(Error::usage(format!(
                "{here} is not a shard; merge only what `run --shard` made"
            )));
        };
        let (model, plan, count) = *first.get_or_insert((run, record, shard.count));
        let mut changed = plan.differences(record);
        // The order decides which shard a trial falls to.
        let same_order =
            plan.tasks.iter().map(|t| &t.name).eq(record.tasks.iter().map(|t| &t.name))
                && plan.agents == record.agents;
        if changed.is_empty() && !same_order {
            changed.push("the order of tasks or agents".to_owned());
        }
        if count != shard.count {
            changed.push("the number of shards".to_owned());
        }
        if !changed.is_empty() {
            faults.push(format!(
                "{here} differs from {} in {}",
                model.dir.display(),
                changed.join(", ")
            ));
        } else if let Some(other) = seen.insert(shard.index, &run.dir) {
            faults.push(format!("shard {shard} is repeated: {} and {here}", other.display()));
        } else if let pending @ 1.. = run.pending()? {
            gaps.push(format!(
                "shard {shard} is unfinished, with no result for {}: {here}",
                counted(pending, "trial")
            ));
        }
    }
    let (_, plan, count) =
        first.ok_or_else(|| Error::usage("there is no shard to merge; name their folders"))?;
    let missing = (1..=count).filter(|index| !seen.contains_key(index) && faults.is_empty());
    gaps.extend(missing.map(|index| format!("shard {index}/{count} is missing")));
    if faults.is_empty() && (gaps.is_empty() || partial) {
        return Ok((plan.clone(), !gaps.is_empty()));
    }
    let remedy = if faults.is_empty() {
        "Run those, or accept the gaps with --partial."
    } else {
        "Name each shard of one job once."
    };
    faults.extend(gaps);
    let more = faults
        .len()
        .checked_sub(MOST_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    let lines: String =
        faults.iter().take(MOST_NAMED).chain(&more).map(|line| format!("  {line}\n")).collect();
    Err(Error::new(Kind::Shards, format!("these shards do not make one run:\n{lines}{remedy}")))
}
