//! What an agent's command needs in order to start at all, as far as its first words tell.

use std::path::{Path, PathBuf};

use crate::attempt::{Enclosure, Halt};

const SHELL_WORDS: &str = "cd set export if for while until case trap exit eval unset umask ulimit read command : . ! wait alias source";
const INTERPRETERS: [&str; 9] =
    ["sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl", "php"];

#[derive(Debug, PartialEq)]
enum Need {
    /// On PATH, or by its absolute path.
    Program(PathBuf),
    /// From the workspace, or else in the project.
    File(PathBuf),
}

/// What to say if the script that a command starts with is not there. Ask before it runs: the agent
/// could remove a file, and so turn a failure into an unscored error.
pub(super) fn missing_file(
    command: &str,
    project: &Path,
    enclosure: &Enclosure<'_, '_>,
) -> Result<Option<String>, Halt> {
    for need in needs(command, project) {
        if let Need::File(file) = need
            && !enclosure.has_file(&file)?
        {
            let own = file.strip_prefix(project).or(file.strip_prefix(".")).unwrap_or(&file);
            return Ok(Some(format!(
                "the agent's command runs in the workspace, and finds no `{}`; write \"$TESTBAY_PROJECT_ROOT/{}\", and list it in the agent's `read`",
                file.display(),
                own.display()
            )));
        }
    }
    Ok(None)
}

/// The same for its program, which is out of the agent's reach.
pub(super) fn missing_program(
    command: &str,
    project: &Path,
    enclosure: &Enclosure<'_, '_>,
) -> Result<Option<String>, Halt> {
    match needs(command, project).first() {
        Some(Need::Program(program)) if !enclosure.has_program(program)? => {
            Ok(Some(lacks_program(program)))
        }
        _ => Ok(None),
    }
}

pub(super) fn lacks_program(program: &Path) -> String {
    format!(
        "the agent's program `{}` is not in the sandbox; install it on PATH, or list it in the agent's `read`",
        program.display()
    )
}

fn needs(command: &str, project: &Path) -> Vec<Need> {
    let mut words =
        shlex::Shlex::new(command).skip_while(|word| word == "exec" || word.contains('='));
    let Some(first) = words
        .next()
        .filter(|word| !SHELL_WORDS.split(' ').any(|own| own == word.trim_end_matches(';')))
    else {
        return Vec::new();
    };
    let name = first.rsplit('/').next().unwrap_or_default();
    let is_interpreter =
        INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    // Without a dot or a slash it may be the next line's command, and node adds an extension itself.
    let is_script = |word: &String| {
        is_interpreter && !word.starts_with('-') && Path::new(word).extension().is_some()
    };
    let script = words.next().filter(is_script).and_then(|word| plain_path(&word, project));
    let program = plain_path(&first, project).map(|path| {
        if path.is_relative() && first.contains('/') {
            Need::File(path)
        } else {
            Need::Program(path)
        }
    });
    let script = script.filter(|path| path.is_relative() || path.starts_with(project));
    program.into_iter().chain(script.map(Need::File)).collect()
}

/// `None` for a word that only the shell can work out.
fn plain_path(word: &str, project: &Path) -> Option<PathBuf> {
    let word = word.trim_end_matches(';');
    let in_project = ["$TESTBAY_PROJECT_ROOT/", "${TESTBAY_PROJECT_ROOT}/"]
        .iter()
        .find_map(|root| word.strip_prefix(root));
    let is_plain =
        in_project.unwrap_or(word).chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    is_plain.then(|| in_project.map_or(word.into(), |rest| project.join(rest)))
}

#[test]
fn only_plain_first_words_are_taken_for_needs() {
    let (program, file) =
        (|path: &str| Need::Program(path.into()), |path: &str| Need::File(path.into()));
    for (command, expected) in [
        ("A=b exec tool --out x.md", vec![program("tool")]),
        ("./agents/a.sh x", vec![file("./agents/a.sh")]),
        ("python3.12 agents/a.py; true", vec![program("python3.12"), file("agents/a.py")]),
        ("sh \"$TESTBAY_PROJECT_ROOT/a.sh\"", vec![program("sh"), file("/p/a.sh")]),
        ("$TESTBAY_PROJECT_ROOT/a", vec![program("/p/a")]),
        ("python -m a.b", vec![program("python")]),
        ("sh /app/a.sh", vec![program("sh")]),
        ("cd sub; ./a", vec![]),
        ("\"$TOOL\" a.py", vec![]),
    ] {
        assert_eq!(needs(command, Path::new("/p")), expected, "{command}");
    }
}
