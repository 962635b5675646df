//! What `mkdir`, `install -d` and `chmod` establish of a root and the folders in it.

use super::interpreter::Interpreter;
use super::state::{CommandRange, CreatedSubdir, State, States, Status};
use crate::facts::GuardSteps;
use crate::shell::ast::{Command, Word};
use crate::shell::expand::expand;
use crate::shell::programs::{FolderArguments, is_private_mode};
use crate::shell::roots::{PathInRoot, root_of};
use crate::value::Value;

impl Interpreter<'_> {
    pub fn make_folders(&mut self, command: &Command, is_install: bool, state: State) -> States {
        let arguments = FolderArguments::parse(command.arguments());
        let has_private_mode = arguments.mode.is_some_and(is_private_mode);
        let is_private = has_private_mode
            || (state.scope.private_umask && arguments.mode.is_none() && !is_install);
        // Without `-p`, success means that the folder is new, and so ours.
        let is_exclusive = !is_install && !arguments.flags.contains('p');
        let (mut made, mut failed) = (state.clone().with(true), state.with(false));
        for operand in &arguments.operands {
            let path = expand(operand, &made.scope.variables);
            let Some(PathInRoot { root, depth }) = root_of(&path) else { continue };
            if depth > 0 {
                self.use_root(&root, &made);
                let mkdir = CommandRange { start: command.range.start, end: command.range.end };
                // `-m` does not reach the folders that `-p` makes on the way.
                if !(made.scope.private_umask
                    || (is_private && (depth == 1 || is_exclusive || is_install)))
                {
                    self.record_missing_step(mkdir, root, GuardSteps::PRIVATE_CREATION);
                }
                if !(is_private && (is_exclusive || is_install)) {
                    made.subdirs_without_chmod.insert(CreatedSubdir { path: key(&path), mkdir });
                }
                continue;
            }
            self.summary(&root).set_up = true;
            let checks = made.checks(&root);
            if !checks.steps.has(GuardSteps::NOT_SYMLINK | GuardSteps::OWNED) {
                // A link may have been planted since the last test, and `-p` accepts one.
                checks.steps = checks.steps.without(GuardSteps::NOT_SYMLINK | GuardSteps::MODE_700);
            }
            if !is_private {
                checks.exposed = true;
                checks.steps = checks.steps.without(GuardSteps::PRIVATE_CREATION);
                continue;
            }
            let gained = if is_install {
                GuardSteps::PRIVATE_CREATION | GuardSteps::MODE_700
            } else {
                GuardSteps::PRIVATE_CREATION
            };
            self.summary(&root).attempted |= gained;
            checks.steps |= if is_exclusive { GuardSteps::ALL } else { gained };
            checks.once_not_symlink |= is_exclusive;
            if is_exclusive {
                // `mkdir` failed because the path exists, so it created nothing with a loose mode.
                // The other steps must still check what is there.
                failed.checks(&root).steps |= GuardSteps::PRIVATE_CREATION;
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
            state.subdirs_without_chmod.retain(|subdir| {
                subdir.path != path && !(is_recursive && subdir.path.starts_with(&path))
            });
        }
        let mut changed = state.clone().with(true);
        for PathInRoot { root, .. } in
            paths.iter().filter_map(root_of).filter(|path| path.depth == 0)
        {
            self.summary(&root).set_up = true;
            let checks = changed.checks(&root);
            if !is_private {
                checks.steps = checks.steps.without(GuardSteps::MODE_700);
                continue;
            }
            let summary = self.summary(&root);
            summary.attempted |= GuardSteps::MODE_700;
            checks.steps |= GuardSteps::MODE_700;
            if !checks.once_not_symlink {
                // It has just changed the mode of whatever a link there points to.
                summary.unproven |= GuardSteps::NOT_SYMLINK;
            }
        }
        vec![changed, state.with(false)]
    }
}

/// One spelling for each path, so that a `chmod` can be matched with its `mkdir`.
fn key(path: &Value) -> String {
    path.temp().map_or_else(|| path.to_string(), |temp| temp.truncated_to(usize::MAX))
}
