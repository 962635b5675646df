//! Real Claude Code on a mock service over TLS: what the gateway costs, how well the default `-j` does, and how much of
//! each request a prompt cache could serve.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};

use super::measure::{Table, once, time_interleaved};
use super::project::Project;
use crate::hosted::Hosted;
use crate::mock_model::{self, script, shell_step};

const REPLY_TIME: Duration = Duration::from_secs(4);
/// Starts Claude Code as its preset does, but with the real key, through a plain tunnel.
const MANIFEST: &str = r#"
[[agent]]
id = "tunnel"
command = "claude -p --verbose --output-format stream-json --permission-mode bypassPermissions"
stream = "claude"
env = ["ANTHROPIC_API_KEY"]
network = ["api.anthropic.com"]
skills_dir = ".claude/skills"
variables = { IS_SANDBOX = "1", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1", DISABLE_AUTOUPDATER = "1", DISABLE_TELEMETRY = "1" }
"#;

pub fn run(testbay: &Path, table: &mut Table) -> anyhow::Result<()> {
    let project = Project::new(testbay)?;
    write_project(&project)?;
    let time = |program: &Path, service: &Hosted, arguments: &str| {
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .current_dir(project.path())
            .env("HOME", project.path().join("home"))
            .stderr(std::process::Stdio::null());
        once(
            service.connect(&mut command).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            &[0],
        )
    };

    let quick = Hosted::start(project.path(), mock_model::answer);
    let one_trial = |agent| {
        time(testbay, &quick, &format!("run -q busy --no-ablate --repetitions 1 --agent {agent}"))
    };
    let [gateway, tunnel] =
        time_interleaved(21, [&mut || one_trial("claude"), &mut || one_trial("tunnel")])?;
    table.ratio("a trial of 10 calls: gateway / plain tunnel", gateway, tunnel, 1.05);

    let slow = Hosted::start(project.path(), |request| {
        std::thread::sleep(if request.contains("Case ") { REPLY_TIME } else { Duration::ZERO });
        mock_model::answer(request)
    });
    let trials = |flags: &str| time(testbay, &slow, &format!("run -q kit --agent claude{flags}"));
    trials("")?;
    let shares = shared_starts(&slow.requests());
    let [least, most] =
        [f64::min, f64::max].map(|pick| shares.iter().copied().reduce(pick).unwrap_or(0.0) * 100.0);
    println!("start of a request that its arm had sent before: {least:.1}% to {most:.1}%");
    let [default, few @ ..] = time_interleaved(
        3,
        [&mut || trials(""), &mut || trials(" -j 6"), &mut || trials(" -j 9"), &mut || {
            trials(" -j 18")
        }],
    )?;
    let best = few.into_iter().min_by_key(|sample| sample.time).context("no sample")?;
    table.ratio("18 trials, 4 s a reply: default / best -j", default, best, 1.3);
    table.note("the same: default / -j 2", default, trials(" -j 2")?);
    table.note("the same: default / --budget none", default, trials(" --budget none")?);
    for flags in ["", " --concurrency 8"] {
        let peer = time(
            "claude".as_ref(),
            &slow,
            &format!("plugin eval kit --trust-plugin --no-publish{flags}"),
        )?;
        table.note(&format!("the same: default / `claude plugin eval{flags}`"), default, peer);
    }
    Ok(())
}

fn write_project(project: &Project) -> anyhow::Result<()> {
    let steps: Vec<Value> =
        (0..9).map(|_| shell_step("claude", "true")).chain([json!({ "say": "Done." })]).collect();
    project.write("testbay.toml", MANIFEST)?;
    project.write("home/.keep", "")?;
    project.write("busy/SKILL.md", "---\nname: busy\ndescription: Works.\n---\n")?;
    project.write(
        "busy/evals/evals.json",
        &json!([{ "prompt": script(steps.into()), "must_contain": "Done" }]).to_string(),
    )?;
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#)?;
    project.write(
        "kit/skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: Keeps work neat.\n---\n",
    )?;
    for case in 1..=3 {
        project.write(&format!("kit/evals/case-{case}/prompt.md"), &format!("Case {case}."))?;
        project.write(
            &format!("kit/evals/case-{case}/graders/done.md"),
            "---\ntype: regex\npattern: Done\n---\n",
        )?;
    }
    Ok(())
}

/// For each of one arm's requests after the first, the longest prefix that it shares with an earlier request, as a
/// fraction of its length. A cache reads the tools first, then the system prompt, and then the messages.
fn shared_starts(requests: &[String]) -> Vec<f64> {
    let in_cache_order = |request: &String| {
        let mut body: Value = request.split_once("\r\n\r\n")?.1.parse().ok()?;
        // Claude Code's line for billing has a hash of the prompt, with or without testbay.
        body["system"]
            .as_array_mut()?
            .retain(|block| !block.to_string().contains("x-anthropic-billing-header"));
        Some(format!("{}{}{}", body["tools"], body["system"], body["messages"]))
    };
    let of_arm = requests.iter().filter(|request| request.contains("Keeps work neat"));
    let texts: Vec<String> = of_arm.filter_map(in_cache_order).collect();
    let share = |(index, text): (usize, &String)| {
        let shared = |earlier: &String| {
            earlier.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count()
        };
        Some(texts[..index].iter().map(shared).max()? as f64 / text.len() as f64)
    };
    texts.iter().enumerate().filter_map(share).collect()
}
