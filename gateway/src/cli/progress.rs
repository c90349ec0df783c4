//! Telling how far a long command has got, on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

/// One line that is rewritten on a terminal, and a new line now and then in a log.
#[derive(Default)]
pub struct Progress {
    shown: Option<Instant>,
}

const ERASE_LINE: &str = "\r\x1b[K";

impl Progress {
    pub fn show(&mut self, state: impl Display) {
        let is_terminal = stderr().is_terminal();
        let interval = Duration::from_millis(if is_terminal { 200 } else { 5_000 });
        if self.shown.is_none_or(|shown| shown.elapsed() >= interval) {
            self.shown = Some(Instant::now());
            let _ = if is_terminal {
                write!(stderr(), "{ERASE_LINE}{state}")
            } else {
                writeln!(stderr(), "{state}")
            };
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown.is_some() && stderr().is_terminal() {
            let _ = write!(stderr(), "{ERASE_LINE}");
        }
    }
}
