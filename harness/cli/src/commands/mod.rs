//! One file per command: its arguments, its call into the library, and its output.

mod clean;
#[cfg(feature = "all-commands")]
pub(crate) mod full;
mod lint;
mod pin;
mod prepare;

use clap::Subcommand;
use testbay_lint::Scope;

use crate::exit::{Error, Outcome};
use crate::options::globals::Format;
use crate::ui::Ui;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Prepare(prepare::Prepare),
    Pin(pin::Pin),
    Clean(clean::Clean),
    Lint(lint::Lint),
    LintScratch(lint::LintScratch),
    #[cfg(feature = "all-commands")]
    #[command(flatten)]
    Other(full::OtherCommand),
}

impl Command {
    pub fn run(self, ui: &Ui) -> Outcome {
        let formats = self.formats();
        if !formats.contains(&ui.format()) {
            let names: Vec<String> = formats.iter().map(|format| format.name()).collect();
            let (given, names) = (ui.format().name(), names.join(", "));
            return Err(Error::usage(format!(
                "this command has no `{given}` format; choose from {names}"
            )));
        }
        match self {
            Self::Pin(command) => command.run(ui),
            Self::Prepare(command) => command.run(ui),
            Self::Clean(command) => command.run(ui),
            Self::Lint(command) => command.flags.run(Scope::All, ui),
            Self::LintScratch(command) => command.flags.run(Scope::TempFiles, ui),
            #[cfg(feature = "all-commands")]
            Self::Other(command) => command.run(ui),
        }
    }

    fn formats(&self) -> &'static [Format] {
        match self {
            Self::Lint(_) | Self::LintScratch(_) => lint::LintFlags::FORMATS,
            #[cfg(feature = "all-commands")]
            Self::Other(full::OtherCommand::Report(_)) => full::Report::FORMATS,
            _ => &[Format::Human, Format::Json],
        }
    }
}
