use std::collections::BTreeSet;

use predicates::str::contains;
use serde_json::Value;

use crate::backends::{Ability, sandbox_has};
use crate::support::{Project, has_tool, is_root, stdout};

fn sandboxed() -> Option<Project> {
    (sandbox_has(Ability::Namespaces) && has_tool("bash")).then(Project::empty)
}

fn snippet(language: &str) -> String {
    stdout(&Project::empty().run(&format!("scratch snippet demo --lang {language}")).success())
}

fn fence(label: &str, script: &str) -> String {
    format!("Intro.\n\n```{label}\n{script}\n```\n")
}

fn with_verdict<'a>(guard: &'a Value, verdict: &str) -> BTreeSet<&'a str> {
    let scenarios = guard["scenarios"].as_array().unwrap().iter();
    scenarios
        .filter(|scenario| scenario["verdict"] == verdict)
        .map(|scenario| scenario["name"].as_str().unwrap())
        .collect()
}

#[test]
fn our_snippets_and_our_own_root_pass_everything() {
    let Some(project) = sandboxed()
        .filter(|_| ["dash", "busybox", "zsh", "python3"].iter().all(|tool| has_tool(tool)))
    else {
        return;
    };
    let manifest = "[[guard.probe]]\ncommand = 'python3 root.py'\n[[guard.probe]]\ncommand = './testbay scratch root demo'\n\
        [[guard.probe]]\ncommand = './testbay scratch dir demo a/b'\noverride = 'TESTBAY_SCRATCH_ROOT'\nlookup = './testbay scratch find demo a/b'";
    let project = project
        .file("SKILL.md", fence("sh", &snippet("sh")))
        .file("root.py", snippet("python"))
        .file("testbay.toml", manifest);
    project.sh("cp $TESTBAY testbay; chmod 700 .; $TESTBAY lint-scratch");

    let report = project.json("check-guard", 0);

    let guards = report["guards"].as_array().unwrap();
    assert_eq!(
        (&guards[0]["line"], guards[0]["shells"].as_array().unwrap().len()),
        (&12.into(), 4)
    );
    let unstaged = if is_root() { 0 } else { 3 };
    assert_eq!(
        guards.iter().map(|guard| with_verdict(guard, "pass").len() + unstaged).collect::<Vec<_>>(),
        [20, 21, 21, 23]
    );
    assert!(
        guards
            .iter()
            .flat_map(|guard| guard["scenarios"].as_array().unwrap())
            .all(|s| s["verdict"] != "pass" || s["reason"].is_null())
    );
    assert!(project.list("../tmp").is_empty());
}

#[test]
fn removing_any_step_of_the_shell_snippet_is_caught_by_both_checks() {
    let Some(project) = sandboxed() else { return };
    let mutations = [
        ("umask 077; mkdir -p \"$1\") 2", "mkdir -p \"$1\") 2", "born-private"),
        ("mkdir -p \"$1\"", "true", "fresh"),
        ("[ ! -L \"$1\" ] || return 1", "", "symlink"),
        ("[ -O \"$1\" ] || return 1", "", "other-owner-as-root"),
        ("chmod 700 \"$1\" 2>/dev/null || return 1", "", "mode-755"),
        ("chmod 700 \"$1\" 2>/dev/null || return 1", "chmod 700 \"$1\" || true", "read-only-root"),
        ("SCRATCH_ROOT=\"${TMPDIR:-/tmp}/demo-$(id -u)\"", "", "file"),
        ("; exit 1; }", "; }", "unsafe-fallback"),
    ];
    for (step, replacement, scenario) in
        mutations.into_iter().filter(|mutation| is_root() || !mutation.2.starts_with("other-owner"))
    {
        project.write("SKILL.md", fence("bash", &snippet("sh").replace(step, replacement)));
        let report = project.json("check-guard", 1);
        assert!(
            with_verdict(&report["guards"][0], "fail").contains(scenario),
            "{step}: {report:#}"
        );
        project.run("lint-scratch").code(1);
    }
}

#[test]
fn removing_any_step_of_the_python_snippet_is_caught() {
    let Some(project) = sandboxed().filter(|_| has_tool("python3")) else { return };
    let mutations = [
        ("mode=0o700, ", "", "born-private"),
        ("os.path.islink(path)", "False", "symlink"),
        ("os.lstat(path).st_uid != os.geteuid()", "False", "other-owner-as-root"),
        ("os.chmod(path, 0o700)", "pass", "mode-755"),
        ("(primary, fallback)", "(primary,)", "file"),
        (
            "raise SystemExit(f\"no safe scratch root: {fallback}\")",
            "return fallback",
            "unsafe-fallback",
        ),
        ("f\"demo-", "f\"other-", "same-root"),
    ];
    let mutations: Vec<_> = mutations
        .into_iter()
        .filter(|mutation| is_root() || !mutation.2.starts_with("other-owner"))
        .collect();
    let mut manifest = String::new();
    for (index, (step, replacement, _)) in mutations.iter().enumerate() {
        project.write(&format!("{index}.py"), snippet("python").replace(step, replacement));
        manifest +=
            &format!("[[guard.probe]]\ncommand = 'PATH=/usr/bin:$PATH python3 -S {index}.py'\n");
    }
    let project =
        project.file("testbay.toml", manifest).file("SKILL.md", fence("bash", &snippet("sh")));

    let report = project.json("check-guard", 1);

    for (probe, (step, _, scenario)) in
        report["guards"].as_array().unwrap()[1..].iter().zip(mutations)
    {
        assert!(with_verdict(probe, "fail").contains(scenario), "{step}: {probe:#}");
    }
}

#[test]
fn a_probe_that_forgets_the_fallback_root_fails_its_lookup() {
    let Some(project) = sandboxed() else { return };
    let manifest = "[[guard.probe]]\ncommand = './testbay scratch dir demo a'\nlookup = 'ls -d \"$(./testbay scratch root demo)/a\"'\noverride = 'IGNORED'";
    let project = project.file("testbay.toml", manifest);
    project.sh("cp $TESTBAY testbay");
    assert_eq!(
        with_verdict(&project.json("check-guard", 1)["guards"][0], "fail"),
        ["lookup", "override"].into()
    );
}

#[test]
fn only_the_guard_is_run_however_it_is_written() {
    let Some(project) = sandboxed() else { return };
    let probe =
        "(umask 077; mkdir -p \"$d\") && [ ! -L \"$d\" ] && [ -O \"$d\" ] && chmod 700 \"$d\"";
    let among_other_work = format!(
        "set -eu\n[ -f <config file> ] || exit 9\nid=$(gh pr view --json number)\n{}\nsleep 600 && run=\"$SCRATCH_ROOT/<run-id>/$id\"\n\
         (umask 077; mkdir -p \"$run\") && chmod 700 \"$run\" || die no\ncat > \"$run/a\" <<EOF\ntext\nEOF\nrm -rf \"$SCRATCH_ROOT\"",
        snippet("sh")
    );
    let in_a_function = format!(
        "#!/bin/bash\nroot() {{\n  local d\n  for d in /tmp/x-$UID \"${{TMPDIR:-/tmp}}/x-$UID\"; do\n    {probe} && echo \"$d\" && return\n  done\n  return 1\n}}\n\
         main() {{\n  [ $# = 1 ] || exit 2\n  R=$(root) || exit 1\n  serve \"$R\"\n}}\nmain \"$@\"\n"
    );
    let project =
        project.file("a.md", fence("bash", &among_other_work)).file("b.sh", in_a_function);
    let project = project.file(
        "c.md",
        fence("bash", &format!("d=\"${{TMPDIR:-/tmp}}/y-$(id -u)\"\n{probe} || exit 1")),
    );
    let project = project.file(
        "d.md",
        format!(
            "Bad:\n\n```sh\nmkdir /tmp/z-$(id -u)\n```\n{}",
            fence("bash", &format!("tool\n{}", snippet("sh")))
        ),
    );
    let project = project.file("e.md", fence("bash", &snippet("sh")));

    let report = project.json("check-guard", 0);

    assert_eq!(report["guards"].as_array().unwrap().len(), 5);
    let per_guard = with_verdict(&report["guards"][0], "pass").len();
    assert_eq!(report["launches"], 1 + 4 * per_guard, "the last two are the same guard");
}

#[test]
fn a_failure_shows_the_shell_and_its_output() {
    let Some(project) = sandboxed().filter(|_| has_tool("dash")) else { return };
    let project = project.file(
        "SKILL.md",
        fence("sh", &snippet("sh").replace("[ ! -L \"$1\" ]", "[[ ! -L \"$1\" ]]")),
    );
    project
        .run("check-guard")
        .code(1)
        .stdout(contains("fresh (dash)"))
        .stdout(contains("[[: not found"));
}

#[test]
fn what_an_ordinary_user_cannot_stage_is_skipped() {
    let Some(project) = sandboxed() else { return };
    let project = project.file("SKILL.md", fence("bash", &snippet("sh"))).for_ordinary_user();
    let report = project.json("check-guard", 0);
    assert_eq!(
        with_verdict(&report["guards"][0], "skipped"),
        ["other-owner", "other-owner-as-root", "fallback-other-owner"].into()
    );
}

#[test]
fn it_refuses_without_a_sandbox_and_says_when_there_is_nothing_to_check() {
    let Some(project) = sandboxed() else { return };
    project.run("check-guard").code(2).stderr(contains("no shell guard"));
    project.write("SKILL.md", fence("bash", &snippet("sh")));
    let said = project.sh("bwrap --unshare-user --disable-userns --uid 1000 --dev-bind / / $TESTBAY check-guard 2>&1 || echo $?");
    assert!(said.contains("bubblewrap cannot be used here") && said.ends_with('3'), "{said}");
}

#[test]
fn what_is_done_around_a_guard_counts_only_where_it_should() {
    let Some(project) = sandboxed() else { return };
    let sound = snippet("sh");
    let in_loop = "for base in /tmp \"${TMPDIR:-/tmp}\"; do c=\"$base/demo-$(id -u)\"; if scratch_secure \"$c\"; then R=$c; break; fi; done\n[ -n \"$R\" ] || exit 1";
    let cases = [
        (sound.replace("$(id -u)", "$(id -u)-$$"), Some("twice")),
        (
            sound.replace(
                "scratch_secure \"$SCRATCH_ROOT\" ||",
                "[ ! -L \"$SCRATCH_ROOT\" ] && (umask 077; mkdir -p \"$SCRATCH_ROOT\") ||",
            ),
            Some("fallback-755"),
        ),
        (format!("{sound}cd \"$SCRATCH_ROOT\"; mkdir -p runs/a"), Some("fresh")),
        (sound.replace("if ! ", "date > \"$SCRATCH_ROOT/log\"\nif ! "), Some("symlink")),
        (
            format!(
                "{sound}OUT=\"$SCRATCH_ROOT/o.json\"; gh pr view > \"$OUT\"; [ -s \"$OUT\" ] || exit 1"
            ),
            None,
        ),
        (
            format!(
                "set -eu\nPR=${{1:?usage}}\n{sound}D=\"$SCRATCH_ROOT/$PR-$SESSION\"; (umask 077; mkdir -p \"$D\")"
            ),
            None,
        ),
        (format!("{sound}ALT=\"${{TMPDIR:-/tmp}}/demo-$(id -u)\"; OLD=\"$ALT/state\""), None),
        (format!("{}{in_loop}", sound.split("SCRATCH_ROOT=").next().unwrap()), None),
    ];
    cases.iter().enumerate().for_each(|(index, (script, _))| {
        project.write(&format!("{index}.md"), fence("bash", script))
    });

    let report = project.json("check-guard", 1);

    assert_eq!(report["guards"].as_array().unwrap().len(), cases.len());
    for (guard, (script, failure)) in report["guards"].as_array().unwrap().iter().zip(cases) {
        let failed = with_verdict(guard, "fail");
        assert!(
            failure.map_or(failed.is_empty(), |scenario| failed.contains(scenario)),
            "{script}\n{failed:?}\n{}",
            guard["script"]
        );
    }
}

#[test]
fn a_guard_is_found_whatever_the_files_line_ends() {
    let Some(project) = sandboxed() else { return };
    let skill = format!("# Skill\n\n```sh\n{}\n```\n", project.sh("$TESTBAY scratch snippet demo"));
    project.write("mac/SKILL.md", skill.replace('\n', "\r"));
    assert_eq!(project.json("check-guard mac", 0)["guards"][0]["verdict"], "pass");
}
