//! The options that several commands share, each with the work that it stands for.

#[cfg(feature = "all-commands")]
pub(crate) mod attempt;
#[cfg(feature = "all-commands")]
pub(crate) mod budget;
#[cfg(feature = "all-commands")]
pub(crate) mod comparison;
#[cfg(feature = "all-commands")]
pub(crate) mod confinement;
#[cfg(feature = "all-commands")]
pub(crate) mod editing;
pub(crate) mod globals;
pub(crate) mod selection;
