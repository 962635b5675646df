//! Comments that silence a named rule: `testbay: ignore[rule]` and `testbay: ignore-file[rule]`.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::facts::Span;
use super::lines::{Line, Lines};
use super::rule::Rule;
use super::rules::unused_suppression;
use super::violation::Violation;

const MARKER: &str = "testbay:";
const COMMENT_OPENERS: [&str; 4] = ["#", "//", "/*", "<!--"];

pub(super) fn may_have_suppressions(text: &str) -> bool {
    memchr::memmem::find(text.as_bytes(), MARKER.as_bytes()).is_some()
}

struct Suppression {
    span: Span,
    rule: Rule,
    lines: RangeInclusive<usize>,
}

struct Comments {
    suppressions: Vec<Suppression>,
    malformed: Vec<Violation>,
}

/// Removes the suppressed violations, and adds one for each unused or malformed comment.
pub(super) fn apply(
    text: &str,
    lines: &Lines<'_>,
    violations: &mut Vec<Violation>,
    is_enabled: impl Fn(Rule) -> bool,
) {
    let Comments { suppressions, malformed: mut unused } = parse(text, lines);
    violations.sort_by_key(|violation| (violation.rule, violation.span.start));
    let keys: Vec<(Rule, usize)> =
        violations.iter().map(|v| (v.rule, lines.number(v.span.start))).collect();
    let mut suppressed = HashSet::new();
    for Suppression { span, rule, lines } in &suppressions {
        let covered = keys.partition_point(|key| *key < (*rule, *lines.start()))
            ..keys.partition_point(|key| *key <= (*rule, *lines.end()));
        if covered.is_empty() && is_enabled(*rule) && *rule != Rule::UnusedSuppression {
            unused.push(unused_suppression::unused(span, *rule));
        }
        suppressed.insert(covered);
    }
    let suppressed: HashSet<usize> = suppressed.into_iter().flatten().collect();
    let mut index = 0..;
    violations.retain(|_| index.next().is_some_and(|index| !suppressed.contains(&index)));

    let exemptions: Vec<_> = suppressions
        .iter()
        .filter(|suppression| suppression.rule == Rule::UnusedSuppression)
        .collect();
    unused.retain(|violation| {
        !exemptions
            .iter()
            .any(|exemption| exemption.lines.contains(&lines.number(violation.span.start)))
    });
    violations.extend(unused);
}

fn parse(text: &str, lines: &Lines<'_>) -> Comments {
    let (mut suppressions, mut malformed) = (Vec::new(), Vec::new());
    let mut last_line = 0;
    for start in memchr::memmem::find_iter(text.as_bytes(), MARKER.as_bytes()) {
        let number = lines.number(start);
        let Some(Line { start: line_start, text: line }) =
            lines.get(number).filter(|_| number != last_line)
        else {
            continue;
        };
        let Some((before, after)) = line.split_at_checked(start - line_start) else { continue };
        let Some(directive) = after[MARKER.len()..].trim_start().strip_prefix("ignore") else {
            continue;
        };
        let Some(code) = code_before_comment(before) else { continue };
        last_line = number;

        let (directive, covered) = match directive.strip_prefix("-file") {
            Some(rest) => (rest, 1..=usize::MAX),
            None if code.trim_start_matches([' ', '\t', '>', '-', '*']).is_empty() => {
                (directive, number..=end_of_next(lines, number))
            }
            None => (directive, start_of_continued(lines, number)..=number),
        };
        let names = directive.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let span = start..line_start + line.len() - names.map_or(directive, |(_, rest)| rest).len();
        let Some((names, _)) = names.filter(|(names, _)| !names.trim().is_empty()) else {
            malformed.push(unused_suppression::malformed(
                &span,
                "a suppression must name its rule".to_owned(),
            ));
            continue;
        };
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            match name.parse() {
                Ok(rule) => suppressions.push(Suppression {
                    span: span.clone(),
                    rule,
                    lines: covered.clone(),
                }),
                Err(unknown) => {
                    malformed.push(unused_suppression::malformed(&span, unknown.to_string()))
                }
            }
        }
    }
    Comments { suppressions, malformed }
}

/// What precedes the comment, if `before` ends by opening one and is not inside a string or code span.
fn code_before_comment(before: &str) -> Option<&str> {
    let (opener, code) = COMMENT_OPENERS
        .iter()
        .find_map(|opener| Some((*opener, before.trim_end().strip_suffix(opener)?)))?;
    let quotes: &[char] = if opener == "<!--" { &['`'] } else { &['`', '"', '\''] };
    let (mut open, mut escaped) = (None, false);
    for character in code.chars() {
        match open {
            _ if escaped => escaped = false,
            _ if character == '\\' => escaped = true,
            Some(quote) if quote == character => open = None,
            None if quotes.contains(&character) => open = Some(character),
            _ => {}
        }
    }
    if open.is_none() { Some(code) } else { None }
}

/// The last line of what follows line `number`: a whole fence, or one line with its continuations.
fn end_of_next(lines: &Lines<'_>, number: usize) -> usize {
    let following = (number + 1..).map_while(|number| {
        Some((number, lines.get(number)?.text.trim_start_matches([' ', '\t', '>'])))
    });
    let mut following = following.skip_while(|(_, line)| line.is_empty()).peekable();
    let Some(&(first, opening)) = following.peek() else { return number };
    let fence = &opening[..opening.len() - opening.trim_start_matches(['`', '~']).len()];
    let last = match fence.len() >= 3 {
        true => following.skip(1).find(|(_, line)| line.starts_with(fence)),
        false => following.find(|(_, line)| !line.ends_with('\\')),
    };
    last.map_or(first, |(number, _)| number)
}

/// A line that ends in a backslash cannot take a comment, so one on the last line covers them all.
fn start_of_continued(lines: &Lines<'_>, number: usize) -> usize {
    let continued = (1..number)
        .rev()
        .take_while(|earlier| lines.get(*earlier).is_some_and(|line| line.text.ends_with('\\')));
    continued.last().unwrap_or(number)
}
