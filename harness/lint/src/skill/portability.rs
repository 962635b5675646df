//! Finding the rows of `constructs` in shell, where nothing shows that the author has allowed for them.

use std::collections::HashSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::constructs::{CONSTRUCTS, MAX_ARGUMENTS, matching_row};
use super::context::{SourceFile, has_word};
use super::unguarded;
use crate::shell::{looks_like_command, parse};
use crate::skill_facts::{Construct, Pattern, Platform};
use crate::syntax::{Language, Snippet, Span};

const LINUX_WORDS: [&str; 26] = [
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
    "apk",
    "pacman",
    "zypper",
    "cuda",
    "nvidia",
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
const BASH4_WORDS: [&str; 9] = [
    "bash 4",
    "bash 5",
    "bash4",
    "bash >= 4",
    "bash v4",
    "homebrew/bin/bash",
    "zsh",
    "ksh",
    "mksh",
];
const NEGATIONS: [&str; 9] =
    ["not", "never", "don't", "avoid", "instead of", "no", "fails", "without", "rather than"];
const RUN_WORDS: [&str; 7] = ["run", "use", "using", "with", "via", "try", "execute"];

const HEADER_LINES: usize = 40;

type Found = Vec<(Span, &'static Construct)>;

pub(super) fn read(file: &SourceFile<'_>) -> Found {
    let mut found = Vec::new();
    // What is under `.github` runs on the machines that the workflows name.
    let is_for_ci = file.path.iter().any(|part| part == ".github") && file.place.skill.is_none();
    if is_for_ci || !matches!(file.dialect.language, Language::Markdown | Language::Shell) {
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
            fence.commands(&document).inspect(|commands| {
                read_script(
                    file,
                    commands,
                    &format!("{headings} {} {}", fence.intro, fence.label),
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
                && !code.contains("...")
                && around.before.rsplit_once('`').is_some_and(|(lead, _)| {
                    let lead = lead.trim_end().to_lowercase();
                    lead.ends_with([':', '|', '-', '.']) || has_word(&lead, &RUN_WORDS)
                });
            if (is_instruction && !has_word(&line, &NEGATIONS))
                || file.text[..start].ends_with("!`")
            {
                let mut command = document.slice(start..read_to);
                command.has_placeholders = true;
                read_script(file, &command, &format!("{headings} {line}"), &mut found);
            }
        }
    }
    found.retain(|(span, _)| !file.is_ignored(span.start));
    found
}

/// The offsets at which the raw text, split at blanks, looks like a row. Only then is anything parsed.
fn suspects(text: &str) -> impl Iterator<Item = usize> {
    static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let words = CONSTRUCTS.iter().flat_map(|construct| match construct.pattern {
            Pattern::Program(programs) => {
                programs.iter().map(|program| program.to_string()).collect()
            }
            Pattern::Flag(programs, _) => {
                programs.iter().map(|program| format!("{program} ")).collect()
            }
            Pattern::Arguments(program, _) => vec![format!("{program} ")],
            Pattern::Expansion(_) | Pattern::Operator(_) => Vec::new(),
        });
        let words: std::collections::BTreeSet<String> = words.collect();
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(words)
            .expect("a few short words")
    });
    // Apart from the words, because one pattern of two bytes would make the search for all of them far slower.
    static SIGNS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let signs = CONSTRUCTS.iter().flat_map(|construct| match construct.pattern {
            Pattern::Expansion(ends) => ends.to_vec(),
            Pattern::Operator(operator) => vec![operator],
            _ => Vec::new(),
        });
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(signs)
            .expect("a few short signs")
    });
    let is_suspect = |found: &aho_corasick::Match| {
        let (word, is_name) =
            (text[found.range()].trim_end(), |c: char| c.is_alphanumeric() || "_-.".contains(c));
        if text[..found.start()].ends_with(is_name)
            || text[found.start() + word.len()..].starts_with(is_name)
        {
            return false;
        }
        let rest = &text[found.end()..text.floor_char_boundary(found.end() + 300)];
        let line_end = rest
            .match_indices('\n')
            .find(|(at, _)| !rest[..*at].trim_end().ends_with('\\'))
            .map_or(rest.len(), |(at, _)| at);
        // A comment, or a pair such as `stat -c ... || stat -f ...`, would have a long script parsed for nothing.
        let before =
            &text[text.ceil_char_boundary(found.start().saturating_sub(200))..found.start()];
        let lead = before.rsplit('\n').next().unwrap_or(before);
        let has_fallback = rest[..line_end]
            .split_once("|| ")
            .is_some_and(|(first, second)| !first.contains(';') && second.starts_with(word));
        let is_fallback = lead.ends_with("|| ") && lead.contains(&format!("{word} "));
        if lead.trim_start().starts_with("# ") || has_fallback || is_fallback {
            return false;
        }
        let words = rest[..line_end]
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '\'', ')', '`']));
        matching_row(word, &words.take(MAX_ARGUMENTS).collect::<Vec<_>>()).is_some()
    };
    let mut offsets: Vec<usize> =
        WORDS.find_iter(text).filter(is_suspect).map(|found| found.start()).collect();
    offsets.extend(SIGNS.find_iter(text).map(|found| found.start()));
    offsets.sort_unstable();
    offsets.into_iter()
}

/// `setting` is the lower-case text around the script in its document.
fn read_script(file: &SourceFile<'_>, script: &Snippet<'_>, setting: &str, found: &mut Found) {
    let code = &*script.with_unix_line_ends();
    // A script that is too complex has been reported as skipped, if it has anything to do with temp files.
    let Ok(statement) = parse(code) else { return };
    let unguarded = unguarded::constructs(code, &statement);
    if unguarded.is_empty() {
        return;
    }
    // Far into a script, a comment or a message that names a system says nothing of the rest.
    let is_remark = |line: &str| {
        ["#", "echo ", "printf "].iter().any(|start| line.trim_start().starts_with(start))
    };
    let lines = code
        .text
        .lines()
        .enumerate()
        .filter(|(number, line)| *number < HEADER_LINES || !is_remark(line));
    let (text, functions) = (
        String::from_iter(lines.map(|(_, line)| line.to_lowercase() + "\n")),
        statement.functions(),
    );
    let about = file.place.skill.as_ref().map(|skill| skill.about()).unwrap_or_default();
    let path = file.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_about = |words: &[&str]| {
        [&*text, setting, &*about, &*path].iter().any(|text| has_word(text, words))
    };
    let (is_linux, is_macos, has_bash4) =
        (is_about(&LINUX_WORDS), is_about(&MACOS_WORDS), is_about(&BASH4_WORDS));
    // A script with both platforms' forms of one program chooses between them somehow.
    let programs_for = |platform| -> HashSet<&str> {
        let rows = unguarded.iter().filter(|(_, construct)| construct.platform == platform);
        rows.map(|(_, construct)| construct.program()).collect()
    };
    let in_both_forms = &programs_for(Platform::Gnu) & &programs_for(Platform::Bsd);
    for (range, construct) in unguarded {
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
        let is_redefined = functions.contains_key(construct.program());
        // As in `date -d yesterday  # macOS: date -v-1d`.
        let comment = file
            .around(&span)
            .after
            .split_once(" # ")
            .map_or(String::new(), |(_, comment)| comment.to_lowercase());
        let has_other_form = in_both_forms.contains(construct.program())
            || has_word(&comment, &MACOS_WORDS)
            || has_word(&comment, &LINUX_WORDS);
        if !is_intended && !is_redefined && !has_other_form {
            found.push((span, construct));
        }
    }
}
