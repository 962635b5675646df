//! One attempt on disk: its folders, the record of what happened in it, and its result.
//!
//! ```
//! use testbay_harness::attempt::AttemptResult;
//!
//! # use testbay_harness::{manifest::Project, progress::Monitor, run, sandbox::Backend, workspace};
//! # let folder = tempfile::tempdir()?;
//! # let task = "[[task]]\nid = 'a'\nsolve = 'touch done'\ncheck = [{ command = 'test -e done' }]";
//! # std::fs::write(folder.path().join("testbay.toml"), task)?;
//! # let (project, monitor) = (Project::load(&folder)?, Monitor::default());
//! # workspace::pin(&project, &[], &monitor)?;
//! # let mut options = run::Options::default();
//! # options.confinement.backend = Some(Backend::None);
//! # let tasks = workspace::TaskSet::open(&project, &[], &monitor)?;
//! # let finished = run::run(&project, &tasks, &options, &|_| {}, &monitor)?;
//! let result = AttemptResult::open(&finished.trials[1].attempt_root)?.ok_or("not graded yet")?;
//! assert_eq!(result.checks[0].reason.as_deref(), Some("exited with status 1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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

pub use crate::environment::Confinement;
pub use crate::models::Answered;
