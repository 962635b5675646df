use std::path::PathBuf;

use testbay_base::text::printable;
use testbay_runs::index::RunIndex;
use testbay_runs::report::AttemptView;
use testbay_tasks::manifest::Project;
use testbay_tasks::source::{self, Shown, Suite};

use crate::exit::{Exit, Outcome};
use crate::options::selection::catalog;
use crate::ui::{BAD, GOOD, Ui, WARN, indented};

/// The most text of an attempt that is shown.
const MAX_ATTEMPT_BYTES: usize = 8 << 20;

/// Show an attempt's transcript and verdicts, or a task's instructions and files
///
/// Nothing that a task hides from agents is shown with the task.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay show \"$attempt\"\n  testbay show greeter\n  testbay show demo:cache-expiry --format json"
)]
pub(crate) struct Show {
    /// An attempt's folder, or a task: an id, `skill:case`, `pack:task` or a path
    #[arg(value_name = "REF")]
    reference: String,
}

impl Show {
    pub fn run(self, ui: &Ui) -> Outcome {
        let mut path = PathBuf::from(&self.reference);
        if path.starts_with("cells") && !path.exists() {
            // Reports name an attempt from its run's folder.
            path = RunIndex::open(&ui.project_or_empty()?)?.latest()?.dir.join(path);
        }
        if crate::options::attempt::is_attempt(&path) {
            let view = AttemptView::read(&path, MAX_ATTEMPT_BYTES)?;
            ui.result(&view, || render_attempt(&view))?;
            return Ok(Exit::SUCCESS);
        }
        let project = ui.project_or_empty()?;
        let shown = ui.watch(|monitor| {
            let show = |reference: &str| source::show(&catalog(&project), reference, monitor);
            Ok(show(&self.reference).or_else(|error| {
                as_case(&self.reference, &project).map_or(Err(error), |case| show(&case))
            })?)
        })?;
        ui.result(&shown, || render(&shown))?;
        Ok(Exit::SUCCESS)
    }
}

/// The reference for a case that a run calls `name`, if a suite beneath the current folder has one.
fn as_case(name: &str, project: &Project) -> Option<String> {
    let (_, id) = name.rsplit_once(':')?;
    let has_it = |suite: &Suite| suite.named_tasks().any(|(own, _)| own == name);
    let suite = source::find_suites(project, &[".".into()]).ok()?.into_iter().find(has_it)?;
    Some(format!("./{}:{id}", suite.path))
}

fn render(shown: &Shown) -> String {
    let info = &shown.task.info;
    let facts = [
        ("task", Some(shown.task.reference.clone())),
        ("title", info.title.clone()),
        ("type", info.kind.clone()),
        ("difficulty", info.difficulty.clone()),
        ("languages", Some(info.languages.join(", "))),
        ("tags", Some(info.tags.join(", "))),
        ("path", shown.path.as_ref().map(|path| path.display().to_string())),
        ("identity", shown.identity.map(|identity| identity.to_string())),
        ("checks", Some(shown.checks.to_string())),
        ("needs", Some(shown.needs.join("; "))),
    ];
    let line = |(name, value): (&str, Option<String>)| {
        Some(format!("{name:<11}{}\n", printable(&value.filter(|v| !v.is_empty())?)))
    };
    let files: String = shown.files.iter().map(|path| format!("  {}\n", printable(path))).collect();
    let prompt = indented(shown.prompt.as_deref().unwrap_or("(none)"));
    format!(
        "{}\nfiles\n{files}\nprompt\n{prompt}",
        facts.into_iter().filter_map(line).collect::<String>()
    )
}

fn render_attempt(view: &AttemptView) -> String {
    let bold = anstyle::Style::new().bold();
    let mut text: String = view
        .transcript
        .iter()
        .map(|entry| format!("{bold}{}{bold:#}\n{}", entry.label, indented(&entry.text)))
        .collect();
    if !view.patch.is_empty() {
        text += &format!("{bold}changes{bold:#}\n{}", indented(&view.patch));
    }
    let Some(result) = &view.result else { return text + "\nIt has no result yet.\n" };
    text += "\n";
    for (check, entry) in result.checks.iter().zip(&view.checks) {
        let (style, mark) = if check.passed { (GOOD, '✓') } else { (BAD, '✗') };
        text += &format!(
            "{style}{mark}{style:#} {}\n{}",
            printable(&entry.label),
            indented(&entry.text)
        );
    }
    text.extend(
        result
            .error
            .iter()
            .map(|fault| format!("{WARN}!{WARN:#} No verdict\n{}", indented(&fault.message))),
    );
    text + &format!("\n{}\n{}\n", super::run::verdict(result), printable(&view.facts().join(", ")))
}
