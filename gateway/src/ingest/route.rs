//! Which decoder a topic's messages go to: the SDK's, the user's rules, the gateway's own topic, the built-in rules.

use saltline_engine::Batch;
use saltline_sdk::wire;

use super::{Admission, Cause, Code, Verdict, json, sdk_batch};
use crate::access::Kind;
use crate::rules::{self, BUILT_IN};
use crate::settings::Settings;
use crate::tags::{KnownTags, StagedTags};

const TELEMETRY: &str = "devices/{device}/telemetry";
/// Every ThingsBoard device publishes here, and its token says which it is.
pub const THINGSBOARD_TOPICS: [&str; 2] = ["v1/devices/me/telemetry", "v2/t"];
const NO_DEVICE_TOKEN: &str =
    "this topic names no device, so it needs a gateway with tokens, and a token for one device";
const NO_RULE: &str =
    "no rule matches; send JSON to devices/{device}/telemetry, or add a rule and replay";

/// What read a message.
pub enum Route<'a> {
    /// The name of a rule.
    Rule(&'a str),
    /// An SDK batch, with the topic and payload of its receipt.
    Batch(String, Vec<u8>),
    None,
}

#[inline]
pub fn decode<'a>(topic: &str, payload: &[u8], admission: &mut Admission<'a>) -> Route<'a> {
    let settings = admission.settings;
    // No rule can take these: a device would wait for its receipt for ever.
    if let Some(client) = wire::batch_topic_client(topic) {
        let receipt = wire::Receipt::new(payload, sdk_batch::decode(payload, admission));
        return Route::Batch(wire::receipt_topic(client), receipt.encode());
    }
    if topic.starts_with(wire::RECEIPT_TOPIC_PREFIX) {
        return Route::Rule("SDK receipts");
    }
    if !settings.rule.is_empty()
        && let Some(rule) = rules::apply(&settings.rule, topic, payload, admission)
    {
        return Route::Rule(&rule.name);
    }
    if let Some(device) =
        topic.strip_prefix("devices/").and_then(|rest| rest.strip_suffix("/telemetry"))
    {
        json::decode(device, payload, admission);
        return Route::Rule(TELEMETRY);
    }
    if THINGSBOARD_TOPICS.contains(&topic) {
        match admission.rights {
            rights if rights.kind == Kind::Device => {
                json::decode(&rights.scope, payload, admission)
            }
            _ => admission.fail_message(None, Cause::new(Code::NoRule, NO_DEVICE_TOKEN)),
        }
        return Route::Rule("ThingsBoard device");
    }
    if settings.built_in_rules
        && let Some(rule) = rules::apply(&BUILT_IN, topic, payload, admission)
    {
        return Route::Rule(&rule.name);
    }
    admission.fail_message(None, Cause::new(Code::NoRule, NO_RULE));
    Route::None
}

/// The device that a topic belongs to, whatever is sent on it.
pub fn topic_device(settings: &Settings, topic: &str) -> Option<String> {
    let own = || Some(Some(topic.strip_prefix("devices/")?.rsplit_once('/')?.0.to_owned()));
    let built_in = || rules::topic_device(&BUILT_IN, topic).filter(|_| settings.built_in_rules);
    rules::topic_device(&settings.rule, topic).or_else(own).or_else(built_in).flatten()
}

/// What a message would become.
pub struct Trial {
    pub rule: Option<String>,
    pub points: Batch,
    /// Device, key and value.
    pub tags: Vec<(String, String, String)>,
    pub verdict: Verdict,
}

/// Decodes a message without a gateway.
pub fn try_out(settings: &Settings, topic: &str, payload: &[u8], arrival: i64) -> Trial {
    let mut points = Batch::default();
    let mut tags = StagedTags::new(&KnownTags::new(false), arrival);
    let mut admission = Admission::new(settings, &mut points, arrival).with_tags(&mut tags);
    let rule = match decode(topic, payload, &mut admission) {
        Route::Rule(name) => Some(name.to_owned()),
        Route::Batch(..) => Some("SDK batches".into()),
        Route::None => None,
    };
    let verdict = admission.finish();
    Trial { rule, points, tags: tags.into_set(), verdict }
}
