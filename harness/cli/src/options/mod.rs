//! The options that several commands share, each with the work that it stands for.

#[cfg(feature = "all-commands")]
pub(crate) mod budget;
#[cfg(feature = "all-commands")]
pub(crate) mod comparison;
#[cfg(feature = "all-commands")]
pub(crate) mod confinement;
#[cfg(feature = "all-commands")]
pub(crate) mod editing;
pub(crate) mod globals;
#[cfg(feature = "all-commands")]
pub(crate) mod judging;
pub(crate) mod selection;
