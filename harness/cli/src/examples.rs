//! The example project, built into the binary.

macro_rules! embed {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../example-project/", $path)))),*] };
}

/// Each file's path in the project, and its content.
pub(crate) const FILES: &[(&str, &str)] = embed![
    "testbay.toml",
    "fixtures/agents/scripted.jsonl",
    "fixtures/greeter/hidden/run.sh",
    "fixtures/greeter/prompt.md",
    "fixtures/greeter/solution/greet.sh",
    "fixtures/greeter/start/greet.sh",
    "fixtures/safe-backup/hidden/run.sh",
    "fixtures/safe-backup/prompt.md",
    "fixtures/safe-backup/solution/backup.sh",
    "fixtures/safe-backup/start/backup.sh",
    "fixtures/skills/tidy/SKILL.md",
    "fixtures/word-count/hidden/run.sh",
    "fixtures/word-count/prompt.md",
    "fixtures/word-count/solution/top-word.sh",
    "fixtures/word-count/start/top-word.sh",
];

/// The files that `init` writes, which lack the parts that only this repository needs.
pub(crate) fn starter() -> Vec<(&'static str, &'static str)> {
    let shared = |content: &'static str| {
        content.split("\n# Only for this repository").next().unwrap_or(content)
    };
    FILES.iter().map(|(path, content)| (*path, shared(content))).collect()
}
