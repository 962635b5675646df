//! What Seatbelt profiles allow beyond the plan's paths, according to the model.

use super::seatbelt_model::{Model, Target};
use super::*;

fn file(path: &str) -> Target<'_> {
    Target::File(Path::new(path))
}

fn attempt_with_ports(machine: &Machine, ports: &[u16]) -> Plan {
    let attempt = Attempt { loopback_ports: ports.to_vec(), ..machine.attempt() };
    machine.plan(Policy::attempt(machine.path("ws"), attempt), Backend::Seatbelt)
}

#[test]
fn in_the_model_an_exact_operation_beats_a_later_wildcard() {
    let model = Model::parse(
        "(deny default)\n(deny file-read-data (subpath \"/\"))\n(allow file-read* (subpath \"/usr\"))",
    );
    assert!(!model.allows("file-read-data", file("/usr/bin/true")));
    assert!(model.allows_by_order_alone("file-read-data", file("/usr/bin/true")));
    assert!(model.allows("file-read-metadata", file("/usr/bin/true")));
}

#[test]
fn an_attempt_can_start_and_reaches_only_its_own() {
    let machine = Machine::new(&[]);
    let model = Model::of(&attempt_with_ports(&machine, &[4000]));
    let temp = |name: &str| format!("/private/var/folders/ab/cd_0000gn/T{name}");
    for (operation, target, expected) in [
        ("file-read-data", file("/"), true),
        ("file-read-data", file("/usr/lib/dyld"), true),
        ("file-map-executable", file("/usr/lib/libz.dylib"), true),
        ("file-write-data", file("/dev/null"), true),
        ("file-read-metadata", file("/Users"), true),
        ("file-read-data", file("/Users"), false),
        ("file-write-data", Target::OwnTerminal(Path::new("/dev/ttys004")), true),
        ("file-read-data", file("/dev/ttys001"), false),
        ("file-write-data", file("/dev/ttys001"), false),
        ("file-write-create", file(&temp("/tmp.a1B2c3D4e5")), true),
        ("file-read-data", file(&temp("/skill.a1B2c3D4/notes")), true),
        ("file-read-data", file(&temp("")), false),
        ("file-read-data", file(&temp("/com.apple.calendar/cache")), false),
        ("file-write-data", file(&temp("/xcrun_db")), false),
        ("network-outbound", Target::Tcp("localhost:4000"), true),
        ("network-outbound", Target::Tcp("localhost:4001"), false),
        ("network-outbound", Target::Tcp("example.com:4000"), false),
        ("network-outbound", file("/private/var/run/mDNSResponder"), false),
        ("network-inbound", Target::File(&machine.path("private/socket")), true),
        ("file-write-create", file("/private/var/tmp/sh-thd-17"), true),
        ("file-write-create", file("/private/var/tmp/other"), false),
        ("mach-lookup", Target::Name("com.apple.cfprefsd.agent"), true),
        ("mach-register", Target::Name("org.chromium.Chromium.MachPortRendezvousServer.7"), true),
        ("mach-register", Target::Name("com.apple.SecurityServer"), false),
        ("file-read-data", Target::File(machine.path("ws").parent().unwrap()), true),
        ("sysctl-read", Target::Name("hw.ncpu"), true),
        ("sysctl-read", Target::Name("kern.procargs2"), false),
        ("mach-lookup", Target::Name("com.apple.SecurityServer"), true),
        ("mach-lookup", Target::Name("com.apple.securityd.xpc"), false),
    ] {
        assert_eq!(model.allows(operation, target), expected, "{operation} {target:?}");
    }
    let offline = Model::of(&attempt_with_ports(&machine, &[]));
    assert!(!offline.allows("network-outbound", Target::Tcp("localhost:4000")));
    assert!(!offline.allows("mach-lookup", Target::Name("com.apple.SecurityServer")));
}

#[test]
fn a_protected_paths_parents_cannot_be_renamed_and_denied_sockets_stay_closed() {
    let machine = Machine::new(&["ws/a/.git/hooks/", "out/agent"]);
    let mut settings = UserSettings::default();
    settings.restrictions.sockets.push(machine.path("out/agent"));
    let policy = Policy::remote(machine.path("ws")).with_user(&settings);
    let model = Model::of(&machine.plan(policy, Backend::Seatbelt));
    let allows = |operation, name| model.allows(operation, Target::File(&machine.path(name)));

    assert!(
        !allows("file-write-unlink", "ws/a") && !allows("file-write-unlink", "ws/a/.git/hooks")
    );
    assert!(allows("file-write-unlink", "ws/a/file"));
    assert!(!allows("network-outbound", "out/agent"));
    assert!(model.allows("network-outbound", Target::Tcp("example.com:443")));
}
