//! Renaming, scaling and deleting what is stored.

use std::process::Stdio;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Gateway, Process, saltline, wait_until};

const START: i64 = 1_700_000_000;

/// A point for each of `seconds`.
fn fill(
    gateway: &Gateway,
    device: &str,
    seconds: impl IntoIterator<Item = i64>,
    metrics: impl Fn(i64) -> Value,
) {
    let point = |second| json!({ "ts": START + second, "metrics": metrics(second) });
    gateway.write(device, &Value::from_iter(seconds.into_iter().map(point)).to_string());
}

fn run(gateway: &Gateway, command: &str) -> String {
    gateway.stdout(&Vec::from_iter(command.split(' ')))
}

fn refusal(gateway: &Gateway, command: &str) -> String {
    gateway.refusal(&Vec::from_iter(command.split(' ')))
}

fn ids(gateway: &Gateway) -> Value {
    gateway.json("/devices")["devices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["id"].clone())
        .collect()
}

#[test]
fn a_device_is_renamed_with_its_tags_and_merged_only_when_asked() {
    let gateway = Gateway::start();
    fill(&gateway, "old", 0..3, |n| json!({ "v": n, "mode": "eco" }));
    run(&gateway, "tag old site=north kind=meter");
    let before = gateway.points("old");
    assert!(run(&gateway, "rename old first --dry-run").contains("changes 6 values"));
    assert_eq!(ids(&gateway), json!(["old"]));
    run(&gateway, "rename old first");
    assert_eq!((ids(&gateway), gateway.points("first")), (json!(["first"]), before));
    assert_eq!(gateway.json("/devices?tag=site:north")["devices"][0]["id"], "first");
    assert_eq!(gateway.call(Method::GET, "/devices/old/tags", "").0, 404);
    assert!(refusal(&gateway, "rename old first").contains("no device"));

    fill(&gateway, "second", [2, 10, 11], |n| json!({ "v": n }));
    run(&gateway, "tag second site=south");
    assert!(refusal(&gateway, "rename first second").contains("--merge"));
    run(&gateway, "rename first second --merge");
    assert_eq!(gateway.values("second", "v"), [0, 1, 2, 10, 11]);
    assert_eq!(gateway.json("/devices/second/tags"), json!({ "site": "south", "kind": "meter" }));
    let north = gateway.json("/aggregate?from=0&tag=site:north&metric=v&fn=count");
    assert_eq!(north["series"][0]["buckets"][0]["count"], 2);
}

#[test]
fn no_different_value_is_overwritten_unasked() {
    let gateway = Gateway::start();
    for (choice, expected) in [("keep", [0, 1, 99, 3]), ("overwrite", [0, 1, 2, 3])] {
        fill(&gateway, "a", 0..4, |n| json!({ "v": n }));
        fill(&gateway, choice, 1..3, |n| json!({ "v": if n == 1 { 1 } else { 99 } }));
        let cause = refusal(&gateway, &format!("rename a {choice} --merge"));
        assert!(
            cause.contains(r#"has 99 as "v" at 2023-11-14T22:13:22Z, and would get 2"#),
            "{cause}"
        );
        assert_eq!((gateway.points("a").len(), gateway.points(choice).len()), (4, 2));
        run(&gateway, &format!("rename a {choice} --merge --conflicts {choice}"));
        assert_eq!(gateway.values(choice, "v"), expected);

        fill(&gateway, choice, 2..3, |_| json!({ "w": 7 }));
        let rename = format!("rename --metric v w --device {choice}");
        assert!(refusal(&gateway, &rename).contains("nothing was changed"));
        assert_eq!(gateway.values(choice, "v"), expected);
        run(&gateway, &format!("{rename} --conflicts {choice}"));
        assert_eq!(gateway.values(choice, "w"), [0, 1, if choice == "keep" { 7 } else { 2 }, 3]);
    }
}

#[test]
fn a_metric_or_a_selection_is_deleted_and_nothing_else() {
    let gateway = Gateway::start();
    for device in ["lab-1", "lab-2", "pump-1", "pump-2"] {
        fill(&gateway, device, 0..4, |n| {
            if n == 2 { json!({ "junk": 1 }) } else { json!({ "v": n, "junk": "x" }) }
        });
    }
    run(&gateway, "delete pump-1 --metric junk --from 1700000001");
    let metrics = Vec::from_iter(gateway.points("pump-1").iter().map(|it| it["metrics"].clone()));
    assert_eq!(metrics, [json!({ "v": 0, "junk": "x" }), json!({ "v": 1 }), json!({ "v": 3 })]);
    run(&gateway, "delete pump-1 --metric junk");
    assert_eq!(gateway.json("/devices/pump-1/latest")["metrics"].as_object().unwrap().len(), 1);

    let preview = run(&gateway, "delete --prefix lab- --dry-run");
    assert!(
        preview.contains("14 values") && preview.contains("2 devices: lab-1, lab-2"),
        "{preview}"
    );
    assert!(gateway.refusal(&["delete", "--prefix", ""]).contains("say which devices"));
    assert!(refusal(&gateway, "delete --metric v").contains("name a device"));
    assert_eq!(ids(&gateway).as_array().unwrap().len(), 4);
    run(&gateway, "delete --prefix lab-");
    run(&gateway, "tag pump-2 state=scrapped");
    run(&gateway, "tag planned state=scrapped");
    run(&gateway, "delete --tag state:scrapped");
    assert_eq!(ids(&gateway), json!(["pump-1"]));
    assert_eq!(gateway.call(Method::GET, "/devices/planned/tags", "").0, 404);
}

#[test]
fn a_range_is_never_scaled_twice() {
    let gateway = Gateway::start();
    fill(
        &gateway,
        "a",
        0..5,
        |n| json!({ "t": if n == 4 { json!("error") } else { json!(651 + n) }, "rpm": 3 }),
    );
    let scale = "scale a --metric t --factor 0.1 --offset -40";
    let shown = run(&gateway, &format!("{scale} --from 1700000001 --to 1700000003"));
    assert!(shown.contains("changes 2 values") && shown.contains("652     25.2"), "{shown}");
    assert_eq!(json!(gateway.values("a", "t")), json!([651, 25.2, 25.3, 654, "error"]));
    assert!(run(&gateway, &format!("{scale} --from 0")).contains("leaves 2 values"));
    run(&gateway, "rename a b");
    run(&gateway, "rename --metric t temp --device b");
    run(&gateway, "scale b --metric temp --factor 0.1 --offset -40 --from 0");
    assert_eq!(json!(gateway.values("b", "temp")), json!([25.1, 25.2, 25.3, 25.4, "error"]));
    run(&gateway, "scale b --metric temp --factor 0.1 --offset -40 --from 1700000003 --again");
    assert_eq!(gateway.values("b", "temp")[2..4], [25.3, -37.46]);
    assert_eq!(gateway.values("b", "rpm"), [3; 5]);
    assert!(
        refusal(&gateway, "scale b --metric temp --factor 1e308 --from 0").contains("too large")
    );
    assert!(refusal(&gateway, "scale b --metric temp --factor 2").contains("--from"));
}

/// Kills the gateway during `command`, a little later each time after the command has begun to write.
fn kill_until_done(gateway: &mut Gateway, command: &str, rounds: u64) -> usize {
    let mut interrupted = 0;
    for round in 0..rounds {
        let written = |gateway: &Gateway| gateway.metric(r#"points_total{source="replay"}"#);
        let (mut client, before) = (saltline(), written(gateway));
        client.env("SALTLINE_URL", gateway.url()).args(command.split(' '));
        let mut client =
            Process(client.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("it writes", || {
            written(gateway) > before || client.0.try_wait().unwrap().is_some()
        });
        std::thread::sleep(Duration::from_millis(round * 17));
        gateway.kill();
        interrupted += usize::from(!client.wait().success());
        gateway.run();
    }
    let last = gateway.command(&Vec::from_iter(command.split(' ')));
    assert!(
        last.status.success() || String::from_utf8_lossy(&last.stderr).contains("no device"),
        "{last:?}"
    );
    interrupted
}

#[test]
fn a_repair_that_is_killed_again_and_again_ends_with_the_same_result() {
    let mut gateway = Gateway::start();
    // Long texts make for many steps.
    let note = |n: i64| format!("{n:01000}");
    fill(&gateway, "a", 0..3000, |n| json!({ "v": n, "junk": true, "note": note(n) }));
    for command in [
        "scale a --metric v --factor 2 --from 0",
        "delete a --metric junk",
        "rename --metric v w --device a",
        "rename a b",
    ] {
        // Each kill makes the next gateway on HBase wait for a lease.
        let rounds = if gateway.engine == "embedded" {
            6
        } else {
            u64::from(!command.starts_with("rename"))
        };
        let interrupted = kill_until_done(&mut gateway, command, rounds);
        assert!(interrupted > 0 || rounds <= 1, "{command} was never interrupted");
    }
    // A run that ends before its kill is followed by one more, and each doubles every value once.
    kill_until_done(&mut gateway, "scale b --metric w --factor 2 --from 0 --again", 1);
    let factor = gateway.values("b", "w")[1].as_i64().unwrap();
    assert!([4, 8].contains(&factor));
    let expected = (0..3000).map(|n| json!({ "w": factor * n, "note": note(n) }));
    assert!(gateway.points("b").iter().map(|point| point["metrics"].clone()).eq(expected));
    assert_eq!(ids(&gateway), json!(["b"]));
}

#[test]
fn a_power_cut_anywhere_in_a_step_leaves_all_of_it_or_none() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.run();
    fill(&gateway, "a", 0..3, |n| json!({ "v": n + 1, "junk": true }));

    gateway.stop();
    gateway.run();
    run(&gateway, "scale a --metric v --factor 10 --from 0");
    gateway.kill();
    let logs = std::fs::read_dir(gateway.data().join("log")).unwrap().map(|it| it.unwrap().path());
    let log = logs.max().unwrap();
    let (whole, saved) = (std::fs::read(&log).unwrap(), gateway.folder.path().join("saved"));
    let copy = |from: &_, to: &_| {
        assert!(
            std::process::Command::new("cp")
                .arg("-a")
                .arg(from)
                .arg(to)
                .status()
                .unwrap()
                .success()
        )
    };
    copy(&gateway.data(), &saved);
    for length in (32..whole.len()).step_by(24) {
        std::fs::remove_dir_all(gateway.data()).unwrap();
        copy(&saved, &gateway.data());
        std::fs::write(&log, &whole[..length]).unwrap();
        gateway.run();
        if gateway.json("/losses")["losses"] != json!([]) {
            run(&gateway, "losses accept 1");
        }
        run(&gateway, "scale a --metric v --factor 10 --from 0");
        assert_eq!(gateway.values("a", "v"), [10, 20, 30], "cut at {length}");
        gateway.kill();
    }
}

#[test]
fn writes_and_other_repairs_at_the_same_time_lose_nothing() {
    let gateway = Gateway::start();
    let mut other = Gateway::stopped(&[]);
    let is_shared = gateway.engine != "embedded";
    if is_shared {
        other.engine.clone_from(&gateway.engine);
        other.run();
    }
    fill(
        &gateway,
        "a",
        (0..2000).map(|n| 2 * n),
        |n| json!({ "v": n, "junk": format!("{n:0500}") }),
    );
    let scale = "scale a --metric v --factor 3 --from 0";
    std::thread::scope(|scope| {
        scope.spawn(|| run(&gateway, scale));
        scope.spawn(|| run(if is_shared { &other } else { &gateway }, scale));
    });
    std::thread::scope(|scope| {
        scope.spawn(|| run(&gateway, "delete a --metric junk"));
        (0..200).for_each(|n| fill(&gateway, "a", [20 * n + 1], |_| json!({ "late": true })));
    });
    let count = |metric| {
        gateway.json(&format!("/aggregate?device=a&from=0&metric={metric}&fn=sum"))["series"][0]["buckets"][0]["sum"].clone()
    };
    assert_eq!(
        [count("v"), count("late"), count("junk")],
        [json!(3 * 1999 * 2000), json!(200), Value::Null]
    );
}
