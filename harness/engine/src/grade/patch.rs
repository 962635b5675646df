//! `changes.patch`: what the agent changed, within a size limit.

use std::path::PathBuf;

use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_runs::journal::Secrets;
use testbay_runs::patch::{MAX_FILE_BYTES, TOO_LARGE};

use super::final_tree::{Change, FinalTree};
use crate::attempt::AttemptError;
use crate::grade::git_patch::{self, Blob};

const MAX_PATCH_BYTES: usize = 16 << 20;
const MAX_OMISSIONS_LISTED: usize = 100;

pub(super) fn render(
    tree: &FinalTree<'_>,
    secrets: &Secrets,
    monitor: &Monitor,
) -> Result<Vec<u8>, AttemptError> {
    let redact = |blob: Option<Blob>| {
        blob.map(|blob| Blob { content: secrets.redact(blob.content), ..blob })
    };
    let mut omissions = tree.left_out.clone();
    // The task's own files come first and then new files by depth, so that a build folder cannot
    // use up the limit before them.
    let mut changes: Vec<&Change> = tree.changes_outside_git().collect();
    changes.sort_by_cached_key(|change| match change.before {
        Some(_) => 0,
        None => change.path.iter().count(),
    });
    let mut text = String::new();
    for change in changes {
        monitor.check()?;
        let path = &change.path;
        if text.len() > MAX_PATCH_BYTES {
            omissions.push((path.clone(), "past the patch's limit of 16 MiB"));
            continue;
        }
        let before = tree.before(change, MAX_FILE_BYTES);
        match before.and_then(|before| Ok((before, tree.after(change, MAX_FILE_BYTES)?))) {
            Ok((before, after)) => {
                text += &git_patch::render(path, redact(before).as_ref(), redact(after).as_ref());
            }
            Err(error) if error.is_too_large() => omissions.push((path.clone(), TOO_LARGE)),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(secrets.redact((header(&omissions, secrets) + &text).into_bytes()))
}

/// Lists the paths that the patch leaves out, each with the reason.
fn header(omissions: &[(PathBuf, &str)], secrets: &Secrets) -> String {
    let mut header = String::new();
    for (path, reason) in omissions.iter().take(MAX_OMISSIONS_LISTED) {
        let path = secrets.redact_text(&path.to_string_lossy());
        header += &format!("# Left out: {:.200} ({reason})\n", printable(&path));
    }
    if omissions.len() > MAX_OMISSIONS_LISTED {
        header += &format!("# Left out: {} more\n", omissions.len() - MAX_OMISSIONS_LISTED);
    }
    header
}
