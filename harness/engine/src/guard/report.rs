//! The results of running the guards.

use serde::Serialize;
use testbay_lint::Skipped;
use testbay_lint::guards::GuardSite;
use testbay_tasks::manifest::Project;

use super::scenario::Scenario;

/// How a guard did, in one scenario or in all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It could not be set up on this machine. That is never a pass.
    Skipped,
    Pass,
    Fail,
}

/// The result of [`check`](super::check).
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The version of the JSON form.
    pub version: u32,
    /// The shell guards by path, then the probes.
    pub guards: Vec<GuardReport>,
    /// The files that could not be searched.
    pub skipped: Vec<Skipped>,
    pub launches: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct GuardReport {
    /// Its file, as the caller wrote it; for a probe, the manifest.
    pub path: String,
    /// The line where its root is first spelled out, or where the probe is declared.
    pub line: usize,
    pub probe: Option<String>,
    /// `fail` if any scenario failed, and `skipped` if none could be run.
    pub verdict: Verdict,
    pub shells: Vec<&'static str>,
    pub script: String,
    /// Each scenario, under all of those shells.
    pub scenarios: Vec<ScenarioReport>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ScenarioReport {
    pub name: &'static str,
    /// What was set up.
    pub description: &'static str,
    /// The worst result under any shell.
    pub verdict: Verdict,
    /// Why it failed or was skipped, or a remark on a pass.
    pub reason: Option<String>,
    /// The shells under which it failed. `reason` and `output` are from the first.
    pub failed_under: Vec<&'static str>,
    pub output: Option<String>,
}

impl ScenarioReport {
    pub(super) fn new(scenario: &Scenario, verdict: Verdict) -> Self {
        Self {
            name: scenario.name,
            description: scenario.description,
            verdict,
            reason: None,
            failed_under: Vec::new(),
            output: None,
        }
    }

    pub(super) fn failed(scenario: &Scenario, reason: String) -> Self {
        Self { reason: Some(reason), ..Self::new(scenario, Verdict::Fail) }
    }

    pub(super) fn skipped(scenario: Scenario, reason: &str) -> Self {
        Self { reason: Some(reason.to_owned()), ..Self::new(&scenario, Verdict::Skipped) }
    }
}

impl GuardReport {
    fn new(path: String, line: usize, probe: Option<String>, script: String) -> Self {
        Self {
            path,
            line,
            probe,
            verdict: Verdict::Skipped,
            shells: Vec::new(),
            script,
            scenarios: Vec::new(),
        }
    }

    pub(super) fn of_guard(site: &GuardSite) -> Self {
        Self::new(site.path.clone(), site.line, None, site.guard.extracted.script.clone())
    }

    pub(super) fn of_probe(project: &Project, index: usize) -> Self {
        let probe = &project.manifest().guard.probes[index];
        let line = project.complain(&format!("guard.probe[{index}]"), "").line.unwrap_or(1);
        let name = probe.name.clone().unwrap_or_else(|| format!("probe {}", index + 1));
        Self::new(
            project.manifest_path().to_string_lossy().into_owned(),
            line,
            Some(name),
            probe.command.clone(),
        )
    }

    /// Merges the results under each shell, which list the same scenarios in the same order.
    pub(super) fn with_results<'a>(
        mut self,
        results: impl Iterator<Item = (Option<&'static str>, &'a [ScenarioReport])>,
    ) -> Self {
        for (shell, scenarios) in results {
            self.shells.extend(shell);
            for (index, result) in scenarios.iter().enumerate() {
                match self.scenarios.get_mut(index) {
                    None => self.scenarios.push(result.clone()),
                    // A failure overrides a skip, and a skip overrides a pass under another shell.
                    Some(merged)
                        if merged.verdict != Verdict::Fail && result.verdict != Verdict::Pass =>
                    {
                        *merged = result.clone()
                    }
                    Some(_) => {}
                }
                self.scenarios[index]
                    .failed_under
                    .extend(shell.filter(|_| result.verdict == Verdict::Fail));
            }
        }
        let verdicts = self.scenarios.iter().map(|scenario| scenario.verdict);
        self.verdict = verdicts.max().unwrap_or(Verdict::Skipped);
        self
    }
}
