//! Variables that get the result of a command in one fence and are read in a later one.

use std::collections::HashSet;

use crate::facts::Named;
use crate::syntax::{Snippet, variables_read};

/// Words by which a document deals with the problem: it keeps one shell, or has the value passed on.
const CARRYING_WORDS: [&str; 14] = [
    "same shell",
    "same bash",
    "same session",
    "same terminal",
    "one shell",
    "single shell",
    "single bash",
    "one bash",
    "not persist",
    "n't persist",
    "substitut",
    "literal path",
    "fresh shell",
    "new shell",
];

pub(super) fn explains_shells(document: &str) -> bool {
    let text = document.to_ascii_lowercase();
    CARRYING_WORDS.iter().any(|words| text.contains(words))
}

/// Records the first use of each variable that this fence does not set, and notes those that it sets from `program`.
pub(super) fn read(
    fence: &Snippet<'_>,
    program: &str,
    carried: &mut HashSet<String>,
    lost: &mut Vec<Named>,
) {
    // A fence with a shebang is a file of its own.
    if fence.text.starts_with("#!") || (carried.is_empty() && !fence.text.contains(program)) {
        return;
    }
    let mut own: HashSet<&str> = HashSet::new();
    for (range, line) in fence.lines().filter(|(_, line)| !line.trim_start().starts_with('#')) {
        let words = || line.split([' ', '\t', ';', '(', '&', '\n', '\r']);
        let assignments: Vec<(&str, &str)> =
            words().filter_map(|word| word.split_once('=')).collect();
        let loads_more = words().any(|word| matches!(word, "read" | "for" | "source" | "eval"));
        for (at, name) in variables_read(line) {
            let has_default =
                line[at + name.len()..].starts_with([':', '-']) && line[..at].ends_with('{');
            if own.contains(name)
                || !carried.contains(name)
                || assignments.iter().any(|(set, _)| *set == name)
            {
                continue;
            }
            own.insert(name);
            if !has_default && !line[..at].ends_with("\\$") {
                let span = fence.span(range.start + at..range.start + at + name.len());
                lost.push(Named { span, name: name.to_owned() });
            }
        }
        if loads_more {
            own.extend(words());
        }
        for (name, value) in assignments {
            own.insert(name);
            // The split cuts `$(mktemp` at its bracket.
            let is_result = line.len() < 2000
                && ["=$(", "=\"$(", "=`"]
                    .iter()
                    .any(|call| line.contains(&format!("{name}{call}{program}")));
            let is_derived = variables_read(value).next().is_some_and(|(at, source)| {
                at <= 3 && own.contains(source) && carried.contains(source)
            });
            if (is_result || is_derived) && name != "TMPDIR" {
                carried.insert(name.to_owned());
            } else {
                carried.remove(name);
            }
        }
        // The agent sees a path that is printed, and can pass it on.
        let printed = line.rsplit([';', '&']).next().unwrap_or(line).trim_start();
        if (printed.starts_with("echo ") || printed.starts_with("printf "))
            && !printed.contains(['>', '|'])
        {
            for (_, name) in variables_read(printed) {
                carried.remove(name);
            }
        }
    }
}
