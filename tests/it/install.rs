//! A new user's first minutes, in an empty folder.

use serde_json::Value;

use crate::backends::{backends, has_sandbox};
use crate::support::{Project, has_python_module, has_tool, repository, stdout};
use crate::trials::assert_contains;

/// The commands that must work wherever testbay is installed, with `$TESTBAY` as the command.
const FIRST_STEPS: &str =
    "for step in init prepare validate 'run --repetitions 1' report; do $TESTBAY $step -q; done";

/// Does the first steps as root and as an ordinary user, on each back end as if it were the best.
pub fn first_steps_work(new_folder: impl Fn() -> Project) {
    let hide_bubblewrap = "bwrap --dev-bind / / --ro-bind /dev/null \"$(command -v bwrap)\"";
    for (is_ordinary, &backend) in backends().iter().flat_map(|name| [(false, name), (true, name)])
    {
        let wrapper = if backend == backends()[0] { "" } else { hide_bubblewrap };
        let folder = if is_ordinary { new_folder().for_ordinary_user() } else { new_folder() };
        let printed =
            folder.sh(&format!("{wrapper} sh -ec \"{}\"", FIRST_STEPS.replace('$', "\\$")));
        assert_contains(printed, "with-skill (scripted)     100%");
        assert_eq!(
            folder.sh(
                "grep -h '\"backend' .testbay/*/cells/*/*/*/result.json | sort -u | cut -d'\"' -f4"
            ),
            backend
        );
    }
}

#[test]
fn init_gives_a_project_that_works_for_anyone_with_or_without_bubblewrap() {
    if has_sandbox() {
        first_steps_work(Project::empty);
    }
}

#[test]
fn init_overwrites_nothing() {
    for taken in
        ["testbay.toml", "testbay.json", "testbay.lock", "fixtures", "fixtures/greeter/prompt.md"]
    {
        let folder = Project::empty().file(taken, "mine");
        assert_eq!(folder.json("init .", 2)["error"]["kind"], "destination");
        assert_eq!(folder.sh("find . -type f -exec cat {} +"), "mine");
    }
    let folder = Project::empty().file("fixtures/other", "mine");
    folder.sh("$TESTBAY init .; $TESTBAY verify; $TESTBAY lint-scratch fixtures/skills");
    assert_eq!(
        folder.read("testbay.lock"),
        std::fs::read_to_string(repository().join("testbay.lock")).unwrap()
    );
}

#[test]
fn every_help_page_has_an_example_that_parses() {
    fn check(name: &str, command: &clap::Command) {
        let examples = command
            .get_after_help()
            .unwrap_or_else(|| panic!("`{name}` has no example"))
            .to_string();
        assert_contains(&examples, name);
        let is_plain = |line: &&str| {
            line.starts_with("testbay ") && !line.contains(['$', '>', '|', '&', '#', '"', '\''])
        };
        for line in examples.lines().map(str::trim).filter(is_plain) {
            assert!(
                testbay::command().try_get_matches_from(line.split_whitespace()).is_ok(),
                "{line}"
            );
        }
        command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set())
            .for_each(|inner| check(&format!("{name} {}", inner.get_name()), inner));
    }
    check("testbay", &testbay::command());
}

#[test]
fn the_version_completions_and_no_color_work() {
    let folder = Project::empty();
    assert_eq!(folder.sh("$TESTBAY --version"), concat!("testbay ", env!("CARGO_PKG_VERSION")));
    let coloured =
        |variables: &str| folder.sh(&format!("{variables} $TESTBAY list")).contains('\x1b');
    assert_eq!(
        [coloured("CLICOLOR_FORCE=1"), coloured("CLICOLOR_FORCE=1 NO_COLOR=1"), coloured("")],
        [true, false, false]
    );
    if has_tool("bash") {
        folder.write("script", stdout(&folder.run("completions bash")));
        let complete = ". ./script; COMP_WORDS=(testbay lint-s); COMP_CWORD=1; _testbay testbay lint-s testbay; echo $COMPREPLY";
        assert_eq!(folder.sh(&format!("bash -c '{complete}'")), "lint-scratch");
    }
}

#[test]
fn the_schema_accepts_real_manifests_and_refuses_a_misspelt_key() {
    if !has_python_module("jsonschema, tomllib") {
        return;
    }
    let folder = Project::empty().file("wrong.toml", "[[task]]\nid = 'a'\nasets = []");
    let (root, schema): (_, Value) = (repository().display(), folder.json("schema", 0));
    folder.write("schema.json", schema.to_string());
    let validate = r#"import json, jsonschema, sys, tomllib
validator = jsonschema.Draft202012Validator(json.load(open("schema.json")))
print(*(len(list(validator.iter_errors(tomllib.load(open(path, "rb"))))) for path in sys.argv[1:]))"#;
    assert_eq!(folder.sh(&format!("python3 -c '{validate}' {root}/testbay.toml {root}/tests/it/formats/1/project/testbay.toml wrong.toml")), "0 0 1");
}

#[test]
fn the_help_puts_every_command_under_a_job_and_the_main_one_first() {
    let help = Project::empty().sh("$TESTBAY --help");
    let names = |text: &str| -> Vec<String> {
        let rows =
            text.split("\nOptions:").next().unwrap().lines().filter(|line| line.starts_with("  "));
        rows.filter_map(|row| Some(row.split_whitespace().next()?.to_owned())).collect()
    };
    assert_eq!(names(&help)[0], "run");
    assert_eq!(names(&help).len(), testbay::command().get_subcommands().count());
    assert_eq!(names(help.split("Other:").nth(1).unwrap()), ["completions", "schema"]);
    let run = testbay::command().find_subcommand("run").unwrap().clone();
    assert!(run.get_arguments().all(|argument| argument.get_help_heading().is_some()));
}
