//! Each file that an agent made, in the form that shows it as itself.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use testbay_base::fs::Dir;

use super::markdown;
use crate::grade::document::{Format, Picture, Pictures};
use crate::work::MadeFile;

const MAX_FILES: usize = 300;
const MAX_PAGES: usize = 12;
const MAX_ROWS: usize = 500;
const MAX_TEXT_BYTES: usize = 512 << 10;

/// They take about `room` bytes. A file that does not fit is only named.
pub(super) fn documents(files: &[MadeFile], attempt: &Dir, mut room: usize) -> Value {
    let document = |file: &MadeFile| {
        let mut document = json!({ "path": file.path.to_string_lossy(), "action": file.action, "size": file.content.as_ref().map(Vec::len) });
        let mut add = |key: &str, value: Value| {
            if let Some(left) = room.checked_sub(value.to_string().len()) {
                (room, document[key]) = (left, value);
            }
            room
        };
        let left = add("diff", json!(file.diff));
        if let Some(content) = file.content.as_ref().filter(|content| content.len() < left) {
            add("data", STANDARD.encode(content).into());
            for (key, value) in shown(file, content, attempt) {
                add(key, value);
            }
        }
        document
    };
    json!({ "shown": Vec::from_iter(files.iter().take(MAX_FILES).map(document)), "more": files.len().saturating_sub(MAX_FILES) })
}

fn shown(file: &MadeFile, content: &[u8], attempt: &Dir) -> Vec<(&'static str, Value)> {
    let format = Format::of(&file.path, content);
    let extension = file.path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if let Some(kind) = image::guess_format(content).ok().filter(|_| format == Format::Image) {
        return vec![("image", kind.to_mime_type().into())];
    }
    let mut text = match format.text(content) {
        _ if format == Format::Binary => return Vec::new(),
        Ok(text) => text,
        Err(cause) => return vec![("problem", format!("It cannot be read: {cause}.").into())],
    };
    let is_cut = text.len() > MAX_TEXT_BYTES;
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    let mut parts = match (format, &*extension) {
        (Format::Html, "svg") => vec![("image", "image/svg+xml".into()), ("text", text.into())],
        (Format::Html, _) => vec![("is_page", true.into()), ("text", text.into())],
        (Format::Office, _) | (_, "md" | "markdown") => vec![("markdown", markdown::tokens(&text))],
        (Format::Spreadsheet, _) => vec![("tables", sheets(&text))],
        (_, "csv" | "tsv") => vec![("tables", json!([["", rows(&text)]]))],
        _ => vec![("text", text.into())],
    };
    parts.extend(is_cut.then(|| ("problem", "Only its start is shown.".into())));
    let pages = match format {
        Format::Pdf => Pictures::of_pdf(content, MAX_PAGES).ok(),
        _ => Pictures::kept(attempt, content),
    };
    parts.extend(pages.map(|Pictures { first, total }| {
        let address =
            |picture: &Picture| format!("data:{};base64,{}", picture.media_type, picture.base64);
        ("pages", json!({ "first": Vec::from_iter(first.iter().map(address)), "total": total }))
    }));
    parts
}

fn rows(text: &str) -> Vec<Vec<String>> {
    let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let mut records = reader.into_records().flatten();
    let mut rows = Vec::from_iter(
        records.by_ref().take(MAX_ROWS).map(|record| record.iter().map(str::to_owned).collect()),
    );
    rows.extend(records.next().map(|_| vec!["…".to_owned()]));
    rows
}

/// The judge's text of a workbook as a title and a grid for each sheet. Only the rows and columns in use are there.
fn sheets(text: &str) -> Value {
    static CELL: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"(?:\n| \| )([A-Z]{1,3})(\d+): ").expect("the pattern is valid")
    });
    let sheet = |text: &str| {
        let mut parts = CELL.split(text);
        let title = parts.next().unwrap_or_default().trim().to_owned();
        let mut rows = std::collections::BTreeMap::<u32, std::collections::BTreeMap<_, _>>::new();
        for (place, value) in CELL.captures_iter(text).zip(parts) {
            rows.entry(place[2].parse().unwrap_or(0))
                .or_default()
                .insert((place[1].len(), place[1].to_owned()), value.trim_end());
        }
        let columns =
            std::collections::BTreeSet::from_iter(rows.values().flat_map(|row| row.keys()));
        let columns = Vec::from_iter(columns.into_iter().take(MAX_ROWS / 5));
        let mut grid = vec![Vec::from_iter(
            [String::new()].into_iter().chain(columns.iter().map(|(_, name)| name.clone())),
        )];
        for (number, row) in rows.iter().take(MAX_ROWS) {
            grid.push(
                [number.to_string()]
                    .into_iter()
                    .chain(
                        columns
                            .iter()
                            .map(|column| row.get(*column).copied().unwrap_or_default().to_owned()),
                    )
                    .collect(),
            );
        }
        grid.extend((rows.len() > MAX_ROWS).then(|| vec!["…".to_owned()]));
        json!([title, grid])
    };
    format!("\n{text}").split("\n## Sheet ").skip(1).map(sheet).collect()
}

#[test]
fn a_workbooks_text_becomes_a_grid() {
    let grid = json!([["", "A", "B"], ["1", "Item", "a | b"], ["4", "", "=SUM(B2:B3) (7)"]]);
    assert_eq!(
        sheets("## Sheet One\nA1: Item | B1: a | b\nB4: =SUM(B2:B3) (7)\n\n## Sheet Two\n"),
        json!([["One", grid], ["Two", [[""]]]])
    );
}
