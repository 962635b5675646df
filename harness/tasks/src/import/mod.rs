//! Turning other people's task sets into ordinary pinned projects. Nothing in a source is executed.

mod dockerfile;
mod exercism;
mod harbor;
mod harbor_environment;
mod image;
mod manifest_text;
mod patchground;
mod project_writer;
mod shell;
mod source;
mod three_branch;

use std::path::{Path, PathBuf};

use serde::Serialize;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Dir, NewFolder};
use testbay_base::progress::Monitor;

use crate::manifest::Project;
use crate::model::Id;
use crate::workspace;
use project_writer::ProjectWriter;

#[derive(Debug, Clone)]
pub struct Request {
    pub format: Format,
    /// The folder or repository to read.
    pub source: PathBuf,
    /// For `three-branch`: a folder with `<id>.md` or `<id>.txt` for each task.
    pub prompts: Option<PathBuf>,
    /// For `three-branch`: the command that runs the tests, in place of pytest.
    pub command: Option<String>,
    /// For `exercism`: only these languages, unless empty.
    pub languages: Vec<String>,
}

impl Request {
    /// Everything in `source`.
    pub fn new(format: Format, source: impl Into<PathBuf>) -> Self {
        Self { format, source: source.into(), prompts: None, command: None, languages: Vec::new() }
    }
}

/// A foreign layout of tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A repository with `<id>_baseline`, `<id>_test` and `<id>_golden` branches.
    ThreeBranch,
    Exercism,
    Harbor,
    /// patchground's packs and challenges.
    Patchground,
}

/// The project that was written.
#[derive(Debug, Clone, Serialize)]
pub struct Imported {
    pub project: PathBuf,
    pub tasks: Vec<Id>,
    /// What was left out, or needs attention.
    pub warnings: Vec<String>,
}

/// The source is not what its format says.
#[derive(Debug, thiserror::Error)]
#[error("cannot import {}: {reason}", testbay_base::text::printable(&path.to_string_lossy()))]
struct BadSource {
    path: PathBuf,
    reason: String,
}

fn source_error(path: &Path, reason: impl Into<String>) -> Error {
    Error::caused_by(Kind::Source, BadSource { path: path.to_owned(), reason: reason.into() })
}

/// Writes a project into a folder that is absent or empty. It appears whole, or not at all.
pub fn import(request: &Request, into: &Path, monitor: &Monitor) -> Result<Imported, Error> {
    let folder = NewFolder::begin(into)?.ok_or_else(|| Error::occupied(into))?;
    let warnings = convert(request, folder.dir(), monitor)?;
    let pinned = workspace::pin(&Project::load(folder.dir().path())?, &[], monitor)?;
    let tasks = pinned.tasks.into_iter().map(|task| task.id).collect();
    Ok(Imported { project: folder.publish()?, tasks, warnings })
}

/// Writes a project that is not pinned yet into a private folder, and gives the warnings.
pub(crate) fn convert(
    request: &Request,
    into: &Dir,
    monitor: &Monitor,
) -> Result<Vec<String>, Error> {
    let source = request
        .source
        .canonicalize()
        .map_err(|error| source_error(&request.source, error.to_string()))?;
    if !source.is_dir() {
        return Err(source_error(&source, "it is not a folder"));
    }
    let mut writer = ProjectWriter::new(into, monitor);
    match request.format {
        Format::ThreeBranch => three_branch::convert(&source, request, &mut writer)?,
        Format::Exercism => exercism::convert(&source, &request.languages, &mut writer)?,
        Format::Harbor => harbor::convert(&source, &mut writer)?,
        Format::Patchground => patchground::convert(&source, &mut writer)?,
    }
    writer.finish()
}
