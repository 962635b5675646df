//! Keeping the secrets that a command was given out of the files that its attempt keeps.
//!
//! When an attempt is closed, each secret in its folders is overwritten by a mask of the same length, so binary
//! files keep their layout. It is put back while the attempt is open again. A marker in the staging folder lets
//! the next command do the masking after a kill, without knowing the secret.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, SeekFrom};
use serde::{Deserialize, Serialize};
use testbay_base::fs::{Dir, FileType, IoError, optional, random_hex, stored, write_atomic};
use testbay_base::tree::Checksum;

/// In an attempt's folder: the masks that are in its files.
const MASKS: &str = "masks.json";
const MARKER_PREFIX: &str = "secrets-";
const MAX_RECORD_BYTES: u64 = 16 << 20;
const CHUNK_BYTES: usize = 256 << 10;
const KEY_WORDS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH", "COOKIE"];

/// Finds a text without holding it.
#[derive(Serialize, Deserialize)]
struct Pattern {
    start: [u8; 2],
    length: usize,
    salt: String,
    digest: Checksum,
}

impl Pattern {
    /// `text` has at least two bytes.
    fn of(text: &[u8]) -> Self {
        let salt = random_hex(32);
        let digest = Checksum::of(&[salt.as_bytes(), text].concat());
        Self { start: [text[0], text[1]], length: text.len(), salt, digest }
    }

    fn positions<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let starts = memchr::memchr_iter(self.start[0], bytes);
        starts.filter(|at| {
            bytes.get(*at..at + self.length).is_some_and(|text| {
                text.starts_with(&self.start)
                    && Checksum::of(&[self.salt.as_bytes(), text].concat()) == self.digest
            })
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Marker {
    /// The folders to mask, which are in one attempt's.
    attempt: OsString,
    folders: Vec<String>,
    masks: Vec<(Pattern, String)>,
}

/// An open attempt whose files may hold secrets.
pub struct Unmasked {
    marker: Marker,
    marker_path: PathBuf,
    /// Whether a mask stays in its files, because that secret is not set now.
    pub is_incomplete: bool,
}

pub fn is_named_like_key(name: &OsStr) -> bool {
    KEY_WORDS.iter().any(|word| name.to_string_lossy().to_uppercase().contains(word))
}

/// Each spelling of each secret, with its mask. `env` also passes settings, such as `production` or a folder, and
/// masking those would damage files for nothing.
fn masks(variables: &[(OsString, OsString)]) -> Vec<(Vec<u8>, String)> {
    let mut masks = Vec::new();
    for (name, value) in variables {
        let (plain, json) = (
            value.as_encoded_bytes().trim_ascii(),
            serde_json::json!(value.to_string_lossy().trim()).to_string(),
        );
        let least_bytes = if is_named_like_key(name) { 6 } else { 16 };
        if plain.len() < least_bytes || Path::new(value).has_root() && Path::new(value).exists() {
            continue;
        }
        for form in [plain, &json.as_bytes()[1..json.len() - 1]] {
            let name = name.as_encoded_bytes().escape_ascii();
            let words =
                if form.len() < format!("[redacted {name}]").len() { "" } else { "redacted " };
            let mask = format!("[{words}{name}]{}", "*".repeat(form.len()));
            masks.push((form.to_vec(), mask[..form.len()].to_owned()));
        }
    }
    masks.dedup();
    masks
}

fn masks_in(attempt: &Path) -> Vec<String> {
    let bytes =
        testbay_base::fs::read_limited(&attempt.join(MASKS), MAX_RECORD_BYTES).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

/// Whether an attempt's files are not as its agent left them.
pub fn is_masked(attempt: &Path) -> bool {
    !masks_in(attempt).is_empty()
}

impl Unmasked {
    /// Puts these secrets back in the attempt's `folders`, until [`Self::mask`] or the next command masks them.
    pub fn begin(
        attempt: &Dir,
        folders: &[&str],
        variables: &[(OsString, OsString)],
        staging: &Dir,
    ) -> Result<Self, IoError> {
        let (known, in_files) = (masks(variables), masks_in(attempt.path()));
        let marker = Marker {
            attempt: attempt.path().into(),
            folders: folders.iter().map(|name| (*name).to_owned()).collect(),
            masks: known.iter().map(|(secret, mask)| (Pattern::of(secret), mask.clone())).collect(),
        };
        let marker_path = staging.path().join(format!("{MARKER_PREFIX}{}", random_hex(16)));
        if !known.is_empty() {
            write_atomic(&marker_path, &stored::encode(&marker_path, &marker)?)?;
        }
        let restorable = known.iter().filter(|(_, mask)| in_files.contains(mask));
        let back: Vec<_> =
            restorable.map(|(secret, mask)| (Pattern::of(mask.as_bytes()), secret)).collect();
        marker.each_match(&back, |place, secret| place.overwrite(secret))?;
        let is_incomplete = in_files.iter().any(|mask| known.iter().all(|(_, own)| own != mask));
        Ok(Self { marker, marker_path, is_incomplete })
    }

    pub fn mask(self) -> Result<(), IoError> {
        self.marker.mask()?;
        let _ = std::fs::remove_file(&self.marker_path);
        Ok(())
    }
}

impl Marker {
    fn mask(&self) -> Result<(), IoError> {
        let (path, mut recorded) =
            (Path::new(&self.attempt).join(MASKS), masks_in(self.attempt.as_ref()));
        self.each_match(&self.masks, |place, mask| {
            if !recorded.contains(mask) {
                recorded.push(mask.clone());
                // On a full disk the secret must still go.
                let _ =
                    stored::encode(&path, &recorded).and_then(|bytes| write_atomic(&path, &bytes));
            }
            place.overwrite(mask.as_bytes())
        })
    }

    fn each_match<T>(
        &self,
        patterns: &[(Pattern, T)],
        mut visit: impl FnMut(Place<'_>, &T) -> Result<(), IoError>,
    ) -> Result<(), IoError> {
        let Some(attempt) =
            optional(Dir::open(self.attempt.as_ref()))?.filter(|_| !patterns.is_empty())
        else {
            return Ok(());
        };
        search(&attempt, self.folders.iter().map(Into::into).collect(), patterns, &mut visit)
    }
}

/// Whether a staging folder has the marker of an attempt that is open, or was when its process was killed.
pub(super) fn has_markers(staging: &Dir) -> bool {
    !markers(staging).is_empty()
}

fn markers(staging: &Dir) -> Vec<OsString> {
    let names = staging.entries().unwrap_or_default().into_iter().map(|(name, _)| name);
    names.filter(|name| name.as_encoded_bytes().starts_with(MARKER_PREFIX.as_bytes())).collect()
}

/// Masks each attempt that was open when the process of this staging folder was killed.
pub(super) fn mask_after_kill(staging: &Dir, output: &Dir) {
    for name in markers(staging) {
        let bytes = staging.read(&name, MAX_RECORD_BYTES).unwrap_or_default();
        if let Ok(marker) = serde_json::from_slice::<Marker>(&bytes)
            && Path::new(&marker.attempt).starts_with(output.path())
        {
            let _ = marker.mask();
        }
    }
}

/// The first file in these folders of `top` that holds one of the texts, with that text's label.
pub fn find_text<T: Clone>(
    top: &Dir,
    folders: &[&str],
    texts: &[(&[u8], T)],
) -> Result<Option<(PathBuf, T)>, IoError> {
    let long_enough = texts.iter().filter(|(text, _)| text.len() > 1);
    let patterns: Vec<_> = long_enough.map(|(text, label)| (Pattern::of(text), label)).collect();
    let mut first = None;
    search(top, folders.iter().map(Into::into).collect(), &patterns, &mut |place, label| {
        first.get_or_insert_with(|| (place.folder.path().join(place.name), (*label).clone()));
        Ok(())
    })?;
    Ok(first
        .map(|(path, label)| (path.strip_prefix(top.path()).unwrap_or(&path).to_owned(), label)))
}

struct Place<'a> {
    folder: &'a Dir,
    name: &'a OsStr,
    offset: u64,
}

impl Place<'_> {
    /// The file keeps its mode and its time, which build tools depend on.
    fn overwrite(&self, bytes: &[u8]) -> Result<(), IoError> {
        let Self { folder, name, offset } = *self;
        let before = folder.open_file(name)?.0;
        folder.run_operation("write", name, || {
            let metadata = before.metadata()?;
            rustix::fs::fchmod(&before, Mode::RUSR | Mode::WUSR)?;
            let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::openat(folder, name, flags, Mode::empty())?);
            file.write_all_at(bytes, offset)?;
            file.set_modified(metadata.modified()?)?;
            file.set_permissions(metadata.permissions())
        })
    }
}

/// Follows no symlink. A file or a folder that cannot be opened even by changing its mode is passed over.
fn search<T>(
    top: &Dir,
    mut pending: Vec<PathBuf>,
    patterns: &[(Pattern, T)],
    visit: &mut dyn FnMut(Place<'_>, &T) -> Result<(), IoError>,
) -> Result<(), IoError> {
    let Some(longest) = patterns.iter().map(|(pattern, _)| pattern.length).max() else {
        return Ok(());
    };
    let mut buffer = vec![0; CHUNK_BYTES + longest];
    while let Some(path) = pending.pop() {
        let unlocked = || top.descend(path.parent()?).ok()?.open_writable(path.file_name()?).ok();
        let opened = top.descend(&path).ok().filter(|folder| folder.stat(".").is_ok());
        let Some(folder) = opened.or_else(unlocked) else { continue };
        for (name, file_type) in folder.entries().unwrap_or_default() {
            if file_type == FileType::Directory
                && path.iter().count() < testbay_base::tree::capture::MAX_DEPTH
            {
                pending.push(path.join(&name));
            }
            if file_type != FileType::RegularFile {
                continue;
            }
            let unlocked = |_| folder.set_mode(&name, 0o600).and_then(|()| folder.open_file(&name));
            let Ok((file, _)) = folder.open_file(&name).or_else(unlocked) else { continue };
            let mut next = 0;
            // The holes of a sparse file are skipped, as it may claim terabytes.
            while let Ok(start) = rustix::fs::seek(&file, SeekFrom::Data(next)) {
                let count =
                    folder.run_operation("read", &name, || file.read_at(&mut buffer, start))?;
                for (pattern, value) in patterns {
                    for at in pattern.positions(&buffer[..count]) {
                        visit(
                            Place { folder: &folder, name: &name, offset: start + at as u64 },
                            value,
                        )?;
                    }
                }
                next = start + CHUNK_BYTES as u64;
            }
        }
    }
    Ok(())
}

#[test]
fn a_secret_is_masked_after_a_kill_and_comes_back_only_while_it_is_set() {
    const SECRET: &str = "aab-0123456789-0123456789";
    let temp = tempfile::tempdir().unwrap();
    let top = Dir::open(temp.path()).unwrap();
    let (attempt, staging) = (top.subfolder("attempt").unwrap(), top.subfolder("staging").unwrap());
    let variables =
        [("MINE", SECRET), ("MODE", "production")].map(|(name, value)| (name.into(), value.into()));
    let open =
        |variables: &[_]| Unmasked::begin(&attempt, &["workspace"], variables, &staging).unwrap();
    let folder = attempt.subfolder("workspace").unwrap().subfolder("inner").unwrap();
    let content = format!("{}{SECRET} production {SECRET}", "a".repeat(CHUNK_BYTES - 5));
    let read = || String::from_utf8(folder.read("file", 1 << 20).unwrap()).unwrap();

    drop(open(&variables));
    folder.write_new("file", content.as_bytes()).unwrap();
    folder.set_mode("file", 0o444).unwrap();
    mask_after_kill(&staging, &top);

    let masked = content.replace(SECRET, "[redacted MINE]**********");
    assert!(read() == masked && folder.stat("file").unwrap().st_mode & 0o777 == 0o444);
    assert!(open(&[]).is_incomplete && read() == masked);
    let reopened = open(&variables);
    assert!(!reopened.is_incomplete && read() == content);
    reopened.mask().unwrap();
    assert!(read() == masked);
}
