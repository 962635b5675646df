//! The options that choose tasks and approve packs, shared by every command that prepares or runs them.

use testbay_harness::manifest::Project;
use testbay_harness::source::{self, Catalog};
use testbay_harness::workspace::TaskSet;

use crate::exit::Error;
use crate::ui::Ui;

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Selection {
    /// Only this task (repeatable): an id, `pack:task`, `pack:*` or a path
    #[arg(long = "task", value_name = "REF")]
    pub tasks: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Consent {
    /// Approve the commands of the chosen packs, as they are now
    #[arg(long)]
    yes: bool,
    /// Fail unless every chosen task is from a pack with this identity (repeatable)
    #[arg(long, value_name = "SHA256")]
    expect_identity: Vec<String>,
}

pub(crate) fn catalog(project: &Project) -> Catalog<'_> {
    let mut catalog = Catalog::new(project);
    catalog.examples = crate::examples::FILES;
    catalog
}

impl Selection {
    /// Tasks that are named need no manifest.
    pub fn project(&self, ui: &Ui) -> Result<Project, Error> {
        if self.tasks.is_empty() { ui.project() } else { ui.project_or_empty() }
    }

    pub fn open(&self, project: &Project, ui: &Ui) -> Result<TaskSet, Error> {
        ui.watch(|monitor| {
            let mut selection = source::select(&catalog(project), &self.tasks, monitor)?;
            if !self.consent.expect_identity.is_empty() {
                selection.expect_identities(&self.consent.expect_identity)?;
            }
            while let Some(review) = selection.awaiting_consent() {
                if !(ui.is_json() || self.consent.yes && ui.globals.quiet) {
                    ui.tell(&review.to_string());
                }
                let question =
                    format!("Run these commands of pack `{}`, in the sandbox?", review.name);
                if !(self.consent.yes || ui.confirm(&question, monitor)) {
                    break;
                }
                selection.approve()?;
            }
            Ok(selection.into_tasks()?)
        })
    }
}
