//! Findings that a project has accepted. They are matched by content, so their lines may move.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use testbay_base::error::Error;
use testbay_base::fs::stored::{self, Stored};
use testbay_base::fs::write_atomic;
use testbay_base::path::collapse;

use super::finding::{Finding, Report};
use super::options::Scope;

/// Its fields are a subset of the JSON report's, so a saved report also serves.
#[derive(Serialize, Deserialize)]
struct BaselineFile {
    version: u32,
    findings: Vec<Entry>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    /// Relative to the baseline's folder.
    path: String,
    rule: String,
    fingerprint: String,
}

impl Stored for BaselineFile {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 64 << 20;
    const REMEDY: &'static str = "write it again with --update-baseline";

    fn version(&self) -> u32 {
        self.version
    }
}

/// How many findings with each fingerprint each file may have.
#[derive(Debug, Default)]
pub(super) struct Baseline(HashMap<PathBuf, HashMap<String, usize>>);

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file: BaselineFile = stored::read(path)?.ok_or_else(|| {
            Error::usage(format!(
                "there is no baseline at {}; add --update-baseline to write it",
                path.display()
            ))
        })?;
        let (mut baseline, folder) = (Self::default(), folder_of(path));
        for entry in file.findings {
            let allowed = baseline.0.entry(collapse(&folder.join(entry.path))).or_default();
            *allowed.entry(entry.fingerprint).or_default() += 1;
        }
        Ok(baseline)
    }

    /// Returns a predicate that says whether a finding in this file is accepted. Each baseline
    /// entry accepts one finding, so a new duplicate is still reported.
    pub fn matcher(&self, absolute: &Path) -> impl FnMut(&Finding) -> bool + use<> {
        let mut allowed = self.0.get(absolute).cloned().unwrap_or_default();
        move |finding| match allowed.get_mut(&finding.fingerprint) {
            Some(count @ 1..) => {
                *count -= 1;
                true
            }
            _ => false,
        }
    }
}

/// Accepts the report's findings from now on. Entries for files outside `linted`, and for rules
/// outside `scope`, are kept.
pub(super) fn update(
    path: &Path,
    report: &Report,
    linted: &[PathBuf],
    scope: Scope,
) -> Result<(), Error> {
    let folder = folder_of(path);
    let mut findings =
        stored::read::<BaselineFile>(path)?.map(|file| file.findings).unwrap_or_default();
    let linted: Vec<PathBuf> = linted.iter().map(|root| resolved(root)).collect();
    findings.retain(|entry| {
        entry.rule.parse().is_ok_and(|rule| !scope.has(rule))
            || !linted.iter().any(|root| collapse(&folder.join(&entry.path)).starts_with(root))
    });
    findings.extend(report.findings.iter().map(|finding| Entry {
        path: relative(&resolved(Path::new(&finding.path)), &folder).to_string_lossy().into_owned(),
        rule: finding.rule.name().to_owned(),
        fingerprint: finding.fingerprint.clone(),
    }));
    findings.sort();
    findings.dedup_by(|a, b| a == b && a.rule == "contract");
    let file = BaselineFile { version: BaselineFile::VERSION, findings };
    Ok(write_atomic(path, &stored::encode(path, &file)?)?)
}

/// Makes `path` absolute and resolves symlinks in its folders. A symlinked file keeps its name.
pub(super) fn resolved(path: &Path) -> PathBuf {
    match path.file_name().filter(|_| !path.is_dir()) {
        Some(name) => folder_of(path).join(name),
        None => path.canonicalize().unwrap_or_else(|_| path.to_owned()),
    }
}

fn folder_of(file: &Path) -> PathBuf {
    let folder =
        file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}

pub(super) fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    let ups = from.components().skip(shared).map(|_| Component::ParentDir);
    ups.chain(path.components().skip(shared)).collect()
}
