//! The judge, which decides assertions in prose.

mod blind;
mod budget;
mod prompt;
mod question;
mod reply;
mod verdicts;

use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Cause, SecretVariables};
use testbay_runs::result::{Answered, JudgeEntry, Votes};
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{JudgeApi, JudgeSettings, Reach, Start};

use super::GradeContext;
use crate::agent::{OwnFiles, ReadAccess, command_text};
use crate::ask::{AskContext, Medium, Model, Request, RetryPolicy};
use crate::attempt::AttemptError;
use crate::environment::SandboxContext;
use crate::models::Caller;
use verdicts::Verdicts;

pub(super) use question::Question;
pub(super) use verdicts::Decision;
pub(crate) use verdicts::VERDICTS;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_MAX_EVIDENCE: u32 = 200_000;

pub(crate) struct Judge {
    pub settings: JudgeSettings,
    pub entry: JudgeEntry,
    model: Model,
    /// `None` if it may read the whole project.
    inputs: Option<Checksum>,
    /// Whether it is asked even about what it has decided before.
    pub asks_again: bool,
}

impl Judge {
    /// Fails if the judge could not be asked, such as for want of a key.
    pub fn new(
        project: &Project,
        settings: JudgeSettings,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Self, Error> {
        let program = &settings.program;
        let model = Model::new(project, program, "judge", retry_policy, sandbox)?;
        let (backend, fingerprint) = (&model.backend, settings.fingerprint());
        let access = ReadAccess::new(project, &program.all_read(), "judge", &sandbox.host)?;
        let files = OwnFiles::new(&access, &command_text(program), &Monitor::default())?;
        let inputs = files.outside_project(&access).map(|outside| {
            let own_files = (files.checksums(), outside, backend.file_checksums());
            let variables = sandbox.host.settings_named(&program.env);
            Checksum::of_settings(&(
                env!("CARGO_PKG_VERSION"),
                &fingerprint,
                own_files,
                backend.inputs(&sandbox.host),
                variables,
            ))
        });
        let name = match &program.start {
            Start::Preset { preset, .. } => preset.name(),
            Start::Api(JudgeApi::OpenAi) => "openai",
            Start::Api(JudgeApi::Anthropic) => "anthropic",
            _ => "command",
        };
        let entry = JudgeEntry {
            name: name.to_owned(),
            model: program.model.clone(),
            checksum: match backend.file_checksums() {
                [] => Checksum::of_settings(&fingerprint),
                files => Checksum::of_settings(&(&fingerprint, files)),
            },
            program: Some(Checksum::of_settings(&(command_text(program), files.checksums()))),
        };
        Ok(Self { settings, entry, model, inputs, asks_again: false })
    }

    /// Covers all of it that could change a verdict, if that can be known.
    pub fn inputs(&self) -> Option<Checksum> {
        self.inputs
    }

    pub fn secrets(&self) -> &SecretVariables {
        self.model.backend.secrets()
    }

    pub fn network(&self) -> Option<&Reach> {
        self.model.backend.network()
    }

    pub(super) fn max_evidence(&self) -> usize {
        self.settings.max_evidence.unwrap_or(DEFAULT_MAX_EVIDENCE) as usize
    }

    /// One decision for each assertion. The judge is asked only about those that it has not decided on this evidence.
    pub(super) fn decide(
        &self,
        mut question: Question,
        default_votes: u32,
        check_index: usize,
        context: GradeContext<'_>,
    ) -> Result<Vec<Decision>, AttemptError> {
        let mut run = context.judge_run.borrow_mut();
        run.evidence_cut.extend(question.evidence_cut.iter().cloned());
        let earlier = run.judge.replace(self.entry.clone());
        if self.asks_again || earlier.is_some_and(|earlier| !earlier.is_like(&self.entry)) {
            run.answered = Answered::default();
        }
        drop(run);
        let votes = self.settings.votes.unwrap_or(default_votes);
        let Some(inputs) = self.inputs else {
            return self.ask(&question, votes, check_index, context);
        };
        let evidence = question.evidence_checksum(context.monitor)?;
        let key =
            |assertion: &String| Checksum::of_settings(&(inputs, votes, evidence, assertion)).hex();
        let keys: Vec<String> = question.assertions.iter().map(key).collect();
        let mut verdicts = Verdicts::read(context.folders)?;
        question.assertions.retain(|assertion| {
            self.asks_again || !verdicts.decisions.contains_key(&key(assertion))
        });
        if !question.assertions.is_empty() {
            let decisions = self.ask(&question, votes, check_index, context)?;
            verdicts.decisions.extend(question.assertions.iter().map(key).zip(decisions));
            verdicts.write(context.folders)?;
        }
        Ok(keys.iter().map(|key| verdicts.decisions[key].clone()).collect())
    }

    /// The question and every answer go in `logs/judge-<n>.log`.
    fn ask(
        &self,
        question: &Question,
        votes: u32,
        check_index: usize,
        context: GradeContext<'_>,
    ) -> Result<Vec<Decision>, AttemptError> {
        let mut log = context.recorder.log(&format!("judge-{}.log", check_index + 1))?;
        log.add(format!("{:#}\n", serde_json::json!(question)).as_bytes());
        let GradeContext { task, folders, environment, judge_run: spent, monitor, .. } = context;
        let asking =
            AskContext { caller: Caller::Judge, task, folders, environment, spent, monitor };
        let medium = self.model.backend.medium();
        let request = &Request {
            text: prompt::render(question, medium),
            images: question.images().collect(),
            files_dir: &question.files_dir,
            timeout: self.settings.timeout.unwrap_or(DEFAULT_TIMEOUT),
        };
        let vote = |_| {
            let parse = |text: &str| reply::parse(text, question, medium == Medium::Json);
            self.model
                .ask(request, parse, &mut log, asking)?
                .map_err(|cause| AttemptError::fault(Cause::Judge, format!("the judge {cause}")))
        };
        let ballots: Result<Vec<_>, _> = (0..votes).map(vote).collect();
        log.finish()?;
        let ballots = ballots?;
        let decision = |index: usize| {
            let verdicts = || ballots.iter().map(move |ballot| &ballot[index]);
            let passed = verdicts().filter(|verdict| verdict.passed).count() as u32;
            let votes = Votes { passed, failed: ballots.len() as u32 - passed };
            let majority =
                verdicts().find(|verdict| verdict.passed == (votes.passed > votes.failed));
            Decision {
                votes,
                evidence: context.recorder.redact(majority.map_or("", |verdict| &verdict.evidence)),
            }
        };
        Ok((0..question.assertions.len()).map(decision).collect())
    }
}
