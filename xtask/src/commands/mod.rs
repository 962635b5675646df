//! One file per command: its arguments, its call into the library, and its output.

mod check_guard;
mod clean;
mod completions;
mod doctor;
mod exec;
mod grade;
mod import;
mod init;
mod lint;
mod list;
mod merge;
mod pack;
mod pin;
mod prepare;
mod report;
mod run;
mod sandbox;
mod schema;
mod scratch;
mod serve;
mod show;
mod validate;
mod verify;

use clap::Subcommand;
pub(crate) use sandbox::Sandbox;
use testbay_harness::lint::Scope;

use crate::exit::{Error, Outcome};
use crate::options::globals::Format;
use crate::ui::Ui;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Init(init::Init),
    Pin(pin::Pin),
    Prepare(prepare::Prepare),
    Verify(verify::Verify),
    Clean(clean::Clean),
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
    Lint(lint::Lint),
    LintScratch(lint::LintScratch),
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
            Self::Init(command) => command.run(ui),
            Self::Completions(command) => command.run(ui),
            Self::Schema(command) => command.run(ui),
            Self::Pin(command) => command.run(ui),
            Self::Prepare(command) => command.run(ui),
            Self::Verify(command) => command.run(ui),
            Self::Clean(command) => command.run(ui),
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
            Self::Lint(command) => command.flags.run(Scope::All, ui),
            Self::LintScratch(command) => command.flags.run(Scope::TempFiles, ui),
            Self::CheckGuard(command) => command.run(ui),
            Self::Scratch(command) => command.run(ui),
            Self::Sandbox(command) => command.run(ui),
            Self::Doctor(command) => command.run(ui),
        }
    }

    fn formats(&self) -> &'static [Format] {
        match self {
            Self::Lint(_) | Self::LintScratch(_) => lint::LintFlags::FORMATS,
            Self::Report(_) => report::Report::FORMATS,
            _ => &[Format::Human, Format::Json],
        }
    }
}
