//! The state of a checkout, read without writing to it.

use std::ffi::OsString;
use std::path::Path;

use super::{GitError, Repository};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// `None` on a detached head.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub head: Option<String>,
    /// git's record of each changed or untracked path, NUL-terminated.
    pub records: Vec<u8>,
    pub paths: Vec<String>,
}

impl Repository {
    /// The checkout's status, whatever the user's configuration hides, leaving out `except`.
    pub fn status(&self, except: Option<&Path>) -> Result<Status, GitError> {
        let options = "status --porcelain=v2 --branch -z --no-renames --no-ahead-behind \
                       --untracked-files=all --ignore-submodules=none";
        let mut arguments: Vec<OsString> = options.split(' ').map(OsString::from).collect();
        if let Some(except) = except {
            let mut pathspec = OsString::from(":(exclude,literal)");
            pathspec.push(except);
            arguments.extend(["--".into(), pathspec]);
        }
        let mut status = Status::default();
        for record in self.run(arguments)?.split_inclusive(|byte| *byte == 0) {
            let text = String::from_utf8_lossy(record);
            let text = text.trim_end_matches('\0');
            if let Some(head) = text.strip_prefix("# branch.oid ") {
                status.head = (head != "(initial)").then(|| head.to_owned());
            } else if let Some(branch) = text.strip_prefix("# branch.head ") {
                status.branch = (branch != "(detached)").then(|| branch.to_owned());
            } else if !text.starts_with('#') {
                let fields = match record[0] {
                    b'1' => 9,
                    b'u' => 11,
                    _ => 2,
                };
                status.paths.extend(text.splitn(fields, ' ').last().map(str::to_owned));
                status.records.extend_from_slice(record);
            }
        }
        Ok(status)
    }
}
