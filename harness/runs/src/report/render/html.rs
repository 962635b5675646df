//! One page that needs nothing else. It has no script, and its policy would run none.

use std::collections::BTreeMap;

use askama::Template;
use testbay_base::error::Error;
use testbay_base::fs::IoError;
use testbay_base::text::counted;

use super::words::shortened;
use super::{AttemptView, Sheet, legible, percent, range};
use crate::report::trials::Trial;
use crate::report::{Report, Verdict};
use crate::result::Status;

/// The attempts share this much text, so that a page stays quick however many there are.
const DETAIL_BYTES: usize = 16 << 20;
const MAX_ATTEMPT_BYTES: usize = 512 << 10;
const TEXT_WIDTH: usize = 1000;

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page {
    name: String,
    size: String,
    is_scripted: bool,
    headline: Option<String>,
    skills: Sheet,
    triggering: Sheet,
    /// What was tested, and what to do next.
    notes: Vec<String>,
    warnings: Vec<String>,
    comparisons: Vec<Compared>,
    rates: Vec<Bar>,
    agents: Sheet,
    footnotes: Vec<String>,
    triggers: Sheet,
    wrong_queries: Sheet,
    checks: Sheet,
    columns: Vec<String>,
    rows: Vec<Row>,
    /// By id. Each shows one attempt, or the same repetition of two arms side by side.
    dialogs: BTreeMap<String, Vec<Attempt>>,
}

/// A value and its interval on an axis, as percentages of its length.
struct Bar {
    label: String,
    figures: String,
    at: Option<[String; 3]>,
}

struct Compared {
    bar: Bar,
    verdict: Verdict,
    details: String,
    changes: String,
}

struct Row {
    task: String,
    /// A case's title or query.
    about: String,
    /// None where an agent does not attempt the task.
    cells: Vec<Option<Cell>>,
}

struct Cell {
    fraction: String,
    range: String,
    marks: Vec<Mark>,
}

/// A trial's button.
struct Mark {
    dialog: String,
    title: String,
    status: Status,
}

struct Attempt {
    title: String,
    status: Status,
    facts: String,
    checks: Vec<Check>,
    transcript: Vec<(String, String)>,
    /// Runs of lines, each with its class.
    patch: Vec<(&'static str, String)>,
}

struct Check {
    status: Status,
    heading: String,
    text: String,
}

fn positions(value: Option<f64>, interval: Option<[f64; 2]>, least: f64) -> Option<[String; 3]> {
    let (value, [low, high]) = value.zip(interval)?;
    Some([low, value, high].map(|at| format!("{:.1}%", 100.0 * (at - least) / (1.0 - least))))
}

impl Report {
    /// A self-contained page, with each attempt's transcript, diff and check output.
    pub fn html(&self) -> Result<String, Error> {
        // An attempt that did not pass is the likelier to be read, and gets three shares.
        let shares = |trial: &Trial| if trial.status == Status::Passed { 1 } else { 3 };
        let share = DETAIL_BYTES
            / self.trials.iter().map(|(.., trial)| shares(trial)).sum::<usize>().max(1);
        let (mut rows, mut dialogs) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (task, summaries) in self.grid() {
            let mut cells = Vec::new();
            for (agent, cell) in summaries.into_iter().enumerate() {
                let mut marks = Vec::new();
                for trial in self.trials.cell(task, agent) {
                    let (name, label) = (&self.trials.tasks[task].name, self.agents[agent].label());
                    let title =
                        legible(&format!("{name}, {label}, repetition {}", trial.repetition));
                    let dialog =
                        format!("t{task}-{}-{}", self.dialog_group(agent), trial.repetition);
                    let attempt = self.attempt(
                        &title,
                        trial,
                        (share * shares(trial)).min(MAX_ATTEMPT_BYTES),
                    )?;
                    dialogs.entry(dialog.clone()).or_default().push(attempt);
                    marks.push(Mark { dialog, title, status: trial.status });
                }
                cells.push(cell.map(|cell| Cell {
                    fraction: cell.fraction(),
                    range: cell.interval.map(|_| range(cell.interval)).unwrap_or_default(),
                    marks,
                }));
            }
            let task = &self.trials.tasks[task];
            let about = task
                .trigger_query
                .as_ref()
                .or(task.title.as_ref())
                .map(|text| legible(&shortened(text, 120)));
            rows.push(Row { task: legible(&task.name), about: about.unwrap_or_default(), cells });
        }
        let comparisons = self.comparisons.iter().map(|comparison| Compared {
            bar: Bar {
                label: legible(&format!("{} against {}", comparison.agent, comparison.opponent())),
                figures: legible(&comparison.headline()),
                at: positions(
                    comparison.these_tasks.pass_rate.difference,
                    Some(comparison.these_tasks.pass_rate.interval),
                    -1.0,
                ),
            },
            verdict: comparison.these_tasks.pass_rate.verdict,
            details: legible(&comparison.details().join(" ")),
            changes: legible(&comparison.changes().join("; ")),
        });
        let rates = self.agents.iter().map(|agent| Bar {
            label: agent.label(),
            figures: format!("{} ({})", percent(agent.pass_rate), range(agent.interval)),
            at: positions(agent.pass_rate, agent.interval, 0.0),
        });
        let size = [
            (rows.len(), "task"),
            (self.agents.len(), "agent"),
            (self.trials.iter().count(), "trial"),
        ];
        let page = Page {
            name: legible(&self.run_id),
            size: size.map(|(count, noun)| counted(count, noun)).join(", "),
            is_scripted: self.agents.iter().any(|agent| agent.scripted),
            headline: self.skill_headline().as_deref().map(legible),
            skills: legible_sheet(self.skill_sheet()),
            triggering: legible_sheet(self.triggering_sheet()),
            notes: self
                .provenance()
                .iter()
                .chain(&self.next_steps())
                .map(|line| legible(line))
                .collect(),
            warnings: self.warnings.iter().map(|warning| legible(warning)).collect(),
            comparisons: comparisons.collect(),
            rates: rates.collect(),
            agents: self.agent_sheet(),
            footnotes: self.footnotes().iter().map(|line| legible(line)).collect(),
            triggers: legible_sheet(self.trigger_sheet()),
            wrong_queries: legible_sheet(self.wrong_query_sheet(TEXT_WIDTH)),
            checks: legible_sheet(self.check_sheet(TEXT_WIDTH)),
            dialogs,
            columns: self.agents.iter().map(|agent| agent.agent.clone()).collect(),
            rows,
        };
        Ok(page
            .render()
            .map_err(|error| IoError::new("render", &self.run_dir, std::io::Error::other(error)))?)
    }

    /// Agents with the same group share their dialogs: a twin and its agent, or the only two of a run.
    fn dialog_group(&self, agent: usize) -> usize {
        if self.agents.len() == 2 {
            return 0;
        }
        let agents = &self.trials.agents;
        let original = agents[agent].twin_of.as_ref();
        let is_last_twin =
            agents.iter().rposition(|other| other.twin_of.as_ref() == original) == Some(agent);
        original.filter(|_| is_last_twin).and_then(|name| self.trials.agent(name)).unwrap_or(agent)
    }

    fn attempt(&self, title: &str, trial: &Trial, bytes: usize) -> Result<Attempt, Error> {
        let view = AttemptView::read(&trial.root, bytes)?;
        let mut facts = view.facts();
        facts.extend(
            trial.root.strip_prefix(&self.run_dir).ok().map(|path| path.display().to_string()),
        );
        let results = view.result.iter().flat_map(|result| &result.checks);
        let checks = results.zip(&view.checks).map(|(result, entry)| Check {
            status: if result.passed { Status::Passed } else { Status::Failed },
            heading: legible(&entry.label),
            text: legible(&entry.text),
        });
        let error = view.result.iter().flat_map(|result| &result.error).map(|fault| Check {
            status: Status::Error,
            heading: "No verdict".to_owned(),
            text: legible(&fault.message),
        });
        Ok(Attempt {
            title: title.to_owned(),
            status: trial.status,
            facts: legible(&facts.join(" · ")),
            checks: checks.chain(error).collect(),
            transcript: view
                .transcript
                .iter()
                .map(|entry| (entry.label.clone(), legible(&entry.text)))
                .collect(),
            patch: patch_runs(&legible(&view.patch)),
        })
    }
}

fn legible_sheet(sheet: Sheet) -> Sheet {
    sheet.iter().map(|row| row.iter().map(|cell| legible(cell)).collect()).collect()
}

fn patch_runs(patch: &str) -> Vec<(&'static str, String)> {
    let (mut runs, mut part): (Vec<(&str, String)>, &str) = (Vec::new(), "");
    for line in patch.lines() {
        part = ["diff --git ", "@@", "GIT binary patch"]
            .into_iter()
            .find(|start| line.starts_with(start))
            .unwrap_or(part);
        let class = match (part, line.chars().next()) {
            (_, Some('[')) => "",
            ("GIT binary patch", _) if !line.starts_with(part) => continue,
            ("diff --git ", _)
                if line.starts_with("--- ")
                    || line.starts_with("+++ ")
                    || line.starts_with("index ") =>
            {
                continue;
            }
            ("diff --git ", _) => "file",
            ("@@", Some('+')) => "added",
            ("@@", Some('-')) => "removed",
            _ => "",
        };
        match runs.last_mut().filter(|(last, _)| *last == class) {
            Some((_, text)) => *text += &format!("\n{line}"),
            None => runs.push((class, line.to_owned())),
        }
    }
    runs
}
