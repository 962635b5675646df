//! Finding the rows of `constructs` in shell, where nothing shows that the author has allowed for them.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::constructs::CONSTRUCTS;
use super::context::{SourceFile, has_word};
use crate::lint::shell::ast::{Command, Kind, Piece, Statement, WRAPPERS, Word};
use crate::lint::shell::{looks_like_command, parse};
use crate::lint::skill_facts::{Construct, Pattern, Platform};
use crate::lint::syntax::{Language, Snippet, Span};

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
const SYSTEM_TESTS: [&str; 6] =
    ["uname", "ostype", "darwin", "linux", "bash_versinfo", "bash_version"];
const LINUX_WORDS: [&str; 22] = [
    "linux",
    "gnu",
    "coreutils",
    "ubuntu",
    "debian",
    "rhel",
    "centos",
    "fedora",
    "wsl",
    "apt",
    "apt-get",
    "dnf",
    "yum",
    "systemctl",
    "journalctl",
    "/proc/",
    "/sys/",
    "dpkg",
    "nvidia-smi",
    "sbatch",
    "dockerfile",
    "inside the container",
];
const MACOS_WORDS: [&str; 13] = [
    "macos",
    "mac",
    "osx",
    "os x",
    "bsd",
    "darwin",
    "osascript",
    "xcodebuild",
    "xcrun",
    "launchctl",
    "/applications/",
    "~/library/",
    "xcode",
];
const BASH4_WORDS: [&str; 8] = [
    "bash 4",
    "bash 5",
    "bash4",
    "bash >= 4",
    "bash v4",
    "homebrew/bin/bash",
    "/bin/zsh",
    "env zsh",
];
const NEGATIONS: [&str; 9] =
    ["not", "never", "don't", "avoid", "instead of", "no", "fails", "without", "rather than"];
const MAX_ARGUMENTS: usize = 40;

type Found = Vec<(Span, &'static Construct)>;

pub(super) fn read(file: &SourceFile<'_>) -> Found {
    let mut found = Vec::new();
    if !matches!(file.dialect.language, Language::Markdown | Language::Shell) {
        return found;
    }
    let mut suspects = suspects(file.text).peekable();
    if !file.is_markdown() {
        if suspects.peek().is_some() {
            read_script(file, &file.snippet(), "", &mut found);
        }
        return found;
    }
    let (document, mut read_to) = (file.snippet(), 0);
    for at in suspects {
        if at < read_to || at < file.outline().body_start {
            continue;
        }
        let (headings, around) = (file.outline().headings_at(at), file.around(&(at..at)));
        if let Some(fence) = file.outline().fence_at(at) {
            read_to = fence.range.end;
            let zsh = if fence.label == "zsh" { "/bin/zsh" } else { "" };
            fence.commands(&document).inspect(|commands| {
                read_script(
                    file,
                    commands,
                    &format!("{headings} {} {zsh}", fence.intro),
                    &mut found,
                )
            });
        } else if around.is_in_code_span()
            && let Some(length) = around.after.find('`')
        {
            let start = at - around.before.rsplit('`').next().map_or(0, str::len);
            read_to = at + length;
            let (code, line) = (
                &file.text[start..read_to],
                format!("{}{}", around.before, around.after).to_lowercase(),
            );
            // In prose, a program with an option alone is a mention of it.
            let is_instruction = code.split_whitespace().count() > 2
                && looks_like_command(code)
                && !code.contains("...");
            if (is_instruction && !has_word(&line, &NEGATIONS))
                || file.text[..start].ends_with("!`")
            {
                let mut command = document.slice(start..read_to);
                command.has_placeholders = true;
                read_script(file, &command, &format!("{headings} {line}"), &mut found);
            }
        }
    }
    found.retain(|(span, _)| !file.outline().is_ignored(span.start));
    found
}

/// The offsets at which the raw text, split at blanks, looks like a row. Only then is anything parsed.
fn suspects(text: &str) -> impl Iterator<Item = usize> {
    static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let words = CONSTRUCTS.iter().flat_map(|construct| match construct.pattern {
            Pattern::Program(programs) => {
                programs.iter().map(|program| program.to_string()).collect()
            }
            Pattern::Option(programs, _) => {
                programs.iter().map(|program| format!("{program} ")).collect()
            }
            Pattern::Arguments(program, _) => vec![format!("{program} ")],
            Pattern::Expansion(ends) => ends.iter().map(|end| end.to_string()).collect(),
            Pattern::Operator(operator) => vec![format!(" {operator}")],
        });
        let words: std::collections::BTreeSet<String> = words.collect();
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(words)
            .expect("a few short words")
    });
    let is_suspect = |found: &aho_corasick::Match| {
        let (word, is_name) =
            (text[found.range()].trim_end(), |c: char| c.is_alphanumeric() || "_-.".contains(c));
        if !word.starts_with(char::is_alphabetic) {
            return true;
        } else if text[..found.start()].ends_with(is_name)
            || text[found.start() + word.len()..].starts_with(is_name)
        {
            return false;
        }
        let rest = &text[found.end()..text.floor_char_boundary(found.end() + 300)];
        let line_end = rest
            .match_indices('\n')
            .find(|(at, _)| !rest[..*at].trim_end().ends_with('\\'))
            .map_or(rest.len(), |(at, _)| at);
        let words = rest[..line_end]
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '\'', ')', '`']));
        matching_row(word, &words.take(MAX_ARGUMENTS).collect::<Vec<_>>()).is_some()
    };
    WORDS.find_iter(text).filter(is_suspect).map(|found| found.start())
}

fn matching_row(program: &str, arguments: &[&str]) -> Option<&'static Construct> {
    CONSTRUCTS.iter().find(|construct| match construct.pattern {
        Pattern::Program(programs) => programs.contains(&program),
        Pattern::Option(programs, options) => {
            programs.contains(&program)
                && arguments
                    .iter()
                    .take_while(|word| **word != "--")
                    .any(|word| options.iter().any(|option| is_option(word, option)))
        }
        Pattern::Arguments(own, test) => own == program && test(arguments),
        Pattern::Expansion(_) | Pattern::Operator(_) => false,
    })
}

fn is_option(word: &str, option: &str) -> bool {
    match (option.strip_prefix('-').filter(|letter| letter.len() == 1), word.strip_prefix('-')) {
        // Not the `d` of `date -Iseconds`, or of `date -v-1d`.
        (Some(letter), Some(letters)) => {
            let letters =
                letters.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
            letters.len() <= 5
                && letters.contains(letter)
                && !(letters.starts_with('I') && letter == "d")
        }
        _ => word.split('=').next() == Some(option),
    }
}

/// `setting` is the lower-case text around the script in its document.
fn read_script(file: &SourceFile<'_>, script: &Snippet<'_>, setting: &str, found: &mut Found) {
    let code = &*script.with_unix_line_ends();
    // A script that is too complex has been reported as skipped, if it has anything to do with temp files.
    let Ok(statement) = parse(code) else { return };
    let mut walk = Walk { code, found: Vec::new(), has_left_other_systems: false };
    walk.statement(&statement);
    if walk.found.is_empty() {
        return;
    }
    let (text, functions) = (code.text.to_lowercase(), statement.functions());
    let about = file.place.skill.as_ref().map_or("", |skill| skill.about());
    let path = file.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_about =
        |words: &[&str]| [&*text, setting, about, &*path].iter().any(|text| has_word(text, words));
    let (is_linux, is_macos, has_bash4) =
        (is_about(&LINUX_WORDS), is_about(&MACOS_WORDS), is_about(&BASH4_WORDS));
    for (range, construct) in walk.found {
        let span = code.span(range);
        // Where both are named, only the words next to the command say which one it is for.
        let is_for = |is_own: bool, is_other: bool, words: &[&str]| {
            let nearby = || {
                format!(
                    "{} {} {setting}",
                    file.lines_before(span.start, 3),
                    file.around(&span).after
                )
                .to_lowercase()
            };
            is_own && (!is_other || has_word(&nearby(), words))
        };
        let is_intended = match construct.platform {
            Platform::Gnu => is_for(is_linux, is_macos, &LINUX_WORDS),
            Platform::Bsd => is_for(is_macos, is_linux, &MACOS_WORDS),
            Platform::Bash4 => has_bash4 || is_for(is_linux, is_macos, &LINUX_WORDS),
        };
        let is_redefined =
            construct.name.split(' ').next().is_some_and(|program| functions.contains_key(program));
        if !is_intended && !is_redefined {
            found.push((span, construct));
        }
    }
}

/// Visits the statements that run on every platform.
struct Walk<'a> {
    code: &'a Snippet<'a>,
    found: Vec<(Range<usize>, &'static Construct)>,
    /// An earlier test of the system can end the script, so the rest runs on one system only.
    has_left_other_systems: bool,
}

impl Walk<'_> {
    fn statement(&mut self, statement: &Statement) {
        if self.has_left_other_systems {
            return;
        }
        let condition = match &statement.kind {
            Kind::If(branches, _) => branches.first().and_then(|branch| {
                branch.condition.children().last().map(|last| statement.range.start..last.range.end)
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
            let text = &self.code.text[statement.range.clone()];
            self.has_left_other_systems = has_word(&condition, &SYSTEM_TESTS)
                && has_word(text, &["exit", "exec", "die"])
                && !matches!(statement.kind, Kind::Case { .. });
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
                    && self.has_any(&branches[0].condition) =>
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

    /// A search for a program counts only if it is for one that the table names.
    fn chooses_by_platform(&self, condition: &str) -> bool {
        let lookups = ["command -v", "which", "type", "hash", "has", "have"];
        let names_a_row = || {
            CONSTRUCTS
                .iter()
                .filter_map(|construct| construct.name.split(' ').next())
                .any(|program| has_word(condition, &[program, &format!("g{program}")]))
        };
        let tests_system = PLATFORM_TESTS
            .iter()
            .any(|word| !lookups.contains(word) && has_word(condition, &[word]));
        tests_system || (has_word(condition, &lookups) && names_a_row())
    }

    fn has_any(&self, statement: &Statement) -> bool {
        let mut walk = Walk { code: self.code, found: Vec::new(), has_left_other_systems: false };
        walk.statement(statement);
        !walk.found.is_empty()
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
