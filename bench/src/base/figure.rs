//! Numbers as reports print them.

use itertools::Itertools;

/// `1,234,567`
pub fn count(count: impl Into<u64>) -> String {
    let digits = count.into().to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// Three significant digits, since runs differ by more than the fourth.
pub fn rounded(value: f64) -> String {
    if !value.is_normal() {
        return value.to_string();
    }
    let decimals = 2 - value.abs().log10().floor() as i32;
    if decimals > 0 || value < 0.0 {
        return format!("{value:.*}", decimals.max(0) as usize);
    }
    let step = 10f64.powi(-decimals);
    count(((value / step).round() * step) as u64)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    let upper = sorted.get(sorted.len() / 2)?;
    Some((upper + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let printed = [1_234_567.0, 512.4, 21.55001, 0.4567, 0.0, -2.0].map(rounded);
        assert_eq!(printed, ["1,230,000", "512", "21.6", "0.457", "0", "-2.00"]);
        assert_eq!(
            [median([3.0, 9.0, 1.0]), median([4.0, 1.0]), median([])],
            [Some(3.0), Some(2.5), None]
        );
    }
}
