//! `kill -9` at a random moment of each command that writes.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fastrand::Rng;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

use super::{environments, evals};
use crate::test_project::{TestProject, expect_verdicts};

/// `serve` never ends by itself. This is long enough for it to set an attempt up and start listening.
const SERVING_TIME: Duration = Duration::from_millis(400);
const COMMIT: &str =
    "git add -A; git -c user.name=test -c user.email=test@example.com commit -qm change";

/// Runs a command, and kills it unless it ends first.
pub type Kill<'a> = &'a mut dyn FnMut(&str) -> anyhow::Result<()>;
/// Sets one round up, has its command killed, and checks what is left.
type Round = fn(&TestProject, usize, Kill<'_>) -> anyhow::Result<()>;

const ROUNDS: [(&str, Round); 16] = [
    ("pin", pin),
    ("prepare", prepare),
    ("run", run_matrix),
    ("pack add", pack_add),
    ("pack update", pack_update),
    ("merge", merge),
    ("lint --fix", fix),
    ("init --skill", evals::init),
    ("run SKILL --reuse", evals::run_with_reuse),
    ("grade RUN", evals::grade),
    ("draft", evals::draft),
    ("improve --apply", evals::improve),
    ("compare", evals::compare),
    ("run, with a snapshot", environments::snapshot),
    ("run, on an image", environments::image),
    ("serve", environments::serve),
];

pub fn run(kills: usize, random: &mut Rng) -> anyhow::Result<()> {
    // Become a subreaper, so that any process that outlives a killed command can be detected.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    for (index, (name, round)) in ROUNDS.iter().enumerate() {
        let (project, wanted) = (TestProject::new("")?, (kills + index) / ROUNDS.len());
        let (mut killed, mut rounds, mut full_duration) = (0, 0, None::<Duration>);
        while killed < wanted {
            let mut kill = |arguments: &str| {
                let mut child = project.command(arguments)?.stdout(Stdio::null()).spawn()?;
                let began = Instant::now();
                if let Some(time) = full_duration.or((*name == "serve").then_some(SERVING_TIME)) {
                    std::thread::sleep(time.mul_f64(random.f64()));
                    child.kill()?;
                }
                let status = child.wait()?;
                ensure!(status.success() || status.signal() == Some(9), "it ended with {status}");
                // The first round measures the full duration, and each round that finishes before
                // its kill updates it.
                full_duration =
                    if status.success() { Some(began.elapsed()) } else { full_duration };
                killed += usize::from(!status.success());
                expect_no_orphans()
            };
            round(&project, rounds, &mut kill)
                .with_context(|| format!("round {rounds} of `{name}`"))?;
            rounds += 1;
        }
        println!("{name:<22} {killed:>4} kills landed in {rounds} rounds: ok");
    }
    Ok(())
}

fn expect_no_orphans() -> anyhow::Result<()> {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(5) {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => std::thread::sleep(Duration::from_millis(2)),
            Err(_) => return Ok(()),
        }
    }
    let mut left = Vec::new();
    for pid in std::fs::read_to_string("/proc/thread-self/children")?.split_whitespace() {
        left.push(std::fs::read_to_string(format!("/proc/{pid}/cmdline"))?.replace('\0', " "));
        Pid::from_raw(pid.parse()?).map(|pid| kill_process(pid, Signal::KILL)).transpose()?;
    }
    bail!("these outlived it: {left:?}")
}

/// A kill just before the rename may leave a complete temp file, but never a partial one.
fn expect_no_partial_temp_files(
    project: &TestProject,
    is_whole: impl Fn(&[u8]) -> bool,
) -> anyhow::Result<()> {
    project.find(".testbay-*.tmp")?.iter().try_for_each(|temp_file| {
        ensure!(is_whole(&std::fs::read(temp_file)?), "{} is partial", temp_file.display());
        Ok(std::fs::remove_file(temp_file)?)
    })
}

fn pin(project: &TestProject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    let lock = || std::fs::read(project.path("testbay.lock"));
    let before = lock()?;
    project.write("start/round", &round.to_string())?;
    kill("pin")?;
    let left = lock()?;
    project.json("pin")?;
    let after = lock()?;
    ensure!(left == before || left == after, "the lock is neither the old one nor the new");
    expect_no_partial_temp_files(project, |temp_file| temp_file == after)
}

fn prepare(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    kill("prepare")?;
    for attempt in project.find("attempt-*")? {
        project.json(&format!("verify {}", attempt.display()))?;
    }
    project.json("prepare")?;
    project.json("clean --all")?;
    ensure!(project.shell("ls -A .testbay")? == ".gitignore", "`clean` left something");
    Ok(())
}

fn run_matrix(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const RUN: &str = "run --repetitions 2 --keep failed";
    kill(RUN)?;
    ensure!(
        project.find("attempt-*")?.len() == project.find("prepared.json")?.len(),
        "an attempt is partial"
    );
    let results =
        project.find("result.json")?.into_iter().map(|path| Ok((std::fs::read(&path)?, path)));
    let results = results.collect::<anyhow::Result<Vec<_>>>()?;
    let next = if project.find("run-*")?.is_empty() { RUN } else { "run --resume latest" };
    expect_verdicts(&project.json(next)?, 4)?;
    ensure!(project.find("result.json")?.len() == 4, "a finished trial was done again");
    for (content, path) in results {
        ensure!(std::fs::read(&path)? == content, "{} was not kept", path.display());
    }
    project.json("clean --all").map(drop)
}

/// The pack's commit, if it is installed. Also checks that every version in the store is complete.
fn installed(project: &TestProject) -> anyhow::Result<Option<String>> {
    let pack = &project.json("pack list")?["packs"][0];
    ensure!(pack.is_null() || pack["valid"] == true, "the pack is damaged: {pack}");
    project.shell(r#"for v in "$TESTBAY_HOME"/packs/subject@*; do [ ! -e "$v" ] || [ "$(find "$v" -type f | wc -l)" -eq "$(git ls-files | wc -l)" ] || exit 1; done"#)?;
    Ok(pack["commit"].as_str().map(str::to_owned))
}

fn pack_add(project: &TestProject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    if round == 0 {
        project.shell(&format!("git init -q; {COMMIT}"))?;
    }
    kill("pack add .")?;
    installed(project)?;
    project.json("pack add .")?;
    ensure!(installed(project)?.is_some(), "the pack is not installed");
    project.json("pack remove subject")?;
    ensure!(
        project.shell("ls -A \"$TESTBAY_HOME/packs\"")? == "registry.json",
        "the store is not empty"
    );
    Ok(())
}

fn pack_update(project: &TestProject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    // Reinstall the pack regularly, because every version is kept and checked, which slows later
    // rounds.
    if round.is_multiple_of(5) {
        project.shell(&format!("git init -q; echo {round}a > round; {COMMIT}; $TESTBAY pack remove subject || true; $TESTBAY pack add ."))?;
    }
    let before = installed(project)?;
    let head =
        Some(project.shell(&format!("echo {round}b > round; {COMMIT}; git rev-parse HEAD"))?);
    kill("pack update subject")?;
    ensure!([&before, &head].contains(&&installed(project)?), "the pack is at neither commit");
    project.json("show subject:t")?;
    project.json("pack update subject")?;
    ensure!(installed(project)? == head, "the next update did not take");
    Ok(())
}

fn merge(project: &TestProject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const MERGE: &str = "merge --job j --into merged";
    if round == 0 {
        project.shell(
            "for i in 1 2; do TESTBAY_JOB=j $TESTBAY run --shard $i/2 --repetitions 6; done",
        )?;
    }
    kill(MERGE)?;
    if !project.path("merged").exists() {
        expect_verdicts(&project.json(MERGE)?, 12)?;
    }
    let report = project.json("report merged")?;
    ensure!(
        report["partial"] == false && report["agents"][0]["passed"] == 6,
        "the merged run is not whole"
    );
    Ok(std::fs::remove_dir_all(project.path("merged"))?)
}

fn fix(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const FAULTY: &str = "d=$(mktemp -d -t a-XXXXXX) || exit 1\n";
    let names = (0..8).map(|n| format!("skill/{n}.sh"));
    let contents = || {
        names
            .clone()
            .map(|name| std::fs::read_to_string(project.path(&name)))
            .collect::<Result<Vec<_>, _>>()
    };
    names.clone().try_for_each(|name| project.write(&name, FAULTY))?;
    kill("lint --fix skill")?;
    let left = contents()?;
    project.json("lint --fix skill")?;
    let fixed = contents()?.remove(0);
    ensure!(
        fixed != FAULTY && left.iter().all(|text| text == FAULTY || *text == fixed),
        "a file is partial"
    );
    expect_no_partial_temp_files(project, |temp_file| temp_file == fixed.as_bytes())
}
