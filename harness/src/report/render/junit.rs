//! A suite for each agent and a case for each trial, for a CI system's test view.

use super::legible;
use crate::attempt::{AttemptResult, Status};
use crate::report::Report;
use crate::run::RunError;

fn escape(text: &str) -> String {
    quick_xml::escape::escape(legible(text)).into_owned()
}

impl Report {
    /// JUnit XML.
    pub fn junit(&self) -> Result<String, RunError> {
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\">\n",
            escape(&self.run_id)
        );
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
