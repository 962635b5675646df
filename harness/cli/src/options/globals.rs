//! The options that every command takes.

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::{Args, ColorChoice, ValueEnum};

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Globals {
    /// Use this manifest, not the nearest testbay.toml
    #[arg(long, global = true, value_name = "PATH")]
    pub manifest: Option<PathBuf>,
    /// How to print results [default: human]
    #[arg(long, global = true, value_enum)]
    pub format: Option<Format>,
    /// When to use colour
    #[arg(long, global = true, value_enum, default_value_t, value_name = "WHEN")]
    pub color: ColorChoice,
    /// Print results and errors only
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// How much to do at once [default: the number of processors]
    #[arg(short, long, global = true, value_name = "N")]
    pub jobs: Option<NonZeroU16>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Human,
    Json,
    Concise,
    Sarif,
    Github,
    Html,
    Markdown,
    Junit,
    Csv,
    Atif,
    Benchmark,
}

impl Format {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}
