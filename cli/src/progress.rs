//! Progress on standard error: one line that is redrawn on a terminal, and a few lines in a log.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

pub struct Meter {
    is_on: bool,
    is_terminal: bool,
    last_shown: Option<Instant>,
}

impl Meter {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, is_terminal: io::stderr().is_terminal(), last_shown: None }
    }

    pub fn advance(&mut self, bytes_read: u64, total_bytes: Option<u64>) {
        let pause = Duration::from_millis(if self.is_terminal { 100 } else { 2000 });
        if self.last_shown.is_some_and(|time| time.elapsed() < pause) {
            return;
        }
        let megabytes = |bytes| bytes as f64 / 1e6;
        self.show(&match total_bytes {
            Some(total) => {
                format!("reading: {}% of {:.1} MB", 100 * bytes_read / total, megabytes(total))
            }
            None => format!("reading: {:.1} MB", megabytes(bytes_read)),
        });
    }

    /// Names a later step, unless the file was too small for its reading to be shown.
    pub fn begin(&mut self, step: &str) {
        if self.last_shown.is_some() {
            self.show(step);
        }
    }

    fn show(&mut self, text: &str) {
        if self.is_on {
            let line = if self.is_terminal { format!("\r{text:40}") } else { format!("{text}\n") };
            // The work matters more than its progress.
            let _ = io::stderr().write_all(line.as_bytes());
            self.last_shown = Some(Instant::now());
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_terminal {
            self.begin(&format!("{:40}\r", ""));
        }
    }
}
