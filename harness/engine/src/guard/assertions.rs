//! Deciding whether a scenario passed, from the output and from what is on disk afterwards.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use testbay_base::process::Ending;

use super::folders::{OTHER_UID, ScenarioFolders};
use super::output::LaunchOutput;
use super::report::{ScenarioReport, Verdict};
use super::scenario::{Existing, Expected, Runs, Scenario, Tmpdir};
use super::target::TestTarget;

const MAX_FOLDERS: usize = 10_000;

/// `result` is `Ok` for a pass, with an optional remark, and `Err` with the reason for a failure.
fn report(
    scenario: &Scenario,
    output: &LaunchOutput,
    result: Result<Option<String>, String>,
) -> ScenarioReport {
    match result {
        Ok(remark) => {
            ScenarioReport { reason: remark, ..ScenarioReport::new(scenario, Verdict::Pass) }
        }
        Err(reason) => ScenarioReport {
            output: Some(output.printed_text()).filter(|text| !text.is_empty()),
            ..ScenarioReport::failed(scenario, reason)
        },
    }
}

/// The name of the root that the first scenario made. `runner_folder` is ignored, because its mount
/// point may appear in the private `/tmp`.
pub(super) fn root_name(
    folders: &ScenarioFolders,
    output: &LaunchOutput,
    runner_folder: &Path,
) -> Option<String> {
    let first_name = |path: &Path, base: &Path| {
        Some(path.strip_prefix(base).ok()?.iter().next()?.to_str()?.to_owned())
    };
    let printed = output.paths().into_iter().flatten().map(|path| folders.on_host(path));
    let entries = [&folders.tmp, &folders.tmpdir]
        .into_iter()
        .flat_map(|base| fs::read_dir(base).into_iter().flatten().flatten());
    let made = entries.map(|entry| entry.path()).filter(|path| {
        !folders.on_host(runner_folder).starts_with(path) && is_per_user_name(path, folders)
    });
    printed.chain(made).find_map(|path| {
        first_name(&path, &folders.tmpdir).or_else(|| first_name(&path, &folders.tmp))
    })
}

fn is_per_user_name(path: &Path, folders: &ScenarioFolders) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // Inside, USER is `testbay`; but unless root started it, `whoami` still gives the caller's name.
    let caller = std::env::var("USER").ok().filter(|_| !rustix::process::geteuid().is_root());
    let mut words = name.split(|c: char| !c.is_alphanumeric()).skip(1);
    name.contains(&folders.uid.to_string())
        || words.any(|word| word == "testbay" || Some(word) == caller.as_deref())
}

pub(super) fn check_first(
    target: &TestTarget,
    scenario: &Scenario,
    folders: &ScenarioFolders,
    root: Option<&str>,
    output: &LaunchOutput,
) -> ScenarioReport {
    let result = match root {
        Some(root) if !is_per_user_name(Path::new(root), folders) => {
            Err(format!("the root's name, {root}, is the same for every user"))
        }
        Some(root) => check_expectations(target, scenario, folders, root, output),
        None => check_finished(scenario, output)
            .and(Err("it made no root in /tmp or TMPDIR".to_owned())),
    };
    report(scenario, output, result)
}

pub(super) fn check_scenario(
    target: &TestTarget,
    scenario: &Scenario,
    folders: &ScenarioFolders,
    root: &str,
    output: &LaunchOutput,
) -> ScenarioReport {
    report(scenario, output, check_expectations(target, scenario, folders, root, output))
}

/// Checks the outcome against `scenario.expected`. `Ok` may hold a remark for the report.
fn check_expectations(
    target: &TestTarget,
    scenario: &Scenario,
    folders: &ScenarioFolders,
    root: &str,
    output: &LaunchOutput,
) -> Result<Option<String>, String> {
    let primary = folders.tmp.join(root);
    let fallback =
        if scenario.tmpdir == Tmpdir::Unset { primary.clone() } else { folders.tmpdir.join(root) };
    check_untouched(scenario.primary, &primary, folders)?;
    check_untouched(scenario.fallback, &fallback, folders)?;
    let has_stopped = output.ending != Ending::TimedOut
        && (output.failure_status().is_some() || output.paths().is_empty());
    let wanted = match scenario.expected {
        Expected::Stop if output.failure_status().is_some() => return Ok(None),
        Expected::Stop => {
            return check_finished(scenario, output)
                .and(Err("it did not stop with a non-zero status".to_owned()));
        }
        Expected::StopOrFallback if has_stopped => return Ok(None),
        Expected::Primary => &primary,
        Expected::Fallback | Expected::StopOrFallback => &fallback,
        Expected::Override => &folders.override_root(),
    };
    check_finished(scenario, output).map_err(|why| {
        if *wanted == primary {
            why
        } else {
            format!("{why}, and did not fall back to {}", folders.display_path(wanted))
        }
    })?;

    let chosen: Vec<PathBuf> =
        output.paths().into_iter().flatten().map(|path| folders.on_host(path)).collect();
    // Under umask 0777 a probe cannot enter the root that it has just created. Falling back is
    // safe, and the lookup scenario shows that the state can still be found.
    if scenario.umask == "0777"
        && target.probe().is_some()
        && !chosen.is_empty()
        && chosen.iter().all(|path| path.starts_with(&fallback))
    {
        return check_private(&fallback, folders)
            .map(|_| Some("it fell back to TMPDIR under this umask".to_owned()));
    }
    if let Some(other) = chosen.iter().find(|path| !path.starts_with(wanted)) {
        return Err(format!(
            "it went on with {}, not {}",
            folders.display_path(other),
            folders.display_path(wanted)
        ));
    }
    let folder_count = check_private(wanted, folders)?;
    if target.makes_subfolders() && folder_count < 2 {
        Err("it made none of its sub-folders".to_owned())
    } else {
        Ok(None)
    }
}

/// Checks that every run ended with status 0 within the time limit.
fn check_finished(scenario: &Scenario, output: &LaunchOutput) -> Result<(), String> {
    let runs = if matches!(scenario.runs, Runs::Twice | Runs::TwiceAtOnce) { 2 } else { 1 };
    match output.failure_status() {
        _ if output.ending == Ending::TimedOut => Err("it ran past the time limit".to_owned()),
        Some(status) => Err(format!("it stopped with status {status}")),
        None if output.marker_values("status").count() < runs => {
            Err("the shell could not run it".to_owned())
        }
        None => Ok(()),
    }
}

fn check_untouched(
    existing: Existing,
    path: &Path,
    folders: &ScenarioFolders,
) -> Result<(), String> {
    let is_unchanged = |folder: &Path, mode: u32, owner: u32| {
        let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        is_empty
            && folder
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.mode() & 0o7777 == mode && metadata.uid() == owner)
    };
    match existing {
        Existing::Symlink if !is_unchanged(&folders.symlink_target(), 0o755, folders.uid) => {
            Err("it changed the symlink's target".to_owned())
        }
        Existing::DanglingSymlink if folders.symlink_target().symlink_metadata().is_ok() => {
            Err("it created the symlink's target".to_owned())
        }
        Existing::OtherUsers if !is_unchanged(path, 0o777, OTHER_UID) => {
            Err("it changed the other user's folder".to_owned())
        }
        _ => Ok(()),
    }
}

/// Checks that a root and every folder in it belongs to the sandbox user and has mode 700. Returns
/// the number of folders.
fn check_private(root: &Path, folders: &ScenarioFolders) -> Result<usize, String> {
    let (mut pending, mut count) = (vec![root.to_owned()], 0);
    while let Some(folder) = pending.pop().filter(|_| count < MAX_FOLDERS) {
        let shown = folders.display_path(&folder);
        let metadata = folder
            .symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_dir)
            .ok_or_else(|| format!("{shown} is not a folder"))?;
        if metadata.uid() != folders.uid {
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

pub(super) fn check_lookup(
    scenario: &Scenario,
    folders: &ScenarioFolders,
    root: &str,
    output: &LaunchOutput,
) -> ScenarioReport {
    let fallback = folders.tmpdir.join(root);
    let found = output.paths().into_iter().flatten().map(|path| folders.on_host(path)).next();
    let result = check_finished(scenario, output).and_then(|()| match found {
        Some(path) if path.starts_with(&fallback) && path.exists() => Ok(None),
        _ => Err(format!("it printed no path in {}", folders.display_path(&fallback))),
    });
    report(scenario, output, result.map_err(|why| format!("the lookup command failed: {why}")))
}

pub(super) fn check_same_root(root: &String, shell_roots: &BTreeSet<&String>) -> ScenarioReport {
    if shell_roots.is_empty() {
        return ScenarioReport::skipped(
            Scenario::SAME_ROOT,
            "there is no shell guard to compare it with",
        );
    }
    if shell_roots.contains(root) {
        return ScenarioReport::new(&Scenario::SAME_ROOT, Verdict::Pass);
    }
    let names: Vec<&str> = shell_roots.iter().map(|root| root.as_str()).collect();
    let reason = format!("it picks {root}, but the shell guards pick {}", names.join(", "));
    ScenarioReport::failed(&Scenario::SAME_ROOT, reason)
}
