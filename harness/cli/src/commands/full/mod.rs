//! The commands that need the feature `all-commands`.

mod check_guard;
mod compare;
mod completions;
mod doctor;
mod draft;
mod exec;
mod grade;
mod import;
mod improve;
mod init;
mod list;
mod merge;
mod pack;
mod report;
mod run;
mod runs;
mod sandbox;
mod schema;
mod scratch;
mod serve;
mod show;
mod validate;
mod verify;
mod view;

use clap::Subcommand;

use crate::exit::Outcome;
use crate::ui::Ui;

pub(super) use report::Report;
pub(crate) use run::Live;
pub(crate) use sandbox::Sandbox;

#[derive(Debug, Subcommand)]
pub(crate) enum OtherCommand {
    Init(init::Init),
    Verify(verify::Verify),
    Run(Box<run::Run>),
    Report(report::Report),
    View(view::View),
    Runs(runs::Runs),
    Compare(compare::Compare),
    Draft(draft::Draft),
    Improve(improve::Improve),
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

impl OtherCommand {
    pub fn run(self, ui: &Ui) -> Outcome {
        match self {
            Self::Init(command) => command.run(ui),
            Self::Completions(command) => command.run(ui),
            Self::Schema(command) => command.run(ui),
            Self::Verify(command) => command.run(ui),
            Self::Run(command) => command.run(ui),
            Self::Report(command) => command.run(ui),
            Self::View(command) => command.run(ui),
            Self::Runs(command) => command.run(ui),
            Self::Compare(command) => command.run(ui),
            Self::Draft(command) => command.run(ui),
            Self::Improve(command) => command.run(ui),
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
