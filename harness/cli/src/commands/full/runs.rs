use testbay_base::text::counted;
use testbay_runs::report::RunSummary;

use crate::exit::{Exit, Outcome};
use crate::stored;
use crate::ui::{Table, Ui};

/// The skills of one run that are shown, unless one is chosen.
const MOST_SKILLS: usize = 3;

/// List the runs, newest first, with each skill's score
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay runs\n  testbay runs --skill pdf")]
pub(crate) struct Runs {
    /// Show only this skill
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,

    /// How many runs to read
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Runs {
    pub fn run(self, ui: &Ui) -> Outcome {
        let (mut runs, problems) = stored::index(ui)?.summaries(self.limit);
        problems.iter().for_each(|problem| ui.warn(&problem.to_string()));
        if let Some(name) = &self.skill {
            runs.iter_mut().for_each(|run| run.skills.retain(|row| row.skill == *name));
            runs.retain(|run| !run.skills.is_empty());
        }
        ui.result(&serde_json::json!({ "runs": runs }), || {
            let mut table = Table::new([
                "run",
                "commit",
                "trials",
                "cost",
                "mean score with each skill, worst first",
            ]);
            runs.iter().for_each(|run| table.add(row(run)));
            table.to_string()
        })?;
        if runs.is_empty() {
            ui.status("There is no such run yet; start one with `testbay run`.");
        }
        Ok(Exit::SUCCESS)
    }
}

fn row(run: &RunSummary) -> Vec<String> {
    let has_several_agents = run.skills.iter().any(|row| row.agent != run.skills[0].agent);
    let mut skills = Vec::from_iter(run.skills.iter().take(MOST_SKILLS).map(|row| {
        let agent = if has_several_agents { format!(" in {}", row.agent) } else { String::new() };
        let score = row.score.map_or("-".to_owned(), |score| format!("{score:.2}"));
        format!(
            "{}{agent} {score}{}",
            row.skill,
            row.verdict.map(|verdict| format!(" ({verdict})")).unwrap_or_default()
        )
    }));
    skills.extend(
        (run.skills.len() > MOST_SKILLS).then(|| counted(run.skills.len() - MOST_SKILLS, "other")),
    );
    vec![
        run.run_id.clone(),
        run.commit.as_ref().map_or("-".to_owned(), |commit| {
            format!("{commit:.8}{}", if run.has_uncommitted_edits { "+edits" } else { "" })
        }),
        format!("{}{}", run.trials, if run.partial { " so far" } else { "" }),
        run.cost_usd.map_or("-".to_owned(), |cost| format!("${cost:.2}")),
        skills.join(", "),
    ]
}
