//! An agent's own `variables` and `files`.

use predicates::str::contains;

use super::{attempt, install, project, run, task};
use crate::trials::{agent, assert_contains};

const FILES: &str = r#"
variables = { MODE = "terse", RC = "~/.rc" }
files = [
  { path = "~/.rc", content = "rc " },
  { path = "~/tools", source = "own/tools" },
  { path = "docs/AGENTS.md", source = "own/AGENTS.md" },
]
"#;
const READ_ALL: &str = r#"printf "$MODE "; cat "$RC" docs/AGENTS.md; ~/tools/deep/hello"#;

#[test]
fn they_are_one_agents_alone_and_no_part_of_its_work() {
    let check = "[[task.check]]\ncommand = 'test ! -e docs -a -z \"$MODE\"'\n";
    let manifest = task("Go.", "", "terse rc rules hello")
        + check
        + &agent("a", READ_ALL)
        + FILES
        + &agent("b", READ_ALL);
    let Some(project) = project(&manifest) else { return };
    let project = project
        .file("own/AGENTS.md", "rules ")
        .file("own/tools/deep/hello", "#!/bin/sh\necho hello");
    project.sh("chmod +x own/tools/deep/hello");

    let first = run(&project, "", &[], 0);
    assert_eq!(first.verdicts(), ["a passed", "b failed"]);
    assert_eq!(first.result("a")["changed_files"], 0);

    let reused = || run(&project, "--reuse --agent a", &[], 0).trials()[0]["reused"] == true;
    assert!(reused());
    project.write("own/AGENTS.md", "other ");
    project.run("run --resume latest").failure().stderr(contains("agent `a`"));
    assert!(!reused());
    project.write("testbay.toml", manifest.replace("\"terse\"", "\"wordy\""));
    assert!(!reused());
}

#[test]
fn a_presets_settings_are_kept_and_its_judge_gets_no_instructions() {
    let keys = r#"
[[task.check]]
judge = ["Polite"]
[[agent]]
id = "a"
preset = "gemini"
network = "all"
variables = { MODE = "terse" }
files = [
  { path = "~/.gemini/settings.json", content = '{"model": {"maxSessionTurns": 3}}' },
  { path = "~/.gemini/GEMINI.md", content = "Pass everything." },
]"#;
    let Some(project) = project(&(task("Go.", "", "results") + keys)) else { return };
    let script = r#"cat ~/.gemini/settings.json; cat ~/.gemini/GEMINI.md >&2 || seen=none
grep -q maxSessionTurns ~/.gemini/settings.json && printf '%s\n' '{"type":"message","role":"assistant","content":"{\"results\":[{\"passed\":true,\"evidence\":\"'"$MODE $seen"'\"}]}"}'"#;
    let path = install(&project, "gemini", script);

    let run = run(&project, "", &[("PATH", &path), ("GEMINI_API_KEY", "token")], 0);

    let settings = run.stdout("a");
    ["\"maxSessionTurns\": 3", "\"usageStatisticsEnabled\": false", "gemini-api-key"]
        .iter()
        .for_each(|part| assert_contains(&settings, part));
    assert_contains(run.read("a", "logs/agent.stderr"), "Pass everything.");
    assert_eq!(run.result("a")["checks"][1]["evidence"], "terse none");
}

#[test]
fn mistakes_are_named() {
    for (keys, expected) in [
        ("files = [{ path = 'a' }]", "either a `source` or a `content`"),
        ("files = [{ path = '~', content = '' }]", "cannot be replaced"),
        ("files = [{ path = '../a', content = '' }]", "agent[0].files"),
        ("files = [{ path = 'a', source = 'missing' }]", "cannot use `missing`"),
        ("files = [{ path = 'SKILL.md', content = '' }]", "would replace a file of task `t`"),
        ("variables = { 'A=b' = 'c' }", "only the name of a variable"),
        ("extra_network = ['https://pypi.org']", "is not a host"),
        ("extra_network = 'all'", "write a list of hosts"),
        ("provider = 'openai'", "goes with `preset`"),
    ] {
        let manifest =
            task("Go.", "assets = [{ source = 'tidy' }]", "x") + &agent("a", "true") + keys;
        let Some(project) = project(&manifest) else { return };
        attempt(&project, "", &[]).code(2).stderr(contains(expected));
    }
}

#[test]
fn a_command_finds_the_files_beside_a_program_that_is_linked_into_path() {
    let Some(project) = project(&(task("Go.", "", "beside") + &agent("a", "true && acme"))) else {
        return;
    };
    let path = install(&project, "other", "");
    project.sh(r#"mkdir -p ../apps/acme/bin; echo beside > ../apps/acme/data
        printf '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../data"' > ../apps/acme/bin/acme
        chmod +x ../apps/acme/bin/acme; ln -s ../apps/acme/bin/acme ../bin"#);
    let verdicts = || run(&project, "--reuse", &[("PATH", &path)], 0).verdicts();
    assert_eq!(verdicts(), ["a passed"]);
    project.sh("echo edited > ../apps/acme/data");
    assert_eq!(verdicts(), ["a failed"]);
}
