//! The sample payloads that are kept outside the project, with no configuration.

use std::path::Path;

use serde_json::Value;

use super::{context, outcome};
use crate::ingest::{DeviceMemory, DryRun};
use crate::server::settings::Settings;

/// A second after the samples' times.
const ARRIVAL: i64 = 1_741_944_414_000_000_000;

/// For each firmware, what its samples become, in their order. `…` stands for more metrics.
const EXPECTED: &[(&str, &[&str])] = &[
    (
        "tasmota",
        &[
            "",
            "tasmota_7A31C4 2025-03-14T09:26:53Z ENERGY.TotalStartTime=… ENERGY.Total=41.872 … ENERGY.Period=7 … ENERGY.Current=0.42",
            r#"tasmota_B20E55 2025-03-14T09:26:53Z … DS18B20-2.Id="000000000417" DS18B20-2.Temperature=-2.1 … ENERGY.Current.1=1.87 TempUnit="C""#,
            r#"tasmota_B20E55 now ANALOG.A0=412 TempUnit="C""#,
            r#"tasmota_7A31C4 2025-03-14T09:26:53Z Uptime=… POWER="ON" … Wifi.Signal=-64 …"#,
            "0x3C1A now Temperature=19.42 Endpoint=1 LinkQuality=87",
            "",
        ],
    ),
    (
        "zigbee2mqtt",
        &[
            "cellar/north wall now battery=91 humidity=71.35 linkquality=116 temperature=11.8 voltage=2985",
            r#"0x00124b00aa11bb22 2025-03-14T09:26:53.12Z state="ON" power=12.4 energy=3.07 linkquality=58 update.…"#,
            "",
            "",
            "",
            "",
            "",
        ],
    ),
    (
        "shelly-gen1",
        &[
            "shellyplug-s-4F21AB now relay.0.power=63.18",
            "shellyplug-s-4F21AB now relay.0.energy=128460",
            "shellyplug-s-4F21AB now relay.0=true",
            "",
            "",
        ],
    ),
    (
        "shelly-gen2",
        &[
            "shellyplus1pm-020000c1d2e3 2025-03-14T09:26:53.27Z switch:0.apower=41.6 … switch:0.aenergy.total=5120.733",
            "shellyplus1pm-020000c1d2e3 now switch:0.source=… switch:0.output=true switch:0.voltage=229.7 … switch:0.temperature.tF=111.4",
            "",
        ],
    ),
    (
        "esphome",
        &[
            "greenhouse-1 now soil_temperature=14.6",
            "",
            "greenhouse-1 now binary_sensor.door=false",
            "",
        ],
    ),
    (
        "rtl_433",
        &[
            "Nexus-TH-2-147 2025-03-14T09:26:53Z battery_ok=1 temperature_C=6.3 humidity=81",
            "",
            r#"Toyota-f1a2b3c4 2025-03-14T09:26:53.48122Z type="TPMS" status=128 pressure_PSI=33.25 temperature_C=9"#,
        ],
    ),
    (
        "things-stack-v3",
        &[
            "soil-07 2025-03-14T09:26:53.54877193Z moisture=31.4 temperature=7.9 battery=3.58 lora.rssi=-97 lora.snr=6.8",
            r#"soil-08 2025-03-14T09:26:53.54877193Z lora.payload="AToATw38" lora.rssi=-97 lora.snr=6.8"#,
        ],
    ),
    (
        "chirpstack-v4",
        &[
            "020000000000c303 2025-03-14T09:26:53.412907355Z level_mm=1500 temperatureSensor.1=13 lora.rssi=-88 lora.snr=9.2",
            "020000000000c303 2025-03-14T09:26:53.412907355Z margin=14 batteryLevel=76.4",
        ],
    ),
    // The first two are not on the gateway topic, and name no device.
    (
        "thingsboard",
        &[
            "!no_rule",
            "!no_rule",
            "Boiler 1 2025-03-14T09:26:53Z flow=61.2; Boiler 1 2025-03-14T09:26:58Z flow=61.5; Boiler 2 2025-03-14T09:26:53Z flow=48 flame=true",
            "",
        ],
    ),
];

#[test]
#[ignore = "needs SALTLINE_TEST_FACTS"]
fn every_sample_gives_what_its_owner_expects() {
    let path = Path::new(&std::env::var_os("SALTLINE_TEST_FACTS").unwrap()).join("payloads.jsonl");
    let text = std::fs::read_to_string(path).unwrap();
    let samples: Vec<Value> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (source, outcomes) in EXPECTED {
        let samples: Vec<_> = samples.iter().filter(|sample| sample["source"] == *source).collect();
        assert_eq!(samples.len(), outcomes.len(), "{source}");
        let (decoder, memory) = (Settings::default().decoder(), DeviceMemory::new(false));
        for (sample, expected) in samples.into_iter().zip(*outcomes) {
            let [topic, payload] = ["topic", "payload"].map(|key| sample[key].as_str().unwrap());
            let (dry_run, _) =
                DryRun::of_message(&decoder, &memory, &context(ARRIVAL), topic, payload.as_bytes());
            let outcome = outcome(&dry_run, ARRIVAL);
            let fits = crate::decode::value::glob_matches(&expected.replace('…', "*"), &outcome);
            assert!(fits && outcome.contains('!') == expected.contains('!'), "{topic}: {outcome}");
        }
    }
}
