use std::path::{Path, PathBuf};

use serde_json::json;
use testbay_base::fs::IoError;
use testbay_base::text::{counted, printable};
use testbay_engine::run;
use testbay_runs::report::{self, Agreement, Report};
use testbay_runs::result::Status;
use testbay_runs::stored::StoredRun;

use super::run::{Live, verdict};
use crate::exit::{Error, Exit, Outcome};
use crate::options::judging::Judging;
use crate::stored::{self, find_run};
use crate::ui::{Length, Ui, indented, shown, summary};

/// Grade an attempt or a whole run again, without running an agent
///
/// Each workspace is graded as it is now, by the checks as they are now, and result.json is replaced.
/// The judge is asked only about what has changed.
/// For an attempt, exits 0 if it passed, 1 if it failed, and 3 on an error. For a run, exits 0 if every
/// trial was graded again, and 3 otherwise.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay grade \"$attempt\"\n  testbay grade latest\n  testbay grade latest --write-labels labels.csv\n  testbay grade latest --labels labels.csv"
)]
pub(crate) struct Grade {
    /// An attempt's folder, or a run: its id, its folder, or `latest`
    #[arg(value_name = "ATTEMPT|RUN")]
    attempt: PathBuf,
    /// Grade nothing, and compare the judge's verdicts on a run with your own in this CSV file
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Grade nothing, and write a new CSV file to fill in for --labels
    #[arg(long, value_name = "FILE", conflicts_with = "labels")]
    write_labels: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
}

impl Grade {
    pub fn run(self, ui: &Ui) -> Outcome {
        if let Some(path) = &self.write_labels {
            return write_labels(&find_run(&self.attempt, ui)?, path, ui);
        }
        if let Some(path) = &self.labels {
            let agreement = Agreement::new(&find_run(&self.attempt, ui)?, path)?;
            ui.result(&agreement, || render_agreement(&agreement))?;
            return Ok(Exit::SUCCESS);
        }
        if stored::names_a_run(&self.attempt) {
            let run = find_run(&self.attempt, ui)?;
            return self.grade_run(&run, ui);
        }
        if self.judging.judge_model.is_some() {
            return Err(Error::usage(
                "one judge grades a whole run; name the run, or leave out --judge-model",
            ));
        }
        self.grade_attempt(ui)
    }

    fn grade_attempt(self, ui: &Ui) -> Outcome {
        let confinement = self.judging.for_attempts();
        let (project, tasks, attempt) =
            stored::open_attempt(&self.attempt, self.judging.consent, ui)?;
        let result =
            ui.watch(|monitor| Ok(run::grade(&project, &tasks, &attempt, &confinement, monitor)?))?;
        ui.result(&result, || {
            let error =
                result.error.as_ref().and_then(|fault| Some(fault.message.split_once('\n')?.1));
            let output = result.checks.iter().filter_map(|check| check.output.as_deref());
            format!(
                "{}\n{}",
                verdict(&result),
                output.chain(error).map(indented).collect::<String>()
            )
        })?;
        Ok(if result.is_error() {
            Exit::MACHINE
        } else {
            Exit::check(result.status != Status::Failed)
        })
    }

    fn grade_run(self, run: &StoredRun, ui: &Ui) -> Outcome {
        let (project, tasks, options) = self.judging.open(run, ui)?;
        let live = Live::new(ui);
        let regraded = ui.watch(|monitor| {
            Ok(run::regrade(&project, &tasks, run, &options, &|step| live.show(step), monitor)?)
        })?;
        let report = Report::new(&StoredRun::open(&run.dir)?, &report::Options::default())?;
        ui.status("");
        ui.result(
            &json!({ "trials": regraded.trials, "kept": regraded.kept, "report": report }),
            || summary(&report, Length::Screenful),
        )?;
        if let Some(first) = regraded.kept.first() {
            ui.warn(&format!(
                "{} kept the earlier result. The first: {}",
                counted(regraded.kept.len(), "trial"),
                first.reason
            ));
        }
        let is_whole =
            regraded.kept.is_empty() && regraded.trials.iter().all(|trial| !trial.is_error());
        Ok(if is_whole { Exit::SUCCESS } else { Exit::MACHINE })
    }
}

fn write_labels(run: &StoredRun, path: &Path, ui: &Ui) -> Outcome {
    let text = report::blank_labels(run)?;
    // An existing file may hold hours of labelling, so it is never overwritten.
    let written = std::fs::File::create_new(path)
        .and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
    written.map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Error::usage(format!("{} exists, and is not overwritten; name a new file", shown(path)))
        }
        _ => IoError::new("write", path, error).into(),
    })?;
    ui.result(&json!({ "path": path.to_string_lossy() }), || shown(path) + "\n")?;
    ui.status(
        "Write yes or no under `passed` in any rows; `testbay show ATTEMPT` prints what happened.",
    );
    Ok(Exit::SUCCESS)
}

fn render_agreement(agreement: &Agreement) -> String {
    let mut text = String::new();
    for verdict in &agreement.differences {
        let (judge, label) =
            if verdict.judge_passed { ("passed", "failed") } else { ("failed", "passed") };
        let place = format!(
            "{} {} #{}: {}",
            verdict.task, verdict.agent, verdict.repetition, verdict.assertion
        );
        text += &format!(
            "{}\n{}",
            printable(&place),
            indented(&format!("You {label} it, and the judge {judge} it: {}", verdict.evidence))
        );
    }
    if !text.is_empty() {
        text += "\n";
    }
    let kappa = agreement
        .kappa
        .map_or("kappa is undefined, as every verdict is the same".to_owned(), |kappa| {
            format!("kappa is {kappa:.2}")
        });
    text + &format!(
        "The judge agrees with {} of {}; {kappa}.\n",
        agreement.agreed,
        counted(agreement.labelled, "label")
    )
}
