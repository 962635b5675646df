//! Checksums that stand for the versions of installed programs, for `--reuse`. They cover content and not times,
//! because a CI job installs the same version anew for each run.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbay_base::process::{Ending, Limits, Stream, run_within};
use testbay_base::tree::Checksum;
use testbay_sandbox::Host;

/// A larger installation is told apart by its files' times, so installing it again counts as a change.
const MAX_HASHED_BYTES: u64 = 1 << 30;
const NODE_MODULES: &str = "node_modules";

/// The version managers that can say what a shim runs, each with the variable for the folder that holds its shims' folder.
const MANAGERS: [(&str, &str); 6] = [
    ("asdf", "ASDF_DATA_DIR"),
    ("mise", "MISE_DATA_DIR"),
    ("nodenv", "NODENV_ROOT"),
    ("pyenv", "PYENV_ROOT"),
    ("rbenv", "RBENV_ROOT"),
    ("volta", "VOLTA_HOME"),
];
const MANAGER_TIMEOUT: Duration = Duration::from_secs(10);

/// The installed programs that a command names. `None` if one is a shim, and it is not known what that runs.
pub(crate) fn of_programs_in(command: &str, host: &Host) -> Option<Checksum> {
    let mut programs = Vec::new();
    for word in BTreeSet::from_iter(super::installation::words(command)) {
        let Some(found) = find(word, host.search_path()) else { continue };
        let program = if is_shim(&found) { behind_shim(&found, host)? } else { found };
        programs.extend(program.canonicalize().ok().map(|real| package_or_program(&real)));
    }
    programs.sort();
    programs.dedup();
    // Any other script may be such a launcher too, as pip's are, so installing it again counts as a change.
    let scripts: Vec<_> = programs
        .iter()
        .filter(|path| is_script(path))
        .map(|path| path.metadata().ok().map(|file| times(&file)))
        .collect();
    Some(Checksum::of_settings(&(
        of_paths(&programs, &|path| path.ends_with("__pycache__")),
        scripts,
    )))
}

fn find(name: &str, folders: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    folders
        .map(|folder| folder.join(name))
        .find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0))
}

/// An npm package's program is often a launcher that is the same in every version.
fn package_or_program(real: &Path) -> PathBuf {
    let mut packages =
        real.ancestors().skip(1).take_while(|folder| !folder.ends_with(NODE_MODULES));
    let package = packages.find(|folder| folder.join("package.json").is_file());
    package.filter(|_| real.iter().any(|name| name == NODE_MODULES)).unwrap_or(real).to_owned()
}

fn is_shim(program: &Path) -> bool {
    program.parent().is_some_and(|folder| folder.ends_with("shims"))
        || program.canonicalize().is_ok_and(|real| real.ends_with("volta-shim"))
}

/// Asks a shim's version manager for the program that the shim runs.
fn behind_shim(shim: &Path, host: &Host) -> Option<PathBuf> {
    let root = shim.parent()?.parent()?;
    let root_name = root.file_name()?.to_string_lossy();
    let (name, variable) = MANAGERS.into_iter().find(|(name, _)| root_name.contains(name))?;
    let mut command =
        Command::new(find(name, [root.join("bin")].into_iter().chain(host.search_path()))?);
    command.arg("which").arg(shim.file_name()?);
    // An attempt does not start in the caller's folder, whose files could choose another version.
    command.current_dir("/").env_clear().envs(&host.variables).env(variable, root);
    let mut output = Vec::new();
    let mut sink = |stream: Stream, bytes: &[u8]| {
        if stream == Stream::Out {
            output.extend_from_slice(bytes);
        }
    };
    let limits = Limits { time: Some(MANAGER_TIMEOUT), ..Limits::default() };
    let ending = run_within(command, limits, &mut sink, &|| false).ok()?;
    let program = PathBuf::from(String::from_utf8(output).ok()?.trim_end());
    let is_known = ending == Ending::Exited(0) && program.is_absolute() && program.is_file();
    Some(program).filter(|program| is_known && !is_shim(program))
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

fn times(metadata: &Metadata) -> (u64, i64, i64) {
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

/// These files and folders, without what `skips` names.
pub(super) fn of_paths(paths: &[PathBuf], skips: &dyn Fn(&Path) -> bool) -> Checksum {
    let mut files = Vec::new();
    paths.iter().for_each(|path| list(path, skips, &mut files));
    let is_hashed =
        files.iter().map(|(_, metadata)| metadata.len()).sum::<u64>() <= MAX_HASHED_BYTES;
    let describe = |(path, metadata): &(PathBuf, Metadata)| -> Value {
        let content = if is_hashed { content(path, metadata).ok() } else { None };
        let times = content.is_none().then(|| times(metadata));
        json!([path.to_string_lossy(), metadata.mode() & 0o100, content, times])
    };
    Checksum::of_settings(&files.iter().map(describe).collect::<Vec<_>>())
}

fn list(path: &Path, skips: &dyn Fn(&Path) -> bool, files: &mut Vec<(PathBuf, Metadata)>) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if path.ends_with(NODE_MODULES) {
        // It is too large to walk. This is where npm lists the versions that it holds.
        list(&path.join(".package-lock.json"), skips, files);
    } else if metadata.is_dir() {
        let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut entries: Vec<PathBuf> = entries.filter(|entry| !skips(entry)).collect();
        entries.sort();
        entries.iter().for_each(|entry| list(entry, skips, files));
    } else if metadata.is_file() || metadata.is_symlink() {
        files.push((path.to_owned(), metadata));
    }
}

fn content(path: &Path, metadata: &Metadata) -> std::io::Result<Checksum> {
    if metadata.is_symlink() {
        return Ok(Checksum::of(path.read_link()?.as_os_str().as_encoded_bytes()));
    }
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), [0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(Checksum::from_hasher(hasher)),
            length => hasher.update(&buffer[..length]),
        }
    }
}

#[test]
fn a_shim_stands_for_the_program_that_its_manager_names() {
    use std::os::unix::fs::PermissionsExt;

    let temp = tempfile::tempdir().unwrap();
    let root = temp.path().join(".asdf");
    for folder in ["bin", "shims"] {
        std::fs::create_dir_all(root.join(folder)).unwrap();
    }
    let write = |name: &str, text: &str| std::fs::write(root.join(name), text).unwrap();
    write("shims/acme", "#!/bin/sh");
    std::fs::set_permissions(root.join("shims/acme"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut host = Host::from_env();
    host.variables.insert("PATH".into(), root.join("shims").into());
    let version = || of_programs_in("acme --print", &host);
    assert!(version().is_none(), "there is no manager");

    // A file that this process writes could not be started while another test's fork holds it open.
    let install = r#"printf '#!/bin/sh\necho "$ASDF_DATA_DIR/$2"' > bin/asdf; chmod +x bin/asdf"#;
    assert!(
        Command::new("sh").args(["-c", install]).current_dir(&root).status().unwrap().success()
    );
    write("acme", "one");
    let first = version();
    write("acme", "two");

    assert!(first.is_some() && version().is_some() && first != version());
}
