//! Reading `changes.patch` back, one file at a time.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use serde::Serialize;

pub const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A patch holds no larger file.
pub const MAX_FILE_BYTES: u64 = 2 << 20;
pub const TOO_LARGE: &str = "larger than 2 MiB";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Added,
    Changed,
    Removed,
}

#[derive(Debug, PartialEq)]
pub struct FileChange<'a> {
    pub path: PathBuf,
    pub action: Action,
    pub body: Body<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Body<'a> {
    Hunks(&'a str),
    /// Compressed, in base 85.
    Binary(&'a str),
    /// The patch lacks it, for this reason.
    LeftOut(&'a str),
}

pub fn changes(patch: &str) -> Vec<FileChange<'_>> {
    const START: &str = "diff --git ";
    let starts = patch.match_indices(START).map(|(at, _)| at);
    let starts = Vec::from_iter(
        starts.filter(|at| *at == 0 || patch[..*at].ends_with('\n')).chain([patch.len()]),
    );
    let left_out = patch[..starts[0]].lines().filter_map(|line| {
        let (path, reason) =
            line.strip_prefix("# Left out: ")?.strip_suffix(')')?.rsplit_once(" (")?;
        Some(FileChange { path: path.into(), action: Action::Changed, body: Body::LeftOut(reason) })
    });
    starts
        .windows(2)
        .filter_map(|ends| change(&patch[ends[0] + START.len()..ends[1]]))
        .chain(left_out)
        .collect()
}

fn change(text: &str) -> Option<FileChange<'_>> {
    let (names, rest) = text.split_once('\n')?;
    let action = match rest {
        _ if rest.starts_with("new file") => Action::Added,
        _ if rest.starts_with("deleted file") => Action::Removed,
        _ => Action::Changed,
    };
    let body = match (rest.find("\n@@ "), rest.split_once("\nGIT binary patch\nliteral ")) {
        (Some(at), _) => Body::Hunks(&rest[at + 1..]),
        (None, Some((_, literal))) => Body::Binary(literal.split_once('\n')?.1),
        (None, None) => Body::Hunks(""),
    };
    // The two names differ only in their first letter.
    let name = names.get(..names.len() / 2)?.trim_matches('"').strip_prefix("a/")?;
    let mut pieces = name.split('\\');
    let mut path = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        path.push(u8::from_str_radix(piece.get(..3)?, 8).ok()?);
        path.extend(piece[3..].bytes());
    }
    Some(FileChange { path: OsString::from_vec(path).into(), action, body })
}

impl FileChange<'_> {
    /// What the file now holds, if the patch has all of that.
    pub fn content(&self) -> Option<Vec<u8>> {
        match (self.action, &self.body) {
            (Action::Added, Body::Hunks(hunks)) => {
                let mut text = String::from_iter(
                    hunks.split_inclusive('\n').filter_map(|line| line.strip_prefix('+')),
                );
                if hunks.ends_with("\n\\ No newline at end of file\n") {
                    text.pop();
                }
                Some(text.into_bytes())
            }
            (Action::Added | Action::Changed, Body::Binary(lines)) => {
                let mut packed = Vec::new();
                for line in lines.lines().take_while(|line| !line.is_empty()) {
                    let (count, digits) = line.as_bytes().split_first()?;
                    let end = packed.len()
                        + usize::from(count.checked_sub(if *count <= b'Z' {
                            b'A' - 1
                        } else {
                            b'a' - 27
                        })?);
                    for group in digits.chunks(5) {
                        let add = |word: u32, digit| {
                            word.checked_mul(85)?
                                .checked_add(BASE85.iter().position(|own| own == digit)? as u32)
                        };
                        packed.extend(group.iter().try_fold(0, add)?.to_be_bytes());
                    }
                    packed.truncate(end);
                }
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(
                    &packed,
                    2 * MAX_FILE_BYTES as usize,
                )
                .ok()
            }
            _ => None,
        }
    }
}

/// The patch for a person, with names in their own letters and no binary data.
pub fn readable(patch: &str) -> String {
    let show = |change: FileChange<'_>| {
        let action = format!("{:?}", change.action).to_lowercase();
        let heading = format!("{action} {}", change.path.display());
        match change.body {
            Body::Hunks(hunks) => format!("{heading}\n{hunks}"),
            Body::Binary(_) => format!("{heading} (binary)\n"),
            Body::LeftOut(reason) => format!("{heading} ({reason})\n"),
        }
    };
    changes(patch).into_iter().map(show).collect()
}
