//! Linting one file: rules, suppressions, the baseline and fixes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use testbay_base::fs::write_atomic;
use testbay_base::sync::locked;
use testbay_base::text::Decoded;
use testbay_base::tree::Checksum;

use super::baseline::Baseline;
use super::discover::Input;
use super::finding::{FileFix, Finding, Report, Severity, Skipped};
use super::lines::{Columns, Lines};
use super::options::{Fixing, Options, Scope};
use super::rule::Rule;
use super::rules::{self, contract, helper_copy, lost_variable};
use super::skill::{self, Places};
use super::syntax::{Dialect, Language, mentions_temp};
use super::tmp_names::{TmpNames, TmpNamesByFolder};
use super::violation::Violation;
use super::{source, splitting, suppress};

pub(super) struct Linter<'a> {
    pub options: &'a Options,
    baseline: Baseline,
    /// Results by file content. Skills are installed one by one, so many hold copies of the same
    /// script.
    cache: Mutex<HashMap<(Dialect, Checksum), CacheSlot>>,
    places: Places,
    tmp_names: TmpNamesByFolder,
}

type CacheSlot = Arc<OnceLock<RuleResult>>;
type RuleResult = Result<Vec<Violation>, String>;

/// A finding, and the violation that it came from.
pub(super) struct Reported {
    pub finding: Finding,
    violation: Violation,
}

pub(super) struct FixedFile {
    pub bytes: Vec<u8>,
    /// How many findings were fixed.
    count: usize,
}

#[derive(Default)]
pub(super) struct FileFindings {
    pub found: Vec<Reported>,
    baselined: usize,
}

impl<'a> Linter<'a> {
    pub fn new(options: &'a Options, baseline: Baseline) -> Self {
        Self {
            options,
            baseline,
            cache: Mutex::default(),
            places: Places::default(),
            tmp_names: TmpNamesByFolder::default(),
        }
    }

    fn run_rules(&self, text: &str, dialect: Dialect) -> RuleResult {
        let run_rules = || Ok(rules::check(&source::facts(text, dialect)?));
        if dialect.language == Language::Markdown || !mentions_temp(text) {
            return run_rules();
        }
        let key = (dialect, Checksum::of(text.as_bytes()));
        let mut is_first = false;
        let mut slots = locked(&self.cache);
        let slot = Arc::clone(slots.entry(key).or_insert_with(|| {
            is_first = true;
            CacheSlot::default()
        }));
        drop(slots);
        // Another thread is linting the same content. Lint other files instead of blocking on it.
        while !is_first
            && slot.get().is_none()
            && rayon::yield_now() == Some(rayon::Yield::Executed)
        {}
        slot.get_or_init(run_rules).clone()
    }

    /// What this one file adds to the report.
    pub fn lint(&self, input: &Input) -> Result<Report, Skipped> {
        let dialect = input.dialect();
        let is_under_contract = self.options.contracts_on(&input.absolute).next().is_some();
        if dialect.is_none()
            && !self.may_be_suite(input)
            && !is_under_contract
            && !self.options.settings.is_helper(&input.absolute)
        {
            return Ok(Report::default());
        }
        let bytes = input.load()?;
        let decoded = Decoded::new(&bytes);
        let check = |decoded: &Decoded<'_>| {
            self.check(input, decoded, dialect).map_err(|reason| input.skipped(reason, false))
        };
        let mut checked = check(&decoded)?;
        // A file in an unknown language is reported as skipped, because "no findings" would mislead.
        let is_understood = !input.explicit
            || is_under_contract
            || self.may_be_suite(input)
            || input.known_dialect().is_some();
        if !is_understood && checked.found.is_empty() && checked.baselined == 0 {
            return Err(input.skipped("its language is not one that the lint reads", false));
        }
        let mut report = Report { files: 1, ..Report::default() };

        if self.options.fixing != Fixing::No
            && let Some(FixedFile { bytes: fixed, count }) = apply_fixes(&decoded, &checked)
        {
            let after = Decoded::new(&fixed).text.into_owned();
            if self.options.fixing == Fixing::Write {
                if input.load()? != bytes {
                    return Err(
                        input.skipped("it changed while it was being fixed; run again", true)
                    );
                }
                write_atomic(&input.absolute, &fixed)
                    .map_err(|error| input.skipped(error, true))?;
                checked = check(&Decoded::new(&fixed))?;
                report.fixed = count;
            }
            report.fixes.push(FileFix {
                path: input.display_path.clone(),
                before: decoded.text.into_owned(),
                after,
                count,
            });
        }
        report.baselined = checked.baselined;
        report.findings = checked.found.into_iter().map(|reported| reported.finding).collect();
        Ok(report)
    }

    pub fn check(
        &self,
        input: &Input,
        decoded: &Decoded<'_>,
        dialect: Option<Dialect>,
    ) -> Result<FileFindings, String> {
        let settings = &self.options.settings;
        let in_project = self.options.in_project(&input.absolute);
        let text = &*testbay_base::text::with_newlines(&decoded.text);
        let mut violations = match dialect {
            Some(dialect) => self.run_rules(text, dialect)?,
            None => Vec::new(),
        };
        violations.retain(|violation| {
            violation.rule != Rule::LostVariable || lost_variable::applies_to(&input.absolute)
        });
        if let Some(dialect) = dialect {
            drop_splitting_fixes(text, dialect.language, &mut violations);
        }
        self.drop_moving_fixes(input, text, &mut violations);
        for violation in violations.iter_mut().filter(|_| decoded.utf8_prefix.is_none()) {
            if violation.fix.take().is_some() {
                violation.help += "; --fix can do that once the file is saved as UTF-8";
            }
        }
        if let Some(dialect) = dialect.filter(|_| self.options.scope == Scope::All) {
            violations.extend(rules::check(&skill::facts(
                input,
                (text, decoded),
                dialect,
                &self.places,
            )));
        }
        if let Some(suite_faults) = self.options.suite_faults.filter(|_| self.may_be_suite(input)) {
            violations
                .extend(rules::check(&skill::suite_facts(suite_faults(&input.absolute), text)));
        }
        violations.extend(helper_copy::check(&input.absolute, settings));
        for contract in self.options.contracts_on(&input.absolute) {
            contract::check_file(contract, text, &mut violations);
        }
        let has_suppressions = suppress::may_have_suppressions(text);
        if violations.is_empty() && !has_suppressions {
            return Ok(FileFindings::default());
        }
        if let Some(dialect) = dialect {
            skill::soften(input, text, dialect, &self.places, &mut violations);
        }
        let lines = Lines::new(text);
        if has_suppressions {
            suppress::apply(text, &lines, &mut violations, |rule: Rule| {
                self.options.enables(rule, in_project)
            });
        }
        Ok(self.to_findings(input, &lines, violations))
    }

    /// Whether the file's name is one that evals have.
    fn may_be_suite(&self, input: &Input) -> bool {
        let name = input.absolute.file_name().unwrap_or_default().to_string_lossy();
        let is_named_so = matches!(&*name, "case.yaml" | "prompt.md")
            || (name.ends_with(".json") && (name == "evals.json" || name.contains("trigger")));
        self.options.suite_faults.is_some() && is_named_so
    }

    /// Drops each fix that would move a file which this file, or another of its skill or plugin, looks for.
    fn drop_moving_fixes(&self, input: &Input, text: &str, violations: &mut [Violation]) {
        let mut moving = violations
            .iter_mut()
            .filter(|violation| violation.fix.is_some() && violation.moved_name.is_some())
            .peekable();
        let Some(folder) = moving.peek().and(input.absolute.parent()) else { return };
        let place = self.places.of(folder);
        let package = place.plugin.as_ref().or(place.skill.as_ref()).map(|package| &*package.root);
        // Outside a package, the search would read the whole walked folder again, which only a fix is worth.
        if package.is_none() && input.depth > 0 && self.options.fixing == Fixing::No {
            return moving.for_each(|violation| violation.fix = None);
        }
        // Outside a skill, the files that belong together are those that the user named together.
        let folder =
            package.or(input.absolute.ancestors().nth(input.depth.max(1))).unwrap_or(folder);
        let mut own = TmpNames::default();
        own.add(text);
        for violation in moving {
            let name = violation.moved_name.as_deref().unwrap_or_default();
            if own.covers(name) || self.tmp_names.covers(folder, name) {
                violation.fix = None;
                violation.help += "; other code may look for it in /tmp, so change both by hand";
            }
        }
    }

    /// Drops the violations that are disabled, duplicated or in the baseline, and turns the rest
    /// into findings with a line and column.
    pub fn to_findings(
        &self,
        input: &Input,
        lines: &Lines<'_>,
        mut violations: Vec<Violation>,
    ) -> FileFindings {
        let settings = &self.options.settings;
        let in_project = self.options.in_project(&input.absolute);
        violations.sort_by_key(|violation| (violation.span.start, violation.rule));
        let mut causes = HashSet::new();
        violations.retain(|Violation { rule, span, cause, message, .. }| {
            let cause = cause.clone().unwrap_or_else(|| format!("{rule} {} {message}", span.start));
            self.options.enables(*rule, in_project)
                && causes.insert((lines.number(span.start), cause))
        });

        let (path, mut is_accepted) =
            (input.display_path.to_string_lossy(), self.baseline.matcher(&input.absolute));
        let (mut checked, mut columns) = (FileFindings::default(), Columns::default());
        for violation in violations {
            let by_default = if violation.is_advice { Severity::Warning } else { Severity::Error };
            let severity = settings.severity.get(&violation.rule).copied().unwrap_or(by_default);
            let finding = Finding::new(&violation, severity, &path, lines, &mut columns);
            if is_accepted(&finding) {
                checked.baselined += 1;
            } else {
                checked.found.push(Reported { finding, violation });
            }
        }
        checked
    }
}

/// Drops each fix whose new path the script could split at a space.
fn drop_splitting_fixes(text: &str, language: Language, violations: &mut [Violation]) {
    // Each call takes a scan of the whole file, so the rest wait for another `--fix`.
    const MAX_SCANS: usize = 40;
    let adding_tmpdir = violations.iter_mut().filter(|violation| {
        violation.fix.as_ref().is_some_and(|fix| fix.contains("TMPDIR"))
            && !text[violation.span.clone()].contains("TMPDIR")
    });
    for (index, violation) in adding_tmpdir.enumerate() {
        if index >= MAX_SCANS {
            violation.fix = None;
        } else if splitting::may_split_result(text, violation.span.start, language) {
            violation.fix = None;
            violation.help +=
                "; first put each use of its result in double quotes, as TMPDIR may have a space";
        }
    }
}

/// Applies every safe rewrite. `None` if there is none.
pub(super) fn apply_fixes(decoded: &Decoded<'_>, checked: &FileFindings) -> Option<FixedFile> {
    let mut edits: Vec<(std::ops::Range<usize>, &str)> = Vec::new();
    let mut count = 0;
    for reported in &checked.found {
        let Violation { span, fix, .. } = &reported.violation;
        let Some(fix) = fix.as_deref() else { continue };
        match edits.last() {
            Some((last, _)) if last == span => {}
            Some((last, _)) if last.end > span.start => continue,
            _ => edits.push((span.clone(), fix)),
        }
        count += 1;
    }
    if count == 0 {
        return None;
    }
    let (mut bytes, mut copied) = (decoded.utf8_prefix?.to_vec(), 0);
    for (span, fix) in edits {
        bytes.extend([&decoded.text[copied..span.start], fix].concat().bytes());
        copied = span.end;
    }
    bytes.extend(decoded.text[copied..].bytes());
    Some(FixedFile { bytes, count })
}
