//! Each file that an agent made, in the form that shows it as itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde_json::{Value, json};
use testbay_base::fs::Dir;

use super::markdown;
use crate::grade::document::{Format, Picture, Pictures};
use crate::work::MadeFile;

const MAX_FILES: usize = 300;
const MAX_PAGES: usize = 12;
const MAX_ROWS: usize = 500;
const MAX_COLUMNS: usize = 100;
const MAX_TEXT_BYTES: usize = 512 << 10;

/// The files as the page reads them, in about `room` bytes. A file that does not fit is only named.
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
        (_, "csv" | "tsv") => vec![("tables", json!([["", rows(&text, &extension)]]))],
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

fn rows(text: &str, extension: &str) -> Vec<Vec<String>> {
    let delimiter = match extension {
        "tsv" => b'\t',
        _ => text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b','),
    };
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

/// The judge's text of a workbook as a title and a grid for each sheet.
fn sheets(text: &str) -> Value {
    // The workbook's defined names follow its last sheet, and are no part of a cell.
    let cells = text.split_once("\nDefined name ").map_or(text, |(cells, _)| cells);
    format!("\n{cells}").split("\n## Sheet ").skip(1).map(sheet).collect()
}

/// The grid has only the rows and columns that are in use.
fn sheet(text: &str) -> Value {
    static CELL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:\n| \| )([A-Z]{1,3})(\d+): ").expect("the pattern is valid")
    });
    let mut parts = CELL.split(text);
    let title = parts.next().unwrap_or_default().trim();
    let mut rows = BTreeMap::<u32, BTreeMap<_, _>>::new();
    for (place, value) in CELL.captures_iter(text).zip(parts) {
        let (_, [column, row]) = place.extract();
        // The length comes first, so that Z sorts before AA.
        let cells = rows.entry(row.parse().unwrap_or(0)).or_default();
        cells.insert((column.len(), column), value.trim_end());
    }
    let columns = BTreeSet::from_iter(rows.values().flat_map(BTreeMap::keys));
    let columns = || columns.iter().copied().take(MAX_COLUMNS);
    let header = Vec::from_iter([""].into_iter().chain(columns().map(|(_, name)| *name)));
    let mut grid = vec![json!(header)];
    for (number, row) in rows.iter().take(MAX_ROWS) {
        let cells = columns().map(|column| row.get(column).copied().unwrap_or_default());
        grid.push([number.to_string().as_str()].into_iter().chain(cells).collect());
    }
    grid.extend((rows.len() > MAX_ROWS).then(|| json!(["…"])));
    json!([title, grid])
}

#[test]
fn a_workbooks_text_becomes_a_grid() {
    let grid = json!([["", "A", "B"], ["1", "Item", "a | b"], ["4", "", "=SUM(B2:B3) (7)"]]);
    assert_eq!(
        sheets(
            "## Sheet One\nA1: Item | B1: a | b\nB4: =SUM(B2:B3) (7)\n\n## Sheet Two\n\nDefined name n: A1\n"
        ),
        json!([["One", grid], ["Two", [[""]]]])
    );
}

#[test]
fn a_comma_does_not_split_a_tab_separated_cell() {
    assert_eq!(rows("a, b\tc\n", "tsv"), [["a, b", "c"]]);
}
