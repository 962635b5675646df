//! Images with real users, for a user who has a range of ids.

use serde_json::json;

use super::layout::{with_base, write_layout};
use crate::support::{ORDINARY_USER, Project, has_tool, is_root, skip, stdout};
use crate::trials::*;

/// `$app` runs a command as the image's user `app`, who owns /data, a secret there, and the working folder.
fn project(top: &str, keys: &str, check: &str, work: &str, user: &str) -> Option<Project> {
    if !is_root() {
        skip("only root can give a user a range of ids");
        return None;
    }
    let shell = "set -ex; app() { busybox start-stop-daemon -S -n none -c app -a /bin/sh -- -ec \"$1\"; }; owner() { stat -c %u:%g:%a \"$@\" | xargs; }";
    let task = task_with(&format!("image = 'oci:image'\n{keys}"))
        .replace("\"sh tests/run.sh\"", &format!("'''{shell}; {check}; sh tests/run.sh'''"));
    let project = with_base(&format!("{top}\n{task}{}", agent("a", &format!("{shell}; {work}"))))
        .filter(|_| has_tool("newuidmap"))?;
    project.sh(&format!(
        "mkdir -p ../app/data ../app/home/app/work ../app/etc; cd ../app; chmod 700 data; echo secret | tee data/secret home/app/work/own
        chmod 600 data/secret home/app/work/own; chown -R 500:600 data home/app; mkdir -m 1777 open
        printf 'root:x:0:0::/root:/bin/sh\\napp:x:500:600::/home/app:/bin/sh\\n' > etc/passwd; tar -cf ../app.tar .
        cd ..; echo tester:300000:65536 > subuid; {{ echo tester:x:{ORDINARY_USER}:{ORDINARY_USER}::/:/bin/sh; cat /etc/passwd; }} > passwd"
    ));
    write_layout(
        &project,
        "image",
        &["base", "app"],
        json!({ "WorkingDir": "/home/app/work", "User": user }),
    );
    let project = project.pinned().for_ordinary_user();
    // newuidmap reads these only if they are root's.
    std::os::unix::fs::chown(project.path("../subuid"), Some(0), Some(0)).unwrap();
    Some(project)
}

/// Runs a script as the ordinary user, who has a range in a mount namespace of the script's own.
fn with_range(project: &Project, script: &str) -> String {
    use assert_cmd::assert::OutputAssertExt;
    use std::os::unix::process::CommandExt;
    let enter = format!(
        "mount --bind ../subuid /etc/subuid; mount --bind ../subuid /etc/subgid; mount --bind ../passwd /etc/passwd
        exec setpriv --reuid {ORDINARY_USER} --regid {ORDINARY_USER} --clear-groups sh -ec \"$0\""
    );
    let mut command = project.program("unshare");
    stdout(
        &command
            .uid(0)
            .gid(0)
            .args(["--mount", "sh", "-ec", &enter, script])
            .output()
            .unwrap()
            .assert()
            .success(),
    )
}

#[track_caller]
fn passing_run(project: &Project, variables: &str) -> Run {
    let run = Run(with_range(
        project,
        &format!("{variables} $TESTBAY run --format json --repetitions 2 --retries 0 || true"),
    )
    .parse()
    .unwrap());
    let logs = project.sh("tail -n 9 .testbay/run-*/cells/*/*1/*1/logs/* || true");
    assert_eq!(run.verdicts(), ["a passed", "a passed"], "{}\n{logs}", run.0);
    assert_eq!(project.sh("find .testbay ! -user $(id -u)"), "");
    run
}

#[test]
fn users_and_owners_are_real_and_reach_the_checks_and_every_file_stays_the_callers() {
    let setup = "setup = 'mkdir /made; chown 7:8 /made'";
    let work = r#"[ "$(owner /data /data/secret own . .. /made)" = '500:600:700 500:600:600 500:600:600 500:600:755 500:600:755 7:8:755' ]
        grep -x 'CapEff:.00000000000004fb' /proc/self/status; app 'cat /data/secret; touch /etc/a && exit 1; umask 77; mkdir private; echo a > private/b'
        echo a | tee "it's \$(a)" /etc/given ~/given; chown 9:9 it* /etc/given ~/given; chown 0:0 own; touch /etc/tool; chown 0:600 /etc/tool; chmod 2755 /etc/tool; chmod 750 ..; chmod 775 .; echo 42 > answer"#;
    let check = r#"[ "$(owner private private/b it* /etc/given ~/given own /made /data)" = '500:600:700 500:600:600 9:9:644 9:9:644 9:9:644 0:0:600 7:8:755 500:600:700' ]
        [ "$(owner /etc/tool . ..)" = '0:600:2755 500:600:775 500:600:750' ]; app 'cat private/b; touch $TESTBAY_RESULTS/a; ! cat own'"#;
    for policy in ["isolated", "snapshot"] {
        let Some(project) =
            project(&format!("setup_cache_policy = '{policy}'"), setup, check, work, "root")
        else {
            return;
        };

        let run = passing_run(&project, "");

        assert_contains(run.result("a")["sandbox"].to_string(), "set-id programs");
        assert_eq!(run.read("a", "workspace/private/b"), "a\n");
        with_range(
            &project,
            &format!(
                "$TESTBAY grade {}; rm -r .testbay/run-*; $TESTBAY clean --images",
                run.root("a")
            ),
        );
        assert_eq!(project.sh("find ../home/.cache/testbay -mindepth 1"), "");
    }
}

#[test]
fn a_server_keeps_its_own_files_while_it_is_graded() {
    let work = "app 'umask 77; mkdir site; echo served > site/page; busybox httpd -p 127.0.0.1:8099 -h site'; (umask 77; echo secret > site/secret; chown 9:9 site/secret)
        app 'umask 77; while :; do mkdir -p busy/a; echo > busy/a/b; rm -r busy/a; done' >/dev/null 2>&1 & sleep 0.1; echo 42 > answer";
    let check = r#"wget -qO- http://127.0.0.1:8099/page | grep served; wget -qO- http://127.0.0.1:8099/secret && exit 1; [ "$(owner site site/page)" = '500:600:700 500:600:600' ]"#;
    let Some(project) = project("", "keep_servers = true", check, work, "") else { return };
    passing_run(&project, "");
}

#[test]
fn any_user_can_write_in_an_open_working_folder_and_what_a_server_writes_late_is_taken_back() {
    let keys = "keep_servers = true\nworkdir = '/open'\nfolders = ['/logs']";
    let work = "app 'touch a /logs/a; rm a /logs/a; sleep 0.3; mkdir late; touch late/a; sleep 100' >/dev/null 2>&1 & sleep 0.1; echo 42 > answer";
    let Some(project) = project("", keys, "sleep 1; app 'touch b /logs/b'", work, "") else {
        return;
    };
    assert_eq!(passing_run(&project, "").read("a", "workspace/late/a"), "");
}

#[test]
fn one_uid_stands_for_the_user_of_an_image_that_names_one_or_if_the_range_is_turned_off() {
    for (user, variables) in [("app", ""), ("", "TESTBAY_ID_RANGE=none")] {
        let Some(project) = project("", "", "[ $(owner own) = 0:0:600 ]", SOLVE, user) else {
            return;
        };
        assert_contains(
            passing_run(&project, variables).result("a")["sandbox"].to_string(),
            "one user",
        );
    }
}

#[test]
fn what_a_killed_run_leaves_to_other_users_can_be_cleaned() {
    let work = "app 'umask 77; mkdir private; touch private/b started'; sleep 100";
    let Some(project) = project("", "", "true", work, "") else { return };
    with_range(
        &project,
        "$TESTBAY run & for _ in $(seq 200); do [ -e .testbay/run-*/cells/*/*/*/workspace/started ] || sleep 0.1; done; kill -9 $!; wait
        ! ls .testbay/run-*/cells/*/*/*/workspace/private || exit 1; sleep 0.5; $TESTBAY clean --all",
    );
    assert_eq!(project.list(".testbay"), [".gitignore"]);
}
