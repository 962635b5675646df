//! Tasks, checks, agents and judges. Each reader makes these, and nothing later asks where one was written.

mod agent_file;
mod asset;
pub(crate) mod check;
mod command_mock;
mod conditions;
mod fingerprint;
mod grants;
mod id;
mod note;
pub mod pattern;
pub(crate) mod patterns;
pub(crate) mod preset;
mod program;
mod task;
pub(crate) mod values;

pub use agent_file::AgentFile;
pub use asset::{Asset, Origin, Symlinks};
pub use check::{Check, CheckKind, CommandCheck, DecidedBy, Focus, JudgeCheck};
pub use command_mock::CommandMock;
pub use conditions::{Absent, AnswerCheck, FileCheck, Pattern, SkillCheck, ToolCall, ToolCheck};
pub use grants::Grants;
pub use id::{Id, IdError};
pub use note::{Note, NoteKind};
pub use patterns::Patterns;
pub use preset::{CustomPreset, Preset, Vendor};
pub use program::{Agent, JudgeApi, JudgeSettings, Program, Start, StreamFormat};
pub use task::{ClaudeOptions, Fallback, Image, Mount, Prompt, Setup, SetupCachePolicy, Task};
pub use values::{Reach, SandboxPath};
