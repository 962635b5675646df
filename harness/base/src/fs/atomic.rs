//! Replacing a file in one step.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::{Builder, TempPath};

use super::{Context, IoError};
use crate::path::resolve::resolve;

/// Replaces a file so that a reader, or a crash, sees the old content or the new and nothing between.
///
/// An existing file keeps its mode and, where the caller may give it away, its owner. A symlink is
/// written through, and so is a device or a pipe, such as `/dev/stdout`.
pub fn write_atomic(path: &Path, content: &[u8]) -> Result<(), IoError> {
    let write = || {
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return std::fs::write(path, content);
        }
        let mut target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        // Only a link that leads nowhere is left by now.
        if target.is_symlink() {
            target = resolve(&target).map_err(io::Error::other)?.path;
        }
        let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // Check the folder first, so that an error does not name the temp file.
        folder.metadata()?;
        let fill = |mut file: &File| {
            if let Some(existing) = &existing {
                let _ = fchown(file, Some(existing.uid()), Some(existing.gid()));
                file.set_permissions(existing.permissions())?;
            }
            file.write_all(content)?;
            file.sync_all()
        };
        let mut builder = Builder::new();
        builder.prefix(".testbay-").suffix(".tmp");
        let temp_file = write_unnamed_temp_file(&builder, folder, &fill).or_else(|_| {
            let file = builder.permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
            fill(file.as_file()).map(|()| file.into_temp_path())
        });
        temp_file?.persist(&target).map_err(|error| error.error)
    };
    write().context("write", path)
}

/// Writes an `O_TMPFILE` and links it only once it is complete, so that a kill leaves no partial
/// file.
#[cfg(target_os = "linux")]
fn write_unnamed_temp_file(
    builder: &Builder<'_, '_>,
    folder: &Path,
    fill: &dyn Fn(&File) -> io::Result<()>,
) -> io::Result<TempPath> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
    let file = File::from(open(
        folder,
        OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC,
        Mode::from_raw_mode(0o666),
    )?);
    fill(&file)?;
    let link = |name: &Path| {
        Ok(linkat(
            CWD,
            format!("/proc/self/fd/{}", file.as_raw_fd()),
            CWD,
            name,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    };
    Ok(builder.make_in(folder, link)?.into_temp_path())
}

#[cfg(not(target_os = "linux"))]
fn write_unnamed_temp_file(
    _: &Builder<'_, '_>,
    _: &Path,
    _: &dyn Fn(&File) -> io::Result<()>,
) -> io::Result<TempPath> {
    Err(io::ErrorKind::Unsupported.into())
}

#[test]
fn a_symlink_is_written_through_whether_or_not_its_target_exists() {
    let temp = tempfile::tempdir().unwrap();
    let link = temp.path().join("link");
    std::os::unix::fs::symlink("target", &link).unwrap();
    for text in ["one", "two"] {
        write_atomic(&link, text.as_bytes()).unwrap();
        assert_eq!(std::fs::read_to_string(temp.path().join("target")).unwrap(), text);
    }
}
