//! Listing a file or folder of the project.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::{Dir, FileType, describe};
use testbay_base::path::collision::fold;
use testbay_base::path::{ProjectPath, is_git_name};
use testbay_base::tree::Content;
use testbay_base::tree::walk::walk;

use super::{Scan, Shape, quoted};
use crate::manifest::lock;

impl Scan<'_> {
    pub(super) fn add_source(&mut self, source: &ProjectPath) -> Result<(), Error> {
        let output_root = self.sources.project.manifest().output_root.as_str();
        // Folded, because a macOS volume would find the output root under any spelling.
        if Path::new(&fold(source.as_str())).starts_with(fold(output_root)) {
            return Err(self.refuse(format!("`{source}` is inside the output root; move it out")));
        }
        let path = source.as_path();
        let parent = self.open_parent(path)?;
        let name = path.file_name().unwrap_or(OsStr::new("."));
        match parent.file_type(name)? {
            None => Err(self.missing(path)),
            Some(FileType::Directory) if self.shape == Shape::OneFile => {
                Err(self.refuse(format!("`{source}` is a folder; a prompt is one file")))
            }
            Some(FileType::Directory) => self.add_folder(&parent.child(name)?, path),
            Some(file_type) => {
                let content = self.content(&parent, name, path.to_owned(), file_type)?;
                self.push_single(path, content)
            }
        }
    }

    fn open_parent(&self, path: &Path) -> Result<Dir, Error> {
        let mut dir = self.sources.root.child(".")?;
        let mut reached = PathBuf::new();
        for name in path.parent().into_iter().flatten() {
            reached.push(name);
            dir = match dir.file_type(name)? {
                None => return Err(self.missing(&reached)),
                Some(FileType::Directory) => dir.child(name)?,
                Some(other) => {
                    let (reached, other) = (quoted(&reached), describe(other));
                    return Err(self.refuse(format!(
                        "{reached} is {other}; name a path through real folders"
                    )));
                }
            };
        }
        Ok(dir)
    }

    fn add_folder(&mut self, dir: &Dir, source: &Path) -> Result<(), Error> {
        let output_root = self.sources.project.manifest().output_root.as_path();
        // The lock cannot hold its own checksum.
        let never =
            [output_root, Path::new(lock::FILE_NAME)].map(|own| own.strip_prefix(source).ok());
        self.push(Path::new("."), Content::Folder)?;
        walk(dir, &mut |visit| {
            let skipped = is_git_name(visit.name.as_bytes())
                || never.contains(&Some(visit.path))
                || self.asset().excludes(visit.path, visit.file_type == FileType::Directory);
            if !skipped {
                let content = self.content(
                    visit.parent,
                    visit.name,
                    source.join(visit.path),
                    visit.file_type,
                )?;
                self.push(visit.path, content)?;
            }
            Ok(!skipped)
        })
    }

    fn content(
        &self,
        parent: &Dir,
        name: &OsStr,
        path: PathBuf,
        file_type: FileType,
    ) -> Result<Content, Error> {
        match file_type {
            FileType::Directory => Ok(Content::Folder),
            FileType::RegularFile => Ok(Content::File(path)),
            FileType::Symlink => self.symlink(&path, parent.read_link(name)?.into_vec()),
            other => Err(self.refuse(format!(
                "{} is {}, which cannot be copied; remove it, or list it in `exclude`",
                quoted(&path),
                describe(other)
            ))),
        }
    }

    fn missing(&self, path: &Path) -> Error {
        let root = self.sources.project.root().display();
        let hint = if self.shape == Shape::OneFile { "`prompt` names a file, and " } else { "" };
        self.refuse(format!(
            "{} does not exist; {hint}paths start at the project root, {root}",
            quoted(path)
        ))
    }
}
