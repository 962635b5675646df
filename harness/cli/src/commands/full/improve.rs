use std::path::PathBuf;

use testbay_base::error::Kind;
use testbay_base::text::{counted, printable, shell_word};
use testbay_engine::edit::{self, ImproveOptions, Improved};
use testbay_engine::run::Options;

use crate::exit::{Error, Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::options::editing::Editing;
use crate::options::selection::{Allowing, Reading};
use crate::ui::{GOOD, Ui, WARN, shown};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Part {
    Description,
}

/// Have an agent edit a skill, and test the best edit once on cases that it never saw
///
/// The outcome is `confirmed` or `no_proven_gain`, and both exit with status 0. If it is interrupted, run it again to go on.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay improve skills/pdf --dry-run\n  testbay improve skills/pdf --budget 40 --apply\n  testbay improve skills/pdf --only description"
)]
pub(crate) struct Improve {
    /// The skill's folder
    skill: PathBuf,

    /// Edit only this, and go by the trigger queries
    #[arg(long, value_enum, value_name = "PART")]
    only: Option<Part>,

    /// How many edits to try
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,

    /// Change the skill's files, if the edit is confirmed
    #[arg(long)]
    apply: bool,

    /// Say what it would cost, and the smallest gain that it could confirm
    #[arg(long)]
    dry_run: bool,

    /// The agent that is tested [default: as for `run`, but only one]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,

    /// The judge's model
    #[arg(long, value_name = "NAME")]
    judge_model: Option<String>,

    #[command(flatten)]
    editing: Editing,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    allowing: Allowing,

    #[command(flatten)]
    confinement: Confinement,
}

impl Improve {
    pub fn run(self, ui: &Ui) -> Outcome {
        let mut project = ui.project_or_empty()?.ignoring_keys(&self.reading.ignored_keys);
        project.grants = self.allowing.grants();
        let (place, search) = (
            (&project, &*self.skill),
            ImproveOptions { only_description: self.only.is_some(), rounds: self.rounds },
        );
        let options = Options {
            agents: Vec::from_iter(self.agent),
            judge_model: self.judge_model,
            attempts: self.confinement.for_attempts(),
            ..Options::default()
        };
        if self.dry_run {
            let forecast = self
                .editing
                .with_session(place, options, ui, |session| edit::forecast(session, search))?;
            let size = format!(
                "Up to {} and {} would run.",
                counted(forecast.trials, "trial"),
                counted(self.rounds as usize, "edit")
            );
            ui.result(&forecast, || format!("{size}\n{}", super::run::render_forecast(&forecast)))?;
            return Ok(Exit::SUCCESS);
        }
        let improved = self
            .editing
            .with_session(place, options, ui, |session| edit::improve(session, search, self.apply));
        let improved = improved.map_err(|error| match error.kind {
            Kind::Interrupted | Kind::Attempt | Kind::Budget => Error {
                message: format!(
                    "{}\nFinished trials are kept, and the same command goes on from there.",
                    error.message
                ),
                ..error
            },
            _ => error,
        })?;
        ui.status("");
        ui.result(&improved, || render(&improved))?;
        improved
            .run_id
            .iter()
            .for_each(|run| ui.status(&format!("To see the evidence, run `testbay view {run}`.")));
        match &improved.patch_file {
            Some(_) if improved.applied => ui.status("The skill now has the edit."),
            Some(patch) => ui.status(&format!(
                "To take the edit, run `git apply {}`.",
                shell_word(&shown(patch))
            )),
            None => {}
        }
        Ok(Exit::SUCCESS)
    }
}

fn render(improved: &Improved) -> String {
    let mut text =
        format!("The original scored {:.2} on the training cases.\n", improved.training_score);
    for candidate in &improved.candidates {
        let fate = candidate
            .dropped
            .as_ref()
            .map(|reason| format!("was dropped, as {}", printable(reason)));
        text += &format!(
            "Edit {} {}.\n",
            candidate.round,
            fate.unwrap_or(format!("scored {:.2}", candidate.training_score.unwrap_or(0.0)))
        );
    }
    text.extend(
        improved.patch.iter().map(|patch| {
            format!("\n{}", crate::ui::indented(&testbay_runs::patch::readable(patch)))
        }),
    );
    let (style, word) = if improved.outcome == edit::Outcome::Confirmed {
        (GOOD, "Confirmed")
    } else {
        (WARN, "No proven gain")
    };
    let interval = improved
        .confirmation
        .map(|effect| format!(" The change in pass rate is {} points.", effect.text()))
        .unwrap_or_default();
    text + &format!(
        "\n{style}{word}.{style:#} {}{interval}\nIt took {}, and ${:.2}.\n",
        printable(&improved.reason),
        counted(improved.trials, "trial"),
        improved.cost_usd
    )
}
