//! What the name of a column or key says about it.

use crate::decode::time_keys::is_time_name;

/// Starts the name of a column in which an export has a device's tag.
pub const TAG_PREFIX: &str = "tag:";

/// Lower-case letters and digits, without a unit or remark in brackets: `Date/Time (UTC)` is `datetime`.
pub fn plain(name: &str) -> String {
    let name = name.split(['(', '[']).next().unwrap_or_default();
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_among(name: &str, words: &str) -> bool {
    let name = plain(name);
    words.split(' ').any(|word| word == name)
}

/// Also with a remark after a comma: `Date Time, GMT-07:00`.
pub fn is_time(name: &str) -> bool {
    is_time_name(name.split(',').next().unwrap_or(name))
}

pub fn is_epoch(name: &str) -> bool {
    ["epoch", "unix", "posix"].iter().any(|word| name.to_lowercase().contains(word))
}

pub fn is_year(name: &str) -> bool {
    is_among(name, "year yr yy yyyy")
}

/// Above a column of times, such a word makes its row the header.
pub fn may_head_time(name: &str) -> bool {
    hints_at_time(name) || is_among(name, "t when day stamp")
}

/// The nanoseconds in what a column of this name counts, if that may be a part of a second.
pub fn fraction_nanos(name: &str) -> Option<u32> {
    let name = plain(name);
    let unit =
        ["timestamp", "time", "ts"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(&name);
    let units = [
        ("ms msec msecs milli millis millisec millisecond milliseconds", 1_000_000),
        ("us µs usec usecs micros microsec microsecond microseconds", 1000),
        ("ns nsec nsecs nanos nanosec nanosecond nanoseconds", 1),
    ];
    units.into_iter().find(|(names, _)| is_among(unit, names)).map(|(_, nanos)| nanos)
}

/// The part of a time of day that a name stands for, the seconds in the next larger one, and its most.
pub fn clock_part(name: &str) -> Option<(&'static str, i128, f64)> {
    match &*plain(name) {
        "hour" => Some(("hour", 86_400, 24.0)),
        "minute" => Some(("minute", 3600, 59.0)),
        "second" | "seconds" | "sec" | "secs" | "ss" => Some(("second", 60, 60.0)),
        _ => None,
    }
}

pub fn is_zone(name: &str) -> bool {
    is_among(
        name,
        "tz tzcd tzid tzname tzoffset timezone timezonename timezoneoffset utcoffset gmtoffset zeitzone",
    )
}

pub fn may_be_zone(name: &str) -> bool {
    is_zone(name) || is_among(name, "zone offset")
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

/// The words of `sensor_id`, `Sensor ID` or `sensorId`, in lower case and without a remark in brackets.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for letter in name.chars().take_while(|letter| !"([".contains(*letter)) {
        spaced.extend((was_lower && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        was_lower = letter.is_lowercase();
    }
    let words = spaced.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}

/// `sensor` for `sensor_id` and `SensorName`, and whether it had such an ending.
fn stem(name: &str) -> (String, bool) {
    let name = plain(name);
    let endings = ["id", "name", "no", "nr", "number", "code", "key"];
    let stem =
        endings.iter().find_map(|ending| name.strip_suffix(ending)).filter(|it| !it.is_empty());
    (stem.unwrap_or(&name).to_owned(), stem.is_some())
}

const METRIC_WORDS: &str = "metric variable var parameter param measurement measure field quantity key \
    signal property attribute datapoint tag pollutant element datatype indicator messgröße größe";
const MAYBE_METRIC_WORDS: &str = "sensor name type kind channel entity topic item point series \
    sensortype measurementtype metrictype readingtype statistic register";
const SOURCE_WORDS: &str =
    "device sensor station node host serial mac macaddress deveui logger thing origin";
const PLACE_WORDS: &str = "location site room zone probe meter machine asset source phase depth";

/// Of a column that names each row's metric, beside one that holds its value.
pub fn is_metric(name: &str) -> bool {
    is_among(&stem(name).0, METRIC_WORDS)
}

/// The same, or else of a column that only describes the device.
pub fn may_be_metric(name: &str) -> bool {
    is_among(&stem(name).0, MAYBE_METRIC_WORDS)
}

pub fn is_value(name: &str) -> bool {
    is_among(
        name,
        "value val reading measuredvalue measurevalue metricvalue wert messwert valor valeur",
    )
}

pub fn is_unit(name: &str) -> bool {
    is_among(name, "unit units uom unitofmeasurement unitofmeasure einheit")
}

/// Of a column that names where a row comes from. Numbers under a bare `sensor` are readings.
pub fn is_source(name: &str, holds_text: bool) -> bool {
    let (stem, is_id) = stem(name);
    (holds_text || is_id) && is_among(&stem, SOURCE_WORDS)
}

/// Beside a column of values, such a column may say what each is a value of.
pub fn is_series_label(name: &str) -> bool {
    let stem = stem(name).0;
    [METRIC_WORDS, MAYBE_METRIC_WORDS, SOURCE_WORDS, PLACE_WORDS]
        .iter()
        .any(|it| is_among(&stem, it))
}

/// Beside a column of values, such a column says how they came about.
pub fn is_remark(name: &str) -> bool {
    let known = "status state quality flag flags mode comment comments note notes remark remarks \
                 message event alarm error label qc qualifier trend unit units uuid id";
    is_unit(name) || words(name).iter().any(|word| is_among(word, known))
}

/// Of a column in which `1.10` is not `1.1`.
pub fn is_version(name: &str) -> bool {
    words(name)
        .iter()
        .any(|word| is_among(word, "version ver firmware fw release revision rev build"))
}

/// Whether a metric's column needs an apostrophe, or an import would take it for something else.
pub fn is_reserved(name: &str, all: &[impl AsRef<str>]) -> bool {
    let has = |test: fn(&str) -> bool| all.iter().any(|other| test(other.as_ref()));
    name.eq_ignore_ascii_case("ts")
        || name == "_time"
        || is_device(name)
        || name.starts_with(TAG_PREFIX)
        || (is_value(name) && has(|other| is_series_label(other) || plain(other) == "id"))
        || (name == "state" && has(|other| other == "entity_id"))
}
