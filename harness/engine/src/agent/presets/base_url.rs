//! The base URL that the caller's variables give a built-in preset, in a form that is safe to show.

use testbay_sandbox::Host;
use testbay_tasks::model::{Agent, Preset, Vendor};

use super::provider::Variables;
use super::service::Service;
use super::spec;
use crate::agent::PresetStatus;

impl PresetStatus {
    /// `None` if the preset would use its vendor's own service.
    pub fn shown_base_url(&self, host: &Host) -> Option<String> {
        let vendor = Vendor::ALL.iter().copied().find(|vendor| vendor.name() == self.preset)?;
        let program = Agent::of_preset(Preset::BuiltIn(vendor)).program;
        let variables = Variables { own: program.all_variables(), host };
        let url = Service::new(spec(vendor), &program, &variables).ok()?.base_url?;
        Some(without_secrets(url.trim()))
    }
}

/// Hides the login and the query. It does not parse the URL, because a password may hold an unescaped `/`, `?` or `#`.
fn without_secrets(url: &str) -> String {
    let scheme = ["https://", "http://"].into_iter().find(|scheme| url.starts_with(scheme));
    let scheme = scheme.unwrap_or_default();
    let rest = &url[scheme.len()..];
    let (address, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
    if query.contains('@') {
        return format!("{scheme}***");
    }
    let hidden_query = if query.is_empty() { "" } else { "?***" };
    match address.rsplit_once('@') {
        Some((_, place)) => format!("{scheme}***@{place}{hidden_query}"),
        None => format!("{scheme}{address}{hidden_query}"),
    }
}

#[test]
fn no_part_of_a_login_or_a_query_is_shown() {
    for (url, shown) in [
        ("http://localhost:4000/v1", "http://localhost:4000/v1"),
        ("https://me:p@s/s@example.com/v1", "https://***@example.com/v1"),
        ("https://me:pa#ss@example.com", "https://***"),
        ("https://example.com/v1?key=secret", "https://example.com/v1?***"),
        ("me:secret@example.com", "***@example.com"),
    ] {
        assert_eq!(without_secrets(url), shown);
    }
}
