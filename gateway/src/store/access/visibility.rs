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
        let Self::Devices(DeviceSpan { ends: Some((first, last)), .. }) = self else { return None };
        Some((first, last))
    }

    pub fn may_be_about(&self, device: &str) -> bool {
        matches!(self, Self::Devices(devices) if devices.may_have(device))
    }

    /// The size of its list of further devices.
    pub fn list_bytes(&self) -> usize {
        if let Self::Devices(devices) = self { 8 * devices.between.len() } else { 0 }
    }

    /// The record that holds it has the version.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Devices(DeviceSpan { ends: None, .. }) => vec![0],
            Self::Devices(DeviceSpan { ends: Some((first, last)), between }) => {
                // An id that was refused may hold any character, but no text holds this byte.
                let mut bytes = [&[1], first.as_bytes(), &[0xff], last.as_bytes()].concat();
                bytes.extend((!between.is_empty()).then_some(0xff_u8));
                bytes.extend(between.iter().flat_map(|digest| digest.to_le_bytes()));
                bytes
            }
            Self::Token(id) => [&[2], id.as_bytes()].concat(),
            Self::Everyone => vec![3],
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (kind, rest) = bytes.split_first()?;
        let mut parts = rest.splitn(3, |&byte| byte == 0xff);
        let mut text = || str::from_utf8(parts.next()?).ok();
        Some(match kind {
            0 => Self::Devices(DeviceSpan::default()),
            1 => {
                let ends = Some((text()?.into(), text()?.into()));
                let (digests, _) = parts.next().unwrap_or_default().as_chunks::<8>();
                let between = digests.iter().copied().map(u64::from_le_bytes).collect();
                Self::Devices(DeviceSpan { ends, between })
            }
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
        let span = |between: &[u64]| {
            let (ends, between) =
                (Some(("a".into(), "b".into())), between.iter().copied().collect());
            Visibility::Devices(DeviceSpan { ends, between })
        };
        for (visibility, bytes) in [
            (Visibility::Devices(DeviceSpan::default()), &b"\0"[..]),
            (span(&[]), b"\x01a\xffb"),
            (span(&[0x1ff]), b"\x01a\xffb\xff\xff\x01\0\0\0\0\0\0"),
            (Visibility::Token("id".into()), b"\x02id"),
            (Visibility::Everyone, b"\x03"),
        ] {
            assert_eq!(visibility.encode(), bytes);
            assert_eq!(Visibility::decode(bytes), Some(visibility));
        }
        assert_eq!([&b""[..], b"\x01a", b"\x04"].map(Visibility::decode), [None, None, None]);
    }
}
