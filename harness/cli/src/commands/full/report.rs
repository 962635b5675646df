use std::path::{Path, PathBuf};

use serde_json::json;
use testbay_base::fs::{IoError, write_atomic};
use testbay_base::text::{counted, printable, shell_word};
use testbay_runs::report;

use crate::exit::{Error, Outcome};
use crate::options::comparison::{self, Comparison};
use crate::options::globals::Format;
use crate::stored::find_run;
use crate::ui::{Length, Ui, json_text, shown, summary};

/// Show each skill's verdict and a run's pass rates
///
/// Formats: human, json, html, markdown, junit, csv, atif, and benchmark (skill-creator's benchmark.json).
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay report\n  testbay report --skill pdf\n  testbay report --output report.html\n  testbay report --against main-run --fail-on-regression"
)]
pub(crate) struct Report {
    /// A run's id or folder
    #[arg(default_value = "latest")]
    run: PathBuf,
    #[command(flatten)]
    comparison: Comparison,
    /// Show only this skill, with each of its cases and assertions
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Print only the notes of a person's review, for a coding agent to act on
    #[arg(long, conflicts_with = "output")]
    notes: bool,

    /// Write to this file, whose extension can choose the format; for atif, into this folder, one file for each trial
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

impl Report {
    pub const FORMATS: &[Format] = &[
        Format::Human,
        Format::Json,
        Format::Html,
        Format::Markdown,
        Format::Junit,
        Format::Csv,
        Format::Atif,
        Format::Benchmark,
    ];

    fn implied_format(&self) -> Result<Format, Error> {
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        Ok(match extension.map(str::to_lowercase).as_deref() {
            Some("html" | "htm") => Format::Html,
            Some("json") => Format::Json,
            Some("md" | "markdown") => Format::Markdown,
            Some("xml") => Format::Junit,
            Some("csv") => Format::Csv,
            None | Some("txt" | "log") => Format::Human,
            Some(other) => {
                return Err(Error::usage(format!(
                    "`.{other}` is not a format of a report; end the name in .html, .md, .json, .xml, .csv or .txt, or pass --format"
                )));
            }
        })
    }

    pub fn run(self, ui: &Ui) -> Outcome {
        let run = find_run(&self.run, ui)?;
        let format = ui.globals.format.map_or_else(|| self.implied_format(), Ok)?;
        let tasks: Vec<&str> = run
            .record
            .iter()
            .flat_map(|record| &record.tasks)
            .map(|task| task.name.as_str())
            .collect();
        let mut report =
            report::Report::new(&run, &self.comparison.options(Some(&run), &tasks, ui)?)?;
        let missed = self.comparison.missed(&report)?;
        self.skill.iter().try_for_each(|skill| report.narrow_to(skill))?;
        if self.notes {
            let notes = report.review.map(|review| review.notes).unwrap_or_default();
            let note = |note: &report::ReviewNote| {
                let heading =
                    format!("{}, {}, repetition {}", note.task, note.agent, note.repetition);
                format!(
                    "## {}\n\n{}\n\nThe trial: `testbay show {}`\n\n",
                    printable(&heading),
                    report::legible(&note.text),
                    shell_word(&shown(&note.attempt_root))
                )
            };
            ui.result(&json!({ "notes": notes }), || notes.iter().map(note).collect())?;
            ui.status(&format!("{}. `testbay view` takes more.", counted(notes.len(), "note")));
            return comparison::conclude(&missed, ui);
        }
        let length = if self.skill.is_some() || self.output.is_some() {
            Length::Whole
        } else {
            self.comparison.length()
        };
        let text = match format {
            Format::Json => {
                let mut value = json!(report);
                value["missed_gates"] = json!(missed);
                json_text(&format!("{value:#}"))
            }
            Format::Html => testbay_engine::view::saved_page(&report)?,
            Format::Markdown => report.markdown(),
            Format::Junit => report.junit()?,
            Format::Csv => report.csv(),
            Format::Benchmark => json_text(&format!("{:#}", report.benchmark()?)),
            Format::Atif => {
                return trajectories(&report, self.output.as_deref(), ui)
                    .and_then(|()| comparison::conclude(&missed, ui));
            }
            _ => format!("{}\n\n{}", printable(&report.run_id), summary(&report, length)),
        };
        match &self.output {
            Some(path) => {
                let plain = if format == Format::Human {
                    anstream::adapter::strip_str(&text).to_string()
                } else {
                    text
                };
                path.parent().map(make_folder).transpose()?;
                write_atomic(path, plain.as_bytes())?;
                ui.status(&format!("Wrote {}.", shown(path)));
            }
            None if format == Format::Human => ui.print(&text)?,
            None => ui.print_raw(text.as_bytes())?,
        }
        comparison::conclude(&missed, ui)
    }
}

/// Writes each trajectory to its own file in `folder`, or else on its own line.
fn trajectories(report: &report::Report, folder: Option<&Path>, ui: &Ui) -> Result<(), Error> {
    folder.map(make_folder).transpose()?;
    report.trajectories().try_for_each(|trajectory| match (trajectory?, folder) {
        ((name, value), Some(folder)) => {
            Ok(write_atomic(&folder.join(name), json_text(&format!("{value:#}")).as_bytes())?)
        }
        ((_, value), None) => ui.print_raw(json_text(&value.to_string()).as_bytes()),
    })
}

fn make_folder(folder: &Path) -> Result<(), IoError> {
    std::fs::create_dir_all(folder).map_err(|error| IoError::new("create", folder, error))
}
