use testbay_harness::printable;
use testbay_harness::source::{self, Shown};

use crate::exit::{Exit, Outcome};
use crate::options::selection::catalog;
use crate::ui::{Ui, indented};

/// Show a task's instructions and files, but nothing hidden
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay show greeter\n  testbay show demo:cache-expiry --format json"
)]
pub(crate) struct Show {
    /// The task: an id, `pack:task` or a path
    #[arg(value_name = "REF")]
    reference: String,
}

impl Show {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = ui.project_or_empty()?;
        let shown =
            ui.watch(|monitor| Ok(source::show(&catalog(&project), &self.reference, monitor)?))?;
        ui.result(&shown, || render(&shown))?;
        Ok(Exit::SUCCESS)
    }
}

fn render(shown: &Shown) -> String {
    let info = &shown.task.info;
    let facts = [
        ("task", Some(shown.task.reference.clone())),
        ("title", info.title.clone()),
        ("type", info.kind.clone()),
        ("difficulty", info.difficulty.clone()),
        ("languages", Some(info.languages.join(", "))),
        ("tags", Some(info.tags.join(", "))),
        ("path", shown.path.as_ref().map(|path| path.display().to_string())),
        ("identity", shown.identity.map(|identity| identity.to_string())),
        ("checks", Some(shown.checks.to_string())),
        ("needs", Some(shown.needs.join("; "))),
    ];
    let line = |(name, value): (&str, Option<String>)| {
        Some(format!("{name:<11}{}\n", printable(&value.filter(|v| !v.is_empty())?)))
    };
    let files: String = shown.files.iter().map(|path| format!("  {}\n", printable(path))).collect();
    let prompt = indented(shown.prompt.as_deref().unwrap_or("(none)"));
    format!(
        "{}\nfiles\n{files}\nprompt\n{prompt}",
        facts.into_iter().filter_map(line).collect::<String>()
    )
}
