use testbay_base::text::counted;
use testbay_tasks::workspace::{self, CleanOptions};

use crate::exit::{Exit, Outcome};
use crate::ui::{Ui, shown};

/// Remove set-up snapshots, whatever a killed command left, and runs that can be made again
///
/// A run that was paid for, or worked on by hand, is removed only with --all or --keep, or if you agree at a terminal.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay clean --dry-run\n  testbay clean --keep 3\n  testbay clean --all"
)]
pub(crate) struct Clean {
    /// Remove every run, without asking
    #[arg(long)]
    all: bool,
    /// Remove every run but the newest N and those with reviews, without asking, and leave the snapshots
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// Also remove the images in your cache
    #[arg(long)]
    images: bool,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Clean {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = ui.project_with_runs()?;
        let mut options = CleanOptions {
            keep: self.keep,
            all: self.all || self.keep.is_some(),
            images: self.images,
            dry_run: self.dry_run,
        };
        let cleaned = ui.watch(|monitor| {
            let mut cleaned = workspace::clean(&project, &options, monitor)?;
            let question = format!(
                "Also remove {} that may have been paid for, or worked on by hand?",
                counted(cleaned.spared.len(), "run")
            );
            if !cleaned.spared.is_empty() && !self.dry_run && ui.confirm(&question, monitor) {
                options.all = true;
                let rest = workspace::clean(&project, &options, monitor)?;
                cleaned.removed.extend(rest.removed);
                (cleaned.spared, cleaned.in_use) = (rest.spared, rest.in_use);
            }
            Ok(cleaned)
        })?;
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
            cleaned.kept.len() + cleaned.spared.len()
        ));
        if !cleaned.spared.is_empty() {
            ui.status("Those may have been paid for, or worked on by hand; `testbay clean --all` removes them.");
        }
        Ok(Exit::SUCCESS)
    }
}
