//! The rows of `constructs` that a script reaches with no test of the platform and no fallback.

use std::ops::Range;

use super::constructs::{CONSTRUCTS, MAX_ARGUMENTS, matching_row};
use super::context::has_word;
use crate::shell::ast::{Command, Kind, Piece, Statement, WRAPPERS, Word};
use crate::skill_facts::{Construct, Pattern, Platform};
use crate::syntax::Snippet;

/// A condition with one of these, in lower case, chooses by platform.
const PLATFORM_TESTS: [&str; 22] = [
    "uname",
    "ostype",
    "darwin",
    "linux",
    "macos",
    "mac",
    "bsd",
    "gnu",
    "os",
    "platform",
    "kernel",
    "msys",
    "--version",
    "--help",
    "command -v",
    "which",
    "type",
    "hash",
    "bash_versinfo",
    "bash_version",
    "has",
    "have",
];
/// Of those, the ones that do not merely look for some program.
const SYSTEM_TESTS: [&str; 4] = ["uname", "ostype", "darwin", "linux"];

pub(super) fn constructs(
    code: &Snippet<'_>,
    script: &Statement,
) -> Vec<(Range<usize>, &'static Construct)> {
    let mut walk =
        Walk { code, found: Vec::new(), has_left_other_systems: false, bash_check: None };
    walk.statement(script);
    if let Some(check) = walk.bash_check {
        // A function that is defined before the check is most likely called after it.
        let functions = script.functions();
        let is_checked = |at: usize| {
            at > check || functions.values().any(|function| function.range.contains(&at))
        };
        walk.found
            .retain(|(range, row)| row.platform != Platform::Bash4 || !is_checked(range.start));
    }
    walk.found
}

/// Visits the statements that run on every platform.
struct Walk<'a> {
    code: &'a Snippet<'a>,
    found: Vec<(Range<usize>, &'static Construct)>,
    /// An earlier test of the system can end the script, so the rest runs on one system only.
    has_left_other_systems: bool,
    /// The offset of the first test of bash's version that can end the script.
    bash_check: Option<usize>,
}

impl Walk<'_> {
    fn statement(&mut self, statement: &Statement) {
        if self.has_left_other_systems {
            return;
        }
        let condition = match &statement.kind {
            Kind::If(branches, _) => branches.iter().find_map(|branch| {
                let parts = branch.condition.children();
                let range = parts.first()?.range.start..parts.last()?.range.end;
                self.chooses_by_platform(&self.code.text[range.clone()].to_lowercase())
                    .then_some(range)
            }),
            Kind::Case { value, .. } => Some(value.range.clone()),
            Kind::Chain(first, links) => links
                .first()
                .and(first.first_command())
                .filter(|command| {
                    matches!(command.program(), "test" | "which" | "type" | "hash" | "uname" | "")
                })
                .map(|_| first.range.clone()),
            _ => None,
        };
        if let Some(condition) = condition.map(|range| self.code.text[range].to_lowercase())
            && self.chooses_by_platform(&condition)
        {
            let leaves = self.may_end_script(statement);
            self.has_left_other_systems = leaves && has_word(&condition, &SYSTEM_TESTS);
            if leaves && has_word(&condition, &["bash_versinfo", "bash_version"]) {
                self.bash_check.get_or_insert(statement.range.start);
            }
            return;
        }
        match &statement.kind {
            Kind::Command(command) => self.command(command),
            Kind::Chain(_, links)
                if links.iter().any(|link| !link.is_and && is_fallback(&link.statement)) =>
            {
                return;
            }
            // A command that is tried as a condition has the other branch for its fallback.
            Kind::If(branches, otherwise)
                if (otherwise.is_some() || branches.len() > 1)
                    && !constructs(self.code, &branches[0].condition).is_empty() =>
            {
                return;
            }
            // The `else` of a test that tries a program is the fallback, if it runs the same program.
            Kind::If(branches, Some(otherwise))
                if branches[0].condition.first_command().is_some_and(|tried| {
                    let is_tried = |row: &Construct| row.program() == tried.program();
                    // The table comes first: walking each `else` twice doubles the time with each level of nesting.
                    CONSTRUCTS.iter().any(is_tried)
                        && constructs(self.code, otherwise).iter().any(|(_, row)| is_tried(row))
                }) =>
            {
                return;
            }
            _ => {}
        }
        self.operators(statement);
        for word in statement.words() {
            self.expansions(word);
            word.substitutions().into_iter().for_each(|inner| self.statement(inner));
        }
        statement.children().into_iter().for_each(|child| self.statement(child));
    }

    /// An `exit` that depends on something more than the platform does not count.
    fn may_end_script(&self, statement: &Statement) -> bool {
        let ends = |branch: &Statement| {
            let last = if let Kind::Sequence(all) = &branch.kind {
                all.last().unwrap_or(branch)
            } else {
                branch
            };
            !matches!(last.kind, Kind::If(..) | Kind::Chain(..) | Kind::Case { .. })
                && has_word(&self.code.text[last.range.clone()], &["exit", "exec", "die"])
        };
        let is_about_bash = self.code.text[statement.range.clone()].contains("BASH_VERS");
        (is_about_bash
            && has_word(&self.code.text[statement.range.clone()], &["exit", "exec", "die"]))
            || (!matches!(statement.kind, Kind::Case { .. })
                && statement.children().into_iter().any(ends))
    }

    /// A search for a program counts only if it is for one that the table names.
    fn chooses_by_platform(&self, condition: &str) -> bool {
        let lookups = ["command -v", "which", "type", "hash", "has", "have"];
        let names_a_row = || {
            CONSTRUCTS
                .iter()
                .map(Construct::program)
                .any(|program| has_word(condition, &[program, &format!("g{program}")]))
        };
        let tests_system = PLATFORM_TESTS
            .iter()
            .any(|word| !lookups.contains(word) && has_word(condition, &[word]));
        tests_system || (has_word(condition, &lookups) && names_a_row())
    }

    fn command(&mut self, command: &Command) {
        if let Some(keyword) = &command.declaration {
            let options: Vec<&str> = command.declared.iter().map(String::as_str).collect();
            self.found
                .extend(matching_row(keyword, &options).map(|row| (command.range.clone(), row)));
        }
        // A program also runs after a wrapper such as `sudo`, and as the command of `xargs` or `find -exec`.
        let mut may_run = true;
        for (index, word) in command.words.iter().enumerate().take(MAX_ARGUMENTS) {
            let name = word.program_name();
            if may_run && !(index > 0 && command.words[index - 1].literal() == Some("-v")) {
                let rest = command.words[index + 1..].iter().take(MAX_ARGUMENTS);
                let arguments: Vec<&str> = rest
                    .map(|word| {
                        word.literal()
                            .or(Some(word.prefix()).filter(|start| start.starts_with('-')))
                            .unwrap_or("$")
                    })
                    .collect();
                self.found.extend(
                    matching_row(name, &arguments)
                        .map(|row| (word.range.start..command.range.end.max(word.range.end), row)),
                );
            }
            let is_setting = word.literal().is_none_or(|text| {
                text.starts_with(|c: char| "-{".contains(c) || c.is_ascii_digit())
                    || text.contains('=')
            });
            may_run = matches!(name, "-exec" | "-execdir")
                || (may_run
                    && (WRAPPERS.contains(&name) || name == "xargs" || (index > 0 && is_setting)));
        }
    }

    fn expansions(&mut self, word: &Word) {
        for piece in &word.pieces {
            // The name and its operator alone, so not `${text%%^}`.
            let Piece::Opaque(text) = piece else { continue };
            let rest = text
                .strip_prefix("${")
                .unwrap_or_default()
                .trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            let row = CONSTRUCTS.iter().find(
                |row| matches!(row.pattern, Pattern::Expansion(ends) if ends.contains(&rest)),
            );
            self.found.extend(row.map(|row| (word.range.clone(), row)));
        }
    }

    /// The syntax tree keeps no operators, so they are looked for in the gaps between its nodes.
    fn operators(&mut self, statement: &Statement) {
        let gaps: Vec<Range<usize>> = match &statement.kind {
            Kind::Pipeline(stages) => {
                stages.windows(2).map(|pair| pair[0].range.end..pair[1].range.start).collect()
            }
            Kind::Command(command) => {
                std::iter::once(command.range.end..statement.range.end).collect()
            }
            _ => return,
        };
        for gap in gaps {
            let text = self.code.text.get(gap.clone()).unwrap_or_default().trim_start();
            for row in CONSTRUCTS {
                if let Pattern::Operator(operator) = row.pattern
                    && text.starts_with(operator)
                {
                    let start = gap.end - text.len();
                    self.found.push((start..start + operator.len(), row));
                }
            }
        }
    }
}

/// Whether what follows `||` does the job another way, as opposed to giving up or ignoring the failure.
fn is_fallback(statement: &Statement) -> bool {
    let gives_up = |command: &Command| {
        matches!(
            command.program(),
            "true" | ":" | "exit" | "return" | "die" | "fail" | "continue" | "break" | "false"
        )
    };
    matches!(statement.kind, Kind::Command(_) | Kind::Pipeline(_) | Kind::Subshell(_))
        && !statement.first_command().is_some_and(gives_up)
}
