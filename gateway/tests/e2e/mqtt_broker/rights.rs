//! Stored messages reach only those who may read them, and go with their device.

use std::fs;
use std::path::Path;

use super::*;
use crate::harness::wait_until;

fn with_token(gateway: &Gateway, flags: &str) -> impl Fn(&str) -> (MqttClient, bool) + use<> {
    let arguments = Vec::from_iter(["token", "create"].into_iter().chain(flags.split(' ')));
    let (token, address) = (gateway.stdout(&arguments), gateway.mqtt.address());
    move |client_id| MqttClient::resume(&address, client_id, token.trim())
}

#[test]
fn what_was_retained_while_the_gateway_was_open_obeys_tokens_later() {
    let mut gateway = Gateway::start();
    let mut sender = connect(&gateway);
    for (device, payload) in [("a/1", "1"), ("b/1", "2"), ("c/1", "3")] {
        retain(
            &mut sender,
            &format!("devices/{device}/telemetry"),
            &format!(r#"{{"n":{payload}}}"#),
        );
    }
    gateway.stop();
    gateway.arguments = vec!["--auth".into(), "required".into()];
    gateway.run();
    let [reader, other, device] = ["--read --prefix b/", "--read --prefix c/", "--device a/1"]
        .map(|it| with_token(&gateway, it));
    let (mut client, _) = reader("same");
    client.subscribe("#");
    expect_numbers(&mut client, 2..3);
    client.leave();
    assert!(!other("same").1, "it has taken the session of another token");

    let (mut forger, _) = device("d");
    assert_eq!(
        retain(&mut forger, "devices/b/1/telemetry", r#"{"n":9}"#),
        PubAckReason::NotAuthorized
    );
    assert_eq!(retain(&mut forger, "devices/a/1/telemetry", r#"{"n":8}"#), PubAckReason::Success);
    let (mut client, _) = reader("same");
    client.subscribe("devices/#");
    expect_numbers(&mut client, 2..3);
    retain(&mut with_token(&gateway, "--device b/1")("d").0, "devices/b/1/telemetry", r#"{"n":4}"#);
    expect_numbers(&mut client, 4..5);
}

#[test]
fn one_token_leaves_queue_space_for_another() {
    let gateway = Gateway::start_with(&["--auth", "required", "--max-queues", "200KiB"]);
    let [greedy, modest, device] =
        ["--read --prefix a", "--read --prefix a", "--device a"].map(|it| with_token(&gateway, it));
    let leave = |(mut client, _): (MqttClient, bool)| {
        client.subscribe("#");
        client.leave();
    };
    (0..5).for_each(|n| leave(greedy(&n.to_string())));
    let (mut sender, _) = device("a");
    (0..10).for_each(|n| send_numbers(&mut sender, n..n + 1, 10_000));
    assert_eq!(dropped(&gateway, "queue_full"), 41);
    leave(modest("m"));
    send_numbers(&mut sender, 10..13, 10_000);
    expect_numbers(&mut modest("m").0, 10..13);
}

#[test]
fn one_token_leaves_room_for_the_retained_messages_of_another_and_its_points_are_stored() {
    use PubAckReason::{QuotaExceeded, Success};
    let mut gateway = Gateway::start_with(&["--auth", "required", "--max-retained", "200KiB"]);
    let [greedy, modest, reader] =
        ["--prefix a", "--device b", "--read"].map(|it| with_token(&gateway, it));
    let send = |client: &mut MqttClient, device: &str, n: usize| {
        let payload = format!(r#"{{"n":{n}}}{}"#, " ".repeat(10_000));
        retain(client, &format!("devices/{device}/telemetry"), &payload)
    };
    let (mut sender, _) = greedy("a");
    // Replacing a message takes no more room.
    (0..30).for_each(|_| assert_eq!(send(&mut sender, "a0", 0), Success));
    let kept = (1..20).take_while(|&n| send(&mut sender, &format!("a{n}"), 1) == Success).count();
    assert!((2..15).contains(&kept), "{kept}");
    let refused = format!("a{}", kept + 1);
    assert_eq!(gateway.values(&refused, "n"), [1]);
    assert_eq!(metric(&gateway, "refused_retained_total"), 1);
    assert_eq!(send(&mut sender, "a0", 2), Success);
    assert_eq!(send(&mut modest("b").0, "b", 3), Success);
    let (mut client, _) = reader("r");
    client.subscribe(&format!("devices/{refused}/telemetry"));
    client.subscribe("devices/a0/telemetry");
    expect_numbers(&mut client, 2..3);
    client.leave();

    gateway.stop();
    gateway.run();
    wait_until("they are counted", || {
        metric(&gateway, "retained_bytes") / 10_000 == kept as u64 + 2
    });
    let (mut sender, _) = greedy("a");
    let more = (0..20).take_while(|&n| send(&mut sender, &format!("ax{n}"), 1) == Success).count();
    assert!(more == 0 || kept + more < 10, "{kept} and {more}");
    assert_eq!(send(&mut sender, "ay", 1), QuotaExceeded);
    for n in 0..=kept {
        assert_eq!(retain(&mut sender, &format!("devices/a{n}/telemetry"), ""), Success);
    }
    wait_until("clearing has made room", || send(&mut sender, "ay", 1) == Success);
}

#[test]
fn a_token_takes_nothing_from_the_group_of_another_and_is_told_what_it_may_not_send() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    let [worker, other, device] =
        ["--admin", "--read", "--device a"].map(|it| with_token(&gateway, it));
    let ((mut worker, _), (mut other, _)) = (worker("w"), other("o"));
    worker.subscribe("$share/g/#");
    other.subscribe("$share/g/#");
    let (mut sender, _) = device("a");
    sender.publish(1, "devices/b/set", "on");
    assert_eq!(sender.ack().reason, PubAckReason::NotAuthorized);
    send_numbers(&mut sender, 0..4, 0);
    expect_numbers(&mut worker, 0..4);
}

fn holds(folder: &Path, text: &str) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).any(|path| {
        holds(&path, text)
            || fs::read(path)
                .is_ok_and(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
    })
}

#[test]
fn a_deleted_device_leaves_no_retained_or_queued_message() {
    const PRIVATE: &str = "Zq7xK2vNw9Lp";
    let gateway = Gateway::start();
    ["one", "two"].iter().for_each(|name| subscribe_and_leave(&gateway, name, "#"));
    let mut sender = connect(&gateway);
    for padding in [0, 5000] {
        let payload = format!(r#"{{"note":"{PRIVATE}"}}{}"#, " ".repeat(padding));
        retain(&mut sender, "devices/a/telemetry", &payload);
    }
    retain(&mut sender, "devices/b/telemetry", r#"{"n":1}"#);
    assert!(gateway.engine != "embedded" || holds(&gateway.data(), PRIVATE));
    assert_eq!(gateway.call(Method::DELETE, "/devices/a/points?from=0", "").0 / 100, 2);
    let check = |client_id| {
        let (mut client, _) = resume(&gateway, client_id);
        expect_numbers(&mut client, 1..2);
        client.subscribe("devices/#");
        expect_numbers(&mut client, 1..2);
    };
    check("one");
    wait_until("no file holds it", || !holds(&gateway.data(), PRIVATE));
    check("two");
}

#[test]
fn a_delete_spares_a_message_whose_devices_only_sort_around_its_own() {
    let gateway = Gateway::start();
    subscribe_and_leave(&gateway, "absent", "v1/#");
    let mut sender = connect(&gateway);
    let about = |middle| format!(r#"{{"a":[{{"n":1}}],"{middle}":[{{"n":1}}],"z":[{{"n":1}}]}}"#);
    for middle in ["m", "k"] {
        assert_eq!(
            retain(&mut sender, "v1/gateway/telemetry", &about(middle)),
            PubAckReason::Success
        );
    }
    assert_eq!(gateway.values("m", "n"), [1]);
    assert_eq!(gateway.call(Method::DELETE, "/devices/m/points?from=0", "").0 / 100, 2);
    let (mut client, _) = resume(&gateway, "absent");
    assert_eq!(take(&mut client), about("k"));
    client.subscribe("v1/#");
    assert_eq!(take(&mut client), about("k"));
}
