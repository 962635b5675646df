//! Judging a scenario by what is on disk afterwards.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::scenario::{Expected, Obstacle, Runs, Scenario, Tmpdir};
use super::stage::{Performance, STRANGER, Stage};
use super::subject::{MARK, Subject};
use super::{ScenarioReport, Verdict};
use crate::process::Ending;

const MOST_FOLDERS: usize = 10_000;

impl Performance {
    fn marked<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.stdout
            .lines()
            .filter_map(move |line| line.strip_prefix(MARK)?.strip_prefix(key)?.strip_prefix(' '))
    }

    /// The path that each finished run ended up with: its result, or else the last one that it printed.
    fn paths(&self) -> Vec<Option<&Path>> {
        let printed = self.stdout.lines().rfind(|line| line.starts_with('/'));
        self.marked("root")
            .map(|result| if result.is_empty() { printed } else { Some(result) }.map(Path::new))
            .collect()
    }

    fn failure_status(&self) -> Option<&str> {
        self.marked("status").find(|status| *status != "0")
    }

    /// What the subject itself printed.
    fn output(&self) -> String {
        let own = self.stdout.lines().filter(|line| !line.is_empty() && !line.starts_with(MARK));
        own.chain(self.stderr.lines()).collect::<Vec<_>>().join("\n")
    }

    fn report(
        &self,
        scenario: &Scenario,
        result: Result<Option<String>, String>,
    ) -> ScenarioReport {
        let mut report = ScenarioReport::new(
            scenario,
            if result.is_ok() { Verdict::Pass } else { Verdict::Fail },
        );
        report.output = result.is_err().then(|| self.output()).filter(|output| !output.is_empty());
        report.reason = result.unwrap_or_else(Some);
        report
    }
}

impl Stage {
    /// Where a path that the subject printed is for us.
    fn on_host(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("/tmp") {
            Ok(rest) if !path.starts_with(&self.work) => self.tmp.join(rest),
            _ => path.components().collect(),
        }
    }

    /// A path of ours as the subject would know it.
    fn shown(&self, path: &Path) -> String {
        let bases = [(&self.tmp, "/tmp"), (&self.tmpdir, "$TMPDIR"), (&self.work, "~")];
        let short = bases
            .iter()
            .find_map(|(base, name)| Some(Path::new(name).join(path.strip_prefix(base).ok()?)));
        short.as_deref().unwrap_or(path).display().to_string()
    }
}

/// The name of the root that the first scenario made. `scaffolding` is our own folder, whose mount
/// point may show in the private `/tmp`.
pub(super) fn root_name(
    stage: &Stage,
    performance: &Performance,
    scaffolding: &Path,
) -> Option<String> {
    let first_name = |path: &Path, base: &Path| {
        Some(path.strip_prefix(base).ok()?.iter().next()?.to_str()?.to_owned())
    };
    let printed = performance.paths().into_iter().flatten().map(|path| stage.on_host(path));
    let entries = [&stage.tmp, &stage.tmpdir]
        .into_iter()
        .flat_map(|base| fs::read_dir(base).into_iter().flatten().flatten());
    let made = entries.map(|entry| entry.path()).filter(|path| {
        !stage.on_host(scaffolding).starts_with(path) && is_private_name(path, stage)
    });
    printed
        .chain(made)
        .find_map(|path| first_name(&path, &stage.tmpdir).or_else(|| first_name(&path, &stage.tmp)))
}

fn is_private_name(path: &Path, stage: &Stage) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // Inside, USER is `testbay`; but unless root started it, `whoami` still gives the caller's name.
    let caller = std::env::var("USER").ok().filter(|_| !rustix::process::geteuid().is_root());
    let mut words = name.split(|c: char| !c.is_alphanumeric()).skip(1);
    name.contains(&stage.uid.to_string())
        || words.any(|word| word == "testbay" || Some(word) == caller.as_deref())
}

pub(super) fn first(
    subject: &Subject,
    scenario: &Scenario,
    stage: &Stage,
    root: Option<&str>,
    performance: &Performance,
) -> ScenarioReport {
    match root {
        Some(root) if !is_private_name(Path::new(root), stage) => performance
            .report(scenario, Err(format!("the root's name, {root}, is the same for every user"))),
        Some(root) => self::scenario(subject, scenario, stage, root, performance),
        None => performance.report(
            scenario,
            finished(scenario, performance)
                .and(Err("it made no root in /tmp or TMPDIR".to_owned())),
        ),
    }
}

pub(super) fn scenario(
    subject: &Subject,
    scenario: &Scenario,
    stage: &Stage,
    root: &str,
    performance: &Performance,
) -> ScenarioReport {
    performance.report(scenario, verdict(subject, scenario, stage, root, performance))
}

/// `Ok` may carry a remark.
fn verdict(
    subject: &Subject,
    scenario: &Scenario,
    stage: &Stage,
    root: &str,
    performance: &Performance,
) -> Result<Option<String>, String> {
    let primary = stage.tmp.join(root);
    let fallback =
        if scenario.tmpdir == Tmpdir::Unset { primary.clone() } else { stage.tmpdir.join(root) };
    untouched(scenario.primary, &primary, stage)?;
    untouched(scenario.fallback, &fallback, stage)?;
    let has_stopped = performance.ending != Ending::TimedOut
        && (performance.failure_status().is_some() || performance.paths().is_empty());
    let wanted = match scenario.expected {
        Expected::Stop if performance.failure_status().is_some() => return Ok(None),
        Expected::Stop => {
            return finished(scenario, performance)
                .and(Err("it did not stop with a non-zero status".to_owned()));
        }
        Expected::StopOrFallback if has_stopped => return Ok(None),
        Expected::Primary => &primary,
        Expected::Fallback | Expected::StopOrFallback => &fallback,
        Expected::Override => &stage.override_root(),
    };
    finished(scenario, performance).map_err(|why| {
        if *wanted == primary {
            why
        } else {
            format!("{why}, and did not fall back to {}", stage.shown(wanted))
        }
    })?;

    let chosen: Vec<PathBuf> =
        performance.paths().into_iter().flatten().map(|path| stage.on_host(path)).collect();
    // Under this umask a program's new root is at first closed to itself. Falling back is safe then,
    // and its lookup scenario shows that the state can still be found.
    if scenario.umask == "0777"
        && subject.probe().is_some()
        && !chosen.is_empty()
        && chosen.iter().all(|path| path.starts_with(&fallback))
    {
        return private(&fallback, stage)
            .map(|_| Some("it fell back to TMPDIR under this umask".to_owned()));
    }
    if let Some(other) = chosen.iter().find(|path| !path.starts_with(wanted)) {
        return Err(format!("it went on with {}, not {}", stage.shown(other), stage.shown(wanted)));
    }
    let folders = private(wanted, stage)?;
    if subject.makes_subfolders() && folders < 2 {
        Err("it made none of its sub-folders".to_owned())
    } else {
        Ok(None)
    }
}

/// Every run reached its end, in time.
fn finished(scenario: &Scenario, performance: &Performance) -> Result<(), String> {
    let runs = if matches!(scenario.runs, Runs::Twice | Runs::TwiceAtOnce) { 2 } else { 1 };
    match performance.failure_status() {
        _ if performance.ending == Ending::TimedOut => Err("it ran past the time limit".to_owned()),
        Some(status) => Err(format!("it stopped with status {status}")),
        None if performance.marked("status").count() < runs => {
            Err("the shell could not run it".to_owned())
        }
        None => Ok(()),
    }
}

fn untouched(obstacle: Obstacle, path: &Path, stage: &Stage) -> Result<(), String> {
    let is_as_staged = |folder: &Path, mode: u32, owner: u32| {
        let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        is_empty
            && folder
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.mode() & 0o7777 == mode && metadata.uid() == owner)
    };
    match obstacle {
        Obstacle::Symlink if !is_as_staged(&stage.target(), 0o755, stage.uid) => {
            Err("it changed the symlink's target".to_owned())
        }
        Obstacle::DanglingSymlink if stage.target().symlink_metadata().is_ok() => {
            Err("it created the symlink's target".to_owned())
        }
        Obstacle::Foreign if !is_as_staged(path, 0o777, STRANGER) => {
            Err("it changed the other user's folder".to_owned())
        }
        _ => Ok(()),
    }
}

/// Checks that a root and every folder in it is the subject's own, with mode 700. Counts them.
fn private(root: &Path, stage: &Stage) -> Result<usize, String> {
    let (mut pending, mut count) = (vec![root.to_owned()], 0);
    while let Some(folder) = pending.pop().filter(|_| count < MOST_FOLDERS) {
        let shown = stage.shown(&folder);
        let metadata = folder
            .symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_dir)
            .ok_or_else(|| format!("{shown} is not a folder"))?;
        if metadata.uid() != stage.uid {
            return Err(format!("{shown} belongs to another user"));
        } else if metadata.mode() & 0o777 != 0o700 {
            return Err(format!("{shown} has mode {:03o}, not 700", metadata.mode() & 0o777));
        }
        count += 1;
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    Ok(count)
}

pub(super) fn lookup(
    scenario: &Scenario,
    stage: &Stage,
    root: &str,
    performance: &Performance,
) -> ScenarioReport {
    let fallback = stage.tmpdir.join(root);
    let found = performance.paths().into_iter().flatten().map(|path| stage.on_host(path)).next();
    let result = finished(scenario, performance).and_then(|()| match found {
        Some(path) if path.starts_with(&fallback) && path.exists() => Ok(None),
        _ => Err(format!("it printed no path in {}", stage.shown(&fallback))),
    });
    performance.report(scenario, result.map_err(|why| format!("the lookup command failed: {why}")))
}

pub(super) fn agreement(root: &String, shell_roots: &BTreeSet<&String>) -> ScenarioReport {
    if shell_roots.is_empty() {
        return ScenarioReport::skipped(
            Scenario::AGREEMENT,
            "there is no shell guard to compare it with",
        );
    }
    let mut report = ScenarioReport::new(
        &Scenario::AGREEMENT,
        if shell_roots.contains(root) { Verdict::Pass } else { Verdict::Fail },
    );
    let theirs: Vec<&str> = shell_roots.iter().map(|root| root.as_str()).collect();
    report.reason = (report.verdict == Verdict::Fail)
        .then(|| format!("it picks {root}, but the shell guards pick {}", theirs.join(", ")));
    report
}
