//! What the back ends must do beyond plain reads and writes.

use std::time::Duration;

use super::*;

#[test]
fn a_protected_path_cannot_be_moved_away_but_files_still_move_freely() {
    for backend in bwrap() {
        let machine = Machine::new(&["ws/a/b/.git/hooks/x", "ws/a/b/file"]);
        let plan = machine.plan(machine.session(), backend);
        for folder in ["a", "a/b", "a/b/.git", "a/b/.git/hooks"] {
            assert_ne!(sh(&plan, "mv \"$1\" moved", &[folder.as_ref()]).0, 0, "{folder}");
        }
        // A hard link works only within one mount, as a rename does.
        assert_eq!(
            sh(&plan, "ln a/b/file same && ! ln a/b/.git/hooks/x alias 2>/dev/null", &[]),
            (0, String::new())
        );
    }
}

#[test]
fn a_replaced_symlink_is_put_back() {
    for backend in bwrap() {
        let machine = Machine::new(&["ws/team/x", "ws/.git/hooks -> ../team"]);
        let plan = machine.plan(machine.session(), backend);
        sh(&plan, "rm .git/hooks; mkdir .git/hooks; echo > .git/hooks/pre-commit", &[]);
        assert_eq!(machine.path("ws/.git/hooks").read_link().unwrap(), Path::new("../team"));
    }
}

#[test]
fn a_placeholder_stays_until_the_last_sandbox_has_ended() {
    for backend in bwrap() {
        let machine = Machine::new(&[]);
        let before = machine.contents();
        let plan = || machine.plan(machine.session().protect("not/yet"), backend);
        let wait_for = |name: &str| format!("until [ -e {name} ]; do sleep 0.01; done");
        std::thread::scope(|scope| {
            let first =
                scope.spawn(|| sh(&plan(), &format!("touch one; {}", wait_for("two")), &[]));
            machine.wait_for("ws/one", &first);
            let second = scope.spawn(|| {
                let script =
                    format!("touch two; {}; rm one two go; mkdir -p not/yet/x", wait_for("go"));
                sh(&plan(), &script, &[])
            });
            first.join().unwrap();
            machine.add("ws/go");
            assert_ne!(second.join().unwrap().0, 0);
        });
        assert_eq!(machine.contents(), before);
    }
}

#[test]
fn no_descendant_outlives_the_command_or_its_time_limit() {
    for backend in
        backends().into_iter().chain([Backend::None]).filter(|_| cfg!(target_os = "linux"))
    {
        for (ending, last) in [(Ending::Exited(0), "exit 0"), (Ending::TimedOut, "sleep 100")] {
            let machine = Machine::new(&["ws/lock"]);
            let plan = machine.plan(machine.session(), backend);
            let daemon = "(setsid flock lock sh -c 'trap \"\" TERM; touch held; sleep 100' &); until [ -e held ]; do sleep 0.01; done";
            let mut job = Job::new(["sh", "-c", &format!("{daemon}; {last}")]);
            (job.best_effort, job.limits.time) =
                (true, (ending == Ending::TimedOut).then_some(Duration::from_millis(300)));

            let (finished, _) = plan.output(&job, 1000, &Monitor::default()).unwrap();

            assert_eq!(finished.ending, ending, "{backend}");
            let lock = std::fs::File::open(machine.path("ws/lock")).unwrap();
            assert!(lock.try_lock().is_ok(), "{backend}");
        }
    }
}

#[test]
fn an_attempt_is_unprivileged_and_sees_only_what_it_was_given() {
    for backend in backends().into_iter().filter(|_| cfg!(target_os = "linux")) {
        let mut machine = Machine::new(&[
            "home/secret",
            "home/venv/pyvenv.cfg",
            "home/venv/lib/module",
            "home/venv/bin/",
            "out/answer",
            "out/script",
        ]);
        machine.set_variable("TOKEN", "secret");
        machine.set_variable(
            "PATH",
            format!("{}:/usr/bin:/bin", machine.path("home/venv/bin").display()),
        );
        let mut attempt = machine.attempt();
        attempt.read.push(machine.path("out/script"));
        let plan = machine.plan(Policy::attempt(machine.path("ws"), attempt), backend);
        let script = r#"set -e; [ "$(id -u)" != 0 ]; [ -z "$TOKEN" ]; touch mine "$HOME/mine" "$TMPDIR/mine"
            cat ../out/script ../home/venv/lib/module; for hidden in ../home/secret ../out/answer /etc/shadow; do cat $hidden 2>/dev/null && exit 9; done
            grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status | tr -d '\t\n'"#;

        let (status, said) = sh(&plan, script, &[]);

        assert_eq!(
            (status, said.as_str()),
            (0, "old\nold\nCapPrm:0000000000000000CapEff:0000000000000000NoNewPrivs:1"),
            "{backend}"
        );
        for folder in ["ws", "session", "private"] {
            assert!(machine.path(folder).join("mine").exists(), "{backend} {folder}");
        }
    }
}

#[test]
fn a_home_of_mode_700_does_not_keep_an_attempt_from_its_toolchain() {
    for backend in bwrap() {
        let machine = Machine::new(&["home/.rustup/settings.toml"]);
        std::fs::set_permissions(machine.path("home"), PermissionsExt::from_mode(0o700)).unwrap();
        let plan = machine.plan(Policy::attempt(machine.path("ws"), machine.attempt()), backend);
        assert_eq!(sh(&plan, "cat \"$RUSTUP_HOME/settings.toml\"", &[]), (0, "old".to_owned()));
    }
}

#[test]
fn the_network_and_listed_sockets_are_cut_off() {
    if !Path::new("/usr/bin/python3").exists() {
        return testbay_base::testkit::skip("python3 is not installed");
    }
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let python = |code: &str| format!("python3 -c 'import socket; {code}' 2>/dev/null");
    let connect = python(&format!(
        "socket.create_connection((\"127.0.0.1\", {}))",
        server.local_addr().unwrap().port()
    ));
    for backend in backends() {
        let machine = Machine::new(&["out/sockets/"]);
        let _agent =
            std::os::unix::net::UnixListener::bind(machine.path("out/sockets/agent")).unwrap();
        let status =
            |policy: Policy, script: &str| sh(&machine.plan(policy, backend), script, &[]).0;
        assert_eq!(status(machine.session(), &connect), 0);
        assert_eq!(status(machine.session().network(Network::None), &connect), 1);
        assert_eq!(status(Policy::attempt(machine.path("ws"), machine.attempt()), &connect), 1);
        if backend == Backend::Bwrap {
            let loopback = python(
                "s = socket.create_server((\"127.0.0.1\", 0)); socket.create_connection(s.getsockname())",
            );
            assert_eq!(
                status(Policy::attempt(machine.path("ws"), machine.attempt()), &loopback),
                0
            );
        }

        let to_agent = python("socket.socket(socket.AF_UNIX).connect(\"../out/sockets/agent\")");
        let mut settings = UserSettings::default();
        settings.restrictions.sockets.push(machine.path("out/sockets"));
        let remote = Policy::remote(machine.path("ws")).with_user(&settings);
        assert_eq!(status(machine.session().with_user(&settings), &to_agent), 0);
        let gaps = machine.plan(remote.clone(), backend).gaps();
        let is_reported = gaps.iter().any(|gap| gap.message.contains("connection"));
        assert_eq!(status(remote, &to_agent), u8::from(!is_reported), "{backend}");
    }
}

#[test]
fn landlock_refuses_what_it_cannot_enforce_and_names_it() {
    let machine = Machine::new(&["ws/.git/hooks/"]);
    let plan = machine.plan(machine.session(), Backend::Landlock);

    let error = plan.output(&Job::new(["touch", "ran"]), 100, &Monitor::default()).unwrap_err();

    assert!(
        error.to_string().contains("ws/.git/hooks is read-only")
            && error.to_string().contains("--best-effort"),
        "{error}"
    );
    assert!(!machine.path("ws/ran").exists());
}

#[test]
fn placeholders_neither_trip_git_nor_take_a_real_file_with_them() {
    for backend in bwrap() {
        let machine = Machine::new(&["ws/a"]);
        let outside = |script: &str| {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-ec", script]).current_dir(machine.path("ws"));
            assert!(shell.status().unwrap().success());
        };
        let plan = || machine.plan(machine.session(), backend);
        assert_ne!(sh(&plan(), "git init -q", &[]).0, 0);
        assert!(!machine.path("ws/.git").exists());

        outside("unset GIT_DIR GIT_INDEX_FILE; git init -q");
        assert_eq!(
            sh(&plan(), "git clean -fdq && echo .. > .git/commondir", &[]),
            (0, String::new())
        );
        assert!(
            !machine.path("ws/.git/commondir").exists() && !machine.path("ws/.testbay").exists()
        );

        outside("mv .git/config real");
        std::thread::scope(|scope| {
            let running =
                scope.spawn(|| sh(&plan(), "touch up; until [ -e go ]; do sleep 0.01; done", &[]));
            machine.wait_for("ws/up", &running);
            outside("mv real .git/config; touch go");
        });
        assert!(machine.path("ws/.git/config").exists());
    }
}

#[test]
fn work_that_is_put_in_a_placeholder_from_outside_becomes_ordinary() {
    for backend in bwrap() {
        let machine = Machine::new(&[]);
        let plan =
            machine.plan(machine.session().protect("docs").deny_read("/proc/version"), backend);
        let script = "touch up; until [ -e docs/a.md ]; do sleep 0.01; done; cat /proc/version";
        std::thread::scope(|scope| {
            let running = scope.spawn(|| sh(&plan, script, &[]));
            machine.wait_for("ws/up", &running);
            machine.add("ws/docs/a.md");
            assert_eq!(running.join().unwrap().0, 1);
        });
        assert_eq!(std::fs::read_dir(machine.path("ws/docs")).unwrap().count(), 1);
        assert_eq!(
            machine.path("ws/docs").metadata().unwrap().permissions().mode() & 0o7777,
            0o755
        );
    }
}
