//! Collecting facts in one pass over every command, in source order, following simple assignments.

mod embedded;
mod fixable;
mod words;

use std::collections::HashSet;
use std::ops::Range;

use super::ast::{
    Assignment, Command, Invocation, Kind, Modifier, Piece, Redirect, Statement, Word,
};
use super::expand::{expand, expand_piece};
use super::programs::{FolderArguments, Role, role, runs_mktemp};
use super::recover;
use crate::facts::Usage;
use crate::reader::Reader;
use crate::syntax::{Language, Snippet, TooComplex};
use crate::value::{Part, Value, Variables};

pub(super) use words::settles_tmpdir;

pub(super) struct FactCollector<'r> {
    reader: &'r mut Reader,
    variables: Variables,
    /// The temp folder, after `cd /tmp`.
    current_folder: Option<Value>,
    /// The operands of the `-L` and `-O` tests so far. They identify a guarded path whose value is
    /// unknown.
    guarded: HashSet<String>,
    captures_mktemp: bool,
    recovered_until: usize,
    /// True in a branch that runs after TMPDIR was tested or tried. A literal `/tmp` there is a
    /// valid fallback.
    has_tried_tmpdir: bool,
}

pub(super) struct Collected {
    /// The variables at the end of the script.
    pub variables: Variables,
    /// Whether any command substitution runs mktemp.
    pub captures_mktemp: bool,
}

type VisitResult = Result<(), TooComplex>;

impl<'r> FactCollector<'r> {
    pub fn new(reader: &'r mut Reader, variables: Variables) -> Self {
        Self {
            reader,
            variables,
            current_folder: None,
            guarded: HashSet::new(),
            captures_mktemp: false,
            recovered_until: 0,
            has_tried_tmpdir: false,
        }
    }

    pub fn finish(self) -> Collected {
        Collected { variables: self.variables, captures_mktemp: self.captures_mktemp }
    }

    pub fn script(&mut self, code: &Snippet<'_>, statement: &Statement) -> VisitResult {
        match &statement.kind {
            Kind::Command(command) => self.command(code, command, &statement.redirects)?,
            Kind::Unparsed => self.recover(code, &statement.range)?,
            Kind::For { variable, items, .. } => {
                self.variables.remove(variable);
                // The body is visited only once, so the variable takes the first temp path in the
                // list.
                for item in items {
                    // A pattern lists what is there already.
                    let is_first = !self.variables.contains_key(variable)
                        && !code.text[item.range.clone()].contains('*');
                    let value = self.word(
                        code,
                        item,
                        if is_first { Usage::stored_as(variable) } else { Usage::Mention },
                    )?;
                    if is_first
                        && value
                            .temp()
                            .is_some_and(|temp| temp.names.is_empty() || temp.naming().is_some())
                    {
                        self.variables.insert(variable.clone(), value);
                    }
                }
            }
            Kind::Case { value, .. } => drop(self.word(code, value, Usage::Mention)?),
            _ => {}
        }
        let folder_before = self.current_folder.clone();
        let tried_before = self.has_tried_tmpdir;
        for (index, child) in statement.children().into_iter().enumerate() {
            self.script(code, child)?;
            let has_alternative = match &statement.kind {
                Kind::Chain(_, links) => links.get(index).is_some_and(|link| !link.is_and),
                Kind::If(branches, _) => index % 2 == 0 && index < 2 * branches.len(),
                _ => false,
            };
            self.has_tried_tmpdir |= has_alternative && reads_tmpdir(child);
        }
        self.has_tried_tmpdir = tried_before;
        if matches!(statement.kind, Kind::Subshell(_) | Kind::Function { .. }) {
            self.current_folder = folder_before;
        }
        for redirect in &statement.redirects {
            match redirect {
                Redirect::Output(target) => self.created_path(code, target, Usage::Write)?,
                Redirect::Input(source) => drop(self.word(code, source, Usage::Probe)?),
                Redirect::ToStderr | Redirect::Heredoc(_) => {}
            }
        }
        Ok(())
    }

    /// The grammar may give up in the middle of a line, so whole lines are read again, each once.
    fn recover(&mut self, code: &Snippet<'_>, unparsed: &Range<usize>) -> VisitResult {
        self.reader.note_syntax_error();
        if unparsed.end <= self.recovered_until {
            return Ok(());
        }
        let start = code.text[..unparsed.start].rfind('\n').map_or(0, |newline| newline + 1);
        let end = code.text[unparsed.end..]
            .find('\n')
            .map_or(code.text.len(), |length| unparsed.end + length);
        let lines = start.max(self.recovered_until)..end;
        // This stops recovery from recursing into the recovered lines.
        self.recovered_until = usize::MAX;
        for recovered in recover::commands(code, lines)? {
            self.script(&recovered.snippet, &recovered.script)?;
        }
        self.recovered_until = end;
        Ok(())
    }

    fn command(
        &mut self,
        code: &Snippet<'_>,
        command: &Command,
        redirects: &[Redirect],
    ) -> VisitResult {
        for assignment in &command.assignments {
            self.assignment(code, assignment, !command.words.is_empty())?;
        }
        let Invocation { program, arguments } = command.invocation();
        for word in &command.words[..command.words.len() - arguments.len()] {
            self.word(code, word, Usage::Mention)?;
        }
        let role = role(program, arguments);
        if role != Role::Remote && (role != Role::Prints || program == "trap") {
            embedded::read(self.reader, &self.variables, code, command, redirects)?;
        }
        let folders = FolderArguments::parse(if matches!(program, "install" | "mkdir") {
            arguments
        } else {
            &[]
        });
        let installs_folders = program == "install" && folders.flags.contains('d');
        match program {
            "mktemp" => {
                let call = fixable::mktemp_call(
                    code,
                    command,
                    arguments,
                    &self.variables,
                    self.has_tried_tmpdir,
                );
                self.reader.facts.mktemps.extend(call);
                // After `||`, another call may be the fallback for an unset TMPDIR.
                let rest_of_line = &code.text
                    [command.range.end..code.text.floor_char_boundary(command.range.end + 80)];
                let has_fallback =
                    rest_of_line.lines().next().is_some_and(|rest| rest.contains("|| mktemp"));
                if let Some(template) = arguments.last().filter(|_| !has_fallback) {
                    self.check_tmpdir(code, template);
                }
            }
            "install" if installs_folders => {
                let call =
                    fixable::install_call(code, command, &folders, &self.variables, &self.guarded);
                self.reader.facts.installs.extend(call);
            }
            "cd" | "pushd" => {
                let target = arguments.last().map(|word| expand(word, &self.variables));
                self.current_folder = target.filter(Value::is_temp_folder);
            }
            "git" if arguments.first().and_then(Word::literal) == Some("clone") => {
                let target = arguments
                    .last()
                    .filter(|last| last.prefix().contains(':'))
                    .zip(self.current_folder.clone());
                if let Some((url, mut path)) = target {
                    path.join(Value::text(
                        url.prefix()
                            .rsplit('/')
                            .next()
                            .unwrap_or_default()
                            .trim_end_matches(".git"),
                    ));
                    self.reader.facts.record_use(
                        path,
                        code.span(url.range.clone()),
                        Usage::MakeFolder,
                    );
                }
            }
            "test" => {
                let tested = arguments
                    .windows(2)
                    .filter(|pair| matches!(pair[0].literal(), Some("-L" | "-h" | "-O")));
                self.guarded
                    .extend(tested.map(|pair| expand(&pair[1], &self.variables).to_string()));
            }
            _ => {}
        }
        let patterns = words::shared_patterns(program, arguments, &self.variables);
        self.reader
            .facts
            .glob_deletes
            .extend(patterns.iter().map(|word| code.span(word.range.clone())));
        for (index, word) in arguments.iter().enumerate() {
            let is_last = index + 1 == arguments.len();
            match role {
                _ if program == "mktemp" => drop(self.word(code, word, Usage::Mention)?),
                _ if folders.operands.iter().any(|operand| std::ptr::eq(*operand, word))
                    && (installs_folders || program == "mkdir") =>
                {
                    self.created_path(code, word, Usage::MakeFolder)?;
                }
                Role::WritesAll => self.created_path(code, word, Usage::Write)?,
                Role::Copies if is_last => {
                    let source = index
                        .checked_sub(1)
                        .map(|before| expand(&arguments[before], &self.variables).to_string());
                    self.destination(
                        code,
                        word,
                        source
                            .as_deref()
                            .and_then(|source| source.trim_end_matches('/').rsplit('/').next()),
                    )?;
                }
                Role::Prints | Role::Remote => drop(self.word(code, word, Usage::Mention)?),
                Role::Inspects | Role::Copies | Role::MakesFolders => {
                    drop(self.word(code, word, Usage::Probe)?)
                }
                // The script that an interpreter runs is only read.
                Role::Unknown if index == 0 && Language::named(program).is_some() => {
                    drop(self.word(code, word, Usage::Probe)?)
                }
                Role::Unknown => {
                    let option = index.checked_sub(1).map(|before| arguments[before].prefix());
                    let option = Some(word.prefix())
                        .filter(|own| own.starts_with('-'))
                        .or(option)
                        .unwrap_or_default();
                    match (program, option, usage_after(option)) {
                        ("tar", "-C", _)
                        | ("unzip", "-d", _)
                        | ("wget", "-P", _)
                        | (_, _, Usage::MakeFolder) => self.destination(code, word, None)?,
                        (_, "-o" | "--output" | "-O", _) if !word.prefix().starts_with('-') => {
                            self.created_path(code, word, Usage::Write)?
                        }
                        (_, _, usage) => drop(self.word(code, word, usage)?),
                    }
                }
            }
        }
        Ok(())
    }

    fn assignment(
        &mut self,
        code: &Snippet<'_>,
        assignment: &Assignment,
        for_one_command: bool,
    ) -> VisitResult {
        let Assignment { name, value: word, range } = assignment;
        let value = self.word(code, word, Usage::stored_as(name))?;
        if for_one_command {
            self.reader.facts.record_use(value, code.span(word.range.clone()), Usage::Write);
            return Ok(());
        }
        if name == "TMPDIR" && word.substitutions().into_iter().any(runs_mktemp) {
            self.reader.facts.tmpdir_overwrites.push(code.span(range.clone()));
        }
        // After `name=$(cat file)` the value is unknown. Forgetting it lets `expand` guess from the
        // name.
        let is_unknown = matches!(value.parts(), [Part::Other(_)]) && name != "TMPDIR";
        if is_unknown {
            self.variables.remove(name);
        } else {
            self.variables.insert(name.clone(), value);
        }
        Ok(())
    }

    /// Visits the word's command substitutions, and records the use of the path that it names.
    fn word(&mut self, code: &Snippet<'_>, word: &Word, usage: Usage) -> Result<Value, TooComplex> {
        for statement in word.substitutions() {
            self.captures_mktemp |= runs_mktemp(statement);
            let folder_before = self.current_folder.clone();
            self.script(code, statement)?;
            self.current_folder = folder_before;
        }
        for piece in &word.pieces {
            if let Piece::Variable {
                name,
                modifier: Modifier::Default { word: default, assigns: true },
            } = piece
            {
                let value = expand_piece(piece, &self.variables);
                let value = self.reader.facts.record_use(
                    value,
                    code.span(default.range.clone()),
                    Usage::stored_as(name),
                );
                self.variables.insert(name.clone(), value);
            }
        }
        if words::extends_mktemp(code, word) {
            self.reader.facts.extended_mktemps.push(code.span(word.range.clone()));
        }
        let value = expand(word, &self.variables);
        // A name that can be guessed has a finding already, whose remedy covers this too.
        let is_unique = || value.parts().contains(&Part::Unique);
        if matches!(usage, Usage::Write | Usage::MakeFolder | Usage::Stored { .. }) && is_unique() {
            self.check_tmpdir(code, word);
        }
        let value = if matches!(usage, Usage::Stored { .. }) { value } else { value.operand() };
        Ok(self.reader.facts.record_use(value, code.span(word.range.clone()), usage))
    }

    fn check_tmpdir(&mut self, code: &Snippet<'_>, word: &Word) {
        self.reader.facts.tmpdir_assumptions.extend(words::tmpdir_assumption(
            code,
            word,
            self.reader.knows_tmpdir,
        ));
    }

    /// Like `word`, for a path that is certain to be created, and so counts even when relative.
    fn created_path(&mut self, code: &Snippet<'_>, word: &Word, usage: Usage) -> VisitResult {
        let value = self.word(code, word, usage)?;
        if let Some(mut path) = self.current_folder.clone()
            && value.prefix().starts_with(|c: char| c.is_alphanumeric() || c == '.')
        {
            path.join(value);
            self.reader.facts.record_use(path, code.span(word.range.clone()), usage);
        }
        Ok(())
    }

    /// Like `word`, for a destination. If that is the temp folder itself, `name` is what lands in it.
    fn destination(&mut self, code: &Snippet<'_>, word: &Word, name: Option<&str>) -> VisitResult {
        let mut path =
            self.word(code, word, if name.is_some() { Usage::Write } else { Usage::MakeFolder })?;
        if path.is_temp_folder() {
            path.join(Part::Other(name.unwrap_or("<name>").to_owned()).into());
            self.reader.facts.record_use(path, code.span(word.range.clone()), Usage::Write);
        }
        Ok(())
    }
}

/// What an unknown program does with a path, going by the option before it.
fn usage_after(option: &str) -> Usage {
    let option = option.split('=').next().unwrap_or_default();
    match option.trim_start_matches('-') {
        _ if !option.starts_with('-') => Usage::Write,
        "in" | "input" | "from" | "from-file" => Usage::Probe,
        "exclude" | "ignore" | "pattern" | "grep" | "message" => Usage::Mention,
        name if Usage::stored_as(name) == (Usage::Stored { as_folder: true }) => Usage::MakeFolder,
        _ => Usage::Write,
    }
}

fn reads_tmpdir(statement: &Statement) -> bool {
    let reads = |word: &Word| {
        word.pieces
            .iter()
            .any(|piece| matches!(piece, Piece::Variable { name, .. } if name == "TMPDIR"))
            || word.substitutions().into_iter().any(reads_tmpdir)
    };
    statement.first_command().is_some_and(|command| command.words_and_values().any(reads))
}
