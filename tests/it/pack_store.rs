//! Adding, updating and removing packs.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::packs::*;
use crate::support::has_tool;
use crate::trials::*;

const STORE: &str = "../home/.local/share/testbay/packs";

#[test]
fn a_version_is_read_only_and_removing_it_leaves_nothing() {
    let Some(project) = with_source(TASK) else { return };
    let project = project.for_ordinary_user();
    let added = project.json("pack add ../demo", 0);
    let folder = format!("{STORE}/demo@{}", text(&added["commit"]));

    assert_eq!(
        (project.mode(&folder), project.mode(&format!("{folder}/start/answer"))),
        (0o555, 0o444)
    );
    assert_eq!(project.json("pack add ../demo", 0)["unchanged"], true);
    project.sh("git -C ../demo commit -q --allow-empty -m more");
    assert_contains(project.error("pack add ../demo", 2), "pack update demo");
    project.sh("$TESTBAY pack update demo; $TESTBAY validate --task demo:t --yes; $TESTBAY pack remove demo");
    assert_eq!(project.list(STORE), ["registry.json"]);
}

#[test]
fn adding_executes_nothing_from_the_source() {
    let Some(project) = with_source(&task_with("setup = 'touch ran'")) else { return };
    let mark = project.path("ran").display().to_string();
    project.write("../demo/bin/git", format!("#!/bin/sh\ntouch '{mark}'\n"));
    project.sh(&format!(
        "cd ../demo; chmod +x bin/git; cp bin/git git; echo '* filter=f' > .gitattributes; git add -A; git commit -qm more
        for hook in post-checkout reference-transaction pre-auto-gc; do cp bin/git .git/hooks/$hook; done
        for key in filter.f.smudge core.fsmonitor uploadpack.packObjectsHook; do
          git config $key \"$PWD/bin/git\"; git config --global $key \"$PWD/bin/git\"
        done
        PATH=$PWD/bin:.:$PATH $TESTBAY pack add .; test ! -e '{mark}'"
    ));
    assert_eq!(project.json("pack list", 0)["packs"][0]["valid"], true);
}

#[test]
fn a_bad_update_names_its_cause_and_leaves_the_earlier_version_working() {
    let Some((project, added)) = installed() else { return };
    let lfs = format!(
        "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:{}\\nsize 9\\n' > big",
        "0".repeat(64)
    );
    let nest = "t=$(git mktree </dev/null); for _ in 1 2 3 4 5 6 7 8 9; do t=$(for n in 0 1 2 3 4 5 6 7 8 9; do printf '040000 tree %s\\t%s\\n' $t $n; done | git mktree); done";
    for (change, cause) in [
        ("ln -s /etc/passwd link; git add -A", "`link` is a symlink"),
        (&format!("{lfs}; git add -A"), "LFS pointer"),
        ("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib", "submodule"),
        (
            "b=$(git hash-object -w prompt.md); seq 10001 | sed \"s/^/100644 $b\tmany\\//\" | git update-index --index-info",
            "10000 files",
        ),
        (
            "head -c 2000000 /dev/zero > z; b=$(git hash-object -w z); seq 60 | sed \"s/^/100644 $b\tz/\" | git update-index --index-info",
            "100 MiB",
        ),
        (
            &format!("{nest}; git update-ref HEAD $(git commit-tree -m nest $t); exit"),
            "10000 files",
        ),
        ("git rm -qr hidden", "`hidden` does not exist"),
        ("git rm -q testbay.toml", "neither a testbay.toml"),
        (
            "sed -i.old 's/source = .start./git = \"..\", rev = \"HEAD\"/' testbay.toml; git add -A",
            "`git` asset",
        ),
        ("sed -i.old s/demo/renamed/ testbay.toml; git add -A", "now named `renamed`"),
    ] {
        let start = text(&added["commit"]);
        project.sh(&format!("cd ../demo; git update-ref HEAD {start}; git read-tree {start}; git checkout -q .; git clean -qfd; {change}; git commit -qm bad"));
        assert_contains(project.error("pack update demo", 2), cause);
        assert_eq!(project.list(STORE).len(), 2);
    }
    project.run("validate --task demo:t --yes").success();
}

#[test]
fn only_local_repositories_and_plain_https_are_sources() {
    let Some(project) = with_source(TASK) else { return };
    for source in [
        "https://user:hunter2@localhost/x",
        "http://localhost/x",
        "ssh://localhost/x",
        "ext::sh",
        "../home",
        "../demo --ref=--all",
        "../demo --ref nope",
    ] {
        assert!(!project.error(&format!("pack add {source}"), 2).contains("hunter2"));
    }
}

#[test]
fn two_updates_at_once_both_end_well() {
    let Some((project, _)) = installed() else { return };
    for round in 0..3 {
        commit(&project, &format!("{TASK}# {round}"));
        let racers = [(); 2].map(|()| {
            project.command("pack update demo -q").stdout(Stdio::null()).spawn().unwrap()
        });
        assert!(racers.map(|mut racer| racer.wait().unwrap().success()) == [true; 2]);
        let pack = &project.json("pack list", 0)["packs"][0];
        assert_eq!(
            (text(&pack["commit"]), &pack["valid"]),
            (&*project.sh("git -C ../demo rev-parse HEAD"), &true.into())
        );
    }
    assert_eq!(project.list(STORE).len(), 5);
}

#[test]
fn a_pack_comes_over_https_and_a_silent_server_runs_into_the_time_limit() {
    let Some(project) = with_source(TASK).filter(|_| has_tool("openssl") && has_tool("python3"))
    else {
        return;
    };
    project.sh("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 2>&1");
    let script = crate::support::repository().join("tests/it/git_https_server.py");
    let mut server = project
        .program("python3")
        .arg(script)
        .arg("..")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("https://127.0.0.1:{port}/demo");

    assert_contains(project.error(&format!("pack add {url}"), 3), "certificate");
    project.sh(&format!(
        "export GIT_SSL_CAINFO=$PWD/cert.pem; $TESTBAY pack add {url}; $TESTBAY pack update demo"
    ));

    assert_eq!(project.json("pack list", 0)["packs"][0]["source"], url);
    drop(server.stdin.take());
    server.wait().unwrap();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let error = project
        .error(&format!("pack add https://{}/x --timeout 1s", silent.local_addr().unwrap()), 2);
    assert_contains(error, "limit of 1s");
}
