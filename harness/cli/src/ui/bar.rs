//! A progress bar that appears only when work turns out to be long.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};
use testbay_base::progress::Event;

const APPEARS_AFTER: Duration = Duration::from_millis(200);

pub(crate) struct Bar {
    bar: ProgressBar,
    began: Instant,
    shown: AtomicBool,
    bytes: AtomicU64,
}

impl Bar {
    pub fn new() -> Self {
        let template = "{prefix:>9} [{bar:30}] {human_pos}/{human_len} {msg}";
        let style = ProgressStyle::with_template(template).expect("a valid template");
        let bar = ProgressBar::hidden().with_style(style.progress_chars("=> "));
        Self { bar, began: Instant::now(), shown: AtomicBool::new(false), bytes: AtomicU64::new(0) }
    }

    pub fn update(&self, event: Event) {
        match event {
            Event::Started { activity, items, .. } => {
                self.bytes.store(0, Relaxed);
                self.bar.set_prefix(activity);
                self.bar.set_message("");
                self.bar.set_length(items);
                self.bar.set_position(0);
            }
            Event::Advanced { items, bytes, .. } => {
                let before = self.bytes.fetch_add(bytes, Relaxed);
                if (before + bytes) >> 22 != before >> 22 {
                    self.bar.set_message(HumanBytes(before + bytes).to_string());
                }
                self.bar.inc(items);
            }
        }
        if !self.shown.load(Relaxed) && self.began.elapsed() > APPEARS_AFTER {
            self.shown.store(true, Relaxed);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }

    /// Lets `write` put lines above the bar.
    pub fn above(&self, write: impl FnOnce()) {
        self.bar.suspend(write);
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
