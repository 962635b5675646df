//! git, ssh and caches under `sandbox run`: they work, or testbay says what it stopped.

use crate::backends::{Ability, sandbox_has};
use crate::support::{ORDINARY_USER, Project, has_tool, is_root, skip};
use crate::trials::assert_contains;

const COMMIT: &str = "git init -qb main; git add -A; git commit -qm first";

fn project() -> Option<Project> {
    sandbox_has(Ability::ProtectedPaths).then(Project::empty)
}

#[test]
fn a_worktree_is_not_removed_by_halves() {
    let Some(project) = project() else { return };
    let project = project.file(".gitignore", "trees").file("a", "").file("z", "");
    project.sh(&format!("{COMMIT}; git worktree add -q trees/topic; git worktree add -q trees/held; git worktree lock --reason mine trees/held"));

    let said = project
        .sh("! $TESTBAY sandbox run -- sh -c 'git worktree remove --force trees/topic' 2>&1");

    assert_contains(said, "a testbay sandbox protects this worktree");
    assert_eq!(project.sh("git -C trees/topic status --short --branch"), "## topic");
    assert_eq!(project.read(".git/worktrees/held/locked").trim(), "mine");
    project.sh("git worktree remove trees/topic");
    // A worktree that the command itself adds is not protected yet.
    project.sh("$TESTBAY sandbox run -- sh -c 'git worktree add -q trees/own && git worktree remove trees/own'");
}

#[test]
fn a_denied_file_that_git_tracks_is_unreadable_and_unchanged() {
    let Some(project) = project() else { return };
    let project = project
        .file(".env", "secret")
        .file("keys/deep/a key", "secret")
        .file("keys/run", "secret")
        .file("code", "old");
    project.chmod("keys/run", 0o755);
    let project = project.for_ordinary_user();
    project.sh(COMMIT);
    let boxed = "$TESTBAY sandbox run --deny-read .env --deny-read keys --";

    let status = project.sh(&format!("echo new > code; {boxed} sh -c 'git status --short && git add -A && git commit -qam second'"));

    assert_eq!((&*status, &*project.sh("git show --name-status --format=")), ("M code", "M\tcode"));
    assert_eq!(
        project.sh(&format!(
            "{boxed} sh -c 'cat .env keys/run keys/deep/a*; ls keys; echo > .env' || echo refused"
        )),
        "refused"
    );
    assert_eq!(project.list("../tmp"), [] as [&str; 0]);
}

#[test]
fn a_failure_on_a_denied_path_names_it_and_a_remedy_that_works() {
    let Some(project) = project() else { return };
    let project = project
        .file("my notes", "")
        .file(".env", "")
        .file("../home/.aws/config", "")
        .file("../home/data/old", "");
    project.sh(COMMIT);
    let run = |flags: &str, script: &str| {
        let mut command = project.command(&format!("sandbox run {flags} -- sh -c"));
        let output = command.arg(script).output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    for (flags, script, named) in [
        ("", "git config user.name x", ".git/config"),
        ("", "echo > .git/hooks/pre-commit", ".git/hooks"),
        ("", "cat ~/.aws/config", ".aws"),
        ("--protect ../home/data", "touch ~/data/'new file'", "home/data"),
    ] {
        let (succeeded, said) = run(flags, script);
        let warning = said
            .lines()
            .find(|line| line.contains("the sandbox kept"))
            .unwrap_or_else(|| panic!("{said}"));
        assert!(!succeeded && warning.contains(named), "{said}");
        let grant = warning.split('`').find(|code| code.starts_with("--write")).unwrap();
        assert_eq!(run(&format!("{flags} {grant}"), script), (true, String::new()), "{said}");
    }
    assert_contains(run("--deny-read .env", "cat .env").1, "take it out of --deny-read");
    for script in [
        "cat missing",
        "chmod 0 .env; ./.env",
        "echo 'Permission denied (publickey).' >&2; false",
        "cat ~/.aws/config; true",
    ] {
        assert!(!run("", script).1.contains("the sandbox kept"), "{script}");
    }
}

#[test]
fn a_checkout_that_could_not_change_a_protected_file_is_explained() {
    let Some(project) = project() else { return };
    let project = project.file("deploy.yml", "old");
    project.sh(&format!("{COMMIT}; git checkout -qb topic; echo new > deploy.yml; git commit -qam new; git checkout -q main"));

    let said = project
        .sh("$TESTBAY sandbox run --protect deploy.yml -- git checkout -q topic 2>&1 || true");

    assert_contains(&said, "deploy.yml (protected by --protect");
    assert_contains(&said, "`git restore` it outside the sandbox");
}

#[test]
fn watching_standard_error_keeps_its_bytes_its_order_and_its_end() {
    let Some(project) = project() else { return };
    let mixed = project.sh("$TESTBAY sandbox run -- sh -c 'for n in $(seq 500); do echo $n; echo $n >&2; done' 2>&1 | uniq | wc -l");
    assert_eq!(mixed, "500");
    assert_eq!(
        project.sh(
            "$TESTBAY sandbox run -- sh -c 'head -c 3000000 /dev/zero >&2' 2>&1 >/dev/null | wc -c"
        ),
        "3000000"
    );
    assert_eq!(project.sh("$TESTBAY sandbox run -- yes 2>&1 | head -n 1"), "y");
}

#[test]
fn an_empty_git_file_in_a_cache_is_no_repository() {
    let Some(project) = project() else { return };
    let project = project
        .file("../home/.cache/uv/sdists/.git", "")
        .file("../home/.cache/tool/tree/.git", "gitdir: elsewhere");
    project.sh("$TESTBAY sandbox run -- sh -ec ': >> ~/.cache/uv/sdists/.git; rm -r ~/.cache/uv; ! rm ~/.cache/tool/tree/.git'");
}

#[test]
fn ssh_has_its_settings_and_not_its_keys() {
    let Some(project) = project() else { return };
    let project = project
        .file("../home/dotfiles/ssh", "alias")
        .file("../home/.ssh/known_hosts", "hosts")
        .file("../home/.ssh/id", "key");
    project.symlink("../home/.ssh/config", "../dotfiles/ssh");
    project.symlink("../home/.ssh/id.pub", "id");
    let read = |flags: &str| {
        project.sh(&format!("$TESTBAY sandbox run {flags} -- sh -c 'cd ~/.ssh; cat config known_hosts id id.pub; true'"))
    };

    assert_eq!(read(""), "aliashosts");
    assert_eq!(read("--profile remote"), "");
    assert_eq!(read("--deny-read ~/.ssh/known_hosts"), "alias");
    assert_eq!(read("--deny-read ~/.ssh"), "");
}

#[test]
fn ssh_accepts_roots_drop_ins_for_an_ordinary_user() {
    if !sandbox_has(Ability::Namespaces) || !has_tool("ssh") {
        return;
    }
    if !is_root() {
        return skip("only root can stage a drop-in");
    }
    let project =
        Project::empty().file("../etc/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n");
    project.write("../etc/ssh_config.d/site.conf", "Include nested\n");
    project.write("../etc/nested", "ServerAliveInterval 45\n");
    project.write("../passwd", format!("user:x:{ORDINARY_USER}:{ORDINARY_USER}::/:/bin/sh\n"));
    let as_user = format!("setpriv --reuid {ORDINARY_USER} --regid {ORDINARY_USER} --clear-groups");

    // The mounts are in a namespace of the test's own.
    let settings = project.sh(&format!(
        "cp $TESTBAY ../testbay; chmod 755 ..; chmod -R go-w ../etc
        unshare --mount sh -ec 'mount --bind ../etc /etc/ssh; mount --bind ../passwd /etc/passwd
        {as_user} ../testbay sandbox run --network none -- ssh -G host.invalid'"
    ));

    assert_contains(settings, "serveraliveinterval 45");
}

#[test]
fn doctor_tries_each_promise() {
    if crate::backends::has_sandbox() {
        let report = Project::empty().json("doctor --quick", 0);
        let kept = report["self_test"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|promise| promise["status"] == "kept");
        assert!(kept.count() >= 8, "{report}");
    }
}
