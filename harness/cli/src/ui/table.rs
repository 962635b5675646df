//! Columns of text for a terminal.

use std::fmt;

use anstyle::Style;
use testbay_base::text::printable;
use unicode_width::UnicodeWidthStr;

use super::BOLD;

/// Every cell is made printable. Without rows it displays as nothing.
pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut table = Self(Vec::new());
        table.add(header);
        table
    }

    pub fn add(&mut self, row: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.push(row.into_iter().map(|cell| printable(cell.as_ref()).into_owned()).collect());
    }
}

impl FromIterator<Vec<String>> for Table {
    fn from_iter<I: IntoIterator<Item = Vec<String>>>(rows: I) -> Self {
        let mut table = Self(Vec::new());
        rows.into_iter().for_each(|row| table.add(row));
        table
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            self.0.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
        for (index, row) in self.0.iter().enumerate().filter(|_| self.0.len() > 1) {
            let padded = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width() + 2)));
            let style = if index == 0 { BOLD } else { Style::new() };
            writeln!(f, "{style}{}{style:#}", padded.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}
