//! Benchmarks. Each figure is a ratio to a baseline that is timed alternately, which cancels out
//! the machine's speed.

mod attempts;
mod build;
mod environments;
mod guard;
mod lint;
mod measure;
mod models;
mod prepare;
mod project;
mod run;
mod sandbox;
mod view;

use std::path::PathBuf;

use anyhow::Context;
use xshell::{Shell, cmd};

#[derive(clap::Subcommand)]
pub enum Bench {
    /// `prepare` beside `cp -a` and beside hashing alone
    Prepare(prepare::Options),
    /// `lint-scratch` beside ripgrep and `cat`
    Lint(lint::Options),
    /// `sandbox run` beside a bare bubblewrap launch
    Sandbox,
    /// `run` on trivial trials beside bare bubblewrap launches
    Run,
    /// Claude Code on a mock service: the gateway beside a tunnel, and the default -j beside the best
    Models,
    /// Many attempts at a large fixture, as copies and as overlays, beside `cp -a`
    Attempts(project::Place),
    /// 50 trials of a task whose `setup` installs 30,000 files, with a snapshot and without
    Setup,
    /// Trials on a cached image, beside bare bubblewrap launches on it and `podman run`
    Image(environments::ImageOptions),
    /// `check-guard` beside the bare launches that it involves
    Guard(guard::Options),
    /// Opening a run of 10,000 trials in Chromium, beside one of 100; needs Playwright for Python
    View,
    /// A cold `cargo xtask` beside the released commit's, and a short xtask beside a whole one
    Build,
}

impl Bench {
    pub fn run(self, shell: &Shell) -> anyhow::Result<()> {
        // `TESTBAY` names a finished build, to measure as another user or to measure another commit.
        let testbay = || {
            std::env::var_os("TESTBAY")
                .map_or_else(|| release_build(shell), |built| Ok(built.into()))
        };
        let mut table = measure::Table::default();
        match self {
            Self::Prepare(options) => prepare::run(&options, &testbay()?, &mut table)?,
            Self::Guard(options) => guard::run(&options, &testbay()?, &mut table)?,
            Self::Attempts(place) => attempts::run(&place, &testbay()?, &mut table)?,
            Self::Setup => environments::setup(&testbay()?, &mut table)?,
            Self::Image(options) => environments::image(&options, &testbay()?, &mut table)?,
            Self::Build => build::run(shell, &mut table)?,
            Self::Run => run::run(&testbay()?, &mut table)?,
            Self::View => view::run(&testbay()?, &mut table)?,
            Self::Models => models::run(&testbay()?, &mut table)?,
            Self::Sandbox => sandbox::run(&testbay()?, &mut table)?,
            Self::Lint(options) => lint::run(&options, &testbay()?, &mut table)?,
        }
        table.finish()
    }
}

fn release_build(shell: &Shell) -> anyhow::Result<PathBuf> {
    let messages =
        cmd!(shell, "cargo build --release --bin testbay --message-format json-render-diagnostics")
            .read()?;
    let artifacts =
        messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let mut executables =
        artifacts.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    executables.next_back().context("cargo built no executable")
}
