//! A pack and a project that uses it, for the tests of the store and the gate.

use serde_json::Value;

use crate::support::Project;
use crate::trials::{self, TASK, text};

pub const HEADER: &str = "[pack]\nname = 'demo'\nversion = '1.0'\ndescription = 'Demo'\n";

/// An empty project, with the repository of pack `demo` beside it at `../demo`. Its one task is `t`.
pub fn with_source(manifest: &str) -> Option<Project> {
    let project = trials::project("")?;
    project.sh("mkdir ../demo; mv prompt.md start solution hidden ../demo; git init -q ../demo");
    commit(&project, manifest);
    Some(project)
}

/// [`with_source`], with the pack added. Also gives what `pack add` printed.
pub fn installed() -> Option<(Project, Value)> {
    let project = with_source(TASK)?;
    let added = project.json("pack add ../demo", 0);
    Some((project, added))
}

pub fn commit(project: &Project, manifest: &str) {
    project.write("../demo/testbay.toml", format!("{HEADER}{manifest}"));
    project.sh("cd ../demo; git add -A; git commit -q --allow-empty -m change");
}

/// Changes a file in the store, as only someone who is determined could.
pub fn tamper(project: &Project, added: &Value, file: &str) {
    let path = format!("{}/{file}", text(&added["path"]));
    project.sh(&format!("chmod u+w '{path}'; echo 'exit 1' > '{path}'"));
}
