//! Regular expressions that may come from a stranger, and so must not be able to hang a run.

use std::sync::{Arc, mpsc};
use std::time::Duration;

const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_BACKTRACKS: usize = 50_000_000;
const MAX_TIME: Duration = Duration::from_secs(10);
const WORD: &str = "[0-9A-Za-z_]";
/// Word boundaries that know only ASCII letters, as JavaScript's do.
const ASCII_BOUNDARY: &str = r"(?-u:\b)";
const ASCII_NON_BOUNDARY: &str = r"(?-u:\B)";

/// A compiled pattern. `^` and `$` match at every line, unless it starts with `(?-m)`.
pub enum Matcher {
    /// Takes time in proportion to the text.
    Linear(regex::Regex),
    /// Has look-around or a back-reference, and so runs under limits.
    Backtracking(Arc<fancy_regex::Regex>),
}

impl Matcher {
    /// The error says what is wrong with the pattern.
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err("it is longer than the limit of 16 KiB".to_owned());
        }
        match regex::RegexBuilder::new(pattern).multi_line(true).crlf(true).build() {
            Ok(regex) => return Ok(Self::Linear(regex)),
            Err(regex::Error::CompiledTooBig(_)) => {
                return Err("it repeats too much to compile".to_owned());
            }
            Err(_) => {}
        }
        let boundary = format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))");
        let pattern = pattern
            .replace(ASCII_BOUNDARY, &boundary)
            .replace(ASCII_NON_BOUNDARY, &format!("(?!{boundary})"));
        let regex = fancy_regex::RegexBuilder::new(&format!("(?mR){pattern}"))
            .backtrack_limit(MAX_BACKTRACKS)
            .build();
        match regex {
            Ok(regex) => Ok(Self::Backtracking(Arc::new(regex))),
            // The position would be that in the rewritten pattern, so it is left out.
            Err(fancy_regex::Error::ParseError(_, cause)) => Err(cause.to_string().to_lowercase()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// How often it matches, counting no further than `most`. The error says that it gave up.
    pub fn count(&self, text: &str, most: usize) -> Result<usize, String> {
        let regex = match self {
            Self::Linear(regex) => return Ok(regex.find_iter(text).take(most).count()),
            Self::Backtracking(regex) => Arc::clone(regex),
        };
        // One backtracking step can scan the whole text, so the limit on steps does not bound the
        // time well enough. It does make sure that an abandoned thread ends.
        let (sender, receiver) = mpsc::channel();
        let text = text.to_owned();
        let search = move || {
            let mut matches = regex.find_iter(&text).take(most);
            let _ = sender.send(matches.try_fold(0, |count, found| found.map(|_| count + 1).ok()));
        };
        std::thread::Builder::new().spawn(search).map_err(|error| error.to_string())?;
        let count = receiver.recv_timeout(MAX_TIME).ok().flatten();
        count.ok_or_else(|| {
            "it backtracks too much; simplify its look-around and back-references".to_owned()
        })
    }
}

/// Compiles a pattern that is written in testbay's own source.
pub(crate) fn constant(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is valid")
}

/// Rewrites a JavaScript pattern and its flags in the syntax of [`Matcher`], with the same meaning.
pub(crate) fn from_javascript(pattern: &str, flags: &str) -> Result<String, String> {
    if let Some(flag) = flags.chars().find(|flag| !"dgimsuvy".contains(*flag)) {
        return Err(format!("`{}` is not a flag of a JavaScript pattern", flag.escape_default()));
    }
    let mut out = String::from(if flags.contains('m') { "(?m)" } else { "(?-m)" });
    if flags.contains('i') {
        out += "(?i)";
    }
    out += if flags.contains('y') { r"\A(?:" } else { "(?:" };
    let is_unicode = flags.contains(['u', 'v']);
    let mut in_class = false;
    let mut rest = pattern;
    while let Some(character) = take_char(&mut rest) {
        match character {
            '\\' => out += &escape(&mut rest, in_class, is_unicode)?,
            ']' if in_class => {
                in_class = false;
                out.push(']');
            }
            // Rust reads these as nested classes and set operations.
            '[' | '&' | '~' if in_class => out.extend(['\\', character]),
            '-' if in_class
                && (out.ends_with('-') || out.ends_with(']') || is_class_escape(rest)) =>
            {
                out += r"\-"
            }
            _ if in_class => out.push(character),
            '[' if take(&mut rest, "^]") => out += "(?s:.)",
            '[' if take(&mut rest, "]") => out += "[^\\s\\S]",
            '[' => {
                in_class = true;
                out.push('[');
            }
            '.' if flags.contains('s') => out += "(?s:.)",
            '.' => out += r"[^\n\r\u{2028}\u{2029}]",
            '{' => match repetition(rest) {
                Some(bounds) => {
                    out += &format!("{{{bounds}}}");
                    rest = &rest[bounds.len() + 1..];
                }
                None => out += r"\{",
            },
            '}' | ']' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    Ok(out + ")")
}

fn take_char(rest: &mut &str) -> Option<char> {
    let character = rest.chars().next()?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}

fn take(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn is_class_escape(rest: &str) -> bool {
    rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 'w', 'W', 's', 'S']))
}

/// The `2,5` of `{2,5}`. In JavaScript any other brace is an ordinary character.
fn repetition(rest: &str) -> Option<&str> {
    let (bounds, _) = rest.split_once('}')?;
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if !least.is_empty() && is_number(least) && is_number(most) { Some(bounds) } else { None }
}

/// Translates what follows a backslash.
fn escape(rest: &mut &str, in_class: bool, is_unicode: bool) -> Result<String, String> {
    let character = take_char(rest).ok_or("it ends in a backslash")?;
    Ok(match character {
        'd' => "[0-9]".to_owned(),
        'D' => "[^0-9]".to_owned(),
        'w' => WORD.to_owned(),
        'W' => "[^0-9A-Za-z_]".to_owned(),
        's' => r"[\s]".to_owned(),
        'S' => r"[\S]".to_owned(),
        'b' if in_class => r"\x08".to_owned(),
        'b' => ASCII_BOUNDARY.to_owned(),
        'B' if !in_class => ASCII_NON_BOUNDARY.to_owned(),
        '0' => r"\x00".to_owned(),
        'u' if let Some(character) = take_surrogate_pair(rest) => character.to_string(),
        'p' | 'P' if is_unicode => format!("\\{character}"),
        'n' | 'r' | 't' | 'f' | 'v' | 'x' | 'u' | 'k' | '1'..='9' => format!("\\{character}"),
        // Any other escaped character is itself, even one such as `\A` or `\<` that Rust gives a meaning.
        _ => regex::escape(character.encode_utf8(&mut [0; 4])),
    })
}

/// Takes `D83D\uDE00`, which is how JavaScript spells one character outside the basic plane.
fn take_surrogate_pair(rest: &mut &str) -> Option<char> {
    let unit = |digits: Option<&str>| u16::from_str_radix(digits?, 16).ok();
    let units = [unit(rest.get(..4))?, unit(rest.get(4..10)?.strip_prefix("\\u"))?];
    let character = char::decode_utf16(units).next()?.ok().filter(|c| c.len_utf16() == 2)?;
    *rest = &rest[10..];
    Some(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected counts are those of Node.js.
    #[test]
    fn a_javascript_pattern_keeps_its_meaning() {
        for (pattern, flags, text, expected) in [
            ("^a", "", "a\na", 1),
            ("^a$", "m", "a\r\na", 2),
            ("A", "i", "a", 1),
            (r"\bfoo\b", "", "使用foo了", 1),
            (r"\bfoo\b(?!x)", "", "使用foo了", 1),
            (r"\d", "", "٣3", 1),
            (r"[\w-]+:", "", "a-b:", 1),
            (r"[\w-.]+", "", "a-b.c", 1),
            ("a.b", "", "a\rb a\nb", 0),
            ("a.b", "s", "a\nb", 1),
            ("a[^]b", "", "a\nb", 1),
            ("[[]", "", "[", 1),
            ("[a&&b]", "", "&", 1),
            ("x{ y}", "", "x{ y}", 1),
            ("x{2}", "", "xxxx", 2),
            (r"\/goal\<", "", "/goal<", 1),
            (r"(['`])a\1", "", "'a' 'a`", 1),
            (r"(?<=\$)\d+", "", "$5 6", 1),
            (r"\uD83D\uDE00", "", "😀", 1),
            ("b", "y", "ab", 0),
        ] {
            let matcher = Matcher::new(&from_javascript(pattern, flags).unwrap()).unwrap();
            assert_eq!(matcher.count(text, 9), Ok(expected), "/{pattern}/{flags}");
        }
    }

    #[test]
    fn nested_repetition_is_decided_at_once() {
        let text = format!("{}!", "a".repeat(100_000));
        assert_eq!(Matcher::new("^(a+)+$").unwrap().count(&text, 1), Ok(0));
    }

    #[test]
    fn a_pattern_that_is_too_large_is_refused() {
        assert!(Matcher::new("(a{1000}){1000}").is_err());
    }
}
