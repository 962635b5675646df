//! The names that programs rely on, which may be added to and never taken away: commands, flags,
//! the manifest's keys and values, and the library's documented items with their traits.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, ensure};
use testbay_harness::manifest::Manifest;
use xshell::{Shell, cmd};

const FILE: &str = "tests/surface.txt";
/// What rustdoc's anchors call the parts of a type.
const MEMBERS: [&str; 5] = ["structfield", "variant", "method", "tymethod", "associatedconstant"];

/// Records new names, or with `check`, fails if there are any. A name that is gone always fails.
pub fn run(shell: &Shell, check: bool) -> anyhow::Result<()> {
    let mut names = BTreeSet::new();
    add_command("testbay", &testbay::command(), &mut names);
    add_manifest_keys(&mut names);
    add_library(shell, &mut names)?;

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

/// From rustdoc's pages, as its JSON is not stable. That also holds their links to be sound.
fn add_library(shell: &Shell, names: &mut BTreeSet<String>) -> anyhow::Result<()> {
    cmd!(shell, "cargo doc --workspace --lib --no-deps --all-features")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    let metadata: serde_json::Value =
        cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?.parse()?;
    let pages =
        Path::new(metadata["target_directory"].as_str().context("cargo named no target folder")?)
            .join("doc");
    for library in ["testbay", "testbay_harness"] {
        let index = shell.read_file(pages.join(library).join("all.html"))?;
        let items =
            index.split("id=\"main-content\"").nth(1).context("rustdoc's index has changed")?;
        for link in quoted_after(items, "href=\"") {
            let (module, file) = link.rsplit_once('/').unwrap_or(("", link));
            let item = file.split('.').nth(1).context("rustdoc's links have changed")?;
            let path: Vec<_> =
                [library, module, item].into_iter().filter(|part| !part.is_empty()).collect();
            let (path, page) = (path.join("::"), shell.read_file(pages.join(library).join(link))?);
            // What follows these comes from other crates' traits and types.
            let own = [
                "deref-methods",
                "trait-implementations",
                "synthetic-implementations",
                "implementors",
            ]
            .iter()
            .fold(&*page, |page, end| page.split(&format!(" id=\"{end}")).next().unwrap_or(page));
            let members = quoted_after(own, " id=\"")
                .filter_map(|id| id.split_once('.'))
                .filter(|(kind, _)| MEMBERS.contains(kind));
            names.extend(members.map(|(_, member)| {
                format!("{path}::{}", member.trim_end_matches(".fields").replace(".field.", "."))
            }));
            names.extend(traits(&page).map(|name| format!("{path}: {name}")));
            names.insert(path);
        }
    }
    Ok(())
}

/// The traits that a page's type implements itself, without their parameters.
fn traits(page: &str) -> impl Iterator<Item = &str> {
    let section = page.split(" id=\"trait-implementations\"").nth(1).unwrap_or_default();
    let own = section.split(" id=\"synthetic-implementations\"").next().unwrap_or_default();
    let names = quoted_after(own, " id=\"impl-").filter_map(|id| id.split(['-', '%']).next());
    names.filter(|name| !matches!(*name, "Debug" | "StructuralPartialEq"))
}

fn quoted_after<'a>(text: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(opening).skip(1).filter_map(|rest| rest.split('"').next())
}
