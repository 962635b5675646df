//! The files that an agent makes, as text and as pictures. Each parser runs in a process of its own, within limits.

mod layout;
mod office;
mod pdf;
mod pictures;
mod sheet;

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use testbay_base::text::Decoded;

pub(super) use layout::Renderer;
pub(crate) use pictures::{Picture, Pictures};

/// A larger file is not read.
pub(crate) const MAX_FILE_BYTES: u64 = 50 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_MEMORY: u64 = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Html,
    Image,
    Pdf,
    /// Word or PowerPoint.
    Office,
    Spreadsheet,
    Archive,
    Binary,
}

impl Format {
    pub fn of(path: &Path, bytes: &[u8]) -> Self {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match (bytes, &*extension) {
            ([b'%', b'P', b'D', b'F', b'-', ..], _) => Self::Pdf,
            ([b'P', b'K', 3, 4, ..], "docx" | "docm" | "dotx" | "pptx" | "pptm" | "potx") => {
                Self::Office
            }
            (
                [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, ..],
                "xlsx" | "xlsm" | "xltx" | "xlsb" | "xls" | "ods",
            ) => Self::Spreadsheet,
            ([b'P', b'K', 3, 4, ..], _) => Self::Archive,
            _ if image::guess_format(bytes).is_ok_and(|format| format.reading_enabled()) => {
                Self::Image
            }
            _ if Decoded::new(bytes).text.contains('\0') => Self::Binary,
            (_, "html" | "htm" | "svg") => Self::Html,
            _ => Self::Text,
        }
    }

    /// Whether its text has to be extracted.
    pub fn is_document(self) -> bool {
        matches!(self, Self::Pdf | Self::Office | Self::Spreadsheet)
    }

    /// A document's text keeps its headings, tables, slides, pages, cells and formulas. An archive's lists its files.
    /// The error says why there is none.
    pub fn text(self, bytes: &[u8]) -> Result<String, String> {
        match self {
            Self::Pdf => within_limits(|| pdf::text(bytes)),
            Self::Office => within_limits(|| office::text(bytes)),
            Self::Spreadsheet => within_limits(|| sheet::text(bytes)),
            Self::Archive => within_limits(|| archive_text(bytes)),
            Self::Text | Self::Html | Self::Image | Self::Binary => {
                Ok(Decoded::new(bytes).text.into_owned())
            }
        }
    }
}

type Parsed<T> = Result<T, Box<dyn std::error::Error>>;

fn within_limits<T: Serialize + DeserializeOwned>(
    parse: impl FnOnce() -> Parsed<T>,
) -> Result<T, String> {
    let work = || {
        let parsed =
            serde_json::to_vec(&parse().map_err(|error| format!("{:.300}", error.to_string())))
                .unwrap_or_default();
        if parsed.len() as u64 > MAX_FILE_BYTES { Vec::new() } else { parsed }
    };
    let answer = testbay_base::process::run_forked(MAX_TIME, MAX_MEMORY, work)
        .map_err(|error| error.to_string())?;
    let beyond = || {
        Err("it is damaged, or takes more than 30 seconds, 1 GiB of memory or 50 MiB of text"
            .to_owned())
    };
    answer.and_then(|answer| serde_json::from_slice(&answer).ok()).unwrap_or_else(beyond)
}

fn archive_text(bytes: &[u8]) -> Parsed<String> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let count = archive.len();
    let line = |index| {
        let file = archive.by_index_raw(index)?;
        Ok(format!("{} ({} bytes)\n", String::from_utf8_lossy(file.name_raw()), file.size()))
    };
    (0..count).map(line).collect()
}
