use std::path::PathBuf;

use testbay_base::text::counted;
use testbay_engine::run::{self, MergeOptions};

use crate::exit::{Error, Exit, Outcome};
use crate::stored::{self, find_run};
use crate::ui::{Ui, shown};

/// Join the shards of a run into one that `report` reads
///
/// Records, patches and logs are copied. The shards, and their workspaces, stay as they are.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay merge shards/*/run-* --into merged\n  testbay merge --job \"$SLURM_ARRAY_JOB_ID\" --into merged"
)]
pub(crate) struct Merge {
    /// Each shard's folder or id
    #[arg(value_name = "RUN_DIR", required_unless_present = "job")]
    shards: Vec<PathBuf>,
    /// Take the project's shards of this Slurm array, or with this TESTBAY_JOB
    #[arg(long, value_name = "ID", conflicts_with = "shards")]
    job: Option<String>,
    /// The new run's folder, which must be absent or empty
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// Accept missing or unfinished shards, and mark the report as partial
    #[arg(long)]
    partial: bool,
}

impl Merge {
    pub fn run(self, ui: &Ui) -> Outcome {
        let shards = match &self.job {
            Some(job) => stored::index(ui)?.shards_of_job(job)?,
            None => {
                self.shards.iter().map(|name| find_run(name, ui)).collect::<Result<_, Error>>()?
            }
        };
        let options = MergeOptions { partial: self.partial };
        let merged = ui.watch(|monitor| Ok(run::merge(&shards, &self.into, &options, monitor)?))?;
        ui.result(&merged, || shown(&merged.run_dir) + "\n")?;
        ui.status(&format!(
            "Merged {} from {}.",
            counted(merged.trials.len(), "trial"),
            counted(shards.len(), "shard")
        ));
        Ok(Exit::SUCCESS)
    }
}
