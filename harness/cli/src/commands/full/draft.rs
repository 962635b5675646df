use std::path::PathBuf;

use testbay_base::text::{counted, shell_word};
use testbay_engine::edit;
use testbay_engine::run::Options;

use crate::exit::{Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::options::editing::Editing;
use crate::options::selection::Allowing;
use crate::ui::{Ui, shown};

/// Have an agent write a skill's evals, or add to them
///
/// Nothing is written until the new cases pass `validate`. Existing cases are never changed: what one lacks is offered as a patch.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay draft skills/pdf\n  testbay draft skills/pdf --editor codex --budget 2"
)]
pub(crate) struct Draft {
    /// The skill's folder
    skill: PathBuf,

    #[command(flatten)]
    editing: Editing,

    #[command(flatten)]
    allowing: Allowing,

    #[command(flatten)]
    confinement: Confinement,
}

impl Draft {
    pub fn run(self, ui: &Ui) -> Outcome {
        let mut project = ui.project_or_empty()?;
        project.grants = self.allowing.grants();
        let options = Options { attempts: self.confinement.for_attempts(), ..Options::default() };
        let drafted =
            self.editing.with_session((&project, &self.skill), options, ui, edit::draft)?;
        ui.result(&drafted, || drafted.files.iter().map(|path| shown(path) + "\n").collect())?;
        ui.status(&format!(
            "Added {}. Read them, and then run `testbay run {}`.",
            counted(drafted.added.len(), "case"),
            shell_word(&shown(&self.skill))
        ));
        if let Some(patch) = &drafted.patch_file {
            ui.status(&format!("The agent also offers changes to existing cases. Read them, and take them with `git apply {}`.", shell_word(&shown(patch))));
        }
        Ok(Exit::SUCCESS)
    }
}
