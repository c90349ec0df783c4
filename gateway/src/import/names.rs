//! What the name of a column or key says about it.

/// Lower-case letters and digits, without a unit or remark in brackets: `Date/Time (UTC)` is `datetime`.
pub fn plain(name: &str) -> String {
    let name = name.split(['(', '[']).next().unwrap_or_default();
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_among(name: &str, words: &str) -> bool {
    let name = plain(name);
    words.split(' ').any(|word| word == name)
}

pub fn is_time(name: &str) -> bool {
    is_among(
        name,
        "ts timestamp time datetime date epoch unixtime unixtimestamp zeit zeitstempel datum uhrzeit \
         fecha hora heure",
    )
}

/// `time_hour`, `created_at`, `UnixTimeMs`.
pub fn hints_at_time(name: &str) -> bool {
    let lower = name.to_lowercase();
    is_time(name)
        || lower.ends_with("_at")
        || lower.starts_with("ts_")
        || ["time", "date", "epoch"].iter().any(|word| lower.contains(word))
}

/// 0 for the year, up to 5 for the second.
pub fn time_part(name: &str) -> Option<usize> {
    let name = plain(name);
    ["year", "month", "day", "hour", "minute", "second"].iter().position(|part| *part == name)
}

/// Beside a date, such a column may hold the time of day: `Hr`, `obs_time`, but not `uptime`.
pub fn hints_at_clock(name: &str) -> bool {
    is_time(name)
        || is_among(name, "hr hh hhmm hhmmss stunde timeofday localtime")
        || name.split([' ', '_', '-', '.']).any(|word| word.eq_ignore_ascii_case("time"))
}

/// The minute, or else a minimum.
pub fn hints_at_minute(name: &str) -> bool {
    is_among(name, "min mins minutes mn")
}

/// Of a column that holds AM and PM. It often has no name.
pub fn is_half_day(name: &str) -> bool {
    name.is_empty() || is_among(name, "ampm meridiem meridian")
}

pub fn is_device(name: &str) -> bool {
    is_among(name, "device deviceid")
}

/// Whether a column of this name tends to say what was measured, rather than hold a measurement.
pub fn is_label(name: &str) -> bool {
    let words = "device sensor station node host serial mac name origin location site room channel \
                 metric field measurement parameter variable";
    is_among(name, words)
        || name.ends_with("Id")
        || name.to_lowercase().rsplit(['_', ' ']).next() == Some("id")
}
