//! The rows for skills, as tables and in words. None of it is escaped.

use std::collections::BTreeSet;

use testbay_base::text::{counted, shell_word, some_of};

use super::sheets::{Sheet, sheet_of, with_columns};
use super::words::{NONE, points};
use crate::record::Variant;
use crate::report::{Effect, Fraction, Report, SkillSummary, Verdict};
use crate::result::Status;

impl Fraction {
    fn text(self) -> String {
        if self.of == 0 { NONE.to_owned() } else { format!("{}/{}", self.trials, self.of) }
    }
}

impl Effect {
    /// In points, with its interval.
    pub fn text(&self) -> String {
        let [low, high] = self.interval.map(points);
        self.difference.map_or(NONE.to_owned(), |difference| {
            format!("{} ({low} to {high})", points(difference))
        })
    }
}

impl SkillSummary {
    pub(in crate::report) fn opponent(&self) -> String {
        self.baseline_run
            .as_ref()
            .map_or(self.baseline.clone().unwrap_or_default(), |run| format!("itself in {run}"))
    }

    pub fn figures(&self) -> String {
        let score = self.score.difference.filter(|_| self.score != self.pass_rate);
        let score =
            score.map(|change| format!(", and its score changed by {} points", points(change)));
        let (own, baseline) = (self.passed, self.baseline_passed);
        let against = self
            .baseline
            .as_ref()
            .map(|_| format!(", against {} of {}", baseline.trials, baseline.of));
        format!(
            "{} of {} passed{}{}",
            own.trials,
            counted(own.of, "trial"),
            against.unwrap_or_default(),
            score.unwrap_or_default()
        )
    }

    pub(super) fn arms(&self) -> String {
        match self.baseline {
            Some(_) => format!("{} against {}", self.agent, self.opponent()),
            None => self.agent.clone(),
        }
    }
}

/// A column that is the same in every row, or that no row has a figure for, is left out.
fn sheet(first_heading: &str, rows: &[SkillSummary]) -> Sheet {
    let header = [
        first_heading,
        "agent",
        "verdict",
        "passed",
        "baseline",
        "pass rate, in points",
        "score",
        "used",
        "unscored",
        "cost",
    ];
    let cells = |row: &SkillSummary| {
        let verdict = match row.verdict {
            Verdict::Inconclusive if row.baseline.is_none() => NONE.to_owned(),
            Verdict::Inconclusive if !row.too_few.is_empty() => "looks worse".to_owned(),
            verdict => verdict.to_string(),
        };
        vec![
            row.skill.clone(),
            row.arms(),
            verdict,
            row.passed.text(),
            row.baseline_passed.text(),
            row.pass_rate.text(),
            row.score.difference.map_or(NONE.to_owned(), points),
            row.used.text(),
            row.unscored.to_string(),
            row.cost_usd.map_or(NONE.to_owned(), |cost| format!("${cost:.2}")),
        ]
    };
    let table = sheet_of(&header, rows.iter().map(cells));
    let is_kept = |column: usize| match header[column] {
        "agent" => rows.iter().any(|row| row.arms() != rows[0].arms()),
        "score" | "used" if first_heading != "skill" => false,
        _ => table[1..].iter().any(|row| row[column] != NONE),
    };
    with_columns(&table, is_kept)
}

impl Report {
    /// A row for each skill and comparison, worst first.
    pub fn skill_sheet(&self) -> Sheet {
        sheet("skill", &self.skills)
    }

    /// The same for trigger queries, where a trial passes if the skill fired as it should.
    pub fn triggering_sheet(&self) -> Sheet {
        sheet("triggering of", &self.triggering)
    }

    /// A row for each skill, comparison and reviewer.
    pub fn preference_sheet(&self) -> Sheet {
        let header = [
            "preference for",
            "against",
            "by",
            "verdict",
            "wins",
            "losses",
            "ties",
            "lead, in points",
        ];
        let rows = self.preferences.iter().map(|row| {
            let effect = Effect {
                difference: Some(row.difference),
                interval: row.interval,
                verdict: row.verdict,
            };
            let name = row
                .skill
                .as_ref()
                .map_or(row.agent.clone(), |skill| format!("{skill} in {}", row.agent));
            let [wins, losses, ties] =
                [row.tally.wins, row.tally.losses, row.tally.ties].map(|count| count.to_string());
            vec![
                name,
                row.baseline.clone(),
                format!("{:?}", row.by).to_lowercase(),
                row.verdict.to_string(),
                wins,
                losses,
                ties,
                effect.text(),
            ]
        });
        sheet_of(&header, rows)
    }

    /// With several skills, a figure for all tasks could hide the fall of one skill behind the gain of another.
    pub fn has_several_skills(&self) -> bool {
        self.skills
            .iter()
            .any(|row| row.tasks != self.skills[0].tasks && row.skill != self.skills[0].skill)
    }

    /// How many skills have each verdict, naming those that need attention.
    pub fn skill_headline(&self) -> Option<String> {
        let first = self.skills.first()?;
        let is_one_comparison = self.skills.iter().all(|row| row.arms() == first.arms());
        let part = |verdict| {
            let names: Vec<&str> = self
                .skills
                .iter()
                .filter(|row| row.verdict == verdict && row.baseline.is_some())
                .map(|row| row.skill.as_str())
                .collect();
            let named = if verdict <= Verdict::Blocked {
                format!(" ({})", some_of(&names))
            } else {
                String::new()
            };
            Some(format!("{} {verdict}{named}", names.len())).filter(|_| !names.is_empty())
        };
        let parts: Vec<_> =
            [Verdict::Worse, Verdict::Blocked, Verdict::Inconclusive, Verdict::Better]
                .into_iter()
                .filter_map(part)
                .collect();
        let skills = counted(
            self.skills.iter().map(|row| &row.skill).collect::<BTreeSet<_>>().len(),
            "skill",
        );
        let arms = if is_one_comparison {
            format!(", with {}", first.arms())
        } else {
            format!(", in {} comparisons", self.skills.len())
        };
        let never_passes = |row: &&SkillSummary| {
            row.verdict == Verdict::Inconclusive
                && row.passed.of > 0
                && self
                    .skills
                    .iter()
                    .all(|other| other.skill != row.skill || other.passed.trials == 0)
        };
        let at_zero =
            some_of(self.skills.iter().filter(never_passes).map(|row| row.skill.as_str()));
        let at_zero =
            if at_zero.is_empty() { at_zero } else { format!(" No trial passed with {at_zero}.") };
        Some(format!(
            "{skills}{arms}: {}.{at_zero}",
            if parts.is_empty() { "nothing is compared".to_owned() } else { parts.join(", ") }
        ))
    }

    /// What was tested: the commit, the models that answered, and the judge.
    pub fn provenance(&self) -> Option<String> {
        let edits = if self.has_uncommitted_edits { " with uncommitted edits" } else { "" };
        let commit = self.commit.as_ref().map(|commit| format!("Commit {commit:.12}{edits}."));
        let models = Some(format!("Answered by {}.", some_of(&self.models)))
            .filter(|_| !self.models.is_empty());
        let judge =
            self.judge.as_ref().and_then(|judge| Some(format!("Judged by {}.", judge.label()?)));
        Some([commit, models, judge].into_iter().flatten().collect::<Vec<_>>().join(" "))
            .filter(|text| !text.is_empty())
    }

    /// What to do about the skills that need it, the most pressing first.
    pub fn next_steps(&self) -> Vec<String> {
        let (run, all) = (&self.run_id, || self.skills.iter().chain(&self.triggering));
        let names = |is_named: &dyn Fn(&SkillSummary) -> bool| {
            Some(some_of(all().filter(|row| is_named(row)).map(|row| row.skill.as_str())))
                .filter(|names| !names.is_empty())
        };
        let is_failing = |row: &&SkillSummary| {
            row.verdict == Verdict::Worse || (row.passed.trials == 0 && row.passed.of > 0)
        };
        let worse = all().find(is_failing).and_then(|row| {
            if all().any(|other| other.skill != row.skill) {
                return Some(format!(
                    "See what fails in {}: `testbay report {run} --skill {}`.",
                    row.skill,
                    shell_word(&row.skill)
                ));
            }
            let agent = self.trials.agent(&row.agent)?;
            let failed = row
                .tasks
                .iter()
                .flat_map(|task| self.trials.cell(*task, agent))
                .filter(|trial| trial.status == Status::Failed);
            let worst =
                failed.min_by(|a, b| a.score.unwrap_or(0.0).total_cmp(&b.score.unwrap_or(0.0)))?;
            let here = std::env::current_dir().unwrap_or_default();
            let folder = worst.root.strip_prefix(here).unwrap_or(&worst.root).to_string_lossy();
            Some(format!("See a trial that failed: `testbay show {}`.", shell_word(&folder)))
        });
        let blocked = all().find(|row| row.verdict == Verdict::Blocked).and_then(|row| {
            Some(format!("{} is blocked: {}.", row.skill, row.unscored_because.as_ref()?))
        });
        let too_few = names(&|row| {
            row.verdict == Verdict::Inconclusive
                && !row.too_few.is_empty()
                && row.baseline_run.is_none()
        });
        let too_few = too_few.map(|names| format!("Repeat only what looks worse ({names}): `testbay run --resume {run} --fail-on-regression`."));
        let is_seldom_used =
            |row: &&SkillSummary| row.used.trials > 0 && 2 * row.used.trials < row.used.of;
        let seldom = self.skills.iter().find(is_seldom_used).map(|row| {
            format!(
                "{} was used in only {} of {} trials, so its description may be what to improve.",
                row.skill, row.used.trials, row.used.of
            )
        });
        let ungraded = Some(self.trials.ungraded_tasks())
            .filter(|count| *count > 0 && self.preferences.is_empty() && !self.pairs.is_empty());
        let ungraded = ungraded.map(|count| {
            format!(
                "Find the better work in {} without assertions: `testbay compare {run}`.",
                counted(count, "case")
            )
        });
        let is_bare = |name: &str| {
            self.trials
                .agents
                .iter()
                .any(|agent| agent.name == name && agent.variant == Some(Variant::NoSkills))
        };
        let too_easy = names(&|row| {
            let passed = &row.baseline_passed;
            passed.of > 0
                && passed.trials == passed.of
                && row.verdict != Verdict::Worse
                && row.baseline.as_deref().is_some_and(is_bare)
        });
        let too_easy = too_easy.map(|names| {
            format!("Every trial passed without {names}, so the cases cannot show a gain. Write harder ones.")
        });
        [worse, blocked, too_few, seldom, too_easy, ungraded].into_iter().flatten().collect()
    }
}
