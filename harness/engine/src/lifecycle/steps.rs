//! The steps of one attempt, in the order of "One attempt" in docs/running.md. Step 1, preparing the
//! workspace, comes before the attempt can be opened: see `Runner::prepare`.

use std::cell::RefCell;
use std::sync::Arc;

use testbay_runs::journal::Cause;
use testbay_runs::result::{AgentRun, AttemptResult, JudgeRun, PROMPT, Work};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::{Identity, Prepared};

use super::{AttemptSpec, Control, EarlierWork, Purpose, Runner};
use crate::agent::AgentContext;
use crate::attempt::{AttemptError, AttemptFolders, Checkpoint, Recorder, SetUpRecord};
use crate::environment::{Environment, SandboxCommand, WorkspaceState};
use crate::grade::{self, Evidence, FinalTree, GradeContext, Grades, Scope, SuspectedTaskFault};
use crate::models::Meter;
use crate::stand_in::StandIns;

/// A prepared attempt that this thread has locked. Only the lifecycle sees all of it: each step is
/// given the parts that it needs.
pub(crate) struct OpenAttempt<'a> {
    pub(super) runner: &'a Runner<'a>,
    pub(super) spec: AttemptSpec<'a>,
    /// The agent's skills and the task's.
    pub(super) skills: &'a SkillSet,
    pub(super) prepared: &'a Prepared,
    pub(super) folders: &'a AttemptFolders<'a>,
    pub(super) recorder: &'a Recorder<'a>,
    pub(super) environment: &'a Environment<'a>,
    pub(super) stand_ins: &'a StandIns<'a>,
    /// Counts the agent's calls.
    pub(super) meter: &'a Arc<Meter>,
    /// Whether a secret in its files could not be put back, as its variable is not set now.
    pub has_masks: bool,
}

/// What an attempt came to. It is not saved yet.
pub(crate) struct Outcome {
    pub result: AttemptResult,
    pub suspected_fault: Option<SuspectedTaskFault>,
}

/// What the agent and the judge have done so far. It is reported even if a later step fails.
#[derive(Default)]
pub(super) struct Spending {
    pub agent_run: Option<AgentRun>,
    pub judge_run: RefCell<JudgeRun>,
    /// What the agent's sandbox did not enforce, if the agent ran earlier.
    pub earlier_gaps: Vec<String>,
    pub work: Option<Work>,
    pub reused_from: Option<Identity>,
}

impl Spending {
    fn of_result(result: AttemptResult) -> Self {
        let judge_run = JudgeRun {
            evidence_cut: Vec::new(),
            quota: None,
            refused: false,
            ..result.judge_run.unwrap_or_default()
        };
        Self {
            agent_run: result.agent_run,
            judge_run: judge_run.into(),
            earlier_gaps: result.sandbox.gaps,
            work: result.work,
            reused_from: result.reused_from,
        }
    }

    fn of_checkpoint(Checkpoint { agent_run, gaps, work, reused_from, .. }: Checkpoint) -> Self {
        Self {
            agent_run: Some(agent_run),
            earlier_gaps: gaps,
            work,
            reused_from,
            ..Self::default()
        }
    }
}

/// Whether step 2 has been done. It writes the prompt last.
pub(crate) fn is_set_up(prepared: &Prepared) -> bool {
    prepared.attempt_root.join(PROMPT).exists()
}

impl OpenAttempt<'_> {
    /// Takes the attempt to a result. A step that fails for this attempt alone gives an `error` result.
    ///
    /// `earlier` is its result so far, when an attempt is graded again.
    pub fn complete(&self, earlier: Option<AttemptResult>) -> Result<Outcome, AttemptError> {
        let mut spending = match (earlier, self.spec.earlier_work) {
            (Some(result), _) => Spending::of_result(result),
            (None, Some(EarlierWork { result, keeps_verdicts, .. })) => {
                Spending::of_result(AttemptResult {
                    reused_from: result.reused_from.clone().or(Some(result.identity.clone())),
                    judge_run: result.judge_run.clone().filter(|_| *keeps_verdicts),
                    ..result.clone()
                })
            }
            (None, None) => Checkpoint::read(self.folders.root.path())?
                .map(Spending::of_checkpoint)
                .unwrap_or_default(),
        };
        let grades = self.steps(&mut spending);
        self.environment.stop_servers();
        let suspected_fault =
            grades.as_ref().ok().and_then(|grades| grades.suspected_fault.clone());
        Ok(Outcome { result: self.to_result(grades, spending)?, suspected_fault })
    }

    fn steps(&self, spending: &mut Spending) -> Result<Grades, AttemptError> {
        let root = self.environment.chosen_root;
        root.require_available()?;
        if !self.prepared.needs_met {
            self.runner.require_needs_met(self.spec, &root.needs(self.spec.task))?;
        }
        self.set_up()?;
        if self.spec.purpose == Purpose::Manual {
            self.require_no_lost_servers()?;
        } else if let Some(earlier) = self.spec.earlier_work {
            self.restore(earlier)?;
        } else {
            self.run_agent(spending)?;
        }
        self.grade(spending)
    }

    /// Step 2: the task's repository and `setup`, then the agent's skills and the prompt.
    pub fn set_up(&self) -> Result<(), AttemptError> {
        let state = match self.spec.purpose {
            Purpose::Manual if is_set_up(self.prepared) => {
                let record = SetUpRecord::read(self.folders.root)?;
                return record.snapshot.map_or(Ok(()), |name| self.reopen_snapshot(&name));
            }
            Purpose::Manual => WorkspaceState::MaybeEdited,
            Purpose::Trial | Purpose::Control(_) => WorkspaceState::Fresh,
        };
        self.recorder.phase("setup", || {
            self.set_task_up(state)?;
            self.spec.agent.install(self.agent_context())
        })
    }

    fn set_task_up(&self, state: WorkspaceState) -> Result<(), AttemptError> {
        let (task, root) = (self.spec.task, self.environment.chosen_root);
        root.require_available()?;
        let mut record = SetUpRecord::default();
        // A trial whose set-up failed has an empty workspace, which nobody edited.
        let is_empty = || {
            Ok::<_, AttemptError>(
                task.has_snapshot() && self.folders.workspace()?.entries()?.is_empty(),
            )
        };
        let is_edited = self.environment.is_edited(state)? && !is_empty()?;
        // A snapshot may hold absolute paths, so only an attempt with neutral paths can start from it.
        if task.has_snapshot() && self.prepared.neutral_paths && !is_edited {
            record.snapshot = self.start_from_snapshot()?;
        } else {
            self.environment.set_up(is_edited)?;
        }
        (record.image, record.fallback) =
            (root.image().map(|image| image.id), root.fallback_reason().map(str::to_owned));
        if record.snapshot.is_some() || task.config.has_image() {
            record.write(self.folders)?;
        }
        Ok(())
    }

    /// Step 3: the agent works in its sandbox.
    fn run_agent(&self, spending: &mut Spending) -> Result<(), AttemptError> {
        let agent_run = spending.agent_run.insert(AgentRun::default());
        let (result, has_servers) = self.environment.agents_turn(|| {
            self.recorder.phase("agent", || self.spec.agent.run(self.agent_context(), agent_run))
        });
        if has_servers {
            let mut record = SetUpRecord::read(self.folders.root)?;
            record.had_servers = true;
            record.write(self.folders)?;
        }
        result?;
        let finished_at = format!("{:.0}", jiff::Timestamp::now());
        spending.work = self.spec.work_inputs.map(|inputs| Work { inputs, finished_at });
        // Servers do not outlast this process, and scripted work costs nothing to do again.
        if has_servers || self.spec.agent.is_scripted() {
            return Ok(());
        }
        self.spec.agent.require_unchanged(&self.runner.monitor)?;
        self.save_checkpoint(spending)
    }

    fn save_checkpoint(&self, spending: &Spending) -> Result<(), AttemptError> {
        let gaps = [self.environment.sandbox_used().gaps, spending.earlier_gaps.clone()].concat();
        let agent_run = spending.agent_run.clone().unwrap_or_default();
        let checkpoint =
            Checkpoint::new(agent_run, gaps, spending.work.clone(), spending.reused_from.clone());
        Ok(checkpoint.write(self.folders)?)
    }

    /// Keeps a resumed run from grading this work, which turned out not to be what the run asked for.
    pub fn discard_checkpoint(&self) -> Result<(), AttemptError> {
        Ok(Checkpoint::remove(self.folders)?)
    }

    fn require_no_lost_servers(&self) -> Result<(), AttemptError> {
        if SetUpRecord::read(self.folders.root)?.had_servers {
            let message = "the attempt was graded while its agent's servers ran, and those are gone; run it again";
            return Err(AttemptError::fault(Cause::Unsupported, message));
        }
        Ok(())
    }

    /// The sandbox of step 3, for `exec` to run another command in.
    pub fn agent_command(&self) -> Result<SandboxCommand<'_>, AttemptError> {
        self.spec.agent.command(self.agent_context())
    }

    /// Steps 4 and 5: save the patch, and run the checks.
    fn grade(&self, spending: &Spending) -> Result<Grades, AttemptError> {
        let Self { runner, spec, skills, folders, recorder, .. } = *self;
        let (task, monitor) = (spec.task, &runner.monitor);
        recorder.phase("grade", || {
            let rejected = |reason| Ok(Grades { rejection: Some(reason), ..Grades::default() });
            let agent_run = spending.agent_run.as_ref();
            let skill_paths = spec.agent.skill_paths(skills, task);
            let tree = match FinalTree::read(task, folders, skill_paths, monitor)? {
                Ok(tree) => tree,
                Err(limit) => return rejected(format!("the workspace holds more than {limit}")),
            };
            let evidence = Evidence::new(tree, task, folders, agent_run, skills, monitor)?;
            evidence.save_patch(recorder.secrets(), monitor)?;
            if let Some(earlier) = spec.earlier_work {
                earlier.require_same_patch(folders.root)?;
                self.save_checkpoint(spending)?;
            }
            if let Some(call) = agent_run.and_then(|run| run.aborted.as_ref()) {
                return rejected(format!("a mock ended the trial, at {call}"));
            }
            let control = |check| runner.control_result(spec, check);
            let context = self.grade_context(&spending.judge_run, &control);
            let grades = grade::grade(&evidence, context)?;
            if grades.suspected_fault.is_some() {
                runner.require_task_not_broken(spec)?;
            }
            Ok(grades)
        })
    }

    pub fn grade_context<'b>(
        &'b self,
        judge_run: &'b RefCell<JudgeRun>,
        control: &'b grade::ControlResult<'b>,
    ) -> GradeContext<'b> {
        let Self { runner, spec, folders, recorder, environment, .. } = *self;
        let scope = match spec.purpose {
            Purpose::Control(Control::Solution) => Scope::Solution,
            _ if spec.agent.arm.is_ablated => Scope::Comparable,
            _ => Scope::All,
        };
        let is_cut_off = spec.agent.network_for(spec.task) == testbay_tasks::model::Reach::None;
        GradeContext {
            task: spec.task,
            folders,
            environment,
            recorder,
            judge: spec.judge,
            judge_run,
            scope,
            is_cut_off,
            control,
            monitor: &runner.monitor,
        }
    }

    fn agent_context(&self) -> AgentContext<'_> {
        let Self { runner, spec, skills, prepared, folders, recorder, environment, meter, .. } =
            *self;
        let (task, monitor) = (spec.task, &runner.monitor);
        AgentContext {
            agent: spec.agent,
            task,
            skills,
            prepared,
            folders,
            environment,
            recorder,
            meter,
            monitor,
            stand_ins: self.stand_ins,
        }
    }
}
