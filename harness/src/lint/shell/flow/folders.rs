//! What `mkdir`, `install -d` and `chmod` establish of a root and the folders in it.

use super::interpreter::Flow;
use super::state::{State, States, Status};
use crate::lint::facts::Steps;
use crate::lint::shell::ast::{Command, Word};
use crate::lint::shell::expand::expand;
use crate::lint::shell::programs::{FolderArguments, is_private_mode};
use crate::lint::shell::roots::root_of;
use crate::lint::value::Value;

impl Flow<'_> {
    pub fn make_folders(&mut self, command: &Command, is_install: bool, state: State) -> States {
        let arguments = FolderArguments::parse(command.program().1);
        let has_private_mode = arguments.mode.is_some_and(is_private_mode);
        let is_private = has_private_mode
            || (state.scope.private_umask && arguments.mode.is_none() && !is_install);
        // Without `-p`, success means that the folder is new, and so ours.
        let is_exclusive = !is_install && !arguments.flags.contains('p');
        let (mut made, mut failed) = (state.clone().with(true), state.with(false));
        for operand in &arguments.operands {
            let path = expand(operand, &made.scope.variables);
            let Some((root, depth)) = root_of(&path) else { continue };
            if depth > 0 {
                self.use_root(&root, &made);
                let site = (command.range.start, command.range.end);
                // `-m` does not reach the folders that `-p` makes on the way.
                if !(made.scope.private_umask
                    || (is_private && (depth == 1 || is_exclusive || is_install)))
                {
                    self.subdirs.entry(site).or_insert((root, Steps::NONE)).1 |=
                        Steps::PRIVATE_CREATION;
                }
                if !(is_private && (is_exclusive || is_install)) {
                    made.loose_subdirs.insert((key(&path), site.0, site.1));
                }
                continue;
            }
            self.verdict(&root).set_up = true;
            let proof = made.proof(&root);
            if !proof.steps.has(Steps::NOT_SYMLINK | Steps::OWNED) {
                // A link may have been planted since the last test, and `-p` accepts one.
                proof.steps = proof.steps.without(Steps::NOT_SYMLINK | Steps::MODE_700);
            }
            if !is_private {
                proof.exposed = true;
                proof.steps = proof.steps.without(Steps::PRIVATE_CREATION);
                continue;
            }
            let gained = if is_install {
                Steps::PRIVATE_CREATION | Steps::MODE_700
            } else {
                Steps::PRIVATE_CREATION
            };
            self.verdict(&root).attempted |= gained;
            proof.steps |= if is_exclusive { Steps::ALL } else { gained };
            proof.once_not_symlink |= is_exclusive;
            if is_exclusive {
                // It failed because something is there, which is for the other steps to judge.
                failed.proof(&root).steps |= Steps::PRIVATE_CREATION;
            }
        }
        vec![made, failed]
    }

    pub fn chmod(&mut self, arguments: &[Word], mut state: State) -> States {
        let arguments = FolderArguments::parse(arguments);
        let Some((mode, operands)) = arguments.operands.split_first() else {
            return vec![state.with(Status::Either)];
        };
        let is_private =
            expand(mode, &state.scope.variables).literal().is_some_and(is_private_mode);
        let paths: Vec<Value> =
            operands.iter().map(|word| expand(word, &state.scope.variables)).collect();
        for path in paths.iter().filter(|_| is_private).map(key) {
            let is_recursive = arguments.flags.contains('R');
            state.loose_subdirs.retain(|(loose, ..)| {
                *loose != path && !(is_recursive && loose.starts_with(&path))
            });
        }
        let mut changed = state.clone().with(true);
        for (root, _) in paths.iter().filter_map(root_of).filter(|(_, depth)| *depth == 0) {
            self.verdict(&root).set_up = true;
            let proof = changed.proof(&root);
            if !is_private {
                proof.steps = proof.steps.without(Steps::MODE_700);
                continue;
            }
            let verdict = self.verdict(&root);
            verdict.attempted |= Steps::MODE_700;
            proof.steps |= Steps::MODE_700;
            if !proof.once_not_symlink {
                // It has just changed the mode of whatever a link there points to.
                verdict.unproven |= Steps::NOT_SYMLINK;
            }
        }
        vec![changed, state.with(false)]
    }
}

/// One spelling for each path, so that a `chmod` can be matched with its `mkdir`.
fn key(path: &Value) -> String {
    path.temp().map_or_else(|| path.to_string(), |temp| temp.up_to(usize::MAX))
}
