//! The runs of one project. Their folders' names are the index, so it cannot fall behind them.

use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::text::printable;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::RunId;

use crate::record::FILE_NAME;
use crate::report::{Report, RunSummary};
use crate::shard::Shard;
use crate::stored::{StoredRun, latest, subfolders, trial_folder};

pub struct RunIndex {
    root: PathBuf,
    /// The runs' folders, newest first. Those that are dated in the future come last.
    folders: Vec<PathBuf>,
}

impl RunIndex {
    pub fn open(project: &Project) -> Result<Self, Error> {
        let root = project.output_root();
        let id_of = |path: &PathBuf| path.file_name()?.to_str()?.parse().ok();
        let mut ids: Vec<RunId> =
            subfolders(&root, "run-")?.iter().rev().filter_map(id_of).collect();
        ids.sort_by_cached_key(RunId::is_in_future);
        Ok(Self { folders: ids.iter().map(|id| root.join(id.as_str())).collect(), root })
    }

    /// The runs that `run` started and that can be opened, newest first.
    pub fn all(&self) -> impl Iterator<Item = StoredRun> {
        let runs = self.folders.iter().filter_map(|dir| StoredRun::open(dir).ok());
        runs.filter(|run| run.record.is_some())
    }

    /// The newest runs, and why any of those could not be read.
    pub fn summaries(&self, most: usize) -> (Vec<RunSummary>, Vec<Error>) {
        let (mut summaries, mut problems) = (Vec::new(), Vec::new());
        for dir in self.folders.iter().filter(|dir| dir.join(FILE_NAME).exists()).take(most) {
            match StoredRun::open(dir).and_then(|run| Report::new(&run, &Default::default())) {
                Ok(report) => summaries.push(report.summary()),
                Err(error) => problems.push(error),
            }
        }
        (summaries, problems)
    }

    /// The run with this id, or the run in the folder of that name.
    pub fn find(&self, name: &Path) -> Result<StoredRun, Error> {
        let own = self.root.join(name);
        let is_id = name.to_str().is_some_and(|name| name.parse::<RunId>().is_ok());
        StoredRun::open(if is_id && own.is_dir() { &own } else { name })
    }

    /// The newest run that `run` started, or that has a result.
    pub fn latest(&self) -> Result<StoredRun, Error> {
        for dir in self.folders.iter() {
            if dir.join(FILE_NAME).exists() {
                return StoredRun::open(dir);
            }
            let (run, mut is_graded) = (StoredRun { dir: dir.clone(), record: None }, false);
            run.each_result(|_, _| is_graded = true)?;
            if is_graded {
                return Ok(run);
            }
        }
        Err(Error::usage(format!(
            "there is no run in {} yet; start one with `testbay run`",
            self.root.display()
        )))
    }

    /// The newest run that has a verdict on one of these tasks, among those that began before `later`.
    pub fn previous(&self, later: Option<&StoredRun>, tasks: &[&str]) -> Result<StoredRun, Error> {
        let is_earlier = |run: &StoredRun| later.is_none_or(|later| run.name() < later.name());
        let shares_a_task = |run: &StoredRun| {
            let Some(record) = &run.record else { return false };
            record.trials().into_iter().any(|index| {
                tasks.contains(&record.tasks[index.task].name.as_str())
                    && latest(&trial_folder(&run.dir, &record.cell(index), index.repetition))
                        .is_ok_and(|last| last.result.is_some_and(|(_, last)| last.error.is_none()))
            })
        };
        self.all().filter(is_earlier).find(shares_a_task).ok_or_else(|| {
            Error::usage(format!("there is no earlier run of these tasks in {} to compare with; run them once without --against", self.root.display()))
        })
    }

    pub fn shards(&self) -> impl Iterator<Item = (StoredRun, Shard)> {
        self.all().filter_map(|run| run.record.as_ref()?.shard.clone().map(|shard| (run, shard)))
    }

    pub fn shards_of_job(&self, job: &str) -> Result<Vec<StoredRun>, Error> {
        let shards: Vec<_> = self
            .shards()
            .filter(|(_, shard)| shard.job.as_deref() == Some(job))
            .map(|(run, _)| run)
            .collect();
        if shards.is_empty() {
            return Err(Error::usage(format!(
                "{} has no shard of job `{}`; check its id",
                self.root.display(),
                printable(job)
            )));
        }
        Ok(shards)
    }
}
