//! `kill -9` at a random moment of each command that writes.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fastrand::Rng;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

use crate::subject::{Subject, expect_verdicts};

const COMMIT: &str =
    "git add -A; git -c user.name=test -c user.email=test@example.com commit -qm change";

/// Runs a command, and kills it unless it ends first.
type Kill<'a> = &'a mut dyn FnMut(&str) -> anyhow::Result<()>;
/// Sets one round up, has its command killed, and checks what is left.
type Round = fn(&Subject, usize, Kill<'_>) -> anyhow::Result<()>;

const ROUNDS: [(&str, Round); 7] = [
    ("pin", pin),
    ("prepare", prepare),
    ("run", run_matrix),
    ("pack add", pack_add),
    ("pack update", pack_update),
    ("merge", merge),
    ("lint-scratch --fix", fix),
];

pub fn run(kills: usize, random: &mut Rng) -> anyhow::Result<()> {
    // Whatever outlives a killed command becomes our child, where it can be seen.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    for (index, (name, round)) in ROUNDS.iter().enumerate() {
        let (subject, wanted) = (Subject::new("")?, (kills + index) / ROUNDS.len());
        let (mut landed, mut rounds, mut whole_time) = (0, 0, None::<Duration>);
        while landed < wanted {
            let mut kill = |arguments: &str| {
                let mut child = subject.command(arguments)?.stdout(Stdio::null()).spawn()?;
                let began = Instant::now();
                if let Some(time) = whole_time {
                    std::thread::sleep(time.mul_f64(random.f64()));
                    child.kill()?;
                }
                let status = child.wait()?;
                ensure!(status.success() || status.signal() == Some(9), "it ended with {status}");
                // The first round shows how long it takes, and any that ends early shows better.
                whole_time = if status.success() { Some(began.elapsed()) } else { whole_time };
                landed += usize::from(!status.success());
                expect_no_orphans()
            };
            round(&subject, rounds, &mut kill)
                .with_context(|| format!("round {rounds} of `{name}`"))?;
            rounds += 1;
        }
        println!("{name:<20} {landed:>4} kills landed in {rounds} rounds: ok");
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

/// A draft that is whole may be left, in the instant before its rename. One in part may not.
fn expect_no_partial_drafts(
    subject: &Subject,
    is_whole: impl Fn(&[u8]) -> bool,
) -> anyhow::Result<()> {
    subject.find(".testbay-*.tmp")?.iter().try_for_each(|draft| {
        ensure!(is_whole(&std::fs::read(draft)?), "{} is partial", draft.display());
        Ok(std::fs::remove_file(draft)?)
    })
}

fn pin(subject: &Subject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    let lock = || std::fs::read(subject.path("testbay.lock"));
    let before = lock()?;
    subject.write("start/round", &round.to_string())?;
    kill("pin")?;
    let left = lock()?;
    subject.json("pin")?;
    let after = lock()?;
    ensure!(left == before || left == after, "the lock is neither the old one nor the new");
    expect_no_partial_drafts(subject, |draft| draft == after)
}

fn prepare(subject: &Subject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    kill("prepare")?;
    for attempt in subject.find("attempt-*")? {
        subject.json(&format!("verify {}", attempt.display()))?;
    }
    subject.json("prepare")?;
    subject.json("clean")?;
    ensure!(subject.shell("ls -A .testbay")? == ".gitignore", "`clean` left something");
    Ok(())
}

fn run_matrix(subject: &Subject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const RUN: &str = "run --repetitions 2 --keep failed";
    kill(RUN)?;
    ensure!(
        subject.find("attempt-*")?.len() == subject.find("prepared.json")?.len(),
        "an attempt is partial"
    );
    let results =
        subject.find("result.json")?.into_iter().map(|path| Ok((std::fs::read(&path)?, path)));
    let results = results.collect::<anyhow::Result<Vec<_>>>()?;
    let next = if subject.find("run-*")?.is_empty() { RUN } else { "run --resume latest" };
    expect_verdicts(&subject.json(next)?, 4)?;
    ensure!(subject.find("result.json")?.len() == 4, "a finished trial was done again");
    for (content, path) in results {
        ensure!(std::fs::read(&path)? == content, "{} was not kept", path.display());
    }
    subject.json("clean").map(drop)
}

/// The commit that the pack is at, if it is installed. Every version in sight must be whole.
fn installed(subject: &Subject) -> anyhow::Result<Option<String>> {
    let pack = &subject.json("pack list")?["packs"][0];
    ensure!(pack.is_null() || pack["valid"] == true, "the pack is damaged: {pack}");
    subject.shell(r#"for v in "$TESTBAY_HOME"/packs/subject@*; do [ ! -e "$v" ] || [ "$(find "$v" -type f | wc -l)" -eq "$(git ls-files | wc -l)" ] || exit 1; done"#)?;
    Ok(pack["commit"].as_str().map(str::to_owned))
}

fn pack_add(subject: &Subject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    if round == 0 {
        subject.shell(&format!("git init -q; {COMMIT}"))?;
    }
    kill("pack add .")?;
    installed(subject)?;
    subject.json("pack add .")?;
    ensure!(installed(subject)?.is_some(), "the pack is not installed");
    subject.json("pack remove subject")?;
    ensure!(
        subject.shell("ls -A \"$TESTBAY_HOME/packs\"")? == "registry.json",
        "the store is not empty"
    );
    Ok(())
}

fn pack_update(subject: &Subject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    // Begun afresh now and then, as every version is kept and looked at.
    if round.is_multiple_of(5) {
        subject.shell(&format!("git init -q; echo {round}a > round; {COMMIT}; $TESTBAY pack remove subject || true; $TESTBAY pack add ."))?;
    }
    let before = installed(subject)?;
    let head =
        Some(subject.shell(&format!("echo {round}b > round; {COMMIT}; git rev-parse HEAD"))?);
    kill("pack update subject")?;
    ensure!([&before, &head].contains(&&installed(subject)?), "the pack is at neither commit");
    subject.json("show subject:t")?;
    subject.json("pack update subject")?;
    ensure!(installed(subject)? == head, "the next update did not take");
    Ok(())
}

fn merge(subject: &Subject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const MERGE: &str = "merge --job j --into merged";
    if round == 0 {
        subject.shell(
            "for i in 1 2; do TESTBAY_JOB=j $TESTBAY run --shard $i/2 --repetitions 6; done",
        )?;
    }
    kill(MERGE)?;
    if !subject.path("merged").exists() {
        expect_verdicts(&subject.json(MERGE)?, 12)?;
    }
    let report = subject.json("report merged")?;
    ensure!(
        report["partial"] == false && report["agents"][0]["passed"] == 6,
        "the merged run is not whole"
    );
    Ok(std::fs::remove_dir_all(subject.path("merged"))?)
}

fn fix(subject: &Subject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    const FAULTY: &str = "d=$(mktemp -d -t a-XXXXXX) || exit 1\n";
    let names = (0..8).map(|n| format!("skill/{n}.sh"));
    let contents = || {
        names
            .clone()
            .map(|name| std::fs::read_to_string(subject.path(&name)))
            .collect::<Result<Vec<_>, _>>()
    };
    names.clone().try_for_each(|name| subject.write(&name, FAULTY))?;
    kill("lint-scratch --fix skill")?;
    let left = contents()?;
    subject.json("lint-scratch --fix skill")?;
    let fixed = contents()?.remove(0);
    ensure!(
        fixed != FAULTY && left.iter().all(|text| text == FAULTY || *text == fixed),
        "a file is partial"
    );
    expect_no_partial_drafts(subject, |draft| draft == fixed.as_bytes())
}
