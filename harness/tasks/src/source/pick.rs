//! Choosing among one source's tasks.

use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::text::{printable, suggest};

use crate::model::{Asset, Task};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Pick {
    All,
    Id(String),
    /// The tasks with files at or beneath this path of their project.
    Beneath(PathBuf),
}

impl Pick {
    pub fn matches(&self, task: &Task) -> bool {
        match self {
            Self::All => true,
            Self::Id(id) => task.id.as_str() == id,
            Self::Beneath(folder) => {
                let sources = task.assets.iter().filter_map(Asset::source);
                folder == Path::new(task.id.as_str())
                    || sources
                        .chain(task.prompt_file())
                        .any(|path| path.as_path().starts_with(folder))
            }
        }
    }
}

/// The ids of the tasks that match any pick. A pick that matches none is an error that names `owner`.
pub(super) fn picked_ids(
    tasks: &[Task],
    picks: &[Pick],
    owner: &str,
) -> Result<Vec<String>, Error> {
    for pick in picks.iter().filter(|pick| !tasks.iter().any(|task| pick.matches(task))) {
        let wanted = match pick {
            Pick::All => continue,
            Pick::Id(id) => id.clone(),
            Pick::Beneath(folder) => folder.to_string_lossy().into_owned(),
        };
        let hint = suggest(&wanted, &tasks.iter().map(|task| task.id.as_str()).collect::<Vec<_>>());
        let (owner, wanted) = (printable(owner), printable(&wanted));
        return Err(Error::usage(format!("{owner} has no task `{wanted}`; {hint}")));
    }
    let picked = tasks.iter().filter(|task| picks.iter().any(|pick| pick.matches(task)));
    Ok(picked.map(|task| task.id.to_string()).collect())
}
