//! The example tasks that are built into the binary.

use std::path::PathBuf;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::text::located::Document;

use super::manifest::open_generated;
use super::{Catalog, Opened, Pick, TaskSource};
use crate::manifest::Project;
use crate::model::{Id, Task};
use crate::pack::EXAMPLES;
use crate::workspace::write_new;

pub(super) struct Examples;

impl TaskSource for Examples {
    fn key(&self) -> String {
        EXAMPLES.to_owned()
    }

    fn open(
        &self,
        picks: &[Pick],
        catalog: &Catalog<'_>,
        monitor: &Monitor,
    ) -> Result<Opened, Error> {
        let mut tasks = open_generated(picks, EXAMPLES, monitor, |into| {
            for (path, content) in catalog.examples {
                write_new(into, path.as_ref(), content, &mut Vec::new())?;
            }
            Ok(())
        })?;
        tasks.set_pack(&Id::like(EXAMPLES), EXAMPLES);
        Ok(tasks.into())
    }

    fn may_have(&self, pick: &Pick, catalog: &Catalog<'_>) -> bool {
        tasks(catalog).is_ok_and(|all| all.iter().any(|task| pick.matches(task)))
    }
}

/// The examples' settings. Nothing is written to disk.
pub(super) fn tasks(catalog: &Catalog<'_>) -> Result<Vec<Task>, Error> {
    let Some((name, text)) = catalog.examples.iter().find(|(path, _)| *path == "testbay.toml")
    else {
        return Ok(Vec::new());
    };
    Ok(Project::parse(PathBuf::new(), Document::new(name.as_ref(), text.as_bytes())?)?.tasks)
}
