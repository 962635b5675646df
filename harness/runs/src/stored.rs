//! A run's folder, wherever it is now.

use std::path::{Path, PathBuf};

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Context, Dir, FileType, IoError, optional, stored};
use testbay_base::text::printable;
use testbay_tasks::workspace::{ATTEMPT_PREFIX, CELLS, Identity, TRIAL_PREFIX, WORKSPACE};

use crate::bill::billed;
use crate::journal::Cause;
use crate::record::{FILE_NAME, RunRecord};
use crate::result::{AttemptResult, CHECKPOINT};

/// A run on disk. Nothing in it depends on where it is, so it may have been moved or unpacked.
#[derive(Debug, Clone)]
pub struct StoredRun {
    pub dir: PathBuf,
    /// Its plan. A run that `prepare` made has none.
    pub record: Option<RunRecord>,
}

/// The last attempt at one trial.
pub struct Latest {
    pub number: u32,
    /// The last attempt that has a result, and its folder.
    pub result: Option<(PathBuf, AttemptResult)>,
    /// The last attempt, if its agent has finished and only the grading is left.
    pub ungraded: Option<PathBuf>,
    attempts: Vec<PathBuf>,
}

impl Latest {
    /// Of all the trial's attempts, with those that were interrupted. Work that was reused was paid for by another run.
    pub fn cost_usd(&self) -> Option<f64> {
        let stated =
            |result: &AttemptResult| result.cost_usd().filter(|_| result.reused_from.is_none());
        let of_attempt = |root: &PathBuf| {
            let in_result = match &self.result {
                Some((graded, result)) if graded == root => stated(result),
                _ => AttemptResult::open(root).ok().flatten().as_ref().and_then(stated),
            };
            in_result.into_iter().chain(billed(root)).reduce(f64::max)
        };
        self.attempts.iter().filter_map(of_attempt).reduce(|a, b| a + b)
    }
}

impl StoredRun {
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let given = dir.as_ref();
        let dir = given
            .canonicalize()
            .ok()
            .filter(|dir| dir.join(FILE_NAME).exists() || dir.join(CELLS).is_dir());
        let dir = dir.ok_or_else(|| {
            let shown = given.to_string_lossy();
            Error::usage(format!(
                "`{}` is not a run; name a run's id, or the folder that holds its {FILE_NAME}",
                printable(&shown)
            ))
        })?;
        Ok(Self { record: stored::read(&dir.join(FILE_NAME))?, dir })
    }

    /// How many of its trials have no result.
    pub fn pending(&self) -> Result<usize, Error> {
        let Some(record) = &self.record else { return Ok(0) };
        record.trials().into_iter().try_fold(0, |pending, index| {
            let last = latest(&trial_folder(&self.dir, &record.cell(index), index.repetition))?;
            Ok(pending + usize::from(last.result.is_none()))
        })
    }

    /// The run's id, or else its folder's name.
    pub fn name(&self) -> String {
        let folder = || self.dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.record.as_ref().map_or_else(folder, |record| record.run_id.to_string())
    }

    /// Visits each trial's last result with that attempt's folder, by cell and then by repetition.
    pub fn each_result(&self, mut visit: impl FnMut(&Path, AttemptResult)) -> Result<(), Error> {
        self.each_trial(|last| {
            last.result.into_iter().for_each(|(root, result)| visit(&root, result))
        })
    }

    pub(crate) fn each_trial(&self, mut visit: impl FnMut(Latest)) -> Result<(), Error> {
        for cell in subfolders(&self.dir.join(CELLS), "")? {
            for trial in subfolders(&cell, TRIAL_PREFIX)? {
                visit(latest(&trial)?);
            }
        }
        Ok(())
    }

    /// What all its attempts have cost in US dollars, as far as that is known.
    pub fn cost_usd(&self) -> Result<Option<f64>, Error> {
        let mut total = None;
        self.each_trial(|last| {
            total = last.cost_usd().into_iter().chain(total).reduce(|a, b| a + b)
        })?;
        Ok(total)
    }

    /// Until the returned handles are dropped, no other process can resume the run or `clean` it.
    pub fn lock(&self) -> Result<(Dir, std::fs::File), Error> {
        let (dir, path) = (Dir::open(&self.dir)?, self.dir.join(FILE_NAME));
        dir.lock(testbay_base::fs::LockMode::Shared)?;
        // Open for writing, as NFS requires of an exclusive lock.
        let file =
            std::fs::File::options().read(true).write(true).open(&path).context("open", &path)?;
        // A killed testbay's child processes hold its lock for a moment longer, so it is worth waiting.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok((dir, file)),
                Err(std::fs::TryLockError::WouldBlock) => {
                    std::thread::sleep(std::time::Duration::from_millis(10))
                }
                Err(std::fs::TryLockError::Error(error)) => {
                    return Err(IoError::new("lock", path, error).into());
                }
            }
        }
        Err(in_use(&self.dir))
    }
}

pub fn trial_folder(run: &Path, cell: &testbay_tasks::model::Id, repetition: u32) -> PathBuf {
    run.join(PathBuf::from_iter(Identity::folders_in_run(cell, repetition)))
}

pub fn latest(trial: &Path) -> Result<Latest, Error> {
    let attempts = subfolders(trial, ATTEMPT_PREFIX)?;
    let number =
        attempts.iter().filter_map(|root| Identity::attempt_number(root.file_name()?)).max();
    let mut result = None;
    for root in attempts.iter().rev() {
        if let Some(found) = AttemptResult::open(root)? {
            result = Some((root.clone(), found));
            break;
        }
    }
    let lacks_only_grades = |root: &&PathBuf| match result
        .as_ref()
        .filter(|(graded, _)| graded == *root)
    {
        Some((_, AttemptResult { error: None, .. })) => false,
        Some((_, AttemptResult { error: Some(fault), .. })) if fault.cause == Cause::Judge => true,
        _ => root.join(CHECKPOINT).exists(),
    };
    let ungraded = attempts
        .last()
        .filter(lacks_only_grades)
        .filter(|root| root.join(WORKSPACE).is_dir())
        .cloned();
    Ok(Latest { number: number.unwrap_or(0), result, ungraded, attempts })
}

pub fn subfolders(parent: &Path, prefix: &str) -> Result<Vec<PathBuf>, IoError> {
    let entries = optional(Dir::open(parent).and_then(|dir| dir.entries()))?.unwrap_or_default();
    let wanted = entries.into_iter().filter(|(name, file_type)| {
        *file_type == FileType::Directory && name.as_encoded_bytes().starts_with(prefix.as_bytes())
    });
    Ok(wanted.map(|(name, _)| parent.join(name)).collect())
}

pub fn in_use(path: &Path) -> Error {
    Error::new(
        Kind::InUse,
        format!("another testbay is at work on {}; wait for it to end", path.display()),
    )
}
