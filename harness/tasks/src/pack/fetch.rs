//! Getting one commit's files out of a pack's source, and refusing what a pack may not hold.

use std::io::Read;
use std::path::Path;
use std::time::Instant;

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Context, Dir};
use testbay_base::git::{BoundedOutcome, GitError, Repository};
use testbay_base::path::WorkspacePath;
use testbay_base::progress::{Interrupted, Monitor};
use testbay_base::text::printable;
use testbay_base::tree::{Content, Destination, Item, Layout};

use super::Source;
use crate::workspace::portability::LFS_POINTER;
use crate::workspace::sources::find_collision;

pub(super) const MAX_FILES: usize = 10_000;
pub(super) const MAX_BYTES: u64 = 100 << 20;
const MAX_DOWNLOAD_BYTES: u64 = 200 << 20;
const MAX_LISTING_BYTES: u64 = 8 << 20;

/// A source as it is recorded: an HTTPS URL, or a real path.
pub(super) fn normalise(location: &str) -> Result<String, Error> {
    let refuse = |why: &str| Err(Error::usage(why.to_owned()));
    if let Some(rest) =
        location.get(..8).filter(|s| s.eq_ignore_ascii_case("https://")).map(|_| &location[8..])
    {
        // The URL is not repeated, as it may hold a password.
        return if rest.split('/').next().is_some_and(|host| host.contains('@'))
            || rest.contains(['?', '#'])
        {
            refuse(
                "a pack's URL is stored and shown, so it cannot hold credentials or a query; clone it yourself, and add that folder",
            )
        } else if rest.contains(|c: char| !c.is_ascii_graphic()) {
            refuse("a pack's URL must be plain ASCII, with no spaces; percent-encode it")
        } else {
            Ok(format!("https://{rest}"))
        };
    }
    match Path::new(location.strip_prefix("file://").unwrap_or(location)).canonicalize() {
        Ok(path) if path.is_dir() && (path.join(".git").exists() || path.join("HEAD").exists()) => {
            path.into_os_string()
                .into_string()
                .or_else(|_| refuse("a pack's path must be valid UTF-8; rename its folder"))
        }
        _ if testbay_base::git::is_url(location) => refuse(
            "a pack comes over https:// or from a local repository; clone it yourself, and add that folder",
        ),
        Err(error) => {
            refuse(&format!("cannot use `{}`: {error}; check the path", printable(location)))
        }
        _ => refuse(&format!(
            "`{}` is not the top folder of a git repository; run `git init` there and commit",
            printable(location)
        )),
    }
}

/// Writes the commit's files into `into`, and gives its id.
pub(super) fn export(
    source: &Source,
    store: &Path,
    work: &Dir,
    into: &Dir,
    monitor: &Monitor,
) -> Result<String, Error> {
    let deadline = Instant::now() + source.timeout;
    let repository =
        Repository::init_untrusted(work.path().to_owned(), &[store, source.location.as_ref()])?;
    let git = |arguments: &[&str], max_bytes, too_large: &str| match repository
        .run_bounded(arguments, deadline, max_bytes, monitor)?
    {
        BoundedOutcome::Done(output) => Ok(output),
        BoundedOutcome::TooLarge => Err(super::refused(too_large.to_owned())),
        BoundedOutcome::TooSlow => Err(super::refused(format!(
            "fetching it took longer than the limit of {}; check the source, or raise --timeout",
            humantime::format_duration(source.timeout)
        ))),
        BoundedOutcome::Cancelled => Err(Interrupted.into()),
    };
    let fetch = |rest: &[&str]| {
        let arguments =
            [&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"], rest].concat();
        git(&arguments, MAX_DOWNLOAD_BYTES, "its download is past the limit of 200 MiB; split it")
    };
    let (location, wanted) =
        (source.location.as_str(), source.reference.as_deref().unwrap_or("HEAD"));
    if wanted.is_empty()
        || wanted.starts_with(['-', '+'])
        || wanted.contains(|c: char| ":*".contains(c) || c.is_control())
    {
        return Err(Error::usage(format!(
            "`{}` is not a branch, tag or commit",
            printable(wanted)
        )));
    }
    let mut revision = "FETCH_HEAD";
    match fetch(&["--depth=1", "--", location, wanted]) {
        // Fall back to a full fetch: an abbreviated commit id cannot be fetched, and a dumb HTTP
        // server does not support shallow fetches.
        Err(error) if error.kind == Kind::Git => {
            let everything = [
                "--",
                location,
                "+HEAD:refs/fetched/HEAD",
                "+refs/heads/*:refs/heads/*",
                "+refs/tags/*:refs/tags/*",
            ];
            fetch(&everything).map_err(|error| explain_fetch_error(location, error))?;
            revision = source.reference.as_deref().unwrap_or("refs/fetched/HEAD");
        }
        other => drop(other?),
    }
    let commit = repository.commit(revision)?.ok_or_else(|| {
        Error::usage(format!(
            "{} has no branch, tag or commit `{}`; check --ref",
            printable(location),
            printable(wanted)
        ))
    })?;
    // With folders listed too, a tree that nests a billion empty ones still runs into the limit.
    let listing = git(
        &["ls-tree", "-r", "-t", "-l", "-z", "--full-tree", &commit],
        MAX_LISTING_BYTES,
        &too_many_files(),
    )?;
    let layout =
        Layout { items: items(&listing, &repository)?, repositories: vec![repository.clone()] };
    layout.copy(into, &Destination::new(into, false)?, monitor)?;
    Ok(commit)
}

fn explain_fetch_error(location: &str, error: Error) -> Error {
    let Some(GitError::Failed { detail, .. }) = error.cause() else {
        return error;
    };
    if detail.contains("couldn't find remote ref HEAD") {
        let location = printable(location);
        return Error::usage(format!(
            "{location} has no commit at its head; commit the pack, or pass --ref"
        ));
    }
    GitError::Fetch { location: location.to_owned(), detail: detail.clone() }.into()
}

fn too_many_files() -> String {
    format!("it is past the limit of {MAX_FILES} files; split it")
}

fn items(listing: &[u8], repository: &Repository) -> Result<Vec<Item>, Error> {
    let (mut items, mut bytes, mut possible_lfs_pointers) = (Vec::new(), 0_u64, Vec::new());
    for record in listing.split(|byte| *byte == 0).filter(|record| !record.is_empty()) {
        let text = String::from_utf8_lossy(record);
        let (fields, name) = text.split_once('\t').unwrap_or_default();
        let refuse = |what: &str| Err(super::refused(format!("`{}` {what}", printable(name))));
        let (mode, object, size) = match fields.split_whitespace().collect::<Vec<_>>()[..] {
            ["040000", ..] => continue,
            ["120000", ..] => return refuse("is a symlink; commit a copy in its place"),
            ["160000", ..] => return refuse("is a submodule; commit its files in its place"),
            [mode, _, object, size] => (mode, object.to_owned(), size.parse().unwrap_or(u64::MAX)),
            _ => return refuse("cannot be listed"),
        };
        let path = match WorkspacePath::new(name) {
            Ok(path) if path.as_str() == name && str::from_utf8(record).is_ok() => path,
            Ok(_) => return refuse("is not a plain UTF-8 path; rename it"),
            Err(error) => return Err(super::refused(format!("{error}; rename it"))),
        };
        bytes = bytes.saturating_add(size);
        if bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(super::refused(format!("it is past the limit of {limit} MiB; split it")));
        } else if items.len() == MAX_FILES {
            return Err(super::refused(too_many_files()));
        }
        if (100..1024).contains(&size) {
            possible_lfs_pointers.push((path.clone(), object.clone()));
        }
        items.push(Item {
            path,
            content: Content::Blob { repository: 0, object, executable: mode == "100755" },
            asset: 0,
        });
    }
    if let Some((a, b, _)) = find_collision(&items) {
        let (a, b) = (&a.path, &b.path);
        return Err(super::refused(format!(
            "`{a}` and `{b}` cannot both exist on every file system; rename one"
        )));
    }
    let mut blobs = repository.blobs()?;
    for (path, object) in possible_lfs_pointers {
        let mut content = Vec::new();
        blobs.read(&object, |blob| {
            Ok::<_, GitError>(
                blob.read_to_end(&mut content).context("read", path.as_str().as_ref())?,
            )
        })?;
        if content.starts_with(LFS_POINTER) {
            return Err(super::refused(format!(
                "`{path}` is a Git LFS pointer; commit the file itself"
            )));
        }
    }
    Ok(items)
}
