use serde_json::json;
use testbay_harness::pack;
use testbay_harness::text::counted;
use testbay_harness::workspace::{self, PinState, PinnedSummary};

use crate::exit::{Exit, Outcome};
use crate::ui::{GOOD, Ui};

const MOST_CHANGES_SHOWN: usize = 20;

/// Record each task's checksums in testbay.lock
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay pin\n  testbay pin --task greeter")]
pub(crate) struct Pin {
    /// Pin only this task (repeatable)
    #[arg(long = "task", value_name = "ID")]
    tasks: Vec<String>,
}

impl Pin {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = ui.project()?;
        let tasks = ui.watch(|monitor| Ok(workspace::pin(&project, &self.tasks, monitor)?))?;
        let packs = if self.tasks.is_empty() {
            pack::pin(&crate::options::selection::catalog(&project))?
        } else {
            Vec::new()
        };
        let result = json!({ "lock": project.lock_path().to_string_lossy(), "tasks": tasks, "packs": packs });
        let pack = |pack: &pack::Version| {
            format!("{GOOD}pinned{GOOD:#}    pack {} at {:.12}\n", pack.name, pack.commit)
        };
        ui.result(&result, || tasks.iter().map(render).chain(packs.iter().map(pack)).collect())?;
        Ok(Exit::SUCCESS)
    }
}

fn render(task: &PinnedSummary) -> String {
    let verb = match task.state {
        PinState::New => "pinned",
        PinState::Unchanged => "unchanged",
        _ => "updated",
    };
    let files = counted(task.files, "file");
    let mut text =
        format!("{GOOD}{verb:<9}{GOOD:#} {} ({files}, {})\n", task.id, task.workspace_checksum);
    for part in &task.changed {
        for change in part.changes.iter().take(MOST_CHANGES_SHOWN) {
            text += &format!("  {change} ({})\n", testbay_harness::text::printable(&part.part));
        }
        if let Some(more @ 1..) = part.changes.len().checked_sub(MOST_CHANGES_SHOWN) {
            text += &format!("  and {more} more\n");
        }
    }
    text
}
