//! Messages that are read by what their device sent before, across restarts too.

use std::fs;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Gateway, wait_until};
use crate::mosquitto::Mosquitto;
use crate::mqtt_client::MqttClient;

/// Sends each on one connection, and waits for all the acknowledgements.
fn send(address: &str, messages: &[(&str, &str)]) {
    let mut client = MqttClient::connect(address, "device");
    (1..).zip(messages).for_each(|(id, (topic, payload))| client.publish(id, topic, payload));
    messages.iter().for_each(|_| drop(client.ack()));
}

fn restart(gateway: &mut Gateway) {
    gateway.kill();
    gateway.run();
}

fn ids(gateway: &Gateway) -> Vec<Value> {
    let devices = gateway.json("/devices");
    devices["devices"].as_array().unwrap().iter().map(|device| device["id"].clone()).collect()
}

fn times(gateway: &Gateway, device: &str) -> Vec<i64> {
    gateway.points(device).iter().map(|point| point["ts"].as_i64().unwrap()).collect()
}

/// A time so many minutes ago, and the message that a Tasmota at UTC+2 sent then.
fn tasmota(minutes_ago: i64) -> (i64, String) {
    let then = Timestamp::now() - SignedDuration::from_mins(minutes_ago);
    let local = Offset::constant(2).to_datetime(then).strftime("%FT%T");
    (then.as_second() * 1_000_000_000, format!(r#"{{"Time":"{local}","v":{minutes_ago}}}"#))
}

#[test]
fn a_queue_that_drains_after_a_restart_gets_its_own_times() {
    let mut gateway = Gateway::start();
    let [live, queued] = [0, 20].map(tasmota);
    send(&gateway.mqtt.address(), &[("tele/known/SENSOR", &live.1)]);
    restart(&mut gateway);
    let late = [
        ("tele/known/SENSOR", &*queued.1),
        ("tele/known/SENSOR", &live.1),
        ("tele/new/SENSOR", &queued.1),
    ];
    send(&gateway.mqtt.address(), &late);
    assert_eq!(times(&gateway, "known"), [queued.0, live.0]);
    assert_eq!((ids(&gateway), gateway.rejects().len()), (vec![json!("known")], 1));

    gateway.configure("timezone = '+02:00'");
    restart(&mut gateway);
    gateway.stdout(&["rejects", "replay"]);
    assert_eq!((times(&gateway, "new"), gateway.rejects().len()), (vec![queued.0], 0));
}

#[test]
#[ignore = "needs mosquitto"]
fn what_waited_at_a_broker_is_never_taken_for_live() {
    let broker = Mosquitto::start();
    let mut gateway = Gateway::start_with(&["--subscribe", &broker.url()]);
    gateway.stop();
    // An hour late, it would be live in the next zone.
    send(&broker.port.address(), &[("tele/plug/SENSOR", &tasmota(60).1)]);
    gateway.run();
    wait_until("it is kept", || gateway.rejects().len() + ids(&gateway).len() == 1);
    assert!(ids(&gateway).is_empty());
}

#[test]
fn a_replay_places_the_repeated_hour_by_the_order_of_arrival() {
    let gateway = Gateway::start_with(&["--timezone", "America/New_York"]);
    let points = [("10", 1), ("50", 2), ("10", 3), ("50", 4)]
        .map(|(minute, v)| format!(r#"{{"ts":"2024-11-03T01:{minute}:00","v":{v}}}"#));
    send(
        &gateway.mqtt.address(),
        &points.each_ref().map(|point| ("devices/d/telemetry", &**point)),
    );
    assert!(
        gateway.rejects().iter().map(|reject| &reject["code"]).eq([&json!("ambiguous_time"); 4])
    );
    gateway.stdout(&["rejects", "replay"]);
    let first = "2024-11-03T05:10:00Z".parse::<Timestamp>().unwrap().as_nanosecond() as i64;
    assert_eq!(
        times(&gateway, "d"),
        [0, 40, 60, 100].map(|minutes| first + minutes * 60_000_000_000)
    );
    assert_eq!(gateway.values("d", "v"), [1, 2, 3, 4]);
}

#[test]
fn events_at_one_time_survive_resends_in_any_order_and_restarts() {
    let mut gateway = Gateway::start();
    let events =
        [(0, "single"), (0, ""), (1, "double"), (1, ""), (1, "hold")].map(|(second, action)| {
            json!({ "last_seen": 1_750_000_000 + second, "action": action }).to_string()
        });
    let send_these = |gateway: &Gateway, which: &[usize]| {
        let messages: Vec<_> = which.iter().map(|&n| ("zigbee2mqtt/remote", &*events[n])).collect();
        send(&gateway.mqtt.address(), &messages);
    };
    send_these(&gateway, &[0, 1, 2, 3, 1]);
    restart(&mut gateway);
    send_these(&gateway, &[1]);
    send_these(&gateway, &[3, 4, 0, 2]);
    assert_eq!(gateway.values("remote", "action"), ["single", "", "double", "", "hold"]);
    assert_eq!(gateway.json("/devices/remote/latest")["metrics"]["action"]["value"], "hold");
}

#[test]
fn events_that_two_receivers_send_at_once_are_both_kept() {
    let gateway = Gateway::start();
    let mut clients = ["a", "b"].map(|id| MqttClient::connect(&gateway.mqtt.address(), id));
    for id in 0..40 {
        for (button, client) in clients.iter_mut().enumerate() {
            let event =
                json!({ "time": 1_750_000_000, "model": "Remote", "id": id, "button": button });
            client.publish(1, &format!("rtl_433/{button}/events"), event.to_string());
        }
        clients.iter_mut().for_each(|client| drop(client.ack()));
        assert_eq!(gateway.points(&format!("Remote-{id}")).len(), 2, "device {id}");
    }
}

#[test]
fn a_name_stays_with_what_used_it_first_until_its_device_is_deleted() {
    let mut gateway = Gateway::start();
    let write = |gateway: &Gateway, lines: &'static str| {
        assert_eq!(
            gateway.request(Method::POST, "/write").body(lines).send().unwrap().status(),
            204
        );
        gateway.points("d").pop().unwrap()["metrics"].clone()
    };
    assert_eq!(write(&gateway, "x,device=d y.z=1 1750000000"), json!({ "x.y.z": 1 }));
    restart(&mut gateway);
    assert_eq!(
        write(&gateway, "x.y,device=d z=2 1750000001\nx,device=d y.z=3 1750000001"),
        json!({ "x.y.z{_measurement=x.y}": 2, "x.y.z": 3 })
    );
    assert_eq!(gateway.call(Method::DELETE, "/devices/d/points?from=0", "").0, 204);
    assert_eq!(write(&gateway, "x.y,device=d z=4 1750000002"), json!({ "x.y.z": 4 }));
}

#[test]
fn one_id_in_two_lorawan_applications_is_two_devices() {
    let mut gateway = Gateway::start();
    let uplinks = |gateway: &Gateway, topics: &[&str]| {
        let topics: Vec<_> = topics.iter().map(|topic| format!("v3/{topic}/up")).collect();
        let payload = r#"{"uplink_message":{"decoded_payload":{"v":1}}}"#;
        send(
            &gateway.mqtt.address(),
            &Vec::from_iter(topics.iter().map(|topic| (&**topic, payload))),
        );
    };
    // As an earlier release left it.
    gateway.write("old", r#"{"v":0}"#);
    gateway.stdout(&["tag", "old", "application=bees"]);
    uplinks(&gateway, &["bees@ttn/devices/s", "wine@ttn/devices/s", "wine@ttn/devices/old"]);
    restart(&mut gateway);
    uplinks(
        &gateway,
        &["wine@ttn/devices/s", "bees@eu/devices/s", "bees@ttn/devices/s", "bees@ttn/devices/old"],
    );
    assert_eq!(ids(&gateway), ["old", "old@wine@ttn", "s", "s@bees@eu", "s@wine@ttn"]);
    assert_eq!(["old", "s", "s@wine@ttn"].map(|id| gateway.points(id).len()), [2; 3]);
    assert_eq!(gateway.json("/devices/s@wine@ttn/tags")["application"], "wine");

    assert_eq!(gateway.call(Method::DELETE, "/devices/s/points?from=0", "").0, 204);
    uplinks(&gateway, &["wine@ttn/devices/s", "bees@ttn/devices/s"]);
    assert_eq!(["s", "s@wine@ttn"].map(|id| gateway.points(id).len()), [1, 3]);
}

#[test]
fn an_import_is_no_sign_of_life() {
    let mut gateway = Gateway::start();
    gateway.write("alive", r#"{"v":1}"#);
    let import = |gateway: &Gateway, device, name, text| {
        let path = gateway.folder.path().join(name);
        fs::write(&path, text).unwrap();
        gateway.stdout(&["import", path.to_str().unwrap(), "--device", device]);
    };
    gateway.write("table", r#"{"v":1}"#);
    assert_eq!(gateway.call(Method::DELETE, "/devices/table/points?from=0", "").0, 204);
    for device in ["alive", "table"] {
        import(&gateway, device, "old.csv", "ts,v\n2020-02-01T00:00:00Z,1\n2020-01-01T00:00:00Z,2");
    }
    import(&gateway, "lines", "old.lp", "m v=1 1580515200");
    restart(&mut gateway);
    let dead = |id| json!({ "id": id, "last_seen": "2020-02-01T00:00:00Z", "tags": {} });
    assert_eq!(
        gateway.json("/devices?silent=1h")["devices"],
        json!([dead("lines"), dead("table")])
    );
    assert_eq!(gateway.call(Method::DELETE, "/devices/table/points?from=0", "").0, 204);
    assert_eq!(ids(&gateway), ["alive", "lines"]);
}

#[test]
fn ignored_messages_are_counted_by_rule() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("[[rule]]\nname = 'a \"noisy\" one'\ntopic = 'noise'\nformat = 'ignore'");
    gateway.run();
    send(
        &gateway.mqtt.address(),
        &[("noise", "1"), ("noise", "2"), ("well/status", "online"), ("other", "1")],
    );
    assert_eq!(
        gateway.json("/status")["ignored"],
        json!({ "a \"noisy\" one": 2, "ESPHome: presence": 1 })
    );
    let metrics = gateway.request(Method::GET, "/metrics").send().unwrap().text().unwrap();
    assert!(
        metrics.contains(r#"saltline_ignored_messages_total{rule="a \"noisy\" one"} 2"#),
        "{metrics}"
    );
}

#[test]
fn a_thingsboard_device_s_attributes_are_stored_apart_from_its_telemetry() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    let (_, made) = gateway.call(Method::POST, "/tokens", r#"{"kind":"device","scope":"kiln"}"#);
    let token = serde_json::from_str::<Value>(&made).unwrap()["token"].clone();
    let (mut client, _) =
        MqttClient::log_in(&gateway.mqtt.address(), "tb", (token.as_str().unwrap(), ""), None);
    client.publish(1, "v1/devices/me/attributes", r#"{"limit":950}"#);
    client.ack();
    assert_eq!(gateway.values("kiln", "attributes.limit"), [950]);
}
