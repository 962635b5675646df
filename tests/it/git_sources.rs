//! Assets from git revisions, and the testbed.

use predicates::str::contains;

use crate::support::{ONE_TASK, Project, RUN, attempt};

const UPSTREAM: &str = "git init -q -b main ../upstream; cd ../upstream; mkdir skills; echo one > skills/a; echo x > run; chmod +x run; \
    echo '* export-ignore eol=crlf' > .gitattributes; git add .; git commit -qm one";

fn from_git(location: &str, more: &str) -> Project {
    let project = Project::empty();
    project.sh(UPSTREAM);
    let location = location.replace("OUTER", project.path("../").to_str().unwrap());
    project.file(
        "testbay.toml",
        format!("[[task]]\nid = 't'\nassets = [{{ git = '{location}', {more} }}]"),
    )
}

#[test]
fn a_revision_gives_its_stored_bytes_and_stays_pinned_when_the_branch_moves() {
    let project = from_git("../upstream", "rev = 'main'").pinned();
    project.sh("cd ../upstream; echo two > skills/a; git commit -qam two");

    project.run(&format!("prepare --run-id {RUN}")).success();

    let workspace = format!("{}/workspace", attempt("t"));
    assert_eq!(project.list(&workspace), [".gitattributes", "run", "skills"]);
    assert_eq!(project.read(&format!("{workspace}/skills/a")), "one\n");
    assert_eq!(project.mode(&format!("{workspace}/run")), 0o755);
    project.run("pin").success().stdout(contains("changed   skills/a"));
}

#[test]
fn a_url_is_cloned_once() {
    let project = from_git("file://OUTER/upstream", "rev = 'main', subdir = 'skills'").pinned();
    project.sh("rm -rf ../upstream");

    project.run(&format!("prepare --run-id {RUN}")).success();

    assert_eq!(project.list(&format!("{}/workspace", attempt("t"))), ["a"]);
}

#[test]
fn a_wrong_revision_or_repository_is_named() {
    from_git("../upstream", "rev = '--help'")
        .run("pin")
        .code(2)
        .stderr(contains("no commit `--help`"));
    from_git("../upstream/skills", "rev = 'main'")
        .run("pin")
        .code(2)
        .stderr(contains("not the top folder"));
    from_git("../upstream", "rev = 'main', subdir = 'no'")
        .run("pin")
        .code(2)
        .stderr(contains("nothing at `no`"));
}

fn with_testbed() -> Project {
    let project = Project::new(&format!("testbed = '.'\n{ONE_TASK}")).pinned();
    project.sh("git init -q -b trunk; git config status.showUntrackedFiles no; git add .; git commit -qm one");
    project
}

#[test]
fn a_clean_testbed_is_recorded_without_being_written_to_or_mistaken() {
    let project = with_testbed();
    project.sh(&format!("touch -t 203001010000 start/a.txt; {UPSTREAM}"));
    let index = std::fs::read(project.path(".git/index")).unwrap();

    for _ in 0..2 {
        let output = project
            .sh("GIT_DIR=../upstream/.git GIT_INDEX_FILE=/nowhere $TESTBAY prepare --format json");
        let provenance =
            &output.parse::<serde_json::Value>().unwrap()["attempts"][0]["testbed_provenance"];
        assert_eq!(provenance["head"], project.sh("git rev-parse HEAD"));
        assert_eq!((&provenance["branch"], &provenance["clean"]), (&"trunk".into(), &true.into()));
    }

    assert_eq!(std::fs::read(project.path(".git/index")).unwrap(), index);
    assert_eq!(project.sh("git status --porcelain -uall"), "");
}

#[test]
fn an_untracked_file_makes_the_testbed_dirty() {
    let project = with_testbed().file("new dir/stray", "");
    project.run("prepare").code(1).stderr(contains("new dir/stray"));
    assert!(!project.path(".testbay").exists());
}

#[test]
fn a_testbed_that_changes_during_the_copy_is_caught() {
    let project = with_testbed();
    let git = project.sh("command -v git");
    // A commit lands just before testbay reads the testbed's state for the second time.
    let wrapper = format!(
        "#!/bin/sh\ncase \"$*\" in *status*) [ -d .testbay ] && {git} commit -q --allow-empty -m two;; esac\nexec {git} \"$@\"\n"
    );
    project.write("../bin/git", wrapper);
    project.chmod("../bin/git", 0o755);

    let said = project.sh("PATH=$PWD/../bin:$PATH $TESTBAY prepare 2>&1 || echo $?");

    assert!(said.contains("changed meanwhile (its head)") && said.ends_with('1'), "{said}");
    assert!(!project.path(".testbay").exists());
}

#[test]
fn without_git_the_machine_is_blamed() {
    let project = with_testbed();
    assert!(
        project.sh("PATH=/nowhere $TESTBAY prepare 2>&1 || echo $?").ends_with("put it on PATH\n3")
    );
}
