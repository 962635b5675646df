//! Starting a project in a folder that may hold other things.

use std::io::Write;
use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::{Context, Dir, FileType, IoError};
use testbay_base::progress::Monitor;

use super::pin;
use crate::manifest::Project;

/// Writes a project's files, each given as a path and its content, and pins it. Gives their paths.
///
/// If any of them exists, or the folder has a manifest or a lock, nothing is written.
pub fn init(
    folder: &Path,
    files: &[(&str, &str)],
    monitor: &Monitor,
) -> Result<Vec<PathBuf>, Error> {
    std::fs::create_dir_all(folder).context("create", folder)?;
    let root = Dir::open(&folder.canonicalize().context("open", folder)?)?;
    let names = files.iter().map(|(path, _)| *path).chain(["testbay.json", "testbay.lock"]);
    for path in names.map(Path::new) {
        let is_in_the_way = |part: &&Path| {
            root.path()
                .join(part)
                .symlink_metadata()
                .is_ok_and(|found| *part == path || !found.is_dir())
        };
        if let Some(taken) = path.ancestors().find(is_in_the_way) {
            let reason = "it exists, and `init` overwrites nothing; name a new folder, as in `testbay init evals`".to_owned();
            return Err(Error::destination(&root.path().join(taken), &reason));
        }
    }
    let mut made = Vec::new();
    let written = files
        .iter()
        .try_for_each(|(path, content)| write_new(&root, path.as_ref(), content, &mut made));
    let pinned =
        written.map_err(Error::from).and_then(|()| pin(&Project::load(root.path())?, &[], monitor));
    if let Err(error) = pinned {
        // Or a second try would be refused for what the first one left.
        for (path, file_type) in made.iter().rev() {
            let _ = if *file_type == FileType::Directory {
                std::fs::remove_dir(path)
            } else {
                std::fs::remove_file(path)
            };
        }
        return Err(error);
    }
    Ok(files
        .iter()
        .map(|(path, _)| *path)
        .chain(["testbay.lock"])
        .map(|path| root.path().join(path))
        .collect())
}

/// Writes one file of a project, executable if it is a script, and notes in `made` what that created.
pub fn write_new(
    root: &Dir,
    path: &Path,
    content: &str,
    made: &mut Vec<(PathBuf, FileType)>,
) -> Result<(), IoError> {
    let mut parent = root.child(".")?;
    for name in path.parent().into_iter().flatten() {
        made.extend(
            parent.make_dir(name, 0o755)?.then(|| (parent.path().join(name), FileType::Directory)),
        );
        parent = parent.child(name)?;
    }
    let name = path.file_name().unwrap_or_default();
    let mut file =
        parent.create_file(name, if content.starts_with("#!") { 0o755 } else { 0o644 })?;
    made.push((parent.path().join(name), FileType::RegularFile));
    parent.run_operation("write", name, || file.write_all(content.as_bytes()))
}
