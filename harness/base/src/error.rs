//! The one error type, and the stable kinds that classify it.

use std::any::Any;
use std::fmt;
use std::path::Path;

/// A failure, in words that name its cause and its remedy.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// More fields for the JSON form, such as the paths that differ from the lock.
    pub details: Box<serde_json::Map<String, serde_json::Value>>,
    cause: Option<Box<dyn Any + Send + Sync>>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), details: Box::default(), cause: None }
    }

    /// What was asked for does not exist, or cannot be done.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    /// Keeps `cause`, for a caller that can recover from it.
    pub fn caused_by(kind: Kind, cause: impl fmt::Display + Any + Send + Sync) -> Self {
        Self { message: cause.to_string(), cause: Some(Box::new(cause)), ..Self::new(kind, "") }
    }

    /// The place to write to is taken or unsafe.
    pub fn destination(path: &Path, reason: &str) -> Self {
        Self::new(Kind::Destination, format!("cannot use {}: {reason}", path.display()))
    }

    /// A folder that had to be new or empty has files in it.
    pub fn occupied(path: &Path) -> Self {
        Self::destination(
            path,
            "it is not empty, and nothing is ever overwritten; choose a new folder",
        )
    }

    /// Adds a field to the JSON form.
    pub fn with(mut self, key: &str, value: impl serde::Serialize) -> Self {
        self.details.insert(key.to_owned(), serde_json::json!(value));
        self
    }

    pub fn cause<T: Any>(&self) -> Option<&T> {
        self.cause.as_ref()?.downcast_ref()
    }
}

/// An error type whose variants a direct caller can match on. `?` turns it into an [`Error`].
pub trait Failure: std::error::Error + Send + Sync + 'static {
    fn kind(&self) -> Kind;
}

impl<F: Failure> From<F> for Error {
    fn from(failure: F) -> Self {
        Self::caused_by(failure.kind(), failure)
    }
}

/// The broad cause of a failure, which decides the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A check rejected the input or the operation.
    Refused,
    /// Wrong usage or invalid input.
    Invalid,
    Machine,
    /// The user must approve something first.
    Consent,
    /// The user asked to stop.
    Interrupted,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $class:ident;)*) => {
        /// A stable name for a sort of failure.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Kind { $($(#[$doc])* $variant,)* }

        impl Kind {
            /// The value of `error.kind` in JSON output.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class,)* }
            }
        }
    };
}

kinds! {
    /// A tree differs from the lock.
    ChecksumMismatch = "checksum_mismatch", Refused;
    /// The lock has no entry for a task.
    NotPinned = "not_pinned", Refused;
    /// The testbed has uncommitted changes, or changed during the call.
    DirtyTestbed = "dirty_testbed", Refused;
    /// A run's tasks or agents are no longer what it began with.
    InputsChanged = "inputs_changed", Refused;
    /// A pack is not the one that was expected, or reviewed.
    IdentityMismatch = "identity_mismatch", Refused;
    /// A pack's commands have not been approved.
    ConsentRequired = "consent_required", Consent;
    /// A repository cannot be a pack.
    Pack = "pack", Invalid;
    /// Shards are missing, repeated, unfinished or of different runs.
    Shards = "shards", Refused;
    /// The budget cannot cover the next step.
    Budget = "budget", Refused;
    /// Another process is at work on the same run or attempt.
    InUse = "in_use", Machine;
    /// The arguments are wrong.
    Usage = "usage", Invalid;
    /// There was nothing to work on.
    NoInput = "no_input", Invalid;
    Manifest = "manifest", Invalid;
    /// A stored file is damaged or comes from a newer release.
    Format = "format", Invalid;
    /// A source cannot be used.
    Source = "source", Invalid;
    /// Two assets claim one workspace path.
    Collision = "collision", Invalid;
    /// The place for an attempt is taken or unsafe.
    Destination = "destination", Invalid;
    /// The testbed is not a usable git checkout.
    Testbed = "testbed", Invalid;
    /// A sandbox policy or its settings are invalid.
    Policy = "policy", Invalid;
    /// No sandbox works here, or none can enforce the policy.
    NoSandbox = "no_sandbox", Machine;
    /// Every place for a scratch root is taken or unsafe.
    UnsafeRoot = "unsafe_root", Refused;
    /// An attempt could not be set up or graded.
    Attempt = "attempt", Machine;
    /// Reading or writing failed.
    Io = "io", Machine;
    /// git is missing or failed.
    Git = "git", Machine;
    /// The work was cancelled.
    Interrupted = "interrupted", Interrupted;
}
