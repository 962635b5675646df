use std::path::PathBuf;

use testbay_base::text::counted;
use testbay_tasks::import::{self, Format, Request};

use crate::exit::{Exit, Outcome};
use crate::ui::{Ui, shown};

/// Turn someone else's tasks into a pinned project
#[derive(Debug, clap::Subcommand)]
#[command(
    after_help = "Examples:\n  testbay import exercism polyglot-benchmark --lang python --into python-tasks"
)]
pub(crate) enum Import {
    /// From a repository with <id>_baseline, <id>_test and <id>_golden branches
    #[command(
        after_help = "Examples:\n  testbay import three-branch sample --prompts prompts --into tasks"
    )]
    ThreeBranch {
        #[command(flatten)]
        places: Places,
        /// A folder with <id>.md or <id>.txt for each task [default: placeholders]
        #[arg(long, value_name = "DIR")]
        prompts: Option<PathBuf>,
        /// The command that runs the tests [default: pytest, on the hidden files]
        #[arg(long, value_name = "CMD")]
        command: Option<String>,
    },
    /// From Exercism's practice exercises
    #[command(
        after_help = "Examples:\n  testbay import exercism polyglot-benchmark --lang rust --into rust-tasks"
    )]
    Exercism {
        #[command(flatten)]
        places: Places,
        /// Only this language (repeatable)
        #[arg(long = "lang", value_name = "NAME", value_delimiter = ',')]
        languages: Vec<String>,
    },
    /// From Harbor's tasks; their images are built when they first run
    #[command(after_help = "Examples:\n  testbay import harbor dataset --into tasks")]
    Harbor(Places),
    /// From a patchground pack or challenge
    #[command(after_help = "Examples:\n  testbay import patchground challenges --into tasks")]
    Patchground(Places),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Places {
    /// The folder or repository to read
    source: PathBuf,
    /// The new project's folder, which must be absent or empty
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
}

impl Import {
    pub fn run(self, ui: &Ui) -> Outcome {
        let (format, places) = match &self {
            Self::ThreeBranch { places, .. } => (Format::ThreeBranch, places),
            Self::Exercism { places, .. } => (Format::Exercism, places),
            Self::Harbor(places) => (Format::Harbor, places),
            Self::Patchground(places) => (Format::Patchground, places),
        };
        let (mut request, into) = (Request::new(format, &places.source), places.into.clone());
        match self {
            Self::ThreeBranch { prompts, command, .. } => {
                (request.prompts, request.command) = (prompts, command)
            }
            Self::Exercism { languages, .. } => request.languages = languages,
            Self::Harbor(_) | Self::Patchground(_) => {}
        }
        let imported = ui.watch(|monitor| Ok(import::import(&request, &into, monitor)?))?;
        ui.result(&imported, || imported.tasks.iter().map(|task| format!("{task}\n")).collect())?;
        imported.warnings.iter().filter(|_| !ui.is_json()).for_each(|warning| ui.warn(warning));
        let (tasks, project) = (counted(imported.tasks.len(), "task"), shown(&imported.project));
        ui.status(&format!("Imported {tasks} into {project}. Next, run `testbay validate` there."));
        Ok(Exit::SUCCESS)
    }
}
