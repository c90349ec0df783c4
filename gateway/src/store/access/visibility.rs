//! Who may get an MQTT message. It is kept with the message, and checked at each delivery.

use super::{DeviceSpan, Principal};
use crate::base::topic::any_overlaps;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Those who read everything, those whose scope has all the devices that it is about, and those
    /// who were given its topic.
    Devices(DeviceSpan),
    /// The clients of the token with this id, and no one else.
    Token(Box<str>),
    Everyone,
}

impl Visibility {
    #[inline]
    pub fn includes(&self, principal: &Principal, topic: &str) -> bool {
        let rights = &principal.rights;
        match self {
            Self::Devices(devices) => {
                rights.reads_all()
                    || rights.covers(devices)
                    || any_overlaps(&rights.subscribe, topic)
            }
            Self::Token(id) => **id == principal.id,
            Self::Everyone => true,
        }
    }

    /// The first and last of the devices that it is about, if they are known.
    pub fn device_ends(&self) -> Option<(&str, &str)> {
        let Self::Devices(DeviceSpan(Some((first, last)))) = self else { return None };
        Some((first, last))
    }

    /// The record that holds it has the version.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Devices(DeviceSpan(None)) => vec![0],
            Self::Devices(DeviceSpan(Some((first, last)))) => {
                // An id that was refused may hold any character, but no text holds this byte.
                [&[1], first.as_bytes(), &[0xff], last.as_bytes()].concat()
            }
            Self::Token(id) => [&[2], id.as_bytes()].concat(),
            Self::Everyone => vec![3],
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (kind, rest) = bytes.split_first()?;
        let mut parts = rest.split(|&byte| byte == 0xff);
        let mut text = || str::from_utf8(parts.next()?).ok();
        Some(match kind {
            0 => Self::Devices(DeviceSpan(None)),
            1 => Self::Devices(DeviceSpan(Some((text()?.into(), text()?.into())))),
            2 => Self::Token(text()?.into()),
            3 => Self::Everyone,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        for (visibility, bytes) in [
            (Visibility::Devices(DeviceSpan(None)), &b"\0"[..]),
            (Visibility::Devices(DeviceSpan(Some(("a".into(), "b".into())))), b"\x01a\xffb"),
            (Visibility::Token("id".into()), b"\x02id"),
            (Visibility::Everyone, b"\x03"),
        ] {
            assert_eq!(visibility.encode(), bytes);
            assert_eq!(Visibility::decode(bytes), Some(visibility));
        }
        assert_eq!([&b""[..], b"\x01a", b"\x04"].map(Visibility::decode), [None, None, None]);
    }
}
