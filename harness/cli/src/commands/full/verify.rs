use std::path::PathBuf;

use serde_json::json;
use testbay_base::text::counted;
use testbay_tasks::workspace::{self, Verified};

use crate::exit::{Exit, Outcome};
use crate::options::selection::catalog;
use crate::stored;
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
    #[arg(long = "task", value_name = "REF", conflicts_with = "attempt")]
    tasks: Vec<String>,
}

impl Verify {
    pub fn run(self, ui: &Ui) -> Outcome {
        if let Some(attempt) = &self.attempt {
            let (_, tasks, attempt) = stored::open_attempt(attempt, Default::default(), ui)?;
            let verified =
                ui.watch(|monitor| Ok(workspace::verify_attempt(&tasks, &attempt, monitor)?))?;
            return print(&[verified], &[], ui);
        }
        let project = ui.project()?;
        let (own, mut others): (Vec<_>, Vec<_>) =
            self.tasks.iter().cloned().partition(|id| project.task(id).is_ok());
        if self.tasks.is_empty() {
            others.clone_from(&project.manifest().references);
        }
        let (mut tasks, mut referenced) = (Vec::new(), Vec::new());
        ui.watch(|monitor| {
            if self.tasks.is_empty() || !own.is_empty() {
                tasks = workspace::verify_sources(&project, &own, monitor)?;
            }
            if !others.is_empty() {
                let selection =
                    testbay_tasks::source::select(&catalog(&project), &self.tasks, monitor)?;
                selection.verify(monitor)?;
                referenced.extend(
                    selection.names().filter(|name| project.task(name).is_err()).map(str::to_owned),
                );
            }
            Ok(())
        })?;
        print(&tasks, &referenced, ui)
    }
}

fn print(tasks: &[Verified], referenced: &[String], ui: &Ui) -> Outcome {
    let render = |task: &Verified| {
        format!("{GOOD}ok{GOOD:#} {} ({})\n", task.id, counted(task.files, "file"))
    };
    let others = referenced.iter().map(|name| format!("{GOOD}ok{GOOD:#} {name}\n"));
    ui.result(&json!({ "tasks": tasks, "referenced": referenced }), || {
        tasks.iter().map(render).chain(others).collect()
    })?;
    Ok(Exit::SUCCESS)
}
