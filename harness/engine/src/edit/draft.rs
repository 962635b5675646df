//! Having the editor add cases to a skill's `evals/`. Its work is checked in a copy, and only then written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Dir, optional, read_limited};
use testbay_base::path::WorkspacePath;
use testbay_base::text::{Decoded, split_front_matter};
use testbay_base::tree::capture::Capture;
use testbay_base::tree::{Content, EntryKind, Item, Layout};
use testbay_runs::journal::Cause;
use testbay_runs::stored::StoredRun;
use testbay_sandbox::Host;
use testbay_tasks::skill::SKILL_FILE;
use testbay_tasks::workspace::{PinnedFiles, SkippedCase, TaskSet};

use super::{Session, additions, critique, editors_work, section, write_file};
use crate::grade::git_patch::Blob;
use crate::run::{ValidateOptions, validate};

const EVALS: &str = "evals";
const TRIES: u32 = 3;
const INSTRUCTIONS: &str = "\
This folder is an agent skill. Read it, and then write evals for it in `evals/`, or add to those that are there. Change nothing else.

- Aim for 12 to 16 cases in all in `evals/evals.json`, that differ in kind, and 16 to 20 queries in `evals/triggers.json`.
- Half of the queries should not trigger the skill. Make those near misses, among them requests that belong to a skill beside it.
- Give each case all that it needs. Put its input files in `evals/files/`.
- So that skill-creator can read the file too, give each case a whole number as its `id`, and an `expected_output`.
- Leave the existing cases as they are, except to supply what one is said below to lack.
- You cannot run testbay here. What you write will be checked, and will come back to you if it has errors.";

#[derive(Debug, Serialize)]
pub struct Drafted {
    /// The names of the new cases and queries.
    pub added: Vec<String>,
    pub files: Vec<PathBuf>,
    /// The editor's changes to existing cases and to their files. It is not applied.
    pub patch: Option<String>,
    pub patch_file: Option<PathBuf>,
    pub cost_usd: f64,
}

/// Files by their paths in the skill.
type Files = BTreeMap<String, Blob>;

/// A copy of the skill and its evals, with some files replaced.
struct Copy {
    folder: Dir,
    _temp: testbay_base::scratch::Temporary,
}

pub fn draft(session: &mut Session<'_>) -> Result<Drafted, Error> {
    let prompt = prompt(session)?;
    let original = Copy::new(session, &Files::new())?;
    let known = session.cases_in(original.folder.path())?;
    let (mut written, mut errors) = (Files::new(), Vec::new());
    for _ in 0..TRIES {
        let workspace = Copy::new(session, &written)?;
        let prompt = prompt.clone()
            + &section("Errors in what you wrote, which is in this folder", errors.iter().cloned());
        let run = session.ask_editor("draft", prompt, workspace.pinned(session)?, &|_| {})?;
        let (work, problem) = editors_work(&run)?;
        for file in work.files.into_iter().filter(|file| file.path.starts_with(EVALS)) {
            let path = file.path.to_string_lossy().into_owned();
            let kind = if file.is_executable { EntryKind::Executable } else { EntryKind::File };
            match file.content {
                Some(content) => written.insert(path, Blob { kind, content }),
                None => written.remove(&path),
            };
        }
        let (mut added, mut patch) = (Files::new(), String::new());
        errors = Vec::from_iter(written.iter().filter_map(|(path, blob)| {
            take(session, &original, path, blob, &mut added, &mut patch).err()
        }));
        written.retain(|path, _| !is_input(path) || original.read(path).is_none());
        let candidate = Copy::new(session, &added)?;
        let mut cases = session.cases_in(candidate.folder.path())?;
        errors.extend(faults(session, &mut cases, &known)?);
        let (within, own) =
            (candidate.folder.path().to_string_lossy().into_owned() + "/", &session.folder);
        errors.iter_mut().for_each(|error| *error = error.replace(&within, ""));
        if errors.is_empty() && cases.tasks.is_empty() && patch.is_empty() {
            errors.push(problem.unwrap_or(format!("there is no new case in {EVALS}/")));
        }
        if !errors.is_empty() {
            continue;
        }
        if let Some(path) =
            added.keys().find(|path| std::fs::read(own.join(path)).ok() != original.read(path))
        {
            return Err(Error::new(
                Kind::InputsChanged,
                format!(
                    "{path} was edited while the agent worked, so nothing is written; `testbay view` shows its work"
                ),
            ));
        }
        // Inputs come first, so that an interruption leaves no case without its files.
        let (inputs, suites): (Vec<_>, Vec<_>) =
            added.iter().partition(|(path, _)| path.matches('/').count() > 1);
        for (path, blob) in inputs.into_iter().chain(suites) {
            write_file(&own.join(path), &blob.content, blob.kind)?;
        }
        let patch = Some(patch).filter(|patch| !patch.is_empty());
        return Ok(Drafted {
            added: cases.names().map(str::to_owned).collect(),
            files: added.keys().map(|path| own.join(path)).collect(),
            patch_file: patch
                .as_ref()
                .map(|patch| session.save_patch("draft", patch))
                .transpose()?,
            patch,
            cost_usd: session.spent_usd(None),
        });
    }
    let message = format!(
        "after {TRIES} tries the agent's evals still have errors, so nothing is written; `testbay view` shows its work:\n  {:.4000}",
        errors.join("\n  ")
    );
    Err(Error::new(Kind::Attempt, message))
}

/// Puts what is new in one of the editor's files in `added`, and its changes to old content in `patch`. The error is
/// sent back to the editor.
fn take(
    session: &Session<'_>,
    original: &Copy,
    path: &str,
    blob: &Blob,
    added: &mut Files,
    patch: &mut String,
) -> Result<(), String> {
    WorkspacePath::new(path).map_err(|error| error.to_string())?;
    let content = blob.content.as_slice();
    let (text, old) = (Decoded::new(content).text, original.read(path));
    let plain = |text: String| Blob { kind: EntryKind::File, content: text.into_bytes() };
    let mut offer = |before: &[u8], after: &[u8]| {
        if before != after {
            *patch += &session.patch(path, Some(before), Some(after), blob.kind);
        }
    };
    let is_suite = path.ends_with(".json") && path.matches('/').count() == 1;
    let invalid = |error| format!("{path} is not valid JSON: {error}");
    match (old.as_deref().map(std::str::from_utf8), is_suite) {
        (None, _) if session.folder.join(path).symlink_metadata().is_ok() => {
            return Err(format!("{path} is in use; choose another name"));
        }
        (None, true) => {
            let mut suite: Value = text.parse().map_err(invalid)?;
            if path.ends_with("/evals.json") {
                let Some(cases) =
                    suite.get_mut("evals").filter(|cases| cases.is_array()).map(Value::take)
                else {
                    return Err(format!("{path} must be an object with a list under `evals`"));
                };
                (suite["skill_name"], suite["evals"]) =
                    (session.skill.declared_name.clone().into(), cases);
            }
            added.insert(path.to_owned(), plain(format!("{suite:#}\n")));
        }
        (None, false) => drop(added.insert(path.to_owned(), blob.clone())),
        (Some(Ok(old)), true) => {
            let additions::Merged { text, offered } =
                additions::merge(old, &text).map_err(invalid)?;
            offer(text.as_bytes(), offered.as_bytes());
            added.extend((text != old).then(|| (path.to_owned(), plain(text))));
        }
        (Some(_), _) if is_input(path) && old.as_deref() != Some(content) => {
            return Err(format!(
                "{path} belongs to existing cases, so your change to it is undone; give a new case's input another name"
            ));
        }
        (Some(_), _) => offer(old.as_deref().unwrap_or_default(), content),
    }
    Ok(())
}

/// Whether a file of `evals/` is given to a case, and does not declare one.
fn is_input(path: &str) -> bool {
    path.matches('/').count() > 1
        && !["/case.yaml", "/prompt.md"].iter().any(|name| path.ends_with(name))
}

/// What is wrong with the cases that are not among `known`. Only those are left in `cases`.
fn faults(
    session: &Session<'_>,
    cases: &mut TaskSet,
    known: &TaskSet,
) -> Result<Vec<String>, Error> {
    let is_known = |case: &SkippedCase| {
        known.skipped.iter().any(|old| {
            old.case == case.case
                && Path::new(&old.suite).file_name() == Path::new(&case.suite).file_name()
        })
    };
    let mut faults = Vec::from_iter(
        cases.skipped.iter().filter(|case| !is_known(case)).map(ToString::to_string),
    );
    cases.tasks.retain(|task| known.tasks.iter().all(|old| old.name != task.name));
    for task in &cases.tasks {
        faults.extend(critique::leaked_answer(task).map(|leak| format!("{}: {leak}", task.name)));
    }
    let options =
        ValidateOptions { jobs: session.options.jobs, attempts: session.options.attempts.clone() };
    for validation in validate(session.project, cases, &options, session.monitor)? {
        let problems = validation.steps.iter().filter_map(|step| step.problem.as_ref());
        faults.extend(problems.map(|problem| format!("{}: {problem}", validation.id)));
    }
    Ok(faults)
}

fn prompt(session: &Session<'_>) -> Result<String, Error> {
    let guide = include_str!("guide.md")
        .split("\n## ")
        .find_map(|part| part.strip_prefix("Write the evals"))
        .unwrap_or_default();
    let entries = session.folder.parent().into_iter().flat_map(Path::read_dir).flatten();
    let beside = entries.flatten().map(|entry| entry.path());
    let describe = |folder: PathBuf| {
        let page = read_limited(&folder.join(SKILL_FILE), 1 << 20).ok()?;
        Some(format!("{:.600}", split_front_matter(&Decoded::new(&page).text)?.0.trim()))
    };
    let siblings =
        BTreeSet::from_iter(beside.filter(|folder| *folder != session.folder).filter_map(describe));
    let (cases, host) = (session.cases_in(&session.folder)?, Host::from_env());
    let names = Vec::from_iter(cases.names());
    let needs = cases.tasks.iter().flat_map(|task| {
        testbay_tasks::needs::of(task, &host).into_iter().map(|need| (&task.name, need.message))
    });
    let mut lacks = BTreeMap::from_iter(needs.map(|(task, message)| (task.clone(), message)));
    if let Some(report) = session.earlier_reports(&names)?.first() {
        StoredRun::open(&report.run_dir)?.each_result(|_, result| {
            let fault = result.error.filter(|fault| {
                fault.cause == Cause::Blocked && names.contains(&result.task.as_str())
            });
            lacks.extend(fault.map(|fault| (result.task, fault.message)));
        })?;
    }
    let lacks = section(
        "What existing cases lack",
        lacks.iter().map(|(task, message)| format!("{task}: {message}")),
    );
    Ok(format!(
        "{INSTRUCTIONS}\n\n## How to write evals{guide}{}{lacks}{}",
        section("The skills beside it", siblings),
        session.notes_on(&names)?
    ))
}

impl Copy {
    fn new(session: &Session<'_>, replaced: &Files) -> Result<Self, Error> {
        let (temp, monitor) =
            (testbay_base::scratch::private_folder("draft")?, &session.monitor.silent());
        let folder = Dir::open(temp.path())?.subfolder(&session.skill.name)?;
        session.skill.files.copy(&folder, false, monitor)?;
        if let Ok(evals) = session.folder.join(EVALS).canonicalize()
            && let Some(evals) = optional(Dir::open(&evals))?
        {
            // What git ignores may hold the author's keys.
            let ignored = testbay_base::git::ignored_inside(evals.path());
            let skips = &|path: &Path| ignored.contains(&evals.path().join(path));
            Capture { skips, ..Capture::copy(&folder.subfolder(EVALS)?) }.run(&evals, monitor)?;
        }
        for (path, blob) in replaced {
            let (parent, name) = folder.clear_path(path.as_ref())?;
            parent.write_plain(name, &blob.content, blob.kind == EntryKind::Executable)?;
        }
        Ok(Self { folder, _temp: temp })
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.folder.read(path, 64 << 20).ok()
    }

    fn pinned(&self, session: &Session<'_>) -> Result<PinnedFiles, Error> {
        let entries = Capture::list().run(&self.folder, session.monitor)?.entries;
        let files = entries.into_iter().filter(|(_, entry)| entry.kind != EntryKind::Symlink);
        let item = |(path, _): (PathBuf, _)| {
            Some(Item {
                path: WorkspacePath::new(path.to_str()?).ok()?,
                content: Content::File(path),
                asset: 0,
            })
        };
        let mut items = Vec::from_iter(files.filter_map(item));
        items.sort_by(|a, b| a.path.cmp(&b.path));
        let (root, layout) =
            (Arc::new(Dir::open(self.folder.path())?), Layout { items, ..Layout::default() });
        PinnedFiles::hash(&root, layout, "copy of the skill".to_owned(), session.monitor)
    }
}
