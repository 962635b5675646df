//! Finding the program and the script that a shell command starts with, so that a missing one is
//! reported as an error instead of being scored as the agent's failure.

use std::path::{Path, PathBuf};

use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;

const SHELL_WORDS: &str = "cd set export if for while until case trap exit eval unset umask ulimit read command : . ! wait alias source";
const INTERPRETERS: [&str; 9] =
    ["sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl", "php"];

#[derive(Debug, PartialEq)]
enum EntryPoint {
    /// On PATH, or by its absolute path.
    Program(PathBuf),
    /// From the workspace, or else in the project.
    File(PathBuf),
}

/// A program or script that a command starts with, and that is not in its sandbox.
pub(super) struct MissingEntryPoint {
    pub message: String,
    is_program: bool,
}

impl MissingEntryPoint {
    /// Call this before the command runs. Afterwards the agent could have removed the file, to turn
    /// its failure into an unscored error.
    pub fn find(
        command: &str,
        project: &Path,
        sandbox: &SandboxCommand<'_>,
    ) -> Result<Option<Self>, AttemptError> {
        for entry_point in entry_points(command, project) {
            match entry_point {
                EntryPoint::Program(program) if !sandbox.has_program(&program)? => {
                    return Ok(Some(Self { message: lacks_program(&program), is_program: true }));
                }
                EntryPoint::Program(file) | EntryPoint::File(file)
                    if file.starts_with(project) && sandbox.cannot_read(&file) =>
                {
                    let message = format!(
                        "the agent cannot read `{}`; allow that with `chmod a+r`",
                        file.display()
                    );
                    return Ok(Some(Self { message, is_program: false }));
                }
                EntryPoint::File(file) if sandbox.lacks_file(&file)? => {
                    return Ok(Some(Self {
                        message: lacks_file(&file, project),
                        is_program: false,
                    }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Whether it explains this exit status. A name that is not on PATH may be a shell built-in, so a
    /// missing program counts only with the shell's own 126 or 127.
    pub fn explains(&self, status: u8) -> bool {
        !self.is_program || matches!(status, 126 | 127)
    }
}

fn lacks_file(file: &Path, project: &Path) -> String {
    let own = file.strip_prefix(project).or(file.strip_prefix(".")).unwrap_or(file);
    format!(
        "the agent's command runs in the workspace, and finds no `{}`; write \"$TESTBAY_PROJECT_ROOT/{}\", and list it in the agent's `read`",
        file.display(),
        own.display()
    )
}

pub(super) fn lacks_program(program: &Path) -> String {
    format!(
        "the agent's program `{}` is not in the sandbox; install it on PATH, or list it in the agent's `read`",
        program.display()
    )
}

/// Whether nothing runs once the first program has failed.
fn ends_with_first_failure(command: &str) -> bool {
    let (mut unquoted, mut quote, mut characters) = (String::new(), None, command.trim().chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' if quote != Some('\'') => drop(characters.next()),
            '\'' | '"' if quote.is_none_or(|open| open == character) => {
                quote = quote.xor(Some(character))
            }
            _ => unquoted.extend(quote.is_none().then_some(character)),
        }
    }
    !unquoted.replace("&&", "").replace(">&", "").contains([';', '|', '&', '\n'])
}

fn entry_points(command: &str, project: &Path) -> Vec<EntryPoint> {
    // After a substitution, there is no telling where the next word begins.
    let is_setting = |word: &String| word.contains('=') && !word.contains(['(', '`']);
    let mut words =
        shlex::Shlex::new(command).skip_while(|word| word == "exec" || is_setting(word));
    let is_program = |word: &String| {
        ends_with_first_failure(command) && !SHELL_WORDS.split(' ').any(|own| own == word)
    };
    let Some(first) = words.next().filter(is_program) else { return Vec::new() };
    let name = first.rsplit('/').next().unwrap_or_default();
    let is_interpreter =
        INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    // node adds an extension itself.
    let is_script = |word: &String| {
        is_interpreter && !word.starts_with('-') && Path::new(word).extension().is_some()
    };
    let script = words.next().filter(is_script).and_then(|word| plain_path(&word, project));
    let program = plain_path(&first, project).map(|path| {
        if path.is_relative() && first.contains('/') {
            EntryPoint::File(path)
        } else {
            EntryPoint::Program(path)
        }
    });
    let script = script.filter(|path| path.is_relative() || path.starts_with(project));
    program.into_iter().chain(script.map(EntryPoint::File)).collect()
}

/// The path that a word names, or `None` if only the shell could expand it.
fn plain_path(word: &str, project: &Path) -> Option<PathBuf> {
    let in_project = ["$TESTBAY_PROJECT_ROOT/", "${TESTBAY_PROJECT_ROOT}/"]
        .iter()
        .find_map(|root| word.strip_prefix(root));
    let is_plain =
        in_project.unwrap_or(word).chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    is_plain.then(|| in_project.map_or(word.into(), |rest| project.join(rest)))
}

#[test]
fn only_plain_first_words_are_taken_for_entry_points() {
    let (program, file) =
        (|path: &str| EntryPoint::Program(path.into()), |path: &str| EntryPoint::File(path.into()));
    for (command, expected) in [
        ("A=b exec tool --out x.md", vec![program("tool")]),
        ("./agents/a.sh x", vec![file("./agents/a.sh")]),
        (
            "python3.12 agents/a.py 'a;b' 2>&1 && true\n",
            vec![program("python3.12"), file("agents/a.py")],
        ),
        ("sh \"$TESTBAY_PROJECT_ROOT/a.sh\"", vec![program("sh"), file("/p/a.sh")]),
        ("$TESTBAY_PROJECT_ROOT/a", vec![program("/p/a")]),
        ("python -m a.b", vec![program("python")]),
        ("sh /app/a.sh", vec![program("sh")]),
        ("cd sub && ./a", vec![]),
        ("sh prep.sh; tool", vec![]),
        ("./prep.sh || tool", vec![]),
        ("./prep.sh\ntool", vec![]),
        ("V=$(git rev-parse HEAD) tool", vec![]),
        ("\"$TOOL\" a.py", vec![]),
    ] {
        assert_eq!(entry_points(command, Path::new("/p")), expected, "{command}");
    }
}
