//! A workbook as text: a heading for each sheet, and a line for each row that is in use.

use std::collections::BTreeMap;
use std::io::Cursor;

use calamine::{Data, Reader, SheetVisible};

use super::Parsed;

const NO_VALUE: &str = "no stored value";

pub(super) fn text(bytes: &[u8]) -> Parsed<String> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes))?;
    let mut text = String::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        let hidden = if sheet.visible == SheetVisible::Visible { "" } else { " (hidden)" };
        text += &format!("## Sheet {}{hidden}\n", sheet.name);
        if sheet.typ != calamine::SheetType::WorkSheet {
            continue;
        }
        let (values, formulas) =
            (workbook.worksheet_range(&sheet.name)?, workbook.worksheet_formula(&sheet.name)?);
        let place = |start: Option<(u32, u32)>, row: usize, column: usize| {
            let (top, left) = start.unwrap_or_default();
            (top as usize + row, left as usize + column)
        };
        let mut cells: BTreeMap<_, _> = values
            .used_cells()
            .map(|(row, column, value)| (place(values.start(), row, column), shown(value)))
            .collect();
        for (row, column, formula) in formulas.used_cells() {
            let cell = cells.entry(place(formulas.start(), row, column)).or_default();
            // Libraries such as openpyxl store a formula without its result.
            let value = if cell.is_empty() { NO_VALUE } else { cell.as_str() };
            *cell = format!("={} ({value})", formula.trim_start_matches('='));
        }
        for row in
            Vec::from_iter(cells).chunk_by(|((first, _), _), ((second, _), _)| first == second)
        {
            let row = row.iter().map(|((row, column), cell)| {
                format!("{}{}: {cell}", column_name(*column), row + 1)
            });
            text += &(row.collect::<Vec<_>>().join(" | ") + "\n");
        }
        text += "\n";
    }
    text.extend(
        workbook
            .defined_names()
            .iter()
            .map(|(name, formula)| format!("Defined name {name}: {formula}\n")),
    );
    if text.contains(NO_VALUE) {
        text += "A spreadsheet program calculates a formula with no stored value when it opens the file, so a picture shows one.\n";
    }
    Ok(text)
}

fn shown(value: &Data) -> String {
    match value {
        Data::DateTime(time) if time.is_datetime() => time.as_datetime().map_or_else(
            || time.to_string(),
            |time| time.to_string().trim_end_matches(" 00:00:00").to_owned(),
        ),
        other => other.to_string(),
    }
}

fn column_name(index: usize) -> String {
    let before = (index / 26).checked_sub(1).map(column_name).unwrap_or_default();
    format!("{before}{}", char::from(b'A' + (index % 26) as u8))
}

#[test]
fn columns_are_named_as_in_excel() {
    assert_eq!([0, 25, 26, 701, 702].map(column_name), ["A", "Z", "AA", "ZZ", "AAA"]);
}
