//! Error classification. Each error type is defined beside the code that raises it.
//!
//! ```
//! use testbay_harness::error::{Class, Failure, Kind};
//! use testbay_harness::manifest::Project;
//!
//! let error = Project::load("missing.toml").unwrap_err();
//! assert_eq!((error.kind(), error.kind().class()), (Kind::Manifest, Class::Invalid));
//! ```

/// More fields for an error's JSON form.
pub type Details = serde_json::Map<String, serde_json::Value>;

/// An error that can say what sort of failure it is.
pub trait Failure: std::error::Error {
    /// The stable classification of this error.
    fn kind(&self) -> Kind;

    /// What a program may want to know beyond the message, such as the paths that differ from the lock.
    fn details(&self) -> Details {
        Details::new()
    }
}

/// The broad cause of a failure, which decides the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// A check rejected the input or the operation.
    Refused,
    /// Wrong usage or invalid input.
    Invalid,
    /// The machine failed.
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
        #[non_exhaustive]
        pub enum Kind { $($(#[$doc])* $variant,)* }

        impl Kind {
            /// The value of `error.kind` in JSON output.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The broad cause of this kind of failure.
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
    /// Another process is at work on the same run or attempt.
    InUse = "in_use", Machine;
    /// The arguments are wrong.
    Usage = "usage", Invalid;
    /// There was nothing to work on.
    NoInput = "no_input", Invalid;
    /// The manifest is missing or invalid.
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

/// Lets `?` turn each of the listed errors into the variant that wraps what they convert to.
macro_rules! convert {
    ($target:ident::$variant:ident: $($error:ty),*) => {$(
        impl From<$error> for $target {
            fn from(error: $error) -> Self {
                Self::$variant(error.into())
            }
        }
    )*};
}

pub(crate) use convert;
