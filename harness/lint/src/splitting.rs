//! Whether a script would still work if a temp path had a space in it. In doubt, it would not.

use crate::syntax::variables_read;

/// So that many calls in a long script do not make the time quadratic.
const MAX_BYTES: usize = 256 << 10;
/// These read their arguments as shell once more.
const READS_AGAIN: [&str; 4] = ["trap ", "eval ", "sh -c ", "ssh "];
/// On a line with one of these, a value may go where it cannot be followed.
const HANDS_ON: [&str; 7] = ["for ", "=(", "+=", " | ", "<<<", "set -- ", "printf -v"];

/// Whether the result of the command at `start`, or a value that is made from it, is anywhere expanded unquoted.
pub(super) fn may_split_result(text: &str, start: usize) -> bool {
    let line_after = |offset: usize| {
        text[offset..text.floor_char_boundary(offset + 500)].lines().next().unwrap_or_default()
    };
    let Some(before) = ["$(", "`"]
        .iter()
        .find_map(|opening| line_before(text, start).trim_end().strip_suffix(opening))
    else {
        return line_after(start).contains(" | ") && splits_anything(text);
    };
    if text.len() > MAX_BYTES {
        return true;
    }
    let (mut uses, mut holders, mut is_lost) = (vec![(before, "")], Vec::new(), false);
    while let Some((before, after)) = uses.pop() {
        if !is_whole_word(before) {
            return true;
        }
        let is_function = |word: &str| {
            [format!("{word}()"), format!("{word} ()"), format!("function {word}")]
                .iter()
                .any(|definition| text.contains(definition))
        };
        is_lost |= Quoting::after(before).depth > 0
            || HANDS_ON.iter().any(|sign| before.contains(sign) || after.contains(sign))
            || (before.contains("=\"") && assigned_name(before).is_none())
            || before
                .split([' ', '\t', ';', '(', '\''])
                .any(|word| word.starts_with(is_name_part) && is_function(word));
        if let Some(holder) = assigned_name(before).filter(|name| !holders.contains(name)) {
            holders.push(holder);
            let reads = variables_read(text).filter(|(_, name)| *name == holder);
            uses.extend(reads.map(|(at, _)| {
                (
                    line_before(text, at)
                        .trim_end_matches('{')
                        .strip_suffix('$')
                        .unwrap_or_default(),
                    line_after(at),
                )
            }));
        }
    }
    is_lost && splits_anything(text)
}

fn splits_anything(text: &str) -> bool {
    let can_be_a_path = |at: &usize| {
        !text[at + 1..].starts_with("((")
            && text[at + 1..].starts_with(|c| is_name_part(c) || "{(@*".contains(c))
    };
    let mut expansions = memchr::memchr_iter(b'$', text.as_bytes()).filter(can_be_a_path);
    text.contains("xargs") || expansions.any(|at| !is_whole_word(line_before(text, at)))
}

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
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
    Some(name).filter(|name| name.chars().all(is_name_part))
}

#[derive(Default)]
struct Quoting {
    /// The quote that is open in the innermost command.
    quote: Option<char>,
    /// How many command substitutions are open.
    depth: usize,
}

impl Quoting {
    fn after(line: &str) -> Self {
        let (mut quote, mut outer, mut characters) = (None, Vec::new(), line.chars().peekable());
        while let Some(character) = characters.next() {
            match (character, quote) {
                (_, Some(open)) if character == open => quote = None,
                (_, Some('\'')) => {}
                ('\\', _) => drop(characters.next()),
                ('"' | '\'', None) => quote = Some(character),
                ('$', _) if characters.next_if_eq(&'(').is_some() => outer.push(quote.take()),
                (')', None) => quote = outer.pop().flatten(),
                _ => {}
            }
        }
        Self { quote, depth: outer.len() }
    }
}

/// Whether an expansion that follows `before` stays one word.
fn is_whole_word(before: &str) -> bool {
    let is_read_again = READS_AGAIN.iter().any(|program| before.contains(program));
    match Quoting::after(before).quote {
        _ if before.trim_start().starts_with('#') => true,
        Some('\'') if is_read_again => {
            Quoting::after(before.rsplit('\'').next().unwrap_or_default()).quote.is_some()
        }
        Some(_) if is_read_again => before.ends_with('\'') || before.ends_with("\\\""),
        Some(_) => true,
        None => assigned_name(before).is_some(),
    }
}

#[test]
fn a_result_is_followed_wherever_it_goes() {
    let may_split = |rest: &str| may_split_result(&format!("d=$(mktemp -d)\n{rest}"), 4);
    let splitting = r#"rm -rf $d
        e="$d/a"; rm ${e}
        trap "rm -rf $d" EXIT
        trap 'rm -rf $d' EXIT
        trap 'rm -rf '"$d" EXIT
        echo "$(date)"; rm -rf $d
        f(){ rm $1; }; f "$d"
        function f { rm $@; }; f "$d"
        e=$(realpath "$d"); rm -rf $e
        rm -rf $(realpath "$d")
        for x in "$d"; do rm -rf $x; done
        a=("$d"); rm -rf ${a[@]}
        all+=" $d"; rm -rf $all
        c="rm -rf $d"; $c
        echo "$d" | xargs rm -rf"#;
    splitting.lines().for_each(|rest| assert!(may_split(rest), "{rest}"));
    let whole = r#"rm -rf "$d" $done
        e=$d/a; rm "$e"
        trap 'rm -rf "$d"' EXIT
        e=$(realpath "$d"); rm "$e"
        echo "in $d"; ls $1"#;
    whole.lines().for_each(|rest| assert!(!may_split(rest), "{rest}"));
    assert!(may_split_result("cd $(mktemp -d)", 5) && !may_split_result("cd \"$(mktemp -d)\"", 6));
}
