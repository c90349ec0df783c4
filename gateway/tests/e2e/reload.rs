//! SIGHUP, and a rule's scale.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Gateway, wait_until};
use crate::mqtt_client::MqttClient;

#[test]
fn a_hangup_takes_new_rules_and_alerts_and_a_bad_file_changes_nothing() {
    let mut gateway = Gateway::stopped(&[]);
    // On HBase, an alert that has left the file stays, since another gateway's file may have it.
    gateway.engine = "embedded".into();
    let rule = "[[rule]]\ntopic = 'plant/{device}'\n";
    gateway.configure(&format!("{rule}[[alert]]\nname = 'old'\nwhen = 't>1000'"));
    gateway.run();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "c");
    let mut last_stored = |gateway: &Gateway| {
        client.publish(1, "plant/a", r#"{"t":653,"raw":{"p":3},"mode":"eco"}"#);
        client.ack();
        gateway.points("a").pop().unwrap()["metrics"].clone()
    };
    let alerts = |gateway: &Gateway| {
        let list = gateway.json("/alerts");
        Vec::from_iter(list["alerts"].as_array().unwrap().iter().map(|it| it["name"].clone()))
    };
    assert_eq!(last_stored(&gateway), json!({ "t": 653, "raw.p": 3, "mode": "eco" }));

    let scaled = json!({ "t": 25.3, "raw.p": 0.3, "mode": "eco" });
    let scale = "scale = { '*' = 0.1 }\noffset = { t = -40 }\n";
    gateway.configure(&format!("{rule}{scale}[[alert]]\nname = 'new'\nwhen = 't>1000'"));
    gateway.signal(Signal::HUP);
    wait_until("it has reloaded", || gateway.log().contains("reloaded the rules"));
    assert_eq!((last_stored(&gateway), alerts(&gateway)), (scaled.clone(), vec![json!("new")]));

    let twins = "[[alert]]\nname = 'twin'\nwhen = 't>1'\n".repeat(2);
    for (file, cause) in
        [("[[rule]]\ntopik = 1", "line 2"), (&*format!("{rule}{twins}"), "two alerts")]
    {
        gateway.configure(file);
        gateway.signal(Signal::HUP);
        wait_until("it has refused the file", || gateway.log().contains(cause));
        assert_eq!((last_stored(&gateway), alerts(&gateway)), (scaled.clone(), vec![json!("new")]));
        assert_eq!(gateway.metric("reload_failed"), 1.0);
    }
}
