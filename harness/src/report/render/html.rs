//! One page that needs nothing else. It has no script, and its policy would run none.

use askama::Template;

use super::transcript::{entries, read_end, read_start};
use super::{Sheet, legible, percent, range};
use crate::attempt::{AttemptResult, PATCH, PROMPT, Status};
use crate::fs::IoError;
use crate::report::trials::Trial;
use crate::report::{Report, Verdict};
use crate::run::RunError;
use crate::text::counted;

/// The attempts share this much text, so that a page stays quick however many there are.
const DETAIL_BYTES: usize = 16 << 20;
const MAX_ATTEMPT_BYTES: usize = 512 << 10;

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page {
    name: String,
    size: String,
    is_scripted: bool,
    warnings: Vec<String>,
    comparisons: Vec<Compared>,
    rates: Vec<Bar>,
    agents: Sheet,
    columns: Vec<String>,
    rows: Vec<(String, Vec<Cell>)>,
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
    changes: String,
}

struct Cell {
    fraction: String,
    range: String,
    attempts: Vec<Attempt>,
}

struct Attempt {
    id: String,
    title: String,
    status: Status,
    facts: String,
    transcript: Vec<(&'static str, String)>,
    /// Runs of lines, each with its class.
    patch: Vec<(&'static str, String)>,
    logs: Vec<(String, String)>,
}

fn positions(value: Option<f64>, interval: Option<[f64; 2]>, least: f64) -> Option<[String; 3]> {
    let (value, [low, high]) = value.zip(interval)?;
    Some([low, value, high].map(|at| format!("{:.1}%", 100.0 * (at - least) / (1.0 - least))))
}

impl Report {
    /// A self-contained page, with each attempt's transcript, diff and check output.
    pub fn html(&self) -> Result<String, RunError> {
        // An attempt that did not pass is the likelier to be read, and gets three shares.
        let shares = |trial: &Trial| if trial.status == Status::Passed { 1 } else { 3 };
        let share = DETAIL_BYTES
            / self.trials.iter().map(|(.., trial)| shares(trial)).sum::<usize>().max(1);
        let mut rows = Vec::new();
        for (task, summaries) in self.cells.chunks(self.agents.len().max(1)).enumerate() {
            let mut cells = Vec::new();
            for (agent, cell) in summaries.iter().enumerate() {
                let attempts =
                    self.trials.cell(task, agent).iter().enumerate().map(|(index, trial)| {
                        let title = format!(
                            "{}, {}, repetition {}",
                            cell.task,
                            self.agents[agent].label(),
                            trial.repetition
                        );
                        self.attempt(
                            format!("t{task}-{agent}-{index}"),
                            &title,
                            trial,
                            (share * shares(trial)).min(MAX_ATTEMPT_BYTES),
                        )
                    });
                let range = cell.interval.map(|_| range(cell.interval)).unwrap_or_default();
                cells.push(Cell {
                    fraction: cell.fraction(),
                    range,
                    attempts: attempts.collect::<Result<_, _>>()?,
                });
            }
            rows.push((legible(&summaries[0].task), cells));
        }
        let comparisons = self.comparisons.iter().map(|comparison| Compared {
            bar: Bar {
                label: legible(&format!("{} against {}", comparison.agent, comparison.opponent())),
                figures: comparison.figures(),
                at: positions(comparison.difference, Some(comparison.interval), -1.0),
            },
            verdict: comparison.verdict,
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
            warnings: self.warnings.iter().map(|warning| legible(warning)).collect(),
            comparisons: comparisons.collect(),
            rates: rates.collect(),
            agents: self.agent_sheet(),
            columns: self.agents.iter().map(|agent| agent.agent.clone()).collect(),
            rows,
        };
        Ok(page
            .render()
            .map_err(|error| IoError::new("render", &self.run_dir, std::io::Error::other(error)))?)
    }

    fn attempt(
        &self,
        id: String,
        title: &str,
        trial: &Trial,
        bytes: usize,
    ) -> Result<Attempt, RunError> {
        let (root, result) = (&trial.root, AttemptResult::open(&trial.root)?);
        let mut transcript = entries(root, bytes / 3)?;
        if transcript.iter().all(|(label, _)| matches!(*label, "refused" | "put back")) {
            transcript.insert(0, ("prints", read_end(root, "logs/agent.stdout", bytes / 3)));
        }
        transcript.insert(0, ("is asked", read_start(root, PROMPT, bytes / 8)));
        transcript.push(("stderr", read_end(root, "logs/agent.stderr", bytes / 16)));
        transcript.retain(|(_, text)| !text.trim().is_empty());
        let checks = result.as_ref().map_or(&[][..], |result| &result.checks);
        let mut logs = Vec::from_iter(checks.iter().enumerate().map(|(index, check)| {
            let log =
                read_end(root, &format!("logs/check-{}.log", index + 1), bytes / 4 / checks.len());
            (
                legible(&format!("{} {}", check.name, check.reason.as_deref().unwrap_or("passed"))),
                legible(&log),
            )
        }));
        logs.extend(
            result
                .and_then(|result| result.error)
                .map(|fault| ("No verdict".to_owned(), legible(&fault.message))),
        );

        let run = trial.run.clone().unwrap_or_default();
        let facts = [
            trial.score.map(|score| format!("score {score:.2}")),
            trial.run.as_ref().map(|run| format!("{:.1} s", run.seconds)),
            run.problem.map(|problem| format!("the agent {problem}")),
            run.usage
                .input_tokens
                .zip(run.usage.output_tokens)
                .map(|(read, written)| format!("{read} tokens in, {written} out")),
            run.usage.cost_usd.map(|cost| format!("${cost:.3}")),
            root.strip_prefix(&self.run_dir).ok().map(|path| path.display().to_string()),
        ];
        Ok(Attempt {
            id,
            title: legible(title),
            status: trial.status,
            facts: legible(&facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")),
            transcript: transcript
                .into_iter()
                .map(|(label, text)| (label, legible(&text)))
                .collect(),
            patch: patch_runs(&legible(&read_start(root, PATCH, bytes / 4))),
            logs,
        })
    }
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
