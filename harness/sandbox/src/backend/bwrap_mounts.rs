//! bubblewrap's options for a command on the machine's own root: a mount for each rule that changes the access.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use testbay_base::text::shell_word;

use super::bwrap::program;
use crate::paths::entries;
use crate::rule::PathKind;
use crate::{Access, Network, Origin, Plan, Rule, SandboxError};

/// bubblewrap accepts 9,000 arguments, and some must be left for the command.
const MAX_ARGUMENTS: usize = 8000;

/// Options with their values, one option to a line.
#[derive(Default)]
pub(super) struct Arguments(pub Vec<Vec<OsString>>);

impl Arguments {
    pub fn add(&mut self, words: &str, paths: &[&Path]) {
        let paths = paths.iter().map(|path| path.as_os_str().to_owned());
        self.0.push(words.split(' ').map(OsString::from).chain(paths).collect());
    }
}

pub(super) fn lines(plan: &Plan, changes_user: bool) -> Result<Vec<String>, SandboxError> {
    let quote = |word: &OsString| shell_word(&word.to_string_lossy());
    let arguments = arguments(plan, changes_user, &BTreeMap::new(), |_| Ok(true))?;
    let line = |option: &Vec<OsString>| option.iter().map(quote).collect::<Vec<_>>().join(" ");
    Ok(arguments.0.iter().map(line).collect())
}

/// Builds bubblewrap's options. `ensure` creates a rule's path if needed, and returns false if it
/// cannot. `stubs` are mounted in place of the usual masks.
pub(super) fn arguments(
    plan: &Plan,
    changes_user: bool,
    stubs: &BTreeMap<PathBuf, PathBuf>,
    mut ensure: impl FnMut(&Rule) -> Result<bool, SandboxError>,
) -> Result<Arguments, SandboxError> {
    let mut arguments = Arguments::default();
    arguments.add("--die-with-parent --new-session --unshare-pid --cap-drop ALL", &[]);
    if plan.isolation.is_some() {
        arguments.add("--unshare-ipc", &[]);
    }
    if changes_user {
        // These capabilities are held only until setpriv has entered the workspace and changed
        // user.
        arguments.add("--cap-add CAP_SETUID --cap-add CAP_SETGID --cap-add CAP_SETPCAP --cap-add CAP_DAC_READ_SEARCH", &[]);
    }
    if plan.network == Network::None {
        arguments.add("--unshare-net", &[]);
    }
    let mut mounted = Vec::new();
    for rule in plan.access_changes().filter(|rule| rule.origin != Origin::Device) {
        if rule.path.parent().is_none() || ensure(rule)? {
            mounted.push(rule);
        }
    }

    let (mut remount_read_only, mut made) = (Vec::new(), BTreeSet::new());
    let mut moved: Vec<_> =
        mounted.iter().filter_map(|rule| Some((plan.moved(&rule.path)?, *rule))).collect();
    moved.sort_by(|a, b| a.0.cmp(&b.0));
    mounted.retain(|rule| moved.iter().all(|(_, other)| other.path != rule.path));
    let to_rebuild = plan.folders_to_rebuild();
    for rule in &mounted {
        let path = rule.path.as_path();
        add_parent(plan, path, &mut made, &mut arguments);
        match (rule.origin, rule.access, rule.kind) {
            (Origin::Unlisted, ..) => remount_read_only.push(path),
            (Origin::System, ..) if path == Path::new("/proc") => {}
            (Origin::Devices, ..) => {
                arguments.add("--dev", &[path]);
                remount_read_only.push(path);
            }
            (_, Access::Writable, _) => bind(plan, rule, path, &mut arguments),
            // Someone else's repository in a temp folder may be gone by now.
            (Origin::GitControl | Origin::OutputRoot, ..) if !path.starts_with(&plan.workspace) => {
                arguments.add("--ro-bind-try", &[path, path])
            }
            (_, Access::ReadOnly, _) => arguments.add("--ro-bind", &[path, path]),
            _ if stubs.contains_key(path) => arguments.add("--ro-bind", &[&stubs[path], path]),
            // Mounted without device access, so opening it fails.
            (_, _, PathKind::File) => arguments.add("--ro-bind /dev/null", &[path]),
            (_, access, _) => {
                let mode = if access == Access::Hidden {
                    "0755"
                } else if plan.leads_to_visible(path) {
                    "0111"
                } else {
                    "0000"
                };
                arguments.add(&format!("--perms {mode} --tmpfs"), &[path]);
                // Without a read-only remount, writes to the tmpfs would succeed and then be lost.
                remount_read_only.push(path);
            }
        }
        if path.parent().is_none() {
            add_base_mounts(plan, &mounted, &mut arguments);
            arguments.add("--proc /proc", &[]);
        } else if rule.origin == Origin::Devices && plan.isolation.is_some() {
            let size = if has_size_option(plan) { "--size 1073741824 " } else { "" };
            arguments.add(&format!("--perms 1777 {size}--tmpfs /dev/shm"), &[]);
        }
        let owner = |folder: &Path| mounted.iter().rfind(|outer| folder.starts_with(&outer.path));
        for folder in to_rebuild.iter().filter(|folder| owner(folder) == Some(rule)) {
            rebuild(folder, &mut arguments);
            remount_read_only.push(folder);
        }
    }
    // The temp folder is at /tmp already.
    for (target, rule) in moved.iter().filter(|(_, rule)| rule.origin != Origin::Temp) {
        if let Some(parent) = target.parent().filter(|parent| parent.parent().is_some()) {
            arguments.add("--dir", &[parent]);
        }
        bind(plan, rule, target, &mut arguments);
    }
    for (link, target) in &plan.visible_links {
        add_parent(plan, link, &mut made, &mut arguments);
        arguments.add("--symlink", &[target, link]);
    }

    remount_read_only.iter().rev().for_each(|path| arguments.add("--remount-ro", &[path]));
    if plan.overrides().temp_is_read_only {
        arguments.add("--remount-ro /tmp", &[]);
    }
    arguments.add("--chdir", &[plan.moved(&plan.workspace).as_ref().unwrap_or(&plan.workspace)]);
    if arguments.0.iter().map(Vec::len).sum::<usize>() > MAX_ARGUMENTS {
        let count = mounted.len();
        return Err(SandboxError::Policy(format!(
            "this policy needs {count} mounts, more than bubblewrap takes; deny or protect a folder instead of each file in it"
        )));
    }
    Ok(arguments)
}

/// `--size` came with bubblewrap 0.7, and Ubuntu 22.04 has 0.6.
fn has_size_option(plan: &Plan) -> bool {
    static HAS_SIZE: OnceLock<bool> = OnceLock::new();
    if let Some(has_size) = HAS_SIZE.get() {
        return *has_size;
    }
    let help = program(plan, "bwrap")
        .ok()
        .and_then(|bwrap| Command::new(bwrap).arg("--help").output().ok());
    help.is_none_or(|help| {
        *HAS_SIZE.get_or_init(|| String::from_utf8_lossy(&help.stdout).contains("--size"))
    })
}

fn bind(plan: &Plan, rule: &Rule, target: &Path, arguments: &mut Arguments) {
    match plan.view().and_then(|view| view.overlay.as_ref()) {
        Some((layers, work)) if rule.origin == Origin::Workspace => {
            layers.iter().for_each(|layer| arguments.add("--overlay-src", &[layer]));
            arguments.add("--overlay", &[&rule.path, work, target]);
        }
        _ if rule.access == Access::Writable => arguments.add("--bind", &[&rule.path, target]),
        _ => arguments.add("--ro-bind", &[&rule.path, target]),
    }
}

/// Covers a read-only folder with one that has the same entries, and room for mount points.
fn rebuild(folder: &Path, arguments: &mut Arguments) {
    arguments.add("--perms 0755 --tmpfs", &[folder]);
    for path in entries(folder).map(|entry| entry.path()) {
        match path.read_link() {
            Ok(target) => arguments.add("--symlink", &[&target, &path]),
            Err(_) => arguments.add("--ro-bind-try", &[&path, &path]),
        }
    }
}

/// Creates a mount point's parent explicitly, because bubblewrap may give it a mode that another
/// uid cannot enter.
fn add_parent<'p>(
    plan: &Plan,
    path: &'p Path,
    made: &mut BTreeSet<&'p Path>,
    arguments: &mut Arguments,
) {
    let parent = path.parent().filter(|parent| {
        parent.parent().is_some()
            && *parent != Path::new("/dev")
            && !plan.rule_for(parent).access.can_read()
    });
    if let Some(parent) = parent.filter(|parent| made.insert(parent)) {
        arguments.add("--dir", &[parent]);
    }
}

/// Adds the mounts that lie beneath those of the rules.
fn add_base_mounts(plan: &Plan, mounted: &[&Rule], arguments: &mut Arguments) {
    if let Some(isolation) = &plan.isolation {
        arguments.add("--bind", &[&isolation.temp, Path::new("/tmp")]);
        return;
    }
    // Renaming a parent folder would move a rule's mount with it. The kernel refuses to rename a
    // folder that is a mount point anywhere in the namespace, even under another mount. So each
    // parent gets a mount that is then covered: the parent cannot be renamed, and moving files in
    // and out of it is still a plain rename. A saved grant is pinned in the same way, because a
    // symlink in its place would redirect the grant at the next launch.
    let grants = plan
        .rules()
        .filter(|rule| rule.origin == Origin::LastingGrant && rule.kind == PathKind::Folder);
    let parents = mounted
        .iter()
        .flat_map(|rule| rule.path.ancestors().skip(1))
        .chain(grants.flat_map(|rule| rule.path.ancestors()));
    let is_renamable = |folder: &&Path| {
        folder.parent().is_some_and(|above| plan.rule_for(above).access == Access::Writable)
    };
    let pinned: BTreeSet<&Path> = parents
        .filter(is_renamable)
        .filter(|folder| mounted.iter().all(|rule| rule.path != *folder))
        .collect();
    for folder in pinned.iter().rev() {
        // Someone else's folder may be gone by now, and only a bind mount can be told to allow for that.
        let is_own = plan.workspace.starts_with(folder) || folder.starts_with(&plan.workspace);
        if is_own {
            arguments.add("--tmpfs", &[folder]);
        } else {
            arguments.add("--ro-bind-try", &[folder, folder]);
        }
    }
    // With a writable root there is no later mount to cover them.
    if !pinned.is_empty() && mounted[0].access == Access::Writable {
        arguments.add("--bind / /", &[]);
    }
}
