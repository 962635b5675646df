//! What stands in for the world around an agent: programs, MCP servers and its user.
//!
//! In the sandbox each stand-in is a small script that passes its call out through `bridge`. The answers and the log
//! stay outside, where the agent can neither read nor change them.

mod answers;
mod bridge;
mod install;
mod mcp;
mod played;
mod user;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use testbay_base::fs::Context;
use testbay_base::process::{Stopwatch, Streams};
use testbay_base::progress::Monitor;
use testbay_runs::journal::{Cause, MockCall};
use testbay_runs::result::{AgentRun, JudgeRun, MockCalls};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::ResolvedTask;

use crate::ask::{AskContext, Request};
use crate::attempt::{AttemptError, AttemptFolders, Recorder};
use crate::environment::Environment;
use crate::models::Caller;
use bridge::Message;
pub(crate) use install::{McpConfig, QUESTION_TOOL};
pub(crate) use played::{Simulator, Simulators};

/// The attempt that the stand-ins belong to.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub task: &'a ResolvedTask,
    pub skills: &'a SkillSet,
    pub simulators: Option<&'a Simulators>,
    pub folders: &'a AttemptFolders<'a>,
    pub environment: &'a Environment<'a>,
    pub recorder: &'a Recorder<'a>,
    pub monitor: &'a Monitor,
}

pub(crate) struct StandIns<'a> {
    scene: Scene<'a>,
    /// Set up with the agent's first command, and kept for all its turns.
    installed: OnceCell<Option<install::Installed>>,
    state: RefCell<State>,
    /// How long the agent has waited for a model that plays a part.
    waited: Cell<Duration>,
    user_run: RefCell<JudgeRun>,
    tools_run: RefCell<JudgeRun>,
}

enum Role {
    User,
    Tools,
}

#[derive(Default)]
struct State {
    counts: MockCalls,
    /// How often each set of `commands` has answered.
    turns: HashMap<Vec<usize>, usize>,
    /// The calls that a model has answered, by server or program.
    played: HashMap<String, Vec<MockCall>>,
    user_replies: u32,
    /// Each question that the agent asked through its own tool: the transcript's length then, the question and the reply.
    answered_questions: Vec<(usize, String, String)>,
    aborted: Option<String>,
    /// The first error. It is reported once the agent has ended.
    fault: Option<AttemptError>,
}

impl<'a> StandIns<'a> {
    pub fn new(scene: Scene<'a>) -> Self {
        Self {
            scene,
            installed: OnceCell::new(),
            state: RefCell::default(),
            waited: Cell::default(),
            user_run: RefCell::default(),
            tools_run: RefCell::default(),
        }
    }

    pub fn waited(&self) -> Duration {
        self.waited.get()
    }

    fn installed(&self) -> Option<&install::Installed> {
        self.installed.get()?.as_ref()
    }

    fn is_over(&self) -> bool {
        let state = self.state.borrow();
        state.aborted.is_some() || state.fault.is_some()
    }

    /// Calls `run` on another thread, and meanwhile answers calls and passes its output on. `stop` ends the command.
    pub fn serve<T: Send>(
        &self,
        stop: Option<&AtomicBool>,
        streams: Streams<'_>,
        run: impl FnOnce(Streams<'_>) -> T + Send,
    ) -> Result<T, AttemptError> {
        const BACKLOG: usize = 64;
        let Some(installed) = self.installed() else { return Ok(run(streams)) };
        let (sender, messages) = sync_channel(BACKLOG);
        let (running, ended) = tokio::sync::oneshot::channel::<()>();
        let (inherited, stdin, mut sink) = match streams {
            Streams::Inherit { signal } => (Some(signal), None, None),
            Streams::Capture { stdin, sink } => (None, stdin, Some(sink)),
        };
        let listen = installed
            .bridge
            .listener(sender.clone(), ended)
            .context("listen in", installed.bridge.folder.path())?;
        std::thread::scope(|scope| {
            scope.spawn(listen);
            let command = scope.spawn(move || {
                let _running = running;
                let sink = &mut |stream, bytes: &[u8]| {
                    drop(sender.send(Message::Output(stream, bytes.to_vec())))
                };
                run(inherited
                    .map_or(Streams::Capture { stdin, sink }, |signal| Streams::Inherit { signal }))
            });
            for message in messages {
                match message {
                    Message::Output(stream, bytes) => {
                        sink.iter_mut().for_each(|sink| sink(stream, &bytes))
                    }
                    Message::Call(call, reply) => {
                        let answer = self.or_keep_fault(self.answer(&call, installed));
                        if let Some(stop) = stop.filter(|_| self.is_over()) {
                            stop.store(true, Ordering::Relaxed);
                        }
                        let _ = answer.map(|answer| reply.send(answer));
                    }
                }
            }
            Ok(command.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn or_keep_fault<T>(&self, result: Result<T, AttemptError>) -> Option<T> {
        result.map_err(|error| _ = self.state.borrow_mut().fault.get_or_insert(error)).ok()
    }

    /// Asks a model that plays a part. The question and the answer go in `logs/<role>-<n>.log`.
    fn ask<T>(
        &self,
        role: Role,
        simulator: &Simulator,
        text: String,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, AttemptError> {
        let Scene { task, folders, environment, recorder, monitor, .. } = self.scene;
        let (role, spent) = match role {
            Role::User => ("user", &self.user_run),
            Role::Tools => ("tools", &self.tools_run),
        };
        let mut log = recorder.log(&format!("{role}-{}.log", spent.borrow().calls + 1))?;
        let (empty, timeout) = (folders.temp_dir()?, simulator.timeout);
        let text = recorder.redact(&text);
        log.add(text.as_bytes());
        let request =
            Request { text, images: Vec::new(), schema: None, files_dir: empty.path(), timeout };
        let without_reasoning =
            |text: &str| parse(text.rsplit("</think>").next().unwrap_or(text).trim());
        let context =
            AskContext { caller: Caller::Judge, task, folders, environment, spent, monitor };
        let answer = simulator.model.ask(&request, without_reasoning, &mut log, context);
        log.finish()?;
        answer?.map_err(|failure| {
            AttemptError::fault(
                Cause::Simulation,
                format!("the model that plays the {role} {}", failure.message),
            )
        })
    }

    fn while_agent_waits<T>(&self, work: impl FnOnce() -> T) -> T {
        let (stopwatch, result) = (Stopwatch::start(), work());
        self.waited.set(self.waited.get() + stopwatch.elapsed());
        result
    }

    /// Adds the stand-ins' calls and usage to the agent's record, and returns their first error.
    pub fn finish(&self, run: &mut AgentRun) -> Result<(), AttemptError> {
        let mut state = self.state.borrow_mut();
        let used = |run: &RefCell<JudgeRun>| Some(Box::new(run.take())).filter(|run| run.calls > 0);
        (run.simulated_user, run.simulated_tools) = (used(&self.user_run), used(&self.tools_run));
        run.mock_calls = Some(state.counts)
            .filter(|_| self.installed().is_some_and(|installed| installed.has_mocks));
        run.aborted = state.aborted.as_deref().map(|call| self.scene.recorder.redact(call));
        state.fault.take().map_or(Ok(()), Err)
    }
}
