//! The shell that works on one platform only. The manual's table is made from this one.

use crate::skill_facts::Construct;
use crate::skill_facts::Pattern::{self, Arguments, Expansion, Flag, Operator, Program};
use crate::skill_facts::Platform::{self, Bash4, Bsd, Gnu};

const fn row(
    name: &'static str,
    platform: Platform,
    pattern: Pattern,
    instead: &'static str,
    source: &'static str,
) -> Construct {
    Construct { name, platform, instead, source, pattern }
}

const BACKUP: &str = "write `sed -i.bak`, and remove the backup";
const EPOCH: &str =
    "work in seconds from `date +%s`, or fall back to the other platform's form after `||`";
const STAT: &str = "use `wc -c` for a size, or write `stat -c ... || stat -f ...`";
const ABSENT: &str = "not in Apple's shell_cmds, text_cmds or file_cmds";
const DECLARATIONS: &[&str] = &["declare", "local", "typeset"];

/// Each source that starts with `*_cmds` is a file in that repository of apple-oss-distributions.
#[rustfmt::skip]
pub static CONSTRUCTS: &[Construct] = &[
    row("sed -i", Gnu, Arguments("sed", edits_without_suffix), BACKUP, "text_cmds, sed/main.c"),
    row("sed -i ''", Bsd, Arguments("sed", edits_with_empty_suffix), BACKUP, "GNU sed 4.9"),
    row("sed -z", Gnu, Flag(&["sed"], &["-z", "--null-data", "--regexp-extended", "--expression"]), "use the short options, or `perl -0pe`", "text_cmds, sed/main.c"),
    row("timeout", Gnu, Arguments("timeout", has_duration), "look for `timeout` or `gtimeout` first, or use the tool's own time limit", ABSENT),
    row("tac", Gnu, Program(&["tac"]), "write `sed '1!G;h;$!d'`", ABSENT),
    row("nproc", Gnu, Program(&["nproc"]), "write `getconf _NPROCESSORS_ONLN`", ABSENT),
    row("shuf", Gnu, Program(&["shuf"]), "write `sort -R`", ABSENT),
    row("grep -P", Gnu, Flag(&["grep"], &["-P", "--perl-regexp"]), "use `grep -E`, `sed -n` or `perl -ne`", "text_cmds, grep/grep.c"),
    row("head -n -N", Gnu, Arguments("head", has_negative_count), "write `sed '$d'` to drop the last line", "text_cmds, head/head.c"),
    row("date -d", Gnu, Flag(&["date"], &["-d", "--date", "--iso-8601", "--rfc-3339", "--utc"]), EPOCH, "shell_cmds, date/date.c"),
    row("date -v", Bsd, Flag(&["date"], &["-v"]), EPOCH, "GNU coreutils 9.1"),
    row("date -j", Bsd, Flag(&["date"], &["-j"]), EPOCH, "GNU coreutils 9.1"),
    row("stat -c", Gnu, Flag(&["stat"], &["-c", "--format", "--printf"]), STAT, "file_cmds, stat/stat.c"),
    row("stat -f FORMAT", Bsd, Arguments("stat", has_bsd_format), STAT, "GNU coreutils 9.1"),
    row("find -printf", Gnu, Flag(&["find"], &["-printf", "-regextype"]), "use `-exec`, or a loop", "shell_cmds, find/option.c"),
    row("xargs -d", Gnu, Arguments("xargs", has_delimiter), "write `tr '\\n' '\\0' | xargs -0`", "shell_cmds, xargs/xargs.c"),
    row("du -b", Gnu, Flag(&["du"], &["-b", "--bytes", "--apparent-size"]), "use `du -k`, or `wc -c`", "file_cmds, du/du.c"),
    row("du --max-depth", Gnu, Flag(&["du"], &["--max-depth"]), "write `du -d N`", "file_cmds, du/du.c"),
    row("cp --parents", Gnu, Flag(&["cp"], &["--parents", "--reflink", "--preserve", "--no-preserve"]), "use `cp -p`, or `rsync -R`", "file_cmds, cp/cp.c"),
    row("cp -T, mv -t", Gnu, Flag(&["cp", "mv"], &["-T", "-t"]), "name the destination last", "file_cmds, cp/cp.c and mv/mv.c"),
    row("realpath -m, --relative-to", Gnu, Flag(&["realpath"], &["-m", "-s", "-e", "--relative-to"]), "use `realpath` with no option, or Python's `os.path`", "shell_cmds, realpath/realpath.c"),
    row("tail -r", Bsd, Flag(&["tail"], &["-r"]), "write `sed '1!G;h;$!d'`", "GNU coreutils 9.1"),
    row("base64 -D", Bsd, Flag(&["base64"], &["-D"]), "write `base64 -d`", "GNU coreutils 9.1"),
    row("base64 -b", Bsd, Flag(&["base64"], &["-b", "--break"]), "pipe it through `fold -w N`", "GNU coreutils 9.1"),
    row("stat -x", Bsd, Flag(&["stat"], &["-x"]), "use `stat` with no option", "GNU coreutils 9.1"),
    row("find -E", Bsd, Arguments("find", |arguments| arguments.first() == Some(&"-E")), "use `-name`, or pipe it through `grep -E`", "GNU findutils 4.9"),
    row("xargs -J", Bsd, Arguments("xargs", |arguments| arguments.iter().take_while(|word| word.starts_with('-')).any(|word| word.starts_with("-J"))), "write `xargs -I`", "GNU findutils 4.9"),
    row("date -r SECONDS", Bsd, Arguments("date", |arguments| arguments.windows(2).any(|pair| pair[0] == "-r" && pair[1].parse::<u64>().is_ok())), EPOCH, "GNU coreutils 9.1"),
    row("md5 -q", Bsd, Flag(&["md5"], &["-q", "-s", "-r"]), "use `cksum`, or `openssl md5`", "GNU coreutils 9.1"),
    row("declare -A", Bash4, Flag(DECLARATIONS, &["-A"]), "use a `case`, or two plain arrays", "bash's NEWS, 4.0"),
    row("declare -n", Bash4, Flag(DECLARATIONS, &["-n"]), "read through `${!name}`, and set with `printf -v`", "bash's NEWS, 4.3"),
    row("mapfile", Bash4, Program(&["mapfile", "readarray"]), "fill the array in a `while IFS= read -r` loop", "bash's NEWS, 4.0"),
    row("coproc", Bash4, Program(&["coproc"]), "use a named pipe", "bash's NEWS, 4.0"),
    row("shopt -s globstar", Bash4, Flag(&["shopt"], &["globstar"]), "use `find`", "bash's NEWS, 4.0"),
    row("wait -n", Bash4, Flag(&["wait"], &["-n"]), "wait for each process by its id", "bash's NEWS, 4.3"),
    row("${name,,}", Bash4, Expansion(&[",,}", "^^}", "^}"]), "use `tr '[:upper:]' '[:lower:]'`, or the reverse", "bash's NEWS, 4.0"),
    row("${name@Q}", Bash4, Expansion(&["@Q}"]), "use `printf %q`", "bash's NEWS, 4.4"),
    row("${array[-1]}", Bash4, Expansion(&["[-1]}"]), "write `${array[${#array[@]}-1]}`", "bash's NEWS, 4.2"),
    row("|&", Bash4, Operator("|&"), "write `2>&1 |`", "bash's NEWS, 4.0"),
    row("&>>", Bash4, Operator("&>>"), "write `>> FILE 2>&1`", "bash's NEWS, 4.0"),
];

/// The argument after an `-i` that has no suffix joined to it.
fn after_in_place<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let is_in_place = |word: &&str| {
        word.strip_prefix('-')
            .and_then(|letters| letters.strip_suffix('i'))
            .is_some_and(|others| others.chars().all(|c| "Ernsu".contains(c)))
    };
    arguments.iter().position(is_in_place).and_then(|at| arguments.get(at + 1).copied())
}

fn edits_without_suffix(arguments: &[&str]) -> bool {
    arguments.iter().any(|word| word.starts_with("--in-place"))
        || after_in_place(arguments).is_some_and(|next| !next.is_empty() && !next.starts_with('.'))
}

fn edits_with_empty_suffix(arguments: &[&str]) -> bool {
    after_in_place(arguments).is_some_and(|next| next.is_empty() || next.starts_with('.'))
}

/// Not `timeout: 30` or `timeout = 5`, in a fence that holds something else than its label says.
fn has_duration(arguments: &[&str]) -> bool {
    arguments.len() > 1
        && arguments[0].starts_with(|c: char| c.is_ascii_digit() || "-$".contains(c))
}

fn has_negative_count(arguments: &[&str]) -> bool {
    let is_negative = |word: &str| {
        word.strip_prefix('-').is_some_and(|count| count.starts_with(|c: char| c.is_ascii_digit()))
    };
    arguments.windows(2).any(|pair| matches!(pair[0], "-n" | "-c") && is_negative(pair[1]))
        || arguments.iter().any(|word| {
            word.strip_prefix("-n").or(word.strip_prefix("-c")).is_some_and(is_negative)
        })
}

fn has_bsd_format(arguments: &[&str]) -> bool {
    arguments.windows(2).any(|pair| pair[0] == "-f" && pair[1].contains('%'))
        || arguments.iter().any(|word| word.starts_with("-f%"))
}

/// Later options belong to the command that xargs runs.
fn has_delimiter(arguments: &[&str]) -> bool {
    arguments
        .iter()
        .take_while(|word| word.starts_with('-'))
        .any(|word| word.starts_with("-d") || word.starts_with("--delimiter"))
}

/// No more of a command's words are looked at.
pub(super) const MAX_ARGUMENTS: usize = 40;

pub(super) fn matching_row(program: &str, arguments: &[&str]) -> Option<&'static Construct> {
    CONSTRUCTS.iter().find(|construct| match construct.pattern {
        Pattern::Program(programs) => programs.contains(&program),
        Pattern::Flag(programs, options) => {
            programs.contains(&program)
                && arguments
                    .iter()
                    .take_while(|word| **word != "--")
                    .any(|word| options.iter().any(|option| is_option(word, option)))
        }
        Pattern::Arguments(own, test) => own == program && test(arguments),
        Pattern::Expansion(_) | Pattern::Operator(_) => false,
    })
}

fn is_option(word: &str, option: &str) -> bool {
    match (option.strip_prefix('-').filter(|letter| letter.len() == 1), word.strip_prefix('-')) {
        // Not the `d` of `date -Iseconds`, or of `date -v-1d`.
        (Some(letter), Some(letters)) => {
            let letters =
                letters.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
            letters.len() <= 5
                && letters.contains(letter)
                && !(letters.starts_with('I') && letter == "d")
        }
        _ => word.split('=').next() == Some(option),
    }
}
