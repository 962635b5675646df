//! Tasks that run on an image.

mod engines;
mod harbor;
mod layers;
mod layout;
mod users;
mod vendors;

use predicates::str::contains;
use serde_json::json;

use self::layout::{with_base, write_layout};
use crate::backends::has_landlock;
use crate::support::{Project, is_root};
use crate::trials::*;

/// `check` runs before that of [`TASK`].
fn on_image(top: &str, keys: &str, check: &str, agents: &str) -> Option<Project> {
    let task = task_with(&format!("image = 'oci:image'\n{keys}"))
        .replace("\"sh tests/run.sh\"", &format!("'''set -ex; {check}; sh tests/run.sh'''"));
    let project = with_base(&format!("{top}\n{task}{agents}"))?;
    project.sh("mkdir -p ../app/srv/app ../app/root ../app/opt; cd ../app; echo image | tee srv/app/answer srv/app/own root/.profile opt/old; tar -cf ../app.tar .");
    write_layout(
        &project,
        "image",
        &["base", "app"],
        json!({ "Env": ["PATH=/bin", "WORD=hello"], "WorkingDir": "/srv/app" }),
    );
    Some(project.pinned())
}

/// The project as it is, and if the tests run as root, another for an ordinary user.
fn for_each_user(make: impl Fn() -> Option<Project>) -> impl Iterator<Item = Project> {
    make().into_iter().chain(is_root().then(&make).flatten().map(Project::for_ordinary_user))
}

#[test]
fn the_image_is_the_root_and_what_the_agent_changes_there_reaches_the_checks() {
    let work = r#"set -ex; [ "$(id -u) $PWD $WORD $(cat answer own ~/.profile | xargs)" = "0 /srv/app hello 0 image image" ]
        [ ! -e /usr/bin/perl ]; [ ! -e /etc/left ]; [ -e /etc/set-up ]; [ ! -e /opt/old ]; chown 7:7 own
        echo a | tee /etc/left /tmp/left ~/left; rm /bin/vi; chmod 444 /etc/left; echo b >> /etc/left; echo 42 > answer"#;
    let check = "cat /etc/left /tmp/left ~/left /etc/set-up; [ ! -e /bin/vi ]; [ ! -e /opt/old ]; [ ! -e /etc/checked ]; touch /etc/checked";
    for policy in ["isolated", "snapshot"] {
        let top = format!("repetitions = 2\nsetup_cache_policy = '{policy}'");
        for project in for_each_user(|| {
            on_image(
                &top,
                "setup = 'touch /etc/set-up; rm -r /opt; mkdir /opt'",
                check,
                &agent("a", work),
            )
        }) {
            let run = Run::of(&project, "--agent a --agent nop", 0);

            assert_eq!(
                run.verdicts(),
                ["a passed", "a passed", "nop failed", "nop failed"],
                "{}",
                run.read("a", "logs/agent.stderr")
            );
            assert_eq!(run.result("a")["changed_files"], 1);
            let gaps = run.result("a")["sandbox"].to_string();
            assert!(gaps.contains("one user") || (!is_root() && gaps.contains("set-id")), "{gaps}");
            assert_eq!(project.sh(&format!("find {}/root/upper -user 0", run.root("a"))), "");
            project.run(&format!("grade {}", run.root("a"))).success();
            project
                .run(&format!("exec {} -- cat /etc/left", run.root("a")))
                .success()
                .stdout("a\nb\n");
            project.run("clean --all --images").success();
            assert_eq!(
                project.sh("find .testbay ../home/.cache/testbay -mindepth 1"),
                ".testbay/.gitignore"
            );
        }
    }
}

#[test]
fn a_symlink_of_the_agents_cannot_move_a_mount() {
    let work = format!(
        "ln -s /oldroot$TESTBAY_PROJECT_ROOT/planted /results; ln -s /etc /transcript; {SOLVE}"
    );
    let Some(project) = on_image(
        "",
        "",
        "cat /etc/passwd $TESTBAY_ANSWER_FILE; touch $TESTBAY_RESULTS/a",
        &agent("a", &work),
    ) else {
        return;
    };

    assert_eq!(Run::of(&project, "", 0).verdicts(), ["a passed"]);
    assert!(!project.path("planted").exists());
}

#[test]
fn a_changed_image_is_refused_and_one_that_cannot_run_is_never_scored() {
    let Some(project) = on_image("", "", "true", &agent("a", SOLVE)) else { return };
    if has_landlock() {
        let run = Run::of(&project, "--backend landlock", 3);
        assert_eq!(run.result("a")["error"]["cause"], "unsupported");
        assert_contains(run.reason("a"), "only bubblewrap");
    }
    write_layout(&project, "image", &["base"], json!({}));
    assert_contains(Run::of(&project, "", 3).reason("a"), "differs from testbay.lock");

    project.write(
        "testbay.toml",
        project.read("testbay.toml").replace("oci:image", "example.invalid/a:1"),
    );
    project.run("run").code(2).stderr(contains("run `testbay pin`"));
    project.run("run --unlocked").stderr(contains("Getting the images of 1 task"));
    project.run("pin").code(2).stderr(contains("podman, buildah or docker"));
    assert_eq!(Run::of(&project, "--unlocked", 3).result("a")["error"]["cause"], "unsupported");
}

#[test]
fn the_checks_reach_the_agents_servers_which_end_with_the_attempt() {
    let serve = "busybox httpd -p 127.0.0.1:8099 -h . && (sleep 987 &) && sleep 0.1 && { [ -z \"$WORD\" ] || rm /bin/sleep; } && echo 42 > answer";
    let check = "busybox wget -qO- http://127.0.0.1:8099/answer | grep 42";
    let agents = agent("a", serve) + "network = ['example.invalid']" + &agent("b", SOLVE);
    let on_host = || {
        let project = on_image("", "keep_servers = true", check, &agents)?;
        project
            .write("testbay.toml", project.read("testbay.toml").replace("image = 'oci:image'", ""));
        Some(project.pinned())
    };
    for project in for_each_user(|| on_image("", "keep_servers = true", check, &agents))
        .chain(for_each_user(on_host))
    {
        let run = Run::of(&project, "--repetitions 2", 0);

        assert_eq!(run.verdicts(), ["a passed", "a passed", "b failed", "b failed"], "{}", run.0);
        assert_eq!(project.sh("pgrep -fx 'sleep 987' || true"), "");
        assert_contains(
            project.json(&format!("grade {}", run.root("a")), 3).to_string(),
            "servers",
        );
    }
}

#[test]
fn an_agents_own_files_join_the_images_home_folder() {
    let work = agent(
        "a",
        "cat ~/.profile ~/.tool/settings && echo more > ~/.tool/state && [ ! -e /testbay/session ] && echo 42 > answer",
    ) + "files = [{ path = '~/.tool/settings', content = 'x' }]";
    let Some(project) = on_image("", "", "cat ~/.profile ~/.tool/state", &work) else { return };

    let run = Run::of(&project, "", 0);

    assert_eq!(run.verdicts(), ["a passed"], "{}", run.0);
    assert_eq!(run.read("a", "session/.tool/state"), "more\n");
}

#[test]
fn a_program_that_the_agent_could_have_installed_is_its_failure_and_a_missing_runner_is_not() {
    for (program, status, verdict) in [("psql", 0, "a failed"), ("pytest", 3, "a error")] {
        let Some(project) = on_image("", "", program, &agent("a", SOLVE)) else { return };
        let manifest = project.read("testbay.toml");
        let lines: Vec<_> = manifest.lines().filter(|line| !line.starts_with("solution")).collect();
        let project = project.file("testbay.toml", lines.join("\n")).pinned();
        assert_eq!(Run::of(&project, "", status).verdicts(), [verdict]);
    }
}

#[test]
fn the_workspace_can_be_the_home_folder() {
    let Some(project) =
        on_image("", "workdir = '/root'", "cat ~/answer ~/.profile", &agent("a", SOLVE))
    else {
        return;
    };

    assert_eq!(Run::of(&project, "", 0).verdicts(), ["a passed"]);
}

#[test]
fn a_check_gets_the_network_and_the_variables_that_it_names_and_the_agent_gets_neither() {
    let server = crate::server::Server::start(|_| (200, "served".to_owned()));
    let fetch = format!("wget -Y off -qO- http://localhost:{}/", server.port);
    let keys = format!("network = ['localhost:{}']\nenv = ['GRADER_KEY']", server.port);
    let work = agent("a", &format!("! {fetch} && [ -z \"$GRADER_KEY\" ] && {SOLVE}"));
    let Some(project) = on_image(
        "",
        "",
        &format!("{fetch} | grep served; echo $GRADER_KEY | grep sesame"),
        &(keys + &work),
    ) else {
        return;
    };

    let output =
        project.command("run --format json").env("GRADER_KEY", "open-sesame").output().unwrap();

    let run = Run(serde_json::from_slice(&output.stdout).unwrap());
    assert_eq!(run.verdicts(), ["a passed"], "{}", run.0);
    assert_contains(run.read("a", "logs/check-1.log"), "[redacted GRADER_KEY]");
}
