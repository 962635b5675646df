//! The names that programs rely on, which may be added to and never taken away: commands, flags,
//! and the manifest's keys and values.

use std::collections::BTreeSet;

use anyhow::ensure;
use testbay_tasks::manifest::Manifest;
use xshell::Shell;

const FILE: &str = "tests/surface.txt";

/// Records new names, or with `check`, fails if there are any. A name that is gone always fails.
pub fn run(shell: &Shell, check: bool) -> anyhow::Result<()> {
    let mut names = BTreeSet::new();
    add_command("testbay", &testbay::command(), &mut names);
    add_manifest_keys(&mut names);

    let recorded = shell.read_file(FILE)?;
    let gone: Vec<_> = recorded.lines().filter(|name| !names.contains(*name)).collect();
    ensure!(gone.is_empty(), "programs rely on these, which are gone:\n{}", gone.join("\n"));
    let text: String = names.iter().map(|name| format!("{name}\n")).collect();
    if text != recorded {
        ensure!(!check, "{FILE} lacks new names; run `cargo xtask surface`, and review them");
        shell.write_file(FILE, text)?;
    }
    Ok(())
}

fn add_command(name: &str, command: &clap::Command, names: &mut BTreeSet<String>) {
    names.insert(name.to_owned());
    for argument in command.get_arguments() {
        let longs =
            argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
        let mut spellings: Vec<_> = longs.map(|long| format!("{name} --{long}")).collect();
        spellings.extend(argument.get_short().map(|short| format!("{name} -{short}")));
        spellings
            .extend(argument.is_positional().then(|| format!("{name} <{}>", argument.get_id())));
        for value in
            argument.get_possible_values().iter().filter(|_| argument.get_action().takes_values())
        {
            names.extend(
                value.get_name_and_aliases().map(|word| format!("{} {word}", spellings[0])),
            );
        }
        names.extend(spellings);
    }
    for inner in command.get_subcommands() {
        add_command(&format!("{name} {}", inner.get_name()), inner, names);
    }
}

fn add_manifest_keys(names: &mut BTreeSet<String>) {
    let schema = Manifest::schema();
    let tables = schema["$defs"].as_object().into_iter().flatten();
    for (table, keys) in
        tables.map(|(name, keys)| (name.as_str(), keys)).chain([("Manifest", &schema)])
    {
        let values =
            keys["oneOf"].as_array().into_iter().flatten().filter_map(|one| one["const"].as_str());
        names.extend(values.map(|value| format!("testbay.toml {table} = {value}")));
        let keys = keys["properties"].as_object().into_iter().flatten();
        names.extend(keys.map(|(key, _)| format!("testbay.toml {table}.{key}")));
    }
}
