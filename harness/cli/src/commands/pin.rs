use serde_json::json;
use testbay_base::text::{counted, printable};
use testbay_base::tree::Change;
use testbay_tasks::workspace::{self, PinState, Pinned, PinnedSkill, PinnedSummary};
use testbay_tasks::{pack, source};

use crate::exit::{Exit, Outcome};
use crate::ui::{GOOD, Ui, first_lines};

const MOST_CHANGES_SHOWN: usize = 20;

/// Record each task's and skill's checksums in testbay.lock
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
        let Pinned { tasks, skills, warnings, .. } =
            ui.watch(|monitor| Ok(workspace::pin(&project, &self.tasks, monitor)?))?;
        let packs = if self.tasks.is_empty() {
            source::pin(&crate::options::selection::catalog(&project))?
        } else {
            Vec::new()
        };
        let result = json!({ "lock": project.lock_path().to_string_lossy(), "tasks": tasks, "skills": skills, "packs": packs, "warnings": warnings });
        let pack = |pack: &pack::Version| {
            format!("{GOOD}pinned{GOOD:#}    pack {} at {:.12}\n", pack.name, pack.commit)
        };
        ui.result(&result, || {
            tasks
                .iter()
                .map(task)
                .chain(skills.iter().map(skill))
                .chain(packs.iter().map(pack))
                .collect()
        })?;
        warnings.iter().for_each(|warning| ui.warn(warning));
        Ok(Exit::SUCCESS)
    }
}

fn task(task: &PinnedSummary) -> String {
    let files = counted(task.files, "file");
    let heading =
        format!("{} {} ({files}, {})\n", verb(task.state), task.id, task.workspace_checksum);
    let parts = task
        .changed
        .iter()
        .map(|part| listed(&part.changes, &format!(" ({})", printable(&part.part))));
    heading + &parts.collect::<String>()
}

fn skill(skill: &PinnedSkill) -> String {
    format!(
        "{} skill {}\n{}",
        verb(skill.state),
        printable(&skill.path),
        listed(&skill.changes, "")
    )
}

fn verb(state: PinState) -> String {
    let verb = match state {
        PinState::New => "pinned",
        PinState::Unchanged => "unchanged",
        _ => "updated",
    };
    format!("{GOOD}{verb:<9}{GOOD:#}")
}

fn listed(changes: &[Change], suffix: &str) -> String {
    first_lines(changes.iter().map(|change| format!("{change}{suffix}")), MOST_CHANGES_SHOWN)
}
