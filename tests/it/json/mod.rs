//! Every command's JSON keeps the fields and types of its sample, as programs rely on them.
//!
//! Each function in `scenarios.rs` has a file in `samples/`, which maps its command lines to what they
//! printed. `TESTBAY_RECORD_JSON=1 cargo test json::samples` adds new commands and fields, and still
//! fails on a break.

mod scenarios;
mod shape;

use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::support::{Project, repository};

/// These hand their output over to the program that they run.
const WITHOUT_JSON: [&str; 3] = ["exec", "sandbox run", "scratch lock"];

/// Makes a test of each scenario, and lists them, so that no sample counts unless a test checks it.
macro_rules! scenarios {
    ($($name:ident),*) => {
        const SCENARIOS: &[&str] = &[$(stringify!($name)),*];
        mod samples {
            $(#[test]
            fn $name() {
                if let Some(outputs) = super::scenarios::$name() {
                    outputs.assert_like_samples(stringify!($name));
                }
            })*
        }
    };
}
scenarios!(
    workspaces,
    packs,
    imports,
    lint,
    tools,
    guards,
    trials,
    suites,
    shards,
    gaps,
    editing,
    serving,
    interruption
);

/// What a scenario's commands printed.
struct Outputs {
    project: Project,
    by_command: Map<String, Value>,
}

impl Outputs {
    fn new(project: Project) -> Self {
        Self { project, by_command: Map::new() }
    }

    /// Runs the command through a shell. A `# comment` tells two runs of the same one apart.
    #[track_caller]
    fn run(&mut self, arguments: &str, status: i32) -> &mut Value {
        let script = format!("$TESTBAY --format json {arguments}");
        let mut command = self.project.program("sh");
        command.env("TESTBAY_SCRATCH_ROOT", self.project.path("../tmp/scratch"));
        let output = command.args(["-c", &script]).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {output:?}");
        self.add(arguments, &output.stdout)
    }

    fn add(&mut self, arguments: &str, stdout: &[u8]) -> &mut Value {
        assert!(!self.by_command.contains_key(arguments), "`{arguments}` was run twice");
        let temp_folder = self.project.path("").parent().unwrap().display().to_string();
        let text = String::from_utf8_lossy(stdout).replace(&temp_folder, "/sample");
        self.by_command.entry(arguments).or_insert(text.parse().unwrap())
    }

    fn assert_like_samples(self, scenario: &str) {
        let samples = read_samples(scenario);
        let mut breaks = Vec::new();
        for (arguments, sample) in &samples {
            let found = match self.by_command.get(arguments) {
                Some(output) => shape::breaks(sample, output),
                None => vec!["it is no longer run".to_owned()],
            };
            breaks.extend(found.iter().map(|problem| format!("`{arguments}`: {problem}")));
        }
        assert!(breaks.is_empty(), "programs rely on this JSON:\n{}", breaks.join("\n"));

        if std::env::var_os("TESTBAY_RECORD_JSON").is_some() {
            let mut recorded = samples;
            for (arguments, output) in &self.by_command {
                // A sample that lacks nothing stays, or its times and ids would change for no reason.
                if recorded.get(arguments).is_none_or(|old| !shape::breaks(output, old).is_empty())
                {
                    recorded.insert(arguments.clone(), shape::shortened(output));
                }
            }
            std::fs::write(sample_file(scenario), format!("{:#}\n", Value::from(recorded)))
                .unwrap();
            return;
        }
        for arguments in self.by_command.keys() {
            assert!(
                samples.contains_key(arguments),
                "`{arguments}` has no sample; run this test with TESTBAY_RECORD_JSON=1"
            );
        }
    }
}

fn sample_file(scenario: &str) -> PathBuf {
    repository().join(format!("tests/it/json/samples/{scenario}.json"))
}

/// Empty for a scenario that has not been recorded yet.
fn read_samples(scenario: &str) -> Map<String, Value> {
    std::fs::read(sample_file(scenario))
        .map_or_else(|_| Map::new(), |bytes| serde_json::from_slice(&bytes).unwrap())
}

/// The commands that can be run, such as `pin` and `pack add`.
fn command_names(parent: &clap::Command) -> Vec<String> {
    let mut names = Vec::new();
    for command in parent.get_subcommands() {
        let name = command.get_name();
        if !command.has_subcommands() {
            names.push(name.to_owned());
        }
        names.extend(command_names(command).iter().map(|inner| format!("{name} {inner}")));
    }
    names
}

#[test]
fn every_command_has_a_sample() {
    let results: Vec<String> = SCENARIOS
        .iter()
        .flat_map(|scenario| read_samples(scenario))
        .filter(|(_, sample)| !sample["error"]["kind"].is_string())
        .map(|(arguments, _)| format!("{arguments} "))
        .collect();
    let mut unsampled = command_names(&testbay::command());
    unsampled.retain(|name| !results.iter().any(|line| line.starts_with(&format!("{name} "))));
    unsampled.sort();
    assert_eq!(unsampled, WITHOUT_JSON, "run each new command in a scenario, and record it");
}
