//! Seatbelt: the plan as a profile for `sandbox-exec`. It has not been run on a Mac.
//!
//! A rule for one operation, such as `file-read-data`, beats a wildcard such as `file-read*` in either
//! order. The last match wins only among rules for the same operation. So every rule for a path names the
//! same operations, and the plan's order, parents first, then decides.
//!
//! Paths are passed as parameters, because a quote or backslash in one would break out of a string.
//!
//! The profile was compared with those of Codex, Anthropic's sandbox-runtime (srt) and nono. Like Codex and srt it lists the
//! sysctl names and Mach services that it allows, as `sysctl-read` of all would expose other processes' environment. Like
//! Codex it allows only terminals that it opened, and the security server only with a network. All four reach a proxy by its
//! port on `localhost`. Unlike the others it leaves the metadata of hidden files readable, and outside `TMPDIR` it opens only
//! the names that `mktemp` and here-documents use.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::seatbelt_members::Members;
use crate::paths::shown;
use crate::{Access, Network, Origin, Plan};

/// Metadata is not among these. It stays readable, or no path through a hidden folder would resolve.
const READ: &str = "file-read-data file-read-xattr file-map-executable";
const WRITE: &str = "file-write*";
/// With a path, these apply to Unix sockets.
const SOCKET: &str = "network-bind network-inbound network-outbound";

const PRELUDE: [&str; 10] = [
    "(version 1)",
    "(deny default)",
    "(allow process-exec process-fork pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)",
    "(allow signal process-info* (target self) (target same-sandbox))",
    "(allow file-read-metadata file-test-existence)",
    // The kernel checks this on a device that is open already, such as the command's own terminal.
    r#"(allow file-ioctl (subpath "/dev"))"#,
    r#"(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))"#,
    // The JVM and V8 read these through a call that counts as a write.
    r#"(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))"#,
    "(allow system-socket (socket-domain AF_UNIX))",
    "(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))",
];
/// `kern.procargs2` is left out on purpose: it gives the environment of the user's other processes.
const SYSCTL_PREFIXES: [&str; 7] = [
    "hw.",
    "machdep.",
    "kern.os",
    "kern.max",
    "kern.proc.pid.",
    "kern.proc.pgrp.",
    "net.routetable.",
];
const SYSCTLS: [&str; 16] = [
    "kern.argmax",
    "kern.bootargs",
    "kern.boottime",
    "kern.hostname",
    "kern.ngroups",
    "kern.secure_kernel",
    "kern.tcsm_available",
    "kern.tcsm_enable",
    "kern.usrstack64",
    "kern.version",
    "kern.willshutdown",
    "security.mac.lockdown_mode_state",
    "sysctl.proc_cputype",
    "sysctl.proc_native",
    "sysctl.proc_translated",
    "vm.loadavg",
];
const SERVICES: [&str; 11] = [
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.system.notification_center",
    "com.apple.system.logger",
    "com.apple.logd",
    "com.apple.bsd.dirhelper",
    "com.apple.PowerManagement.control",
    // Codex quits if it cannot read its managed preferences.
    "com.apple.cfprefsd.daemon",
    "com.apple.cfprefsd.agent",
    // For file watchers, and for `pgrep`.
    "com.apple.FSEvents",
    "com.apple.sysmond",
];
/// What HTTP clients ask for certificates and proxy settings. The security server also unlocks keychain
/// files, but the client must be able to read those itself.
const NETWORK_SERVICES: [&str; 6] = [
    "com.apple.SecurityServer",
    "com.apple.trustd.agent",
    "com.apple.ocspd",
    "com.apple.networkd",
    "com.apple.SystemConfiguration.configd",
    "com.apple.SystemConfiguration.DNSConfiguration",
];
const KEYCHAIN_SERVICES: [&str; 2] = ["com.apple.SecurityServer", "com.apple.securityd.xpc"];
/// The kernel gives this extension for terminals that the sandbox opened, and not for the user's others.
const OWN_TERMINALS: &str =
    r#"(require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty"))"#;
/// Chromium's processes find each other by this name.
const BROWSER_SERVICE: &str =
    r#"(global-name-regex #"^[a-zA-Z.]+\.MachPortRendezvousServer\.[0-9]+$")"#;
/// macOS's `sh` and `bash` ignore TMPDIR for a here-document. They first ask whether this folder is writable.
const HERE_DOCUMENTS: &str = r#"(regex #"^/private/var/tmp/sh-thd-[0-9]+$")"#;
const RUNTIME_DEVICES: &str = r#"(literal "/dev/dtracehelper") (literal "/dev/autofs_nowait")"#;

pub(super) struct Profile<'a> {
    rules: Vec<String>,
    parameters: Vec<&'a Path>,
}

impl<'a> Profile<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let mut profile = Self { rules: PRELUDE.map(str::to_owned).into(), parameters: Vec::new() };
        profile.allow_named("sysctl-read", "sysctl-name-prefix", &SYSCTL_PREFIXES);
        profile.allow_named("sysctl-read", "sysctl-name", &SYSCTLS);
        profile.allow_named("mach-lookup", "global-name", &SERVICES);
        if plan.isolation.is_none() && !plan.is_remote {
            profile.allow_named("mach-lookup", "global-name", &KEYCHAIN_SERVICES);
        }
        profile.rules.push(format!("(allow mach-register mach-lookup {BROWSER_SERVICE})"));
        profile.add_network(plan);
        profile.add_paths(plan);
        if plan.rule_for(Path::new("/")).origin == Origin::Unlisted {
            profile.add_attempt_exceptions(plan);
        }
        profile.rules.push(format!("(allow {READ} {WRITE} {OWN_TERMINALS} {RUNTIME_DEVICES})"));
        profile
    }

    /// What programs on macOS need outside an attempt's allow-list.
    fn add_attempt_exceptions(&mut self, plan: &'a Plan) {
        // Every program reads the root folder itself as it starts.
        self.allow_named("file-read-data", "literal", &["/"]);
        // Bun, on which Claude Code and OpenCode are built, opens each folder above its own.
        let parents = plan.workspace.ancestors().skip(1);
        for parent in parents.filter(|parent| plan.rule_for(parent).origin == Origin::Unlisted) {
            let place = self.parameter(parent);
            self.rules.push(format!("(allow file-read-data (literal {place}))"));
        }
        self.rules.push(format!("(allow {READ} {WRITE} {} {HERE_DOCUMENTS})", mktemp_names()));
        self.allow_named("file-write-data", "literal", &["/private/var/tmp"]);
        if plan.network == Network::All {
            self.allow_named("network-outbound", "literal", &["/private/var/run/mDNSResponder"]);
        }
    }

    fn allow_named(&mut self, operation: &str, filter: &str, names: &[&str]) {
        let filters: String = names.iter().map(|name| format!(" ({filter} \"{name}\")")).collect();
        self.rules.push(format!("(allow {operation}{filters})"));
    }

    fn add_network(&mut self, plan: &Plan) {
        if plan.network == Network::All {
            self.rules.push(format!("(allow {SOCKET} system-socket)"));
        } else if plan.loopback_ports().is_empty() {
            return;
        } else {
            self.rules.push(
                "(allow system-socket (socket-domain AF_INET) (socket-domain AF_INET6))".to_owned(),
            );
        }
        for port in plan.loopback_ports() {
            self.rules.push(format!("(allow network-outbound (remote tcp \"localhost:{port}\"))"));
        }
        self.allow_named("mach-lookup", "global-name", &NETWORK_SERVICES);
    }

    fn add_paths(&mut self, plan: &'a Plan) {
        let mut pinned = BTreeSet::new();
        for rule in plan.access_changes() {
            let place = format!("(subpath {})", self.parameter(&rule.path));
            self.rules.extend(match rule.access {
                Access::Writable => vec![format!("(allow {READ} {WRITE} {SOCKET} {place})")],
                Access::ReadOnly => {
                    vec![format!("(allow {READ} {place})"), format!("(deny {WRITE} {place})")]
                }
                _ => vec![format!("(deny {READ} {WRITE} {SOCKET} {place})")],
            });
            if rule.access != Access::Writable {
                let is_renamable =
                    |folder: &&Path| plan.rule_for(folder).access == Access::Writable;
                pinned.extend(rule.path.ancestors().skip(1).filter(is_renamable));
            }
        }
        // Renaming a parent, or replacing a symlink on the way, would move a path out from under its rule.
        for path in
            pinned.into_iter().chain(plan.replaceable_links.iter().map(|(link, _)| link.as_path()))
        {
            let place = self.parameter(path);
            self.rules.push(format!("(deny file-write-unlink (literal {place}))"));
        }
    }

    fn parameter(&mut self, path: &'a Path) -> String {
        self.parameters.push(path);
        format!("(param \"P{}\")", self.parameters.len() - 1)
    }

    pub fn lines(&self) -> Vec<String> {
        let define = |(index, path): (usize, &&Path)| format!("; -D P{index}={}", shown(path));
        let parameters = self.parameters.iter().enumerate().map(define);
        self.rules.iter().cloned().chain(parameters).collect()
    }

    /// The whole command line.
    pub fn wrap(mut self, command: &[OsString], members: &Members) -> Vec<OsString> {
        self.allow_named("mach-lookup", "global-name", &[&members.mark]);
        let mut words: Vec<OsString> =
            vec!["/usr/bin/sandbox-exec".into(), "-p".into(), self.rules.join("\n").into()];
        for (index, path) in self.parameters.iter().enumerate() {
            let mut definition = OsString::from(format!("-DP{index}="));
            definition.push(path);
            words.push(definition);
        }
        words.push("--".into());
        [words.as_slice(), command].concat()
    }
}

/// macOS's `mktemp` ignores TMPDIR, and makes `PREFIX.XXXXXXXX`, with 8 or 10 random characters, in the user's
/// temp folder. Only such names are opened there. The folder cannot be listed, so those that other
/// programs made cannot be found.
fn mktemp_names() -> String {
    let random = |count| "[A-Za-z0-9]".repeat(count);
    let folder = "^/private/var/folders/[^/]+/[^/]+/T/";
    let name = format!(r"{folder}[^/]+\.{}({})?", random(8), random(2));
    // Applications name their folders there like `com.apple.calendar`.
    let others = format!(r#"(require-not (regex #"{folder}(com|org)\."))"#);
    format!(r#"(require-all (require-any (regex #"{name}$") (regex #"{name}/")) {others})"#)
}
