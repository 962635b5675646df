use testbay_harness::internal::counted;
use testbay_harness::workspace::{self, CleanOptions};

use crate::exit::{Exit, Outcome};
use crate::ui::{Ui, shown};

/// Remove runs, set-up snapshots, and whatever a killed command left
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay clean --dry-run\n  testbay clean --keep 3")]
pub(crate) struct Clean {
    /// Leave the newest N runs, and the snapshots
    #[arg(long, value_name = "N", default_value_t = 0)]
    keep: usize,
    /// Also remove the images in your cache
    #[arg(long)]
    images: bool,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Clean {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = ui.project_or_empty()?;
        let mut options = CleanOptions::default();
        options.keep = self.keep;
        options.images = self.images;
        options.dry_run = self.dry_run;
        let cleaned = ui.watch(|monitor| Ok(workspace::clean(&project, &options, monitor)?))?;
        let verb = if self.dry_run { "would remove" } else { "removed" };
        ui.result(&cleaned, || {
            let gone = cleaned
                .removed
                .iter()
                .chain(&cleaned.swept)
                .chain(&cleaned.caches)
                .map(|path| format!("{verb} {}\n", shown(path)));
            gone.chain(cleaned.in_use.iter().map(|path| format!("in use, left {}\n", shown(path))))
                .collect()
        })?;
        let fate = if self.dry_run { "to remove" } else { "removed" };
        ui.status(&format!(
            "{} {fate}, {} kept.",
            counted(cleaned.removed.len(), "run"),
            cleaned.kept.len()
        ));
        Ok(Exit::SUCCESS)
    }
}
