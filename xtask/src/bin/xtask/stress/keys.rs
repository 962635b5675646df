//! A real suite through the vendors' programs on a mock service over TLS, with kills and interrupts at random moments.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::hosted::{Hosted, KEY};
use crate::mock_model::{self, script, shell_step};
use crate::test_project::{TestProject, describe_output, trials};

const STOPS: usize = 50;
const OWN_SECRET: &str = "own-secret-9876543210";
const AGENTS: [(&str, &str); 4] = [
    ("claude", "claude-opus-5-6"),
    ("codex", "gpt-6.3-astra"),
    ("gemini", "gemini-3.5-flash"),
    ("opencode", "anthropic/claude-sonnet-5"),
];
/// The second copy is reversed, which no redaction would catch.
const DUMP: &str =
    "env | tee ~/plain plain; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | rev > dump";

pub fn run(skill: &Path, random: &mut fastrand::Rng) -> anyhow::Result<()> {
    let agent = |(id, model)| {
        format!("[[agent]]\nid = '{id}'\npreset = '{id}'\nmodel = '{model}'\nenv = ['OWN_TOKEN']\n")
    };
    let project = TestProject::new(&AGENTS.map(agent).concat())?;
    let skill = skill.canonicalize()?;
    let count_files =
        |text: &str| project.shell(&format!("grep -rlF -- '{text}' . ../tmp | wc -l"));
    let backwards: String = KEY.chars().rev().collect();
    let expect_no_secret = || {
        [KEY, &backwards, OWN_SECRET].iter().try_for_each(|text| {
            ensure!(count_files(text)? == "0", "{text} is in a file");
            Ok(())
        })
    };
    let mut rounds = Vec::new();
    for (preset, _) in AGENTS {
        let service =
            Hosted::start(&project.path("../tmp"), move |request| dumps_first(preset, request));
        let mut command =
            project.command(&format!("run --no-ablate --repetitions 1 --agent {preset}"))?;
        service.connect(command.arg(&skill).env("OWN_TOKEN", OWN_SECRET));
        let (began, output) = (Instant::now(), command.output()?);
        ensure!(output.status.success(), "{preset}: {}", describe_output(&output));
        let (time, finished) = (began.elapsed(), serde_json::from_slice::<Value>(&output.stdout)?);
        let mut counted = [0, 0];
        for trial in trials(&finished) {
            let root = Path::new(trial["attempt_root"].as_str().context("a trial has no folder")?);
            ensure!(
                std::fs::read_to_string(root.join("workspace/dump"))?.contains("=NEKOT_NWO"),
                "{preset} saw no variables"
            );
            let result: Value = std::fs::read_to_string(root.join("result.json"))?.parse()?;
            for (total, name) in counted.iter_mut().zip(["input_tokens", "output_tokens"]) {
                *total += ["agent_run", "judge_run"]
                    .iter()
                    .filter_map(|run| result[run]["usage"][name].as_u64())
                    .sum::<u64>();
            }
        }
        ensure!(
            counted == service.tokens(),
            "{preset}: counted {counted:?} of {:?} tokens",
            service.tokens()
        );
        println!(
            "{preset:<9} {} trials, and all {counted:?} tokens counted: ok",
            trials(&finished).len()
        );
        command.stdout(Stdio::null()).stderr(Stdio::null());
        rounds.push((command, time));
    }
    expect_no_secret()?;
    let (mut landed, mut masked) = (0, 0);
    while landed < STOPS {
        project.json("clean --all")?;
        let (command, time) = &mut rounds[landed % AGENTS.len()];
        let mut running = command.spawn()?;
        std::thread::sleep(time.mul_f64(random.f64()));
        kill_process(
            Pid::from_child(&running),
            if random.bool() { Signal::KILL } else { Signal::INT },
        )?;
        landed += usize::from(!running.wait()?.success());
        ensure!(count_files(KEY)? == "0", "the key is in a file before any clean-up");
        project.json("list")?;
        expect_no_secret()?;
        masked += usize::from(!project.find("masks.json")?.is_empty());
    }
    println!(
        "{landed} kills and interrupts landed, {masked} of them after a secret had been written: ok"
    );
    Ok(())
}

/// Answers as if the prompt had begun by asking for [`DUMP`].
fn dumps_first(preset: &str, request: &str) -> (u16, String) {
    let (head, body) = request.split_once("\r\n\r\n").unwrap_or_default();
    let mut body: Value = body.parse().unwrap_or_default();
    let steps = script(json!([shell_step(preset, DUMP), { "say": "Done." }]));
    for key in ["/messages", "/input", "/contents"] {
        if let Some(messages) = body.pointer_mut(key).and_then(Value::as_array_mut) {
            messages.insert(0, json!({ "role": "user", "content": steps }));
        }
    }
    mock_model::answer(&format!("{head}\r\n\r\n{body}"))
}
