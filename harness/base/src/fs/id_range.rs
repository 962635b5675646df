//! The user's subordinate ids, from `/etc/subuid` and `/etc/subgid`. With them an image can have users other than root.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use rustix::process::{getegid, geteuid};

/// With `none`, no range is used.
const VARIABLE: &str = "TESTBAY_ID_RANGE";
/// An image's ids from 1 to this are mapped. That includes `nobody`, and fits the range that `useradd` gives a user.
pub const MAPPED_IDS: u32 = 65535;
/// The arguments with which `find`, in a [`UserNamespace`], selects the files that the mapped ids own.
pub const OF_OTHER_USERS: &str = "-xdev ( ! -uid 0 -o ! -gid 0 )";
const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";

/// The first id of each of the user's two ranges.
#[derive(Debug, Clone, Copy)]
pub struct IdRange {
    pub first_uid: u32,
    pub first_gid: u32,
}

/// A user namespace in which the user is root, and the range holds the other ids.
#[derive(Debug, Clone)]
pub struct UserNamespace(Arc<File>);

impl IdRange {
    /// `None` for root, and wherever a range is missing or does not work.
    pub fn of_user() -> Option<Self> {
        static FOUND: OnceLock<Option<IdRange>> = OnceLock::new();
        *FOUND.get_or_init(|| {
            if geteuid().is_root()
                || std::env::var_os(VARIABLE).is_some_and(|value| value == "none")
            {
                return None;
            }
            let (uids, gids) = (
                std::fs::read_to_string("/etc/subuid").ok()?,
                std::fs::read_to_string("/etc/subgid").ok()?,
            );
            let name = output(system_command("id").arg("-un")).ok()?;
            let names =
                [String::from_utf8(name).ok()?.trim().to_owned(), geteuid().as_raw().to_string()];
            let range =
                Self { first_uid: first_id(&uids, &names)?, first_gid: first_id(&gids, &names)? };
            // BusyBox's find has no -printf, and AppArmor may leave the namespace without capabilities.
            let probe = "find / -maxdepth 0 -printf '' && setpriv --reuid 1 true";
            output(range.namespace().ok()?.command("sh").args(["-c", probe])).ok().map(|_| range)
        })
    }

    pub fn namespace(self) -> io::Result<UserNamespace> {
        let mut holder = system_command("cat");
        // SAFETY: the hook makes one system call.
        unsafe { holder.stdin(Stdio::piped()).stdout(Stdio::null()).pre_exec(system::unshare) };
        let mut holder = holder.spawn()?;
        let pid = holder.id();
        let map = |program: &str, own: u32, first: u32| {
            output(
                system_command(program)
                    .args([pid, 0, own, 1, 1, first, MAPPED_IDS].map(|number| number.to_string())),
            )
        };
        let opened = map("newuidmap", geteuid().as_raw(), self.first_uid)
            .and_then(|_| map("newgidmap", getegid().as_raw(), self.first_gid))
            .and_then(|_| File::open(format!("/proc/{pid}/ns/user")));
        holder.kill()?;
        holder.wait()?;
        Ok(UserNamespace(opened?.into()))
    }
}

impl UserNamespace {
    pub fn enter_on_exec(&self, command: &mut Command) {
        let namespace = Arc::clone(&self.0);
        // SAFETY: the hook makes one system call.
        unsafe { command.pre_exec(move || system::enter(&namespace)) };
    }

    /// One of the machine's programs, as root in the namespace.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = system_command(program);
        self.enter_on_exec(&mut command);
        command
    }

    /// Makes the user the owner of everything at or beneath these paths. It follows no symlink.
    pub fn reclaim(&self, paths: &[impl AsRef<Path>]) -> io::Result<()> {
        let mut find = self.command("find");
        find.args(paths.iter().map(AsRef::as_ref));
        output(find.args(format!("{OF_OTHER_USERS} -execdir chown -h 0:0 {{}} +").split(' ')))
            .map(drop)
    }
}

fn first_id(table: &str, names: &[String]) -> Option<u32> {
    table.lines().find_map(|line| {
        let [name, first, count] = line.trim().split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_usable =
            names.iter().any(|own| own == name) && count.parse::<u32>().ok()? >= MAPPED_IDS;
        first.parse().ok().filter(|_| is_usable)
    })
}

fn system_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH).current_dir("/").stdin(Stdio::null());
    command
}

/// Runs a command and returns its standard output. A failing status is an error.
pub fn output(command: &mut Command) -> io::Result<Vec<u8>> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = crate::text::printable(&String::from_utf8_lossy(&output.stderr)).into_owned();
    Err(io::Error::other(format!("{} failed: {said:.300}", command.get_program().display())))
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsFd;

    use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

    pub fn unshare() -> std::io::Result<()> {
        // SAFETY: only unsharing the table of descriptors is unsafe.
        Ok(unsafe { unshare_unsafe(UnshareFlags::NEWUSER) }?)
    }

    pub fn enter(namespace: &std::fs::File) -> std::io::Result<()> {
        Ok(move_into_link_name_space(namespace.as_fd(), None)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn unshare() -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn enter(_: &std::fs::File) -> std::io::Result<()> {
        unshare()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_range_is_the_users_first_that_is_large_enough() {
        let first = |table| super::first_id(table, &["me".to_owned(), "1000".to_owned()]);
        assert_eq!(
            first("# me\nother:1:65536\nme:70000:10\nme:x:65536\n1000:200000:65536\r\n"),
            Some(200_000)
        );
        assert_eq!(first("meme:100000:65536"), None);
    }
}
