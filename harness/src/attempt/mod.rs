//! One attempt on disk: its folders, the record of what happened in it, and its result.

mod checkpoint;
mod disk_watch;
mod error;
mod folders;
mod recorder;
mod result;
mod set_up_record;
mod snapshot;

pub(crate) use checkpoint::{CHECKPOINT, Checkpoint};
pub(crate) use disk_watch::{DiskWatch, require_room};
pub(crate) use error::{AttemptError, describe_failure, last_lines};
pub(crate) use folders::{
    ANSWER, AttemptFolders, BASELINE, FOLDERS, LARGE_FOLDERS, PATCH, PROMPT, ROOT_LAYER,
};
pub(crate) use recorder::Recorder;
pub(crate) use result::RESULT;
pub(crate) use result::TestsSeen;
pub use result::{
    AgentRun, AttemptResult, CheckResult, ExhaustedQuota, Fault, JudgeEntry, JudgeRun, SandboxUsed,
    SkillUse, Status, TestCase, TestOutcome, TriggerOutcome, Votes, Work,
};
pub(crate) use set_up_record::SetUpRecord;
pub(crate) use snapshot::SetupSnapshot;

pub use crate::models::Answered;
