//! Finding the program and the script that each step of a shell command runs, so that a missing one is
//! reported as an error instead of being scored as the agent's failure.

use std::path::{Path, PathBuf};

use testbay_runs::journal::tools;

use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;

const SHELL_WORDS: &str = "cd set export if for while until case trap exit eval unset umask ulimit read command : . ! wait alias source fi done esac echo printf test [ true false";
const COMPLAINTS: [&str; 6] = [
    "not found",
    "No such file",
    "annot open",
    "Cannot find module",
    "Could not open",
    "Permission denied",
];
/// These start the program that follows their own options.
const WRAPPERS: [&str; 6] = ["exec", "env", "timeout", "nohup", "nice", "stdbuf"];
const INTERPRETERS: [&str; 9] =
    ["sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl", "php"];

#[derive(Debug, PartialEq)]
enum EntryPoint {
    /// On PATH, or by its absolute path.
    Program(PathBuf),
    /// From the workspace, or else in the project.
    File(PathBuf),
}

/// A program or script that a command runs, and that is not in its sandbox.
pub(super) struct MissingEntryPoint {
    pub message: String,
    path: PathBuf,
    is_program: bool,
}

impl MissingEntryPoint {
    /// Call this before the command runs. Afterwards the agent could have removed the file, to turn
    /// its failure into an unscored error.
    pub fn find_all(
        command: &str,
        project: &Path,
        sandbox: &SandboxCommand<'_>,
    ) -> Result<Vec<Self>, AttemptError> {
        let mut missing = Vec::new();
        for entry_point in entry_points(command, project) {
            let (message, path, is_program) = match entry_point {
                EntryPoint::Program(program) if !sandbox.has_program(&program)? => {
                    (lacks_program(&program), program, true)
                }
                EntryPoint::Program(file) | EntryPoint::File(file)
                    if file.starts_with(project) && sandbox.cannot_read(&file) =>
                {
                    (
                        format!(
                            "the agent cannot read `{}`; allow that with `chmod a+r`",
                            file.display()
                        ),
                        file,
                        false,
                    )
                }
                EntryPoint::File(file) if sandbox.lacks_file(&file)? => {
                    (lacks_file(&file, project), file, false)
                }
                _ => continue,
            };
            missing.push(Self {
                message,
                is_program: is_program && !path.starts_with(project),
                path,
            });
        }
        Ok(missing)
    }

    /// Whether this missing entry point is why the command ended. A name that is not on PATH may be a shell built-in, and an
    /// earlier step may have made a file, so the shell or the interpreter must have complained of it.
    pub fn explains(&self, command: &str, status: u8, stderr: &str) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let is_complaint = |line: &str| {
            line.contains(&*name) && COMPLAINTS.iter().any(|words| line.contains(words))
        };
        let has_ended_it = match status {
            // A pipeline has the status of its last step.
            0 => (!self.is_program || command.contains('|')) && !command.contains("||"),
            126 | 127 => true,
            _ => !self.is_program,
        };
        has_ended_it && stderr.lines().any(is_complaint)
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

fn entry_points(command: &str, project: &Path) -> Vec<EntryPoint> {
    tools::commands(&command.replace(">&", ">").into())
        .into_iter()
        .flat_map(|words| of_step(words, project))
        .collect()
}

fn of_step(words: Vec<String>, project: &Path) -> Vec<EntryPoint> {
    let is_prefix = |word: &String| {
        WRAPPERS.contains(&word.as_str())
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let mut words = words.into_iter().skip_while(is_prefix);
    let Some(first) = words.next().filter(|word| !SHELL_WORDS.split(' ').any(|own| own == word))
    else {
        return Vec::new();
    };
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
        ("env -i A=1 timeout 60 tool", vec![program("tool")]),
        ("cd sub && ./a", vec![file("./a")]),
        ("export A=b; ./prep.sh\ntool", vec![file("./prep.sh"), program("tool")]),
        ("V=$(git rev-parse HEAD) tool", vec![program("git"), program("tool")]),
        ("\"$TOOL\" a.py", vec![]),
    ] {
        assert_eq!(entry_points(command, Path::new("/p")), expected, "{command}");
    }
}
