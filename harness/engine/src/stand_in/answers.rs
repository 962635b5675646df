//! Answering one call of a stand-in, and logging it.

use serde_json::{Value, json};
use testbay_runs::journal::{Event, MockCall, MockVerdict};
use testbay_tasks::mocks::Responder;

use super::StandIns;
use super::install::{Installed, USER_SERVER};
use super::played::Part;
use crate::attempt::AttemptError;

pub(super) enum Call {
    Program { name: String, arguments: String, stdin: Option<String> },
    Tool { server: String, name: String, input: Value },
}

#[derive(Clone, Default)]
pub(super) struct Answer {
    pub stdout: String,
    pub stderr: String,
    pub exit_code: u8,
    pub verdict: MockVerdict,
}

impl Answer {
    pub fn new(text: String, verdict: MockVerdict) -> Self {
        match verdict {
            MockVerdict::Ok => Self { stdout: text, ..Self::default() },
            _ => Self { stderr: text, exit_code: 1, verdict, ..Self::default() },
        }
    }

    pub fn failure(text: String) -> Self {
        Self::new(text, MockVerdict::ToolError)
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

impl StandIns<'_> {
    pub(super) fn answer(
        &self,
        call: &Call,
        installed: &Installed,
    ) -> Result<Answer, AttemptError> {
        let (tool, input, answer) = match call {
            _ if self.is_over() => return Ok(Answer::failure(String::new())),
            Call::Tool { server, input, .. }
                if server == USER_SERVER && self.scene.task.config.user.is_some() =>
            {
                return Ok(Answer::new(self.answer_questions(input)?.to_string(), MockVerdict::Ok));
            }
            Call::Program { name, arguments, stdin } => {
                let mut input = json!({ "args": arguments });
                if let Some(text) = stdin {
                    input["stdin"] = json!(text);
                }
                let answer = self.as_program(name, arguments, &input)?;
                (name.clone(), input, answer)
            }
            Call::Tool { server, name, input } => {
                let folder = installed.mock_folders.get(server).map_or("", String::as_str);
                let answer = self.as_tool(folder, name, input)?;
                (format!("mcp__{server}__{name}"), input.clone(), answer)
            }
        };
        let mut state = self.state.borrow_mut();
        state.counts.total += 1;
        state.counts.unmatched += u64::from(answer.verdict == MockVerdict::Unmatched);
        state.aborted = (answer.verdict == MockVerdict::Abort)
            .then(|| format!("{tool:.200}: {:.300}", answer.text().trim()));
        self.scene.recorder.event(&Event::MockCall(MockCall {
            tool,
            input,
            output: answer.text(),
            verdict: answer.verdict,
        }))?;
        Ok(answer)
    }

    /// Entries that match the same call answer in turn, and the last goes on answering.
    fn as_program(
        &self,
        name: &str,
        arguments: &str,
        input: &Value,
    ) -> Result<Answer, AttemptError> {
        let commands = &self.scene.task.config.commands;
        let matching: Vec<usize> =
            (0..commands.len()).filter(|index| commands[*index].matches(name, arguments)).collect();
        let Some(last) = matching.last() else {
            return Ok(Answer::new(
                format!("{name}: unknown command or option: {arguments:.200}\n"),
                MockVerdict::Unmatched,
            ));
        };
        let turn = *self
            .state
            .borrow_mut()
            .turns
            .entry(matching.clone())
            .and_modify(|turn| *turn += 1)
            .or_default();
        let mock = commands[*matching.get(turn).unwrap_or(last)].clone();
        let Some(instructions) = &mock.simulate else {
            let verdict =
                if mock.exit_code == 0 { MockVerdict::Ok } else { MockVerdict::ToolError };
            return Ok(Answer {
                stdout: mock.stdout,
                stderr: mock.stderr,
                exit_code: mock.exit_code,
                verdict,
            });
        };
        let part = Part {
            kind: "command-line program",
            owner: name,
            tool: "run",
            instructions,
            abort_when: None,
        };
        let answer = self.play(&part, input)?;
        Ok(Answer::new(format!("{}\n", answer.text()), answer.verdict))
    }

    fn as_tool(&self, server: &str, name: &str, input: &Value) -> Result<Answer, AttemptError> {
        let mocks = self.scene.task.mocks(self.scene.monitor)?;
        let Some(tool) = mocks.servers.get(server).and_then(|tools| tools.get(name)) else {
            return Ok(Answer::new(format!("Unknown tool: {name:.200}"), MockVerdict::Unmatched));
        };
        if let Some(violation) = tool.violation(input) {
            return Ok(Answer::new(violation, MockVerdict::Abort));
        }
        Ok(match (mocks.fill(server, tool, input), &tool.responder) {
            (Err(text), _) | (Ok(text), Responder::Fixed { is_error: true }) => {
                Answer::failure(text)
            }
            (Ok(text), Responder::Fixed { is_error: false }) => Answer::new(text, MockVerdict::Ok),
            (Ok(text), Responder::Model { abort_when }) => {
                let (instructions, abort_when) = (text.as_str(), abort_when.as_deref());
                let part = Part {
                    kind: "MCP server",
                    owner: server,
                    tool: name,
                    instructions,
                    abort_when,
                };
                self.play(&part, input)?
            }
        })
    }
}
