//! Progress reports from slow work, and its cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A step of long work. Events arrive from any thread.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A phase began, replacing the one before it.
    Started {
        /// What is being done, such as `copying`.
        activity: &'static str,
        items: u64,
    },
    /// Part of the current phase is done.
    Advanced {
        /// Items finished since the last event.
        items: u64,
        /// Bytes read since the last event.
        bytes: u64,
    },
}

/// The caller's view of running work. The default reports nowhere and never cancels.
#[derive(Default, Clone)]
pub struct Monitor {
    cancelled: Arc<AtomicBool>,
    listener: Option<Arc<dyn Fn(Event) + Send + Sync>>,
}

/// The work stopped because its [`Monitor`] was cancelled.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

impl Monitor {
    pub fn with_listener(mut self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }

    /// The flag that stops the work once it is set. A signal handler may set it.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.cancelled)
    }

    /// Fails once the work has been cancelled.
    pub fn check(&self) -> Result<(), Interrupted> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
    }

    /// A monitor for work inside a phase: cancelled with this one, but reporting nowhere.
    pub fn silent(&self) -> Self {
        Self { cancelled: self.cancel_flag(), listener: None }
    }

    /// Returns early if the work is cancelled.
    pub fn sleep(&self, time: std::time::Duration) {
        let started = std::time::Instant::now();
        while started.elapsed() < time && self.check().is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    pub fn start(&self, activity: &'static str, items: usize) {
        self.emit(Event::Started { activity, items: items as u64 });
    }

    pub fn advance(&self, items: u64, bytes: u64) {
        self.emit(Event::Advanced { items, bytes });
    }

    fn emit(&self, event: Event) {
        if let Some(listener) = &self.listener {
            listener(event);
        }
    }
}

impl crate::error::Failure for Interrupted {
    fn kind(&self) -> crate::error::Kind {
        crate::error::Kind::Interrupted
    }
}
