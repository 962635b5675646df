//! docs/scale/testbay.sbatch on a real Slurm of one node, on loopback, with one task killed and requeued.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::test_project::{TestProject, trials};

/// Its first attempt at one trial waits to be killed, but only where Slurm runs it.
const STALLING_AGENT: &str = r#"
[[agent]]
id = "stalls"
env = ["SLURM_ARRAY_TASK_ID"]
command = '[ "$SLURM_ARRAY_TASK_ID-$TESTBAY_REPETITION-$TESTBAY_ATTEMPT" != 2-5-1 ] || { touch stalled; sleep 600; }; echo 42 > answer'
"#;
const REPETITIONS: &str = "--repetitions 6";

/// Slurm's and munge's daemons, which are stopped in the reverse order of their start.
struct Cluster<'a> {
    project: &'a TestProject,
    daemons: Vec<Child>,
}

impl Cluster<'_> {
    fn start(project: &TestProject) -> anyhow::Result<Cluster<'_>> {
        let state = project.root.with_file_name("slurm");
        let free = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let (controller, node) = (free[0].local_addr()?.port(), free[1].local_addr()?.port());
        drop(free);
        let (at, host) = (state.display(), project.shell("uname -n | cut -d. -f1")?);
        let settings = format!(
            "ClusterName=testbay SlurmctldHost={host}(127.0.0.1) SlurmctldPort={controller} SlurmdPort={node} SlurmUser=root
             CommunicationParameters=NoInAddrAny,NoCtldInAddrAny AuthType=auth/munge AuthInfo=socket={at}/munge.socket,cred_expire=5
             StateSaveLocation={at}/state SlurmdSpoolDir={at}/spool SlurmctldPidFile={at}/controller.pid SlurmdPidFile={at}/node.pid
             ProctrackType=proctrack/linuxproc TaskPlugin=task/none JobAcctGatherType=jobacct_gather/none MpiDefault=none
             SelectType=select/cons_tres SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides MailProg=/bin/true
             SchedulerParameters=sched_interval=1,batch_sched_delay=0 ReturnToService=2"
        );
        let lines = settings.split_whitespace().collect::<Vec<_>>().join("\n");
        let nodes = format!(
            "NodeName={host} NodeAddr=127.0.0.1 CPUs=3\nPartitionName=main Nodes=ALL Default=YES State=UP"
        );
        project.write("../slurm/slurm.conf", &format!("{lines}\n{nodes}\n"))?;
        project.write("../slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")?;
        project.shell("cd ../slurm; mkdir state spool bin; head -c 128 /dev/urandom > key; ln -s \"$TESTBAY\" bin/testbay")?;
        std::fs::set_permissions(state.join("key"), PermissionsExt::from_mode(0o600))?;

        let mut cluster = Cluster { project, daemons: Vec::new() };
        cluster.spawn("munged --foreground --force --socket=$STATE/munge.socket --key-file=$STATE/key --pid-file=$STATE/munge.pid --seed-file=$STATE/seed")?;
        cluster.wait_for("test -S $STATE/munge.socket")?;
        cluster.spawn("slurmctld -D")?;
        cluster.spawn("slurmd -D")?;
        cluster.wait_for("sinfo --noheader --format=%T | grep -qx idle")?;
        Ok(cluster)
    }

    fn script(&self, command: &str) -> String {
        let state = self.project.root.with_file_name("slurm");
        format!(
            "STATE='{}'; export SLURM_CONF=$STATE/slurm.conf PATH=$STATE/bin:$PATH:/usr/sbin; {command}",
            state.display()
        )
    }

    fn spawn(&mut self, daemon: &str) -> anyhow::Result<()> {
        let script = self.script(&format!("exec {daemon} >> $STATE/log 2>&1"));
        self.daemons
            .push(self.project.program("sh")?.args(["-c", &script]).stdout(Stdio::null()).spawn()?);
        Ok(())
    }

    fn shell(&self, command: &str) -> anyhow::Result<String> {
        self.project.shell(&self.script(command))
    }

    fn wait_for(&self, condition: &str) -> anyhow::Result<()> {
        let began = Instant::now();
        while self.shell(condition).is_err() {
            if began.elapsed() > Duration::from_secs(90) {
                anyhow::bail!(
                    "`{condition}` never held:\n{}",
                    self.shell("tail -n 30 $STATE/log .testbay/*.log || true")?
                );
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        let _ = self.shell("timeout 5 scancel --full --signal=KILL --partition=main");
        for mut daemon in self.daemons.drain(..).rev() {
            let _ = (kill_process(Pid::from_child(&daemon), Signal::TERM), daemon.wait());
        }
    }
}

pub fn run() -> anyhow::Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "slurmd needs root; run this with sudo");
    let project = TestProject::new(STALLING_AGENT)?;
    project
        .shell(
            "PATH=$PATH:/usr/sbin; for p in munged slurmctld slurmd sbatch; do command -v $p; done",
        )
        .context("install slurm-wlm and munge")?;
    let alone = project.json(&format!("run {REPETITIONS}"))?;
    let cluster = Cluster::start(&project)?;

    let script = crate::repository().join("docs/scale/testbay.sbatch");
    let job = cluster.shell(&format!(
        "sbatch --parsable --array=1-3 --cpus-per-task=1 '{}' {REPETITIONS}",
        script.display()
    ))?;
    let stalled = "ls .testbay/*/cells/t--stalls/repetition-0005/attempt-000001/workspace/stalled";
    let is_idle = "test -z \"$(squeue --noheader)\"";
    cluster.wait_for(stalled)?;
    cluster.shell(&format!("scancel --batch --signal=KILL {job}_2"))?;
    cluster.wait_for(is_idle)?;
    let merge = format!("merge --job {job} --into merged");
    let refusal = project.json(&merge).err().context("an unfinished shard was merged")?.to_string();
    ensure!(refusal.contains("shard 2/3 is unfinished"), "{refusal}");
    cluster.shell(&format!("scontrol requeue {job}_2"))?;
    cluster.wait_for(is_idle)?;

    let merged = project.json(&merge)?;
    let verdicts = |run: &Value| {
        trials(run)
            .iter()
            .map(|t| ["task", "agent", "repetition", "status", "score"].map(|key| t[key].clone()))
            .collect::<Vec<_>>()
    };
    ensure!(verdicts(&merged) == verdicts(&alone), "the verdicts differ: {merged}");
    let redone = trials(&merged)
        .iter()
        .filter(|trial| {
            trial["attempt_root"].as_str().is_some_and(|root| !root.ends_with("attempt-000001"))
        })
        .count();
    ensure!(redone == 1, "{redone} trials were done again, and only the killed one should be");
    println!(
        "{}: {} verdicts from 3 array tasks, one killed and requeued, equal one machine's",
        cluster.shell("sinfo --version")?,
        trials(&merged).len()
    );
    Ok(())
}
