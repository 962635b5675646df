//! Presets, ACP agents, and what an agent can be given.

mod acp;
mod custom_presets;
mod keys;
mod odd_skills;
mod programs;
mod providers;
mod quota;
mod settings;

use std::process::Command;

use assert_cmd::assert::{Assert, OutputAssertExt};
use serde_json::json;

use crate::support::{Project, stdout};
use crate::trials::Run;

const SKILL: &str = "---\nname: tidy\ndescription: Be neat.\n---\nThe secret rule.\n";

/// A manifest with one task, which passes if the final reply has `wanted`.
fn task(prompt: &str, keys: &str, wanted: &str) -> String {
    format!(
        "[[task]]\nid = 't'\nprompt_text = {}\n{keys}\n[[task.check]]\nanswer = {{ contains = {} }}\n",
        json!(prompt),
        json!(wanted)
    )
}

/// A project with the skill `tidy`; `None` where no sandbox works.
fn project(manifest: &str) -> Option<Project> {
    crate::backends::has_sandbox().then(|| Project::new(manifest).file("tidy/SKILL.md", SKILL))
}

/// A script that stands in for a vendor's program. Returns a PATH that has it first.
fn install(project: &Project, name: &str, script: &str) -> String {
    use std::os::unix::fs::PermissionsExt;
    let folder = project.path("../bin");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
    for path in [folder.join(name), folder.clone()] {
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    format!("{}:{}", folder.canonicalize().unwrap().display(), std::env::var("PATH").unwrap())
}

fn command(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = project.command(&format!("run --unlocked --retries 0 {arguments}"));
    command.envs(variables.iter().copied());
    command
}

fn attempt(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Assert {
    command(project, arguments, variables).output().unwrap().assert()
}

#[track_caller]
fn run(project: &Project, arguments: &str, variables: &[(&str, &str)], status: i32) -> Run {
    let assert = attempt(project, &format!("--format json {arguments}"), variables);
    Run(stdout(&assert.code(status)).parse().unwrap())
}
