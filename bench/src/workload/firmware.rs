//! The messages of common firmware, which the gateway's built-in rules read.

use jiff::Timestamp;
use serde_json::Value;

use super::dataset::{Dataset, Reading};
use super::replay::Replay;
use super::series::number;
use super::{MINUTE, Point, SECOND, Workload};
use crate::base::mqtt::TOPIC;

/// That of Tasmota's clock, which Saltline's own topic must be told.
pub const TIMEZONE: &str = "UTC+1";
/// The shortest that Tasmota allows.
const INTERVAL: i64 = 10 * SECOND;
const READINGS: u32 = 2003;

#[derive(Clone, Copy)]
pub struct Firmware {
    topic: &'static str,
    /// All that a message has, but its time.
    metrics: &'static [&'static str],
    /// Message number `n`, given three steady values from 10.00 to 99.99. `@` stands for its time.
    json: fn(n: f64, [f64; 3]) -> String,
    time: Option<fn(i64) -> String>,
}

/// A plug that measures energy.
pub const TASMOTA: Firmware = Firmware {
    topic: "tele/{}/SENSOR",
    metrics: &[
        "ENERGY.TotalStartTime",
        "ENERGY.Total",
        "ENERGY.Yesterday",
        "ENERGY.Today",
        "ENERGY.Period",
        "ENERGY.Power",
        "ENERGY.ApparentPower",
        "ENERGY.ReactivePower",
        "ENERGY.Factor",
        "ENERGY.Voltage",
        "ENERGY.Current",
    ],
    json: |n, [watts, factor, volts]| {
        let (today, factor, volts) = (n / 1000.0, 0.5 + factor / 200.0, 200.0 + volts / 2.0);
        let (total, apparent) = (318.0 + today, watts / factor);
        let (reactive, amperes) = (apparent * factor.acos().sin(), apparent / volts);
        format!(
            concat!(
                r#"{{"Time":"@","ENERGY":{{"TotalStartTime":"2023-06-17T08:12:40","Total":{:.3},"Yesterday":1.094,"#,
                r#""Today":{:.3},"Period":1,"Power":{:.0},"ApparentPower":{:.0},"ReactivePower":{:.0},"#,
                r#""Factor":{:.2},"Voltage":{:.0},"Current":{:.3}}}}}"#,
            ),
            total, today, watts, apparent, reactive, factor, volts, amperes
        )
    },
    time: Some(|time| at(time + 60 * MINUTE).to_string().replace('Z', "")),
};

/// A room sensor. By default Zigbee2MQTT sends no time.
pub const ZIGBEE2MQTT: Firmware = Firmware {
    topic: "zigbee2mqtt/{}",
    metrics: &["battery", "humidity", "linkquality", "temperature", "voltage"],
    json: |_, values| room_sensor(values, ""),
    time: None,
};

/// The same, where `last_seen` is set to `ISO_8601`.
pub const ZIGBEE2MQTT_TIMED: Firmware = Firmware {
    json: |_, values| room_sensor(values, r#""last_seen":"@","#),
    time: Some(|time| format!("{:.3}", at(time))),
    ..ZIGBEE2MQTT
};

fn room_sensor([humidity, link, temperature]: [f64; 3], time: &str) -> String {
    let (link, temperature) = (2.0 * link, (temperature * 30.0).round() / 100.0);
    format!(
        r#"{{"battery":84,"humidity":{humidity},{time}"linkquality":{link:.0},"temperature":{temperature},"voltage":2915}}"#
    )
}

fn at(nanos: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).expect("every i64 is in range")
}

impl Firmware {
    /// A fleet on the firmware's topics, and the same on Saltline's own.
    pub fn fleets(self, devices: u32, rounds: u32) -> [Replay; 2] {
        // Saltline's own topic would keep `last_seen` as text, which is other work. The new key is as long.
        [(self.topic, "last_seen"), (TOPIC, "timestamp")].map(|(topic, time_key)| {
            let reading = |(point, n): (Point, u32)| {
                let steady = [0, 1, 2].map(|at| f64::from(point.hundredths[at]) / 100.0);
                let text = (self.json)(n.into(), steady).replace("last_seen", time_key);
                let json: Value = serde_json::from_str(&text).expect("a message is JSON");
                let value = |name: &&str| number(name.split('.').fold(&json, |at, key| &at[key]));
                let values = self.metrics.iter().map(value).collect();
                Reading { time: point.time, values, json: Some(text) }
            };
            let readings = Workload::new(1, READINGS).in_turn().zip(0..).map(reading).collect();
            let stations = vec![(String::new(), readings)];
            let data = Dataset { metrics: self.metrics.into(), stations };
            let mut replay = Replay::new(data, Workload::every(INTERVAL, devices, rounds));
            (replay.topic, replay.spell_time) = (topic, self.time);
            replay
        })
    }
}
