//! Finding `EXIT` traps that read a function's local variable.

use std::collections::{BTreeMap, BTreeSet};

use super::ast::{Command, Kind, Statement};
use super::programs::runs_mktemp;
use crate::facts::Named;
use crate::syntax::{Snippet, variables_read};

pub(super) fn on_locals(code: &Snippet<'_>, script: &Statement) -> Vec<Named> {
    let functions = script.functions();
    functions.values().filter_map(|body| in_function(code, body, &functions)).collect()
}

fn in_function(
    code: &Snippet<'_>,
    body: &Statement,
    functions: &BTreeMap<&str, &Statement>,
) -> Option<Named> {
    let mut commands = Vec::new();
    own_commands(body, &mut commands);
    // A later trap replaces an earlier one, as `trap - EXIT` does.
    let is_exit_trap = |command: &&&Command| {
        command.program() == "trap"
            && command
                .arguments()
                .iter()
                .skip(1)
                .any(|signal| matches!(signal.literal(), Some("EXIT" | "0")))
    };
    let trap = commands.iter().rfind(is_exit_trap)?;
    // The variable is still there if the function itself ends the script.
    let last = body.children().last().and_then(|last| {
        if let Kind::Command(command) = &last.kind { command.words.first() } else { None }
    });
    if last.is_some_and(|program| matches!(program.program_name(), "exit" | "exec")) {
        return None;
    }
    let declarations = commands.iter().filter(|command| {
        command.declares_locals()
            && !command
                .declared
                .iter()
                .any(|option| option.starts_with('-') && option.contains('g'))
    });
    let locals: BTreeSet<&String> = declarations
        .flat_map(|command| {
            command
                .declared
                .iter()
                .chain(command.assignments.iter().map(|assignment| &assignment.name))
        })
        .collect();
    let assignments = commands.iter().flat_map(|command| &command.assignments);
    let temp_locals: BTreeSet<&str> = assignments
        .filter(|assignment| {
            locals.contains(&assignment.name)
                && assignment.value.substitutions().into_iter().any(runs_mktemp)
        })
        .map(|assignment| assignment.name.as_str())
        .collect();
    if temp_locals.is_empty() {
        return None;
    }

    let handler = trap.arguments().first()?;
    let written = &code.text[handler.range.clone()];
    // Between double quotes, only an escaped `$` waits for the trap to run.
    let is_deferred = |at: usize| {
        written.starts_with('\'') || written[..at].trim_end_matches('{').ends_with("\\$")
    };
    let is_spliced = |at: usize| {
        written[..at].matches('\'').count().is_multiple_of(2) && written.starts_with('\'')
    };
    let direct = variables_read(written).filter(|(at, _)| is_deferred(*at) && !is_spliced(*at));
    let called = written.split(['\'', '"', ' ', ';']).filter_map(|name| functions.get(name));
    let in_called = called.flat_map(|function| variables_read(&code.text[function.range.clone()]));
    let (_, name) = direct.chain(in_called).find(|(_, name)| temp_locals.contains(name))?;
    Some(Named { span: code.span(trap.range.clone()), name: name.to_owned() })
}

/// The commands that run in this function's own shell.
fn own_commands<'s>(statement: &'s Statement, commands: &mut Vec<&'s Command>) {
    match &statement.kind {
        Kind::Command(command) => commands.push(command),
        Kind::Function { .. } | Kind::Subshell(_) | Kind::Pipeline(_) => {}
        _ => statement.children().into_iter().for_each(|child| own_commands(child, commands)),
    }
}
