//! Noticing that a check failed for want of a program.

/// The program or runner module that `output` says is not there.
pub(crate) fn missing_program(output: &str) -> Option<String> {
    output.lines().find_map(|line| {
        let line = line.trim_end();
        let last_word = |text: &'_ str| text.rsplit(": ").next().map(str::to_owned);
        let by_shell =
            [": not found", ": command not found"].iter().find_map(|end| line.strip_suffix(end));
        // `python3: No module named pytest`, and not a test's own `ModuleNotFoundError`.
        let by_python =
            line.split_once(": No module named ").filter(|(who, _)| !who.contains("Error"));
        let by_env = line
            .split_once("env: ")
            .and_then(|(_, rest)| rest.strip_suffix(": No such file or directory"));
        let name = (by_shell.and_then(last_word))
            .or(by_python.map(|(_, module)| module.to_owned()))
            .or(by_env.map(str::to_owned))
            .or(line.strip_prefix("error: no such command: ").map(str::to_owned))?;
        let name = name.trim_matches(['\'', '`', '"', '\u{2018}', '\u{2019}']);
        // A relative path is a file of the workspace, which the agent was to write.
        let is_program = !name.contains(' ') && (name.starts_with('/') || !name.contains('/'));
        (is_program && (1..200).contains(&name.len())).then(|| name.to_owned())
    })
}

#[test]
fn each_shells_words_are_understood() {
    for (output, missing) in [
        ("/bin/sh: 1: pytest: not found", Some("pytest")),
        ("x\n/tests/test.sh: line 7: uvx: command not found", Some("uvx")),
        ("/usr/bin/python3: No module named pytest", Some("pytest")),
        ("/usr/bin/env: 'node': No such file or directory", Some("node")),
        ("E   ModuleNotFoundError: No module named 'answer'", None),
        ("run.sh: 2: ./answer.sh: not found", None),
    ] {
        assert_eq!(missing_program(output).as_deref(), missing, "{output}");
    }
}
