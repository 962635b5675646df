//! Turning the lines that an agent prints into journal events.

use serde::Deserialize;
use serde_json::Value;

use crate::journal::Event;
use crate::manifest::StreamFormat;

pub(super) struct Translator(StreamFormat);

impl Translator {
    pub fn new(format: StreamFormat) -> Self {
        Self(format)
    }

    pub fn line(&mut self, line: &[u8]) -> Vec<Event> {
        let Ok(value) = serde_json::from_slice::<Value>(line) else { return Vec::new() };
        let _ = self.0;
        Event::deserialize(value).into_iter().filter(Event::is_agents).collect()
    }

    pub fn finish(self) -> Vec<Event> {
        Vec::new()
    }
}
