//! The commands of the README and the guide, run as written, and the skill that testbay ships.

use crate::backends::has_sandbox;
use crate::support::{Project, has_python_module, repository};
use crate::trials::assert_contains;

/// A line of a `console` block that starts with `$`, and the lines below it.
struct Step {
    command: String,
    shown: Vec<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let blocks = text.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut steps: Vec<Step> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step { command: command.to_owned(), shown: Vec::new() }),
            None => steps.last_mut().unwrap().shown.push(words(line)),
        }
    }
    assert!(!steps.is_empty(), "{page} has no commands");
    steps
}

fn words(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Runs the steps in one shell. Each must print the lines that the page shows, in that order, where `...` stands for
/// any text. It must succeed unless the page goes on to show its status.
fn check(project: &Project, steps: &[Step]) {
    let mut script =
        "set +e; exec 2>&1; testbay() { $TESTBAY \"$@\"; }; cargo() { shift; testbay \"$@\"; }\n"
            .to_owned();
    for step in steps {
        script +=
            &format!("(exit ${{status-0}}); {}\nstatus=$?; echo \"@@$status@@\"\n", step.command);
    }
    let printed = project.sh(&script);
    let parts: Vec<&str> = printed.split("@@").collect();
    for (index, step) in steps.iter().enumerate() {
        let (output, status) = (parts[2 * index], parts[2 * index + 1]);
        let may_fail = steps.get(index + 1).is_some_and(|next| next.command == "echo $?");
        assert!(status == "0" || may_fail, "`{}` ended with {status}:\n{output}", step.command);
        let mut lines = output.lines().map(words);
        for shown in step.shown.iter().filter(|line| !matches!(line.as_str(), "" | "...")) {
            let is_match = |line: String| match shown.split_once("...") {
                Some((start, end)) => line.starts_with(start) && line.ends_with(end),
                None => line == *shown,
            };
            assert!(lines.any(is_match), "`{}` did not print `{shown}`:\n{output}", step.command);
        }
    }
}

/// What the pages use of a fresh clone.
fn clone() -> Option<Project> {
    let project = has_sandbox().then(Project::empty)?;
    let root = repository().display();
    project.sh(&format!("mkdir docs; cp -R '{root}/docs/example' docs; for name in fixtures skills testbay.toml testbay.lock; do cp -R '{root}'/$name .; done"));
    Some(project)
}

#[test]
fn the_readme_prints_what_it_shows() {
    let Some(project) = clone() else { return };
    project.write("review/SKILL.md", "---\nname: review\ndescription: Reviews.\n---\n```sh\nb=$(mktemp -d -t review-XXXXXX) || exit\n```\n");
    check(&project, &steps("README.md"));
}

#[test]
fn the_guide_prints_what_it_shows() {
    let Some(project) = clone().filter(|_| has_python_module("pytest")) else { return };
    // git is pointed at a benchmark of one exercise, in place of the public one.
    let files = r#"{"files": {"solution": ["proverb.py"], "test": ["proverb_test.py"], "example": [".meta/example.py"]}}"#;
    for (name, content) in [
        (".meta/config.json", files),
        (".meta/example.py", "LINES = 1"),
        (".docs/instructions.md", "Count the lines."),
        ("proverb.py", "LINES = 0"),
        ("proverb_test.py", "import proverb\ndef test_lines(): assert proverb.LINES == 1"),
    ] {
        project.write(
            &format!("../hub/Aider-AI/polyglot-benchmark/python/exercises/practice/proverb/{name}"),
            content,
        );
    }
    project.sh(r#"git config --global "url.$(dirname "$HOME")/hub/.insteadOf" https://github.com/
        cd ../hub/*/*; git init -q; git add .; git commit -qm Start"#);
    check(&project, &steps("docs/guide.md"));
}

#[test]
fn the_shipped_skill_is_clean_and_teaches_commands_and_evals_that_work() {
    let skill = repository().join("skills/testbay");
    let project = Project::empty();
    project.sh(&format!(
        "cp -R '{}' .; $TESTBAY lint testbay; $TESTBAY run testbay --dry-run",
        skill.display()
    ));

    let text = project.read("testbay/SKILL.md");
    for (index, example) in text.split("```json\n").skip(1).enumerate() {
        project.write(
            &format!("commit-message/evals/{}.json", ["evals", "triggers"][index]),
            example.split("```").next().unwrap(),
        );
    }
    project.write("commit-message/SKILL.md", "");
    assert_contains(project.sh("$TESTBAY run commit-message --dry-run"), "of 3 tasks");
    for command in text.lines().filter(|line| line.starts_with("testbay ") && line.contains(" # "))
    {
        let words = command.split(" # ").next().unwrap().split_whitespace();
        assert!(testbay::command().try_get_matches_from(words).is_ok(), "{command}");
    }
}
