use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

#[test]
fn rejects_survive_a_kill_and_page_newest_first() {
    let mut gateway = Gateway::start();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "a");
    (1..=5).for_each(|id| client.publish(id, "unknown", id.to_string()));
    (1..=5).for_each(|_| drop(client.ack()));
    gateway.kill();
    gateway.run();
    let (mut payloads, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = gateway.json(&format!("/rejects?limit=2{after}"));
        payloads.extend(
            page["rejects"].as_array().unwrap().iter().map(|reject| reject["payload"].clone()),
        );
        cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    assert_eq!(payloads, ["5", "4", "3", "2", "1"]);
}

/// The client id and topic of a noisy sender's message number `n`.
type Noise = fn(u16) -> (String, String);

#[test]
fn a_full_log_evicts_the_noisy_and_counts_them() {
    let noises: [Noise; 5] = [
        |n| ("noisy".into(), format!("noise/{n}")),
        |n| (format!("reconnecting-{n}"), "noise".into()),
        |_| ("bridge".into(), "noise".into()),
        |n| ("bridge".into(), format!("noise/{n}")),
        |n| ("bridge".into(), format!("site/noisy/{n}")),
    ];
    for noise in noises {
        let gateway = Gateway::start_with(&["--max-rejects", "100KiB"]);
        let reject = |(sender, topic): (String, String)| {
            let mut client = MqttClient::connect(&gateway.mqtt.address(), &sender);
            client.publish(1, &topic, "x".repeat(2000));
            client.ack();
        };
        let quiet_sender = if noise(0).0 == "bridge" { "bridge" } else { "quiet" };
        reject((quiet_sender.into(), "site/quiet".into()));
        (0..120).map(noise).for_each(reject);

        let (kept, evicted) =
            (gateway.rejects(), gateway.json("/rejects")["evicted"].as_u64().unwrap());
        assert!((35..=50).contains(&kept.len()), "{} kept", kept.len());
        assert_eq!(kept.len() as u64 + evicted, 121);
        assert_eq!(kept.last().unwrap()["topic"], "site/quiet");
        assert!(
            String::from_utf8(gateway.command(&["rejects"]).stderr)
                .unwrap()
                .contains(&format!("{evicted} rejects"))
        );
    }
}
