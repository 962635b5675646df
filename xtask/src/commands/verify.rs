use std::path::PathBuf;

use serde_json::json;
use testbay_harness::manifest::Project;
use testbay_harness::text::counted;
use testbay_harness::workspace::{self, Prepared, Verified};

use crate::exit::{Error, Exit, Outcome};
use crate::ui::{GOOD, Ui};

/// Re-hash the sources, or one attempt's workspace, against testbay.lock
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay verify\n  testbay verify .testbay/run-*/cells/greeter/repetition-0001/attempt-000001"
)]
pub(crate) struct Verify {
    /// An attempt's folder; without one, every task's sources are verified
    attempt: Option<PathBuf>,
    /// Verify only this task's sources (repeatable)
    #[arg(long = "task", value_name = "ID", conflicts_with = "attempt")]
    tasks: Vec<String>,
}

impl Verify {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = match &self.attempt {
            Some(attempt) => project_of(attempt, ui)?,
            None => ui.project()?,
        };
        let tasks = ui.watch(|monitor| {
            match &self.attempt {
                Some(attempt) => {
                    workspace::verify_attempt(&project, attempt, monitor).map(|one| vec![one])
                }
                None => workspace::verify_sources(&project, &self.tasks, monitor),
            }
            .map_err(Error::from)
        })?;
        let render = |task: &Verified| {
            format!("{GOOD}ok{GOOD:#} {} ({})\n", task.id, counted(task.files, "file"))
        };
        ui.result(&json!({ "tasks": tasks }), || tasks.iter().map(render).collect())?;
        Ok(Exit::SUCCESS)
    }
}

/// The project that an attempt lies in. One that was moved out of it takes the current project.
pub(super) fn project_of(attempt: &std::path::Path, ui: &Ui) -> Result<Project, Error> {
    let root = Prepared::open(attempt)?.attempt_root;
    if ui.globals.manifest.is_none()
        && let Some(project) = Project::discover_if_any(root)?
    {
        return Ok(project);
    }
    ui.project()
}
