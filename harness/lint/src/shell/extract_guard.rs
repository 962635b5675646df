//! Extracting a guard from a script, so that it can be run without the rest of the skill.
//!
//! The result keeps the script's own text and control flow. Statements that do not affect the root
//! are replaced by `true`, so a program that a guard would not use is never run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::ast::{
    Assignment, Branch, Command, Invocation, Kind, Modifier, Piece, Redirect, Statement, Word,
};
use super::expand::expand;
use super::programs::is_fatal;
use super::roots::is_in_root;
use crate::facts::GuardScript;
use crate::syntax::{Snippet, mask, mentions_temp};
use crate::value::Variables;

/// Programs that take part in a guard when they are given the root.
const STEPS: &[&str] = &["mkdir", "install", "chmod", "chown", "test", "touch", "mktemp"];
/// Programs that only work out a value or steer the script.
const HELPERS: &[&str] = &[
    "", "set", "umask", "exit", "return", "break", "continue", "true", "false", ":", "echo",
    "printf", "id", "whoami", "date", "dirname", "basename", "stat", "ls", "find", "readlink",
    "realpath", "cut", "tr", "awk", "sed", "grep", "head", "od", "uname", "shift", "pwd",
];

/// Variables that the shell or the scenario sets.
const PROVIDED: &[&str] =
    &["TMPDIR", "UID", "EUID", "USER", "LOGNAME", "HOME", "PWD", "PPID", "RANDOM"];

struct Extractor<'a> {
    text: &'a str,
    /// The variables that hold the root or a path in it, and inside functions, the parameters.
    root_variables: BTreeSet<&'a str>,
    /// `root_variables`, and every variable that the kept commands read.
    needed_variables: BTreeSet<&'a str>,
    functions: BTreeMap<&'a str, &'a Statement>,
    /// The functions that take part in the guard.
    guard_functions: BTreeSet<&'a str>,
    called: BTreeSet<&'a str>,
    /// Where the guard's last step ends. Commands that change the root before this offset are kept.
    last_step: usize,
    /// Where the script enters the root, after which a relative path is in it too.
    enters_root: Option<usize>,
    /// The variables that kept assignments take from outside.
    inputs: BTreeSet<&'a str>,
    edits: Vec<(Range<usize>, &'static str)>,
}

/// `None` if the script only names a root, and takes no step to guard or make it.
pub(super) fn extract(
    code: &Snippet<'_>,
    script: &Statement,
    variables: &Variables,
) -> Option<GuardScript> {
    let commands = all_commands(script);
    let mut extractor = Extractor {
        text: &code.text,
        root_variables: variables
            .iter()
            .filter(|(_, value)| is_in_root(value))
            .map(|(name, _)| name.as_str())
            .collect(),
        needed_variables: BTreeSet::new(),
        functions: script.functions(),
        guard_functions: BTreeSet::new(),
        called: BTreeSet::new(),
        last_step: 0,
        enters_root: None,
        inputs: BTreeSet::new(),
        edits: Vec::new(),
    };
    extractor.follow_root(&commands);
    let enters = |command: &&&Command| {
        command.program() == "cd"
            && command.arguments().iter().any(|word| extractor.names_root(word))
    };
    extractor.enters_root = commands.iter().find(enters).map(|command| command.range.start);
    let steps: Vec<&Command> =
        commands.iter().copied().filter(|command| extractor.is_step(command)).collect();
    let is_guarding = |command: &&Command| match command.program() {
        "test" => command
            .arguments()
            .iter()
            .any(|word| matches!(word.literal(), Some("-L" | "-h" | "-O"))),
        program => matches!(program, "mkdir" | "install" | "chmod"),
    };
    let calls_guard = |command: &&Command| extractor.guard_functions.contains(command.program());
    steps.iter().copied().find(is_guarding)?;
    extractor.last_step = steps
        .iter()
        .copied()
        .rfind(|command| is_guarding(command) || calls_guard(command))?
        .range
        .end;

    // Each round may find more variables that the kept commands need.
    for _ in 0..6 {
        extractor.edits.clear();
        extractor.prune(script, false, true);
    }
    let uncalled = extractor.guard_functions.iter().copied().rfind(|name| {
        !extractor.called.contains(name)
            && mentions_temp(&code.text[extractor.functions[name].range.clone()])
    });
    let mut text = extractor.edited(code.has_placeholders);
    text.extend(uncalled.map(|name| format!("\n{name} || exit")));

    // The result must be a variable that a step uses or that is chosen at run time. A path that is
    // only assigned may be the other root, kept for a later look-up.
    let mut handled = Vec::new();
    steps
        .iter()
        .flat_map(|command| &command.words)
        .for_each(|word| variables_in(word, &mut handled));
    let is_result = |assignment: &&Assignment| {
        let is_choice = matches!(
            assignment.value.pieces[..],
            [Piece::Variable { .. } | Piece::Substitution(..)]
        );
        extractor.root_variables.contains(&*assignment.name)
            && (is_choice || handled.contains(&&*assignment.name))
    };
    let assignments =
        commands.iter().filter(|command| command.declaration.as_deref() != Some("local"));
    let result = assignments
        .flat_map(|command| &command.assignments)
        .rfind(is_result)
        .map(|assignment| assignment.name.as_str());
    let is_subfolder =
        |word: &Word| expand(word, variables).temp().is_some_and(|temp| temp.names.len() > 1);
    let makes_subfolders = steps.iter().any(|command| {
        command.program() == "mkdir" && command.arguments().iter().any(is_subfolder)
    });
    Some(GuardScript { script: text, result: result.map(str::to_owned), makes_subfolders })
}

fn all_commands(statement: &Statement) -> Vec<&Command> {
    match &statement.kind {
        Kind::Command(command) => vec![command],
        _ => statement.children().into_iter().flat_map(all_commands).collect(),
    }
}

/// Whether a `test` is about a file that one of the skill's other commands would have written.
fn tests_content(command: &Command) -> bool {
    command.words.iter().any(|word| matches!(word.literal(), Some("-s" | "-f")))
}

fn variables_in<'a>(word: &'a Word, names: &mut Vec<&'a str>) {
    for piece in &word.pieces {
        match piece {
            Piece::Variable { name, modifier } => {
                names.push(name);
                if let Modifier::Default { word, .. } = modifier {
                    variables_in(word, names);
                }
            }
            Piece::Substitution(inner, _) => all_commands(inner)
                .into_iter()
                .flat_map(Command::words_and_values)
                .for_each(|word| variables_in(word, names)),
            _ => {}
        }
    }
}

impl<'a> Extractor<'a> {
    /// Follows the root into functions, and back out of them.
    fn follow_root(&mut self, commands: &[&'a Command]) {
        for _ in 0..4 {
            for command in commands {
                let Invocation { program, arguments } = command.invocation();
                if let Some((name, _)) = self
                    .functions
                    .get_key_value(program)
                    .filter(|_| arguments.iter().any(|word| self.names_root(word)))
                {
                    self.guard_functions.insert(name);
                    self.root_variables.insert("1");
                }
                for assignment in &command.assignments {
                    let passes_on = match assignment
                        .value
                        .substitutions()
                        .first()
                        .and_then(|inner| inner.first_command())
                    {
                        Some(inner) => self.guard_functions.contains(inner.program()),
                        None => {
                            matches!(assignment.value.pieces.first(), Some(Piece::Variable { name, .. }) if self.root_variables.contains(name.as_str()))
                        }
                    };
                    if passes_on {
                        self.root_variables.insert(&assignment.name);
                    }
                }
            }
            let has_step = |body: &Statement| {
                all_commands(body).into_iter().any(|command| self.is_step(command))
            };
            let guard_functions: Vec<&str> = self
                .functions
                .iter()
                .filter(|(_, body)| has_step(body))
                .map(|(name, _)| *name)
                .collect();
            self.guard_functions.extend(guard_functions);
        }
        self.needed_variables.clone_from(&self.root_variables);
    }

    fn names_root(&self, word: &Word) -> bool {
        let mut names = Vec::new();
        variables_in(word, &mut names);
        names.iter().any(|name| self.root_variables.contains(name))
            || is_in_root(&expand(word, &Variables::new()))
    }

    fn is_step(&self, command: &Command) -> bool {
        let Invocation { program, arguments } = command.invocation();
        let is_inside = self.enters_root.is_some_and(|offset| offset <= command.range.start);
        let takes_part = match program {
            "rm" | "rmdir" => command.range.start < self.last_step,
            "test" => !tests_content(command),
            "cd" | "mkdir" | "chmod" if is_inside => {
                return !arguments.iter().any(|word| word.prefix().starts_with(['/', '~']));
            }
            _ => STEPS.contains(&program),
        };
        let mut inner = command
            .words_and_values()
            .flat_map(Word::substitutions)
            .filter_map(Statement::first_command);
        self.guard_functions.contains(program)
            || inner.any(|inner| self.guard_functions.contains(inner.program()))
            || (takes_part && arguments.iter().any(|word| self.names_root(word)))
    }

    /// Whether the statement writes into the root before the guard's last step.
    fn writes_early(&self, statement: &Statement) -> bool {
        let is_in_root = |redirect: &Redirect| matches!(redirect, Redirect::Output(target) if self.names_root(target));
        statement.range.start < self.last_step && statement.redirects.iter().any(is_in_root)
    }

    fn is_relevant(&self, statement: &Statement) -> bool {
        match &statement.kind {
            Kind::Command(command) => {
                let is_setting = matches!(command.program(), "set" | "umask");
                let assigns = command.words.is_empty()
                    && command
                        .assignments
                        .iter()
                        .any(|assignment| self.needed_variables.contains(assignment.name.as_str()));
                let tests_wanted = command.program() == "test" && !tests_content(command) && {
                    let mut names = Vec::new();
                    command.words.iter().for_each(|word| variables_in(word, &mut names));
                    names.iter().any(|name| {
                        *name == "?"
                            || (self.needed_variables.contains(name)
                                && self.text.contains(&format!("{name}=")))
                    })
                };
                is_setting
                    || assigns
                    || tests_wanted
                    || self.writes_early(statement)
                    || self.is_step(command)
            }
            Kind::Function { name, .. } => {
                self.guard_functions.contains(name.as_str()) || self.called.contains(name.as_str())
            }
            _ => statement.children().into_iter().any(|child| self.is_relevant(child)),
        }
    }

    /// Adds the edits that remove what is not part of the guard.
    ///
    /// With `depends_on_step`, the statement runs because of a step's result, so all of it that is
    /// safe to run is kept. A removed command becomes `true` or `false`, by `assumed_success`.
    fn prune(&mut self, statement: &'a Statement, depends_on_step: bool, assumed_success: bool) {
        match &statement.kind {
            Kind::Command(command) => self.prune_command(statement, command, assumed_success),
            Kind::Unparsed => self.edits.push((statement.range.clone(), "true")),
            Kind::Sequence(all) => {
                for next in all {
                    if depends_on_step || self.is_relevant(next) {
                        self.prune(next, depends_on_step, assumed_success)
                    } else {
                        self.edits.push((next.range.clone(), "true"))
                    }
                }
            }
            Kind::Not(inner) => self.prune(inner, depends_on_step, !assumed_success),
            Kind::If(branches, otherwise) => {
                let branches_depend_on_step = depends_on_step
                    || branches.iter().any(|branch| self.is_relevant(&branch.condition));
                for Branch { condition, body } in branches {
                    let is_only_way = !branches_depend_on_step
                        && self.is_relevant(body)
                        && otherwise.as_ref().is_none_or(|other| !self.is_relevant(other));
                    match (&condition.kind, is_only_way) {
                        (Kind::Sequence(tests), true) => {
                            self.edits.extend(tests.iter().map(|test| (test.range.clone(), "true")))
                        }
                        _ => self.prune(condition, true, false),
                    }
                    self.prune(body, branches_depend_on_step, true);
                }
                otherwise.iter().for_each(|body| self.prune(body, branches_depend_on_step, true));
            }
            Kind::While { condition, until, body } => {
                self.prune(condition, true, *until);
                self.prune(body, true, true);
            }
            Kind::For { body, .. } => self.prune(body, true, true),
            // A short function is kept whole. A long one, or one that reads `$#`, is probably
            // `main`, so only its relevant statements are kept.
            Kind::Function { body, .. } => self.prune(
                body,
                body.range.len() < 1200 && !self.text[body.range.clone()].contains("$#"),
                true,
            ),
            _ => statement
                .children()
                .into_iter()
                .for_each(|child| self.prune(child, true, assumed_success)),
        }
    }

    fn prune_command(
        &mut self,
        statement: &'a Statement,
        command: &'a Command,
        assumed_success: bool,
    ) {
        let program = command.program();
        let is_own = self.functions.contains_key(program);
        let is_nameless = program.is_empty() && !command.words.is_empty();
        let has_heredoc =
            statement.redirects.iter().any(|redirect| matches!(redirect, Redirect::Heredoc(_)));
        if is_nameless
            || !(is_own || program == "test" || HELPERS.contains(&program) || self.is_step(command))
        {
            let replacement = if is_fatal(program) {
                "exit 1"
            } else if assumed_success {
                "true"
            } else {
                "false"
            };
            let end = command
                .words
                .last()
                .map_or(command.range.end, |last| last.range.end.max(command.range.end));
            self.edits.push((
                command.range.start..if has_heredoc || self.writes_early(statement) {
                    end
                } else {
                    end.max(statement.range.end)
                },
                replacement,
            ));
            return;
        }
        self.called.extend(self.functions.get_key_value(program).map(|(name, _)| *name));
        for assignment in &command.assignments {
            for (index, piece) in assignment.value.pieces.iter().enumerate() {
                // A variable with a default, or one that starts a path, may be an override: it stays unset.
                if let Piece::Variable { name, modifier } = piece
                    && (matches!(modifier, Modifier::Required)
                        || (index > 0 && matches!(modifier, Modifier::None)))
                    && !PROVIDED.contains(&name.as_str())
                    && !self.text.contains(&format!("{name}="))
                {
                    self.inputs.insert(name);
                }
            }
        }
        for word in command.words_and_values() {
            let mut names = Vec::new();
            variables_in(word, &mut names);
            self.needed_variables.extend(names);
            for inner in word.substitutions() {
                let programs: Vec<&str> =
                    all_commands(inner).into_iter().map(|command| command.program()).collect();
                self.called.extend(
                    programs
                        .iter()
                        .filter_map(|program| Some(*self.functions.get_key_value(program)?.0)),
                );
                if !programs.iter().all(|program| {
                    HELPERS.contains(program)
                        || *program == "mktemp"
                        || self.functions.contains_key(program)
                }) {
                    self.edits.push((inner.range.clone(), "placeholder"));
                }
            }
        }
    }

    fn edited(&mut self, has_placeholders: bool) -> String {
        let placeholders = if has_placeholders { mask(self.text).placeholders } else { Vec::new() };
        self.edits.extend(placeholders.into_iter().map(|range| (range, "placeholder")));
        self.edits.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
        let (mut text, mut position) = (String::new(), 0);
        for (range, replacement) in &self.edits {
            if range.start >= position {
                text.extend([&self.text[position..range.start], replacement]);
                position = range.start + self.text[range.clone()].trim_end().len();
            }
        }
        text.push_str(&self.text[position..]);
        // Comments and no-op lines at either end are dropped, so that copies of a guard in
        // different skills compare equal and run once.
        let is_no_op = |line: &str| {
            line.trim().is_empty()
                || line.split(';').all(|part| matches!(part, "true" | " true" | ""))
        };
        let lines: Vec<&str> =
            text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
        let start = lines.iter().position(|line| !is_no_op(line)).unwrap_or(0);
        let end = lines.iter().rposition(|line| !is_no_op(line)).map_or(start, |last| last + 1);
        let inputs = self.inputs.iter().filter_map(|name| match name.chars().next()? {
            '1'..='9' => Some("set -- placeholder placeholder placeholder".to_owned()),
            first if first.is_alphabetic() || first == '_' => Some(format!("{name}=placeholder")),
            _ => None,
        });
        inputs
            .chain(lines[start..end].iter().map(|line| line.trim_start().to_owned()))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
