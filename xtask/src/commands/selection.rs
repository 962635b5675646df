//! The options that choose tasks, shared by every command that prepares or runs them.

use testbay_harness::manifest::Project;
use testbay_harness::workspace::TaskSet;

use crate::exit::Error;
use crate::ui::Ui;

#[derive(Debug, Default, clap::Args)]
pub(super) struct Selection {
    /// Only this task (repeatable)
    #[arg(long = "task", value_name = "REF")]
    pub tasks: Vec<String>,
}

impl Selection {
    pub fn open(&self, project: &Project, ui: &Ui) -> Result<TaskSet, Error> {
        ui.watch(|monitor| Ok(TaskSet::open(project, &self.tasks, monitor)?))
    }
}
