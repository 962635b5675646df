//! Injected machine faults. Each must give a clear error, lose no result and not be scored.

use std::process::{Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, ensure};
use fastrand::Rng;
use serde_json::Value;

use crate::test_project::{TestProject, describe_output, expect_verdicts, trials};

/// Injects a fault, and returns whether it was triggered in this round.
type Fault = fn(&TestProject, &mut Rng) -> anyhow::Result<bool>;

const FAULTS: [(&str, Fault); 6] = [
    ("a full disk", full_disk),
    ("a read-only output folder", read_only),
    ("few file descriptors", few_descriptors),
    ("a source changing mid-copy", changing_source),
    ("16 processes on one run", concurrent_resumes),
    ("4 projects, one work folder", shared_work_folder),
];

pub fn run(rounds: usize, random: &mut Rng) -> anyhow::Result<()> {
    for (name, fault) in FAULTS {
        let (mut triggered, mut tried) = (0, 0);
        while triggered < rounds {
            ensure!(tried < 20 * rounds, "{name} does not strike");
            triggered += usize::from(
                fault(&TestProject::new("")?, random)
                    .with_context(|| format!("round {tried} of {name}"))?,
            );
            tried += 1;
        }
        println!("{name:<28} struck in {triggered} of {tried} rounds: ok");
    }
    Ok(())
}

/// Whether a command failed. If so it must name one of `causes`, and what it graded must be right.
fn failed_clearly(printed: &Value, causes: &[&str]) -> anyhow::Result<bool> {
    let (errors, graded): (Vec<_>, Vec<_>) =
        trials(printed).iter().partition(|trial| trial["status"] == "error");
    expect_verdicts(&serde_json::json!({ "trials": graded }), graded.len())?;
    let messages =
        errors.iter().map(|trial| &trial["reason"]).chain([&printed["error"]["message"]]);
    let messages: Vec<&str> = messages.filter_map(Value::as_str).collect();
    for message in &messages {
        ensure!(causes.iter().any(|cause| message.contains(cause)), "an unclear error: {message}");
    }
    Ok(!messages.is_empty())
}

fn printed(output: &Output) -> anyhow::Result<Vec<Value>> {
    let values = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .collect::<Result<Vec<_>, _>>();
    values.ok().filter(|values| !values.is_empty()).with_context(|| describe_output(output))
}

/// Goes on with the run that a fault stopped, or starts one if it never began.
const FINISH: &str = r#"if [ -e .testbay/run-*/run.json ]; then go="--resume latest"; else go="--repetitions 3"; fi; $TESTBAY run $go --format json"#;

/// Runs a script with the output root mounted using these bubblewrap options.
fn with_mount(project: &TestProject, mount: &str, script: &str) -> anyhow::Result<Vec<Value>> {
    std::fs::create_dir_all(project.path(".testbay"))?;
    let mut command = project.program("bwrap")?;
    command.args("--dev-bind / /".split(' ')).args(mount.split(' ')).arg(project.path(".testbay"));
    printed(&command.args(["sh", "-c", script]).output()?)
}

fn full_disk(project: &TestProject, random: &mut Rng) -> anyhow::Result<bool> {
    let filler = (32 << 20) - random.u32(0..3 << 20);
    let script = format!(
        "head -c {filler} /dev/zero > .testbay/filler; $TESTBAY run --repetitions 3 --format json; rm .testbay/filler; {FINISH}"
    );
    let outputs = with_mount(project, &format!("--size {} --tmpfs", 32 << 20), &script)?;
    expect_verdicts(&outputs[outputs.len() - 1], 6)?;
    failed_clearly(&outputs[0], &["free some space", "No space left"])
}

fn read_only(project: &TestProject, random: &mut Rng) -> anyhow::Result<bool> {
    project.json("run")?;
    let command =
        ["run", "prepare", "validate", "clean", "run --resume latest"][random.usize(0..5)];
    let outputs = with_mount(
        project,
        "--ro-bind .testbay",
        &format!("$TESTBAY {command} --format json; $TESTBAY report --format json"),
    )?;
    ensure!(
        outputs[outputs.len() - 1]["agents"][0]["passed"] == 1,
        "the earlier run cannot be read"
    );
    failed_clearly(&outputs[0], &["choose a writable place"])
}

fn few_descriptors(project: &TestProject, random: &mut Rng) -> anyhow::Result<bool> {
    let script = format!(
        "ulimit -n {}; exec $TESTBAY run --repetitions 3 -j 4 --format json",
        random.u32(6..70)
    );
    let triggered = failed_clearly(
        &printed(&project.program("sh")?.args(["-c", &script]).output()?)?[0],
        &["ulimit -n"],
    )?;
    expect_verdicts(&project.shell(FINISH)?.parse()?, 6)?;
    Ok(triggered)
}

fn changing_source(project: &TestProject, random: &mut Rng) -> anyhow::Result<bool> {
    let (path, is_done) = (project.path("start/2/11"), AtomicBool::new(false));
    let (original, pause) =
        (std::fs::read(&path)?, std::time::Duration::from_millis(random.u64(20..120)));
    let output = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(pause);
            while !is_done.load(Ordering::Relaxed) {
                let _ = (
                    std::fs::write(&path, vec![b'y'; original.len()]),
                    std::fs::write(&path, &original),
                );
            }
        });
        let output =
            project.command("run --repetitions 3").and_then(|mut command| Ok(command.output()?));
        is_done.store(true, Ordering::Relaxed);
        output
    })?;
    let triggered = failed_clearly(&printed(&output)?[0], &["differs from testbay.lock"])?;
    for attempt in project.find("attempt-*")? {
        ensure!(
            std::fs::read(attempt.join("workspace/2/11"))? == original,
            "{} got other bytes",
            attempt.display()
        );
    }
    expect_verdicts(&project.shell(FINISH)?.parse()?, 6)?;
    Ok(triggered)
}

fn concurrent_resumes(project: &TestProject, _: &mut Rng) -> anyhow::Result<bool> {
    project.shell("$TESTBAY run --repetitions 8; rm -r .testbay/run-*/cells")?;
    let start = |_| Ok(project.command("run --resume latest")?.stdout(Stdio::piped()).spawn()?);
    let mut triggered = false;
    for child in (0..16).map(start).collect::<anyhow::Result<Vec<_>>>()? {
        triggered |= failed_clearly(
            &printed(&child.wait_with_output()?)?[0],
            &["another testbay is at work"],
        )?;
    }
    ensure!(project.find("attempt-*")?.len() == 16, "a trial was done twice, or not at all");
    expect_verdicts(&project.shell(FINISH)?.parse()?, 16)?;
    Ok(triggered)
}

/// Without bubblewrap, the runs of all of a user's projects move their attempts through one folder.
fn shared_work_folder(project: &TestProject, _: &mut Rng) -> anyhow::Result<bool> {
    let projects = [TestProject::new("")?, TestProject::new("")?, TestProject::new("")?];
    let run = |other: &TestProject| {
        let mut command = other.command("run --no-sandbox --repetitions 2")?;
        command.env("TMPDIR", project.root.with_file_name("tmp"));
        anyhow::Ok(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?)
    };
    let runs: Vec<_> = projects.iter().chain([project]).map(run).collect::<Result<_, _>>()?;
    for run in runs {
        let output = run.wait_with_output()?;
        ensure!(output.status.success(), "{}", describe_output(&output));
        expect_verdicts(&serde_json::from_slice(&output.stdout)?, 4)?;
    }
    Ok(true)
}
