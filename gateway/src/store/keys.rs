//! Every key of the catalog. `docs/formats.md` has their values. No id or name holds a byte 0 or 1.

use std::ops::Range;

use ring::digest::{SHA256, digest};
use xxhash_rust::xxh3::xxh3_64;

pub type Key = Vec<u8>;

pub const TOKEN: &[u8] = b"token/";
pub const TOKEN_OF: &[u8] = b"token-of/";
pub const TOKEN_REVISION: &[u8] = b"token-revision";
pub const RETENTION: &[u8] = b"retention/nanos";
pub const RETENTION_CLOCK: &[u8] = b"retention/clock";
pub const TAG: &[u8] = b"tag/";
pub const KEPT_TAGS: &[u8] = b"kept-tags/";
pub const BOARD: &[u8] = b"board/";
pub const SPARKPLUG: &[u8] = b"sparkplug/";
const BIRTH: &[u8] = b"birth/";
pub const REJECT: &str = "reject/";
pub const REJECT_INDEX: &str = "reject-index/";
const REJECT_DEVICE: &str = "reject-device/";
pub const REJECT_RULES: &[u8] = b"reject-rules";
pub const COMMAND: &[u8] = b"command/";
pub const COMMAND_NEWS: &[u8] = b"command-news/";
pub const SERIES_BOOK: &[u8] = b"series-book/";
pub const DELETED: &[u8] = b"deleted/";
pub const EVICTED: &[u8] = b"reject-evicted/";
/// Messages as they arrived, and once they are packed.
pub const RAW_NEW: &str = "raw-new/";
pub const RAW: &str = "raw/";
pub const RAW_KEEP: &[u8] = b"raw-keep";
pub const REPAIR_STEP: &[u8] = b"repair-step";
pub const EDIT_LEASE: &[u8] = b"edit-lease/";
/// What the embedded engine stores apart from tags, tokens and settings. Add to them, but never take one away.
pub const BULK_PREFIXES: &[&str] = &[REJECT, REJECT_INDEX, REJECT_DEVICE, RAW_NEW, RAW];

pub const ALERT: &str = "alert/";
pub const ALERT_GATEWAY: &[u8] = b"alert-gateway/";
pub const ALERT_MARK: &[u8] = b"alert-mark/";
pub const ALERT_NOTICE: &[u8] = b"alert-notice/";
pub const ALERT_REVISION: &[u8] = b"alert-revision";
pub const ALERT_WATCHED: &[u8] = b"alert-watched";
pub const ALERT_WATCH: &str = "alert-watch/";
pub const INCIDENT: &[u8] = b"incident/";
pub const INCIDENT_ACKNOWLEDGED: &[u8] = b"incident-acknowledged/";
pub const INCIDENT_FIRING: &[u8] = b"incident-firing/";

pub const SESSION: &str = "mqtt-session/";
pub const FILTER: &str = "mqtt-filter/";
pub const RETAINED: &str = "mqtt-retained/";
pub const QUEUE: &str = "mqtt-queue/";
pub const BODY: &str = "mqtt-body/";
pub const BROKER_CLOCK: &[u8] = b"mqtt-clock";
pub const BROKER_DELETED: &[u8] = b"mqtt-deleted/";
pub const BROKER_GATEWAY: &[u8] = b"mqtt-gateway/";
/// The key of a longer topic has this much of it, and then its digest.
pub const RETAINED_TOPIC_BYTES_MAX: usize = 960;

/// All keys that start with `prefix`, which does not end in 0xff.
pub fn under(prefix: &[u8]) -> Range<Key> {
    let mut end = prefix.to_vec();
    end.last_mut().into_iter().for_each(|last| *last += 1);
    prefix.to_vec()..end
}

pub fn only(key: Key) -> Range<Key> {
    key.clone()..[key, vec![0]].concat()
}

/// For the three kinds of the reject log, and after [`deletions`] or [`first_database`].
pub fn timed(prefix: impl AsRef<[u8]>, time: i64) -> Key {
    [prefix.as_ref(), &time.to_be_bytes()].concat()
}

/// What [`timed`] has added.
pub fn time_of(key: &[u8]) -> Option<i64> {
    key.last_chunk().copied().map(i64::from_be_bytes)
}

/// The index of rejects, by the digest of a device.
pub fn listed_reject(digest: u32, arrival: i64) -> Key {
    timed([REJECT_DEVICE.as_bytes(), &digest.to_be_bytes()].concat(), arrival)
}

pub fn token(id: &str) -> Key {
    [TOKEN, id.as_bytes()].concat()
}

pub fn token_of(device: &str, id: &str) -> Key {
    [TOKEN_OF, device.as_bytes(), &[0], id.as_bytes()].concat()
}

/// What is kept under an alert's name.
#[derive(Clone, Copy)]
pub enum AlertPart {
    Definition,
    Mute,
    Survey,
    WebhookFailure,
    TopicFailure,
    Deleted,
}

impl AlertPart {
    pub const ALL: [Self; 6] = [
        Self::Definition,
        Self::Mute,
        Self::Survey,
        Self::WebhookFailure,
        Self::TopicFailure,
        Self::Deleted,
    ];
}

pub fn alert(name: &str, part: AlertPart) -> Key {
    [ALERT.as_bytes(), name.as_bytes(), &[0, part as u8]].concat()
}

pub fn parts_of_alert(key: &[u8]) -> Option<(&str, AlertPart)> {
    let (name, [_, part]) = key.strip_prefix(ALERT.as_bytes())?.split_last_chunk()?;
    Some((str::from_utf8(name).ok()?, *AlertPart::ALL.get(usize::from(*part))?))
}

pub fn import(device: &str) -> Key {
    [b"alert-import/", device.as_bytes()].concat()
}

pub fn watch(device: &str, alert: &str) -> Key {
    [ALERT_WATCH.as_bytes(), device.as_bytes(), &[0], alert.as_bytes()].concat()
}

/// An incident's id and its state follow.
pub fn notices(alert: &str, channel: u8) -> Key {
    [ALERT_NOTICE, alert.as_bytes(), &[0, channel]].concat()
}

/// With an alert, an incident's id follows.
pub fn incidents_of(device: &str, alert: Option<&str>) -> Key {
    let alert = alert.map(|name| format!("{name}\0")).unwrap_or_default();
    [b"incident-of/", device.as_bytes(), &[0], alert.as_bytes()].concat()
}

pub fn hardware(address: u64) -> Key {
    format!("hardware/{address:012x}").into()
}

pub fn hardware_end(address: u64) -> Key {
    format!("hardware-end/{:06x}", address & 0xff_ffff).into()
}

pub fn hardware_of(device: &str) -> Key {
    [b"hardware-of/", device.as_bytes()].concat()
}

/// A command's id follows, here and after [`command_payloads`].
pub fn commands(device: &str) -> Key {
    [COMMAND, device.as_bytes(), &[0]].concat()
}

pub fn command_payloads(device: &str) -> Key {
    [b"command-payload/", device.as_bytes(), &[0]].concat()
}

pub fn tag(device: &str, key: &str) -> Key {
    [TAG, device.as_bytes(), &[0], key.as_bytes()].concat()
}

pub fn past_tag(device: &str, key: &str) -> Key {
    [b"tag-past/", device.as_bytes(), &[0], key.as_bytes()].concat()
}

/// The index of changes to the tags with one key. A time and a device follow.
pub fn tag_changes(key: &str) -> Key {
    [b"tag-change/", key.as_bytes(), &[0]].concat()
}

pub fn kept_tags(device: &str) -> Key {
    [KEPT_TAGS, device.as_bytes()].concat()
}

/// The index of tags, by the digest of a key and its value.
pub fn tagged(digest: u64, device: &str) -> Key {
    [b"tagged/", &digest.to_be_bytes()[..], device.as_bytes()].concat()
}

/// A time and four bytes follow. The empty id is for messages about several devices.
pub fn raw(kind: &str, device: &str) -> Key {
    [kind.as_bytes(), device.as_bytes(), &[0]].concat()
}

/// With a metric, a factor and an offset follow.
pub fn scaled(device: &str, metric: Option<&str>) -> Key {
    let metric = metric.map(|name| format!("{name}\0")).unwrap_or_default();
    [b"scaled/", device.as_bytes(), &[0], metric.as_bytes()].concat()
}

pub fn scaling_again(device: &str, metric: &str) -> Key {
    [b"scaling-again/", device.as_bytes(), &[0], metric.as_bytes()].concat()
}

pub fn renaming(device: &str) -> Key {
    [b"renaming/", device.as_bytes()].concat()
}

pub fn board(name: &str) -> Key {
    [BOARD, name.as_bytes()].concat()
}

pub fn deletions(device: &str) -> Key {
    [DELETED, device.as_bytes(), &[0]].concat()
}

pub fn clock(device: &str) -> Key {
    [b"clock/", device.as_bytes()].concat()
}

pub fn sparkplug_session(node: &str) -> Key {
    [SPARKPLUG, node.as_bytes()].concat()
}

pub fn birth(device: &str) -> Key {
    [BIRTH, device.as_bytes()].concat()
}

/// That of a Sparkplug node, and those of its devices.
pub fn births(node: &str) -> [Range<Key>; 2] {
    [only(birth(node)), under(&birth(&format!("{node}/")))]
}

pub fn device_of_birth(key: &[u8]) -> String {
    String::from_utf8_lossy(key.strip_prefix(BIRTH).unwrap_or(key)).into()
}

/// The digest of what claims the name follows. The empty name stands for the device's id.
pub fn claim(device: &str, name: &str) -> Key {
    [&claims(device)[..], name.as_bytes(), &[0]].concat()
}

pub fn claims(device: &str) -> Key {
    [b"origin/", device.as_bytes(), &[0]].concat()
}

/// For everyone, or for the tokens of one scope. A time and a random number follow.
pub fn first_database(scope: Option<&str>) -> Key {
    match scope {
        None => b"line-database/".into(),
        Some(scope) => [b"line-database-of/", scope.as_bytes(), &[0]].concat(),
    }
}

pub fn series_book(book: u128) -> Key {
    [SERIES_BOOK, &book.to_be_bytes()].concat()
}

pub fn series_note(book: u128, number: i64) -> Key {
    timed([&b"series-note/"[..], &book.to_be_bytes()].concat(), number)
}

pub fn subscriptions(client_id: &str) -> Key {
    format!("subscription/{:016x}", xxh3_64(client_id.as_bytes())).into()
}

pub fn session(name: u128) -> Key {
    [SESSION.as_bytes(), &name.to_be_bytes()].concat()
}

pub fn filters(session: u128) -> Range<Key> {
    let start = |session: u128| [FILTER.as_bytes(), &session.to_be_bytes()].concat();
    start(session)..start(session + 1)
}

pub fn filter(session: u128, filter: &str) -> Key {
    [&filters(session).start, &digest(&SHA256, filter.as_bytes()).as_ref()[..16]].concat()
}

pub fn retained(topic: &str) -> Key {
    let (start, rest) = topic.as_bytes().split_at(topic.len().min(RETAINED_TOPIC_BYTES_MAX));
    let mut key = [RETAINED.as_bytes(), start].concat();
    if !rest.is_empty() {
        key.extend_from_slice(digest(&SHA256, rest).as_ref());
    }
    key
}

/// What a session has in its queue.
#[derive(Clone, Copy)]
pub enum QueuePart {
    /// By packet id: a QoS 2 message of its client's that is not released.
    Received,
    /// In the order of sending: a delivery that is not finished.
    Outgoing,
    /// By stamp.
    Entry,
}

pub fn queued(session: u128, part: QueuePart, number: u128) -> Key {
    [QUEUE.as_bytes(), &session.to_be_bytes(), &[part as u8], &number.to_be_bytes()].concat()
}

pub fn parts_of_queued(key: &[u8]) -> Option<(u128, u8, u128)> {
    let (session, rest) = key.strip_prefix(QUEUE.as_bytes())?.split_first_chunk()?;
    let (part, number) = rest.split_first()?;
    Some((u128::from_be_bytes(*session), *part, u128::from_be_bytes(number.try_into().ok()?)))
}

pub fn body(stamp: u128, number: u32) -> Key {
    [BODY.as_bytes(), &stamp.to_be_bytes(), &number.to_be_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        assert_eq!(tag("d", "k"), b"tag/d\0k");
        assert_eq!(tagged(258, "d"), b"tagged/\0\0\0\0\0\0\x01\x02d");
        assert_eq!(timed(deletions("d"), 258), b"deleted/d\0\0\0\0\0\0\0\x01\x02");
        assert_eq!(listed_reject(3, 258), b"reject-device/\0\0\0\x03\0\0\0\0\0\0\x01\x02");
        assert_eq!(clock("d"), b"clock/d");
        assert_eq!(board("b"), b"board/b");
        assert_eq!(
            [sparkplug_session("g/n"), birth("g/n/d")],
            [&b"sparkplug/g/n"[..], b"birth/g/n/d"]
        );
        assert_eq!(claim("d", "m"), b"origin/d\0m\0");
        assert_eq!(first_database(None), b"line-database/");
        assert_eq!(first_database(Some("n/")), b"line-database-of/n/\0");
        assert_eq!(subscriptions(""), b"subscription/2d06800538d394c2");
        let one = 1_u128.to_be_bytes();
        assert_eq!(session(1), [&b"mqtt-session/"[..], &one].concat());
        assert_eq!(filter(1, "")[..30], [&b"mqtt-filter/"[..], &one, b"\xe3\xb0"].concat());
        assert_eq!(retained("a/b"), b"mqtt-retained/a/b");
        assert_eq!(
            queued(1, QueuePart::Entry, 1),
            [&b"mqtt-queue/"[..], &one, &[2], &one].concat()
        );
        assert_eq!(body(1, 2), [&b"mqtt-body/"[..], &one, &[0, 0, 0, 2]].concat());
        assert_eq!(under(EVICTED), b"reject-evicted/".to_vec()..b"reject-evicted0".to_vec());
    }
}
