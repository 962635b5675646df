//! The top help page, which lists the commands by job. clap has only one heading for commands.

use std::fmt::Write;

use clap::Command;

/// The common jobs come first. A command that is not here is listed under the last heading.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Test a skill or an agent", &["run", "view", "compare", "report", "runs", "show", "doctor"]),
    ("Write evals, and improve a skill", &["init", "draft", "improve"]),
    ("Check a skill's files", &["lint", "lint-scratch", "check-guard"]),
    ("Write and share tasks", &["list", "pin", "verify", "validate", "import", "pack"]),
    ("Do one step by hand", &["prepare", "exec", "serve", "grade", "merge", "clean"]),
    ("Use from a script", &["sandbox", "scratch"]),
    ("Other", &["completions", "schema"]),
];

#[cfg(feature = "all-commands")]
const EXAMPLES: &str = "Examples:\n  testbay run skills/pdf\n  testbay view\n  testbay lint skills\n  testbay init && testbay run\n\n`testbay COMMAND --help` describes a command.";
#[cfg(not(feature = "all-commands"))]
const EXAMPLES: &str = "Examples:\n  testbay prepare\n  testbay lint-scratch skills\n\nThis build has only these commands. The `testbay` package has `run` and the others too.";

/// Replaces the list of commands in the help page of `command`.
pub fn with_grouped_commands(command: Command) -> Command {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut rows: Vec<_> = command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set())
        .map(|inner| (place(inner.get_name()), inner))
        .collect();
    rows.sort_by_key(|(place, _)| *place);
    let width = rows.iter().map(|(_, inner)| inner.get_name().len()).max().unwrap_or_default();

    let mut list = String::new();
    for group in rows.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
        let _ = writeln!(list, "\n{header}{}:{header:#}", GROUPS[group[0].0.0].0);
        for (_, inner) in group {
            let about = inner.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {literal}{:width$}{literal:#}  {about}", inner.get_name());
        }
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{list}\n{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template).after_help(EXAMPLES)
}

/// The index of a command's group, and its position there.
fn place(name: &str) -> (usize, usize) {
    let in_group = |(index, (_, names)): (usize, &(&str, &[&str]))| {
        Some((index, names.iter().position(|listed| *listed == name)?))
    };
    GROUPS.iter().enumerate().find_map(in_group).unwrap_or((GROUPS.len() - 1, usize::MAX))
}
