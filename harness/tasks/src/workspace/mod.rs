//! Pinning tasks, and handing out verified copies of them.

mod clean;
mod external;
mod identity;
pub mod init;
mod masking;
mod mismatch;
mod output;
mod pin;
mod pin_image;
mod pinned_files;
mod plan;
pub(crate) mod portability;
mod prepare;
mod record;
mod resolved_task;
pub(crate) mod sources;
mod staging;
mod task_set;
mod testbed;
mod verify;
mod worth;

pub use clean::{CleanOptions, Cleaned, SNAPSHOTS, clean};
pub use external::{ExternalFolder, ExternalRoot, move_folder};
pub use identity::{ATTEMPT_PREFIX, CELLS, Identity, REVIEWS, RunId, RunIdError, TRIAL_PREFIX};
pub use init::write_new;
pub use masking::{Unmasked, find_text, is_masked, is_named_like_key};
use mismatch::{Mismatch, Mismatches, not_pinned};

pub use output::Output;
pub(crate) use pin::unusable_tasks;
pub use pin::{PartChanges, PinState, Pinned, PinnedSkill, PinnedSummary, pin};
pub use pinned_files::PinnedFiles;
pub use plan::{Request, cells};
pub use prepare::{PreparedRun, prepare, seed, write_record};
pub use record::{Prepared, RECORD, SESSION, WORKSPACE};
pub use resolved_task::{HISTORY, PLACEHOLDER, ResolvedTask, SCAFFOLD_VARIABLE};
pub use sources::Part;
pub use staging::{StagingDir, recover};
pub use task_set::{SkippedCase, TaskSet};
pub use testbed::{Provenance, Testbed};
pub use verify::{Verified, verify_attempt, verify_sources};

#[cfg(test)]
mod tests;
