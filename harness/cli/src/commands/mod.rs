//! One file per command: its arguments, its call into the library, and its output.

#[cfg(feature = "all-commands")]
mod check_guard;
mod clean;
#[cfg(feature = "all-commands")]
mod completions;
#[cfg(feature = "all-commands")]
mod doctor;
#[cfg(feature = "all-commands")]
mod exec;
#[cfg(feature = "all-commands")]
mod grade;
#[cfg(feature = "all-commands")]
mod import;
#[cfg(feature = "all-commands")]
mod init;
mod lint;
#[cfg(feature = "all-commands")]
mod list;
#[cfg(feature = "all-commands")]
mod merge;
#[cfg(feature = "all-commands")]
mod pack;
mod pin;
mod prepare;
#[cfg(feature = "all-commands")]
mod report;
#[cfg(feature = "all-commands")]
mod run;
#[cfg(feature = "all-commands")]
mod sandbox;
#[cfg(feature = "all-commands")]
mod schema;
#[cfg(feature = "all-commands")]
mod scratch;
#[cfg(feature = "all-commands")]
mod serve;
#[cfg(feature = "all-commands")]
mod show;
#[cfg(feature = "all-commands")]
mod validate;
#[cfg(feature = "all-commands")]
mod verify;

use clap::Subcommand;
use testbay_lint::Scope;

use crate::exit::{Error, Outcome};
use crate::options::globals::Format;
use crate::ui::Ui;

#[cfg(feature = "all-commands")]
pub(crate) use sandbox::Sandbox;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Prepare(prepare::Prepare),
    Pin(pin::Pin),
    Clean(clean::Clean),
    Lint(lint::Lint),
    LintScratch(lint::LintScratch),
    #[cfg(feature = "all-commands")]
    #[command(flatten)]
    Other(OtherCommand),
}

// The commands that a short build leaves out.
#[cfg(feature = "all-commands")]
#[derive(Debug, Subcommand)]
pub(crate) enum OtherCommand {
    Init(init::Init),
    Verify(verify::Verify),
    Run(Box<run::Run>),
    Report(report::Report),
    Merge(merge::Merge),
    Exec(exec::Exec),
    Serve(serve::Serve),
    Grade(grade::Grade),
    Validate(validate::Validate),
    #[command(subcommand)]
    Import(import::Import),
    #[command(subcommand)]
    Pack(pack::Pack),
    List(list::List),
    Show(show::Show),
    CheckGuard(check_guard::CheckGuard),
    #[command(subcommand)]
    Scratch(scratch::Scratch),
    #[command(subcommand)]
    Sandbox(Sandbox),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
    Schema(schema::Schema),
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
            Self::Other(OtherCommand::Report(_)) => report::Report::FORMATS,
            _ => &[Format::Human, Format::Json],
        }
    }
}

#[cfg(feature = "all-commands")]
impl OtherCommand {
    fn run(self, ui: &Ui) -> Outcome {
        match self {
            Self::Init(command) => command.run(ui),
            Self::Completions(command) => command.run(ui),
            Self::Schema(command) => command.run(ui),
            Self::Verify(command) => command.run(ui),
            Self::Run(command) => command.run(ui),
            Self::Report(command) => command.run(ui),
            Self::Merge(command) => command.run(ui),
            Self::Exec(command) => command.run(ui),
            Self::Serve(command) => command.run(ui),
            Self::Grade(command) => command.run(ui),
            Self::Validate(command) => command.run(ui),
            Self::Import(command) => command.run(ui),
            Self::Pack(command) => command.run(ui),
            Self::List(command) => command.run(ui),
            Self::Show(command) => command.run(ui),
            Self::CheckGuard(command) => command.run(ui),
            Self::Scratch(command) => command.run(ui),
            Self::Sandbox(command) => command.run(ui),
            Self::Doctor(command) => command.run(ui),
        }
    }
}
