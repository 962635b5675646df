//! Reducing a long script to the statements that can affect a finding, before it is parsed.
//!
//! Parsing is many times slower than scanning, and a script of a thousand lines typically has two
//! that matter. The excerpt keeps the lines with a temp keyword (the seeds), the assignments that
//! they read, the lines that use what they assign, and the blocks around all of these.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::syntax::{Language, MAX_DEPTH, logical_lines, temp_words};

/// How many assignments away from a temp word a line may be.
const HOPS: usize = 4;
/// How many assignments are followed backwards, to find the values that a kept line reads.
const SOURCE_HOPS: usize = 2;
/// A function whose job is to report and exit is no longer than this.
const MAX_EXIT_FUNCTION_LINES: usize = 12;
const CLAUSES: [&str; 12] =
    ["fi", "done", "esac", "else", "elif", "then", "do", "except", "finally", "catch", "}", ")"];
const DECLARATION_KEYWORDS: [&str; 7] = ["def", "function", "class", "const", "let", "var", "for"];

/// The parts of `text` worth parsing, or `None` if the whole must be.
pub(crate) fn relevant_parts(language: Language, text: &str) -> Option<Vec<Range<usize>>> {
    let all_lines = logical_lines(language, text)?;
    let mut script = ScriptLines {
        is_shell: language == Language::Shell,
        lines: Vec::new(),
        levels: Vec::new(),
    };
    let mut ranges = Vec::new();
    for line in &all_lines {
        let code = text[line.range.start..line.code_end].trim_end();
        if code.is_empty() {
            continue;
        }
        let level = match language {
            Language::Shell | Language::Python => code.len() - code.trim_ascii_start().len(),
            _ => line.braces.saturating_sub(usize::from(code.trim_start().starts_with('}'))),
        };
        script.lines.push(code);
        script.levels.push(level);
        ranges.push(line.range.clone());
    }
    let needed = script.needed_lines();
    let mut kept = vec![false; needed.len()];
    script.keep_block(0..needed.len(), &needed, &mut kept, 0)?;
    let has_shebang = text.starts_with("#!") && kept.contains(&true);
    let shebang = all_lines.first().filter(|_| has_shebang).map(|line| line.range.clone());
    Some(
        shebang
            .into_iter()
            .chain(ranges.into_iter().zip(kept).filter_map(|(range, kept)| kept.then_some(range)))
            .collect(),
    )
}

/// Logical lines, without comments or blank ones.
struct ScriptLines<'a> {
    is_shell: bool,
    lines: Vec<&'a str>,
    /// How deeply each is nested: by braces where the language has them, or else by indentation.
    levels: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Definition {
    ShellFunction,
    /// With the first line of the function that it is local to.
    Variable(Option<usize>),
}

struct Name<'a> {
    text: &'a str,
    /// Whether the line assigns or defines it.
    is_set: bool,
}

impl<'a> ScriptLines<'a> {
    fn needed_lines(&self) -> Vec<bool> {
        let mut needed = vec![false; self.lines.len()];
        let is_docstring = |line: &str| line.trim_start().starts_with("\"\"\"");
        let is_seed = |index: &usize| {
            self.may_start_finding(self.lines[*index]) && !is_docstring(self.lines[*index])
        };
        let mut seeds: Vec<usize> = (0..self.lines.len()).filter(is_seed).collect();
        if seeds.is_empty() {
            return needed;
        }
        let names: Vec<Vec<Name<'_>>> = self
            .lines
            .iter()
            .map(|line| self.names(if is_docstring(line) { "" } else { line }))
            .collect();
        let functions = self.enclosing_functions();
        // Shell variables are global; elsewhere a function's own are seen only inside it.
        let scope =
            |index: usize| functions[index].filter(|function| !self.is_shell && *function != index);
        let mut setters: HashMap<(&str, Definition), Vec<usize>> = HashMap::new();
        let mut users: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, line) in names.iter().enumerate() {
            let is_function = self.is_shell && functions[index] == Some(index);
            let definition = if is_function {
                Definition::ShellFunction
            } else {
                Definition::Variable(scope(index))
            };
            for name in line {
                if name.is_set {
                    setters.entry((name.text, definition)).or_default().push(index);
                }
                if self.is_shell {
                    users.entry(name.text).or_default().push(index);
                }
            }
        }

        seeds.iter().for_each(|index| needed[*index] = true);
        // Whether a trap outlives its variable depends on the whole function that sets it.
        let traps = (0..self.lines.len())
            .filter(|index| self.is_shell && self.lines[*index].contains("trap "));
        let with_trap: HashSet<usize> = traps.filter_map(|index| functions[index]).collect();
        let mut harmless: HashMap<&str, bool> = HashMap::new();
        seeds.retain(|index| {
            if !self.is_shell || !self.lines[*index].contains("mktemp") {
                return true;
            }
            if let Some(head) = functions[*index].filter(|head| with_trap.contains(head)) {
                needed[head] = true;
                return true;
            }
            !names[*index].iter().filter(|name| name.is_set).all(|variable| {
                *harmless.entry(variable.text).or_insert_with(|| {
                    self.is_harmless(variable.text, &users[variable.text], &names, &setters)
                })
            })
        });
        let mut reached = seeds.clone();
        // When the only seeds are mktemp calls, the rest of a path cannot change a finding, so the
        // variables in it need no values.
        let builds_paths =
            !self.is_shell || seeds.iter().any(|index| !self.lines[*index].contains("mktemp"));
        let has_flow = self.is_shell && !seeds.is_empty();
        for _ in 0..HOPS {
            let results = seeds.iter().filter(|index| {
                if self.is_shell {
                    !self.lines[**index].contains("mktemp")
                } else {
                    self.lines[**index].contains("return")
                }
            });
            let mut tainted: HashSet<(&str, Option<usize>)> = HashSet::new();
            for source in seeds.iter().copied().chain(results.filter_map(|index| functions[*index]))
            {
                for name in names[source].iter().filter(|name| name.is_set) {
                    tainted.insert((name.text, scope(source)));
                }
            }
            let is_user = |index: &usize| {
                let is_tainted = |name: &Name<'_>| {
                    [None, scope(*index)].iter().any(|scope| tainted.contains(&(name.text, *scope)))
                };
                !needed[*index] && names[*index].iter().any(is_tainted)
            };
            if tainted.is_empty() {
                break;
            }
            seeds = (0..names.len()).filter(is_user).collect();
            seeds.iter().for_each(|index| needed[*index] = true);
            reached.extend(&seeds);
            seeds.retain(|index| self.passes_path_on(self.lines[*index]));
        }
        // A check such as `|| die` may call any function that exits, so the short ones are kept.
        let exits =
            (0..self.lines.len()).filter(|index| has_flow && self.lines[*index].contains("exit"));
        let is_short =
            |head: &usize| functions.get(head + MAX_EXIT_FUNCTION_LINES) != Some(&Some(*head));
        exits
            .filter_map(|index| functions[index])
            .filter(is_short)
            .for_each(|head| needed[head] = true);
        for _ in 0..SOURCE_HOPS {
            let mut sources = Vec::new();
            for (user, name) in reached
                .iter()
                .flat_map(|user| names[*user].iter().map(move |name| (*user, name.text)))
            {
                let called =
                    Some(Definition::ShellFunction).filter(|_| names[user][0].text == name);
                let read = [None, scope(user)]
                    .map(Definition::Variable)
                    .into_iter()
                    .filter(|_| builds_paths);
                sources.extend(
                    read.chain(called)
                        .filter_map(|definition| setters.remove(&(name, definition)))
                        .flatten(),
                );
            }
            sources.retain(|index| !std::mem::replace(&mut needed[*index], true));
            reached = sources;
        }
        for (index, line) in self.lines.iter().enumerate() {
            let sets_mode = ["set -", "set +", "cd ", "from tempfile", "import tempfile"]
                .iter()
                .any(|start| line.trim_start().starts_with(start));
            needed[index] |= sets_mode || (index > 0 && needed[index - 1] && line.contains("$?"));
        }
        needed
    }

    /// Whether the line is a seed. In Python and JavaScript, a path in the middle of a string is
    /// only a message unless the string is a command, and `mkdtemp` is safe unless it is given a
    /// literal folder.
    fn may_start_finding(&self, line: &str) -> bool {
        let holds_code = || {
            [
                "```", "\\`", "cmd", "command", "split", "exec", "system", "run", "spawn", "open",
                "call", "output", "$`",
            ]
            .iter()
            .any(|sign| line.contains(sign))
        };
        temp_words(line).any(|start| match line[start..].starts_with("/tmp") {
            _ if self.is_shell => true,
            true => line[..start].ends_with(['"', '\'', '`', '=', 'r', 'e']) || holds_code(),
            false => !line[..start].contains("mkdtemp") || line.contains(['{', '$']),
        })
    }

    /// Whether a shell variable with a mktemp result is never extended, entered or passed on by the lines that
    /// use it. An empty result is then harmless, so those need not be parsed.
    fn is_harmless(
        &self,
        variable: &str,
        users: &[usize],
        names: &[Vec<Name<'_>>],
        setters: &HashMap<(&str, Definition), Vec<usize>>,
    ) -> bool {
        let is_defined = |name: &str| {
            [Definition::ShellFunction, Definition::Variable(None)]
                .iter()
                .any(|definition| setters.contains_key(&(name, *definition)))
        };
        let may_misuse = |line: &str, first_word: &str, variable: &str| {
            line.match_indices(variable).any(|(at, _)| {
                let (before, after) = (
                    line[..at].trim_end_matches('{'),
                    line[at + variable.len()..].trim_start_matches(['}', '"']),
                );
                let is_extended =
                    after.starts_with(|c: char| !c.is_whitespace() && !";)|&'".contains(c));
                let is_passed_on = before.trim_end_matches(['$', '"']).ends_with('=')
                    || (before.ends_with(" \"$") && is_defined(first_word));
                before.ends_with('$')
                    && (is_extended
                        || is_passed_on
                        || ["cd ", "pushd ", "-C "].iter().any(|enters| before.contains(enters)))
            })
        };
        // A name is listed once for each time that the line has it.
        !users.chunk_by(|a, b| a == b).any(|line| {
            let first = &names[line[0]][0];
            may_misuse(self.lines[line[0]], if first.is_set { "" } else { first.text }, variable)
        })
    }

    /// Whether what a line sets may be the path that it uses, and not, say, that file's content.
    fn passes_path_on(&self, line: &str) -> bool {
        if self.is_shell {
            let takes_output = line.contains("=$(") || line.contains("=\"$(");
            line.contains('=')
                && (!takes_output
                    || !line.trim_start().contains(' ')
                    || ["dirname", "realpath", "readlink"].iter().any(|tool| line.contains(tool)))
        } else {
            !["read", "await", "parse", "load", "spawn", "exec"]
                .iter()
                .any(|verb| line.contains(verb))
                || line.contains("join")
        }
    }

    /// For each line, the first line of the top-level function that it is in.
    fn enclosing_functions(&self) -> Vec<Option<usize>> {
        let mut current = None;
        let enclosing = |(index, line): (usize, &&str)| {
            if self.levels[index] == 0 && !is_clause(line) {
                let is_function = ["def ", "function ", "=> {", "() {", "(){"]
                    .iter()
                    .any(|mark| line.contains(mark));
                current = if is_function { Some(index) } else { None };
            }
            current
        };
        self.lines.iter().enumerate().map(enclosing).collect()
    }

    /// Marks the statements of a block that hold a needed line. A nested block keeps at least one.
    fn keep_block(
        &self,
        block: Range<usize>,
        needed: &[bool],
        kept: &mut [bool],
        depth: usize,
    ) -> Option<()> {
        let mut must_keep_one = depth > 0 && !needed[block.clone()].contains(&true);
        let mut start = block.start;
        while start < block.end {
            let own = self.levels[start];
            let is_own = |index: usize| self.levels[index] <= own;
            let is_next = |index: &usize| {
                is_own(*index)
                    && !is_clause(self.lines[*index])
                    && (self.is_shell || !continues_on_next_line(self.lines[index - 1]))
            };
            let statement = start..(start + 1..block.end).find(is_next).unwrap_or(block.end);
            start = statement.end;
            // A `case` label and a closing `;;` are kept, or the excerpt would not parse.
            let is_label = !self.is_shell
                && ["case ", "default:"]
                    .iter()
                    .any(|label| self.lines[statement.start].trim_start().starts_with(label));
            let ends_arm = depth > 0 && (is_label || self.lines[statement.end - 1].ends_with(";;"));
            if !(needed[statement.clone()].contains(&true)
                || ends_arm
                || std::mem::take(&mut must_keep_one))
            {
                continue;
            }
            let clauses: Vec<usize> = statement.clone().filter(|index| is_own(*index)).collect();
            // The body of a needed shell condition or function may be the check, so all of it is
            // kept.
            if self.is_shell && clauses.iter().any(|index| needed[*index]) {
                kept[statement].fill(true);
                continue;
            }
            for (clause, end) in clauses.iter().zip(clauses[1..].iter().chain([&statement.end])) {
                kept[*clause] = true;
                if depth >= MAX_DEPTH {
                    return None;
                }
                self.keep_block(clause + 1..*end, needed, kept, depth + 1)?;
            }
        }
        Some(())
    }

    fn names(&self, line: &'a str) -> Vec<Name<'a>> {
        // Past the first bracket, `name=` is a keyword argument.
        let targets_end =
            if self.is_shell { line.len() } else { line.find('(').unwrap_or(line.len()) };
        let (mut names, mut end, mut previous) = (Vec::new(), 0, "");
        let bytes = line.as_bytes();
        while let Some(gap) = bytes[end..].iter().position(is_name_byte) {
            let start = end + gap;
            end = start + bytes[start..].iter().take_while(|byte| is_name_byte(byte)).count();
            let after = if self.is_shell { &bytes[end..] } else { bytes[end..].trim_ascii_start() };
            let is_set = start < targets_end
                && match after {
                    [b'=', b'=', ..] => false,
                    [b'=', ..] | [b':', b'=', ..] => true,
                    [b':', _, ..] if names.is_empty() => line.contains(" = "),
                    [b'(', b')', ..] | [b' ', b'(', b')', ..] if self.is_shell => true,
                    _ => gap == 1 && DECLARATION_KEYWORDS.contains(&previous),
                };
            previous = &line[start..end];
            // In shell, a bare word in the middle of a command names neither a variable nor a function.
            let is_name = || line[..start].trim_end().ends_with(['$', '{', '(', '|', '&', ';']);
            if !self.is_shell || is_set || names.is_empty() || is_name() {
                names.push(Name { text: previous, is_set });
            }
        }
        names
    }
}

/// Whether the line carries on a statement that began earlier.
fn is_clause(line: &str) -> bool {
    let line = line.trim_start();
    let ends_there = |clause: &str, rest: &str| {
        clause.len() == 1 || !rest.as_bytes().first().is_some_and(is_name_byte)
    };
    line == "{"
        || (line.starts_with(['.', '?', '|', '&', '+'])
            && !line.starts_with(". ")
            && !line.starts_with("./")
            && !line.starts_with("..."))
        || line.starts_with(": ")
        || CLAUSES
            .iter()
            .any(|clause| line.strip_prefix(clause).is_some_and(|rest| ends_there(clause, rest)))
}

fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Whether the next line belongs to this one's statement, as after a decorator or an `if` without braces.
fn continues_on_next_line(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with('@')
        || line.ends_with(['=', '>', '+']) && !line.ends_with("++")
        || line == "else"
        || (line.starts_with("if (") && line.ends_with(')'))
}
