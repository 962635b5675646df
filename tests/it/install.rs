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

/// The fenced blocks of the README, each with its language.
pub fn readme_blocks() -> Vec<(String, String)> {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let blocks =
        readme.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(language, text)| (language.to_owned(), text.to_owned())).collect()
}

#[test]
fn the_readmes_commands_run_and_print_what_it_shows() {
    let Some(folder) = has_sandbox().then(Project::empty) else { return };
    // The first example needs a skill and a judge, and is among the tests of evals.
    let blocks = &readme_blocks()[2..];
    let of = |wanted: &'static str| {
        blocks.iter().filter(move |(language, _)| language == wanted).map(|(_, text)| text.as_str())
    };
    // Those that begin with `cargo` are what CI itself runs.
    let is_run = |line: &&str| line.starts_with("testbay ");
    let commands: Vec<_> = of("sh").flat_map(str::lines).filter(is_run).collect();
    folder.write("../SKILL.md", "# Review\n```sh\nb=$(mktemp -d -t review-XXXXXX)\n```\n");

    let printed = folder.sh(&format!(
        "testbay() {{ $TESTBAY \"$@\" || [ $1 = lint-scratch ]; }}\n{}",
        commands.join("\nmkdir -p skills; cp ../SKILL.md skills\n")
    ));

    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    of("text").flat_map(str::lines).for_each(|line| assert_contains(words(&printed), &words(line)));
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
fn the_action_lints_the_paths_that_it_is_given() {
    let action = std::fs::read_to_string(repository().join("action.yml")).unwrap();
    let folder = Project::empty()
        .file("my skills/a.sh", "mktemp -u\n")
        .file("step", action.rsplit("run: |").next().unwrap());
    if has_tool("bash") {
        let printed = folder.sh("mkdir -p testbay/bin; ln -s $TESTBAY testbay/bin; ! RUNNER_TEMP=$PWD PATHS='my skills\n' bash -e step");
        assert_contains(printed, "::error file=my skills/a.sh,line=1");
    }
}
