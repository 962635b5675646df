//! What each back end can do. Code outside the sandbox asks this, and never which back end it has.

use super::Backend;

/// The abilities that differ between back ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// It restricts the command at all.
    pub confines: bool,
    /// It can show a folder at another path, and gives each command a `/tmp` of its own.
    pub remaps_paths: bool,
    /// It can take access away inside a writable folder.
    pub protects_inside_writable: bool,
    /// It can limit the network to a list of hosts.
    pub filters_hosts: bool,
    /// It gives a command without the network a loopback interface of its own.
    pub has_own_loopback: bool,
    /// When root starts it, it can run the command under an unprivileged uid.
    pub changes_user: bool,
}

impl Backend {
    pub fn capabilities(self) -> Capabilities {
        let none = Capabilities::default();
        match self {
            Self::Bwrap => Capabilities {
                confines: true,
                remaps_paths: true,
                protects_inside_writable: true,
                filters_hosts: true,
                has_own_loopback: true,
                changes_user: true,
            },
            Self::Landlock => Capabilities {
                confines: true,
                filters_hosts: super::landlock::has_port_rules(),
                ..none
            },
            Self::Seatbelt => Capabilities {
                confines: true,
                protects_inside_writable: true,
                filters_hosts: true,
                ..none
            },
            Self::None => none,
        }
    }

    /// The back end for work that cannot do without `remaps_paths`, whether or not it works here.
    pub fn remapping() -> Self {
        Self::Bwrap
    }
}
