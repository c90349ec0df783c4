//! Which points make which incidents.

use reqwest::Method;
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{incidents, now, save, spans, tag, temperatures, wait_for_count, wait_for_spans};
use crate::harness::Gateway;

#[test]
fn one_report_is_enough_a_blip_is_not_and_an_import_pages_nobody() {
    let (gateway, receiver, start) = (Gateway::start(), Receiver::start(), now() - 1500);
    for device in ["before", "blip", "imported", "warm"] {
        tag(&gateway, device, r#"{"kind":"freezer"}"#);
    }
    gateway.write("before", &temperatures(start, [(-60, -20), (0, -8), (60, -9)]));
    let alert = json!({ "tag": ["kind:freezer"], "when": "temp>-15", "for": "10m", "webhook": receiver.url("/") });
    save(&gateway, "freezer", &alert);
    wait_for_spans(&gateway, "device=before", start, "0..");

    let (file, warm) = (gateway.folder.path().join("old.csv"), temperatures(start, [(0, -9)]));
    std::fs::write(&file, format!("ts,temp\n{start},-9\n")).unwrap();
    gateway.stdout(&["import", file.to_str().unwrap(), "--device", "imported"]);
    tag(&gateway, "imported", r#"{"kind":"freezer","site":"north"}"#);
    gateway.write("blip", &temperatures(start, [(0, -20), (1, -9), (2, -20)]));
    gateway.write("boiler", &warm);
    gateway.write("warm", &warm);
    let firing = receiver.wait_for("/", 2).remove(1);
    let (id, since) = (&firing["id"], jiff::Timestamp::from_second(start).unwrap());
    let expected = json!({
        "id": id, "alert": "freezer", "device": "warm", "state": "firing", "since": since.to_string(),
        "until": null, "ended": null, "metric": "temp", "value": -9,
    });
    assert_eq!(firing, expected);

    gateway.write("warm", &temperatures(start, [(1400, -20)]));
    let resolved = receiver.wait_for("/", 3).remove(2);
    assert_eq!([&resolved["id"], &resolved["state"]], [id, &json!("resolved")]);
    assert_eq!(spans(&incidents(&gateway, "device=warm"), start), "0..1400");

    // A tag brings a device in with the value that holds, and takes it out again.
    tag(&gateway, "boiler", r#"{"kind":"freezer"}"#);
    wait_for_spans(&gateway, "device=boiler", start, "0..");
    tag(&gateway, "boiler", "{}");
    assert_eq!(wait_for_count(&gateway, "device=boiler&state=resolved", 1)[0]["ended"], "removed");
    assert_eq!((receiver.wait_for("/", 5).len(), incidents(&gateway, "").len()), (5, 3));

    assert_eq!(gateway.call(Method::DELETE, "/devices/before/points?from=0", "").0 / 100, 2);
    assert_eq!(receiver.wait_for("/", 6)[5]["ended"], "removed");
}

#[test]
fn booleans_text_and_a_value_that_lapses() {
    let (gateway, start) = (Gateway::start(), now() - 4000);
    save(&gateway, "door", &json!({ "when": "open=true", "for": "1s" }));
    save(&gateway, "mode", &json!({ "when": "mode!=ok", "clear": "mode=ok" }));
    save(&gateway, "warm", &json!({ "when": "temp>0", "for": "10m", "hold": "15m" }));
    gateway.write("a", r#"{"open":true,"mode":"jam"}"#);
    let firing = wait_for_count(&gateway, "state=firing", 2);
    assert!(
        [json!(true), json!("jam")].iter().all(|it| firing.iter().any(|one| one["value"] == *it))
    );
    gateway.write("a", r#"{"open":"OFF","mode":"ok"}"#);
    wait_for_count(&gateway, "state=resolved", 2);

    // Any metric keeps the value alive.
    let points = json!([{ "ts": start, "temp": 1 }, { "ts": start + 800, "battery": 3 }]);
    gateway.write("b", &points.to_string());
    wait_for_spans(&gateway, "device=b", start, "0..1700");
    assert_eq!(incidents(&gateway, "device=b")[0]["ended"], "lapsed");
    gateway.write("b", &temperatures(start, [(1000, -1)]));
    wait_for_spans(&gateway, "device=b", start, "0..1000");
}

#[test]
fn a_spool_that_drains_late_gives_its_incident_once_with_the_true_times() {
    let (gateway, receiver, start) = (Gateway::start(), Receiver::start(), now() - 20_000);
    save(
        &gateway,
        "warm",
        &json!({ "when": "temp>-15", "for": "10m", "webhook": receiver.url("/") }),
    );
    // The first batch ends on a blip, and the incident spans three.
    let temp = |second| if second == 990 || (1500..3600).contains(&second) { -9 } else { -20 };
    let batch = |number: i64| {
        temperatures(start, (0..100).map(|n| 1000 * number + 10 * n).map(|it| (it, temp(it))))
    };
    gateway.write("live-first", r#"{"temp":-20}"#);
    for device in ["in-order", "live-first"] {
        (0..5).for_each(|number| gateway.write(device, &batch(number)));
    }
    for device in ["in-order", "live-first"] {
        wait_for_spans(&gateway, &format!("device={device}"), start, "1500..3600");
    }
    // As after a lost acknowledgement.
    (0..5).for_each(|number| gateway.write("in-order", &batch(number)));
    gateway.write("in-order", &temperatures(start, [(1490, -9)]));
    wait_for_spans(&gateway, "device=in-order", start, "1490..3600");
    let notices = receiver.wait_for("/", 4);
    for incident in incidents(&gateway, "") {
        let own = notices.iter().filter(|notice| notice["id"] == incident["id"]);
        assert_eq!(Vec::from_iter(own.map(|it| &it["state"])), ["firing", "resolved"]);
    }
    assert_eq!(notices.len(), 4);
}

#[test]
fn live_judging_and_a_try_on_history_find_what_a_model_finds_through_a_kill() {
    let (mut gateway, start, mut random) =
        (Gateway::start(), now() - 10_000, fastrand::Rng::with_seed(7));
    let alert = json!({ "prefix": "d", "when": "temp>6", "clear": "temp<3" });
    save(&gateway, "warm", &alert);
    let series = [(); 4].map(|()| Vec::from_iter((0..120).map(|n| (10 * n, random.i64(0..10)))));
    for part in 0..12 {
        for (device, values) in series.iter().enumerate() {
            let some = values[10 * part..][..10].iter().copied();
            gateway.write(&format!("d{device}"), &temperatures(start, some));
        }
        if part == 5 {
            gateway.kill();
            gateway.run();
        }
    }
    for (device, values) in series.iter().enumerate() {
        let (mut expected, mut is_firing) = (String::new(), false);
        for (second, temp) in values {
            match is_firing {
                false if *temp > 6 => expected += &format!(" {second}.."),
                true if *temp < 3 => expected += &second.to_string(),
                _ => continue,
            }
            is_firing = !is_firing;
        }
        wait_for_spans(&gateway, &format!("device=d{device}"), start, expected.trim());
    }
    let (_, tried) = gateway.call(Method::POST, "/alerts/warm/try", &alert.to_string());
    let (tried, live) =
        (serde_json::from_str::<Value>(&tried).unwrap(), gateway.json("/incidents"));
    assert_eq!(tried["incidents"], live["incidents"]);
    assert_eq!(tried["total"], live["incidents"].as_array().unwrap().len());

    let first = gateway.json("/incidents?limit=5");
    let second =
        gateway.json(&format!("/incidents?limit=5&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!(second["incidents"][0], live["incidents"][5]);
}

#[test]
fn a_value_from_the_future_waits_for_its_time() {
    let (gateway, start) = (Gateway::start(), now());
    save(&gateway, "warm", &json!({ "when": "temp>0", "for": "2m" }));
    gateway.write("stays", &temperatures(start, [(-200, 1), (300, -1)]));
    gateway.write("blip", &temperatures(start, [(-1, 1), (300, -1)]));
    gateway.write("ahead", &temperatures(start, [(-200, 1), (9, -1)]));
    wait_for_spans(&gateway, "device=ahead", start, "-200..9");
    assert!(now() >= start + 4);
    assert_eq!(spans(&incidents(&gateway, "device=stays"), start), "-200..");
    assert_eq!(spans(&incidents(&gateway, "device=blip"), start), "");
}

#[test]
fn an_import_can_end_an_incident_but_adds_none_and_a_replay_counts() {
    let (mut gateway, start) = (Gateway::start(), now() - 1000);
    save(&gateway, "warm", &json!({ "when": "temp>0" }));
    gateway.write("a", &temperatures(start, [(0, 1)]));
    wait_for_spans(&gateway, "device=a", start, "0..");
    // Until the looks that follow a change of state are over. One could meet the import before its mark.
    std::thread::sleep(std::time::Duration::from_secs(6));
    let spells = temperatures(start, [(10, -1), (20, 1), (30, -1), (40, 1), (50, -1)]);
    assert_eq!(gateway.call(Method::POST, "/devices/a/points?history=true", &spells).0, 204);
    gateway.write("a", &temperatures(start, [(60, 1)]));
    wait_for_spans(&gateway, "device=a", start, "0..10 60..");

    let local = jiff::Timestamp::from_second(start).unwrap().strftime("%FT%T");
    gateway.call(Method::POST, "/devices/b/points", &format!(r#"{{"ts":"{local}","temp":1}}"#));
    gateway.stop();
    gateway.arguments.extend(["--timezone".into(), "UTC".into()]);
    gateway.run();
    assert_eq!(spans(&incidents(&gateway, "device=b"), start), "");
    gateway.stdout(&["rejects", "replay"]);
    wait_for_spans(&gateway, "device=b", start, "0..");
}
