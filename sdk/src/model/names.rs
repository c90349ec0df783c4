//! What may name a device or a metric.

/// The longest device id or metric name, in bytes of UTF-8.
pub const NAME_BYTES_MAX: usize = 255;

const RESERVED_PREFIX: &str = "_saltline.";

/// Why a text cannot be a device id or a metric name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidName {
    /// It has no characters.
    #[error("is empty")]
    Empty,
    /// It has this many bytes, which is over [`NAME_BYTES_MAX`].
    #[error("is {0} bytes long, over the limit of {NAME_BYTES_MAX}")]
    TooLong(usize),
    /// It holds a tab, a line break or another control character.
    #[error("contains a control character")]
    ControlCharacter,
    /// It is `.` or `..`, which a URL cannot hold as a path segment.
    #[error("is \".\" or \"..\", which a URL cannot address")]
    Dots,
    /// It starts with `_saltline.`.
    #[error("starts with the reserved prefix \"{RESERVED_PREFIX}\"")]
    Reserved,
}

/// Checks that `id` can name a device.
///
/// ```
/// assert!(saltline_sdk::check_device_id("cellar/north wall").is_ok());
/// assert!(saltline_sdk::check_device_id("..").is_err());
/// ```
pub fn check_device_id(id: &str) -> Result<(), InvalidName> {
    if matches!(id, "." | "..") { Err(InvalidName::Dots) } else { check_name(id) }
}

/// Checks that `name` can name a metric.
pub fn check_metric_name(name: &str) -> Result<(), InvalidName> {
    if name.starts_with(RESERVED_PREFIX) { Err(InvalidName::Reserved) } else { check_name(name) }
}

fn check_name(name: &str) -> Result<(), InvalidName> {
    match name.len() {
        0 => Err(InvalidName::Empty),
        length if length > NAME_BYTES_MAX => Err(InvalidName::TooLong(length)),
        // Most names are ASCII, whose bytes are checked several at a time.
        _ if name.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~')) => Ok(()),
        _ if name.chars().any(char::is_control) => Err(InvalidName::ControlCharacter),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_data_model() {
        assert_eq!(check_device_id(&"é".repeat(127)), Ok(()));
        assert_eq!(check_device_id(&"é".repeat(128)), Err(InvalidName::TooLong(256)));
        assert_eq!(check_device_id(""), Err(InvalidName::Empty));
        assert_eq!(check_device_id("a\u{85}b"), Err(InvalidName::ControlCharacter));
        assert_eq!(check_device_id("_saltline.x"), Ok(()));
        assert_eq!(check_metric_name("_saltline.x"), Err(InvalidName::Reserved));
        assert_eq!(check_metric_name("."), Ok(()));
    }
}
