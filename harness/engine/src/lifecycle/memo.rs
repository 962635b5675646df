//! A cache that threads share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use testbay_base::sync::locked;

/// Values that are worked out once each, by whichever thread needs one first.
pub(crate) struct Memo<T>(Mutex<HashMap<String, Arc<Mutex<Option<T>>>>>);

impl<T: Clone> Memo<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Each key that has a value so far, with that value.
    pub fn entries(&self) -> Vec<(String, T)> {
        locked(&self.0)
            .iter()
            .filter_map(|(key, slot)| Some((key.clone(), locked(slot).clone()?)))
            .collect()
    }

    pub fn get_or_try_insert<E>(
        &self,
        key: String,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let slot = Arc::clone(locked(&self.0).entry(key).or_default());
        let mut slot = locked(&slot);
        let value = slot.take().map_or_else(make, Ok)?;
        Ok(slot.insert(value).clone())
    }
}
