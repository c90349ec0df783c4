//! The same scenarios against the gateway and against Mosquitto, which shows that they ask for what brokers do.

use std::collections::BTreeMap;
use std::process::Command;

use crate::harness::{Gateway, Port, test_file};
use crate::mosquitto::Mosquitto;

/// Each scenario's failure, if it has one.
fn run(script: &str, port: &Port, wait_seconds: &str) -> BTreeMap<String, Option<String>> {
    let mut python = Command::new("python3");
    python.arg("-B").arg(test_file("mqtt_broker").join(script));
    let output = python.args([&port.number.to_string(), wait_seconds]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn compare(script: &str) {
    let (gateway, mosquitto) = (Gateway::start(), Mosquitto::start());
    let (ours, theirs) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| run(script, &mosquitto.port, "5"));
        (run(script, &gateway.mqtt, "60"), theirs.join().unwrap())
    });
    let failures =
        ours.iter().filter_map(|(name, fault)| Some(format!("{name}: {}", fault.as_ref()?)));
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // Which of them it fails depends on its release.
    let failed =
        Vec::from_iter(theirs.iter().filter_map(|(name, fault)| fault.as_ref().and(Some(name))));
    println!("of {} scenarios, Mosquitto fails {failed:?}", ours.len());
    assert!(failed.len() < ours.len() / 4, "{theirs:#?}");
}

#[test]
#[ignore = "needs mosquitto, and python3 with paho-mqtt"]
fn paho_finds_all_that_it_finds_at_mosquitto() {
    compare("paho_scenarios.py");
}

#[test]
#[ignore = "needs mosquitto and python3"]
fn packets_are_answered_as_the_specifications_say() {
    compare("packet_scenarios.py");
}
