use predicates::prelude::*;
use predicates::str::contains;
use testbay_lint::{Rule, Scope};

use crate::support::{Project, repository, stdout};

const FAULT: &str = "#!/bin/sh\ndate > /tmp/stamp\n";

fn paths(project: &Project, arguments: &str) -> Vec<String> {
    let report: serde_json::Value =
        stdout(&project.run(&format!("lint-scratch --format json {arguments}"))).parse().unwrap();
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["path"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn each_rule_has_a_fixture_a_snapshot_and_a_manual() {
    for rule in Rule::ALL {
        let project = Project::empty();
        project.sh(&format!("cp -R '{}/fixtures/lint/{rule}/.' .", repository().display()));

        let command = if Scope::TempFiles.has(*rule) { "lint-scratch" } else { "lint" };

        let result = project.run(&format!("{command} --extend-select {rule}"));
        let output = stdout(&result);
        result.code(i32::from(output.contains("error[")));
        assert_eq!(stdout(&project.run(command)) == output, rule.is_on_by_default());

        let own = output.matches(&format!("[{rule}]: ")).count();
        assert!(
            own > 0 && own == output.matches("error[").count() + output.matches("warning[").count(),
            "{output}"
        );
        insta::assert_snapshot!(rule.name(), output);
        project
            .run(&format!("{command} --explain {rule}"))
            .success()
            .stdout(contains(rule.summary()));
    }
}

#[test]
fn a_walk_enters_skill_folders_and_passes_over_noise() {
    let read = [".claude/skills/a/run", "a.md.tmpl", "skills/test/x.sh"];
    let passed_over = [
        "ignored/a.sh",
        "tests/a.sh",
        "a.test.sh",
        "test-a.sh",
        "CHANGELOG.md",
        "docs/plans/a.md",
        "node_modules/a/a.sh",
        "a.txt",
    ];
    let project = Project::empty().file(".gitignore", "ignored/").file("skills/test/SKILL.md", "");
    for name in read.iter().chain(&passed_over) {
        project.write(
            name,
            if name.contains(".md") || name.ends_with(".txt") {
                format!("```\n{FAULT}```")
            } else {
                FAULT.to_owned()
            },
        );
    }

    assert_eq!(paths(&project, ""), read);
    assert_eq!(paths(&project, &passed_over.join(" ")).len(), passed_over.len());
    assert_eq!(paths(&project, "./skills/ skills/test"), ["./skills/test/x.sh"]);
    assert_eq!(paths(&project, "--force-exclude tests/a.sh a.txt a.md.tmpl"), ["a.md.tmpl"]);
}

#[test]
fn nothing_to_lint_and_files_past_the_limit_are_said_aloud() {
    let project = Project::empty();
    project.run("lint-scratch").code(2).stderr(contains("nothing to lint"));
    project.run("lint-scratch missing").code(2).stderr(contains("missing"));
    project.write("big.sh", FAULT.repeat(200_000));
    project.sh("mkfifo pipe");
    project
        .run("lint-scratch big.sh pipe")
        .code(2)
        .stderr(contains("limit of 4 MiB").and(contains("not a regular file")));
}

#[test]
fn the_manifest_and_the_flags_choose_rules_and_severities() {
    let settings = "[lint]\nignore = ['mktemp-racy']\nexclude = ['gen/']\nhelper_scripts = ['bin/root*']\n\
        severity = { predictable-path = 'warning' }\nper_path_ignores = { 'old/**' = ['mktemp-ignores-tmpdir'] }";
    let project = Project::empty().file("testbay.toml", settings).file("a.sh", FAULT);
    let project = project.file("old/b.sh", "mktemp -u").file("gen/c.sh", "mktemp");

    project.run("lint-scratch").success().stdout(contains("warning[predictable-path]"));
    assert_eq!(paths(&project, "--select mktemp-racy"), ["old/b.sh"]);
    assert_eq!(paths(&project, "--ignore predictable-path,shared-root"), [""; 0]);
    project.write("s/bin/root.rb", "");
    assert_eq!(paths(&project, "s"), ["s/bin/root.rb"]);
    project
        .run("lint-scratch --select shared-rot")
        .code(2)
        .stderr(contains("did you mean `shared-root`"));
}

#[test]
fn a_baseline_survives_moved_lines_and_still_catches_new_faults() {
    let project = Project::empty().file("s/a.sh", FAULT).file("s/b.sh", FAULT);
    project.run("lint-scratch --baseline b.json").code(2).stderr(contains("--update-baseline"));
    project.run("lint-scratch --baseline b.json --update-baseline").success();
    project.run("lint-scratch --baseline b.json --update-baseline s/b.sh").success();

    project.write("s/a.sh", "if true; then\r\n  date > /tmp/stamp\r\nfi\r\n");
    project.sh("cd s; $TESTBAY lint-scratch --baseline ../b.json");

    project.write("s/a.sh", FAULT.repeat(2));
    assert_eq!(paths(&project, "--baseline b.json"), ["s/a.sh"]);
}

#[test]
fn file_text_stays_text_in_every_format() {
    let name = "a,b:%\n::error \x1b[31m#.sh";
    let project =
        Project::empty().file(name, "\tdate > '/tmp/\x1b]0;x\x07\u{9b}[a]%0A' # \u{202e}\n");
    for format in ["human", "concise", "json", "sarif", "github"] {
        let output = stdout(&project.run(&format!("lint-scratch --format {format}")).code(1));
        assert!(
            !output.contains(|c: char| c != '\n' && testbay_base::text::is_unprintable(c)),
            "{output:?}"
        );
        assert!(!output.contains("\n::error"), "{output:?}");
    }
    insta::assert_snapshot!(stdout(&project.run("lint-scratch --format github")));
    let sarif: serde_json::Value =
        stdout(&project.run("lint-scratch --format sarif")).parse().unwrap();
    insta::assert_snapshot!(
        "sarif-result",
        serde_json::to_string_pretty(&sarif["runs"][0]["results"]).unwrap()
    );
}

#[test]
fn linting_runs_nothing() {
    let project = Project::empty().file("a.sh", "d=/tmp/x-$(touch ran)\nmktemp `touch ran`");
    project.run("lint-scratch --fix").code(1);
    assert_eq!(project.list(""), ["a.sh"]);
}

#[test]
fn a_repeated_path_is_one_finding_for_people_and_one_for_each_place_elsewhere() {
    let project = Project::empty().file("a.sh", "date > /tmp/log.txt\ndate >> /tmp/log.txt\n");
    let output = stdout(&project.run("lint-scratch").code(1));
    assert_eq!(output.matches("error[").count(), 1, "{output}");
    assert!(output.contains("also at a.sh:2:9"), "{output}");
    assert_eq!(paths(&project, ""), ["a.sh", "a.sh"]);
}

#[test]
fn a_named_file_in_an_unknown_language_does_not_pass() {
    let project = Project::empty().file("a.rb", "File.write('/tmp/stamp', 'now')\n");
    project
        .run("lint-scratch a.rb")
        .code(2)
        .stderr(contains("a.rb").and(contains("No findings").not()));
}

#[test]
fn a_file_that_is_tracked_though_ignored_is_read() {
    let project = Project::empty()
        .file(".gitignore", "dist/\n")
        .file("dist/a.sh", FAULT)
        .file("dist/b.sh", FAULT);
    project.sh("git init -q && git add -f dist/a.sh");
    assert_eq!(paths(&project, ""), ["dist/a.sh"]);
}

#[test]
fn a_file_that_was_not_read_never_passes() {
    let project = Project::empty().file("a.sh", "true").file("big.sh", "true\n".repeat(1 << 20));
    project.run("lint").code(3).stderr(contains("`exclude`"));
}

#[test]
fn many_findings_are_counted_by_rule_with_errors_first() {
    let project = Project::empty().file("a.sh", FAULT).file("b.sh", "tac a\n".repeat(5));
    let summary = "    1  error    predictable-path\n    5  warning  platform-command\n6 findings in 2 files.\nTo accept these";
    project.run("lint").code(1).stderr(contains(summary));
}

#[test]
fn each_fault_has_its_rule_and_is_an_error_only_if_it_breaks_a_skill() {
    let page = |body: &str| format!("---\nname: a\ndescription: A.\n---\n{body}\n");
    let late = |start: &str| format!("#!/bin/bash\n{}{start}\ntac a\n", "true\n".repeat(50));
    let (skill, script, manifest) =
        ("p/skills/a/SKILL.md", "p/skills/a/run.sh", "p/.claude-plugin/plugin.json");
    for (path, text, expected) in [
        (script, "tac a".to_owned(), "error[platform-command]"),
        (
            "p/skills/a/log.md",
            "It came from `/Users/mreyes/notes`.".to_owned(),
            "warning[home-folder]",
        ),
        (
            ".github/workflows/a.yml",
            "run: date > /tmp/stamp".to_owned(),
            "warning[predictable-path]",
        ),
        ("scripts/release.sh", "tac a".to_owned(), "warning[platform-command]"),
        ("scripts/release.sh", FAULT.to_owned(), "error[predictable-path]"),
        (script, late("echo 'On Ubuntu, install jq.'"), "error[platform-command]"),
        (script, late("((BASH_VERSINFO[0] > 3)) || exit"), "error[platform-command]"),
        (
            script,
            late("if [ $(uname) = Darwin ]; then brew -v || exit; fi"),
            "error[platform-command]",
        ),
        (script, late("if [ $(uname) = Darwin ]; then exit; fi"), ""),
        (skill, page("```sh\nfind -E . -regex a\n```"), "error[platform-command]"),
        (skill, page("Read `references/gone.md`."), "warning[missing-file]"),
        (skill, page("Read `${CLAUDE_SKILL_DIR}/gone.md`."), "error[missing-file]"),
        (skill, page("Read `references/shared.md`."), "warning[outside-skill]"),
        (skill, page("Read [it](../../references/shared.md)."), ""),
        (skill, page("Read [it](../../../notes.md)."), "warning[outside-skill]"),
        (skill, page("It costs $1.50."), "warning[dollar-digit]"),
        (skill, page("```sh\ngh pr view $1\n```"), ""),
        (
            skill,
            page("```sh\ntop=$(pwd)\n```\n\n```sh\nls \"$top\"\n```"),
            "warning[lost-variable]",
        ),
        (skill, page("Otherwise search beneath `/tmp/tool/notes/`."), "error[shared-root]"),
        (skill, page("End it with `... (continued in /tmp/tool/<run>/)`."), "error[shared-root]"),
        (
            manifest,
            r#"{"skills": "./skills", "commands": ["./gone.md"]}"#.to_owned(),
            "error[missing-file]",
        ),
        (
            "p/.mcp.json",
            r#"{"mcpServers": {"s": {"command": "${CLAUDE_PLUGIN_ROOT}/gone.js"}}}"#.to_owned(),
            "error[missing-file]",
        ),
    ] {
        let project = Project::empty()
            .file(manifest, "{}")
            .file(skill, page(""))
            .file("notes.md", "")
            .file("p/references/shared.md", "");
        project.write(path, &text);
        let output = stdout(&project.run("lint --format concise"));
        assert_eq!(
            Vec::from_iter(output.lines().filter_map(|line| line.split(": ").nth(1))).join(" "),
            expected,
            "{text}"
        );
    }
}
