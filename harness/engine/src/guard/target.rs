//! What is run: a shell guard under one shell, or a probe.

use std::ffi::OsString;
use std::path::PathBuf;

use testbay_lint::facts::{FoundGuard, GuardScript};
use testbay_sandbox::Host;
use testbay_tasks::manifest::{Probe, Project};

use super::scenario::{Runs, Scenario};

/// Begins each line that the wrapper prints, as opposed to the guard.
pub(super) const MARKER: &str = "@testbay ";

/// A shell's name in reports, and its command line.
const SHELLS: [(&str, &[&str]); 4] = [
    ("dash", &["dash"]),
    ("bash", &["bash"]),
    ("busybox", &["busybox", "sh"]),
    ("zsh", &["zsh", "-f"]),
];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum TestTarget {
    Guard {
        extracted: GuardScript,
        shell: &'static str,
        command: Vec<OsString>,
        is_under_tmpdir_only: bool,
    },
    Probe {
        probe: Probe,
        project: PathBuf,
        output_root: PathBuf,
    },
}

impl TestTarget {
    /// The guard under each installed shell that fits its language, or why it cannot be run.
    pub fn of_guard(guard: &FoundGuard, host: &Host) -> Result<Vec<Self>, String> {
        if let Some(base) = guard.fixed_base.filter(|base| *base != "/tmp") {
            return Err(format!("its root is under {base}, and only /tmp can be staged"));
        }
        let wanted = match guard.shell.as_str() {
            "ash" => Some("busybox"),
            named @ ("bash" | "zsh" | "dash") => Some(named),
            _ => None,
        };
        let matching =
            SHELLS.iter().filter(|(name, _)| wanted.is_none_or(|wanted| wanted == *name));
        let installed = matching.filter_map(|(name, words)| {
            let program = host.system_program(words[0])?.into_os_string();
            let command =
                [program].into_iter().chain(words[1..].iter().map(OsString::from)).collect();
            Some(Self::Guard {
                extracted: guard.extracted.clone(),
                shell: name,
                command,
                is_under_tmpdir_only: guard.fixed_base.is_none(),
            })
        });
        let targets: Vec<Self> = installed.collect();
        if targets.is_empty() {
            Err(format!("{} is not installed", wanted.unwrap_or("a shell")))
        } else {
            Ok(targets)
        }
    }

    pub fn of_probe(project: &Project, index: usize) -> Self {
        let probe = project.manifest().guard.probes[index].clone();
        Self::Probe {
            probe,
            project: project.root().to_owned(),
            output_root: project.output_root(),
        }
    }

    pub fn probe(&self) -> Option<&Probe> {
        if let Self::Probe { probe, .. } = self { Some(probe) } else { None }
    }

    pub fn shell_name(&self) -> Option<&'static str> {
        if let Self::Guard { shell, .. } = self { Some(shell) } else { None }
    }

    pub fn makes_subfolders(&self) -> bool {
        matches!(self, Self::Guard { extracted, .. } if extracted.makes_subfolders)
    }

    pub fn is_under_tmpdir_only(&self) -> bool {
        matches!(self, Self::Guard { is_under_tmpdir_only: true, .. })
    }

    /// The scenarios to run, starting with `Scenario::FIRST`.
    pub fn scenarios(&self) -> Vec<Scenario> {
        let mut scenarios = Scenario::COMMON.to_vec();
        if let Some(probe) = self.probe() {
            if probe.override_variable.is_some() {
                scenarios.push(Scenario::OVERRIDE);
            }
            if probe.lookup.is_some() {
                scenarios.push(Scenario::LOOKUP);
            }
        }
        scenarios
    }

    /// The command line for a scenario. Each run prints a line with its root, then one with its status.
    pub fn command(&self, scenario: &Scenario) -> Vec<OsString> {
        let (mut words, body, arguments) = match self {
            Self::Guard { extracted, command, .. } => {
                let result =
                    extracted.result.as_ref().map_or(String::new(), |name| format!("${{{name}-}}"));
                (
                    command.clone(),
                    format!("{}\nprintf '\\n{MARKER}root %s\\n' \"{result}\"", extracted.script),
                    Vec::new(),
                )
            }
            Self::Probe { probe, project, .. } => {
                let command = probe
                    .lookup
                    .as_ref()
                    .filter(|_| scenario.runs == Runs::Lookup)
                    .unwrap_or(&probe.command);
                let body = format!(
                    "cd \"$1\" && said=$(sh -c \"$2\") || {{ status=$?; printf '%s\\n' \"$said\"; exit $status; }}\nprintf '{MARKER}root %s\\n' \"${{said##*\n}}\""
                );
                (vec!["/bin/sh".into()], body, vec!["sh".into(), project.into(), command.into()])
            }
        };
        // Not `guard || ...`, which would switch off a `set -e` inside it.
        let script = format!(
            "umask {}\ntestbay_guard() (\n{body}\n)\ntestbay_guard \"$@\"; printf '\\n{MARKER}status %s\\n' $?",
            scenario.umask
        );
        words.extend(["-c".into(), script.into()]);
        // Each run gets its own shell, so that a root named after `$$` differs between them and
        // fails.
        let repeat = match scenario.runs {
            Runs::Once | Runs::ThenLookup | Runs::Lookup => return [words, arguments].concat(),
            Runs::Twice => r#""$@"; "$@""#,
            Runs::TwiceAtOnce => r#""$@" & "$@"; wait"#,
        };
        [["/bin/sh", "-c", repeat, "sh"].map(OsString::from).into(), words, arguments].concat()
    }
}
