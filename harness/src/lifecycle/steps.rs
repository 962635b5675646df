//! The steps of one attempt, in the order of "One attempt" in docs/running.md. Step 1, preparing the
//! workspace, comes before the attempt can be opened: see `Runner::prepare`.

use super::{AttemptSpec, Purpose, Runner};
use crate::agent::AgentContext;
use crate::attempt::{AgentRun, AttemptError, AttemptFolders, AttemptResult, PROMPT, Recorder};
use crate::environment::{Environment, SandboxCommand, WorkspaceState};
use crate::grade::{self, Collected, Evidence, GradeContext, Grades, SuspectedTaskFault};
use crate::workspace::Prepared;

/// A prepared attempt that this thread has locked. Only the lifecycle sees all of it: each step is
/// given the parts that it needs.
pub(crate) struct OpenAttempt<'a> {
    pub(super) runner: &'a Runner<'a>,
    pub(super) spec: AttemptSpec<'a>,
    pub(super) prepared: &'a Prepared,
    pub(super) folders: &'a AttemptFolders<'a>,
    pub(super) recorder: &'a Recorder<'a>,
    pub(super) environment: &'a Environment<'a>,
}

/// What an attempt came to. It is not saved yet.
pub(crate) struct Outcome {
    pub result: AttemptResult,
    pub suspected_fault: Option<SuspectedTaskFault>,
}

/// Whether step 2 has been done. It writes the prompt last.
pub(crate) fn is_set_up(prepared: &Prepared) -> bool {
    prepared.attempt_root.join(PROMPT).exists()
}

impl OpenAttempt<'_> {
    /// Takes the attempt to a result. A step that fails for this attempt alone gives an `error` result.
    ///
    /// `agent_run` is what an earlier result says the agent did, when an attempt is graded again.
    pub fn complete(&self, mut agent_run: Option<AgentRun>) -> Result<Outcome, AttemptError> {
        let grades = self.steps(&mut agent_run);
        let suspected_fault =
            grades.as_ref().ok().and_then(|grades| grades.suspected_fault.clone());
        Ok(Outcome { result: self.to_result(grades, agent_run)?, suspected_fault })
    }

    fn steps(&self, agent_run: &mut Option<AgentRun>) -> Result<Grades, AttemptError> {
        self.runner.require_needs_met(self.spec)?;
        self.set_up()?;
        if self.spec.purpose != Purpose::Manual {
            self.run_agent(agent_run.insert(AgentRun::default()))?;
        }
        self.grade()
    }

    /// Step 2: the task's repository and `setup`, then the agent's skills and the prompt.
    pub fn set_up(&self) -> Result<(), AttemptError> {
        let state = match self.spec.purpose {
            Purpose::Manual if is_set_up(self.prepared) => return Ok(()),
            Purpose::Manual => WorkspaceState::MaybeEdited,
            Purpose::Trial | Purpose::Control => WorkspaceState::Fresh,
        };
        self.recorder.phase("setup", || {
            self.environment.set_up(state)?;
            self.spec.agent.install(self.agent_context())
        })
    }

    /// Step 3: the agent works in its sandbox.
    fn run_agent(&self, agent_run: &mut AgentRun) -> Result<(), AttemptError> {
        self.recorder.phase("agent", || self.spec.agent.run(self.agent_context(), agent_run))
    }

    /// The sandbox of step 3, for `exec` to run another command in.
    pub fn agent_command(&self) -> Result<SandboxCommand<'_>, AttemptError> {
        self.spec.agent.command(self.agent_context())
    }

    /// Steps 4 and 5: save the patch, and run the checks.
    fn grade(&self) -> Result<Grades, AttemptError> {
        let Self { runner, spec, folders, recorder, environment, .. } = *self;
        let (task, monitor) = (spec.task, &runner.monitor);
        recorder.phase("grade", || {
            let evidence =
                match Evidence::collect(task, folders, spec.agent.skill_paths(), monitor)? {
                    Collected::Evidence(evidence) => evidence,
                    Collected::TooLarge(limit) => {
                        let rejection = Some(format!("the workspace holds more than {limit}"));
                        return Ok(Grades { rejection, ..Grades::default() });
                    }
                };
            evidence.save_patch(recorder.secrets(), monitor)?;
            let context = GradeContext { task, folders, environment, recorder, monitor };
            let grades = grade::grade(&evidence, context)?;
            if grades.suspected_fault.is_some() {
                runner.require_task_not_broken(spec)?;
            }
            Ok(grades)
        })
    }

    fn agent_context(&self) -> AgentContext<'_> {
        let Self { runner, spec, prepared, folders, recorder, environment } = *self;
        let (task, monitor) = (spec.task, &runner.monitor);
        AgentContext { task, prepared, folders, environment, recorder, monitor }
    }
}
