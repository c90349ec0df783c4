//! The SDK against a real gateway.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use chrono::{DateTime, Utc};
use saltline_log::{SegmentWriter, Syncer, segment_path};
use saltline_sdk::wire::{BatchBuilder, Reading};
use saltline_sdk::{
    Client, ClientBuilder, Error, Point, ReadError, Reader, Timestamp, Value, WhenFull, metrics,
};

use crate::harness::{Gateway, TIMEOUT, wait_until};

#[expect(dead_code, reason = "its main is for the command line")]
#[path = "../../../examples/src/bin/weather-replay.rs"]
mod weather_replay;

pub fn builder(gateway: &Gateway) -> ClientBuilder {
    Client::builder(format!("mqtt://{}", gateway.mqtt.address()))
}

pub fn time(number: i64) -> Timestamp {
    Timestamp::from_millis(1_700_000_000_000 + number)
}

/// All of a device's points, oldest first.
pub fn stored(gateway: &Gateway, device: &str) -> Vec<Point> {
    match Reader::new(gateway.url())
        .unwrap()
        .range_blocking(device, Timestamp::EPOCH..Timestamp::MAX)
    {
        Err(ReadError::Status { status: 404, .. }) => Vec::new(),
        points => points.unwrap().into_iter().rev().collect(),
    }
}

/// A point whose value does not compress.
pub fn noise(number: i64) -> Point {
    point(time(number), metrics! { "n" => fastrand::Rng::with_seed(number as u64).i64(..) })
}

pub fn write_noise(client: &Client, device: &str, numbers: std::ops::Range<i64>) {
    for point in numbers.map(noise) {
        client.write_point(device, point.time, point.metrics).unwrap();
    }
}

#[track_caller]
pub fn assert_noise(gateway: &Gateway, device: &str, numbers: std::ops::Range<i64>) {
    let (found, expected) = (stored(gateway, device), numbers.map(noise).collect::<Vec<_>>());
    assert!(
        found == expected,
        "{device} has {} points, and should have {}",
        found.len(),
        expected.len()
    );
}

fn point<const N: usize>(time: Timestamp, metrics: [(&str, Value); N]) -> Point {
    Point { time, metrics: BTreeMap::from(metrics.map(|(name, value)| (name.to_owned(), value))) }
}

#[test]
fn an_async_program_writes_flushes_and_reads_the_last_hour() {
    let gateway = Gateway::start();
    let client =
        builder(&gateway).token("unused").open(gateway.folder.path().join("spool")).unwrap();
    let reader = Reader::new(gateway.url()).unwrap().with_token("unused");
    let now = Utc::now();
    let ago = |minutes| now - chrono::TimeDelta::minutes(minutes);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        client.write_point("boiler-1", now, [("temp", 71.5)]).unwrap();
        client.write_point("boiler-1", ago(61), [("temp", 70.0), ("bar", 1.8)]).unwrap();
        client.write_point("boiler-1", ago(30), [("temp", 70.5)]).unwrap();
        client.flush(TIMEOUT).await.unwrap();

        let times = |points: Vec<Point>| -> Vec<DateTime<Utc>> {
            points.iter().map(|point| point.time.into()).collect()
        };
        assert_eq!(times(reader.last_hour("boiler-1").await.unwrap()), [now, ago(30)]);
        assert_eq!(
            times(reader.range("boiler-1", ago(61)..now).await.unwrap()),
            [ago(30), ago(61)]
        );
        let latest = reader.latest("boiler-1").await.unwrap();
        assert_eq!((latest["temp"].time, &latest["temp"].value), (now.into(), &71.5.into()));
        assert_eq!((latest["bar"].time, &latest["bar"].value), (ago(61).into(), &1.8.into()));
        assert!(matches!(
            reader.last_hour("nobody").await,
            Err(ReadError::Status { status: 404, .. })
        ));
    });
    assert_eq!((client.stats().stored, client.stats().queued), (3, 0));
}

#[test]
fn values_of_every_type_come_back_exactly() {
    let mut gateway = Gateway::start();
    let client = builder(&gateway).backfill(true).open_in_memory().unwrap();
    let metrics = metrics! {
        "decimal" => 21.53, "whole" => 21.0, "min" => i64::MIN, "max" => u64::MAX, "sum" => 0.1 + 0.2,
        "tiny" => 5e-324, "huge" => f64::MAX, "zero" => -0.0, "on" => true, "code" => "0042",
        "温度 \"x\"" => "a\nb", "empty" => "",
    };
    let (device, times) =
        ("cellar/north wall?#%温度", [0, 1, time(0).as_nanos() + 1].map(Timestamp::from_nanos));
    for time in times {
        client.write_point(device, time, &metrics).unwrap();
        client.write_point(device, time, metrics! { "decimal" => f64::NAN, "on" => true }).unwrap();
    }
    client.flush_blocking(TIMEOUT).unwrap();
    assert_eq!(stored(&gateway, device), times.map(|time| point(time, metrics.clone())));

    let reader = Reader::new(gateway.url()).unwrap();
    assert_eq!(reader.range_blocking(device, times[1]..times[2]).unwrap().len(), 1);
    assert_eq!(reader.latest_blocking(device).unwrap().len(), metrics.len());
    gateway.stop();
    assert!(matches!(reader.latest_blocking(device), Err(ReadError::Connection(_))));
}

/// The SDKs of the other languages are given the same in `sdk/tests`.
#[test]
fn the_shared_cases_are_stored_as_they_say() {
    #[derive(serde::Deserialize)]
    struct Case {
        device: String,
        nanos: i64,
        write: Vec<[String; 3]>,
        stored: BTreeMap<String, serde_json::Value>,
    }
    let cases: Vec<Case> =
        serde_json::from_str(include_str!("../../../sdk/tests/cases.json")).unwrap();
    let (gateway, mut expected) =
        (Gateway::start(), BTreeMap::<_, BTreeMap<_, BTreeMap<_, _>>>::new());
    let client = builder(&gateway).open_in_memory().unwrap();
    for Case { device, nanos, write, stored } in cases {
        let metrics = write.iter().map(|[name, kind, text]| match &**kind {
            "f64" => (name, Value::from(text.parse::<f64>().unwrap())),
            "f32" => (name, text.parse::<f32>().unwrap().into()),
            "i64" => (name, text.parse::<i64>().unwrap().into()),
            "u64" => (name, text.parse::<u64>().unwrap().into()),
            "bool" => (name, (text == "true").into()),
            _ => (name, text.into()),
        });
        client.write_point(&device, Timestamp::from_nanos(nanos), metrics).unwrap();
        for (name, value) in stored {
            let value = match value.as_str() {
                Some(text) => Value::from(text),
                None => (value.as_i64().map(Value::from).or(value.as_u64().map(Value::from)))
                    .or(value.as_bool().map(Value::from))
                    .unwrap_or(value.as_f64().into()),
            };
            expected
                .entry(device.clone())
                .or_default()
                .entry(nanos)
                .or_default()
                .insert(name, value);
        }
    }
    client.flush_blocking(TIMEOUT).unwrap();
    for (device, points) in expected {
        let found =
            stored(&gateway, &device).into_iter().map(|it| (it.time.as_nanos(), it.metrics));
        assert_eq!(BTreeMap::from_iter(found), points);
    }
}

#[test]
fn many_threads_share_one_client_and_wait_for_room_in_a_small_spool() {
    let gateway = Gateway::start();
    let builder = builder(&gateway).spool_bytes_max(32 << 10).when_full(WhenFull::Wait(TIMEOUT));
    let client = builder.open(gateway.folder.path().join("spool")).unwrap();
    thread::scope(|scope| {
        for device in ["a", "b", "c", "d"] {
            let (client, gateway) = (client.clone(), &gateway);
            scope.spawn(move || {
                write_noise(&client, device, 0..5000);
                client.flush_blocking(TIMEOUT).unwrap();
                assert_noise(gateway, device, 0..5000);
            });
        }
    });
    assert_eq!(client.stats().stored, 20_000);
}

#[test]
fn points_wait_in_the_spool_until_the_gateway_is_up() {
    let mut gateway = Gateway::stopped(&[]);
    let spool = gateway.folder.path().join("spool");
    write_noise(&builder(&gateway).open(&spool).unwrap(), "a", 0..100);

    let client = builder(&gateway).open(&spool).unwrap();
    write_noise(&client, "a", 100..200);
    wait_until("the client has tried", || client.stats().obstacle.is_some());
    let error = client.flush_blocking(Duration::from_millis(50)).unwrap_err().to_string();
    assert!(error.contains("200 points") && error.contains(&gateway.mqtt.address()), "{error}");

    gateway.run();
    wait_until("all is stored, with no flush", || client.stats().stored == 200);
    assert_noise(&gateway, "a", 0..200);
    drop(client);
    assert_eq!(builder(&gateway).open(&spool).unwrap().recovery().points, 0);
}

#[test]
fn a_long_send_interval_holds_synced_points_until_a_flush() {
    let gateway = Gateway::start();
    let client =
        builder(&gateway).send_interval(Duration::from_secs(3600)).open_in_memory().unwrap();
    for number in 0..50 {
        write_noise(&client, "a", number..number + 1);
        client.sync_blocking().unwrap();
    }
    assert!(!client.stats().connected && stored(&gateway, "a").is_empty());
    client.flush_blocking(TIMEOUT).unwrap();
    assert_noise(&gateway, "a", 0..50);
    assert!(
        client.stats().sent_bytes < 1000,
        "fifty batches should go as one: {:?}",
        client.stats()
    );
}

#[test]
fn a_refused_point_reaches_flush_blocks_nothing_and_is_stored_once_allowed() {
    let mut gateway = Gateway::start();
    let (spool, tomorrow) =
        (gateway.folder.path().join("spool"), Timestamp::now() + Duration::from_secs(86_400));
    let (sender, reports) = mpsc::channel();
    let client = builder(&gateway)
        .on_refusal(move |point| sender.send(point.clone()).unwrap())
        .open(&spool)
        .unwrap();
    client.write_point("ahead", tomorrow, [("kept", 1), ("corrected", 1)]).unwrap();
    write_noise(&client, "a", 0..10);
    let Err(Error::Refused { points: 1, latest }) = client.flush_blocking(TIMEOUT) else {
        panic!("{client:?}")
    };
    assert_eq!(
        (&*latest.device, latest.time, &*latest.code),
        ("ahead", tomorrow, "time_in_future")
    );
    write_noise(&client, "a", 10..20);
    client.flush_blocking(TIMEOUT).unwrap();
    assert_noise(&gateway, "a", 0..20);
    assert!(client.stats().retried > 0 && gateway.rejects().len() == 1);
    client.write_point("ahead", tomorrow, [("corrected", 2)]).unwrap();
    assert!(matches!(client.flush_blocking(TIMEOUT), Err(Error::Refused { points: 1, .. })));
    drop(client);
    assert_eq!(reports.iter().map(|point| point.metrics.len()).collect::<Vec<_>>(), [2, 1]);

    gateway.stop();
    gateway.arguments = vec!["--max-future=2d".into()];
    gateway.run();
    let client = builder(&gateway).open(&spool).unwrap();
    client.flush_blocking(TIMEOUT).unwrap();
    assert_eq!(
        stored(&gateway, "ahead"),
        [point(tomorrow, metrics! { "kept" => 1, "corrected" => 2 })]
    );
}

#[test]
fn refused_points_fail_no_later_flush_and_can_be_listed_and_discarded() {
    let mut gateway = Gateway::start();
    let (spool, far) = (gateway.folder.path().join("spool"), Timestamp::from_secs(4_000_000_000));
    let client = builder(&gateway).open(&spool).unwrap();
    ["a", "b"].into_iter().for_each(|device| client.write_point(device, far, [("n", 1)]).unwrap());
    assert!(matches!(client.flush_blocking(TIMEOUT), Err(Error::Refused { points: 2, .. })));
    drop(client);

    gateway.stop();
    let client = builder(&gateway).open(&spool).unwrap();
    client.flush_blocking(TIMEOUT).unwrap();
    let listed = client.refused_points(1).unwrap();
    assert_eq!((listed.len(), &*listed[0].device, listed[0].time), (1, "a", far));
    assert_eq!(client.discard_refused(|point| point.device == "a").unwrap(), 1);
    assert_eq!((client.stats().refused, client.stats().discarded), (1, 1));
    drop(client);
    let left = builder(&gateway).open(&spool).unwrap().refused_points(9).unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|point| &*point.device)), ["b"]);
}

#[test]
fn a_rejected_point_reaches_one_flush_and_its_neighbours_are_stored() {
    let gateway = Gateway::start();
    // This release's `write_point` lets no invalid point through, so the spool is made by hand.
    let mut batch = BatchBuilder::new(false);
    for (number, name) in [(0, "n"), (1, "_saltline.n"), (2, "n")] {
        batch.push("a", time(number), &[name], &[Reading::Bool(true)]);
    }
    let record =
        [&[1][..], &0u64.to_le_bytes(), &3u32.to_le_bytes(), &batch.encode(0)[9..]].concat();
    let spool = tempfile::tempdir().unwrap();
    let mut segment = SegmentWriter::create(spool.path(), 0, Syncer::default()).unwrap();
    segment.append(|out| out.extend(record)).and_then(|_| segment.sync()).unwrap();

    let client = builder(&gateway).open(&spool).unwrap();
    let Err(Error::Rejected { points: 1, latest }) = client.flush_blocking(TIMEOUT) else {
        panic!("{client:?}")
    };
    assert_eq!((latest.time, &*latest.code), (time(1), "invalid_metric"));
    client.flush_blocking(TIMEOUT).unwrap();
    assert_eq!((stored(&gateway, "a").len(), gateway.rejects().len()), (2, 1));
}

#[test]
fn damage_in_the_spool_costs_its_batch_and_flush_says_so() {
    let mut gateway = Gateway::stopped(&[]);
    let spool = tempfile::tempdir().unwrap();
    let batches = builder(&gateway).batch_points(10).sync_interval(TIMEOUT);
    write_noise(&batches.open(&spool).unwrap(), "a", 0..30);
    let segment = segment_path(spool.path(), 0);
    let mut bytes = std::fs::read(&segment).unwrap();
    bytes[60] ^= 1;
    std::fs::write(&segment, bytes).unwrap();

    gateway.run();
    let client = builder(&gateway).open(&spool).unwrap();
    assert_eq!((client.recovery().points, client.recovery().lost_points), (20, 10));
    assert!(matches!(client.flush_blocking(TIMEOUT), Err(Error::Lost { points: 10 })));
    assert_noise(&gateway, "a", 10..30);
}

#[test]
fn batches_are_split_to_fit_a_small_packet_limit() {
    let gateway = Gateway::start_with(&["--max-message=1KiB"]);
    let client = builder(&gateway).open(gateway.folder.path().join("spool")).unwrap();
    let text: String = std::iter::repeat_with(fastrand::alphanumeric).take(4000).collect();
    write_noise(&client, "a", 0..1500);
    client.write_point("long", time(0), [("text", text)]).unwrap();
    write_noise(&client, "a", 1500..3000);
    let Err(Error::Refused { points: 1, latest }) = client.flush_blocking(TIMEOUT) else {
        panic!("{client:?}")
    };
    assert_eq!((&*latest.device, &*latest.code), ("long", "packet_too_large"));
    assert_noise(&gateway, "a", 0..3000);
}

#[test]
fn the_largest_point_fits_the_default_limits() {
    let gateway = Gateway::start();
    let client = builder(&gateway).open_in_memory().unwrap();
    let text = |_| {
        Value::from(std::iter::repeat_with(fastrand::alphanumeric).take(410).collect::<String>())
    };
    let metrics: BTreeMap<_, _> = (0..10_000).map(|name| (name.to_string(), text(name))).collect();
    client.write_point("a", time(0), &metrics).unwrap();
    client.flush_blocking(TIMEOUT).unwrap();
    assert!(stored(&gateway, "a") == [Point { time: time(0), metrics }]);
}

#[test]
fn the_client_fails_over_to_the_next_gateway_and_back() {
    let (mut first, mut second) = (Gateway::start(), Gateway::start());
    let url = format!("mqtt://{},{}", first.mqtt.address(), second.mqtt.address());
    let client = Client::builder(url).open_in_memory().unwrap();
    let send = |numbers| {
        write_noise(&client, "a", numbers);
        client.flush_blocking(TIMEOUT).unwrap();
    };
    send(0..10);
    first.kill();
    send(10..20);
    assert_noise(&second, "a", 10..20);
    second.kill();
    first.run();
    send(10..30);
    assert_noise(&first, "a", 0..30);
}

#[test]
#[ignore = "needs the weather data in SALTLINE_TEST_DATA"]
fn the_weather_example_gets_every_value_back() {
    let gateway = Gateway::start();
    let path = std::env::var("SALTLINE_TEST_DATA").unwrap() + "/nyc-airport-weather/weather.csv";
    let client = builder(&gateway).open(gateway.folder.path().join("spool")).unwrap();
    let counts = weather_replay::replay(&path, &client, &Reader::new(gateway.url()).unwrap());
    assert_eq!(
        counts.unwrap(),
        weather_replay::Counts { points: 26_115, values: 315_521, last_hour: 3 }
    );
}
