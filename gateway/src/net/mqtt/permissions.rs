//! What a token may publish and subscribe to on the listener.
//!
//! A subscription grants nothing: each message is checked against each subscriber's rights as it is delivered.

use saltline_sdk::wire::{self, RECEIPT_TOPIC_PREFIX};

use crate::base::topic::{any_overlaps, overlap};
use crate::decode::Decoder;
use crate::decode::json::Document;
use crate::decode::rules::Owner;
pub use crate::store::access::Visibility;
use crate::store::access::{Access, DeviceSpan, Kind, Principal, Rights};

impl Visibility {
    /// For a message whose points are of `devices`. `None` if its sender may not send this to subscribers.
    pub async fn of_message(
        decoder: &Decoder,
        access: &Access,
        sender: &Principal,
        topic: &str,
        payload: &[u8],
        is_retained: bool,
        mut devices: DeviceSpan,
    ) -> Option<Self> {
        let rights = &sender.rights;
        // A receipt frees a device's spool, so only the gateway may send one.
        if topic.starts_with(RECEIPT_TOPIC_PREFIX) {
            return None;
        }
        // A retained message may still be there once the gateway asks for tokens.
        if sender.is_open() && !is_retained {
            return Some(Self::Devices(devices));
        }
        let is_granted = rights.is_granted(topic);
        let named = match decoder.topic_owner(topic) {
            None => None,
            Some(Owner::Token) => {
                return (is_granted || rights.writes()).then(|| Self::Token((*sender.id).into()));
            }
            Some(Owner::Everyone) => return is_granted.then_some(Self::Everyone),
            Some(Owner::Fallback(end)) => Box::pin(fallback_holder(access, &end)).await,
            Some(Owner::Named(key)) => text_at(payload, key),
            Some(Owner::Requests(device)) => {
                let answering = answering_device(payload).filter(|id| rights.may_write(id));
                answering.or(Some(device))
            }
            Some(Owner::Device(device)) => Some(as_named_by(rights, topic, device)),
            Some(Owner::Hardware(address)) => {
                Box::pin(hardware_holder(access, sender, &address, payload)).await
            }
        };
        // Subscribers go by the topic, so the sender's own points on another's topic would be a forgery.
        let named = named.inspect(|device| devices.add(device));
        let is_own = named.is_some() && rights.writes() && rights.covers(&devices);
        // As `Rights::may_command` has it. A device cannot tell such a message from a stored command.
        let is_command = topic.starts_with("devices/") && topic.ends_with("/commands");
        (is_own && !is_command || is_granted).then_some(Self::Devices(devices))
    }
}

/// Whether a message that may reach subscribers may also be retained. On a topic that devices share,
/// it would replace another's.
pub fn may_retain(decoder: &Decoder, sender: &Principal, topic: &str) -> bool {
    let rights = &sender.rights;
    sender.is_open()
        || match decoder.topic_owner(topic) {
            Some(Owner::Token) => false,
            Some(Owner::Named(_)) => rights.is_granted(topic),
            Some(Owner::Requests(device)) => rights.is_granted(topic) || rights.may_write(&device),
            _ => true,
        }
}

/// Whether `filter` is meant for what these rights can get.
pub fn may_subscribe(decoder: &Decoder, rights: &Rights, filter: &str) -> bool {
    if rights.reads()
        || any_overlaps(&rights.subscribe, filter)
        || filter.strip_prefix(RECEIPT_TOPIC_PREFIX).is_some_and(wire::is_client_id)
    {
        return true;
    }
    // A bridge listens for all of its devices at once.
    let devices = filter.strip_prefix("devices/").and_then(|rest| rest.strip_suffix("/commands"));
    if rights.kind == Kind::Prefix && devices.is_some_and(|devices| devices.contains('+')) {
        return true;
    }
    let is_meant = |topic: &str| match decoder.topic_owner(&topic.replace('+', "_")) {
        Some(Owner::Device(device) | Owner::Requests(device)) => {
            rights.may_write(&as_named_by(rights, topic, device))
        }
        Some(Owner::Everyone) => true,
        Some(Owner::Token | Owner::Named(_) | Owner::Fallback(_)) => rights.writes(),
        Some(Owner::Hardware(_)) | None => false,
    };
    match filter.strip_suffix(['+', '#']) {
        Some(start) => ["_", "_/_", "online"].iter().any(|rest| is_meant(&[start, rest].concat())),
        None => is_meant(filter),
    }
}

/// Under `shellies/ID/`, the first generation is the device `ID`, and a later one the device `shellies/ID`.
fn as_named_by(rights: &Rights, topic: &str, device: String) -> String {
    let is_later = rights.scope.starts_with("shellies/")
        && topic.strip_prefix("shellies/").is_some_and(|rest| rest.starts_with(&device));
    if is_later { format!("shellies/{device}") } else { device }
}

/// ThingsBoard uses one topic in both directions, so its firmware would take its own messages for the server's.
pub fn must_not_echo(decoder: &Decoder, filter: &str) -> bool {
    filter.starts_with("v1/gateway/")
        || filter.starts_with('v') && decoder.topic_owner(filter) == Some(Owner::Token)
}

/// One topic of each form on which ThingsBoard firmware gets its commands.
pub const RPC_TOPICS: [&str; 2] = ["v1/devices/me/rpc/request/0", "v2/r/req/0"];

/// Whose commands a subscription takes.
pub enum Commanded<'a> {
    Device(&'a str),
    Prefix(&'a str),
}

impl Commanded<'_> {
    pub fn includes(&self, device: &str) -> bool {
        match self {
            Self::Device(id) => device == *id,
            Self::Prefix(prefix) => device.starts_with(prefix),
        }
    }
}

/// For a subscription that stands for devices, so that its acknowledgement delivers their commands.
/// `None` for one that only watches, as a dashboard does on `#`.
pub fn commanded<'a>(rights: &'a Rights, filter: &'a str) -> Option<Commanded<'a>> {
    let named = filter.strip_prefix("devices/").and_then(|rest| {
        // With any other token, `devices/ID/#` is how one watches a device.
        let is_device = matches!(rights.kind, Kind::Device | Kind::Prefix);
        let ends = ["/commands/#", "/+", "/#"].into_iter().filter(|_| is_device);
        ends.chain(["/commands"]).find_map(|end| rest.strip_suffix(end))
    });
    let named = named.filter(|device| wire::has_command_topic(device));
    let may_match = || overlap(filter, "devices/#");
    match (rights.kind, named) {
        (_, Some(device)) if rights.may_write(device) => Some(Commanded::Device(device)),
        (Kind::Device, _) => (may_match() || RPC_TOPICS.iter().any(|topic| overlap(filter, topic)))
            .then_some(Commanded::Device(&rights.scope)),
        (Kind::Prefix, None) => may_match().then_some(Commanded::Prefix(&rights.scope)),
        (Kind::Topics, Some(device)) => rights
            .is_granted(&format!("devices/{device}/telemetry"))
            .then_some(Commanded::Device(device)),
        _ => None,
    }
}

fn text_at(payload: &[u8], key: &str) -> Option<String> {
    Some(Document::parse(payload).ok()?.root().at(key)?.scalar()?.into())
}

/// The Shelly whose answer this is. Without a `method`, no device takes it for a request.
fn answering_device(payload: &[u8]) -> Option<String> {
    let document = Document::parse(payload).ok()?;
    let keys = || document.root().children().map(|member| member.key());
    let count = |wanted: &[&str]| keys().filter(|key| wanted.contains(key)).count();
    let is_answer = count(&["method"]) == 0 && count(&["result", "error"]) > 0;
    // Of two senders, its reader might believe the other.
    text_at(payload, "src").filter(|_| is_answer && count(&["src"]) == 1)
}

/// The device whose hardware address ends so, by its discovery or else by its factory name.
async fn fallback_holder(access: &Access, end: &str) -> Option<String> {
    let holder = access.hardware.holder_by_end(u64::from_str_radix(end, 16).ok()?).await;
    let holder = holder.inspect_err(|error| tracing::warn!("a topic cannot be checked: {error}"));
    holder.ok()?.or_else(|| Some(format!("tasmota_{end}")))
}

/// The device that a message of Tasmota's discovery is about. Its `t` is that device's id, or the end of it.
async fn hardware_holder(
    access: &Access,
    sender: &Principal,
    address: &str,
    payload: &[u8],
) -> Option<String> {
    let number = u64::from_str_radix(address, 16).ok().filter(|_| address.len() == 12)?;
    let Rights { kind, scope, .. } = &sender.rights;
    let stated = text_at(payload, "t");
    let claimant = match (kind, stated.as_deref()) {
        (Kind::Device, None) => Some(scope.as_str()),
        (Kind::Device, Some(name)) if format!("/{scope}").ends_with(&format!("/{name}")) => {
            Some(&**scope)
        }
        (Kind::Prefix, Some(name)) if sender.rights.may_write(name) => Some(name),
        (_, Some(_)) => return stated,
        (_, None) => None,
    };
    if claimant.is_some_and(|device| saltline_sdk::check_device_id(device).is_err()) {
        return None;
    }
    let holder = access.hardware.holder(&access.tokens, number, sender, claimant).await;
    holder.inspect_err(|error| tracing::warn!("discovery cannot be checked: {error}")).ok()?
}
