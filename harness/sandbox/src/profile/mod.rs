//! What each profile asks for.

mod attempt;
mod credentials;
mod git;
mod scan;
mod session;
mod toolchains;

pub(super) use attempt::attempt;
pub use attempt::{SharedRules, TRUST_STORES, is_system};
pub(super) use credentials::is_credential_variable;
pub(super) use session::session;

use super::Origin;
use super::plan_builder::PlanBuilder;
use super::rule::PathKind;

const DEVICES: [&str; 12] = [
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "fd", "stdin", "stdout",
    "stderr",
];

/// Only the harmless devices exist, which matters when the caller is root.
fn devices(builder: &mut PlanBuilder) {
    builder.exact(Origin::Devices, "/dev", PathKind::Folder);
    for name in DEVICES {
        builder.exact(Origin::Device, format!("/dev/{name}"), PathKind::File);
    }
}
