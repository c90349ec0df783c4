//! The rule for "flat". The first third of a run is warm-up, and the other two are compared.

use std::fmt;

pub struct Gauge {
    name: &'static str,
    /// How far the last third's mean may exceed the middle third's, as a fraction of that.
    growth_max: f64,
    thirds: [Vec<f64>; 3],
}

impl Gauge {
    pub const HEADER: &str =
        "mean of third      first   middle     last     peak   growth  allowed";

    pub fn new(name: &'static str, growth_max: f64) -> Self {
        Self { name, growth_max, thirds: Default::default() }
    }

    /// `progress` runs from 0 to 1.
    pub fn record(&mut self, progress: f64, value: f64) {
        self.thirds[((progress * 3.0) as usize).min(2)].push(value);
    }

    pub fn is_flat(&self) -> bool {
        self.growth() <= self.growth_max
    }

    fn means(&self) -> [f64; 3] {
        self.thirds.each_ref().map(|values| values.iter().sum::<f64>() / values.len() as f64)
    }

    fn growth(&self) -> f64 {
        let [_, middle, last] = self.means();
        last / middle - 1.0
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, middle, last] = self.means();
        let peak = self.thirds.iter().flatten().copied().fold(0.0, f64::max);
        let (growth, allowed) = (self.growth() * 100.0, self.growth_max * 100.0);
        let verdict = if self.is_flat() { "flat" } else { "GROWS" };
        write!(
            formatter,
            "{:15}{first:9.2}{middle:9.2}{last:9.2}{peak:9.2}{growth:+8.1}%{allowed:8.0}%  {verdict}",
            self.name
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_flat(value_at: impl Fn(f64) -> f64) -> bool {
        let mut gauge = Gauge::new("", 0.05);
        (0..900).map(|step| f64::from(step) / 900.0).for_each(|at| gauge.record(at, value_at(at)));
        gauge.is_flat()
    }

    #[test]
    fn warm_up_and_a_sawtooth_are_flat_but_a_leak_is_not() {
        assert!(is_flat(|at| at.min(0.3)));
        assert!(is_flat(|at| 1.0 + (at * 20.0).fract()));
        assert!(!is_flat(|at| 1.0 + at / 5.0));
        assert!(!Gauge::new("no samples", 0.05).is_flat());
    }
}
