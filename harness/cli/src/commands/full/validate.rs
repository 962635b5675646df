use serde_json::json;
use testbay_base::text::{counted, printable};
use testbay_engine::environment::AttemptOptions;
use testbay_engine::run::{self, ValidateOptions, Validation};

use crate::exit::{Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::options::editing::Editing;
use crate::options::selection::{Allowing, SuitesOrTasks};
use crate::ui::{BAD, GOOD, Ui, WARN, first_lines, indented};

const MOST_TESTS_SHOWN: usize = 5;

/// Check that each task fails at its start and passes with its solution
///
/// A task's start must fail, its solution must pass if it has one, three runs of each must agree test by test, and
/// no hidden file may be among its assets. Exits 1 if a task is invalid.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay validate\n  testbay validate skills/pdf\n  testbay validate --task greeter --format json"
)]
pub(crate) struct Validate {
    #[command(flatten)]
    chosen: SuitesOrTasks,
    /// Also criticise the cases of each skill that is named, by rule and with an agent
    #[arg(long, requires = "paths")]
    review: bool,

    /// Run each task's set-up and build its image again, even if they are cached
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    allowing: Allowing,
    #[command(flatten)]
    confinement: Confinement,

    #[command(flatten, next_help_heading = "With --review")]
    editing: Editing,
}

impl Validate {
    pub fn run(self, ui: &Ui) -> Outcome {
        let mut project = self.chosen.project(ui)?;
        project.grants = self.allowing.grants();
        let tasks = self.chosen.open(&project, ui)?;
        let options = ValidateOptions {
            jobs: ui.jobs(),
            attempts: AttemptOptions { fresh: self.fresh, ..self.confinement.for_attempts() },
        };
        let skipped = &tasks.skipped;
        let tasks = ui.watch(|monitor| Ok(run::validate(&project, &tasks, &options, monitor)?))?;
        let mut review = Vec::new();
        for skill in self.chosen.paths.iter().filter(|_| self.review) {
            let options = run::Options { attempts: options.attempts.clone(), ..Default::default() };
            review.extend(self.editing.with_session(
                (&project, skill),
                options,
                ui,
                testbay_engine::edit::critique,
            )?);
        }
        ui.result(&json!({ "tasks": tasks, "skipped": skipped, "review": review }), || {
            let review = review.iter().map(|found| {
                let case =
                    found.case.as_ref().map(|case| format!(" in {case}")).unwrap_or_default();
                format!(
                    "{WARN}{}{WARN:#}{}\n",
                    printable(&found.kind.replace('_', " ")),
                    printable(&format!("{case}: {}", found.message))
                )
            });
            let skipped = skipped
                .iter()
                .map(|case| format!("{BAD}invalid{BAD:#} {}\n", printable(&case.to_string())));
            tasks.iter().map(render).chain(skipped).chain(review).collect()
        })?;
        let total = tasks.len() + skipped.len();
        let valid = tasks.iter().filter(|task| task.valid).count();
        ui.status(&format!("{valid} of {} valid.", counted(total, "task")));
        Ok(Exit::check(valid == total))
    }
}

fn render(task: &Validation) -> String {
    let (style, word) = if task.valid { (GOOD, "valid") } else { (BAD, "invalid") };
    let mut text = format!("{style}{word:<7}{style:#} {}\n", printable(&task.id));
    for step in &task.steps {
        text.extend(
            step.problem.as_ref().map(|problem| indented(&format!("{}: {problem}", step.name))),
        );
    }
    if task.valid {
        let tests =
            task.fail_to_pass.iter().map(|test| format!("fail -> pass: {}", printable(test)));
        text += &first_lines(tests, MOST_TESTS_SHOWN);
    }
    text.extend(
        task.warnings
            .iter()
            .map(|warning| format!("  {WARN}warning{WARN:#}: {}\n", printable(warning))),
    );
    text
}
