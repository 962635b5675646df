//! The judge, which decides assertions in prose.

mod ballot;
mod blind;
mod budget;
mod files;
mod preference;
mod prompt;
mod question;
mod record;
mod reply;
mod verdicts;

use std::sync::atomic::{AtomicUsize, Ordering};

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Log, SecretVariables};
use testbay_runs::result::{Answered, JudgeEntry, Votes};
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{JudgeApi, JudgeSettings, Start};

use super::GradeContext;
use super::blocked::Lack;
use crate::agent::{OwnFiles, ReadAccess, command_text};
use crate::ask::{AskContext, DEFAULT_TIMEOUT, Failure, Medium, Model, Request, RetryPolicy};
use crate::attempt::AttemptError;
use crate::environment::SandboxContext;
use crate::models::Caller;
use ballot::Voter;
use verdicts::Verdicts;

pub(super) use question::Question;
pub(super) use verdicts::Decision;
pub(crate) use verdicts::VERDICTS;

const DEFAULT_MAX_EVIDENCE: u32 = 200_000;
/// A command has no context window that we know of.
const DEFAULT_MAX_EVIDENCE_OF_COMMAND: u32 = 128 << 20;

pub(crate) struct Judge {
    settings: JudgeSettings,
    pub entry: JudgeEntry,
    model: Model,
    /// The most bytes of evidence in one question.
    evidence_limit: AtomicUsize,
    /// Covers all that could change a verdict. `None` if the judge may read the whole project.
    inputs: Option<Checksum>,
    /// Whether it is asked even about what it has decided before.
    pub asks_again: bool,
}

/// A model, its own files, and a checksum of all that could change its answers, if that can be known. `role` is its
/// table in the manifest. Fails if the model could not be asked here, such as for want of a key.
pub(crate) fn open_model(
    project: &Project,
    settings: &JudgeSettings,
    role: &str,
    retry_policy: RetryPolicy,
    sandbox: &SandboxContext,
) -> Result<(Model, OwnFiles, Option<Checksum>), Error> {
    let program = &settings.program;
    let model = Model::new(project, program, role, retry_policy, sandbox)?;
    model.backend.network().map(|network| sandbox.enforces(network)).transpose()?;
    let access = ReadAccess::new(project, &program.all_read(), role, &sandbox.host)?;
    let files = OwnFiles::new(&access, &command_text(program), &Monitor::default())?;
    let inputs = model.inputs(settings, &files, &access, &sandbox.host);
    Ok((model, files, inputs))
}

impl Judge {
    pub fn new(
        project: &Project,
        settings: JudgeSettings,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Self, Error> {
        let program = &settings.program;
        let (model, files, inputs) =
            open_model(project, &settings, "judge", retry_policy, sandbox)?;
        let (backend, fingerprint) = (&model.backend, settings.fingerprint());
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
        let default_limit = if backend.medium() == Medium::Json {
            DEFAULT_MAX_EVIDENCE_OF_COMMAND
        } else {
            DEFAULT_MAX_EVIDENCE
        };
        let evidence_limit =
            AtomicUsize::new(settings.max_evidence.unwrap_or(default_limit) as usize);
        Ok(Self { settings, entry, model, evidence_limit, inputs, asks_again: false })
    }

    pub fn inputs(&self) -> Option<Checksum> {
        self.inputs
    }

    pub fn secrets(&self) -> &SecretVariables {
        self.model.backend.secrets()
    }

    pub(super) fn max_evidence(&self) -> usize {
        self.evidence_limit.load(Ordering::Relaxed)
    }

    /// One decision for each assertion. The judge is asked only about those that it has not decided on this evidence.
    pub(super) fn decide(
        &self,
        mut question: Question<'_>,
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
            return self.ask(&mut question, votes, check_index, context);
        };
        let evidence = question.evidence_checksum();
        let key =
            |assertion: &String| Checksum::of_settings(&(inputs, votes, evidence, assertion)).hex();
        let keys: Vec<String> = question.assertions.iter().map(key).collect();
        let mut verdicts = Verdicts::read(context.folders)?;
        question.assertions.retain(|assertion| {
            self.asks_again || !verdicts.decisions.contains_key(&key(assertion))
        });
        if !question.assertions.is_empty() {
            let decisions = self.ask(&mut question, votes, check_index, context)?;
            verdicts.decisions.extend(question.assertions.iter().map(key).zip(decisions));
            verdicts.write(context.folders)?;
        }
        Ok(keys.iter().map(|key| verdicts.decisions[key].clone()).collect())
    }

    /// Sends one request, and adds it and its answers to the log.
    fn send<T>(
        &self,
        request: &Request<'_>,
        parse: impl Fn(&str) -> Result<T, String>,
        log: &mut Log<'_>,
        context: GradeContext<'_>,
    ) -> Result<Result<T, Failure>, AttemptError> {
        let GradeContext { task, folders, environment, judge_run: spent, monitor, .. } = context;
        log.add(request.text.as_bytes());
        let context =
            AskContext { caller: Caller::Judge, task, folders, environment, spent, monitor };
        self.model.ask(request, parse, log, context)
    }

    fn timeout(&self) -> std::time::Duration {
        self.settings.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The question and every answer go in `logs/judge-<n>.log`.
    fn ask(
        &self,
        question: &mut Question<'_>,
        votes: u32,
        check_index: usize,
        context: GradeContext<'_>,
    ) -> Result<Vec<Decision>, AttemptError> {
        let log = context.recorder.log(&format!("judge-{}.log", check_index + 1))?;
        let attached =
            question.files.attach(Some(question.evidence), self.model.backend.medium())?;
        let (known_cuts, mut voter) =
            (question.evidence_cut.len(), Voter { judge: self, attached, log, context });
        let ballots: Result<Vec<_>, _> = (0..votes).map(|_| voter.vote(question)).collect();
        voter.log.finish()?;
        let new_cuts = &question.evidence_cut[known_cuts..];
        context.judge_run.borrow_mut().evidence_cut.extend_from_slice(new_cuts);
        let ballots = ballots?;
        let decision = |index: usize| {
            let cast = |passed| {
                ballots
                    .iter()
                    .map(move |ballot| &ballot[index])
                    .filter(move |verdict| verdict.passed == passed)
            };
            let [passed, failed, unseen] =
                [Some(true), Some(false), None].map(|passed| cast(passed).count() as u32);
            let lacks =
                Vec::from_iter(ballots.iter().filter_map(|ballot| ballot[index].lack.as_ref()));
            let is_agreed = |lack: &&&Lack| {
                2 * lacks.iter().filter(|other| other.agrees_with(lack)).count() > ballots.len()
            };
            let lack = lacks
                .iter()
                .find(is_agreed)
                .map(|lack| Lack { why: context.recorder.redact(&lack.why), ..(*lack).clone() });
            let mut decision =
                Decision { votes: Votes { passed, failed, unseen }, evidence: String::new(), lack };
            decision.evidence = context
                .recorder
                .redact(cast(decision.passed()).next().map_or("", |verdict| &verdict.evidence));
            decision
        };
        Ok((0..question.assertions.len()).map(decision).collect())
    }
}
