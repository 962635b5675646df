//! A run in one line, for a list of runs.

use serde::Serialize;

use super::{Fraction, Report, Verdict};

#[derive(Debug, Clone, Serialize)]
pub struct RunSummary {
    pub run_id: String,
    /// When its last trial ended.
    pub finished_at: Option<String>,
    pub partial: bool,
    pub commit: Option<String>,
    pub has_uncommitted_edits: bool,
    pub trials: usize,
    pub cost_usd: Option<f64>,
    /// Worst first, with one entry for each skill and agent.
    pub skills: Vec<SkillScore>,
}

#[derive(Debug, Clone, Serialize)]
pub struct SkillScore {
    pub skill: String,
    pub agent: String,
    /// Its worst, if it was compared.
    pub verdict: Option<Verdict>,
    pub passed: Fraction,
    /// The mean over its cases, from 0 to 1.
    pub score: Option<f64>,
}

impl Report {
    pub fn summary(&self) -> RunSummary {
        let mut seen = std::collections::HashSet::new();
        let rows = self.skills.iter().filter(|row| seen.insert((&row.skill, &row.agent)));
        let skills = rows.map(|row| SkillScore {
            skill: row.skill.clone(),
            agent: row.agent.clone(),
            verdict: row.baseline.as_ref().map(|_| row.verdict),
            passed: row.passed,
            score: self
                .trials
                .agent(&row.agent)
                .and_then(|agent| self.trials.mean_score(agent, row.tasks.iter().copied())),
        });
        RunSummary {
            run_id: self.run_id.clone(),
            finished_at: Some(self.trials.finished_at.clone()).filter(|time| !time.is_empty()),
            partial: self.partial,
            commit: self.commit.clone(),
            has_uncommitted_edits: self.has_uncommitted_edits,
            trials: self.attempts().count(),
            cost_usd: self.total_cost_usd,
            skills: skills.collect(),
        }
    }
}
