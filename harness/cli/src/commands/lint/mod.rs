mod diff;
mod github;
mod human;
mod sarif;

use std::path::PathBuf;

use testbay_base::error::Kind;
use testbay_base::text::counted;
use testbay_lint as lint;
use testbay_lint::{Fixing, Options, Report, Rule, Scope, Severity};

use crate::exit::{Error, Exit, Outcome};
use crate::options::globals::Format;
use crate::ui::Ui;

/// Find unsafe temporary files in skills
///
/// This is `lint` with only the rules about temp files.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay lint-scratch\n  testbay lint-scratch skills --fix\n  testbay lint-scratch --explain shared-root\n  testbay lint-scratch --baseline lint-baseline.json --update-baseline"
)]
pub(crate) struct LintScratch {
    #[command(flatten)]
    pub flags: LintFlags,
}

/// Find what will break a skill on someone else's machine
///
/// Checks front matter, links and scripts, shell that works on one platform only, evals and temp
/// files. It never runs what it reads, and needs no manifest. Exits 1 when a finding is an error.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay lint\n  testbay lint skills --fix\n  testbay lint --explain missing-file"
)]
pub(crate) struct Lint {
    #[command(flatten)]
    pub flags: LintFlags,
}

#[derive(Debug, clap::Args)]
pub(crate) struct LintFlags {
    /// Files and folders [default: the current folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Use only these rules
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    select: Vec<Rule>,
    /// Use these rules too
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    extend_select: Vec<Rule>,
    /// Leave these rules out
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<Rule>,
    /// Make the rewrites that are safe, and report what is left
    #[arg(long)]
    fix: bool,
    /// Print the safe rewrites as a patch, and change nothing
    #[arg(long)]
    diff: bool,
    /// Accept the findings recorded in this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Record the present findings in the baseline
    #[arg(long, conflicts_with = "diff")]
    update_baseline: bool,
    /// Also walk into tests, changelogs, vendored code and what git ignores
    #[arg(long)]
    all_files: bool,
    /// Pass over a named file too, if a walk would have
    #[arg(long)]
    force_exclude: bool,
    /// Print a rule's manual
    #[arg(long, value_name = "RULE", conflicts_with_all = ["paths", "fix", "diff"])]
    explain: Option<Rule>,
}

impl LintFlags {
    pub const FORMATS: &[Format] =
        &[Format::Human, Format::Concise, Format::Json, Format::Sarif, Format::Github];

    pub fn run(self, scope: Scope, ui: &Ui) -> Outcome {
        if let Some(rule) = self.explain {
            let explanation = serde_json::json!({ "rule": rule, "manual": rule.manual() });
            ui.result(&explanation, || format!("# {rule}\n\n{}", rule.manual()))?;
            return Ok(Exit::SUCCESS);
        }
        let options = self.options(scope, ui)?;
        let report = match (self.update_baseline, &options.baseline) {
            (false, _) => lint::lint(&self.paths, &options)?,
            (true, Some(file)) => lint::update_baseline(file, &self.paths, &options)?,
            (true, None) => {
                return Err(Error::usage(
                    "--update-baseline needs --baseline FILE, or `baseline` in [lint]",
                ));
            }
        };
        warn_of(&report.skipped, ui);
        // With --force-exclude, pre-commit may pass only files that are excluded, which is no error.
        if report.files == 0 && report.skipped.is_empty() && !self.force_exclude {
            let message = "nothing to lint: no Markdown file and no script was found; \
                           check the path, or add --all-files to include tests and ignored files";
            return Err(Error::new(Kind::NoInput, message));
        }

        let shows_patch = self.diff && matches!(ui.format(), Format::Human | Format::Concise);
        match ui.format() {
            _ if shows_patch => diff::print(&report, ui)?,
            Format::Json => ui.json(&report)?,
            Format::Sarif => ui.json(&sarif::render(&report, scope))?,
            Format::Github => github::print(&report, ui)?,
            Format::Concise => ui.print(&human::concise(&report))?,
            _ => ui.print(&human::full(&report))?,
        }
        ui.status(&summary(&report, &options));
        let is_unreadable = report.skipped.iter().any(|skipped| skipped.unreadable);
        Ok(match report.files {
            0 if !self.force_exclude && !is_unreadable => Exit::INVALID,
            _ if !report.skipped.is_empty() => Exit::MACHINE,
            _ => Exit::check(report.passed()),
        })
    }

    fn options(&self, scope: Scope, ui: &Ui) -> Result<Options, Error> {
        if let Some(rule) =
            self.select.iter().chain(&self.extend_select).find(|rule| !scope.has(**rule))
        {
            return Err(Error::usage(format!(
                "`{rule}` is not about temp files; use `testbay lint`"
            )));
        }
        let mut options =
            ui.project_if_any()?.map(|project| project.lint_options()).unwrap_or_default();
        options.scope = scope;
        if scope == Scope::All {
            options.suite_faults = Some(testbay_tasks::source::suite_faults);
        }
        if !self.select.is_empty() {
            // `--select` overrides the manifest's `ignore` and `extend_select`.
            options.settings.ignore.retain(|rule| !self.select.contains(rule));
            options.settings.select = Some(self.select.clone());
            options.settings.extend_select.clear();
        }
        options.settings.extend_select.extend(&self.extend_select);
        options.settings.ignore.extend(&self.ignore);
        options.baseline = self.baseline.clone().or(options.baseline);
        options.all_files = self.all_files;
        options.force_exclude = self.force_exclude;
        options.fixing = match (self.diff, self.fix) {
            (true, _) => Fixing::Preview,
            (false, true) => Fixing::Write,
            (false, false) => Fixing::No,
        };
        Ok(options)
    }
}

fn summary(report: &Report, options: &Options) -> String {
    if report.files == 0 {
        return if report.skipped.is_empty() {
            "Nothing to lint."
        } else {
            "No file could be linted."
        }
        .to_owned();
    }
    let found = match report.findings.len() {
        0 if !report.skipped.is_empty() => {
            return format!(
                "{} could not be linted; {} passed. To leave a file out, list it under `exclude` in [lint].",
                counted(report.skipped.len(), "file"),
                report.files
            );
        }
        0 => "No findings".to_owned(),
        count => counted(count, "finding"),
    };
    let fixable = report
        .findings
        .iter()
        .filter(|finding| finding.fixable && options.fixing != Fixing::Write)
        .count();
    let notes = [
        (report.fixed, "fixed"),
        (fixable, "fixable with --fix"),
        (report.baselined, "in the baseline"),
        (report.skipped.len(), "skipped"),
    ];
    let notes: String = notes
        .iter()
        .filter(|note| note.0 > 0)
        .map(|(count, what)| format!("; {count} {what}"))
        .collect();
    format!(
        "{}{found} in {}{notes}.{}",
        by_rule(report),
        counted(report.files, "file"),
        baseline_offer(report, options)
    )
}

/// More findings than this no longer fit on a screen.
const MANY_FINDINGS: usize = 5;

/// A count for each rule, if there are many findings: errors first, and then the most frequent.
fn by_rule(report: &Report) -> String {
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    for finding in report.findings.iter().filter(|_| report.findings.len() > MANY_FINDINGS) {
        *counts.entry((level(finding.severity), finding.rule)).or_default() += 1;
    }
    let mut rows = Vec::from_iter(counts);
    rows.sort_by_key(|((level, _), count)| (*level, std::cmp::Reverse(*count)));
    rows.iter().map(|((level, rule), count)| format!("{count:>5}  {level:7}  {rule}\n")).collect()
}

fn baseline_offer(report: &Report, options: &Options) -> &'static str {
    match options.baseline.is_none() && !report.passed() && report.findings.len() > MANY_FINDINGS {
        true => {
            "\nTo accept these, and fail only on new ones, add `--baseline lint-baseline.json --update-baseline`."
        }
        false => "",
    }
}

/// The word that terminals, SARIF and GitHub all use.
fn level(severity: Severity) -> &'static str {
    if severity == Severity::Error { "error" } else { "warning" }
}

pub(super) fn warn_of(skipped: &[lint::Skipped], ui: &Ui) {
    for file in skipped {
        ui.warn(&format!("skipped {}: {}", testbay_base::text::printable(&file.path), file.reason));
    }
}
