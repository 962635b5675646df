//! Whether a script would still work if a temp path had a space in it. In doubt, it would not.
//!
//! The file is scanned a line at a time instead of parsed, because the path may be used in another
//! fence or in a part of the script that the excerpt leaves out.

use std::collections::HashSet;

use crate::syntax::{Language, variables_read};

/// Each variable that holds the result takes a scan of the whole text.
const MAX_BYTES: usize = 256 << 10;
/// A result with more uses than this is not followed.
const MAX_USES: usize = 100;
const MAX_LINE_BYTES: usize = 1000;
/// These read their arguments as shell once more, as `sh -c` does.
const READS_AGAIN: [&str; 6] = ["trap", "eval", "ssh", "su", "tmux", "watch"];
/// On a line with one of these, a value may reach a variable other than by a plain assignment.
const HANDS_ON: [&str; 7] = ["for ", "=(", ":=", "<(", "<<<", "set -- ", "printf -v"];
/// These may come before a command's program. The last three are a prompt and Markdown's markers.
const KEYWORDS: [&str; 10] = ["if", "then", "elif", "else", "while", "do", "!", "$", ">", "-"];
const DECLARATIONS: [&str; 5] = ["local", "export", "declare", "typeset", "readonly"];

/// Whether the result of the command at `start`, or a value that is made from it, may be expanded
/// unquoted. Once the value goes where it cannot be followed, any unquoted expansion counts.
pub(super) fn may_split_result(text: &str, start: usize, language: Language) -> bool {
    let Some(call) = Context::at(text, start).filter(|_| text.len() <= MAX_BYTES) else {
        return true;
    };
    let functions = function_names(text);
    let is_output_captured = |line: &str| {
        !functions.is_empty()
            || text.contains("$(\n")
            || line.replace("2>", "").replace(">&", "").contains('>')
    };
    // The result is not followed inside a string, as with `sh -c '...'`, or through `${!name}`.
    let mut is_lost = call.open_quote.is_some() || text.contains("${!");
    let Some(substitution) = call.substitution else {
        let line = call.whole_line(text, start);
        return (is_lost || hands_on(line) || is_output_captured(line))
            && splits_anything(text, language);
    };
    let mut uses = vec![start - call.before.len() + substitution];
    let (mut holders, mut uses_left) = (Vec::new(), 0..MAX_USES);
    while let Some(offset) = uses.pop() {
        let Some(context) = uses_left.next().and_then(|_| Context::at(text, offset)) else {
            return true;
        };
        if context.is_comment() {
            continue;
        }
        let line = context.whole_line(text, offset);
        // Between single quotes, the variable can only be meant for another shell.
        let splits_later = context.quote() == Some(b'\'') && !context.is_quoted_twice();
        // A string that spans lines may have begun earlier, and then every quote means the opposite.
        let is_in_doubt = Context::after(line).quote() == Some(b'"');
        if !context.is_whole_word() || splits_later || is_in_doubt {
            return true;
        }
        let starts_word = matches!(context.word(), "" | "\"");
        is_lost |= context.substitution.is_some()
            || hands_on(line)
            || context.command().split(|c| !is_function_part(c)).any(|w| functions.contains(w))
            || match context.program {
                // An item of an array that spans lines.
                None => starts_word,
                Some("echo" | "printf") => {
                    starts_word && !context.command().contains('>') && is_output_captured(line)
                }
                Some("cd" | "pushd") => text.contains("PWD") || text.contains("pwd"),
                Some(_) => false,
            };
        if let Some(holder) = context.assigned_name().filter(|name| !holders.contains(name)) {
            // Any script that this one starts may expand it.
            if text.contains(&format!("export {holder}")) {
                return true;
            }
            holders.push(holder);
            let reads = variables_read(text).filter(|(_, name)| *name == holder);
            uses.extend(reads.filter_map(|(at, _)| text[..at].rfind('$')));
        }
    }
    is_lost && splits_anything(text, language)
}

fn hands_on(line: &str) -> bool {
    HANDS_ON.iter().any(|sign| line.contains(sign)) || line.replace("||", "").contains('|')
}

fn splits_anything(text: &str, language: Language) -> bool {
    let can_be_a_path = |at: &usize| match text[*at..].strip_prefix('$') {
        Some(rest) => {
            !rest.starts_with("((") && rest.starts_with(|c| is_name_part(c) || "{(@*".contains(c))
        }
        // In other languages, most backticks are not shell.
        None => language == Language::Shell,
    };
    let is_harmless = |at: usize| {
        Context::at(text, at).is_some_and(|context| {
            let closes_backticks = context.is_in_backticks() && text[at..].starts_with('`');
            closes_backticks || context.is_comment() || context.is_whole_word()
        })
    };
    let mut expansions = memchr::memchr2_iter(b'$', b'`', text.as_bytes()).filter(can_be_a_path);
    ["xargs", "| sh\n", "| bash\n"].iter().any(|splitter| text.contains(splitter))
        || expansions.any(|at| !is_harmless(at))
}

fn function_names(text: &str) -> HashSet<&str> {
    let is_gap = |c| !is_function_part(c);
    let before_brackets = memchr::memmem::find_iter(text.as_bytes(), "()")
        .filter_map(|at| text[..at].trim_end_matches(' ').rsplit(is_gap).next());
    let after_keyword =
        text.split("function ").skip(1).filter_map(|rest| rest.split(is_gap).next());
    before_brackets.chain(after_keyword).filter(|name| !name.is_empty()).collect()
}

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn is_function_part(character: char) -> bool {
    is_name_part(character) || character == '-'
}

/// The variable in `name=`, `name+=` or `name[index]=` at the start of `word`.
fn assignment_target(word: &str) -> Option<&str> {
    let name = word.split_once('=')?.0.split(['+', '[']).next()?;
    Some(name).filter(|name| !name.is_empty() && name.chars().all(is_name_part))
}

/// Whether the line end at `offset` has no backslash before it.
fn ends_line(text: &str, offset: usize) -> bool {
    !text[..offset].trim_end_matches('\r').ends_with('\\')
}

/// What the shell is in the middle of at some place in a line. The offsets are in `before`.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    /// The line up to that place, with the lines that it continues.
    before: &'a str,
    /// Where the innermost command substitution opens.
    substitution: Option<usize>,
    command_start: usize,
    program: Option<&'a str>,
    word_start: usize,
    open_quote: Option<usize>,
}

impl<'a> Context<'a> {
    /// `None` if the line is too long to scan.
    fn at(text: &'a str, offset: usize) -> Option<Self> {
        let from = text.ceil_char_boundary(offset.saturating_sub(MAX_LINE_BYTES));
        let mut newlines = text[from..offset].rmatch_indices('\n').map(|(at, _)| from + at);
        let start = match newlines.find(|at| ends_line(text, *at)) {
            Some(newline) => newline + 1,
            None if from == 0 => 0,
            None => return None,
        };
        Some(Self::after(&text[start..offset]))
    }

    /// The line that this context, which is at `offset`, is in.
    fn whole_line(&self, text: &'a str, offset: usize) -> &'a str {
        let limit = text.floor_char_boundary(offset + MAX_LINE_BYTES);
        let mut newlines = text[offset..limit].match_indices('\n').map(|(at, _)| offset + at);
        &text[offset - self.before.len()..newlines.find(|at| ends_line(text, *at)).unwrap_or(limit)]
    }

    fn after(before: &'a str) -> Self {
        let (mut current, mut outer) = (Self { before, ..Self::default() }, Vec::new());
        let mut bytes = before.bytes().enumerate().peekable();
        while let Some((at, byte)) = bytes.next() {
            let next_command = current.command_at(at + 1);
            match (byte, current.quote()) {
                (_, Some(quote)) if byte == quote => current.open_quote = None,
                (_, Some(b'\'')) => {}
                (b'\\', _) => _ = bytes.next(),
                (b'"' | b'\'', None) => current.open_quote = Some(at),
                (b'`', _) if current.is_in_backticks() => {
                    current = outer.pop().unwrap_or(next_command)
                }
                (b'`', _) => {
                    outer.push(current);
                    current = Self { substitution: Some(at), ..next_command };
                }
                (b'$', _) if bytes.next_if(|(_, next)| *next == b'(').is_some() => {
                    outer.push(current);
                    current = Self { substitution: Some(at), ..current.command_at(at + 2) };
                }
                (b'(', None) => outer.push(std::mem::replace(&mut current, next_command)),
                (b')', None) => current = outer.pop().unwrap_or(next_command),
                // In `2>&1`, the `&` ends no command.
                (b'&', None) if before[..at].ends_with('>') => {}
                (b';' | b'&' | b'|', None) => current = next_command,
                (b' ' | b'\t' | b'\n', None) if before[..at].ends_with('{') => {
                    current = next_command
                }
                (b' ' | b'\t' | b'\n', None) => {
                    let word = before[current.word_start..at].trim_matches(['\\', '\r', '\n']);
                    if !word.is_empty()
                        && !KEYWORDS.contains(&word)
                        && assignment_target(word).is_none()
                    {
                        current.program.get_or_insert(word);
                    }
                    current.word_start = at + 1;
                }
                _ => {}
            }
        }
        current
    }

    /// The context at the start of a new command in the same substitution.
    fn command_at(self, start: usize) -> Self {
        Self { command_start: start, word_start: start, program: None, open_quote: None, ..self }
    }

    fn quote(&self) -> Option<u8> {
        self.open_quote.map(|at| self.before.as_bytes()[at])
    }

    fn command(&self) -> &'a str {
        &self.before[self.command_start..]
    }

    fn word(&self) -> &'a str {
        self.before[self.word_start..].trim_start_matches(['\\', '\r', '\n'])
    }

    fn is_in_backticks(&self) -> bool {
        self.substitution.is_some_and(|at| self.before[at..].starts_with('`'))
    }

    fn is_comment(&self) -> bool {
        self.before.trim_start().starts_with('#')
    }

    /// After a program, as in `make DESTDIR=$d`, such a word is an argument like any other.
    fn assigned_name(&self) -> Option<&'a str> {
        let can_assign = self.program.is_none_or(|program| DECLARATIONS.contains(&program));
        assignment_target(self.word()).filter(|_| can_assign)
    }

    /// Whether an expansion here stays one word.
    fn is_whole_word(&self) -> bool {
        match self.open_quote {
            Some(_) => !self.is_read_again() || self.is_quoted_twice(),
            None => self.assigned_name().is_some(),
        }
    }

    fn is_read_again(&self) -> bool {
        let words = || self.command().split_whitespace();
        let mut after_shell =
            words().skip_while(|word| !word.ends_with("sh") || word.contains('.'));
        words().any(|word| READS_AGAIN.contains(&word))
            || after_shell.any(|word| word.starts_with('-') && word.ends_with('c'))
    }

    /// Whether a shell that reads the open string as code finds this place quoted too.
    fn is_quoted_twice(&self) -> bool {
        self.open_quote.is_some_and(|quote| {
            Context::after(&self.before[quote + 1..].replace("\\\"", "\"")).open_quote.is_some()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a script, in which `⏎` stands for a line end.
    #[track_caller]
    fn check(first_line: &str, scripts: &str, expected: bool) {
        for script in scripts.lines() {
            let text = format!("{first_line}\n{}\n", script.trim().replace('⏎', "\n"));
            let start = text.find("mktemp").unwrap();
            assert_eq!(may_split_result(&text, start, Language::Shell), expected, "{text}");
        }
    }

    #[test]
    fn a_result_is_followed_wherever_it_goes() {
        let splitting = r#"rm -rf $d
            e="$d/a"; rm ${e}
            e='a '"$d"; rm $e
            : "${e:=$d}"; rm -rf $e
            make DESTDIR=$d install
            rm -rf a \⏎ X=$d
            rm -rf "a⏎b" $d
            trap "rm -rf $d" EXIT
            trap 'rm -rf $d' EXIT
            trap 'rm -rf '"$d" EXIT
            trap "rm -f 'a'$d" EXIT
            bash -lc "rm -rf $d"
            echo "$(date)"; rm -rf $d
            f(){ rm $1; }; f "$d"
            f(){ rm $2; }; f \⏎ -x "$d"
            function f { rm $@; }; f "$d"
            f() { echo "$d"; }; rm -rf $(f)
            e=$(realpath "$d"); rm -rf $e
            rm -rf $(realpath "$d")
            rm -rf `realpath "$d"`
            cd "$d"; rm -rf $PWD
            for x in "$d"; do rm -rf $x; done
            a=("$d"); rm -rf ${a[@]}
            a=(⏎"$d"⏎); rm -rf ${a[@]}
            all+=" $d"; rm -rf $all
            c="rm -rf $d"; $c
            export d; ./clean.sh
            n=d; rm -rf ${!n}
            echo "$d"|xargs rm -rf
            echo "rm -rf $d" | sh"#;
        check("d=$(mktemp -d)", splitting, true);
        let whole = r#"rm -rf "$d" $done
            e=$d/a; rm "$e"
            f() { local a e=$d/a; rm "$e"; }
            trap 'rm -rf "$d"' EXIT
            trap "rm -rf '$d'" EXIT
            trap "rm -rf \"$d\"" EXIT
            e=$(realpath "$d"); rm "$e"
            # rm -rf $d
            echo "in $d"; ls $1"#;
        check("d=$(mktemp -d)", whole, false);
    }

    #[test]
    fn a_call_is_followed_however_its_output_is_captured() {
        let splitting = r#"cd $(mktemp -d)
            d=`mktemp -d`; rm -rf $d
            d=$(umask 077; mktemp -d); rm -rf $d
            d=$(false || command mktemp -d); rm -rf $d
            sh -c 'd=$(mktemp -d); rm -rf $d'
            d=$(⏎mktemp -d⏎); rm -rf $d
            f() { mktemp -d; }; d=$(f); rm -rf $d
            mktemp -d > name; rm -rf $(cat name)"#;
        check("", splitting, true);
        let whole = r#"cd "$(mktemp -d)"
            d=$(umask 077; mktemp -d); rm -rf "$d" $1
            d=`mktemp -d`; ls "$d" | head
            mktemp -d 2>/dev/null; ls $1"#;
        check("", whole, false);
    }
}
