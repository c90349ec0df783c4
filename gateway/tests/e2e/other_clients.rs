//! Clients that users already have, unmodified.

use std::process::Command;

use crate::harness::{Gateway, Process, test_file, wait_until};

#[test]
#[ignore = "needs mosquitto_pub"]
fn mosquitto_pub_in_every_version_and_qos() {
    let gateway = Gateway::start();
    let mut sent = 0;
    for version in ["mqttv31", "mqttv311", "mqttv5"] {
        for qos in ["0", "1", "2"] {
            sent += 1;
            let mut command = Command::new("mosquitto_pub");
            command.args([
                "-h",
                "127.0.0.1",
                "-p",
                &gateway.mqtt.number.to_string(),
                "-V",
                version,
                "-q",
                qos,
                "-r",
            ]);
            let output = command
                .args(["-t", "devices/a/telemetry", "-m", &format!(r#"{{"n":{sent}}}"#)])
                .output()
                .unwrap();
            assert!(
                output.status.success() && output.stderr.is_empty(),
                "{version} {qos}: {output:?}"
            );
            wait_until("the point is there", || gateway.points("a").len() == sent);
        }
    }
    assert_eq!(gateway.values("a", "n"), Vec::from_iter(1..=9));
}

#[test]
#[ignore = "needs python3 with paho-mqtt"]
fn paho_publishes_and_subscribes_in_every_version() {
    let gateway = Gateway::start();
    let output = Command::new("python3")
        .arg(test_file("paho_client.py"))
        .arg(gateway.mqtt.number.to_string())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for device in ["MQTTv31", "MQTTv311", "MQTTv5"] {
        assert_eq!(gateway.values(device, "n"), Vec::from_iter(0..300));
    }
}

#[test]
#[ignore = "needs python3 with paho-mqtt"]
fn paho_without_a_client_id_comes_back_after_a_restart() {
    let mut gateway = Gateway::start();
    let mut command = Command::new("python3");
    command.arg(test_file("paho_reconnect.py")).arg(gateway.mqtt.number.to_string());
    let mut paho = Process(command.spawn().unwrap());
    wait_until("the first point is there", || gateway.points("a").len() == 1);
    gateway.stop();
    gateway.run();
    assert!(paho.wait().success());
    assert_eq!(gateway.values("a", "connection"), [1, 2]);
}
