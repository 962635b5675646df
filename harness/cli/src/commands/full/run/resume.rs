//! The flags that a resumed run needs in order to go on as it began.

use std::ffi::OsString;

use clap::parser::ValueSource;

/// What `run.json` records, and `--resume` therefore refuses.
pub(super) const RECORDED: [&str; 15] = [
    "paths",
    "tasks",
    "tags",
    "changed_since",
    "agents",
    "ablate",
    "no_ablate",
    "skills_from",
    "noise",
    "invoke",
    "ignored_keys",
    "allowed_hosts",
    "allow_real_servers",
    "unlocked",
    "until_decided",
];
/// `--resume` accepts these, but need not be given them again.
const NOT_REPEATED: [&str; 5] = ["models", "judge_model", "repetitions", "shard", "resume"];

/// The flags of this command line that a run does not record, quoted for a shell, each after a space.
pub(super) fn flags_to_repeat(arguments: &[OsString], except: &[&str]) -> String {
    let mut command = crate::command();
    let matches = command.try_get_matches_from_mut(arguments).unwrap_or_default();
    let Some((run, given)) = command.find_subcommand("run").zip(matches.subcommand_matches("run"))
    else {
        return String::new();
    };
    let mut flags = String::new();
    for argument in run.get_arguments().filter(|argument| {
        argument.get_long().is_some_and(|long| !["help", "version"].contains(&long))
    }) {
        let (id, long) = (argument.get_id().as_str(), argument.get_long().unwrap_or_default());
        if RECORDED.contains(&id)
            || NOT_REPEATED.contains(&id)
            || except.contains(&id)
            || given.value_source(id) != Some(ValueSource::CommandLine)
        {
            continue;
        }
        if !argument.get_action().takes_values() {
            flags += &format!(" --{long}");
            continue;
        }
        for value in given.get_raw(id).into_iter().flatten() {
            flags += &format!(
                " --{long} {}",
                shlex::try_quote(&value.to_string_lossy()).unwrap_or_default()
            );
        }
    }
    flags
}
