//! How notices are delivered.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{incidents, metric, now, save, temperatures, wait_for_count};
use crate::harness::{Gateway, Port, Process, http_client, wait_until};
use crate::mqtt_client::MqttClient;

#[test]
fn a_notice_is_tried_under_one_id_through_a_kill_until_it_is_taken() {
    let (mut gateway, receiver) = (Gateway::start(), Receiver::start());
    receiver.answer(307);
    let url = receiver.url("/hook").replace("//", "//user:hunter2@");
    save(&gateway, "warm", &json!({ "when": "temp>0", "webhook": url }));
    gateway.write("a", r#"{"temp":1}"#);
    wait_until("the failure shows", || {
        gateway.json("/alerts/warm")["failure"] == "the webhook answered 307 Temporary Redirect"
    });
    receiver.answer(500);
    // Killed before these can have been judged.
    gateway.write("a", r#"{"temp":0}"#);
    gateway.write("b", &temperatures(now() - 9000, [(0, 1), (1, 0)]));
    gateway.kill();
    gateway.run();
    wait_for_count(&gateway, "state=resolved", 2);
    receiver.answer(200);
    let (taken, first) = (receiver.wait_for("/hook", 4), receiver.requests("/hook").remove(0));
    assert_eq!(first.headers["authorization"], "Basic dXNlcjpodW50ZXIy");
    let id = serde_json::from_str::<Value>(&first.body).unwrap()["id"].take();
    let states = taken.iter().filter(|notice| notice["id"] == id).map(|notice| &notice["state"]);
    assert_eq!(Vec::from_iter(states), ["firing", "resolved"]);
    wait_until("the failure is gone", || gateway.json("/alerts/warm")["failure"].is_null());
    assert_eq!(metric(&gateway, "sent_notices_total"), 4);
    assert!(receiver.requests("/elsewhere").is_empty() && !gateway.log().contains("hunter2"));
}

#[test]
fn a_thousand_devices_are_a_few_messages_and_their_text_stays_text() {
    let (gateway, receiver) = (Gateway::start(), Receiver::start());
    for format in ["slack", "ntfy"] {
        let webhook = receiver.url(&format!("/{format}"));
        save(
            &gateway,
            format,
            &json!({ "when": "mode!=ok", "webhook": webhook, "format": format }),
        );
    }
    gateway.write("%3C!channel%3E", r#"{"mode":"<http://a|b>\n@here & \u202e"}"#);
    let slack = receiver.wait_for("/slack", 1).remove(0);
    let lines = Vec::from_iter(slack["text"].as_str().unwrap().lines());
    assert_eq!(
        (lines.len(), lines[0], &slack["mrkdwn"]),
        (2, "slack (mode!=ok): 1 firing", &json!(false))
    );
    let escaped =
        "&lt;!channel&gt;: mode = \"&lt;http://a|b&gt;\\n@\u{200b}here &amp; \u{fffd}\" since ";
    assert!(lines[1].starts_with(escaped), "{}", lines[1]);
    assert_eq!(receiver.wait_for("/ntfy", 1)[0].as_str().unwrap().lines().count(), 2);
    assert_eq!(receiver.requests("/ntfy")[0].headers["title"], "ntfy");

    let long = "x".repeat(200);
    let fleet = (0..1000).map(|n| json!({ format!("{long}{n}"): [{ "mode": long }] }).to_string());
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "fleet");
    fleet.zip(1..).for_each(|(payload, id)| client.publish(id, "v1/gateway/telemetry", payload));
    (0..1000).for_each(|_| drop(client.ack()));
    for path in ["/slack", "/ntfy"] {
        let count = |message: &Value| {
            let text = message["text"].as_str().or(message.as_str()).unwrap();
            assert!(text.len() < 4096);
            text.split([' ', '\n']).nth(2).unwrap().parse::<usize>().unwrap()
        };
        wait_until("all are counted", || {
            receiver.taken(path).iter().map(count).sum::<usize>() == 1001
        });
        assert!(receiver.taken(path).len() <= 6);
    }
}

#[test]
fn a_mute_holds_back_what_still_fires_and_a_topic_gets_it_then() {
    let gateway = Gateway::start();
    let (mut subscriber, _) = MqttClient::resume(&gateway.mqtt.address(), "pager", "");
    subscriber.subscribe("alerts/#");
    gateway.stdout(&["alert", "set", "warm", "--when", "temp>0", "--topic", "alerts/warm"]);
    assert!(gateway.stdout(&["alert", "mute", "warm", "--for", "1d"]).starts_with("Muted until 2"));
    gateway.write("passing", r#"{"temp":1}"#);
    gateway.write("staying", r#"{"temp":1}"#);
    wait_for_count(&gateway, "state=firing", 2);
    gateway.write("passing", r#"{"temp":0}"#);
    wait_for_count(&gateway, "state=resolved", 1);
    assert_eq!(metric(&gateway, "sent_notices_total"), 0);

    let id = incidents(&gateway, "state=firing")[0]["id"].as_str().unwrap().to_owned();
    gateway.stdout(&["alert", "acknowledge", &id]);
    assert!(incidents(&gateway, "device=staying")[0]["acknowledged"].is_string());
    assert!(incidents(&gateway, "device=passing")[0]["acknowledged"].is_null());
    let table = gateway.stdout(&["alert", "incidents", "warm", "--state", "firing"]);
    assert!(table.contains(&id) && !table.contains("passing"), "{table}");

    let mut next = || {
        let (topic, payload) = subscriber.message();
        let notice: Value = serde_json::from_slice(&payload).unwrap();
        assert_eq!((&*topic, &notice["id"]), ("alerts/warm", &json!(id)));
        notice["state"].clone()
    };
    gateway.stdout(&["alert", "unmute", "warm"]);
    assert_eq!(next(), "firing");
    gateway.stdout(&["alert", "delete", "warm"]);
    assert_eq!(next(), "resolved");
}

#[test]
#[ignore = "needs prometheus-alertmanager"]
fn alertmanager_shows_an_incident_and_passes_on_its_end() {
    let (gateway, receiver, port) = (Gateway::start(), Receiver::start(), Port::reserve());
    let config = json!({
        "route": { "receiver": "team", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s" },
        "receivers": [{ "name": "team", "webhook_configs": [{ "url": receiver.url("/") }] }],
    });
    std::fs::write(gateway.folder.path().join("alertmanager.yml"), config.to_string()).unwrap();
    let url = format!("http://{}/api/v2/alerts", port.address());
    save(&gateway, "warm", &json!({ "when": "temp>-15", "for": "10m", "webhook": url }));
    let start = now() - 1500;
    gateway.write("k%C3%BChl%20%221%22", &temperatures(start, [(0, -9)]));
    // It starts only now, so the notice has to be tried again.
    let mut command = Command::new("prometheus-alertmanager");
    command.args([
        "--config.file=alertmanager.yml",
        "--storage.path=kept",
        "--cluster.listen-address=",
    ]);
    command.arg(format!("--web.listen-address={}", port.address())).stderr(Stdio::null());
    let _alertmanager = Process(command.current_dir(gateway.folder.path()).spawn().unwrap());

    let firing = receiver.wait_for("/", 1)[0]["alerts"][0].take();
    let incident = incidents(&gateway, "").remove(0);
    let labels = json!({ "alertname": "warm", "device": "kühl \"1\"", "incident": incident["id"] });
    assert_eq!([&firing["labels"], &firing["startsAt"]], [&labels, &incident["since"]]);
    gateway.write("k%C3%BChl%20%221%22", &temperatures(start, [(1400, -20)]));
    let resolved = receiver.wait_for("/", 2)[1]["alerts"][0].take();
    assert_eq!([&resolved["labels"], &resolved["status"]], [&labels, &json!("resolved")]);
    assert_eq!(http_client().get(url).send().unwrap().text().unwrap().trim(), "[]");
}
