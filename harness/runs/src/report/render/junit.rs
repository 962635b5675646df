//! A suite of the skills, then a suite for each agent with a case for each trial, for a CI system's test view.

use testbay_base::error::Error;

use super::legible;
use crate::report::{Report, SkillSummary, Verdict};
use crate::result::{AttemptResult, Status};

fn escape(text: &str) -> String {
    quick_xml::escape::escape(legible(text)).into_owned()
}

/// A skill that is worse has failed, and one that is blocked has an error.
fn rows_suite(name: &str, rows: &[SkillSummary]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let case = |row: &SkillSummary| {
        let outcome = match row.verdict {
            Verdict::Worse => format!("<failure message=\"worse: {}\"/>", escape(&row.figures())),
            Verdict::Blocked => format!(
                "<error message=\"blocked: {}\"/>",
                escape(row.unscored_because.as_deref().unwrap_or_default())
            ),
            verdict => format!("<system-out>{verdict}: {}</system-out>", escape(&row.figures())),
        };
        format!(
            "    <testcase classname=\"{name}\" name=\"{}, {}\">{outcome}</testcase>\n",
            escape(&row.skill),
            escape(&row.arms())
        )
    };
    let [failures, errors] = [Verdict::Worse, Verdict::Blocked]
        .map(|verdict| rows.iter().filter(|row| row.verdict == verdict).count());
    let cases: String = rows.iter().map(case).collect();
    format!(
        "  <testsuite name=\"{name}\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\">\n{cases}  </testsuite>\n",
        rows.len()
    )
}

impl Report {
    pub fn junit(&self) -> Result<String, Error> {
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\">\n",
            escape(&self.run_id)
        );
        xml += &rows_suite("skills", &self.skills);
        xml += &rows_suite("triggering", &self.triggering);
        for agent in &self.agents {
            let (name, tests) =
                (escape(&agent.label()), agent.passed + agent.failed + agent.errors);
            xml += &format!(
                "  <testsuite name=\"{name}\" tests=\"{tests}\" failures=\"{}\" errors=\"{}\">\n",
                agent.failed, agent.errors
            );
            for (task, _, trial) in self.trials.iter().filter(|(_, own, _)| own.name == agent.agent)
            {
                let seconds = trial.run.as_ref().map_or(0.0, |run| run.seconds);
                xml += &format!(
                    "    <testcase classname=\"{name}\" name=\"{} #{}\" time=\"{seconds}\"",
                    escape(task),
                    trial.repetition
                );
                if trial.status == Status::Passed {
                    xml += "/>\n";
                    continue;
                }
                let details = AttemptResult::open(&trial.root)?.into_iter().flat_map(|result| {
                    result
                        .reason
                        .into_iter()
                        .chain(result.checks.into_iter().filter_map(|check| check.output))
                });
                let (details, message) =
                    (escape(&details.collect::<Vec<_>>().join("\n")), escape(&trial.reason));
                let tag = if trial.status == Status::Error { "error" } else { "failure" };
                xml += &format!(
                    ">\n      <{tag} message=\"{message}\">{details}</{tag}>\n    </testcase>\n"
                );
            }
            xml += "  </testsuite>\n";
        }
        if !self.skipped.is_empty() {
            let count = self.skipped.len();
            xml += &format!(
                "  <testsuite name=\"cases that could not run\" tests=\"{count}\" failures=\"0\" errors=\"{count}\">\n"
            );
            for case in &self.skipped {
                let [suite, name, message] =
                    [&*case.suite, case.case.as_deref().unwrap_or("all"), &case.message]
                        .map(escape);
                xml += &format!(
                    "    <testcase classname=\"{suite}\" name=\"{name}\">\n      <error message=\"{message}\"/>\n    </testcase>\n"
                );
            }
            xml += "  </testsuite>\n";
        }
        Ok(xml + "</testsuites>\n")
    }
}
