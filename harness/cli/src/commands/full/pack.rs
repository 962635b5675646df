use std::time::Duration;

use serde_json::json;
use testbay_base::text::{counted, printable};
use testbay_tasks::pack::{Installed, PackState, Source, Store};

use crate::exit::{Exit, Outcome};
use crate::ui::{GOOD, Table, Ui};

/// Install, update and remove shared sets of tasks
#[derive(Debug, clap::Subcommand)]
#[command(
    after_help = "Examples:\n  testbay pack add https://example.com/tasks.git\n  testbay run --task 'demo:*'"
)]
pub(crate) enum Pack {
    /// Install a pack, without running anything in it
    #[command(after_help = "Examples:\n  testbay pack add ../tasks --ref v1.2")]
    Add {
        /// A local git repository, or an HTTPS URL without credentials
        source: String,
        #[command(flatten)]
        fetch: Fetch,
    },
    /// List the installed packs, and check their files
    #[command(after_help = "Examples:\n  testbay pack list --format json")]
    List,
    /// Fetch a pack again; a new version needs new consent
    #[command(after_help = "Examples:\n  testbay pack update demo")]
    Update {
        /// The pack
        name: String,
        #[command(flatten)]
        fetch: Fetch,
    },
    /// Remove every version of a pack, and your consent to them
    #[command(after_help = "Examples:\n  testbay pack remove demo")]
    Remove {
        /// The pack
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Fetch {
    /// The branch, tag or commit to take, which later updates follow
    #[arg(long = "ref", value_name = "R")]
    reference: Option<String>,
    /// Give up on fetching after this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Fetch {
    fn source(self, location: String) -> Source {
        let mut source = Source::new(location);
        (source.reference, source.timeout) =
            (self.reference, self.timeout.min(Duration::from_secs(86_400)));
        source
    }
}

impl Pack {
    pub fn run(self, ui: &Ui) -> Outcome {
        let store = Store::from_env()?;
        let (verb, installed) = match self {
            Self::Add { source, fetch } => {
                ("added", ui.watch(|monitor| Ok(store.add(&fetch.source(source), monitor)?))?)
            }
            Self::Update { name, fetch } => {
                ("updated", ui.watch(|monitor| Ok(store.update(&fetch.source(name), monitor)?))?)
            }
            Self::List => {
                let packs = ui.watch(|monitor| Ok(store.packs(monitor)?))?;
                ui.result(&json!({ "packs": packs }), || table(&packs))?;
                warn_of_invalid(&packs, ui);
                if packs.is_empty() {
                    ui.status("No pack is installed. Add one with `testbay pack add SOURCE`.");
                }
                return Ok(Exit::SUCCESS);
            }
            Self::Remove { name } => {
                let versions = store.remove(&name)?;
                ui.result(&json!({ "removed": versions }), || {
                    format!("removed {name} ({})\n", counted(versions.len(), "version"))
                })?;
                return Ok(Exit::SUCCESS);
            }
        };
        ui.result(&installed, || render(verb, &installed))?;
        installed.warnings.iter().filter(|_| !ui.is_json()).for_each(|warning| ui.warn(warning));
        Ok(Exit::SUCCESS)
    }
}

pub(super) fn warn_of_invalid(packs: &[PackState], ui: &Ui) {
    for (pack, problem) in packs.iter().filter_map(|pack| Some((pack, pack.problem.as_ref()?))) {
        ui.warn(&format!("pack `{}` is invalid: {problem}", pack.version.name));
    }
}

fn render(verb: &str, installed: &Installed) -> String {
    let (version, verb) =
        (&installed.version, if installed.unchanged { "unchanged" } else { verb });
    format!(
        "{GOOD}{verb}{GOOD:#} {} {} at {:.12} ({})\nidentity {}\n{}",
        version.name,
        printable(&version.version),
        version.commit,
        counted(version.tasks.len(), "task"),
        installed.identity,
        installed.changes.as_ref().map(ToString::to_string).unwrap_or_default()
    )
}

fn table(packs: &[PackState]) -> String {
    let mut table = Table::new(["pack", "version", "commit", "tasks", "state", "source"]);
    for PackState { version, valid, approved, .. } in packs {
        let state = if !valid {
            "invalid"
        } else if *approved {
            "approved"
        } else {
            "not approved"
        };
        let (commit, tasks) = (format!("{:.12}", version.commit), version.tasks.len().to_string());
        table.add([
            version.name.as_str(),
            &version.version,
            &commit,
            &tasks,
            state,
            &version.source,
        ]);
    }
    table.to_string()
}
