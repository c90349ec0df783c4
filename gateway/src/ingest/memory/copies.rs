//! Readings that firmware sends on two topics. Whichever comes first is stored.

use saltline_engine::{Cell, Row};

use super::cache::{Cache, digest};
use crate::decode::Copies;

/// A copy follows its original at once.
pub const COPY_WINDOW_NANOS: u64 = 5_000_000_000;
/// rtl_433 prints three decimals on one topic, and five on the other.
const ROUNDING: f64 = 0.000_51;
const CACHE_BYTES: usize = 8 << 20;

/// The last value of each metric in each scope.
pub struct RecentValues(Cache<Recent>);

struct Recent {
    rule: u64,
    arrival: i64,
    value: Fingerprint,
}

#[derive(Clone, Copy)]
enum Fingerprint {
    Number(f64),
    Digest(u64),
}

impl Default for RecentValues {
    fn default() -> Self {
        Self(Cache::new(CACHE_BYTES, |_| 0))
    }
}

impl RecentValues {
    /// Whether each of the row's values is a copy. Those of another `token` are never.
    pub fn find_copies(
        &self,
        row: Row<'_>,
        copies: Copies<'_>,
        token: &str,
        arrival: i64,
    ) -> Vec<bool> {
        let (rule, scope) = (digest(copies.rule), digest((token, copies.scope)));
        let is_copy = |(name, cell): (_, Cell<&str>)| {
            let value = match cell {
                // On a topic of its own, the text `1234` cannot be told from the number.
                Cell::Text(text) => match Cell::<&str>::parse_number(text.as_bytes()) {
                    Ok(number) => Fingerprint::Number(number.as_f64().unwrap_or_default()),
                    Err(_) => Fingerprint::Digest(digest(text)),
                },
                Cell::Bool(boolean) => Fingerprint::Digest(digest(boolean)),
                number => Fingerprint::Number(number.as_f64().unwrap_or_default()),
            };
            self.0.update(digest((scope, name)), |recent| {
                let is_copy = recent.as_ref().is_some_and(|recent| {
                    recent.rule != rule
                        && recent.arrival.abs_diff(arrival) < COPY_WINDOW_NANOS
                        && recent.value.matches(value)
                });
                if !is_copy {
                    *recent = Some(Recent { rule, arrival, value });
                }
                is_copy
            })
        };
        row.metrics().map(is_copy).collect()
    }
}

impl Fingerprint {
    fn matches(self, other: Self) -> bool {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => (one - other).abs() < ROUNDING,
            (Self::Digest(one), Self::Digest(other)) => one == other,
            _ => false,
        }
    }
}
