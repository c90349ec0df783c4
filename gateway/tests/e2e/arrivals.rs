//! The times of points that have none of their own.

use itertools::Itertools;
use reqwest::Method;

use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

#[test]
fn they_are_just_past_a_whole_millisecond_whichever_way_they_come() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.configure("[[rule]]\ntopic = 'pack/{device}'\nformat = 'senml'");
    gateway.run();
    gateway.write("json", r#"{"v":1}"#);
    let lines = "m,device=line v=1\nbroken\nm,device=claim a.b=1";
    gateway.request(Method::POST, "/write").body(lines).send().unwrap();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "c");
    client.publish(1, "devices/mqtt/telemetry", r#"{"v":1}"#);
    client.publish(2, "pack/senml", r#"[{"n":"v","v":0,"t":-5},{"n":"v","v":1}]"#);
    (0..2).for_each(|_| drop(client.ack()));
    for device in ["json", "line", "claim", "mqtt", "senml"] {
        assert_eq!(
            gateway.points(device).pop().unwrap()["ts"].as_i64().unwrap() % 1_000_000,
            1,
            "{device}"
        );
    }
}

#[test]
fn they_replace_no_point_that_has_a_time_of_its_own() {
    let gateway = Gateway::start();
    let now = chrono::Utc::now().timestamp_millis();
    let timed = (now..now + 5000).map(|time| format!(r#"{{"ts":{time},"v":0}}"#));
    gateway.write("d", &format!("[{}]", timed.format(",")));
    (0..10).for_each(|_| gateway.write("d", r#"{"v":1}"#));
    let points = gateway.json("/devices/d/points?from=0&limit=10000");
    assert_eq!(points["points"].as_array().unwrap().len(), 5010);
}

#[test]
fn a_device_s_points_neither_collide_nor_change_order_and_a_replay_doubles_none() {
    const COUNT: u16 = 400;
    let gateway = Gateway::start();
    let point = |sender, n| format!(r#"{{"sender":{sender},"n":{n}}}"#);
    std::thread::scope(|scope| {
        for sender in 0..3 {
            let mut client = MqttClient::connect(&gateway.mqtt.address(), &format!("c{sender}"));
            scope.spawn(move || {
                for n in 1..=COUNT {
                    // Some are stored in part, and kept as rejects too.
                    let rest =
                        if sender == 0 && n % 7 == 0 { r#",{"ts":"noon","n":0}"# } else { "" };
                    client.publish(
                        n,
                        "devices/d/telemetry",
                        format!("[{}{rest}]", point(sender, n)),
                    );
                }
                (0..COUNT).for_each(|_| drop(client.ack()));
            });
        }
        for mut some in &(1..=COUNT).map(|n| point(3, n)).chunks(20) {
            gateway.write("d", &format!("[{}]", some.join(",")));
        }
    });
    gateway.stdout(&["rejects", "replay"]);
    let found = gateway.values("d", "sender").into_iter().zip(gateway.values("d", "n"));
    let by_sender = found.map(|(sender, n)| (sender.as_u64(), n)).into_group_map();
    assert_eq!(by_sender.len(), 4);
    by_sender.values().for_each(|numbers| assert_eq!(*numbers, Vec::from_iter(1..=COUNT)));
}
