//! Pinning tasks, and handing out verified copies of them.

mod clean;
mod external;
mod identity;
pub(crate) mod init;
mod masking;
mod mismatch;
mod output;
mod pin;
mod pin_image;
mod pinned_files;
mod plan;
mod portability;
mod prepare;
mod record;
mod resolved_task;
mod skill_history;
mod skill_set;
mod skills;
mod sources;
mod staging;
mod task_set;
mod testbed;
mod verify;
mod worth;

pub(crate) use clean::SNAPSHOTS;
pub use clean::{CleanOptions, Cleaned, clean};
pub use identity::{Identity, RunId, RunIdError};
pub(crate) use init::write_new;
use mismatch::{Mismatch, Mismatches, not_pinned};
pub(crate) use pin::unusable_tasks;
pub use pin::{PartChanges, PinState, Pinned, PinnedSkill, PinnedSummary, pin};
pub use plan::Request;
pub use prepare::{PreparedRun, prepare};
pub use record::Prepared;
pub(crate) use record::RECORD;
pub(crate) use skill_history::{SkillHistory, resolve_revision};
pub use staging::recover;
pub use task_set::{SkippedCase, TaskOutline, TaskSet};
pub use testbed::Provenance;
pub use verify::{Verified, verify_attempt, verify_sources};
pub(crate) use {
    external::{ExternalFolder, ExternalRoot, move_folder},
    identity::{ATTEMPT_PREFIX, CELLS, TRIAL_PREFIX},
    masking::{Unmasked, find_text, is_masked, is_named_like_key},
    output::Output,
    pinned_files::PinnedFiles,
    plan::cells,
    prepare::{seed, write_record},
    record::{SESSION, WORKSPACE},
    resolved_task::{HISTORY, PLACEHOLDER, ResolvedTask, SCAFFOLD_VARIABLE},
    skill_set::{
        Plugin, PluginManifest, SKILL_FILE, Skill, SkillSet, front_matter_value, is_answer_key,
        skills_in_plugin,
    },
    skills::skills_of,
    sources::Part,
    staging::StagingDir,
    testbed::Testbed,
};

#[cfg(test)]
mod tests;
