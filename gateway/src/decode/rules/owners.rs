//! Whose each of the usual firmware's topics is, whether or not it carries readings.

use std::sync::LazyLock;

use crate::decode::patterns::{Names, Pattern};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Device(String),
    /// A device's requests. Other devices answer their callers on topics of the same form.
    Requests(String),
    /// The device that has this hardware address.
    Hardware(String),
    /// The device that a message names under this key of its JSON.
    Named(&'static str),
    /// The same text for every device, which only the token tells apart.
    Token,
    /// It reaches all devices at once.
    Everyone,
    /// Tasmota's second topic for commands, with the end of a hardware address.
    Fallback(String),
}

/// Takes a pattern's capture. With `None`, the built-in rules say whose the topic is.
type Reading = fn(&str) -> Option<Owner>;

const DEVICE: Reading = |id| Some(Owner::Device(id.into()));

/// The first that matches decides. Those with a fixed start come first, so that no device is named after one.
const TOPICS: &[(&[&str], Reading)] = &[
    (&["v1/devices/me/#", "v2/(t|a)", "v2/(r|a|fw|sw)/(req|res|request|response)/#"], |_| {
        Some(Owner::Token)
    }),
    (&["v1/gateway/(connect|disconnect|attributes|rpc)/#"], |_| Some(Owner::Named("device"))),
    (&["shellies/announce"], |_| Some(Owner::Named("id"))),
    (
        &[
            "cmnd/(tasmotas|sonoffs)/#",
            "cmnd/{_...}/(tasmotas|sonoffs)/#",
            "(tasmotas|sonoffs)/cmnd/#",
            "{_...}/(tasmotas|sonoffs)/cmnd/#",
            "shellies/command",
            "esphome/discover",
            "homeassistant/status",
            "spBv1.0/STATE/+",
        ],
        |_| Some(Owner::Everyone),
    ),
    (&["cmnd/DVES_{end}_fb/#"], |end| Some(Owner::Fallback(end.into()))),
    // Only later generations have these, and their ids are their whole prefixes.
    (&["shellies/{id}/rpc"], |id| Some(Owner::Requests(format!("shellies/{id}")))),
    (&["shellies/{id}/command/{_}:{n}", "shellies/{id}/command/sys"], |id| {
        Some(Owner::Device(format!("shellies/{id}")))
    }),
    (&["tasmota/discovery/{mac}/(config|sensors)"], |mac| Some(Owner::Hardware(mac.into()))),
    (
        &[
            "(cmnd|stat|tele)/{device...}/+",
            "shellies/{device}/#",
            "esphome/(discover|ping)/{device}",
            "homeassistant/device/{device}/config",
            "homeassistant/+/{device}/+/config",
        ],
        DEVICE,
    ),
    (&["(zigbee2mqtt|rtl_433|spBv1.0)/#", "tasmota/discovery/#"], |_| None),
    (
        &[
            "{device...}/(climate|fan|cover|valve)/+/+/(state|command)",
            "{device...}/(sensor|binary_sensor|text_sensor|switch|fan|number|select|text|light|cover|valve\
             |lock|button|event|update|date|time|datetime|alarm_control_panel)/+/(state|command)",
            "{device...}/(cmnd|stat|tele)/+",
            "{device...}/(command|error)/{_}:{n}",
            "{device...}/command/sys",
            "{device...}/debug/log",
            "{device...}/events/rpc",
            "{device...}/(status|online|announce|command|debug)",
        ],
        DEVICE,
    ),
    (&["{device...}/rpc"], |id| Some(Owner::Requests(id.into()))),
];

pub fn firmware_owner(topic: &str) -> Option<Owner> {
    static PATTERNS: LazyLock<Vec<(Pattern, Reading)>> = LazyLock::new(|| {
        let parse = |text| Pattern::parse(text, &mut Names::default()).expect("a valid pattern");
        let rows = TOPICS.iter();
        rows.flat_map(|&(texts, read)| texts.iter().map(move |text| (parse(text), read))).collect()
    });
    let (captures, read) =
        PATTERNS.iter().find_map(|(pattern, read)| Some((pattern.captures(topic)?, read)))?;
    read(captures[0].unwrap_or_default())
}
