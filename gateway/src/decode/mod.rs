//! Bytes to points, with no I/O and no state of the gateway. Every way in decodes here, into a [`PointSink`].

pub mod births;
mod cause;
pub mod dates;
mod fields;
pub mod file;
pub mod flatten;
pub mod json;
pub mod line;
mod patterns;
pub mod rules;
mod scan;
mod sdk_batch;
mod senml;
mod sink;
pub mod sparkplug;
#[cfg(test)]
pub mod tests;
pub mod time;
pub mod time_keys;
mod time_pattern;
pub mod value;
mod vocabulary;

use jiff::tz::TimeZone;
use saltline_sdk::wire;

pub use self::cause::{Cause, Code, quoted};
pub use self::fields::{Fields, too_many_metrics};
use self::line::LineSettings;
use self::patterns::Topic;
use self::rules::{BUILT_IN, Owner, Rule};
pub use self::sink::{Claim, Claims, Copies, Duplicates, Point, PointSink};

const TELEMETRY: &str = "devices/{device}/telemetry";
pub const SPARKPLUG: &str = "Sparkplug B";
const NO_DEVICE_TOKEN: &str =
    "this topic names no device, so it needs a gateway with tokens, and a token for one device";
const NO_RULE: &str =
    "no rule matches; send JSON to devices/{device}/telemetry, or add a rule and replay";

/// The settings that say how messages are read.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    /// The zone of times that are sent without an offset.
    pub timezone: Option<TimeZone>,
    pub rules: Vec<Rule>,
    pub built_in_rules: bool,
    pub line: LineSettings,
}

/// What read a message.
pub enum Route<'a> {
    /// The name of a rule.
    Rule(&'a str),
    /// An SDK batch, with its receipt and the topic for that.
    Batch(String, wire::Receipt),
    /// A Sparkplug message, and about how many bytes it took to read.
    Sparkplug(usize),
    None,
}

impl Decoder {
    /// Reads an MQTT message. `sender` is the device that its token names, if it names one.
    #[inline]
    pub fn message(
        &self,
        topic: &str,
        payload: &[u8],
        sender: Option<&str>,
        sink: &mut dyn PointSink,
    ) -> Route<'_> {
        // No rule can take these: a device would wait for its receipt for ever.
        if let Some(client) = wire::batch_topic_client(topic) {
            let receipt = wire::Receipt::new(payload, sdk_batch::decode(payload, sink));
            return Route::Batch(wire::receipt_topic(client), receipt);
        }
        if topic.starts_with(wire::RECEIPT_TOPIC_PREFIX) {
            return Route::Rule("SDK receipts");
        }
        let context = self.context();
        if !self.rules.is_empty()
            && let Some(rule) = rules::apply(&self.rules, context, Topic::new(topic), payload, sink)
        {
            return Route::Rule(&rule.name);
        }
        if let Some(device) =
            topic.strip_prefix("devices/").and_then(|rest| rest.strip_suffix("/telemetry"))
        {
            self.json(device, payload, sink);
            return Route::Rule(TELEMETRY);
        }
        let marked = Topic::new(topic);
        if let Some(rule) = rules::for_token_topic(marked) {
            match sender {
                Some(device) => rule.read_as(device, context, payload, sink),
                None => sink.fail_message(None, Cause::new(Code::NoRule, NO_DEVICE_TOKEN)),
            }
            return Route::Rule(&rule.name);
        }
        if let Some(topic) = self.sparkplug_topic(topic) {
            return Route::Sparkplug(sparkplug::decode(&topic, payload, sink));
        }
        if self.built_in_rules && topic.starts_with(sparkplug::STATE_PREFIX) {
            return Route::Rule("Sparkplug B: hosts");
        }
        if self.built_in_rules
            && let Some(rule) = rules::apply(&BUILT_IN, context, marked, payload, sink)
        {
            return Route::Rule(&rule.name);
        }
        sink.fail_message(None, Cause::new(Code::NoRule, NO_RULE));
        Route::None
    }

    /// Reads the JSON points of one device.
    #[inline]
    pub fn json(&self, device: &str, payload: &[u8], sink: &mut dyn PointSink) {
        rules::plain().read_as(device, self.context(), payload, sink);
    }

    /// The device that a topic belongs to, whatever is sent on it. A Sparkplug device's topics are its node's.
    pub fn topic_device(&self, topic: &str) -> Option<String> {
        let own = || Some(Some(topic.strip_prefix("devices/")?.rsplit_once('/')?.0.to_owned()));
        let node = || self.sparkplug_topic(topic).map(|topic| Some(topic.node_id()));
        let built_in = || rules::topic_device(&BUILT_IN, topic).filter(|_| self.built_in_rules);
        rules::topic_device(&self.rules, topic)
            .or_else(own)
            .or_else(node)
            .or_else(built_in)
            .flatten()
    }

    fn sparkplug_topic<'t>(&self, topic: &'t str) -> Option<sparkplug::Topic<'t>> {
        sparkplug::Topic::parse(topic).filter(|_| self.built_in_rules)
    }

    /// Whose a topic is among tokens. That also covers firmware's commands, presence and discovery.
    pub fn topic_owner(&self, topic: &str) -> Option<Owner> {
        let device = |id: Option<String>| id.map(Owner::Device);
        if topic.starts_with("devices/") {
            return device(self.topic_device(topic));
        }
        match rules::firmware_owner(topic) {
            None => device(self.topic_device(topic)),
            Some(owner @ (Owner::Device(_) | Owner::Requests(_))) => {
                device(rules::topic_device(&self.rules, topic).flatten()).or(Some(owner))
            }
            // No rule gives one device what all of them share.
            shared => shared,
        }
    }

    fn context(&self) -> rules::Context<'_> {
        rules::Context { timezone: self.timezone.as_ref(), line: &self.line }
    }
}
