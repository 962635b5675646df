//! Figures in words.

use testbay_base::text::counted;

use crate::report::{
    AgentSummary, CellSummary, Comparison, Effect, JudgeSummary, Report, TaskChange, TheseTasks,
    UsageChange, UsageChanges, Verdict,
};

pub(super) const NONE: &str = "-";

pub(in crate::report) fn percent(rate: Option<f64>) -> String {
    match rate.map(|rate| rate * 100.0) {
        None => NONE.to_owned(),
        // "All" and "none" are claims, which rounding must not make.
        Some(value) if value > 99.0 && value < 100.0 => format!("{:.1}%", value.min(99.9)),
        Some(value) if value > 0.0 && value < 1.0 => format!("{:.1}%", value.max(0.1)),
        Some(value) => format!("{value:.0}%"),
    }
}

pub(super) fn points(difference: f64) -> String {
    let value = (difference * 1e11).round() / 1e9;
    if value == 0.0 {
        "0".to_owned()
    } else {
        format!("{value:+.*}", usize::from(value.abs() < 1.0))
    }
}

pub(super) fn range(interval: Option<[f64; 2]>) -> String {
    interval.map_or(NONE.to_owned(), |[low, high]| {
        format!("{} to {}", percent(Some(low)), percent(Some(high)))
    })
}

/// On one line, and of at most `width` characters.
pub(super) fn shortened(text: &str, width: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= width {
        return line;
    }
    line.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

impl Report {
    /// What the run used, and what more would settle. It is not escaped.
    pub fn footnotes(&self) -> Vec<String> {
        let trials = &self.trials;
        let mut lines = Vec::from_iter(self.judge.as_ref().map(JudgeSummary::sentence));
        if let Some(review) = self.review.as_ref().filter(|review| review.labelled > 0) {
            let kappa =
                review.kappa.map(|kappa| format!(" Kappa is {kappa:.2}.")).unwrap_or_default();
            lines.push(format!(
                "A person checked {} of the judge's verdicts, and replaced {}.{kappa}",
                review.labelled, review.replaced
            ));
        }
        if let Some(review) = self.review.as_ref().filter(|review| review.compared_by_both > 0) {
            lines.push(format!(
                "The judge chose as a person did in {} of {}.",
                review.chose_alike,
                counted(review.compared_by_both, "pair")
            ));
        }
        lines.extend(self.simulations.iter().map(|played| {
            let cost = played.cost_usd.map(|cost| format!(", for ${cost:.3}")).unwrap_or_default();
            format!(
                "Simulating the {} took {}{cost}.",
                played.role,
                counted(played.calls as usize, "call")
            )
        }));
        lines.extend(
            self.total_cost_usd
                .map(|cost| format!("The whole run cost ${cost:.2}, with retries and judging.")),
        );
        if self.reused > 0 {
            lines.push(format!("It reuses {} of earlier runs.", counted(self.reused, "trial")));
        }
        if let Some(rounds) = trials.stopped_after {
            lines.push(format!(
                "It stopped after {rounds} of {} repetitions, as the answer was known.",
                trials.repetitions
            ));
        }
        let more = self
            .comparisons
            .iter()
            .filter(|comparison| comparison.baseline_run.is_none())
            .filter_map(|comparison| comparison.these_tasks.more_repetitions)
            .max();
        let can_extend = trials.repetitions > 0 && !self.partial && trials.shard.is_none();
        if let Some(more) = more.filter(|_| can_extend && !self.has_several_skills()) {
            lines.push(format!(
                "If the difference is real, about {} would probably settle it: `testbay run --resume {} --repetitions {}`.",
                counted(more as usize, "more repetition"),
                self.run_id,
                trials.repetitions + more
            ));
        }
        lines
    }
}

impl JudgeSummary {
    /// Its name, and the models that answered or else the one that was asked for.
    pub(super) fn label(&self) -> Option<String> {
        let models = self.models.iter().chain(self.model.iter().filter(|_| self.models.is_empty()));
        let words: Vec<&str> = self.name.iter().chain(models).map(String::as_str).collect();
        Some(words.join(", ")).filter(|label| !label.is_empty())
    }

    /// The judge's work in words, not escaped.
    fn sentence(&self) -> String {
        let mut text =
            self.label().map_or("The judge".to_owned(), |label| format!("The judge ({label})"));
        text += &format!(
            " gave {} in {}",
            counted(self.verdicts, "verdict"),
            counted(self.calls as usize, "call")
        );
        if let Some((read, written)) = self.input_tokens.zip(self.output_tokens) {
            text += &format!(", with {read} tokens in and {written} out");
        }
        if let Some(cost) = self.cost_usd {
            text += &format!(", for ${cost:.3}");
        }
        if self.split_verdicts > 0 {
            text += &format!(". Its votes were split on {}", self.split_verdicts);
        }
        text + "."
    }
}

impl CellSummary {
    pub(super) fn fraction(&self) -> String {
        let errors = if self.errors > 0 {
            format!(", {}", counted(self.errors as usize, "error"))
        } else {
            String::new()
        };
        format!("{}/{}{errors}", self.passed, self.passed + self.failed)
    }
}

impl AgentSummary {
    pub(super) fn label(&self) -> String {
        format!("{}{}", self.agent, if self.scripted { " (scripted)" } else { "" })
    }
}

impl TaskChange {
    pub(in crate::report) fn collapse(&self, agent: &str) -> String {
        format!(
            "{} collapsed with {agent}, from {} to {}.",
            self.task,
            percent(Some(self.baseline)),
            percent(Some(self.agent))
        )
    }
}

impl Comparison {
    fn opponent(&self) -> String {
        self.baseline_run.as_ref().map_or(self.baseline.clone(), |run| format!("itself in {run}"))
    }

    /// The answer about these very tasks, in plain words that are not escaped.
    pub fn headline(&self) -> String {
        let (agent, opponent) = (&self.agent, self.opponent());
        let TheseTasks { pass_rate, score, .. } = &self.these_tasks;
        let figures = |effect: &Effect| {
            let [low, high] = effect.interval.map(points);
            format!("{} points ({low} to {high})", points(effect.difference.unwrap_or_default()))
        };
        let tasks = if self.tasks == 1 {
            "this task".to_owned()
        } else {
            format!("these {} tasks", self.tasks)
        };
        let passes = match pass_rate.verdict {
            _ if self.tasks == 0 => {
                return format!("No task was graded for both {agent} and {opponent}.");
            }
            Verdict::Better => format!("{agent} passes more often than {opponent}"),
            Verdict::Worse => format!("{agent} passes less often than {opponent}"),
            Verdict::Inconclusive => {
                format!("it is not clear whether {agent} or {opponent} passes more often")
            }
            Verdict::Blocked => format!(
                "too many trials are unscored to say whether {agent} or {opponent} passes more often"
            ),
        };
        let scores = match score.verdict {
            _ if score == pass_rate => String::new(),
            Verdict::Better => format!(" Its score is higher: {}.", figures(score)),
            Verdict::Worse => format!(" Its score is lower: {}.", figures(score)),
            Verdict::Blocked => {
                format!(" Unscored trials leave its score open: {}.", figures(score))
            }
            verdict => format!(" The score is {verdict}: {}.", figures(score)),
        };
        format!("On {tasks}, {passes}: {}.{scores}", figures(pass_rate))
    }

    /// What follows the headline: the wider claim, collapsed tasks, and what a trial uses. It is not escaped.
    pub fn details(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.on_other_tasks());
        lines.extend(self.collapsed.iter().map(|task| task.collapse(&self.agent)));
        let UsageChanges { tokens, cost_usd, seconds } = &self.usage;
        let relative = |(name, change): (&str, &Option<UsageChange>)| {
            let change = change.filter(|change| change.baseline > 0.0)?;
            let share = |amount: f64| format!("{:+.0}%", 100.0 * amount / change.baseline);
            let interval = change.interval.map(|[low, high]| {
                format!(" ({} to {})", share(low.max(-change.baseline)), share(high))
            });
            Some(format!("{name} {}{}", share(change.difference), interval.unwrap_or_default()))
        };
        let changes: Vec<String> = [("tokens", tokens), ("cost", cost_usd), ("time", seconds)]
            .into_iter()
            .filter_map(relative)
            .collect();
        if !changes.is_empty() {
            lines.push(format!("For each trial: {}.", changes.join(", ")));
        }
        lines
    }

    fn on_other_tasks(&self) -> Option<String> {
        let Self { agent, verdict, tasks, .. } = self;
        if verdict.is_decided() {
            let (difference, [low, high]) = (points(self.difference?), self.interval.map(points));
            let (opponent, tasks) = (self.opponent(), counted(*tasks, "task"));
            return Some(format!(
                "On other tasks like these, {agent} is {verdict} than {opponent}: {difference} points (95% interval {low} to {high}, {tasks})."
            ));
        }
        let tasks =
            if *tasks == 1 { "One task is".to_owned() } else { format!("{tasks} tasks are") };
        let is_decided_here = self.these_tasks.pass_rate.verdict.is_decided();
        is_decided_here.then(|| format!("{tasks} too few to say how it would do on others."))
    }

    /// The tasks that changed most and how many more changed, in words that are not escaped.
    pub fn changes(&self) -> Vec<String> {
        let change = |TaskChange { task, baseline, agent }: &TaskChange| {
            format!("{task}: {}", range(Some([*baseline, *agent])))
        };
        let more = (self.more_changed > 0).then(|| format!("and {} more", self.more_changed));
        self.changed.iter().map(change).chain(more).collect()
    }
}
