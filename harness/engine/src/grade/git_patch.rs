//! One file's change, in the form that `git diff --binary` writes and `git apply` reads.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use sha1::{Digest, Sha1};
use testbay_base::tree::EntryKind;
use testbay_runs::patch::BASE85;

/// After this timeout the diff is still correct, but may not be minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// A file on one side of a change. A symlink's content is its target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Blob {
    pub kind: EntryKind,
    pub content: Vec<u8>,
}

impl Blob {
    fn mode(&self) -> &'static str {
        match self.kind {
            EntryKind::File => "100644",
            EntryKind::Executable => "100755",
            EntryKind::Symlink => "120000",
        }
    }
}

pub(crate) fn render(path: &Path, before: Option<&Blob>, after: Option<&Blob>) -> String {
    if let Some((old, new)) = before.zip(after)
        && (old.kind == EntryKind::Symlink) != (new.kind == EntryKind::Symlink)
    {
        return render(path, before, None) + &render(path, None, after);
    }
    let (a, b) = (quoted("a/", path), quoted("b/", path));
    let mut text = format!("diff --git {a} {b}\n");
    text += &match (before, after) {
        (None, Some(new)) => format!("new file mode {}\n", new.mode()),
        (Some(old), None) => format!("deleted file mode {}\n", old.mode()),
        (Some(old), Some(new)) if old.kind != new.kind => {
            format!("old mode {}\nnew mode {}\n", old.mode(), new.mode())
        }
        _ => String::new(),
    };
    let [old, new] = [before, after].map(|blob| blob.map_or(&[][..], |blob| &blob.content));
    if old == new {
        return text;
    }
    let as_text = |bytes| std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let Some((old, new)) = as_text(old).zip(as_text(new)) else {
        let index = format!("index {}..{}\n", object_id(before), object_id(after));
        return text + &index + "GIT binary patch\n" + &literal(new);
    };
    for (marker, name, side) in [("---", &a, before), ("+++", &b, after)] {
        let name = if side.is_some() { name } else { "/dev/null" };
        let _ = writeln!(text, "{marker} {name}{}", if name.contains(' ') { "\t" } else { "" });
    }
    // Split here: the crate would also end a line at a lone CR, which git does not.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    for hunk in diff.unified_diff().iter_hunks() {
        let _ = writeln!(text, "{}", hunk.header());
        for change in hunk.iter_changes() {
            let line = change.value();
            let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            let _ = write!(text, "{}{line}{end}", change.tag());
        }
    }
    text
}

fn quoted(prefix: &str, path: &Path) -> String {
    let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\"\\".contains(byte);
    let bytes = path.as_os_str().as_bytes();
    let spelled = bytes.iter().map(|byte| {
        if is_plain(byte) { char::from(*byte).to_string() } else { format!("\\{byte:03o}") }
    });
    let quote = if bytes.iter().all(is_plain) { "" } else { "\"" };
    format!("{quote}{prefix}{}{quote}", spelled.collect::<String>())
}

fn object_id(blob: Option<&Blob>) -> String {
    let Some(Blob { content, .. }) = blob else { return "0".repeat(40) };
    let header = format!("blob {}\0", content.len());
    hex::encode(Sha1::new().chain_update(header).chain_update(content).finalize())
}

fn literal(content: &[u8]) -> String {
    let mut text = format!("literal {}\n", content.len());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(content, 1).chunks(52) {
        let length = line.len() as u8;
        text.push(char::from(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 }));
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let digit =
                |power| BASE85[(u32::from_be_bytes(word) / 85_u32.pow(power) % 85) as usize];
            text.extend((0..5).rev().map(|power| char::from(digit(power))));
        }
        text.push('\n');
    }
    text + "\n"
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(testbay_base::testkit::seeded(200))]

    #[test]
    fn a_new_file_reads_back_as_it_was(name in "[a-z é\"\\\\\n]{1,9}", text in "(diff --git |@@ |\\\\| |\\+|a|\r|\n){0,9}", binary: Vec<u8>) {
        for content in [text.into_bytes(), binary] {
            let patch = render(name.as_ref(), None, Some(&Blob { kind: EntryKind::File, content: content.clone() })).repeat(2);
            let read = Vec::from_iter(testbay_runs::patch::changes(&patch).iter().map(|change| (change.path.clone(), change.content())));
            proptest::prop_assert_eq!(read, vec![(name.clone().into(), Some(content)); 2]);
        }
    }
}
