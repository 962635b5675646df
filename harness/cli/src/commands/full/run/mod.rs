mod dry_run;
mod live;
mod resume;
mod stop;
mod tally;

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use testbay_base::error::Kind;
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_engine::environment::AttemptOptions;
use testbay_engine::run::{self, Ablation, DEFAULT_BUDGET_USD, Keep, Options, Plan, Stop};
use testbay_runs::journal::Cause;
use testbay_runs::report::{self, Report};
use testbay_runs::shard::Shard;
use testbay_runs::stored::StoredRun;
use testbay_sandbox::Host;

use crate::exit::{Error, Exit, Outcome};
use crate::options::budget;
use crate::options::comparison::{self, Comparison};
use crate::options::confinement::Confinement;
use crate::options::selection::{Allowing, SuitesOrTasks};
use crate::stored::{self, find_run};
use crate::ui::{Ui, summary};

pub(super) use dry_run::render as render_suites;
pub(super) use dry_run::render_forecast;
pub(crate) use live::Live;
pub(super) use live::verdict;

const WHAT: &str = "What to run";
const COMPARE: &str = "What to compare, and when to fail";
const SPEND: &str = "Spending less";
const RUNNING: &str = "While it runs";
const SANDBOX: &str = "Set-up and sandbox";

#[derive(Debug, Clone, Copy, ValueEnum)]
enum KeepName {
    All,
    Failed,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum AblationName {
    All,
    Each,
}

/// Run a skill's evals, or every agent on every task, and grade the results
///
/// Exits 0 when every trial that ran was graded, whether it passed or failed, 1 when a case could not run, the budget
/// stopped the run or a gate was missed, and 3 when a trial ended in an error.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay run skills/pdf\n  testbay run . --dry-run\n  testbay run skills/pdf --skills-from main --reuse\n  testbay run\n  testbay run --task greeter --agent oracle --live\n  testbay run --resume latest"
)]
pub(crate) struct Run {
    #[command(flatten, next_help_heading = WHAT)]
    chosen: SuitesOrTasks,
    /// Only this agent (repeatable): an agent or a preset of the manifest, `claude`, `codex`, `gemini`, `opencode`, `copilot`, `qwen`, `pi`, `nop` or `oracle`
    #[arg(help_heading = WHAT, long = "agent", value_name = "ID")]
    agents: Vec<String>,
    /// The model of each preset and ACP agent; repeat it to compare models
    #[arg(help_heading = WHAT, long = "model", value_name = "NAME")]
    models: Vec<String>,
    /// The judge's model, which --model does not change [default: the manifest's, or the preset's own]
    #[arg(help_heading = WHAT, long, value_name = "NAME")]
    judge_model: Option<String>,
    /// How often each agent tries each task [default: the manifest's `repetitions`; 3 for a suite]
    #[arg(help_heading = WHAT, long, value_name = "N")]
    repetitions: Option<u32>,
    /// Say what would run, and what cannot; this needs no agent and no key
    #[arg(help_heading = WHAT, long, conflicts_with_all = ["resume", "shard"])]
    dry_run: bool,
    /// Only tasks with this tag (repeatable)
    #[arg(help_heading = WHAT, long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only suites whose skill or files changed since this branch left that git revision
    #[arg(help_heading = WHAT, long, value_name = "REV")]
    changed_since: Option<String>,
    /// Take tasks and skills as they are now; the lock is neither checked nor changed
    #[arg(help_heading = WHAT, long)]
    unlocked: bool,
    /// Finish this run, or with --repetitions, raise it to that many: its id, its folder, or `latest`
    #[arg(help_heading = WHAT, long, value_name = "RUN", conflicts_with_all = resume::RECORDED)]
    resume: Option<PathBuf>,
    /// Also run each agent with the skills as they were at this git revision
    #[arg(help_heading = COMPARE, long, value_name = "REV")]
    skills_from: Option<String>,
    /// Also run each agent without its skills, as is the default for a suite; with =each, without one skill at a time
    #[arg(help_heading = COMPARE, long, value_enum, value_name = "SKILLS", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    ablate: Option<AblationName>,
    /// Do not run the agents without their skills
    #[arg(help_heading = COMPARE, long, conflicts_with = "ablate")]
    no_ablate: bool,
    /// Tell each agent that has the skill to use it, to see whether it helps apart from whether it triggers
    #[arg(help_heading = COMPARE, long)]
    invoke: bool,
    /// Also run an identical copy of each agent, to see how much results vary by chance
    #[arg(help_heading = COMPARE, long)]
    noise: bool,
    #[command(flatten, next_help_heading = COMPARE)]
    comparison: Comparison,
    /// The most US dollars that the whole run may cost, or `none` [default: 20]
    #[arg(help_heading = SPEND, long, value_name = "USD", value_parser = budget::parse)]
    budget: Option<f64>,
    /// Take trials from earlier runs where nothing that could matter has changed
    #[arg(help_heading = SPEND, long)]
    reuse: bool,
    /// How old a reused trial may be
    #[arg(help_heading = SPEND, long, value_name = "TIME", default_value = "7days", requires = "reuse", value_parser = humantime::parse_duration)]
    reuse_max_age: Duration,
    /// Stop as soon as every comparison has a verdict; --repetitions is then the most
    #[arg(help_heading = SPEND, long, conflicts_with = "shard")]
    until_decided: bool,
    /// Show what agents and checks print, as they do
    #[arg(help_heading = RUNNING, long)]
    live: bool,
    /// Further attempts at a trial that ends in an error
    #[arg(help_heading = RUNNING, long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u32).range(..=100))]
    retries: u32,
    /// The first wait after a model service fails; it doubles each time
    #[arg(help_heading = RUNNING, long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    backoff: Duration,
    /// Which workspaces to keep; records, patches and logs always stay
    #[arg(help_heading = RUNNING, long, value_enum, default_value = "all")]
    keep: KeepName,
    /// Run only this share: I/N from 1, or `auto` under Slurm or Kubernetes
    #[arg(help_heading = RUNNING, long, value_name = "I/N", conflicts_with = "resume")]
    shard: Option<String>,
    #[command(flatten, next_help_heading = SANDBOX)]
    allowing: Allowing,
    /// Run each task's set-up, build its image and simulate its tools again, even if they are cached
    #[arg(help_heading = SANDBOX, long)]
    fresh: bool,
    /// Give attempts a layer over one shared copy of a task (bubblewrap 0.11 or later)
    #[arg(help_heading = SANDBOX, long)]
    overlay: bool,
    /// Vouch that this machine has what each task lists in `needs`
    #[arg(help_heading = SANDBOX, long)]
    needs_met: bool,
    #[command(flatten, next_help_heading = SANDBOX)]
    confinement: Confinement,
}

#[derive(serde::Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    finished: &'a run::Finished,
    report: &'a Report,
    missed_gates: &'a [String],
}

impl Run {
    fn options(&self, ui: &Ui) -> Result<Options, Error> {
        let ablation = match self.ablate {
            Some(AblationName::All) => Some(Ablation::All),
            Some(AblationName::Each) => Some(Ablation::Each),
            None => self.no_ablate.then_some(Ablation::None),
        };
        Ok(Options {
            agents: self.agents.clone(),
            repetitions: self.repetitions,
            models: self.models.clone(),
            judge_model: self.judge_model.clone(),
            ablation,
            skills_from: self.skills_from.clone(),
            invoke: self.invoke,
            noise: self.noise,
            reuse: self.reuse.then_some(self.reuse_max_age),
            until_decided: self.until_decided,
            budget_usd: self.budget,
            shard: self.shard.as_deref().map(shard).transpose()?,
            jobs: ui.jobs(),
            retries: self.retries,
            backoff: self.backoff,
            keep: match self.keep {
                KeepName::All => Keep::All,
                KeepName::Failed => Keep::Failed,
                KeepName::None => Keep::None,
            },
            overlay: self.overlay,
            live: self.live,
            attempts: AttemptOptions { fresh: self.fresh, ..self.confinement.for_attempts() },
            needs_met: self.needs_met,
            ..Options::default()
        })
    }

    pub fn run(mut self, ui: &Ui) -> Outcome {
        let mut options = self.options(ui)?;
        let resumed = self.resume.as_ref().map(|name| find_run(name, ui)).transpose()?;
        let project = match &resumed {
            Some(run) => {
                let project = stored::as_recorded(stored::project(ui)?, run.record.as_ref());
                self.chosen.selection.tasks = stored::task_references(run, &project);
                options.resume = Some(run.dir.clone());
                project
            }
            None => {
                let mut project = self.chosen.project(ui)?;
                project.grants = self.allowing.grants();
                if self.unlocked { project.unlocked() } else { project }
            }
        };
        if let Some(revision) = &self.changed_since
            && !self.chosen.narrow_to_changed(&project, revision)?
        {
            ui.result(&serde_json::json!({ "suites": [], "trials": if self.dry_run { 0.into() } else { serde_json::json!([]) } }), String::new)?;
            ui.status(&format!(
                "No suite has changed since {revision}, so there is nothing to run."
            ));
            return Ok(Exit::SUCCESS);
        }
        if self.dry_run {
            return dry_run::run(&project, &self.chosen, &self.tags, &options, ui);
        }
        if self.shard.is_some() && self.comparison.has_gate() {
            return Err(Error::usage(
                "a gate judges a whole run; pass it to `report`, after `merge`",
            ));
        }
        let mut tasks = self.chosen.open(&project, ui)?;
        tasks.retain_tagged(&self.tags);
        if !self.tags.is_empty() && tasks.names().next().is_none() {
            return Err(Error::usage(format!(
                "no task has the tags {}; `testbay list --format json` shows each task's",
                self.tags.join(" and ")
            )));
        }
        // `--against` is looked up before the run, so that a mistake in it costs nothing.
        let comparing =
            self.comparison.options(resumed.as_ref(), &Vec::from_iter(tasks.names()), ui)?;
        let host = Host::from_env();
        let plan =
            ui.watch(|monitor| Ok(Plan::new(&project, &tasks, &options, &host, monitor)?))?;
        self.comparison.check(&plan.record)?;
        if let Some(preset) = &plan.default_preset {
            ui.status(&format!("Using {preset}, the first agent that is installed and has a key; --agent chooses another."));
        }
        tasks.skipped.iter().for_each(|case| ui.warn(&printable(&case.to_string())));
        let mut live = Live::new(ui);
        live.may_stop_early = self.until_decided || self.budget.is_some_and(f64::is_finite);
        let is_decided = |run: &StoredRun| Ok(Report::new(run, &comparing)?.is_decided());
        let finished = ui.watch(|monitor| {
            let mut plan = plan;
            loop {
                let finished =
                    run::run(plan, &options, &|step| live.show(step), &is_decided, monitor)?;
                if !self.extend(&finished, &mut options, &comparing, ui, monitor)? {
                    return Ok(finished);
                }
                (options.resume, options.repetitions) = (Some(finished.run_dir), None);
                (options.models, options.attempts.fresh) = (Vec::new(), false);
                plan = Plan::new(&project, &tasks, &options, &host, monitor)?;
            }
        });
        let finished = finished.map_err(|error: Error| match live.run_id() {
            Some(id) if error.kind != Kind::InUse => {
                let message = format!(
                    "{}\nFinished trials are kept; go on with `testbay run --resume {id}{}`.",
                    error.message,
                    resume::flags_to_repeat(&ui.arguments, &[])
                );
                Error { message, ..error }.with("run_id", id)
            }
            _ => error,
        })?;
        let report = Report::new(&StoredRun::open(&finished.run_dir)?, &comparing)?;
        let missed = self.comparison.missed(&report)?;
        if comparing.baseline.is_none() && comparing.against.is_none() {
            testbay_engine::view::keep_overview(&report);
        }
        ui.status("");
        ui.result(&Output { finished: &finished, report: &report, missed_gates: &missed }, || {
            summary(&report, self.comparison.length())
        })?;
        ui.status("\nTo look at the work, run `testbay view`.");
        stop::explain(&finished, report.missing_trials(), ui);
        let gated = comparison::conclude(&missed, ui)?;
        let is_error = |trial: &run::Trial| trial.is_error() && trial.cause != Some(Cause::Budget);
        Ok(if finished.trials.iter().any(is_error) {
            Exit::MACHINE
        } else if report.skipped.is_empty() && finished.stopped != Some(Stop::Budget) {
            gated
        } else {
            Exit::REFUSED
        })
    }

    /// Says whether the run should go on, and changes `options` for that: the user may raise the default
    /// budget, and `--fail-on-regression` repeats the tasks that look worse.
    fn extend(
        &self,
        finished: &run::Finished,
        options: &mut Options,
        comparing: &report::Options,
        ui: &Ui,
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        options.one_more_of.clear();
        let spent = finished.spent_usd;
        let question = format!(
            "The run has cost ${spent:.2}, and is at its default budget. Spend up to ${DEFAULT_BUDGET_USD} more?"
        );
        let is_default =
            self.budget.is_none() && finished.budget_usd == Some(options.default_budget_usd);
        if finished.stopped == Some(Stop::Budget) && is_default && ui.confirm(&question, monitor) {
            options.default_budget_usd = options.default_budget_usd.max(spent) + DEFAULT_BUDGET_USD;
            return Ok(true);
        }
        if self.comparison.fail_on_regression
            && matches!(finished.stopped, None | Some(Stop::Decided))
        {
            options.one_more_of =
                Report::new(&StoredRun::open(&finished.run_dir)?, comparing)?.tasks_to_repeat();
        }
        if options.one_more_of.is_empty() {
            return Ok(false);
        }
        ui.status(&format!(
            "Repeating what looks worse: {:.200}",
            printable(&options.one_more_of.join(", "))
        ));
        Ok(true)
    }
}

fn shard(text: &str) -> Result<Shard, Error> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let mut shard = if text == "auto" { Shard::of_scheduler(variable) } else { text.parse() }?;
    shard.job = variable("TESTBAY_JOB").or(shard.job);
    Ok(shard)
}
