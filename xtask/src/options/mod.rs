//! The options that several commands share, each with the work that it stands for.

pub(crate) mod attempt;
pub(crate) mod confinement;
pub(crate) mod globals;
pub(crate) mod judgement;
pub(crate) mod selection;
