use serde::Serialize;
use serde_json::json;
use testbay_base::text::printable;
use testbay_engine::run::PresetStatus;
use testbay_sandbox as sandbox;
use testbay_sandbox::{Host, Promise, PromiseStatus, UserSettings};

use crate::exit::{Exit, Outcome};
use crate::ui::{BAD, GOOD, Ui, WARN};

/// Test the sandbox and the agents on this machine, and say how to fix them
///
/// Each sandbox is really launched, and each promise of the best one is tried. Exits 3 if none works, if a
/// promise is broken, or if git or the settings are unusable.
/// Each installed agent is started in the sandbox against a mock service, which costs nothing. An agent that is not ready does not change the exit status.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay doctor")]
pub(crate) struct Doctor {
    /// Do not start the agents, which takes a few seconds each
    #[arg(long)]
    quick: bool,
}

#[derive(Serialize)]
struct Probe {
    name: String,
    ok: bool,
    problem: Option<String>,
    remedy: Option<&'static str>,
}

impl Probe {
    fn new(name: impl ToString, problem: Option<String>, remedy: &'static str) -> Self {
        Self {
            name: name.to_string(),
            ok: problem.is_none(),
            remedy: problem.as_ref().map(|_| remedy),
            problem,
        }
    }

    fn render(&self) -> String {
        match (&self.problem, self.remedy) {
            (Some(problem), Some(remedy)) => format!(
                "{BAD}failed{BAD:#} {}: {}\n       {remedy}\n",
                self.name,
                printable(problem)
            ),
            _ => format!("{GOOD}ok{GOOD:#}     {}\n", self.name),
        }
    }
}

#[derive(Serialize)]
struct Agent<'a> {
    #[serde(flatten)]
    status: &'a PresetStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<String>,
}

impl Agent<'_> {
    fn render(&self) -> String {
        let name = &self.status.preset;
        let mut text = match self.status.problem() {
            Some(problem) => format!("{WARN}absent{WARN:#} {name}: {problem}\n"),
            None => format!("{GOOD}ok{GOOD:#}     {name}\n"),
        };
        if let Some(url) = &self.base_url {
            text += &format!("       its base URL is {}\n", printable(url));
        }
        text
    }
}

impl Doctor {
    pub fn run(self, ui: &Ui) -> Outcome {
        let host = Host::from_env();
        let diagnoses = sandbox::diagnose(&host);
        let backend = diagnoses
            .iter()
            .find(|diagnosis| diagnosis.problem.is_none())
            .map(|diagnosis| diagnosis.backend);
        let required = [
            Probe::new(
                "git",
                testbay_base::git::probe().err().map(|error| error.to_string()),
                "install git 2.30 or later",
            ),
            Probe::new(
                "sandbox.json",
                UserSettings::load(&host).err().map(|error| error.to_string()),
                "correct or remove the file",
            ),
        ];
        let promises = backend
            .map(|backend| sandbox::self_test(&host, backend))
            .transpose()?
            .unwrap_or_default();
        let is_sound = promises.iter().all(|promise| promise.status != PromiseStatus::Broken);
        let is_usable = backend.is_some() && is_sound && required.iter().all(|probe| probe.ok);
        let backends = diagnoses.into_iter().map(|found| {
            Probe::new(found.backend, found.problem, found.remedy.unwrap_or_default())
        });
        let probes: Vec<Probe> = backends.chain(required).collect();

        let presets = PresetStatus::all(&host);
        let mut starts = Vec::new();
        for PresetStatus { preset, .. } in
            presets.iter().filter(|status| status.installed && is_usable && !self.quick)
        {
            ui.status(&format!("Starting {preset}"));
            let problem = testbay_engine::run::start_problem(preset, &host)?;
            starts.push(Probe::new(format!("{preset} starts in the sandbox"), problem, "update or reinstall it; if it works outside the sandbox, please report this output"));
        }
        let agent = presets
            .iter()
            .find(|status| status.problem().is_none())
            .map(|status| status.preset.as_str());
        let agents: Vec<Agent<'_>> = presets
            .iter()
            .map(|status| Agent { status, base_url: status.shown_base_url(&host) })
            .collect();

        let result = json!({
            "ok": is_usable,
            "backend": backend,
            "checks": probes,
            "self_test": promises,
            "agent": agent,
            "agents": agents,
            "starts": starts,
        });
        ui.result(&result, || {
            let verdict = backend.map_or("No sandbox works here.".to_owned(), |backend| {
                let lines: String = promises.iter().map(render_promise).collect();
                let warning = if is_sound {
                    ""
                } else {
                    " It broke a promise, so do not trust its results; please report this output."
                };
                format!(
                    "Self-test of {backend}:\n{lines}\nCommands will run under {backend}.{warning}"
                )
            });
            let agent = agent.map_or(
                "No agent is ready, so `testbay run PATH` needs one from a manifest.".to_owned(),
                |name| format!("`testbay run PATH` will use {name}."),
            );
            let lines = probes
                .iter()
                .map(Probe::render)
                .chain(agents.iter().map(Agent::render))
                .chain(starts.iter().map(Probe::render));
            format!("{}\n{verdict}\n{agent}\n", lines.collect::<String>())
        })?;
        Ok(if is_usable { Exit::SUCCESS } else { Exit::MACHINE })
    }
}

fn render_promise(Promise { name, status, .. }: &Promise) -> String {
    match status {
        PromiseStatus::Kept => format!("{GOOD}ok{GOOD:#}     {name}\n"),
        PromiseStatus::Broken => format!("{BAD}failed{BAD:#} {name}\n"),
        PromiseStatus::Unsupported => {
            format!("{WARN}absent{WARN:#} {name}: this sandbox cannot enforce it\n")
        }
        _ => format!("{WARN}absent{WARN:#} {name}: not tried, as its program is not installed\n"),
    }
}
