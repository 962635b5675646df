//! One attempt as a person reads it, in a terminal or on the HTML page.

use std::path::Path;

use serde::Serialize;
use testbay_base::error::Error;

use super::transcript::{Part, entries, read_part};
use super::words::shortened;
use crate::result::{AttemptResult, CheckResult, PATCH, PROMPT};
use crate::reviews::Reviews;

/// What happened in one attempt. Its text is not escaped, and may be an agent's.
#[derive(Debug, Clone, Serialize)]
pub struct AttemptView {
    pub result: Option<AttemptResult>,
    /// The prompt, and what the agent then said and did.
    pub transcript: Vec<ViewEntry>,
    /// For each of the result's checks, its verdict in words, with the judge's evidence or its command's output.
    pub checks: Vec<ViewEntry>,
    /// The agent's changes to the workspace, as a diff.
    pub patch: String,
}

/// A labelled piece of text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ViewEntry {
    /// What it is, such as `Agent` or `Tool call`.
    pub label: String,
    /// The text, which says so if it was cut.
    pub text: String,
}

impl AttemptView {
    /// Reads about `max_bytes` of text from an attempt's folder.
    pub fn read(root: &Path, max_bytes: usize) -> Result<Self, Error> {
        Self::with_reviews(root, &Reviews::around(root)?, max_bytes)
    }

    pub fn with_reviews(root: &Path, reviews: &Reviews, max_bytes: usize) -> Result<Self, Error> {
        let mut result = AttemptResult::open(root)?;
        if let Some(result) = &mut result {
            reviews.apply(result);
        }
        let mut transcript = entries(root, max_bytes / 3)?;
        if transcript
            .iter()
            .all(|(label, _)| matches!(*label, "Network refused" | "Hook restored" | "User"))
        {
            transcript.insert(
                0,
                ("Output", read_part(root, "logs/agent.stdout", Part::End, max_bytes / 3)),
            );
        }
        transcript.insert(0, ("User", read_part(root, PROMPT, Part::Start, max_bytes / 8)));
        transcript.push((
            "Standard error",
            read_part(root, "logs/agent.stderr", Part::End, max_bytes / 16),
        ));
        transcript.retain(|(_, text)| !text.trim().is_empty());

        let checks = result.as_ref().map_or(&[][..], |result| &result.checks);
        // Results of the first release do not name their logs, which are numbered like the checks.
        let has_named_logs = checks.iter().any(|check| check.log.is_some());
        let check_entry = |(index, check): (usize, &CheckResult)| {
            let most = max_bytes / 4 / checks.len();
            let log = if has_named_logs {
                check.log.clone()
            } else {
                Some(format!("check-{}.log", index + 1))
            };
            let text = match (&check.evidence, log) {
                (Some(evidence), _) => shortened(evidence, most.max(200)),
                (None, Some(log)) => read_part(root, &format!("logs/{log}"), Part::End, most),
                (None, None) => String::new(),
            };
            ViewEntry { label: verdict(check), text }
        };
        Ok(Self {
            transcript: transcript
                .into_iter()
                .map(|(label, text)| ViewEntry { label: label.to_owned(), text })
                .collect(),
            checks: checks.iter().enumerate().map(check_entry).collect(),
            patch: read_part(root, PATCH, Part::Start, max_bytes / 4),
            result,
        })
    }

    /// Its score, time, tokens and cost, each in a few words.
    pub fn facts(&self) -> Vec<String> {
        let Some(result) = &self.result else { return Vec::new() };
        let mut facts = Vec::from_iter(result.score.map(|score| format!("score {score:.2}")));
        if let Some(run) = &result.agent_run {
            facts.push(format!("{:.1} s", run.seconds));
            facts.extend(run.problem.as_ref().map(|problem| format!("the agent {problem}")));
            if run.stopped_early {
                facts.push("stopped once the skill had fired".to_owned());
            }
            let tokens = run.usage.input_tokens.zip(run.usage.output_tokens);
            facts.extend(tokens.map(|(read, written)| format!("{read} tokens in, {written} out")));
            facts.extend(run.usage.cost_usd.map(|cost| format!("${cost:.3}")));
        }
        if let Some(run) = result.judge_run.as_ref().filter(|run| !run.evidence_cut.is_empty()) {
            facts.push(format!(
                "the judge saw only part of {}",
                shortened(&run.evidence_cut.join(", "), 300)
            ));
        }
        facts
    }
}

fn verdict(check: &CheckResult) -> String {
    let mut text = match check.votes {
        Some(votes) if votes.passed > 0 && votes.failed > 0 => {
            format!("{} ({} votes for, {} against)", check.name, votes.passed, votes.failed)
        }
        Some(_) => check.name.clone(),
        None => format!("{} {}", check.name, check.reason.as_deref().unwrap_or("passed")),
    };
    if check.unseen {
        text += " (unseen)";
    } else if check.votes.is_some_and(|votes| check.passed != (votes.passed > votes.failed)) {
        text += " (by a person's verdict)";
    } else if check.unscored {
        text += " (not scored)";
    }
    text
}
