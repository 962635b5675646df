//! Telling an instruction ("write it to `/tmp/x`") from a warning or a mention, by its sentence.

use std::ops::Range;

use super::examples::is_labelled_bad;
use super::words::{mentions_remote_location, words};
use crate::facts::Usage;
use crate::shell;
use crate::value::{Naming, Value};

/// Stands for a code span among a paragraph's words.
pub(super) const CODE_MARKER: char = '\u{fffc}';
/// How far back a sentence is read.
pub(super) const CONTEXT_BYTES: usize = 400;

const WRITE_VERBS: &[&str] =
    &["write", "save", "store", "create", "put", "copy", "download", "dump", "append", "redirect"];
const WEAK_WRITE_VERBS: &[&str] = &[
    "output", "log", "generate", "stage", "clone", "cache", "pipe", "tee", "export", "render",
    "convert", "work", "track", "take", "go", "extract", "make", "place", "keep", "capture",
    "record", "move", "build", "persist", "use", "set", "written", "saved", "stored",
];
const READ_VERBS: &[&str] = &[
    "read", "open", "see", "check", "inspect", "view", "load", "delete", "remove", "look",
    "contains",
];
/// A folder that the reader is to search is one that the skill keeps its files in.
const SEARCH_VERBS: &[&str] = &["search", "enumerate", "scan", "glob", "list", "cite"];
/// Words that make a sentence about the skill and whoever follows it, or an order to them.
const READER_WORDS: &[&str] = &[
    "agent",
    "agents",
    "subagent",
    "sub-agent",
    "worker",
    "skill",
    "claude",
    "you",
    "this",
    "each",
    "write",
    "save",
    "store",
    "put",
    "keep",
];
const RUN_WORDS: &[&str] = &["run", "call", "with", "via", "using", "from", "get"];
const NEGATION_WORDS: &[&str] = &[
    "never",
    "not",
    "don't",
    "don’t",
    "avoid",
    "nor",
    "change",
    "whether",
    "attacker",
    "blocks",
    "flag",
    "detect",
    "detects",
    "than",
    "unlike",
    "was",
    "previously",
    "formerly",
    "replace",
    "replaces",
    "hardcoded",
    "hard-coded",
    "hardcoding",
    "hardcode",
    "forbid",
    "forbids",
    "rejects",
    "flags",
];
const CRITICAL_WORDS: &[&str] = &[
    "fails",
    "breaks",
    "ignores",
    "collides",
    "clobbers",
    "leaks",
    "races",
    "unsafe",
    "insecure",
    "wrong",
    "racy",
    "predictable",
    "broken",
    "forbidden",
    "deprecated",
    "vulnerable",
    "dangerous",
    "bad",
    "refused",
];
/// The words on either side of a candidate, in lower case.
pub(super) struct Sentence {
    pub before: String,
    after: String,
    starts_line: bool,
}

impl Sentence {
    pub fn around(words: &str, position: &Range<usize>) -> Self {
        let before = &words[words.ceil_char_boundary(position.start.saturating_sub(CONTEXT_BYTES))
            ..position.start];
        let after =
            &words[position.end..words.floor_char_boundary(position.end + CONTEXT_BYTES / 4)];
        let normalise = |text: &str| {
            text.to_lowercase()
                .replace(char::is_whitespace, " ")
                .replace("e.g.", "")
                .replace("i.e.", "")
        };
        let (text, starts_line) = (normalise(before), before.is_empty() || before.ends_with('\n'));
        let start = [". ", "? ", "! "]
            .iter()
            .filter_map(|end| text.rfind(end))
            .max()
            .map_or(0, |at| at + 2);
        let after = normalise(after)
            .split(['.', ';', ',', CODE_MARKER])
            .next()
            .unwrap_or_default()
            .to_owned();
        Self {
            before: text[start..].replace("instead of", "not").replace("used to", "was"),
            after,
            starts_line,
        }
    }

    /// What the sentence has the reader do with a path.
    pub fn usage_of(&self, path: &Value, is_code: bool, is_in_table: bool) -> Usage {
        let Some(temp) = path.temp().filter(|temp| temp.naming() != Some(Naming::PerUser)) else {
            return Usage::Mention;
        };
        // A fixed folder with a variable part below it, such as `/tmp/tool/<run>`, defines where
        // the tool writes. A table only lists such places.
        let is_layout = !is_in_table
            && temp.naming() == Some(Naming::Fixed)
            && temp.names.iter().any(|name| name.literal().is_none());
        let is_source = matches!(words(&self.before).next_back(), Some("copy" | "move" | "from"));
        match is_code {
            _ if ["…", "/../"].iter().any(|part| path.to_string().contains(part)) => {
                Usage::Mention
            }
            false if self.is_quoted() => Usage::Mention,
            true if is_layout || (!is_source && self.says_to_write(WEAK_WRITE_VERBS)) => {
                Usage::Write
            }
            true if temp.ends_with_slash
                && !is_in_table
                && words(&self.clause()).take(3).any(|word| SEARCH_VERBS.contains(&word)) =>
            {
                Usage::Write
            }
            true => Usage::Mention,
            false if (is_layout && self.starts_line) || self.says_to_write_there() => Usage::Write,
            false => Usage::Mention,
        }
    }

    /// Whether the path is inside quoted words, such as the text of a message. Quotes around it alone do not count.
    fn is_quoted(&self) -> bool {
        let is_open = self.before.matches('"').count() % 2 == 1
            || self.before.rfind('“') > self.before.rfind('”');
        is_open && !self.before.ends_with(['"', '“'])
    }

    pub fn warns(&self) -> bool {
        words(&self.clause()).any(|word| NEGATION_WORDS.contains(&word))
            // These two negate only what comes right after them.
            || words(&self.before).rev().take(3).enumerate().any(|(distance, word)| matches!(word, "no" | "without") && (distance < 2 || !self.says_to_write(WEAK_WRITE_VERBS)))
            || words(&self.after).take(5).any(|word| CRITICAL_WORDS.contains(&word))
            || self.after.contains('❌')
            || is_labelled_bad(&self.before)
            || mentions_remote_location(&self.before)
            || mentions_remote_location(&self.after)
    }

    /// The text in which a negation applies to the candidate. It extends back over a list of code
    /// spans, but not into an earlier clause or closed brackets.
    fn clause(&self) -> String {
        let mut open = vec![String::new()];
        for character in self.before.chars() {
            match character {
                '(' => open.push(String::new()),
                ')' if open.len() > 1 => drop(open.pop()),
                _ => open.last_mut().into_iter().for_each(|text| text.push(character)),
            }
        }
        let text = open.join(" ");
        let text = text.rsplit([';', '—', '–', ':']).next().unwrap_or_default();
        let mut clause = String::new();
        for piece in text.rsplit(',') {
            clause.insert_str(0, piece);
            let is_joiner = |word: &&str| {
                matches!(*word, "or" | "and" | "nor" | "like" | "such" | "as" | "for" | "example")
            };
            // An item of a list may have an adjective: "bare `a`, bare `b`".
            let own_words: Vec<&str> = words(piece).filter(|word| !is_joiner(word)).collect();
            if own_words.len() > 1
                || own_words
                    .iter()
                    .any(|word| [WRITE_VERBS, WEAK_WRITE_VERBS, RUN_WORDS].concat().contains(word))
            {
                break;
            }
        }
        clause
    }

    /// Whether the nearest verb before the path is one of writing, not of reading.
    fn says_to_write(&self, more_verbs: &[&str]) -> bool {
        let is_writing = |word: &str| WRITE_VERBS.contains(&word) || more_verbs.contains(&word);
        // "The indexer caches it in" describes another program, but "the agent saves it in" is an instruction.
        let is_about_reader = || words(&self.before).any(|word| READER_WORDS.contains(&word));
        let verdict = |word: &str| match word.strip_suffix('s') {
            _ if is_writing(word) => Some(true),
            Some(stem) if is_writing(stem) => Some(is_about_reader()),
            _ if READ_VERBS.contains(&word) => Some(false),
            _ => None,
        };
        // In "keeps its cache in" and "read the log at", the last word is no verb.
        let earlier = words(&self.before).rev().skip(1).chain([""]);
        let mut verbs = words(&self.before)
            .rev()
            .zip(earlier)
            .filter(|(_, earlier)| !matches!(*earlier, "its" | "their" | "the"));
        verbs.find_map(|(word, _)| verdict(word)).unwrap_or(false)
    }

    /// A path without backticks is weaker evidence, so only forms like "save it to /tmp/x" count.
    fn says_to_write_there(&self) -> bool {
        let leads_there = words(&self.before)
            .next_back()
            .is_some_and(|word| matches!(word, "to" | "in" | "into" | "at" | "as" | "under"));
        leads_there && self.before.ends_with(' ') && self.says_to_write(&[])
    }

    /// Whether the sentence tells the reader to run `code`. A bare `mktemp -d` is often just a
    /// mention.
    pub fn presents_as_command(&self, code: &str) -> bool {
        let mut parts = code.split_whitespace();
        if parts.next() != Some("mktemp") {
            return shell::looks_like_command(code) || code.contains("$(");
        }
        let arguments: Vec<&str> = parts.collect();
        let is_instruction = self.says_to_write(WEAK_WRITE_VERBS)
            || words(&self.before).any(|word| RUN_WORDS.contains(&word));
        let is_option_name =
            matches!(arguments[..], [] | ["-t" | "-p" | "--suffix"]) || code.contains("...");
        !is_option_name
            && (is_instruction || arguments.iter().any(|argument| !argument.starts_with('-')))
    }
}
