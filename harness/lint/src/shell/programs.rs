//! What well-known programs do with the paths that they are given.

use super::ast::{Statement, Word};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Prints its arguments, or matches against them.
    Prints,
    /// Reads, tests or removes.
    Inspects,
    /// Its paths are inside a container or on another machine.
    Remote,
    MakesFolders,
    /// Reads its operands and writes the last.
    Copies,
    WritesAll,
    Unknown,
}

pub(super) fn role(program: &str, arguments: &[Word]) -> Role {
    let first = arguments.first().and_then(Word::literal).unwrap_or_default();
    match program {
        "echo" | "printf" | "print" | "log" | "logger" | "info" | "warn" | "warning" | "error"
        | "err" | "die" | "fail" | "debug" | "say" | "usage" | "which" | "type" | "basename"
        | "dirname" | ":" | "true" | "trap" | "pgrep" | "pkill" => Role::Prints,
        _ if program.starts_with("log_") || program.starts_with("print_") => Role::Prints,
        "find"
            if arguments.windows(2).any(|pair| {
                pair[0].literal() == Some("-exec") && matches!(pair[1].literal(), Some("cp" | "mv"))
            }) =>
        {
            Role::Unknown
        }
        "cat" | "ls" | "test" | "stat" | "file" | "head" | "tail" | "less" | "more" | "wc"
        | "du" | "df" | "find" | "grep" | "egrep" | "rg" | "awk" | "sed" | "jq" | "yq" | "diff"
        | "cmp" | "cd" | "pushd" | "rm" | "rmdir" | "unlink" | "open" | "xdg-open" | "readlink"
        | "realpath" | "source" | "." | "lsof" | "tree" | "cut" | "sha256sum" | "shasum"
        | "md5sum" | "xxd" | "strings" | "chmod" | "chown" | "bat" | "zcat" => Role::Inspects,
        // A line of output that was left in a fence: "Saved to ...".
        _ if program.starts_with(|c: char| c.is_ascii_uppercase())
            && matches!(first, "to" | "at" | "in") =>
        {
            Role::Prints
        }
        "git" if matches!(first, "grep" | "log") => Role::Prints,
        "" if first == "exec" => Role::Remote,
        "adb" if first == "pull" => Role::Copies,
        "docker" | "podman" | "kubectl" if first == "cp" => Role::Copies,
        "docker" | "podman" | "nerdctl" | "docker-compose" | "kubectl" | "oc" | "ssh" | "adb"
        | "lxc" | "incus" | "vagrant" | "multipass" | "limactl" | "chroot" | "bwrap"
        | "ansible" => Role::Remote,
        _ if arguments.iter().take(3).any(|word| word.literal() == Some("ssh")) => Role::Remote,
        _ if arguments
            .iter()
            .take(4)
            .any(|word| matches!(word.literal(), Some("remove" | "rm" | "delete" | "prune"))) =>
        {
            Role::Inspects
        }
        "mkdir" => Role::MakesFolders,
        "cp" | "mv" | "ln" | "rsync" | "scp" | "install" => Role::Copies,
        "tee" | "touch" | "mkfifo" => Role::WritesAll,
        _ => Role::Unknown,
    }
}

/// Whether a program that Python or JavaScript starts only prints or reads its path arguments, or
/// runs on another machine.
pub(crate) fn writes_no_local_path(program: &str) -> bool {
    matches!(role(program, &[]), Role::Prints | Role::Inspects | Role::Remote)
}

const KEYWORDS: &[&str] = &[
    "if", "then", "elif", "else", "fi", "for", "while", "do", "done", "case", "esac", "{", "}",
    "[", "[[",
];
const COMMON_PROGRAMS: &[&str] = &[
    "export", "local", "set", "umask", "exit", "mktemp", "sudo", "env", "sh", "bash", "zsh", "git",
    "gh", "curl", "wget", "python", "python3", "pip", "uv", "node", "npm", "npx", "pnpm", "yarn",
    "bun", "cargo", "go", "make", "tar", "unzip", "zip", "sort", "openssl", "dd", "nohup",
    "timeout", "xargs", "ffmpeg", "pandoc", "claude", "codex", "tmux",
];

/// Whether a line that nothing labels as shell reads like a command, not like prose or output.
pub(crate) fn looks_like_command(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let Some(first) = words.next().map(|word| word.trim_start_matches('(')) else { return false };
    let rest: Vec<&str> = words.collect();
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let is_assignment = first.split_once('=').is_some_and(|(name, _)| is_name(name));
    let is_path =
        ["./", "~/", "\"$", "$"].iter().any(|start| first.starts_with(start)) && !rest.is_empty();
    let is_known = KEYWORDS.contains(&first)
        || COMMON_PROGRAMS.contains(&first)
        || role(first, &[]) != Role::Unknown;
    let is_program_name = first.starts_with(|c: char| c.is_ascii_lowercase())
        && first.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let has_syntax = rest.iter().any(|word| {
        matches!(*word, "|" | ">" | ">>" | "&&" | "2>&1")
            || word.trim_start_matches('-').starts_with(char::is_alphabetic)
                && word.starts_with('-')
    });
    let has_prose = rest
        .iter()
        .any(|word| matches!(*word, "the" | "to" | "is" | "was" | "it" | "at" | "→" | "←"));
    // Output starts with a verb in the past or the continuous: "saved", "writing".
    let is_report = first.ends_with("ed")
        || first.ends_with("ing")
        || matches!(first, "wrote" | "written" | "built" | "see" | "error" | "output");
    let is_terse = is_program_name
        && !is_report
        && !has_prose
        && (2..6).contains(&rest.len())
        && rest[rest.len() - 1].starts_with("/tmp/");
    is_terse
        || is_assignment
        || is_path
        || (is_program_name && line.ends_with(" \\"))
        || (is_program_name && has_syntax)
        || (is_known && (has_syntax || !has_prose))
}

/// The options and operands of `mkdir`, `install` or `chmod`.
#[derive(Debug, Default)]
pub(super) struct FolderArguments<'a> {
    /// The letters of its short options, and of the long ones that have one.
    pub flags: String,
    pub mode: Option<&'a str>,
    pub operands: Vec<&'a Word>,
}

impl<'a> FolderArguments<'a> {
    pub fn parse(arguments: &'a [Word]) -> Self {
        let mut parsed = Self::default();
        let mut arguments = arguments.iter();
        while let Some(word) = arguments.next() {
            let mut next = || arguments.next().and_then(Word::literal).or(Some(""));
            match word.literal().and_then(|text| text.strip_prefix('-')) {
                None => parsed.operands.push(word),
                Some("-") => parsed.operands.extend(arguments.by_ref()),
                Some("-parents") => parsed.flags.push('p'),
                Some("-directory") => parsed.flags.push('d'),
                Some("-recursive") => parsed.flags.push('R'),
                Some("-mode") => parsed.mode = next(),
                Some(long) if long.starts_with("-mode=") => {
                    parsed.mode = long.strip_prefix("-mode=")
                }
                Some(long) if long.starts_with('-') => parsed.flags.push('?'),
                Some(letters) => {
                    let (flags, mode) =
                        letters.split_once('m').map_or((letters, None), |(a, b)| (a, Some(b)));
                    parsed.flags.push_str(flags);
                    parsed.mode = if mode == Some("") { next() } else { mode.or(parsed.mode) };
                }
            }
        }
        parsed
    }
}

/// Whether a `chmod` mode leaves group and others nothing.
pub(super) fn is_private_mode(mode: &str) -> bool {
    let strips = |who: char| {
        mode.split(',').any(|clause| {
            let (whom, change) = clause.split_at(clause.find(['=', '-', '+']).unwrap_or(0));
            whom.contains([who, 'a']) && matches!(change, "=" | "-rwx" | "=-")
        })
    };
    u32::from_str_radix(mode, 8) == Ok(0o700) || (strips('g') && strips('o'))
}

pub(super) fn is_private_umask(mask: &str) -> bool {
    u32::from_str_radix(mask, 8).map_or_else(|_| is_private_mode(mask), |bits| bits == 0o077)
}

/// Guesses from its name whether a function that is defined in another file exits the script.
pub(super) fn is_fatal(name: &str) -> bool {
    name.split('_')
        .any(|word| matches!(word, "die" | "fail" | "fatal" | "abort" | "bail" | "panic" | "exit"))
}

pub(super) fn runs_mktemp(statement: &Statement) -> bool {
    statement.first_command().is_some_and(|command| command.program() == "mktemp")
}
