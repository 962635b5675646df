//! Timing commands and judging the ratios.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rayon::prelude::*;

#[derive(Debug, Clone, Copy)]
pub struct Sample {
    pub time: Duration,
    pub peak_mib: f64,
}

/// Runs a command to its end, which must be one of `statuses`.
pub fn once(command: &mut Command, statuses: &[i32]) -> anyhow::Result<Sample> {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let start = Instant::now();
    let pid = command.spawn().with_context(|| format!("cannot start {command:?}"))?.id();
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals, and the child is ours and not yet waited for.
    let waited = unsafe { libc::wait4(pid.cast_signed(), &raw mut status, 0, &raw mut usage) };
    let time = start.elapsed();
    let ended_well =
        waited > 0 && libc::WIFEXITED(status) && statuses.contains(&libc::WEXITSTATUS(status));
    ensure!(ended_well, "{command:?} failed");
    let units_per_mib = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    Ok(Sample { time, peak_mib: usage.ru_maxrss as f64 / f64::from(units_per_mib) })
}

/// Times `count` runs of a command, as many at once as testbay would start.
pub fn in_parallel(count: u64, command: impl Fn() -> Command + Sync) -> anyhow::Result<Sample> {
    let start = Instant::now();
    (0..count).into_par_iter().try_for_each(|_| once(&mut command(), &[0]).map(drop))?;
    Ok(Sample { time: start.elapsed(), peak_mib: 0.0 })
}

pub type TimedCommand<'a> = &'a mut dyn FnMut() -> anyhow::Result<Sample>;

/// Runs the commands in turn, after one round to warm the caches. Returns each one's median time
/// and peak memory.
pub fn time_interleaved<const N: usize>(
    rounds: usize,
    commands: [TimedCommand<'_>; N],
) -> anyhow::Result<[Sample; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds.max(1) {
        // Rotate the order, so that no command always runs right after the same other one.
        for index in (0..N).map(|turn| (turn + round) % N) {
            let sample = commands[index]()?;
            if round > 0 {
                samples[index].push(sample);
            }
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort_by_key(|sample| sample.time);
        let peak_mib = samples.iter().map(|sample| sample.peak_mib).fold(0.0, f64::max);
        Sample { time: samples[samples.len() / 2].time, peak_mib }
    }))
}

/// Prints each figure beside its target, and remembers the misses.
#[derive(Default)]
pub struct Table {
    missed: usize,
}

impl Table {
    pub fn ratio(&mut self, what: &str, ours: Sample, baseline: Sample, at_most: f64) {
        let (ratio, figure) = compare(ours, baseline);
        self.row(what, &figure, &format!("at most {at_most}"), ratio <= at_most);
    }

    pub fn size_ratio(&mut self, what: &str, our_mib: f64, baseline_mib: f64, at_most: f64) {
        let ratio = our_mib / baseline_mib;
        let figure = format!("{our_mib} / {baseline_mib} MiB = {ratio:.3}");
        self.row(what, &figure, &format!("at most {at_most}"), ratio <= at_most);
    }

    /// A ratio that has no target.
    pub fn note(&mut self, what: &str, ours: Sample, baseline: Sample) {
        println!("{what:<58} {:>28}", compare(ours, baseline).1);
    }

    pub fn memory(&mut self, what: &str, ours: Sample, under_mib: f64) {
        let figure = format!("{:.0} MiB", ours.peak_mib);
        self.row(what, &figure, &format!("under {under_mib} MiB"), ours.peak_mib < under_mib);
    }

    fn row(&mut self, what: &str, figure: &str, target: &str, met: bool) {
        self.missed += usize::from(!met);
        println!("{what:<58} {figure:>28}  {target:<14} {}", if met { "ok" } else { "MISSED" });
    }

    pub fn finish(self) -> anyhow::Result<()> {
        ensure!(self.missed == 0, "{} missed", testbay_base::text::counted(self.missed, "target"));
        Ok(())
    }
}

fn compare(ours: Sample, baseline: Sample) -> (f64, String) {
    let ratio = ours.time.as_secs_f64() / baseline.time.as_secs_f64();
    (ratio, format!("{:.1?} / {:.1?} = {ratio:.2}", ours.time, baseline.time))
}
