//! What a sandbox must show for a program on PATH to run: the program, and the files that came with it.

use std::io::Read;
use std::path::{Path, PathBuf};

use testbay_sandbox::{Host, is_system};

use crate::attempt::AttemptError;
use crate::environment::{HostProgram, SandboxCommand};

/// The paths of a program, and of its interpreter if it is a script. Empty if it is not installed.
pub(crate) fn of_program(program: &str, project_root: &Path, host: &Host) -> Vec<PathBuf> {
    let Some(found) = find(program, host) else { return Vec::new() };
    let interpreter = interpreter(&found).and_then(|name| find(&name, host));
    let interpreter = interpreter.filter(|path| !path.starts_with(project_root));
    [found]
        .into_iter()
        .chain(interpreter)
        .flat_map(|path| with_neighbours(path, project_root, host))
        .collect()
}

/// The paths of the programs that a shell command names, where a link on PATH leads out of the system's folders.
pub(super) fn of_command(command: &str, project_root: &Path, host: &Host) -> Vec<PathBuf> {
    let is_linked_from_outside = |word: &&str| {
        let found = find(word, host).filter(|path| !word.contains('/') && path.is_symlink());
        let real = found.and_then(|path| path.canonicalize().ok());
        real.is_some_and(|real| !is_system(&real) && !real.starts_with(project_root))
    };
    words(command)
        .filter(is_linked_from_outside)
        .flat_map(|word| of_program(word, project_root, host))
        .collect()
}

/// Shows a command these paths, but for a task's `secrets`, such as a skill that the program is a part of.
pub(crate) fn grant_installation(
    command: &mut SandboxCommand<'_>,
    paths: &[PathBuf],
    secrets: &[PathBuf],
) -> Result<(), AttemptError> {
    let is_secret = |path: &&PathBuf| {
        let real = path.canonicalize().unwrap_or_default();
        secrets.iter().any(|secret| real.starts_with(secret))
    };
    let shown: Vec<PathBuf> = paths.iter().filter(|path| !is_secret(path)).cloned().collect();
    let inside = secrets.iter().filter(|secret| shown.iter().any(|path| secret.starts_with(path)));
    command.deny_read(&inside.cloned().collect::<Vec<_>>());
    if command.is_on_image() {
        return command.add_host_programs(&shown, &host_programs(&shown));
    }
    command.allow_read(&shown);
    Ok(())
}

/// How to start each program among an installation's paths. An interpreter is not put on PATH itself, where it would
/// hide the image's own.
fn host_programs(paths: &[PathBuf]) -> Vec<HostProgram> {
    let files = || paths.iter().filter(|path| path.is_file());
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let interpreter_of = |path: &Path| interpreter(path).map(|named| name_of(named.as_ref()));
    let interpreters: Vec<String> = files().filter_map(|path| interpreter_of(path)).collect();
    let program = |path: &PathBuf| {
        // Every image that can run a task has a shell.
        let needed = interpreter_of(path).filter(|name| !matches!(&**name, "sh" | "bash"));
        let interpreter = needed.and_then(|name| files().find(|path| name_of(path) == name));
        let words = interpreter.into_iter().chain([path]).map(|path| path.canonicalize().ok());
        Some(HostProgram { name: name_of(path), words: words.collect::<Option<_>>()? })
    };
    files().filter(|path| !interpreters.contains(&name_of(path))).filter_map(program).collect()
}

/// The words of a shell command that could be a program's name.
pub(super) fn words(command: &str) -> impl Iterator<Item = &str> {
    command
        .split(|c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c))
        .filter(|word| !word.is_empty())
}

fn find(program: &str, host: &Host) -> Option<PathBuf> {
    host.search_path().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The program that a script's first line names.
fn interpreter(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let mut words = start.strip_prefix("#!")?.lines().next()?.split_whitespace();
    words.find(|word| !word.ends_with("/env") && !word.starts_with('-')).map(str::to_owned)
}

fn with_neighbours(found: PathBuf, project_root: &Path, host: &Host) -> Vec<PathBuf> {
    let real = found.canonicalize().unwrap_or_else(|_| found.clone());
    let name = found.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let mut paths = match packages {
        Some(packages) => vec![packages.to_owned()],
        // The project's own files are shown only as an agent's `read` allows.
        None if is_system(&real) || real.starts_with(project_root) => Vec::new(),
        None => package_of(&real, &name, project_root, host),
    };
    paths.push(found);
    paths
}

/// The folder that a program was unpacked in, or if that holds the user's other files, only its own helpers.
fn package_of(real: &Path, name: &str, project_root: &Path, host: &Host) -> Vec<PathBuf> {
    let Some(folder) = real.parent() else { return Vec::new() };
    let home = host.expand_tilde("~".as_ref());
    let home = home.canonicalize().unwrap_or(home);
    // `python3.12` is installed in a folder such as `cpython-3.12`.
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_named_after_it =
        |path: &Path| path.strip_prefix(&home).unwrap_or(path).to_string_lossy().contains(stem);
    let is_shared = |path: &Path| {
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let others = [&home.join(".local/share"), project_root];
        others
            .into_iter()
            .chain(host.temp_folders.iter().map(PathBuf::as_path))
            .any(|other| other.starts_with(path))
            || (path.parent() == Some(&home) && (is_hidden || !is_named_after_it(path)))
    };
    let prefix = folder.parent().filter(|prefix| {
        folder.ends_with("bin") && (is_named_after_it(prefix) || prefix.join("pyvenv.cfg").exists())
    });
    if let Some(package) = prefix.into_iter().chain([folder]).find(|path| !is_shared(path)) {
        return vec![package.to_owned()];
    }
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_helper = |entry: &std::fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with(&format!("{name}-"))
            && entry.file_type().is_ok_and(|file_type| file_type.is_file())
    };
    entries.filter(is_helper).map(|entry| entry.path()).collect()
}

#[test]
fn a_linked_program_brings_its_package_and_none_of_the_users_files() {
    for (real, expected) in [
        (".codex/packages/1.0/bin/codex", &[".codex/packages/1.0"][..]),
        ("codex-1.0/codex", &["codex-1.0"]),
        ("src/tools/bin/codex", &["src/tools/bin"]),
        (".codex/bin/codex", &[".codex/bin"]),
        ("Downloads/codex", &["Downloads/codex-host"]),
        ("codex", &["codex-host"]),
        ("a/node_modules/b/node_modules/c/codex", &["a/node_modules"]),
        ("project/agents/codex", &[]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let (real, link) = (home.join(real), home.join(".local/bin/codex"));
        for path in [&real, &link] {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        }
        for name in ["codex", "codex-host", "notes.txt"] {
            std::fs::write(real.with_file_name(name), "").unwrap();
        }
        std::os::unix::fs::symlink(&real, &link).unwrap();
        let mut host = Host::from_env();
        host.variables.insert("HOME".into(), home.clone().into());
        host.variables.insert("PATH".into(), home.join(".local/bin").into());

        let expected: Vec<_> = expected.iter().map(|path| home.join(path)).chain([link]).collect();
        assert_eq!(
            of_command("cd a && codex", &home.join("project"), &host).len(),
            if expected.len() > 1 { 2 } else { 0 }
        );
        assert_eq!(of_program("codex", &home.join("project"), &host), expected);
    }
}
