//! What the profiles resolve to. Nothing is launched here.

use super::*;

/// Checks paths from the machine's root, each written after its expected `rw`, `r-` or `--`.
#[track_caller]
fn check(machine: &Machine, policy: &Policy, expected: &[&str]) {
    let plan = machine.plan(policy.clone(), Backend::Bwrap);
    let answer = |line: &&str| {
        let mark = |operation, letter| {
            if plan.check(operation, machine.path(&line[3..])).allowed { letter } else { '-' }
        };
        format!("{}{} {}", mark(Operation::Read, 'r'), mark(Operation::Write, 'w'), &line[3..])
    };
    assert_eq!(expected.iter().map(answer).collect::<Vec<_>>(), expected);
}

#[test]
fn the_session_profile() {
    let mut machine = Machine::new(&[
        "home/.ssh/id",
        "home/.cargo/",
        "ws/a/b/.git/",
        "ws/a/.testbay/",
        "tmp/x/y/.git/config",
        "ws/link -> ../out",
    ]);
    machine.set_variable("GOPATH", machine.path("out/go"));
    machine.set_variable("GOMODCACHE", "relative");
    check(
        &machine,
        &machine.session(),
        &[
            "rw ws/new",
            "rw tmp/a",
            "rw home/.cache/a",
            "rw home/.cargo/registry/a",
            "rw out/go/pkg/mod/a",
            "rw ws/a/b/.git/index",
            "r- out/a",
            "r- home/a",
            "r- home/.cargo/bin/a",
            "r- out/go/bin/a",
            "r- home/testbay/sandbox.json",
            "r- ws/.testbay/a",
            "r- ws/a/.testbay/a",
            "r- ws/.git/hooks/a",
            "r- ws/a/b/.git/config",
            "r- tmp/x/y/.git/config",
            "r- ws/link/a",
            "r- ws/link/../a",
            "-- home/.ssh/id",
            "-- home/.aws/credentials",
            "-- ws/missing/../a",
        ],
    );
    let plan = machine.plan(machine.session(), Backend::Bwrap);
    assert!(
        plan.check_lexical(Operation::Write, "link/../a").allowed
            && plan.check_lexical(Operation::Write, "~/a").allowed
    );
    assert!(
        !plan.check(Operation::Write, "~/a").allowed
            && plan.check(Operation::Write, "/dev/stdout").allowed
    );
}

#[test]
fn credentials_stay_denied_where_a_variable_moves_them() {
    let mut machine = Machine::new(&["out/a", "out/b", "out/c", "out/opencode/auth.json"]);
    let list = [machine.path("out/a"), "/dev/null".into(), machine.path("out/b")];
    machine.set_variable("KUBECONFIG", std::env::join_paths(list).unwrap());
    machine.set_variable("XDG_DATA_HOME", machine.path("out"));
    machine.set_variable("XDG_CACHE_HOME", machine.path("tmp"));
    machine.add("tmp/huggingface/token");

    check(&machine, &machine.session(), &["-- out/a", "-- out/b", "r- out/c", "rw /dev/null"]);
    check(&machine, &machine.session(), &["-- out/opencode/auth.json", "-- tmp/huggingface/token"]);
}

#[test]
fn only_a_grant_at_or_below_a_zone_reopens_it() {
    let machine = Machine::new(&[
        "ws/.testbay/open/.git/hooks/",
        "ws/.git/hooks/",
        "home/.ssh/id",
        "out/secret/a",
    ]);
    let policy = machine
        .session()
        .write(&machine.root)
        .write(".testbay/open")
        .write(".git/hooks")
        .deny_read("../out/secret")
        .write("../out/secret/a");
    check(
        &machine,
        &policy,
        &[
            "rw out/a",
            "rw ws/.testbay/open/a",
            "rw ws/.git/hooks/a",
            "r- ws/.testbay/a",
            "r- ws/.testbay/open/.git/hooks/a",
            "r- home/testbay/a",
            "-- home/.ssh/id",
            "-- out/secret/a",
        ],
    );
    check(&machine, &Policy::session(machine.path("ws/.testbay/open")), &["r- ws/.testbay/open/a"]);
}

#[test]
fn a_project_cannot_widen_anything() {
    let machine = Machine::new(&["home/.ssh/id", "out/.git/HEAD", "out/.git/worktrees/w/gitdir"]);
    std::fs::write(machine.path("ws/.git"), "gitdir: ../out/.git/worktrees/w").unwrap();
    let settings: Settings =
        toml::from_str("protect = ['~/.ssh/id', 'docs']\nnetwork = 'all'").unwrap();
    let user = UserSettings {
        restrictions: toml::from_str("network = 'none'").unwrap(),
        ..UserSettings::default()
    };
    let policy = machine
        .session()
        .with_user(&user)
        .with_project(&settings, &machine.path("ws/testbay.toml"));

    check(
        &machine,
        &policy,
        &["-- home/.ssh/id", "r- ws/docs/a", "r- ws/testbay.toml", "r- out/a"],
    );
    assert_eq!(machine.plan(policy, Backend::Bwrap).network(), Network::None);
}

#[test]
fn globs_match_dotfiles_and_take_the_workspace_name_literally() {
    let machine = Machine::new(&["p[1]/dir/.env", "p[1]/x/y/a.key", "p[1]/b.key", "p[1]/x/c.pem"]);
    let policy = Policy::session(machine.path("p[1]")).deny_read("dir/*").deny_read("*.pem");
    let policy = policy.deny_read(format!("{}/**/*.key", machine.path("p[1]").display()));
    check(
        &machine,
        &policy,
        &["-- p[1]/dir/.env", "-- p[1]/x/y/a.key", "-- p[1]/b.key", "rw p[1]/x/c.pem"],
    );
    let error =
        machine.session().deny_read("[a").resolve(&machine.host, Backend::Bwrap).unwrap_err();
    assert!(error.to_string().contains("unclosed"), "{error}");
}

#[test]
fn an_attempt_is_told_only_of_certificates_that_it_can_read() {
    let mut machine = Machine::new(&["home/own.pem"]);
    machine.set_variable("SSL_CERT_FILE", machine.path("home/own.pem"));
    machine.set_variable("SSL_CERT_DIR", "/usr/share:/etc");
    let policy = Policy::attempt(machine.path("ws"), machine.attempt());

    let variables = machine.plan(policy, Backend::Bwrap).isolation.unwrap().variables;

    let told: Vec<_> =
        variables.keys().filter(|name| name.to_string_lossy().starts_with("SSL")).collect();
    assert_eq!(told, ["SSL_CERT_DIR"]);
}

#[test]
fn the_seatbelt_profile() {
    let mut machine = Machine::new(&["ws/a\"b\\c/.git/hooks/", "home/.ssh/"]);
    machine.set_variable("PATH", "");
    let plan = machine.plan(machine.session().network(Network::None), Backend::Seatbelt);
    let profile = plan
        .describe()
        .unwrap()
        .lines
        .join("\n")
        .replace(&machine.root.display().to_string(), "[root]");
    assert!(
        profile.lines().all(|line| line.starts_with(';') || !line.contains("[root]")),
        "paths are parameters"
    );
    // Parameters are numbered in order of path, so the snapshot needs the temp folder to sort after /dev.
    if machine.root.as_path() > Path::new("/dev/zz") {
        insta::assert_snapshot!(profile);
    }
}

#[test]
fn a_restriction_on_a_path_that_cannot_be_resolved_is_an_error() {
    let machine = Machine::new(&["ws/loop -> loop"]);
    for path in ["missing/../x", "loop"] {
        for policy in [machine.session().protect(path), machine.session().deny_read(path)] {
            let error = policy.resolve(&machine.host, Backend::Bwrap).unwrap_err().to_string();
            assert!(error.contains(&format!("ws/{path}, because")), "{error}");
        }
    }
}
