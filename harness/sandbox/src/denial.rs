//! Explaining a command's failure on a path that the sandbox denied.
//!
//! No back end reports what it denied. But the command's error message names the path, and the plan knows
//! whether it is the cause.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use rustix::fs::Access as Permission;
use testbay_base::text::shell_word;

use super::paths::shown;
use super::{Access, Operation, Origin, Plan, Rule};

const MAX_DENIALS: usize = 5;
const MAX_LINES: usize = 200;
const MAX_LINE_BYTES: usize = 2000;
/// The error messages that a denied path causes, in lower case.
const ERRORS: [&str; 7] = [
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "resource busy",
    "eacces",
    "erofs",
    "ebusy",
];

/// A path that a command tried to use, and that the sandbox kept from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    path: PathBuf,
    operation: Operation,
    rule: Rule,
    remedy: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = if self.operation == Operation::Read { "reading" } else { "changing" };
        write!(f, "the sandbox kept the command from {action} {}", shown(&self.path))?;
        if self.rule.path == self.path {
            write!(f, " ({})", self.rule.origin.reason())?;
        } else {
            write!(f, ", as {}", self.rule)?;
        }
        write!(f, "; {}", self.remedy)
    }
}

impl Plan {
    /// The denials that explain the errors in `output`, or a failure of the command with these arguments.
    pub(super) fn explain(
        &self,
        output: &[u8],
        arguments: &[OsString],
        has_failed: bool,
    ) -> Vec<Denial> {
        let output = String::from_utf8_lossy(output);
        let errors = output.lines().filter(|line| {
            let line = line.to_ascii_lowercase();
            line.len() <= MAX_LINE_BYTES && ERRORS.iter().any(|error| line.contains(error))
        });
        let in_output = errors.take(MAX_LINES).filter_map(|line| {
            let mut denial = paths_in(line).find_map(|path| self.denial_of(Path::new(path)))?;
            // A checkout goes on past such a file, and leaves it as if the user had edited it.
            if line.contains("unable to unlink old") {
                denial.remedy += ". git has left its old content, which now shows as a change: `git restore` it outside the sandbox";
            }
            Some(denial)
        });
        let in_arguments =
            arguments.iter().skip(1).filter_map(|argument| self.denial_of(argument.as_ref()));
        let in_arguments = in_arguments.filter(|denial| denial.operation == Operation::Read);
        let mut denials: Vec<Denial> = Vec::new();
        for denial in in_output.chain(in_arguments) {
            // A command that succeeded did not need what it could not read, but it may have lost a write.
            let matters = has_failed || denial.operation == Operation::Write;
            if matters
                && denials.len() < MAX_DENIALS
                && denials.iter().all(|known| known.rule != denial.rule)
            {
                denials.push(denial);
            }
        }
        denials
    }

    fn denial_of(&self, path: &Path) -> Option<Denial> {
        let decision = self.check(Operation::Write, path);
        let (path, rule) = match decision.rule? {
            rule if !decision.allowed => (decision.path, rule),
            // The folders above a protected path cannot be removed or renamed.
            _ if decision.path == self.workspace || !decision.path.starts_with(&self.workspace) => {
                return None;
            }
            _ => {
                let rule =
                    self.beneath(&decision.path).find(|rule| rule.access != Access::Writable)?;
                (rule.path.clone(), rule.clone())
            }
        };
        let (operation, permission) = match rule.access {
            Access::ReadOnly => (Operation::Write, Permission::WRITE_OK),
            _ => (Operation::Read, Permission::READ_OK),
        };
        // If the user could not do it either, the sandbox is not the cause.
        let existing = path.ancestors().find(|ancestor| ancestor.exists())?;
        rustix::fs::access(existing, permission).ok().filter(|()| rule.access != Access::Hidden)?;
        let remedy = self.remedy(&path, existing, &rule);
        Some(Denial { path, operation, rule, remedy })
    }

    fn remedy(&self, path: &Path, existing: &Path, rule: &Rule) -> String {
        let word = |path: &Path| shell_word(&path.to_string_lossy());
        let allow = |path: &Path| {
            format!("pass `--write {0}`, or run `testbay sandbox allow {0}`", word(path))
        };
        let is_broad = existing.parent().is_none()
            || self.host.home().is_some_and(|home| home.starts_with(existing));
        match rule.origin {
            Origin::DenyRead => "to allow it, take it out of --deny-read or `deny_read`".to_owned(),
            Origin::Socket => "to allow it, use `--profile session`".to_owned(),
            Origin::Protected => format!("to allow it, pass `--write {}`", word(&rule.path)),
            _ if !existing.starts_with(&rule.path) => format!("to allow it, {}", allow(&rule.path)),
            _ => match path.ancestors().find(|ancestor| ancestor.parent() == Some(existing)) {
                // Only what exists can be granted, and the whole home folder is too much to suggest.
                Some(first_missing) if is_broad => format!(
                    "to allow it, create {} and then {}",
                    word(first_missing),
                    allow(first_missing)
                ),
                _ => format!("to allow it, {}", allow(existing)),
            },
        }
    }
}

/// The pieces of an error message that may be the path that it is about, the likeliest first.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
    // The first field is the name of the program that complains.
    let fields = line.split(": ").skip(usize::from(line.matches(": ").count() > 1));
    let words = fields
        .clone()
        .flat_map(|field| field.split([' ', '\t', '\'', '"', '`', '‘', '’', '(', ')', ',']));
    // Of `cannot move 'a' to 'b'`, it is the later path that was written.
    let mut paths: Vec<&str> = words.chain(fields.map(path_to_end)).chain(quoted).collect();
    paths.retain(|path| !path.is_empty());
    paths.into_iter().rev()
}

/// An absolute path with spaces in it runs to the end of its field.
fn path_to_end(field: &str) -> &str {
    match field.find('/') {
        Some(start) if field[..start].ends_with(' ') => &field[start..],
        _ => field,
    }
}
