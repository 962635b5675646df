//! Calls to model services: what they cost, which model answered, and whether the service failed.
//!
//! The sandbox's gateway shows each call to a [`Meter`], which charges the attempt's [`Bill`].

mod failure;
mod health;
mod meter;
mod prices;
mod reply;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use testbay_base::sync::locked;
use testbay_sandbox::{Host, Tls};
use testbay_tasks::manifest::Price;

use prices::Prices;

pub(crate) use failure::{
    classify_failure, failure_event, quota_event, refusal_event, retry_after, retry_notice,
    service_failure, will_last,
};
pub(crate) use meter::{Caller, Meter, Place};

/// What all of a command's calls to models share.
pub(crate) struct Services {
    prices: Prices,
    tls: Mutex<Option<Arc<Tls>>>,
    pressure: Mutex<Pressure>,
}

/// How the services have asked us to slow down.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pressure {
    pub rate_limits: u64,
    /// The latest time that a `Retry-After` has named.
    until: Option<Instant>,
}

impl Pressure {
    pub fn wait(self) -> Duration {
        self.until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }
}

impl Services {
    pub fn new(own_prices: &BTreeMap<String, Price>) -> Self {
        Self { prices: Prices::new(own_prices), tls: Mutex::default(), pressure: Mutex::default() }
    }

    /// The TLS configuration is made on first use, because reading the machine's certificates takes a while.
    pub fn tls(&self, host: &Host) -> io::Result<Arc<Tls>> {
        let mut kept = locked(&self.tls);
        let tls = kept.take().map_or_else(|| Tls::new(host).map(Arc::new), Ok)?;
        Ok(Arc::clone(kept.insert(tls)))
    }

    pub fn slow_down(&self, retry_after: Option<Duration>) {
        let mut pressure = locked(&self.pressure);
        pressure.rate_limits += 1;
        pressure.until = pressure.until.max(retry_after.map(|wait| Instant::now() + wait));
    }

    pub fn pressure(&self) -> Pressure {
        *locked(&self.pressure)
    }
}
