//! The files that an agent made, as the judge is shown them.

use std::path::{Path, PathBuf};

use testbay_base::fs::{Dir, IoError, optional};
use testbay_base::tree::Checksum;
use testbay_base::tree::capture::Capture;

use super::blind::Blinder;
use super::record::Item;
use crate::agent::OUTSIDE;
use crate::ask::Medium;
use crate::attempt::AttemptError;
use crate::grade::document::{Format, MAX_FILE_BYTES, Picture, Pictures, Renderer};
use crate::grade::{Evidence, GradeContext};
use crate::work::GENERATED;

const MAX_TOTAL_BYTES: usize = 64 << 20;
/// With more pictures in one request, Anthropic accepts only smaller ones.
const MAX_PICTURES: usize = 20;
/// Laying out a page or an Office file takes a second or more.
const MAX_LAID_OUT: usize = 4;
/// Where the copies of files from outside the workspace are, among the others.
const OUTSIDE_COPIES: &str = ".outside";

pub(super) struct Files<'a> {
    /// Holds a copy of each file.
    pub folder: Dir,
    pub items: Vec<Item>,
    pub checksums: Vec<Checksum>,
    /// The files that could not be read.
    pub unread: Vec<String>,
    pub is_past_limit: bool,
    /// The files that can be shown as pictures: the name of each in the record, and its path in `folder`.
    visual: Vec<(String, PathBuf, Format)>,
    bytes_read: usize,
    context: GradeContext<'a>,
}

/// What is attached to a question, and a note for each file that says which pictures are its own.
#[derive(Default)]
pub(super) struct Attached {
    pub pictures: Vec<Picture>,
    pub notes: Vec<Item>,
}

impl Attached {
    pub fn images(&self) -> Vec<(&str, &str)> {
        self.pictures
            .iter()
            .map(|picture| (picture.media_type.as_str(), picture.base64.as_str()))
            .collect()
    }
}

impl<'a> Files<'a> {
    pub fn new(context: GradeContext<'a>) -> Result<Self, AttemptError> {
        let folder = context.folders.temp_dir()?;
        Ok(Self {
            folder,
            items: Vec::new(),
            checksums: Vec::new(),
            unread: Vec::new(),
            is_past_limit: false,
            visual: Vec::new(),
            bytes_read: 0,
            context,
        })
    }

    /// Adds what the agent changed, and the files that it left as they were but that an assertion names. No
    /// transcript shows an image, so one that is only named in `mentions` is added too.
    pub fn add_all(
        &mut self,
        evidence: &Evidence<'_>,
        assertions: &[String],
        mentions: &[String],
        blinder: &Blinder<'_>,
    ) -> Result<(), AttemptError> {
        let tree = &evidence.tree;
        let is_in = |texts: &[String], path: &Path| {
            path.file_name().and_then(|name| name.to_str()).is_some_and(|name| {
                name.contains(|c: char| c == '.' || c.is_uppercase())
                    && texts.iter().any(|text| text.contains(name))
            })
        };
        let is_named = |path: &Path| is_in(assertions, path);
        let is_image_in_use =
            |path: &Path| image::ImageFormat::from_path(path).is_ok() && is_in(mentions, path);
        let caches: Vec<&Path> = tree
            .files()
            .filter(|path| path.ends_with("CACHEDIR.TAG"))
            .filter_map(Path::parent)
            .filter(|cache| *cache != Path::new(""))
            .collect();
        let mut changes: Vec<_> =
            tree.changes_outside_git().chain(tree.changed_git_hooks()).collect();
        // Shallow files first, so that a build folder cannot use up the limits before them.
        changes.sort_by_cached_key(|change| change.path.iter().count());
        let mut generated = std::collections::BTreeSet::new();
        for change in &changes {
            let path = &*change.path;
            let made_by_tool = path
                .ancestors()
                .filter(|part| {
                    caches.contains(part) || GENERATED.iter().any(|name| part.ends_with(name))
                })
                .last();
            let shown = blinder.text(&made_by_tool.unwrap_or(path).to_string_lossy());
            if change.after.is_none() && made_by_tool.is_none() {
                self.items.push(Item::RemovedFile { path: shown });
            } else if made_by_tool.is_some_and(|top| top != path || !is_named(path)) {
                generated.insert(shown);
            } else if !self.add(evidence, path, blinder)? {
                self.describe(shown, "a symlink".to_owned());
            }
        }
        generated
            .into_iter()
            .for_each(|path| self.describe(path, "changed by a tool, and not shown".to_owned()));
        for path in tree
            .files()
            .filter(|path| is_named(path) || is_image_in_use(path))
            .filter(|path| changes.iter().all(|change| *change.path != **path))
            .take(MAX_PICTURES)
        {
            if self.add(evidence, path, blinder)?
                && let Some(Item::File { note, .. }) = self.items.last_mut()
            {
                let rest = note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
                *note = Some(format!("an input, which the agent left unchanged{rest}"));
            }
        }
        let Some(outside) = optional(self.context.folders.root.child(OUTSIDE))? else {
            return Ok(());
        };
        for path in Capture::list().run(&outside, self.context.monitor)?.entries.keys() {
            let shown = path
                .strip_prefix("home")
                .map_or_else(|_| Path::new("/").join(path), |rest| Path::new("~").join(rest));
            if outside.path().join(path).is_file() {
                self.add_content(
                    &shown,
                    &Path::new(OUTSIDE_COPIES).join(path),
                    outside.read(path, MAX_FILE_BYTES),
                    &|text| blinder.text(text),
                )?;
            }
        }
        Ok(())
    }

    /// Adds one file of the workspace. Returns whether there is one at that path.
    pub fn add(
        &mut self,
        evidence: &Evidence<'_>,
        path: &Path,
        blinder: &Blinder<'_>,
    ) -> Result<bool, AttemptError> {
        self.is_past_limit |= self.bytes_read > MAX_TOTAL_BYTES;
        if self.is_past_limit {
            return Ok(true);
        }
        let Some(read) = evidence.tree.read_file(path, MAX_FILE_BYTES).transpose() else {
            return Ok(false);
        };
        self.add_content(path, path, read, &|text| blinder.text(text)).map(|()| true)
    }

    pub fn add_content(
        &mut self,
        shown: &Path,
        copy: &Path,
        read: Result<Vec<u8>, IoError>,
        blinded: &dyn Fn(&str) -> String,
    ) -> Result<(), AttemptError> {
        let path = blinded(&shown.to_string_lossy());
        let bytes = match read {
            Err(error) if error.is_too_large() => {
                self.unread.push(format!("the file {path}"));
                self.describe(path, "larger than 50 MiB, and not shown".to_owned());
                return Ok(());
            }
            read => read?,
        };
        self.bytes_read += bytes.len();
        let format = Format::of(shown, &bytes);
        let (note, content) = match format {
            Format::Image => (Some("an image".to_owned()), String::new()),
            Format::Binary => {
                (Some(format!("binary, of {} bytes, and not shown", bytes.len())), String::new())
            }
            _ => match format.text(&bytes).map(|text| blinded(&text)) {
                Ok(text) if format.is_document() => {
                    (Some("a document; this is its text, without its formatting".to_owned()), text)
                }
                Ok(text) if format == Format::Archive => (
                    Some("a zip archive; this lists its files, which are not shown".to_owned()),
                    text,
                ),
                Ok(text) => (text.is_empty().then(|| "empty".to_owned()), text),
                Err(cause) => {
                    self.unread.push(format!("the file {path}"));
                    (Some(format!("not shown, as it could not be read: {cause}")), String::new())
                }
            },
        };
        let copied =
            if matches!(format, Format::Text | Format::Html) { content.as_bytes() } else { &bytes };
        let (parent, name) = self.folder.clear_path(copy)?;
        parent.write_plain(name, copied, false)?;
        self.checksums.push(Checksum::of(copied));
        if format.is_document() || matches!(format, Format::Image | Format::Html) {
            self.visual.push((path.clone(), copy.to_owned(), format));
        }
        self.items.push(Item::File { path, note, content });
        Ok(())
    }

    fn describe(&mut self, path: String, note: String) {
        self.items.push(Item::File { path, note: Some(note), content: String::new() });
    }

    /// Says which pictures are of which file. A model that reads files is told where they are.
    pub fn picture_notes(
        &self,
        attached: &Attached,
        medium: Medium,
    ) -> Result<Vec<Item>, AttemptError> {
        let mut notes = attached.notes.clone();
        for (number, picture) in (1..).zip(&attached.pictures).filter(|_| medium == Medium::Files) {
            let path =
                format!(".pictures/{number}.{}", picture.media_type.trim_start_matches("image/"));
            let (parent, name) = self.folder.clear_path(path.as_ref())?;
            parent.write_plain(name, &picture.bytes(), false)?;
            notes.push(Item::Note {
                text: format!(
                    "To see picture {number}, read {}",
                    self.folder.path().join(&path).display()
                ),
            });
        }
        Ok(notes)
    }

    /// The images, and the pages of the documents. This is slow, so it waits until the judge is really asked.
    pub fn attach(
        &self,
        evidence: Option<&Evidence<'_>>,
        medium: Medium,
    ) -> Result<Attached, AttemptError> {
        if medium == Medium::Json {
            return Ok(Attached::default());
        }
        let (mut attached, mut workspace, mut laid_out) = (Attached::default(), None, 0);
        for (index, (path, copy, format)) in self.visual.iter().enumerate() {
            let room = MAX_PICTURES - attached.pictures.len();
            let most = (room / (self.visual.len() - index).min(MAX_LAID_OUT)).max(1);
            let bytes = || self.folder.read(copy, MAX_FILE_BYTES);
            let pictures = match format {
                _ if room == 0 => Err(format!("only {MAX_PICTURES} pictures can be")),
                Format::Image => Pictures::of_image(&bytes()?, most),
                Format::Pdf => Pictures::of_pdf(&bytes()?, most),
                _ => {
                    let Some(renderer) =
                        Renderer::new(*format, self.context).filter(|_| laid_out < MAX_LAID_OUT)
                    else {
                        continue;
                    };
                    laid_out += 1;
                    // A page may use styles and scripts that the agent left as they were.
                    let whole = evidence
                        .filter(|_| *format == Format::Html && !copy.starts_with(OUTSIDE_COPIES));
                    let folder = match (whole, &mut workspace) {
                        (None, _) => &self.folder,
                        (_, Some(workspace)) => workspace,
                        (Some(evidence), none) => none.insert(evidence.private_copy(false)?),
                    };
                    let (content, pictures) = (bytes()?, renderer.render(folder, copy, most)?);
                    if let Ok(pictures) = &pictures {
                        pictures.keep(self.context.folders.root, &content)?;
                    }
                    pictures
                }
            };
            let text = match pictures {
                Ok(Pictures { first, total }) => {
                    let (from, shown) = (attached.pictures.len() + 1, first.len());
                    attached.pictures.extend(first);
                    let extent = match format {
                        Format::Html => "the top of it in a browser that has no network".to_owned(),
                        _ if shown < total => {
                            format!("only the first {shown} of its {total} pages or strips")
                        }
                        Format::Image => "all of it".to_owned(),
                        _ => format!("all {total} of its pages"),
                    };
                    format!(
                        "Pictures {from} to {} are of {path}, and show {extent}.",
                        attached.pictures.len()
                    )
                }
                Err(cause) => format!("No picture of {path} is shown, as {cause}."),
            };
            attached.notes.push(Item::Note { text });
        }
        Ok(attached)
    }
}
