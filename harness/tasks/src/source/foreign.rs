//! A folder in another tool's format, which an importer converts each time it is opened.

use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::progress::Monitor;

use super::manifest::open_generated;
use super::{Catalog, Found, Opened, Pick, TaskSource};
use crate::import::{self, Format};

/// The file that marks a folder as being of each format.
const MARKERS: [(&str, Format); 3] = [
    ("task.toml", Format::Harbor),
    ("challenge.yaml", Format::Patchground),
    ("pack.yaml", Format::Patchground),
];

struct ForeignFolder {
    folder: PathBuf,
    format: Format,
}

pub(super) fn find(path: &Path, _: &Catalog<'_>) -> Result<Option<Found>, Error> {
    if ["testbay.toml", "testbay.json"].iter().any(|name| path.join(name).exists()) {
        return Ok(None);
    }
    let marked = MARKERS.into_iter().find(|(marker, _)| path.join(marker).is_file());
    Ok(marked.map(|(_, format)| {
        Found::new(ForeignFolder { folder: path.to_owned(), format }, Pick::All)
    }))
}

impl TaskSource for ForeignFolder {
    fn key(&self) -> String {
        format!("foreign {}", self.folder.display())
    }

    fn open(&self, picks: &[Pick], _: &Catalog<'_>, monitor: &Monitor) -> Result<Opened, Error> {
        let request = import::Request::new(self.format, &self.folder);
        let mut tasks = open_generated(picks, &self.folder.to_string_lossy(), monitor, |into| {
            import::convert(&request, into, monitor)?;
            Ok(())
        })?;
        tasks.set_origin(&self.folder);
        Ok(tasks.into())
    }
}
