//! What the judge is shown of one attempt. It serializes to the standard input of a judge's `command`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use testbay_base::fs::Dir;
use testbay_base::progress::Monitor;
use testbay_base::text::Decoded;
use testbay_base::tree::Checksum;
use testbay_base::tree::capture::Capture;
use testbay_runs::transcript::Entry;
use testbay_tasks::model::{Focus, JudgeCheck};

use super::blind::Blinder;
use super::budget::{LEAST_BYTES, cut, cut_list, fair_share};
use crate::attempt::AttemptError;
use crate::grade::{Evidence, GradeContext};

const VERSION: u32 = 1;
/// A larger file is named, but neither read nor copied.
const MAX_FILE_BYTES: u64 = 10 << 20;
/// The most that is read of all files together.
const MAX_TOTAL_FILE_BYTES: usize = 64 << 20;
/// The model services refuse a larger image.
const MAX_IMAGE_BYTES: usize = 3 << 20;
const MAX_IMAGES: usize = 8;
/// Folders that tools fill, whose files would crowd out the agent's own.
const GENERATED: [&str; 4] = ["node_modules", "__pycache__", "site-packages", ".pytest_cache"];

#[derive(Serialize)]
pub(in crate::grade) struct Question {
    version: u32,
    pub(super) prompt: String,
    pub(super) follow_ups: Vec<String>,
    pub(super) expected_output: Option<String>,
    pub(super) answer: String,
    pub(super) earlier_messages: Vec<String>,
    pub(super) tool_calls: Vec<ShownCall>,
    /// A folder that holds the files which the agent added or changed.
    pub(super) files_dir: PathBuf,
    pub(super) removed_files: Vec<String>,
    pub(super) assertions: Vec<String>,
    /// The parts that did not fit, and were cut.
    pub(super) evidence_cut: Vec<String>,
    #[serde(skip)]
    pub(super) files: Vec<ShownFile>,
}

#[derive(Serialize)]
pub(super) struct ShownCall {
    name: String,
    input: Value,
    output: String,
    is_error: bool,
}

pub(super) struct ShownFile {
    pub path: String,
    pub content: FileContent,
}

pub(super) enum FileContent {
    Text(String),
    Image {
        media_type: &'static str,
        bytes: Vec<u8>,
    },
    /// Words in place of the content, such as "binary, 300 bytes".
    Described(String),
}

impl Question {
    /// The inner error is why the check fails without asking, such as that its file is missing.
    pub fn new(
        check: &JudgeCheck,
        evidence: &Evidence<'_>,
        max_bytes: usize,
        context: GradeContext<'_>,
    ) -> Result<Result<Self, String>, AttemptError> {
        let GradeContext { task, folders, monitor, .. } = context;
        let transcript = evidence.transcript()?;
        let blinder = Blinder::new(evidence.skills, &check.assertions, context);
        let files_dir = folders.temp_dir()?;
        let mut question = Self {
            version: VERSION,
            prompt: Decoded::new(task.prompt(monitor)?.unwrap_or_default()).text.into_owned(),
            follow_ups: transcript.follow_ups().cloned().collect(),
            expected_output: task.config.expected_output.clone(),
            answer: String::new(),
            earlier_messages: Vec::new(),
            tool_calls: Vec::new(),
            files_dir: files_dir.path().to_owned(),
            removed_files: Vec::new(),
            assertions: check.assertions.clone(),
            evidence_cut: Vec::new(),
            files: Vec::new(),
        };
        let focus = check.focus.as_ref();
        if matches!(focus, None | Some(Focus::Answer | Focus::Trace)) {
            question.answer = blinder.text(&transcript.answer);
        }
        if matches!(focus, None | Some(Focus::Trace)) {
            question.earlier_messages = transcript
                .before_answer()
                .filter_map(|entry| {
                    if let Entry::Agent(text) = entry { Some(blinder.text(text)) } else { None }
                })
                .collect();
            let calls = transcript.tool_calls().filter_map(|call| blinder.call(call));
            question.tool_calls = calls
                .map(|call| ShownCall {
                    name: call.name,
                    input: call.input,
                    output: call.output,
                    is_error: call.is_error,
                })
                .collect();
            if transcript.is_truncated {
                question.evidence_cut.push("the events past 16 MiB".to_owned());
            }
        }
        match focus {
            None => question.add_changed_files(evidence, &files_dir, &blinder)?,
            Some(Focus::CreatedFiles) => {
                let listed = |path: &Path| ShownFile {
                    path: path.display().to_string(),
                    content: FileContent::Described("created".to_owned()),
                };
                question.files = evidence.tree.created().map(listed).collect();
            }
            Some(Focus::File(path)) => {
                match read_file(path.as_str().as_ref(), evidence, &files_dir, &blinder)? {
                    None => return Ok(Err(format!("found no file `{path}`"))),
                    Some(FileContent::Described(what)) => {
                        return Ok(Err(format!("cannot show the judge `{path}`, which is {what}")));
                    }
                    Some(content) => {
                        question.files.push(ShownFile { path: path.to_string(), content })
                    }
                }
            }
            Some(Focus::Answer | Focus::Trace) => {}
        }
        if let Some(baseline) = &check.baseline {
            let mut baseline = baseline.clone();
            if cut(&mut baseline, max_bytes / 2) {
                question.evidence_cut.push("the baseline".to_owned());
            }
            question.expected_output =
                Some(format!("The transcript of a baseline run:\n{baseline}"));
            question.assertions = check
                .assertions
                .iter()
                .map(|criteria| {
                    format!(
                        "The agent meets this at least as well as the baseline run does: {criteria}"
                    )
                })
                .collect();
        }
        question.fit(max_bytes);
        Ok(Ok(question))
    }

    pub(super) fn images(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        self.files.iter().filter_map(|file| match &file.content {
            FileContent::Image { media_type, bytes } => Some((*media_type, &bytes[..])),
            _ => None,
        })
    }

    /// Covers all that the judge is shown, except for the assertions.
    pub(super) fn evidence_checksum(&self, monitor: &Monitor) -> Result<Checksum, AttemptError> {
        let mut shown = serde_json::json!(self);
        (shown["assertions"], shown["files_dir"]) = (Value::Null, Value::Null);
        let names: Vec<_> = self.files.iter().map(|file| &file.path).collect();
        let copies = Capture { hashes: &|_| true, ..Capture::list() }
            .run(&Dir::open(&self.files_dir)?, monitor)?;
        let contents: Vec<_> = copies.entries.values().map(|entry| entry.digest).collect();
        Ok(Checksum::of_settings(&(shown, names, contents)))
    }

    fn add_changed_files(
        &mut self,
        evidence: &Evidence<'_>,
        files_dir: &Dir,
        blinder: &Blinder<'_>,
    ) -> Result<(), AttemptError> {
        let is_own = |path: &Path| {
            !path.iter().any(|name| GENERATED.iter().any(|generated| name == *generated))
        };
        let mut changes: Vec<_> =
            evidence.tree.changes_outside_git().filter(|change| is_own(&change.path)).collect();
        // Shallow files first, so that a build folder cannot use up the limits before them.
        changes.sort_by_cached_key(|change| change.path.iter().count());
        let (mut bytes_read, mut images) = (0, 0);
        for change in changes {
            let path = blinder.text(&change.path.to_string_lossy());
            if change.after.is_none() {
                self.removed_files.push(path);
                continue;
            }
            if bytes_read > MAX_TOTAL_FILE_BYTES {
                self.evidence_cut.push("the files past 64 MiB".to_owned());
                break;
            }
            let content = read_file(&change.path, evidence, files_dir, blinder)?;
            let mut content =
                content.unwrap_or_else(|| FileContent::Described("a symlink".to_owned()));
            bytes_read += files_dir
                .path()
                .join(&change.path)
                .metadata()
                .map_or(0, |file| file.len() as usize);
            if matches!(content, FileContent::Image { .. }) {
                images += 1;
                if images > MAX_IMAGES {
                    content = FileContent::Described("an image".to_owned());
                    self.evidence_cut.push(format!("the file {path}"));
                }
            }
            self.files.push(ShownFile { path, content });
        }
        Ok(())
    }

    /// The reply, the earlier messages, the calls and the files each get a fair share of `max_bytes`,
    /// and so does each item within those.
    fn fit(&mut self, max_bytes: usize) {
        let call_sizes = |calls: &[ShownCall]| -> Vec<usize> {
            calls
                .iter()
                .flat_map(|call| [call.input.to_string().len(), call.output.len()])
                .collect()
        };
        let text_size = |file: &ShownFile| {
            if let FileContent::Text(text) = &file.content { text.len() } else { 0 }
        };
        let sizes = [
            self.answer.len(),
            self.earlier_messages.iter().map(String::len).sum(),
            call_sizes(&self.tool_calls).iter().sum(),
            self.files.iter().map(|file| text_size(file) + file.path.len()).sum(),
        ];
        let budget = fair_share(sizes, max_bytes);
        let most_items = (budget.min(max_bytes) / LEAST_BYTES).max(2);
        if cut(&mut self.answer, budget) {
            self.evidence_cut.push("the reply".to_owned());
        }

        let mut is_cut = sizes[1] > budget && cut_list(&mut self.earlier_messages, most_items);
        let share = fair_share(self.earlier_messages.iter().map(String::len), budget);
        self.earlier_messages.iter_mut().for_each(|text| is_cut |= cut(text, share));
        if is_cut {
            self.evidence_cut.push("the earlier messages".to_owned());
        }

        let mut is_cut = cut_list(&mut self.tool_calls, most_items);
        let share = fair_share(call_sizes(&self.tool_calls), budget);
        for call in &mut self.tool_calls {
            let mut input = call.input.to_string();
            if cut(&mut input, share) {
                call.input = input.into();
                is_cut = true;
            }
            is_cut |= cut(&mut call.output, share);
        }
        if is_cut {
            self.evidence_cut.push("the tool calls".to_owned());
        }

        if self.files.len() + self.removed_files.len() > most_items {
            self.files.truncate(most_items);
            self.removed_files.truncate(most_items);
            self.evidence_cut.push("the list of files".to_owned());
        }
        let share = fair_share(self.files.iter().map(text_size), budget);
        for file in &mut self.files {
            if let FileContent::Text(text) = &mut file.content
                && cut(text, share)
            {
                self.evidence_cut.push(format!("the file {}", file.path));
            }
        }
    }
}

/// Reads one file of the final tree, and copies it into `files_dir`. `None` if there is no such file.
fn read_file(
    path: &Path,
    evidence: &Evidence<'_>,
    files_dir: &Dir,
    blinder: &Blinder<'_>,
) -> Result<Option<FileContent>, AttemptError> {
    let bytes = match evidence.tree.read_file(path, MAX_FILE_BYTES) {
        Ok(Some(bytes)) => bytes,
        Ok(None) => return Ok(None),
        Err(error) if error.is_too_large() => {
            return Ok(Some(FileContent::Described("larger than 10 MiB".to_owned())));
        }
        Err(error) => return Err(error.into()),
    };
    let (parent, name) = files_dir.clear_path(path)?;
    let decoded = Decoded::new(&bytes).text;
    let media_type = image_type(&bytes);
    if media_type.is_none() && !decoded.contains('\0') && !bytes.starts_with(b"%PDF-") {
        let text = blinder.text(&decoded);
        parent.write_plain(name, text.as_bytes(), false)?;
        return Ok(Some(FileContent::Text(text)));
    }
    parent.write_plain(name, &bytes, false)?;
    Ok(Some(match media_type {
        Some(media_type) if bytes.len() <= MAX_IMAGE_BYTES => {
            FileContent::Image { media_type, bytes }
        }
        Some(_) => FileContent::Described("an image larger than 3 MiB".to_owned()),
        None => FileContent::Described(format!("binary, of {} bytes", bytes.len())),
    }))
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
