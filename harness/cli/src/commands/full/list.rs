use std::path::PathBuf;

use testbay_base::text::printable;
use testbay_tasks::manifest::Project;
use testbay_tasks::source::{self, Filter, Suite};

use crate::exit::{Exit, Outcome};
use crate::options::selection::{Reading, catalog};
use crate::ui::{Table, Ui};

/// List the tasks of the project, of installed packs, and the examples
///
/// If no manifest declares tasks, it lists the evals beneath the current folder too. Filters match in any letter case.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay list\n  testbay list skills/pdf\n  testbay list --language python --difficulty easy"
)]
pub(crate) struct List {
    /// List only the cases of the suites at or beneath this path
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only tasks whose title or id contains this
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Only tasks of this type
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// Only tasks of this difficulty
    #[arg(long)]
    difficulty: Option<String>,
    /// Only tasks in this language (repeatable)
    #[arg(long = "language", alias = "lang", value_name = "NAME")]
    languages: Vec<String>,
    /// Only tasks with this tag (repeatable)
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    #[command(flatten)]
    reading: Reading,
}

impl List {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = ui.project_or_empty()?.ignoring_keys(&self.reading.ignored_keys);
        let filter = Filter {
            title: self.title,
            kind: self.kind,
            difficulty: self.difficulty,
            languages: self.languages,
            tags: self.tags,
        };
        let is_bare = self.paths.is_empty();
        let suites = if is_bare {
            undeclared_suites(&project)
        } else {
            source::find_suites(&project, &self.paths)?
        };
        let mut listing = source::list_cases(&suites, &filter);
        if is_bare {
            let others =
                ui.watch(|monitor| Ok(source::list(&catalog(&project), &filter, monitor)?))?;
            listing.tasks.extend(others.tasks);
            listing.packs = others.packs;
        }
        ui.result(&listing, || {
            let mut table = Table::new(["task", "type", "difficulty", "languages", "title"]);
            for task in &listing.tasks {
                let [kind, difficulty, title] =
                    [&task.info.kind, &task.info.difficulty, &task.info.title]
                        .map(|text| text.as_deref().unwrap_or("-"));
                table.add([
                    &task.reference,
                    kind,
                    difficulty,
                    &task.info.languages.join(", "),
                    &format!("{title:.70}"),
                ]);
            }
            table.to_string()
        })?;
        super::pack::warn_of_invalid(&listing.packs, ui);
        suites
            .iter()
            .flat_map(Suite::skipped)
            .for_each(|case| ui.warn(&printable(&case.to_string())));
        if listing.tasks.is_empty() {
            ui.status("No task matches.");
        } else if is_bare && !suites.is_empty() {
            ui.status("To run the cases of this folder's skills, use `testbay run .`.");
        }
        Ok(Exit::SUCCESS)
    }
}

/// The suites beneath the current folder, if the manifest names no tasks. A whole home folder would
/// take too long to search.
fn undeclared_suites(project: &Project) -> Vec<Suite> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let here = std::env::current_dir().unwrap_or_default();
    let has_tasks = !project.tasks.is_empty() || !project.suite_paths().is_empty();
    if has_tasks || home.is_some_and(|home| home.starts_with(here)) {
        return Vec::new();
    }
    // The search fails if it finds no suite, which is no error here.
    source::find_suites(project, &[".".into()]).unwrap_or_default()
}
