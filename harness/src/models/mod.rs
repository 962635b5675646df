//! Calls to model services: what they cost, which model answered, and whether the service failed.
//!
//! The sandbox's gateway shows each call to a [`Meter`], which charges the attempt's [`Bill`].

mod bill;
mod failure;
mod health;
mod meter;
mod prices;
mod reply;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use bill::{Bill, COSTS, Payer, billed};
pub(crate) use failure::{
    classify_failure, failure_event, quota_event, retry_notice, service_failure, will_last,
};
pub(crate) use meter::{Caller, Meter, Place};
use prices::Prices;
pub(crate) use prices::unpriced_warning;
use serde::{Deserialize, Serialize};

use crate::manifest::Price;
use crate::sandbox::{Host, Tls};
use crate::sync::locked;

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

    /// It is made on first use, because reading the machine's certificates takes a while.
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

/// The models that answered an agent or a judge.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answered {
    /// As the replies name them, in the order that they first answered.
    pub models: Vec<String>,
    /// For each name that was asked for, the model that answered first.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub asked_for: BTreeMap<String, String>,
    /// The models that have no price, and were counted at the highest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpriced: Vec<String>,
}

impl Answered {
    /// A service or an agent chooses these names, so their number is bounded.
    const MAX_NAMES: usize = 32;

    fn add_name(names: &mut Vec<String>, name: &str) {
        if names.len() < Self::MAX_NAMES && !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }

    fn add(&mut self, asked: &str, answered: &str) {
        Self::add_name(&mut self.models, answered);
        if self.asked_for.len() < Self::MAX_NAMES {
            self.asked_for.entry(asked.to_owned()).or_insert_with(|| answered.to_owned());
        }
    }

    /// Adds what `later` has. Where both asked for one name, this one's answer stands.
    pub(crate) fn extend(&mut self, later: &Self) {
        later.models.iter().for_each(|model| Self::add_name(&mut self.models, model));
        later.asked_for.iter().for_each(|(asked, answered)| self.add(asked, answered));
        later.unpriced.iter().for_each(|model| Self::add_name(&mut self.unpriced, model));
    }

    /// Whether one name led to another model here than in `other`.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        let differs =
            |(asked, answered)| other.asked_for.get(asked).is_some_and(|own| own != answered);
        self.asked_for.iter().any(differs)
    }
}
