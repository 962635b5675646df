//! A check on the files in the final workspace.

use std::collections::BTreeSet;
use std::path::Path;

use testbay_tasks::model::FileCheck;

use super::text::{TextCondition, forbids_text};
use super::{CheckContext, Grade, Grader};
use crate::attempt::AttemptError;

pub(super) struct File<'a>(pub &'a FileCheck);

impl Grader for File<'_> {
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError> {
        let mut unread = None;
        let failure = self.failure(context, &mut unread)?;
        Ok(unread.map_or_else(|| context.result(failure), |reason| context.unseen(reason)).into())
    }
}

impl File<'_> {
    /// `unread` is set if a file that cannot be read could change the verdict.
    fn failure(
        &self,
        context: CheckContext<'_>,
        unread: &mut Option<String>,
    ) -> Result<Option<String>, AttemptError> {
        let keys = self.0.text();
        let glob = self
            .0
            .glob()
            .map_err(|cause| context.broken(&format!("has an invalid path: {cause}")))?;
        let mut candidates: BTreeSet<&Path> = if self.0.created {
            context.evidence.tree.created().collect()
        } else {
            context.evidence.tree.files().collect()
        };
        // A folder exists if there is a file in it.
        if !keys.reads_text() && !self.0.files_only {
            let folders = candidates.iter().flat_map(|path| path.ancestors().skip(1));
            candidates.extend(
                folders.filter(|folder| !folder.as_os_str().is_empty()).collect::<Vec<_>>(),
            );
        }
        // The listing has no empty folders, and nothing of `.git`.
        let literal = Path::new(self.0.path.trim_start_matches("./").trim_end_matches('/'));
        if !keys.reads_text() && !self.0.created && context.evidence.tree.has_entry(literal) {
            candidates.insert(literal);
        }
        let paths: Vec<&Path> = candidates.into_iter().filter(|path| glob.is_match(path)).collect();
        let noun = if self.0.created { "new file" } else { "file" };
        if !keys.reads_text() && keys.is_negated() {
            return Ok(paths.first().map(|path| format!("found the {noun} `{}`", path.display())));
        }
        let no_file = Some(format!("found no {noun} `{}`", self.0.path));
        if !keys.reads_text() {
            return Ok(no_file.filter(|_| paths.is_empty()));
        }

        // One file must have all that is wanted, and none may have what is forbidden.
        let condition = TextCondition::new(&keys, context)?;
        let mut failure = no_file;
        for path in paths {
            let shown = path.display();
            let text = match context.evidence.text_of(path)? {
                Some(Ok(text)) => text,
                Some(Err(cause)) => {
                    *unread = Some(format!("cannot search `{shown}`, as {cause}"));
                    continue;
                }
                None => continue,
            };
            if let Some(found) = condition.forbidden(&text)? {
                *unread = None;
                return Ok(Some(format!("found {found} in `{shown}`")));
            }
            if failure.is_some() {
                failure =
                    condition.missing(&text)?.map(|found| format!("found {found} in `{shown}`"));
            }
        }
        unread.take_if(|_| failure.is_none() && !forbids_text(&keys));
        Ok(failure)
    }
}
