//! Presets that the manifest defines.

use predicates::str::contains;
use serde_json::json;

use super::{attempt, project, run, task};
use crate::trials::assert_contains;

const PRESET: &str = r#"
[[preset]]
id = "acme"
command = ["sh", "$TESTBAY_PROJECT_ROOT/acme.sh"]
read = ["acme.sh"]
continue_args = ["--again"]
model_flag = "-m"
skills_dir = "~/.acme/skills"
key_variables = ["ACME_KEY"]
state_variable = "ACME_HOME"
variables = { ACME_TELEMETRY = "off" }
"#;
/// A mock agent that counts its turns in its state folder, and passes whatever it is asked to judge.
const SCRIPT: &str = r#"grep -q '<assertions>' && exec echo '{"results": [{"passed": true, "evidence": "by acme"}]}'
echo >> "$ACME_HOME/turns"
echo "$* turns=$(wc -l < "$ACME_HOME/turns") $ACME_TELEMETRY $ACME_KEY $(ls "$ACME_HOME/skills")""#;
const KEY: [(&str, &str); 1] = [("ACME_KEY", "acme-secret")];

#[test]
fn one_has_all_that_a_built_in_preset_has() {
    let task = task(
        "Go.",
        "follow_ups = ['More.']",
        "-m big --fast --again turns=2 off [redacted ACME_KEY] tidy",
    );
    let agent = "[[agent]]\nid = 'a'\npreset = 'acme'\nargs = ['--fast']\nskills = ['tidy']";
    let manifest = format!("{task}[[task.check]]\njudge = ['Polite']\n{PRESET}{agent}");
    let Some(project) = project(&manifest) else { return };
    let project = project.file("acme.sh", SCRIPT);
    attempt(&project, "", &[]).code(2).stderr(contains("it has no key; set ACME_KEY"));

    let first = run(&project, "--model big", &KEY, 0);

    assert_eq!(first.verdicts(), ["a passed"], "{}", first.stdout("a"));
    assert_eq!(first.result("a")["checks"][1]["evidence"], "by acme");
    let regraded =
        project.command(&format!("grade {}", first.root("a"))).envs(KEY).output().unwrap();
    assert!(regraded.status.success(), "{regraded:?}");

    project.write("testbay.toml", manifest.replace("\"off\"", "\"on\""));
    let resumed = project.command("run --resume latest").envs(KEY).output().unwrap();
    assert_contains(String::from_utf8_lossy(&resumed.stderr), "agent `a`");
    assert_eq!(run(&project, "--model big --reuse", &KEY, 0).trials()[0]["reused"], false);
}

#[test]
fn one_runs_a_suite_with_no_agent_declared() {
    let Some(project) = project(PRESET) else { return };
    let evals = json!({ "skill_name": "tidy", "evals": [{ "prompt": "Go.", "assertions": [{ "type": "contains", "value": "tidy" }] }] });
    let project = project.file("acme.sh", SCRIPT).file("tidy/evals/evals.json", evals.to_string());

    for arguments in ["", "--agent acme"] {
        let run = run(&project, &format!("tidy --repetitions 1 {arguments}"), &KEY, 0);
        assert_eq!(run.verdicts(), ["acme-no-skills failed", "acme passed"]);
    }
}

#[test]
fn mistakes_are_named() {
    let preset = |keys: &str| format!("[[preset]]\nid = 'acme'\n{keys}\n");
    for (manifest, expected) in [
        (
            preset("command = ['a']") + "[[agent]]\nid = 'a'\npreset = 'acne'",
            "no preset `acne`; did you mean `acme`",
        ),
        ("[judge]\npreset = 'claud'".to_owned(), "judge.preset"),
        (preset(""), "no way to start"),
        (preset("command = ['a']\nacp = ['a']"), "choose one of"),
        (preset("command = ['acme --json']"), "a string of its own"),
        (preset("command = ['./acme']"), "$TESTBAY_PROJECT_ROOT/"),
        (preset("acp = ['a']\nstream = 'claude'"), "the protocol covers it"),
        (preset("extends = 'acme'"), "preset[0].extends"),
        (preset("extends = 'pi'").replace("acme", "codex"), "built in"),
        (preset("extends = 'pi'").repeat(2), "an earlier preset"),
    ] {
        crate::support::Project::new(&manifest).run("list").code(2).stderr(contains(expected));
    }
}
