//! Comparing MQTT topic filters.

/// Whether some topic matches both filters. A topic is a filter that matches only itself.
pub fn overlap(left: &str, right: &str) -> bool {
    // A filter that starts with a wildcard does not match a topic that starts with `$`.
    if left.starts_with('$') != right.starts_with('$') {
        return false;
    }
    let (mut left, mut right) = (left.split('/'), right.split('/'));
    loop {
        match (left.next(), right.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(left), Some(right)) if left == right || left == "+" || right == "+" => {}
            _ => return false,
        }
    }
}

#[inline]
pub fn any_overlaps(filters: &[String], other: &str) -> bool {
    filters.iter().any(|filter| overlap(filter, other))
}

/// A control character or a non-character. Many clients hang up on a text that has one, as the protocol lets them.
pub fn is_unsafe(character: char) -> bool {
    let code = u32::from(character);
    character.is_control() || (0xfdd0..=0xfdef).contains(&code) || code & 0xfffe == 0xfffe
}
