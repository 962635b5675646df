//! Seatbelt: the plan as a profile for `sandbox-exec`. It has not been run on a Mac.
//!
//! The last matching rule wins, so the plan's order, parents first, is already right. Paths are
//! passed as parameters, because a quote or backslash in one would break out of a string.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::sandbox::{Access, Network, Origin, Plan};
use crate::text::printable;

const PRELUDE: &str = "\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow mach-lookup (global-name \"com.apple.system.opendirectoryd.libinfo\" \"com.apple.system.notification_center\" \"com.apple.system.logger\" \"com.apple.logd\" \"com.apple.bsd.dirhelper\"))";
const TERMINALS: &str = "(allow file-read* file-write* file-ioctl (literal \"/dev/ptmx\" \"/dev/dtracehelper\") (regex #\"^/dev/tty\"))";
const NAME_RESOLUTION: &str = "(allow mach-lookup (global-name \"com.apple.SystemConfiguration.configd\" \"com.apple.SystemConfiguration.DNSConfiguration\" \"com.apple.networkd\" \"com.apple.trustd.agent\"))";
const KEYCHAIN: &str =
    "(allow mach-lookup (global-name \"com.apple.SecurityServer\" \"com.apple.securityd.xpc\"))";

pub(super) struct Profile<'a> {
    rules: Vec<String>,
    parameters: Vec<&'a Path>,
}

impl<'a> Profile<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let mut profile =
            Self { rules: PRELUDE.lines().map(str::to_owned).collect(), parameters: Vec::new() };
        if plan.network == Network::All {
            profile
                .rules
                .extend(["(allow network* system-socket)", NAME_RESOLUTION].map(str::to_owned));
        }
        if plan.isolation.is_none() && !plan.is_remote {
            profile.rules.push(KEYCHAIN.to_owned());
        }
        let mut pinned = BTreeSet::new();
        for rule in plan.access_changes() {
            let place = format!("(subpath {})", profile.parameter(&rule.path));
            profile.rules.extend(match rule.access {
                Access::Writable => vec![format!(
                    "(allow file-read* file-write* network-bind network-outbound {place})"
                )],
                Access::ReadOnly => vec![
                    format!("(allow file-read* {place})"),
                    format!("(deny file-write* {place})"),
                ],
                // Metadata stays readable, or no path through here to a visible one would resolve.
                _ => vec![format!(
                    "(deny file-read-data file-read-xattr file-write* network-outbound {place})"
                )],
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
            let place = profile.parameter(path);
            profile.rules.push(format!("(deny file-write-unlink (literal {place}))"));
        }
        if plan.rule_for(Path::new("/")).origin == Origin::Unlisted {
            // Every program reads the root folder itself as it starts.
            profile.rules.push("(allow file-read-data (literal \"/\"))".to_owned());
            if plan.network == Network::All {
                profile.rules.push(
                    "(allow network-outbound (literal \"/private/var/run/mDNSResponder\"))"
                        .to_owned(),
                );
            }
        }
        profile.rules.push(TERMINALS.to_owned());
        profile
    }

    fn parameter(&mut self, path: &'a Path) -> String {
        self.parameters.push(path);
        format!("(param \"P{}\")", self.parameters.len() - 1)
    }

    pub fn lines(&self) -> Vec<String> {
        let parameters =
            self.parameters.iter().enumerate().map(|(index, path)| {
                format!("; -D P{index}={}", printable(&path.to_string_lossy()))
            });
        self.rules.iter().cloned().chain(parameters).collect()
    }

    /// The whole command line.
    pub fn wrap(&self, command: &[OsString]) -> Vec<OsString> {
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
