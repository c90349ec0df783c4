//! Refused logins. Each is counted, and enough are logged to find the client without filling the disk.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::base::metrics::RefusalCounts;

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD_MAX: usize = 20;
const DETAIL_BYTES_MAX: usize = 120;

/// The label `cause` of the metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoToken,
    BadToken,
    Certificate,
    Tls,
    Protocol,
    Proxy,
    Unavailable,
}

impl Cause {
    /// In the order of the variants.
    const LABELS: [&str; 7] =
        ["no_token", "bad_token", "certificate", "tls", "protocol", "proxy", "unavailable"];
}

/// A cause, and the same in plain words. Never a client's own text, so that repeats can be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal(pub Cause, pub &'static str);

pub struct Refusals {
    counts: RefusalCounts,
    recent: Mutex<Recent>,
}

type Line = (&'static str, IpAddr, Refusal);

/// What was logged in the last period, oldest first.
#[derive(Default)]
struct Recent {
    lines: Vec<(Instant, Line)>,
    left_out: u64,
}

impl Refusals {
    pub fn new(counts: RefusalCounts) -> Self {
        // An alert on a rise would miss the first of a series that did not start at 0.
        for (protocol, cause) in itertools::iproduct!(["mqtt", "http"], Cause::LABELS) {
            drop(counts.get_or_create(&[("protocol", protocol), ("cause", cause)]));
        }
        Self { counts, recent: Mutex::default() }
    }

    /// `detail` may be a client's own text, but must hold no secret.
    pub fn note(
        &self,
        protocol: &'static str,
        peer: SocketAddr,
        refusal: Refusal,
        detail: Option<&str>,
    ) {
        let Refusal(cause, words) = refusal;
        let cause = Cause::LABELS[cause as usize];
        self.counts.get_or_create(&[("protocol", protocol), ("cause", cause)]).inc();
        let line = (protocol, peer.ip(), refusal);
        let Some(left_out) = self.recent.lock().admit(Instant::now(), line) else { return };
        let detail = detail.map(|text| &text[..text.floor_char_boundary(DETAIL_BYTES_MAX)]);
        let left_out = (left_out > 0).then_some(left_out);
        tracing::warn!(protocol, %peer, cause, detail, left_out, "refused a client: {words}");
    }
}

impl Recent {
    /// If `line` is to be logged, how many were left out since the one before.
    fn admit(&mut self, now: Instant, line: Line) -> Option<u64> {
        self.lines.retain(|(at, _)| now.duration_since(*at) < PERIOD);
        if self.lines.len() >= LINES_PER_PERIOD_MAX
            || self.lines.iter().any(|(_, logged)| *logged == line)
        {
            self.left_out += 1;
            return None;
        }
        self.lines.push((now, line));
        Some(std::mem::take(&mut self.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_hides_no_other_client_and_a_crowd_is_bounded() {
        let (mut recent, start) = (Recent::default(), Instant::now());
        let line = |host: u8| ("mqtt", [192, 0, 2, host].into(), Refusal(Cause::NoToken, ""));
        assert_eq!((0..1000).filter_map(|_| recent.admit(start, line(0))).count(), 1);
        assert_eq!(recent.admit(start, line(1)), Some(999));
        assert_eq!((2..=255).filter_map(|host| recent.admit(start, line(host))).count(), 18);
        assert_eq!(recent.admit(start + PERIOD, line(0)), Some(236));
    }
}
