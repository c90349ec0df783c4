//! The example for a load balancer, on the real one.

use std::net::TcpStream;
use std::process::Command;

use saltline_sdk::RowKey;

use super::cluster::EXAMPLES;
use super::gateway_on;
use crate::harness::{Port, Process, http_client, wait_until};
use crate::mqtt_client::MqttClient;

#[test]
#[ignore = "needs HAProxy"]
fn haproxy_sends_each_device_to_the_gateway_that_the_sdk_names() {
    // With stores of their own, which show where a point has gone.
    let (gateways, [mqtt, http]) =
        ([(); 2].map(|()| gateway_on("embedded")), [(); 2].map(|()| Port::reserve()));
    let mut haproxy = Command::new("haproxy");
    haproxy.args(["-db", "-f", &format!("{EXAMPLES}/haproxy.cfg")]);
    haproxy.envs([("MQTT", mqtt.address()), ("HTTP", http.address())]);
    for (number, gateway) in gateways.iter().enumerate() {
        haproxy.env(format!("MQTT_{number}"), gateway.mqtt.address());
        haproxy.env(format!("HTTP_{number}"), gateway.http.address());
    }
    let _haproxy = Process(haproxy.spawn().unwrap());
    wait_until("HAProxy listens", || TcpStream::connect(http.address()).is_ok());

    for id in (0..20).map(|number| format!("boiler-{number}")) {
        let mut device = MqttClient::connect(&mqtt.address(), &id);
        device.publish(1, &format!("devices/{id}/telemetry"), r#"{"ts":1700000000,"n":1}"#);
        device.ack();
        let request =
            http_client().post(format!("http://{}/api/v1/devices/{id}/points", http.address()));
        assert_eq!(request.body(r#"{"ts":1700000001,"n":2}"#).send().unwrap().status(), 204);
        assert_eq!(gateways[RowKey::gateway(&id, 2)].values(&id, "n"), [1, 2], "{id}");
    }
}
