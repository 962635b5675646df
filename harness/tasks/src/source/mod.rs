//! Finding tasks, wherever they are written, and turning them into one [`TaskSet`].

mod catalog;
mod examples;
mod foreign;
mod listing;
mod manifest;
mod pack;
mod pick;
mod pin;
mod selection;
pub(crate) mod suite;

use std::path::Path;
use std::rc::Rc;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;

use crate::pack::{Consent, Version};
use crate::workspace::TaskSet;
use pick::Pick;

pub use catalog::Catalog;
pub use listing::{Filter, Listing, Shown, TaskListing, list, list_cases, show};
pub use pin::pin;
pub use selection::{Selection, select, select_cases};
#[cfg(feature = "lint")]
pub use suite::suite_faults;
pub use suite::{
    PassedOver, ShownCase, ShownCheck, ShownSuite, Suite, SuiteFormat, SuiteProblem, Survey,
    find_suites, retain_changed, show_suites, survey, write_starter_suite,
};

/// One place that tasks come from. Each kind is one file.
trait TaskSource {
    /// Tells sources apart. Those with the same key are opened once, however many references name them.
    fn key(&self) -> String;

    /// Lists and pins the picked tasks. It runs nothing.
    fn open(
        &self,
        picks: &[Pick],
        catalog: &Catalog<'_>,
        monitor: &Monitor,
    ) -> Result<Opened, Error>;

    /// False if it is sure to have no such task, as far as that is known without opening it.
    fn may_have(&self, _pick: &Pick, _catalog: &Catalog<'_>) -> bool {
        true
    }

    /// The installed pack that it is, which the lock must then name.
    fn pack_version(&self) -> Option<&Version> {
        None
    }
}

/// Looks for tasks of one kind at a path, which is absolute and has no symlinks.
type Finder = fn(&Path, &Catalog<'_>) -> Result<Option<Found>, Error>;

/// The sources that a path can name. The first that finds tasks there is used.
const PATH_SOURCES: &[Finder] = &[foreign::find, manifest::find, suite::find];

/// What a reference means: a source, and which of its tasks.
#[derive(Clone)]
struct Found {
    source: Rc<dyn TaskSource>,
    pick: Pick,
}

impl Found {
    fn new(source: impl TaskSource + 'static, pick: Pick) -> Self {
        Self { source: Rc::new(source), pick }
    }
}

struct Opened {
    tasks: TaskSet,
    /// What the user must approve before these tasks may run.
    consent: Option<Consent>,
}

impl From<TaskSet> for Opened {
    fn from(tasks: TaskSet) -> Self {
        Self { tasks, consent: None }
    }
}
