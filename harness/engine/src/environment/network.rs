//! A command's way out of its sandbox: the proxy, the gateway to its model, and the certificates that it trusts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::fs::Context;
use testbay_sandbox as sandbox;
use testbay_sandbox::{Front, Gateway, HostPattern, Keys, Network, Plan, Proxy, TRUST_STORES};
use testbay_tasks::model::Reach;

use super::{Environment, SandboxCommand, certificates};
use crate::attempt::AttemptError;
use crate::models::Meter;

/// The variables whose file replaces all that a program trusts, and those whose file adds to it.
const WHOLE_STORES: [&str; 4] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"];
const EXTRA_STORES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"];

/// The hosts of a preset's model service, and the keys for them.
pub(crate) struct ModelService {
    pub hosts: Vec<HostPattern>,
    pub keys: Keys,
    pub is_tls_only: bool,
}

impl SandboxCommand<'_> {
    /// Replaces each key among the command's variables by its placeholder, and has the gateway serve the
    /// service's hosts, if it has any.
    pub fn use_gateway(
        &mut self,
        ModelService { hosts, keys, is_tls_only }: ModelService,
        meter: &Arc<Meter>,
    ) -> Result<Option<Arc<Gateway>>, AttemptError> {
        for (_, value) in &mut self.profile.variables {
            if let Some(key) = value.to_str().and_then(|value| keys.find(value)) {
                *value = key.placeholder.clone().into();
            }
        }
        if hosts.is_empty() {
            return Ok(None);
        }
        let Environment { sandbox, folders, .. } = self.environment;
        hosts.iter().try_for_each(|host| sandbox.upstream.require_route(&host.example_host()))?;
        let tls = sandbox
            .services
            .tls(&sandbox.host)
            .context("make a certificate for", folders.root.path())?;
        let folder = folders.temp_dir()?;
        let inside = self.mount_read_only(folder.path(), Path::new("/gateway"));
        for (file, bundle, variables) in [
            ("all.pem", &tls.whole_bundle, &WHOLE_STORES[..]),
            ("extra.pem", &tls.extra_bundle, &EXTRA_STORES[..]),
        ] {
            folder.write_new(file, bundle.as_bytes())?;
            variables.iter().for_each(|name| self.env(name, inside.join(file)));
        }
        let shares_loopback = !self.has_own_network()?;
        let servers =
            hosts.iter().filter_map(HostPattern::local_server).filter(|_| shares_loopback);
        let fronts = servers.map(|(host, port)| Front::open(host, port)).collect::<Result<_, _>>();
        let fronts = fronts.context("start a proxy for", folders.root.path())?;
        let gateway = Gateway { hosts, keys, is_tls_only, tls, meter: meter.clone(), fronts };
        self.gateway = Some(Arc::new(gateway));
        Ok(self.gateway.clone())
    }

    /// Whether it runs in a network namespace, which only the proxy leads out of.
    fn has_own_network(&self) -> Result<bool, AttemptError> {
        let sandbox = self.environment.sandbox;
        Ok(match &self.network {
            // The servers need a loopback of their own, or those of parallel attempts would clash.
            Reach::All => self.shares_servers,
            limited => {
                sandbox.enforces(limited)? && sandbox.backend.capabilities().has_own_loopback
            }
        })
    }

    /// What the sandbox should let through, and the proxy that the command should use.
    pub(super) fn start_network(&self) -> Result<(Network, Option<Proxy>), AttemptError> {
        let Environment { sandbox, folders, gaps, .. } = self.environment;
        let is_in_namespace = self.has_own_network()?;
        let start = |allowed| {
            Proxy::start(allowed, &sandbox.upstream, self.gateway.clone(), is_in_namespace)
                .context("start a proxy for", folders.root.path())
        };
        match &self.network {
            Reach::None => return Ok((Network::None, None)),
            Reach::Hosts(allowed) if sandbox.enforces(&self.network)? => {
                return Ok((Network::None, Some(start(Some(allowed))?)));
            }
            Reach::Hosts(_) => {
                let gap = "the network was open, as its allow-list could not be enforced";
                gaps.borrow_mut().insert(gap.to_owned());
            }
            Reach::All if is_in_namespace => return Ok((Network::None, Some(start(None)?))),
            Reach::All => {}
        }
        // Relaying to the caller's proxy keeps its password out of the sandbox.
        let needs_proxy = sandbox.upstream.is_usable() || self.gateway.is_some();
        Ok((Network::All, if needs_proxy { Some(start(None)?) } else { None }))
    }

    /// Copies each of the caller's trust stores that `plan` cannot read. Returns whether there were any.
    pub(super) fn add_hidden_trust_stores(
        &self,
        plan: &Plan,
        profile: &mut sandbox::Attempt,
    ) -> Result<bool, AttemptError> {
        let mut stores = self.environment.sandbox.caller_variables(TRUST_STORES.iter().copied());
        stores.retain(|(name, _)| !plan.variables().contains_key(name));
        if stores.is_empty() {
            return Ok(false);
        }
        let folder = self.environment.folders.temp_dir()?;
        let mut inside: PathBuf = folder.path().to_owned();
        profile.provided.push((inside.clone(), false));
        if self.remaps_paths() {
            inside = "/certificates".into();
            profile.view.moved.insert(folder.path().to_owned(), inside.clone());
        }
        for (name, store) in stores {
            if certificates::copy_store(&store, &folder, &name.to_string_lossy())? {
                profile.variables.push((name.clone(), inside.join(name).into()));
            }
        }
        Ok(true)
    }
}
