//! `testbay lint`: what it reports of a skill, and what it leaves alone.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;

use crate::support::{Project, has_tool, repository, stdout};

const FRONT_MATTER: &str = "---\nname: forms\ndescription: Fills in forms.\n---\n\n";

fn rules_by_path(report: &Value) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|finding| (text(&finding["path"]), text(&finding["rule"]))).collect()
}

/// Lints one skill for each `SKILL.md`, and reports all whose rules are not the expected ones.
#[track_caller]
fn check_pages(cases: &[(&str, String)]) {
    let project = Project::empty();
    for (index, (_, page)) in cases.iter().enumerate() {
        project.write(&format!("{index}/forms/SKILL.md"), page);
        for name in ["scripts/fill.py", "scripts/run.sh", "references/my notes.md"] {
            project.write(&format!("{index}/forms/{name}"), "#!/bin/sh\n");
        }
        project.chmod(&format!("{index}/forms/scripts/run.sh"), 0o755);
    }
    let found = rules_by_path(&project.json("lint", 1));
    let wrong = cases.iter().enumerate().filter_map(|(index, (expected, page))| {
        let own = found.iter().filter(|(path, _)| path.starts_with(&format!("{index}/")));
        let rules = own.map(|(_, rule)| &**rule).collect::<Vec<_>>().join(" ");
        (rules != *expected).then(|| format!("{page}\n  => [{rules}], not [{expected}]"))
    });
    assert_eq!(wrong.collect::<Vec<_>>().join("\n\n"), "");
}

#[track_caller]
fn check_bodies(cases: &[(&str, &str)]) {
    let page = |body| format!("{FRONT_MATTER}{body}\n");
    check_pages(&cases.iter().map(|(rules, body)| (*rules, page(body))).collect::<Vec<_>>());
}

#[test]
fn front_matter_is_held_to_the_specification() {
    let page = |yaml: &str| format!("---\n{yaml}\n---\n");
    let described = |text: &str| page(&format!("name: forms\ndescription: {text}"));
    let named = |name: &str| page(&format!("name: {name}\ndescription: Fills."));
    check_pages(&[
        ("skill-file", format!("\u{feff}{}", FRONT_MATTER.replace('\n', "\r\n"))),
        ("", described("Fills.\nargument-hint: [file]\nuser-invocable: true")),
        ("", described(&"é".repeat(1024))),
        ("description", described(&"é".repeat(1025))),
        ("description", described("''")),
        ("description", page("name: forms")),
        ("front-matter", described("Use when: a form is given")),
        ("front-matter", described(&format!("Fills.\ncompatibility: {}", "x".repeat(501)))),
        ("front-matter", "# Forms\n".to_owned()),
        ("front-matter", format!("\n{FRONT_MATTER}")),
        ("front-matter", "---\nname: forms\n".to_owned()),
        ("name-mismatch", named("pdf")),
        ("skill-name", page("description: Fills.")),
    ]);
}

#[test]
fn what_a_skill_points_at_must_be_there() {
    check_bodies(&[
        ("broken-link", "See [the fields](references/fields.md#top)."),
        ("broken-link", "See [the script](scripts/Fill.py)."),
        ("broken-link", "See [the fields][1].\n\n[1]: fields.md"),
        ("", "See [the notes](references/my%20notes.md) and [these](<references/my notes.md>)."),
        ("", "See [the site](https://example.com/a.md), [above](#top) and [a page](/docs/a.md)."),
        ("", "Write a link as `[title](gone.md)`.\n\n```md\n[title](gone.md)\n```"),
        ("missing-file", "Run `python scripts/check.py`."),
        ("missing-file", "```sh\nnode \"${CLAUDE_SKILL_DIR}/lib/check.js\"\n```"),
        ("missing-file", "See `references/fields.md` for the fields."),
        ("", "Create `scripts/check.py`, or use one of the user's (e.g. `scripts/verify.py`)."),
        ("", "Read `references/local.md` if it exists."),
        ("", "```sh\npython scripts/training/start.py\n```"),
        ("", "```\nFAILED: scripts/helper.py:42\n```"),
        ("", "The project's router is in\n`scripts/router.js`."),
        ("", "Follow the format in the other tool's `references/format.md`."),
        ("", "See [`references/a.md`](https://example.com/a.md). Pending: `references/b.md`."),
        ("", "In the repository, run `python scripts/check.py`."),
        ("", "Read `references/colours.md` in the design skill."),
        ("", "```sh\nls Makefile scripts/dev.sh 2>/dev/null\n```"),
        ("", "```sh\nTOOL=\"python3 ${CLAUDE_SKILL_DIR}/scripts/fill.py\"\n```"),
        ("", "The names are in `scripts/fill.py FIELD_NAMES`."),
        (
            "",
            "```sh\n$ ls ~/.forms\n/Users/skillauthor/.forms/a\n$ cd /Users/skillauthor/forms\n```",
        ),
        ("not-executable", "```sh\nscripts/fill.py form.pdf\n```"),
        (
            "",
            "```sh\npython scripts/fill.py form.pdf\nscripts/run.sh\n```\n\nSee `scripts/fill.py --help`.",
        ),
        ("", "```sh\nchmod +x scripts/fill.py\nscripts/fill.py form.pdf\n```"),
        ("home-folder", "Read the notes in `/Users/skillauthor/notes/`."),
        ("home-folder", "```sh\ncd /home/skillauthor/forms\n```"),
        ("", "```sh\ncd /Users/username/forms; ls /home/runner/work ~/home/skillauthor/a\n```"),
        ("", "```sh\ndocker run -v a:/data forms ls /home/formsd/a\n```"),
    ]);
}

#[test]
fn shell_for_one_platform_is_reported_unless_the_code_allows_for_it() {
    let cases = [
        ("platform-command", "sed -i 's/a/b/' a"),
        ("platform-command", "find . -name '*.md' -exec sed -i '' 's/a/b/' {} +"),
        ("platform-command", "id=$(grep -oP 'id=\\K.*' a) || exit 1"),
        ("platform-command", "timeout 30 make || true"),
        ("platform-command", "since=$(date -u -d yesterday +%F)"),
        ("bash4-feature", "declare -A seen"),
        ("bash4-feature", "make |& tee log"),
        ("bash4-feature", "echo \"${1,,}\""),
        ("", "sed -i.bak 's/a/b/' a; date -Iseconds; echo 'sed -i s/a/b/' # timeout 5 make"),
        ("", "size=$(stat -c %s a 2>/dev/null || stat -f %z a)"),
        ("", "if [ \"$(uname)\" = Darwin ]; then sed -i '' 1d a; else sed -i 1d a; fi"),
        ("", "case $OSTYPE in darwin*) date -v-1d ;; *) date -d yesterday ;; esac"),
        ("", "if command -v timeout >/dev/null; then timeout 5 make; else make; fi"),
        ("", "timeout() { perl -e 'alarm shift; exec @ARGV' \"$@\"; }\ntimeout 5 make"),
        ("", "[ \"${BASH_VERSINFO[0]}\" -ge 4 ] || exit 1\ndeclare -A seen"),
        ("", "date -d yesterday # macOS: date -v-1d"),
        ("", "if ! mode=$(stat -f %Lp a); then\n  mode=$(stat -c %a a)\nfi"),
        ("", "sudo apt-get install make\nmake -j\"$(nproc)\""),
    ];
    let fenced =
        cases.map(|(rules, code)| (rules, format!("{FRONT_MATTER}```bash\n{code}\n```\n")));
    check_pages(&fenced);
}

#[test]
fn what_is_said_to_fail_on_linux_does_fail_there() {
    if !cfg!(target_os = "linux") || !has_tool("bash") {
        return;
    }
    let project = Project::empty().file("a", "a\n");
    let commands = [
        "sed -i '' s/a/b/ a",
        "date -v-1d",
        "date -j",
        "stat -f %z a",
        "tail -r a",
        "base64 -D a",
        "base64 -b 9 a",
        "stat -x a",
        "find -E .",
        "xargs -J % ls < a",
        "date -r 17",
        "md5 -q a",
    ];
    for command in commands {
        project.write("run.sh", command);
        project.run("lint run.sh").stdout(contains("fails on Linux"));
        project.sh(&format!("! {command}"));
    }
}

#[test]
fn evals_that_cannot_run_are_reported_at_their_line() {
    let project = Project::empty().file("forms/SKILL.md", FRONT_MATTER);
    project.write(
        "forms/evals/evals.json",
        "{\n  \"evals\": [\n    {\"prompt\": \"Go\" \"id\": 1}\n]}",
    );
    project
        .run("lint --format concise")
        .code(1)
        .stdout(contains("evals.json:3:").and(contains("broken-evals")));

    let evals = r#"{"evals": [{"id": 1, "prompt": "Go", "files": ["evals/a.txt"], "assertions": ["Done"]}]}"#;
    project.write("forms/evals/evals.json", evals);
    project.run("lint").code(1).stdout(contains("evals/a.txt"));
    project.run("lint-scratch").success();
    project.write("forms/evals/a.txt", "");
    project.run("lint").success();
}

#[test]
fn the_two_commands_share_suppressions_and_a_baseline() {
    let body = "```sh\nsed -i 1d a\ntimeout 5 make # testbay: ignore[platform-command]\ndate > /tmp/stamp\n```\n";
    let project = Project::empty().file("forms/SKILL.md", format!("{FRONT_MATTER}{body}"));
    let rules = |command| {
        rules_by_path(&project.json(command, 1))
            .into_iter()
            .map(|found| found.1)
            .collect::<Vec<_>>()
    };
    assert_eq!(rules("lint"), ["platform-command", "predictable-path"]);
    assert_eq!(rules("lint-scratch"), ["predictable-path"]);
    project.run("lint-scratch --select broken-link").code(2).stderr(contains("use `testbay lint`"));

    project.run("lint --baseline b.json --update-baseline").success();
    project.run("lint-scratch --baseline b.json --update-baseline").success();
    project.run("lint --baseline b.json").success();
}

#[test]
fn github_gets_errors_first_and_the_rest_in_the_job_summary() {
    let script: String =
        (0..12).map(|index| format!("date > '/tmp/stamp{index}[b](c)'\n")).collect();
    let project = Project::empty()
        .file("testbay.toml", "[lint]\nseverity = { platform-command = 'warning' }")
        .file("a.sh", "sed -i 1d a\n")
        .file("b.sh", script);

    let mut command = project.command("lint --format github");
    let output =
        stdout(&command.env("GITHUB_STEP_SUMMARY", project.path("summary")).assert().code(1));

    assert!(output.starts_with("::error"), "{output}");
    let summary = project.read("summary");
    assert!(summary.contains("stamp11") && !summary.contains("[b](c)"), "{summary}");
    let sarif: Value = stdout(&project.run("lint --format sarif")).parse().unwrap();
    let rules = sarif["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap();
    assert!(rules.iter().all(|rule| rule["fullDescription"]["text"].as_str().unwrap().len() > 20));
}

#[test]
fn this_repository_is_clean() {
    for command in ["lint", "lint-scratch"] {
        Project::empty().command(command).current_dir(repository()).assert().success();
    }
}

#[test]
fn only_what_will_break_is_an_error() {
    let fence = |code: &str| format!("```sh\n{code}\n```\n");
    let page = |body: &str| format!("{FRONT_MATTER}{body}\nSee notes.md.\n");
    let (edit, home) = ("sed -i 's/a/b/' x", "cd /Users/mreyes/code");
    let version_check = "[ \"${BASH_VERSINFO[0]}\" -ge 4 ] || exit 1";
    let cases = [
        ("error", "SKILL.md", page(&fence(edit))),
        ("error", "SKILL.md", page(&format!("Today: !`{edit}`"))),
        ("warning", "SKILL.md", page(&format!("Run `{edit}`."))),
        ("warning", "SKILL.md", page(&fence("make -j$(nproc)"))),
        ("warning", "references/edit.md", fence(edit)),
        ("error", "notes.md", "See [the guide](guide.md).\n".to_owned()),
        ("warning", "NEXT.md", "See [the guide](guide.md).\n".to_owned()),
        ("warning", "SKILL.md", page("- [part.md](./part.md) - [Description]")),
        (
            "warning",
            "SKILL.md",
            page(&fence("SKILL_DIR=$(dirname \"$tool\")\nsh \"$SKILL_DIR/gone.sh\"")),
        ),
        ("warning", "SKILL.md", page("Combine them into `<skill-dir>/results/all.json`.")),
        ("error", "scripts/a.sh", "rm /tmp/cache-*\n".to_owned()),
        ("warning", "SKILL.md", page(&fence("rm /tmp/cache-*"))),
        ("", "SKILL.md", page("The output is in `${CLAUDE_SKILL_DIR}/logs/run.log`.")),
        (
            "",
            "SKILL.md",
            page(&fence("curl -o $SKILL_DIR/get.py example.com\npython3 $SKILL_DIR/get.py")),
        ),
        ("warning", "SKILL.md", page("## Related\n\n[Other](../other/SKILL.md)")),
        ("warning", "SKILL.md", page(&fence("SOCKET=/tmp/server/api.sock"))),
        ("warning", "scripts/bad-example.sh", "date > /tmp/stamp.txt\n".to_owned()),
        ("warning", "SKILL.md", page("```md\n```sh\nmake\n```\n\nSee [it](api.md).\n```\n")),
        ("warning", "docs/plan.md", fence("date > /tmp/stamp.txt")),
        ("error", "README.md", fence("date > /tmp/stamp.txt")),
        ("", "SKILL.md", page(&fence("# For mksh\ntypeset -A seen"))),
        ("warning", "docs/plan.md", "Save it to `/tmp/plan.md`.\n".to_owned()),
        (
            "",
            "scripts/a.sh",
            "if [ -f x ]; then :\nelif command -v md5; then md5 -q x; fi\n".to_owned(),
        ),
        ("", "scripts/a.sh", "if sed -i.bak 1d x; then :; else sed -i '' 1d x; fi\n".to_owned()),
        ("error", "scripts/a.sh", format!("{home}\n")),
        ("error", "scripts/a.py", "VAULT = '/Users/mreyes/vault'\n".to_owned()),
        ("warning", "scripts/a.py", "places = [\n  '/Users/mreyes/.env',\n]\n".to_owned()),
        ("error", "scripts/a.sh", format!("declare -A seen\n{version_check}\n")),
        ("", "scripts/a.sh", format!("f() {{ declare -A seen; }}\n{version_check}\nmapfile x\n")),
    ];
    // A folder above the repository that is called `templates` does not make its skills templates.
    let project = Project::empty().file("templates/.git/HEAD", "");
    for (index, (_, path, text)) in cases.iter().enumerate() {
        project.write(&format!("templates/skills/{index}/forms/SKILL.md"), page(""));
        project.write(&format!("templates/skills/{index}/forms/{path}"), text);
    }
    let report = project.json("lint", 1);
    for (index, (expected, _, text)) in cases.iter().enumerate() {
        let own = report["findings"].as_array().unwrap().iter().filter(|finding| {
            finding["path"].as_str().unwrap().starts_with(&format!("templates/skills/{index}/"))
        });
        let severities = Vec::from_iter(own.map(|finding| finding["severity"].as_str().unwrap()));
        assert_eq!(severities.join(" "), *expected, "{text}");
    }
}
