//! The options that choose tasks and approve packs, shared by every command that prepares or runs them.

use std::path::PathBuf;

use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Grants;
use testbay_tasks::source::{self, Catalog};
use testbay_tasks::workspace::TaskSet;

use crate::exit::Error;
use crate::ui::Ui;

/// Few people use packs, so their flags come last in a help page's section.
const AFTER_OTHERS: usize = 900;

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
    #[arg(long, display_order = AFTER_OTHERS)]
    yes: bool,
    /// Fail unless every chosen task is from a pack with this identity (repeatable)
    #[arg(long, value_name = "SHA256", display_order = AFTER_OTHERS + 1)]
    expect_identity: Vec<String>,
}

pub(crate) fn catalog(project: &Project) -> Catalog<'_> {
    let mut catalog = Catalog::new(project);
    catalog.examples = crate::examples::FILES;
    catalog
}

/// Suites that are named by path, or else the project's tasks.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct SuitesOrTasks {
    /// A skill, a plugin, a suite, or a folder that holds some; --task then names a case [default: the manifest's tasks]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Reading {
    /// Vouch that this unknown key of a suite only describes its case, so that the case runs (repeatable)
    #[arg(long = "ignore-key", value_name = "KEY")]
    pub ignored_keys: Vec<String>,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Allowing {
    /// Let each case's set-up and agent reach this host (repeatable), the hosts that it asks for (`declared`), or `all`
    #[arg(long = "allow", value_name = "HOST", value_parser = Grants::host)]
    allowed_hosts: Vec<String>,
    /// Start a plugin's MCP servers that have no mock, in the sandbox
    #[arg(long)]
    allow_real_servers: bool,
}

impl Allowing {
    pub fn grants(&self) -> Grants {
        Grants { hosts: self.allowed_hosts.clone(), real_servers: self.allow_real_servers }
    }
}

impl SuitesOrTasks {
    pub fn project(&self, ui: &Ui) -> Result<Project, Error> {
        Ok(self.find_project(ui)?.ignoring_keys(&self.reading.ignored_keys))
    }

    fn find_project(&self, ui: &Ui) -> Result<Project, Error> {
        if !self.paths.is_empty() {
            return ui.project_or_empty();
        }
        self.selection.project(ui).map_err(|mut error| {
            if matches!(Project::discover_if_any("."), Ok(None)) && ui.globals.manifest.is_none() {
                error.message +=
                    "\nTo use the evals that a skill has, name its folder; that needs no manifest.";
            }
            error
        })
    }

    /// Keeps only the suites that changed since a git revision, and says whether there are any.
    pub fn narrow_to_changed(&mut self, project: &Project, revision: &str) -> Result<bool, Error> {
        let paths = if self.paths.is_empty() { project.suite_paths() } else { self.paths.clone() };
        if paths.is_empty() {
            return Err(Error::usage(
                "--changed-since chooses among suites; name a PATH that holds some, such as `.`",
            ));
        }
        let mut suites = source::find_suites(project, &paths)?;
        source::retain_changed(project, &mut suites, revision)?;
        self.paths = suites.into_iter().map(|suite| suite.path.into()).collect();
        Ok(!self.paths.is_empty())
    }

    /// Fails if nothing can run. Warns of each part of a suite that is ignored.
    pub fn open(&self, project: &Project, ui: &Ui) -> Result<TaskSet, Error> {
        let tasks = if self.paths.is_empty() {
            self.selection.open(project, ui)?
        } else {
            let source::Survey { suites, passed_over } = source::survey(project, &self.paths)?;
            passed_over.sentences().iter().for_each(|sentence| ui.status(&printable(sentence)));
            self.selection.approve(ui, |monitor| {
                source::select_cases(&catalog(project), &suites, &self.selection.tasks, monitor)
            })?
        };
        tasks
            .warnings
            .iter()
            .for_each(|(suite, warning)| ui.warn(&printable(&format!("{suite}: {warning}"))));
        if tasks.names().next().is_none() && !tasks.skipped.is_empty() {
            let causes: String = tasks
                .skipped
                .iter()
                .map(|case| format!("\n  {}", printable(&case.to_string())))
                .collect();
            return Err(
                Error::usage(format!("no case can run:{causes}")).with("skipped", &tasks.skipped)
            );
        }
        Ok(tasks)
    }
}

impl Selection {
    /// A manifest is needed only if no task is named.
    pub fn project(&self, ui: &Ui) -> Result<Project, Error> {
        if self.tasks.is_empty() { ui.project() } else { ui.project_or_empty() }
    }

    pub fn open(&self, project: &Project, ui: &Ui) -> Result<TaskSet, Error> {
        self.approve(ui, |monitor| source::select(&catalog(project), &self.tasks, monitor))
    }

    /// Like `open`, but a task that is gone or cannot run any more is left out, as long as one remains.
    pub fn open_remaining(&self, project: &Project, ui: &Ui) -> Result<TaskSet, Error> {
        let catalog = &catalog(project);
        self.approve(ui, |monitor| {
            source::select(catalog, &self.tasks, monitor).or_else(|error| {
                let opens = |task: &&String| {
                    source::select(catalog, std::slice::from_ref(task), monitor).is_ok()
                };
                let remaining: Vec<String> = self.tasks.iter().filter(opens).cloned().collect();
                if remaining.is_empty() {
                    Err(error)
                } else {
                    source::select(catalog, &remaining, monitor)
                }
            })
        })
    }

    fn approve(
        &self,
        ui: &Ui,
        select: impl FnOnce(&Monitor) -> Result<source::Selection, testbay_base::error::Error>,
    ) -> Result<TaskSet, Error> {
        ui.watch(|monitor| {
            let mut selection = select(monitor)?;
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
