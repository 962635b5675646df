//! Whether a script would still work if a temp path had a space in it. In doubt, it would not.

use crate::syntax::variables_read;

/// So that many calls in a long script do not make the time quadratic.
const MAX_BYTES: usize = 256 << 10;
/// These read their arguments as shell once more.
const READS_AGAIN: [&str; 5] = ["trap ", "eval ", " -c ", "ssh ", "xargs"];

/// Whether the result of the command at `start`, or a value that is made from it, is anywhere expanded unquoted.
pub(super) fn may_split_result(text: &str, start: usize) -> bool {
    let Some(before) = ["$(", "`"]
        .iter()
        .find_map(|opening| line_before(text, start).trim_end().strip_suffix(opening))
    else {
        return text[start..].lines().next().is_some_and(|line| line.contains("xargs"));
    };
    if text.len() > MAX_BYTES || !is_whole_word(before) {
        return true;
    }
    let (mut holders, mut seen) = (Vec::from_iter(assigned_name(before)), 0);
    while let Some(&holder) = holders.get(seen) {
        seen += 1;
        for (at, _) in variables_read(text).filter(|(_, name)| *name == holder) {
            let before =
                line_before(text, at).trim_end_matches('{').strip_suffix('$').unwrap_or_default();
            if !is_whole_word(before) {
                return true;
            }
            // A function of the script's own gets it as one of its first arguments.
            let is_passed_on = before
                .split([' ', '\t', ';', '(', '\''])
                .any(|word| !word.is_empty() && text.contains(&format!("{word}() ")));
            for name in assigned_name(before)
                .into_iter()
                .chain(["1", "2", "3"].into_iter().filter(|_| is_passed_on))
            {
                if !holders.contains(&name) {
                    holders.push(name);
                }
            }
        }
    }
    false
}

fn line_before(text: &str, offset: usize) -> &str {
    text[text.ceil_char_boundary(offset.saturating_sub(500))..offset]
        .rsplit('\n')
        .next()
        .unwrap_or_default()
}

/// The variable that the word at the end of `before` is assigned to.
fn assigned_name(before: &str) -> Option<&str> {
    let (name, _) = before.rsplit([' ', '\t', ';', '(', '`']).next()?.split_once('=')?;
    Some(name).filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// Whether an expansion that follows `before` stays one word.
fn is_whole_word(before: &str) -> bool {
    let command = before.rsplit("$(").next().unwrap_or(before);
    if READS_AGAIN.iter().any(|program| before.contains(program)) {
        return before.ends_with(['"', '\'']) && !before.contains("eval ");
    }
    command.matches('"').count() % 2 == 1
        || assigned_name(command).is_some()
        || command.trim_start().starts_with('#')
}

#[test]
fn a_result_is_followed_through_variables_functions_and_traps() {
    let may_split = |rest: &str| may_split_result(&format!("d=$(mktemp -d)\n{rest}"), 4);
    for rest in [
        "rm -rf $d",
        "e=\"$d/a\"; rm ${e}",
        "trap \"rm -rf $d\" EXIT",
        "trap 'rm -rf $d' EXIT",
        "f() { rm $1; }\nf \"$d\"",
        "a=\"$(ls $d)\"",
    ] {
        assert!(may_split(rest), "{rest}");
    }
    for rest in [
        "rm -rf \"$d\" $done",
        "e=$d/a; rm \"$e\"",
        "trap 'rm -rf \"$d\"' EXIT",
        "echo \"in $d\"; ls $1",
    ] {
        assert!(!may_split(rest), "{rest}");
    }
    assert!(may_split_result("cd $(mktemp -d)", 5) && !may_split_result("cd \"$(mktemp -d)\"", 6));
}
