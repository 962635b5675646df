//! One attempt on disk: its folders, the record of what happened in it, and its result.

mod checkpoint;
mod disk_watch;
mod error;
mod folders;
mod recorder;
mod set_up_record;
mod snapshot;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use disk_watch::{DiskWatch, require_room};
pub(crate) use error::{AttemptError, describe_failure, last_lines};
pub(crate) use folders::{
    AttemptFolders, BASELINE, FOLDERS, LARGE_FOLDERS, ROOT_LAYER, make_empty, run_folder,
};
pub(crate) use recorder::Recorder;
pub(crate) use set_up_record::SetUpRecord;
pub(crate) use snapshot::SetupSnapshot;
