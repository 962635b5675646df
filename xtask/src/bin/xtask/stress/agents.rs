//! Agents that misbehave, beside two that do not. Those named `wrong-*` must fail, and the rest pass.

use std::time::Instant;

use anyhow::ensure;

use crate::test_project::{TestProject, expect_verdicts, trials};

const SOLVE: &str = "echo 42 > answer";
const MAX_MEMORY_MIB: f64 = 200.0;
const MAX_DISK_KIB: u64 = 100 << 10;

pub fn run(is_full: bool) -> anyhow::Result<()> {
    let flood = if is_full { 4_000_000_000_u64 } else { 200_000_000 };
    let (brief, stream) = ("timeout = '1s'", "stream = 'testbay'");
    let agents = [
        ("wrong-hangs", "sleep 600".to_owned(), brief),
        ("wrong-ignores-term", "trap '' TERM; while :; do sleep 1; done".to_owned(), brief),
        ("wrong-stops-itself", "kill -STOP $$".to_owned(), brief),
        (
            "wrong-daemon",
            format!("setsid sh -c 'sleep 1; {SOLVE}; sleep 600' > /dev/null 2>&1 &"),
            "",
        ),
        ("floods", format!("yes | head -c {flood}; head -c {flood} /dev/zero >&2; {SOLVE}"), ""),
        ("floods-one-line", format!("printf '{{'; head -c {flood} /dev/zero; {SOLVE}"), stream),
        (
            "floods-events",
            format!(
                "yes \"{{\\\"type\\\":\\\"message\\\",\\\"text\\\":\\\"$(seq -s, 999)\\\"}}\" | head -c {}; {SOLVE}",
                flood / 4
            ),
            stream,
        ),
        ("wrong-memory", "tail /dev/zero".to_owned(), "memory = '64 MiB'"),
        (
            "wrong-forks",
            "i=0; while [ $i -lt 500 ]; do sleep 600 & i=$((i + 1)); done; sleep 600".to_owned(),
            "processes = 40",
        ),
        ("wrong-fifo", "mkfifo answer check.sh".to_owned(), ""),
        ("wrong-loop", "ln -s answer answer; ln -s . up".to_owned(), ""),
        (
            "sparse",
            format!(
                "for n in 1 2 3; do truncate -s 500G $n.img; done; truncate -s 500G 0/0; {SOLVE}"
            ),
            "",
        ),
        ("deep", format!("{SOLVE}; perl -e 'mkdir \"d\" and chdir \"d\" for 1..5000'"), ""),
        ("shut", format!("{SOLVE}; chmod -R 0 0/* 1; chmod 0 0 answer ~ ."), ""),
    ];
    let table = |(id, command, keys): &(&str, String, &str)| {
        format!("\n[[agent]]\nid = '{id}'\ncommand = '''\n{command}\n'''\n{keys}\n")
    };
    let project = TestProject::new(&agents.iter().map(table).collect::<String>())?;
    let began = Instant::now();

    let printed = std::fs::File::create(project.path("../printed"))?;
    let peak = peak_mib(project.command("run -j 4")?.stdout(printed))?;

    let run = std::fs::read_to_string(project.path("../printed"))?.parse()?;
    expect_verdicts(&run, agents.len() + 2)?;
    let disk: u64 = project.shell("du -sk .testbay 2> /dev/null | cut -f 1")?.parse()?;
    ensure!(
        peak < MAX_MEMORY_MIB && disk < MAX_DISK_KIB,
        "testbay took {peak:.0} MiB of memory and {disk} KiB of disk"
    );
    project.json("report")?;
    project.json("clean --all")?;
    println!(
        "{} agents in {:.0?}, {peak:.0} MiB of memory and {} MiB of disk: ok",
        trials(&run).len(),
        began.elapsed(),
        disk >> 10
    );
    Ok(())
}

/// Runs a command to its end, and gives its own peak memory, without its children's.
fn peak_mib(command: &mut std::process::Command) -> anyhow::Result<f64> {
    let (mut child, mut kibibytes) = (command.spawn()?, 0.0);
    while child.try_wait()?.is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok()
        });
        kibibytes = peak.unwrap_or(kibibytes);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Ok(kibibytes / 1024.0)
}
