//! Noticing that a check may have failed because the task is broken, such as by a missing test runner.
//!
//! The agent's code can print the same messages, so a suspicion counts only if a control run, which has
//! no agent, raises it too.

use testbay_tasks::model::Reach;

use super::GradeContext;
use super::hooks::is_listed;

/// Programs that no agent is asked to write, even where its prompt names them.
const TOOLS: &str = "sh bash python python3 pytest uv uvx node npm npx cargo rustc go java mvn gradle make cmake gcc ruby curl git \
 jq jest vitest mocha tsc yarn pnpm bun deno dotnet php cc g++ clang javac pip";
/// Libraries that no agent is asked to write.
const LIBRARIES: &str = "numpy pandas scipy sklearn matplotlib torch requests httpx yaml PIL cv2 bs4 lxml openpyxl docx pptx pypdf \
 PyPDF2 pdfplumber fitz reportlab flask django fastapi pydantic sqlalchemy jsonschema jinja2 hypothesis playwright \
 jest vitest mocha chai supertest typescript react express lodash";
/// What version managers, compilers and loaders print when a toolchain is not there.
const NO_TOOLCHAIN: [&str; 9] = [
    "rustup could not choose a version",
    "no default is configured",
    "' is not installed",
    "No version is set for",
    "linker `cc` not found",
    "JAVA_HOME is not set",
    "toolchain not available",
    "error while loading shared libraries",
    "npx canceled due to missing packages",
];
/// What other languages print when a library is not there. It may be one that the agent was to write.
const NO_LIBRARY: [&str; 10] = [
    "cannot load such file",
    "Cannot find package",
    "no matching package named",
    "failed to download",
    "no required module provides package",
    ".h: No such file",
    "cannot find -l",
    "there is no package called",
    "Can't locate ",
    "cannot open shared object file",
];
/// What curl, apt, pip and uv print when they cannot reach a server.
const FAILED_DOWNLOAD: [&str; 5] = [
    ") Could not resolve host",
    "CONNECT tunnel failed",
    "E: Failed to fetch http",
    "Temporary failure resolving",
    "Temporary failure in name resolution",
];
const RUNNER_MODULES: [&str; 5] = ["pytest", "nose", "nose2", "tox", "coverage"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SuspectedTaskFault {
    /// What is wrong with the task if the suspicion is confirmed, and what to do.
    pub message: String,
    /// Whether what is missing may be the very thing that the agent was to write. Then only a control
    /// run with the solution can confirm it.
    pub needs_solution: bool,
}

/// What `output` says is not there: a program, a library, or the loopback interface.
/// `scripts` gives the check's own text.
pub(super) fn in_output(
    output: &str,
    scripts: &dyn Fn() -> Vec<String>,
    context: GradeContext<'_>,
) -> Option<SuspectedTaskFault> {
    if !context.environment.has_loopback() && shows_refused_socket(output) {
        let message = "the task's check opens a socket, which only bubblewrap allows without a network; see `testbay doctor`";
        return Some(SuspectedTaskFault { message: message.to_owned(), needs_solution: false });
    }
    let has_network =
        context.task.config.command_checks().any(|check| check.network != Reach::None);
    let line_with = |signs: &[&str]| {
        output.lines().find(|line| signs.iter().any(|sign| line.contains(sign))).map(str::trim)
    };
    if let Some(line) = line_with(&FAILED_DOWNLOAD).filter(|_| has_network) {
        let message = format!(
            "the task's check could not download what it needs ({line:.200}); check its `network`, and this machine's"
        );
        return Some(SuspectedTaskFault { message, needs_solution: context.task.has_solution() });
    }
    if let Some(line) = line_with(&NO_TOOLCHAIN) {
        let message = format!(
            "the task's check lacks a toolchain ({line:.200}); install it, or do that in the task's `setup`"
        );
        return Some(SuspectedTaskFault { message, needs_solution: context.task.has_solution() });
    }
    let Some((name, is_library)) = output.lines().find_map(missing) else {
        let line = line_with(&NO_LIBRARY)?;
        let message = format!(
            "the task's check lacks a library ({line:.200}); install it, or do that in the task's `setup`"
        );
        return Some(SuspectedTaskFault { message, needs_solution: true });
    };
    let message = format!(
        "the task's check needs `{name}`, which is not in the sandbox; install it, or do that in the task's `setup`"
    );
    // An agent can be expected to provide a program only if its prompt names that, if the check looks for programs
    // in the workspace, or on an image, where the agent can install packages.
    let prompt = context.task.prompt(context.monitor).ok().flatten().unwrap_or_default();
    let program = name.rsplit('/').next().unwrap_or(name);
    let is_asked_for = memchr::memmem::find(prompt, program.as_bytes()).is_some();
    let changes_path = || {
        scripts()
            .iter()
            .any(|script| ["PATH=", "activate", " run "].iter().any(|sign| script.contains(sign)))
    };
    let is_library = is_library
        && (is_asked_for || !is_listed(LIBRARIES, name.split('.').next().unwrap_or(name)));
    let may_be_work = !is_listed(TOOLS, program)
        && (name.starts_with('/')
            || context.environment.chosen_root.image().is_some()
            || is_asked_for
            || changes_path());
    Some(SuspectedTaskFault { message, needs_solution: is_library || may_be_work })
}

/// A traceback has the call and the error on different lines.
fn shows_refused_socket(output: &str) -> bool {
    let output = output.to_ascii_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| output.contains(word));
    mentions(&["permission denied", "operation not permitted", "permissiondenied"])
        && mentions(&["socket", "listen", "bind", "connect"])
}

/// The name of what a line says is missing, and whether it may be a module that the agent was to write.
fn missing(line: &str) -> Option<(&str, bool)> {
    let line = line.trim_end();
    let by_shell = [": not found", ": command not found"]
        .iter()
        .find_map(|end| line.strip_suffix(end)?.rsplit(": ").next());
    let by_env = ["env: ", "make: ", "make[1]: ", "failed to run command "]
        .iter()
        .find_map(|start| line.split_once(start)?.1.strip_suffix(": No such file or directory"));
    let program = by_shell.or(by_env).or(line.strip_prefix("error: no such command: "));
    let library = [": No module named ", "Cannot find module "]
        .iter()
        .find_map(|words| Some(line.split_once(words)?.1));
    let name = program.or(library)?.trim_matches(['\'', '`', '"', '\u{2018}', '\u{2019}']);
    // A relative path is a file of the workspace.
    let is_outside = !name.contains(' ') && (name.starts_with('/') || !name.contains('/'));
    if !is_outside || !(1..200).contains(&name.len()) {
        return None;
    }
    Some((name, program.is_none() && !RUNNER_MODULES.contains(&name)))
}

#[test]
fn each_programs_words_are_understood() {
    for (line, expected) in [
        ("/bin/sh: 1: pytest: not found", Some(("pytest", false))),
        ("/tests/test.sh: line 7: uvx: command not found", Some(("uvx", false))),
        ("/usr/bin/python3: No module named pytest", Some(("pytest", false))),
        ("/usr/bin/env: 'node': No such file or directory", Some(("node", false))),
        ("/usr/bin/python3: No module named greet", Some(("greet", true))),
        ("E   ModuleNotFoundError: No module named 'numpy'", Some(("numpy", true))),
        ("make: go: No such file or directory", Some(("go", false))),
        ("timeout: failed to run command 'ruby': No such file or directory", Some(("ruby", false))),
        ("run.sh: 2: ./answer.sh: not found", None),
    ] {
        assert_eq!(missing(line), expected, "{line}");
    }
}
