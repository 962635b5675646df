//! How often each task is tried.

use testbay_base::error::Error;
use testbay_runs::record::RunRecord;
use testbay_tasks::manifest::{MAX_REPETITIONS, Project};
use testbay_tasks::workspace::{ResolvedTask, TaskOutline};

use super::Options;

/// One try of a model says little, and both of the suites' own runners make three.
const DEFAULT_FOR_SUITES: u32 = 3;

#[derive(Clone, Copy)]
pub(super) struct Repetitions<'a> {
    /// For a task that names no number of its own.
    pub default: u32,
    /// Whether `--repetitions` was given, which overrides a case's own number.
    is_forced: bool,
    resumed: Option<&'a RunRecord>,
}

impl<'a> Repetitions<'a> {
    pub fn new(
        project: &Project,
        tasks: &[TaskOutline],
        options: &Options,
        resumed: Option<&'a RunRecord>,
    ) -> Result<Self, Error> {
        let default = match resumed.map(|record| record.repetitions).or(options.repetitions) {
            Some(chosen) => chosen,
            None if tasks.iter().any(|task| task.is_case) => {
                project.declared_repetitions().unwrap_or(DEFAULT_FOR_SUITES)
            }
            None => project.manifest().repetitions,
        };
        if !(1..=MAX_REPETITIONS).contains(&default) {
            return Err(Error::usage(format!(
                "the repetitions must be from 1 to {MAX_REPETITIONS}"
            )));
        }
        Ok(Self { default, is_forced: options.repetitions.is_some(), resumed })
    }

    /// For a new run.
    pub fn of_outline(&self, task: &TaskOutline) -> u32 {
        task.runs.filter(|_| !self.is_forced).unwrap_or(self.default)
    }

    pub fn of(&self, task: &ResolvedTask) -> u32 {
        let Some(record) = self.resumed else {
            return self.of_outline(&TaskOutline::new(String::new(), &task.config, Vec::new()));
        };
        let entry = record.tasks.iter().find(|entry| entry.name == task.name);
        entry.and_then(|entry| entry.repetitions).unwrap_or(self.default)
    }
}
