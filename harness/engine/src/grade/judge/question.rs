//! What the judge is asked about one attempt.

use std::path::Path;

use testbay_base::text::Decoded;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Event, MockCall, MockVerdict};
use testbay_runs::transcript::{self, Entry, Transcript};
use testbay_tasks::model::{Focus, JudgeCheck, Reach};
use testbay_tasks::workspace::ResolvedTask;

use super::blind::Blinder;
use super::budget::cut;
use super::files::Files;
use super::record::Item;
use crate::attempt::AttemptError;
use crate::grade::graders::CheckContext;
use crate::grade::{Evidence, GradeContext};

const UNMATCHED: &str = "[The test supplies no answer to this call, so the agent got an error. The real program may have had one.]";

pub(in crate::grade) struct Question<'a> {
    pub(super) prompt: String,
    /// What the agent started with, the same in every arm.
    pub(super) supplied: String,
    pub(super) follow_ups: Vec<String>,
    pub(super) expected_output: Option<String>,
    pub(super) assertions: Vec<String>,
    /// The conversation in order, and then the files.
    pub(super) items: Vec<Item>,
    pub(super) files: Files<'a>,
    pub(super) evidence: &'a Evidence<'a>,
    /// What the judge cannot be shown.
    pub(super) evidence_cut: Vec<String>,
    /// Whether any text is among that. Something forbidden could be in it, so nothing can pass.
    pub(super) lacks_text: bool,
}

impl<'a> Question<'a> {
    /// The inner error is why the check fails without asking, which is that its file is missing.
    pub fn new(
        CheckContext { check, evidence, attempt: context, .. }: CheckContext<'a>,
        judged: &JudgeCheck,
        max_bytes: usize,
    ) -> Result<Result<Self, String>, AttemptError> {
        let GradeContext { task, monitor, .. } = context;
        let transcript = evidence.transcript()?;
        let blinder =
            Blinder::new(evidence.skills, check.needs_skills, &judged.assertions, context);
        let mut question = Self {
            prompt: Decoded::new(task.prompt(monitor)?.unwrap_or_default()).text.into_owned(),
            supplied: supplied(task, context)?,
            follow_ups: transcript.follow_ups().cloned().collect(),
            expected_output: task.config.expected_output.clone(),
            assertions: judged.assertions.clone(),
            items: Vec::new(),
            files: Files::new(context)?,
            evidence,
            evidence_cut: Vec::new(),
            lacks_text: false,
        };
        let focus = judged.focus.as_ref();
        if matches!(focus, None | Some(Focus::Trace)) {
            question.add_conversation(transcript, &blinder);
        }
        if matches!(focus, None | Some(Focus::Answer | Focus::Trace)) {
            question.items.push(Item::FinalReply { text: blinder.text(&transcript.answer) });
        }
        if question.items.iter_mut().any(|item| transcript::is_cut(item.body())) {
            question.lack_text("a reply or an output that was too long to keep");
        }
        match focus {
            None => {
                let inputs = transcript.tool_calls().map(|call| call.input.to_string());
                let mentions = Vec::from_iter(inputs.chain([question.prompt.clone()]));
                question.files.add_all(evidence, &judged.assertions, &mentions, &blinder)?;
            }
            Some(Focus::File(path)) => {
                if !question.files.add(evidence, Path::new(path.as_str()), &blinder)? {
                    return Ok(Err(format!("found no file `{path}`")));
                }
            }
            Some(Focus::CreatedFiles) => {
                question.items.extend(evidence.tree.created().map(|path| Item::File {
                    path: path.display().to_string(),
                    note: Some("created".to_owned()),
                    content: String::new(),
                }))
            }
            Some(Focus::MockCalls) => {
                question.items.extend(transcript.mock_calls().map(|call| mock_call(call, &blinder)))
            }
            Some(Focus::Answer | Focus::Trace) => {}
        }
        question.items.append(&mut question.files.items);
        question.evidence_cut.append(&mut question.files.unread);
        if question.files.is_past_limit {
            question.lack_text("the files past 64 MiB");
        }
        if let Some(mut baseline) = judged.baseline.clone() {
            if cut(&mut baseline, max_bytes / 2) {
                question.evidence_cut.push("the baseline".to_owned());
            }
            question.expected_output =
                Some(format!("The transcript of a baseline run:\n{baseline}"));
            for assertion in &mut question.assertions {
                assertion.insert_str(
                    0,
                    "The agent meets this at least as well as the baseline run does: ",
                );
            }
        }
        Ok(Ok(question))
    }

    fn add_conversation(&mut self, transcript: &Transcript, blinder: &Blinder<'_>) {
        let note = |text: &str| Item::Note { text: text.to_owned() };
        self.items.extend(transcript.before_answer().filter_map(|entry| match entry {
            Entry::User(text) => Some(Item::User { text: text.clone() }),
            Entry::Agent(text) => Some(Item::Agent { text: blinder.text(text) }),
            Entry::Call(call) => blinder.call(call),
            Entry::Other(Event::SubAgent { state, description, .. }) => {
                blinder.sub_agent(state, description)
            }
            Entry::Other(Event::MockCall(call)) => Some(mock_call(call, blinder)),
            Entry::Other(Event::HiddenCalls) => {
                Some(note("A sub-agent worked here. Its tool calls are not shown."))
            }
            Entry::Other(Event::LimitReached { limit, .. }) => {
                Some(note(&format!("The agent {}.", limit.describe())))
            }
            Entry::Other(_) => None,
        }));
        if self.evidence.agent_run.is_none_or(|run| run.tool_calls.is_none()) {
            self.items
                .push(note("This agent does not report its tool calls, so they are not shown."));
        }
        let refused = transcript.refused_hosts();
        if !refused.is_empty() {
            self.items.push(note(&format!(
                "The agent's sandbox refused its connections to {}.",
                refused.join(", ")
            )));
        }
        if transcript.has_hidden_calls() {
            self.evidence_cut.push("a sub-agent's calls".to_owned());
        }
        if transcript.has_cut_mock_call() {
            self.lack_text("a stand-in's input past 1 MiB");
        }
        if transcript.has_skipped_line() {
            self.lack_text("an event of more than 8 MiB");
        }
        if transcript.is_truncated {
            self.lack_text("the events past 16 MiB");
        }
    }

    pub(super) fn lack_text(&mut self, what: &str) {
        self.evidence_cut.push(what.to_owned());
        self.lacks_text = true;
    }

    /// Covers all that the judge is shown, except for the assertions.
    pub(super) fn evidence_checksum(&self) -> Checksum {
        Checksum::of_settings(&(
            &self.prompt,
            &self.expected_output,
            &self.supplied,
            &self.items,
            &self.files.checksums,
        ))
    }
}

fn mock_call(call: &MockCall, blinder: &Blinder<'_>) -> Item {
    let input = blinder.text(&call.input.to_string());
    let output = match call.verdict {
        MockVerdict::Unmatched => UNMATCHED.to_owned(),
        _ => blinder.text(&call.output),
    };
    Item::MockCall {
        name: call.tool.clone(),
        input: input.parse().unwrap_or(input.into()),
        output,
        is_error: call.verdict != MockVerdict::Ok,
    }
}

fn supplied(task: &ResolvedTask, context: GradeContext<'_>) -> Result<String, AttemptError> {
    const MOST_NAMED: usize = 30;
    let (config, tree) = (&task.config, task.workspace().tree());
    let named = Vec::from_iter(tree.iter().take(MOST_NAMED).map(|(path, _)| path)).join(", ");
    let mut parts = vec![match tree.len() {
        0 if !task.has_set_up() => "An empty folder".to_owned(),
        0..=MOST_NAMED => format!("A folder with these files: {named}"),
        count => format!("A folder with {count} files, among them {named}"),
    }];
    parts.push(match &config.setup {
        Some(setup) => format!(
            "This set-up had run there, and what it left in /tmp was gone: {:.1000}",
            setup.command
        ),
        None if config.git => "It is a git repository of one commit".to_owned(),
        None => "It is no git repository".to_owned(),
    });
    parts.push(if task.network == Reach::None {
        "The task grants no network".to_owned()
    } else {
        format!("Network: {}", task.network)
    });
    let programs = config.commands.iter().map(|mock| mock.program.clone());
    let servers =
        task.mocks(context.monitor)?.servers.keys().map(|name| format!("the MCP server {name}"));
    let stand_ins = Vec::from_iter(std::collections::BTreeSet::from_iter(programs.chain(servers)));
    if !stand_ins.is_empty() {
        parts.push(format!("These work, and need no network or login: {}", stand_ins.join(", ")));
    }
    parts.push(
        if config.has_later_turns() { "The user replies" } else { "Nobody replies to the agent" }
            .to_owned(),
    );
    Ok(parts.join(". ") + ".")
}
