use std::path::PathBuf;

use testbay_base::text::{printable, some_of};
use testbay_runs::report::AttemptView;
use testbay_tasks::manifest::Project;
use testbay_tasks::source::{self, Shown, ShownCase, ShownCheck, Suite};

use crate::exit::{Exit, Outcome};
use crate::options::selection::{Reading, catalog};
use crate::stored;
use crate::ui::{BAD, BOLD, GOOD, Ui, WARN, indented};

/// The most text of an attempt that is shown.
const MAX_ATTEMPT_BYTES: usize = 8 << 20;

/// Show an attempt's transcript and verdicts, a task's instructions and files, or what a suite's cases became
///
/// Nothing that a task hides from agents is shown with the task.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay show \"$attempt\"\n  testbay show skills/pdf\n  testbay show greeter\n  testbay show demo:cache-expiry --format json"
)]
pub(crate) struct Show {
    /// An attempt's folder, a suite or a folder that holds some, or a task: an id, `skill:case`, `pack:task` or a path
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    reading: Reading,
}

impl Show {
    pub fn run(self, ui: &Ui) -> Outcome {
        let mut path = PathBuf::from(&self.reference);
        if path.starts_with("cells") && !path.exists() {
            // Reports name an attempt from its run's folder.
            path = stored::index(ui)?.latest()?.dir.join(path);
        }
        if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("repetition-")) {
            // A trial's folder stands for its last attempt.
            let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            path = inside.filter(|inner| stored::is_attempt(inner)).max().unwrap_or(path);
        }
        if stored::is_attempt(&path) {
            let view = AttemptView::read(&path, MAX_ATTEMPT_BYTES)?;
            ui.result(&view, || render_attempt(&view))?;
            return Ok(Exit::SUCCESS);
        }
        let project = ui.project_or_empty()?.ignoring_keys(&self.reading.ignored_keys);
        let is_task = project.task(&self.reference).is_ok()
            || ["task.toml", "challenge.yaml"].iter().any(|file| path.join(file).exists());
        if let Some(Ok(suites)) = (!is_task).then(|| source::find_suites(&project, &[path])) {
            let shown = ui.watch(|monitor| Ok(source::show_suites(suites, monitor)?))?;
            ui.result(&serde_json::json!({ "suites": shown }), || {
                let cases: String =
                    shown.iter().flat_map(|suite| &suite.tasks).map(render_case).collect();
                cases
                    + &super::run::render_suites(&Vec::from_iter(
                        shown.iter().map(|shown| shown.suite.clone()),
                    ))
            })?;
            return Ok(Exit::SUCCESS);
        }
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

fn render_case(case: &ShownCase) -> String {
    let check = |check: &ShownCheck| {
        let weight =
            if check.weight == 1.0 { String::new() } else { format!(" (weight {})", check.weight) };
        format!(
            "{}{weight}{}: {}",
            check.kind,
            if check.needs_skill { " (not compared)" } else { "" },
            check.test.as_str().map_or_else(|| check.test.to_string(), str::to_owned)
        )
    };
    let skill = some_of(&case.tested) + if case.invoke { ", invoked by name" } else { "" };
    let rows = [
        ("user", case.messages.clone()),
        ("files", case.files.clone()),
        ("supplies", case.supplies.clone()),
        ("skill", vec![skill]),
        ("both arms", case.in_both_arms.clone()),
        ("reference", Vec::from_iter(case.expected_output.clone())),
        ("checks", case.checks.iter().map(check).collect()),
        ("notes", case.notes.iter().map(ToString::to_string).collect()),
    ];
    let mut text = format!("{BOLD}{}{BOLD:#}\n", printable(&case.name));
    for (label, values) in rows {
        for (index, line) in values.iter().flat_map(|value| value.lines()).enumerate() {
            text += format!("  {:<11}{}", if index == 0 { label } else { "" }, printable(line))
                .trim_end();
            text += "\n";
        }
    }
    text + "\n"
}

fn render_attempt(view: &AttemptView) -> String {
    let mut text: String = view
        .transcript
        .iter()
        .map(|entry| {
            format!("{BOLD}{}{BOLD:#}\n{}", printable(&entry.label), indented(&entry.text))
        })
        .collect();
    if !view.patch.is_empty() {
        text += &format!(
            "{BOLD}changes{BOLD:#}\n{}",
            indented(&testbay_runs::patch::readable(&view.patch))
        );
    }
    let Some(result) = &view.result else { return text + "\nIt has no result yet.\n" };
    text += "\n";
    for (check, entry) in result.checks.iter().zip(&view.checks) {
        let (style, mark) = if check.passed {
            (GOOD, '✓')
        } else if check.unseen {
            (WARN, '?')
        } else {
            (BAD, '✗')
        };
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
