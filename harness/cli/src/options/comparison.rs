//! The options that compare agents and gate a run.

use std::path::{Path, PathBuf};

use testbay_base::text::printable;
use testbay_runs::record::RunRecord;
use testbay_runs::report::{Gates, Options, Report};
use testbay_runs::stored::StoredRun;

use crate::exit::{Error, Exit, Outcome};
use crate::stored::{self, find_run};
use crate::ui::{BAD, Length, Ui};

#[derive(Debug, clap::Args)]
pub(crate) struct Comparison {
    /// Compare every other agent with this one [default: the same agent without skills, or the first that has none]
    #[arg(long, value_name = "AGENT")]
    baseline: Option<String>,
    /// Compare each agent with itself in this earlier run, or with `previous`, in the newest that shares a task
    #[arg(long, value_name = "RUN")]
    against: Option<PathBuf>,
    /// Exit 1 if the pass rate of an agent, or of one of its skills, is below this, such as 0.8 or 80%; baselines are exempt
    #[arg(long, value_name = "RATE", value_parser = rate)]
    min_pass_rate: Option<f64>,
    /// Exit 1 if a skill or an agent is worse than its baseline, or may be; `run` repeats what looks worse until it can tell
    #[arg(long)]
    pub fail_on_regression: bool,
    /// Show every task and check, even if that takes more than a screen
    #[arg(long)]
    detail: bool,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let (number, scale) =
        text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let rate = number.trim().parse::<f64>().ok().map(|number| number / scale);
    rate.filter(|rate| (0.0..=1.0).contains(rate))
        .ok_or("write a rate from 0 to 1, or a percentage such as 80%")
}

impl Comparison {
    pub fn length(&self) -> Length {
        if self.detail { Length::Whole } else { Length::Screenful }
    }

    /// `current` is the run that is compared, if it exists already, and `tasks` are its tasks.
    pub fn options(
        &self,
        current: Option<&StoredRun>,
        tasks: &[&str],
        ui: &Ui,
    ) -> Result<Options, Error> {
        let against = match self.against.as_deref() {
            Some(name) if name == Path::new("previous") => {
                Some(stored::index(ui)?.previous(current, tasks)?)
            }
            name => name.map(|name| find_run(name, ui)).transpose()?,
        };
        Ok(Options { baseline: self.baseline.clone(), against })
    }

    pub fn has_gate(&self) -> bool {
        self.min_pass_rate.is_some() || self.fail_on_regression
    }

    /// Fails if this run could not be compared as asked.
    pub fn check(&self, plan: &RunRecord) -> Result<(), Error> {
        let ids: Vec<&str> = plan.agents.iter().map(|agent| agent.id.as_str()).collect();
        let until_decided = plan.until_decided;
        if let Some(name) = self.baseline.as_deref().filter(|name| !ids.contains(name)) {
            return Err(Error::usage(format!(
                "the run would have no agent `{name}`; choose --baseline from {}",
                ids.join(", ")
            )));
        }
        if (self.fail_on_regression || until_decided) && self.against.is_none() && ids.len() < 2 {
            let flag = if until_decided { "--until-decided" } else { "--fail-on-regression" };
            return Err(Error::usage(format!(
                "{flag} would have nothing to compare; add --against, --ablate or a second agent"
            )));
        }
        Ok(())
    }

    pub fn missed(&self, report: &Report) -> Result<Vec<String>, Error> {
        let gates = Gates {
            min_pass_rate: self.min_pass_rate,
            fail_on_regression: self.fail_on_regression,
        };
        Ok(report.missed(&gates)?)
    }
}

/// Names each gate that was missed, and gives the exit status.
pub(crate) fn conclude(missed: &[String], ui: &Ui) -> Outcome {
    missed.iter().for_each(|why| ui.tell(&format!("{BAD}gate missed{BAD:#}: {}", printable(why))));
    Ok(Exit::check(missed.is_empty()))
}
