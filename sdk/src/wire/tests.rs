use std::fmt::Write;

use super::*;
use crate::{BootId, Timestamp, Value};

type Row = (String, i64, Vec<(String, Value)>);

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn build(rows: &[Row]) -> BatchBuilder {
    let mut builder = BatchBuilder::new(true);
    // A used builder must give the same bytes as a new one.
    builder.push("stale", Timestamp::now(), &["x"], &[Reading::Float(0.125)]);
    builder.clear();
    for (device, nanos, metrics) in rows {
        let (names, values): (Vec<_>, Vec<_>) =
            metrics.iter().map(|(name, value)| (name, Reading::from(value))).unzip();
        builder.push(device, Timestamp::from_nanos(*nanos), &names, &values);
    }
    builder
}

fn rows_of(batch: &Batch) -> Vec<Row> {
    let mut rows = Vec::new();
    batch.for_each_point(|point| {
        let names = batch.shapes()[point.shape].iter().cloned();
        let metrics = names.zip(point.values.iter().map(|&reading| reading.into())).collect();
        rows.push((point.device.to_owned(), point.time.as_nanos(), metrics));
    });
    rows
}

fn sample() -> Vec<Row> {
    let row = |device: &str, nanos, metrics: &[(&str, Value)]| {
        let metrics = metrics.iter().map(|(name, value)| (name.to_string(), value.clone()));
        (device.to_owned(), nanos, metrics.collect())
    };
    vec![
        row("a", 1000, &[("t", 71.5.into()), ("on", true.into())]),
        row("a", 2000, &[("t", 71.4.into()), ("on", false.into())]),
        row("b", 2000, &[("t", "hi".into())]),
        row("b", 1999, &[("t", u64::MAX.into())]),
        row("b", 1999, &[("t", (0.1 + 0.2).into())]),
    ]
}

fn refusal(points: std::ops::Range<u32>, permanent: bool, code: &str, reason: &str) -> Refusal {
    Refusal { points, permanent, code: code.into(), reason: reason.into() }
}

#[test]
fn golden_batch() {
    let body = [
        "0105",                 // backfill, five points
        "0201610162",           // devices
        "020174026f6e",         // names
        "020200010100",         // shapes
        "0200000101",           // series
        "050000020000",         // order
        "07d00fd00f000100",     // times
        "1b0501960b0704026869", // t: 71.5, 71.4, "hi",
        "03ffffffffffffffff",   // u64::MAX
        "02343333333333d33f",   // and 0.1 + 0.2
        "020100",               // on
    ]
    .concat();
    assert_eq!(hex(&build(&sample()).body()), body);

    // A frame that stores its body as it is, since another zstd may compress differently.
    let frame = b"\x01\x07\0\0\0\0\0\0\0\x28\xb5\x2f\xfd\x20\x45\x29\x02\x00";
    let batch = Batch::decode(&[&frame[..], &build(&sample()).body()].concat()).unwrap();
    assert_eq!(
        (rows_of(&batch), batch.timing().backfill, batch.value_count()),
        (sample(), true, 7)
    );
    assert_eq!(build(&sample()).encode(7)[..13], frame[..13]);

    // The SDK for microcontrollers is held to the same batch, and to this receipt for it.
    let payload = [&frame[..], &build(&sample()).body()].concat();
    let receipt = Receipt::new(&payload, [refusal(1..3, true, "c", "r")]).encode();
    assert_eq!(
        format!("{}\n{}\n", hex(&payload), hex(&receipt)),
        include_str!("../../tests/golden.txt")
    );
}

#[test]
fn golden_body_of_the_manual() {
    let body = "0102010161020174026f6e0102000101000002000004d00fd00f050501960b07020100";
    assert_eq!(hex(&build(&sample()[..2]).body()), body);
}

#[test]
fn golden_receipt() {
    let receipt = Receipt::new(b"", [refusal(2..3, true, "c", "r"), refusal(0..1, true, "c", "r")]);
    let bytes = "0199aa06d3014798d86001c324468d497f01010163017202000100020300";
    assert_eq!(hex(&receipt.encode()), bytes);
    assert_eq!(Receipt::decode(&receipt.encode()), Ok(receipt));
}

#[test]
fn golden_request_for_the_time_and_its_answer() {
    let timing = Timing { backfill: false, boot: Some(BootId(0x0102)) };
    let request = BatchBuilder::with_timing(timing).encode(7);
    assert_eq!(hex(&request[..21]), "020700000000000000020100000000000028b52ffd");
    assert_eq!(Batch::decode(&request).unwrap().timing(), timing);

    let receipt = Receipt::new(b"", []).with_time(Some(Timestamp::from_nanos(0x0304)));
    assert_eq!(hex(&receipt.encode()), "02040300000000000099aa06d3014798d86001c324468d497f0000");
    assert_eq!(Receipt::decode(&receipt.encode()), Ok(receipt));
}

#[test]
fn golden_mark_of_a_retry() {
    let marked = build(&sample()).encode(retry_nonce(u64::MAX));
    assert_eq!(marked[..9], *b"\x01\xff\xff\xff\xffRTRY");
    assert!(is_retry(&marked) && !is_retry(&build(&sample()).encode(u64::MAX)));
}

#[test]
fn any_values_come_back_exactly_and_in_order() {
    let mut random = fastrand::Rng::with_seed(2);
    let value = |random: &mut fastrand::Rng| match random.u8(..8) {
        0 => Value::Float(f64::from_bits(random.u64(..))),
        1 => Value::Int(random.i64(..)),
        2 => Value::from(random.u64(..)),
        3 => Value::Int([i64::MIN, i64::MAX, 0, -1][random.usize(..4)]),
        4 => Value::Float([-0.0, 1e18, 1e-18, f64::MAX, 2f64.powi(63)][random.usize(..5)]),
        5 => Value::from("é".repeat(random.usize(..3))),
        _ => Value::Float(random.i64(-99_999..99_999) as f64 / 10f64.powi(random.i32(0..6))),
    };
    for _ in 0..100 {
        let rows: Vec<Row> = (0..random.usize(..60))
            .map(|_| {
                let names = random.usize(..3)..random.usize(..6);
                let metrics = names.map(|name| (format!("m{name}"), value(&mut random))).collect();
                (format!("d{}", random.u8(..4)), random.i64(..), metrics)
            })
            .collect();
        assert_eq!(rows_of(&Batch::decode(&build(&rows).encode(0)).unwrap()), rows);
    }
}

#[test]
fn a_hundred_points_take_under_a_tenth_of_their_json() {
    let mut random = fastrand::Rng::with_seed(3);
    let (mut cents, mut json) = ([2150; 10], String::new());
    let rows: Vec<Row> = (0..100)
        .map(|second| {
            let millis = 1_700_000_000_000 + second * 1000;
            write!(json, "{{\"ts\":{millis}}}").unwrap();
            let nanos = millis * 1_000_000 + random.i64(0..999_999);
            let metrics = cents.iter_mut().enumerate().map(|(metric, cents)| {
                *cents += random.i32(-5..=5);
                let value = f64::from(*cents) / 100.0;
                write!(json, ",\"m{metric}\":{value}").unwrap();
                (format!("m{metric}"), value.into())
            });
            ("boiler-1".into(), nanos, metrics.collect())
        })
        .collect();
    let bytes = build(&rows).encode(0).len();
    assert!(bytes * 10 < json.len(), "{bytes} of {}", json.len());
}

#[test]
fn damaged_messages_are_errors_or_whole_batches() {
    let (body, payload) = (build(&sample()).body(), build(&sample()).encode(0));
    let receipt = Receipt::new(&payload, [refusal(1..2, false, "quota", "full")]).encode();
    assert!((0..body.len()).all(|cut| Batch::from_body(&body[..cut]).is_err()));
    assert!((0..payload.len()).all(|cut| Batch::decode(&payload[..cut]).is_err()));
    assert!((0..receipt.len()).all(|cut| Receipt::decode(&receipt[..cut]).is_err()));
    for at in 0..body.len() {
        for byte in 0..=u8::MAX {
            let mut changed = body.clone();
            changed[at] = byte;
            if let Ok(batch) = Batch::from_body(&changed) {
                assert_eq!(rows_of(&batch).len(), batch.len());
            }
        }
    }
}

#[test]
fn limits_and_newer_versions_are_named() {
    let fault = |points: usize, names: &[String], value: Reading<'_>| {
        let mut builder = BatchBuilder::new(false);
        let values = vec![value; names.len()];
        (0..points).for_each(|_| builder.push("a", Timestamp::EPOCH, names, &values));
        Batch::decode(&builder.encode(0)).unwrap_err().to_string()
    };
    let (on, long) = (Reading::Bool(true), "x".repeat(1 << 20));
    let names = |count: usize| (0..count).map(|name| name.to_string()).collect::<Vec<_>>();
    assert_eq!(fault(POINTS_MAX + 1, &names(1), on), "over the limit of 16384 points");
    assert_eq!(fault(1025, &names(1024), on), "over the limit of 1048576 values");
    assert!(fault(9, &names(1), Reading::Text(&long)).ends_with("decompressed bytes"));
    assert!(fault(1, &vec![long; 9], on).ends_with("bytes of names in shapes"));
    assert_eq!(Batch::decode(&[3]).unwrap_err(), WireError::NewerVersion(3));
    assert_eq!(Receipt::decode(&[3]), Err(WireError::NewerVersion(3)));
}

#[test]
fn a_receipt_stays_small_and_keeps_every_verdict() {
    let each = (0..POINTS_MAX as u32).map(|point| {
        refusal(point..point + 1, point % 2 == 0, &point.to_string(), &"é".repeat(300))
    });
    let message = Receipt::new(b"", each).encode();
    assert!(message.len() <= RECEIPT_BYTES_MAX);
    let receipt = Receipt::decode(&message).unwrap();
    assert_eq!(receipt.refusals().len(), POINTS_MAX);
    assert!(receipt.refusals().iter().all(|run| run.permanent == (run.points.start % 2 == 0)));

    let alike = (0..9).map(|point| refusal(point..point + 1, false, "c", "r"));
    let joined = Receipt::new(b"", alike.chain([refusal(Refusal::WHOLE_BATCH, false, "c", "r")]));
    assert_eq!(joined.refusals(), [refusal(Refusal::WHOLE_BATCH, false, "c", "r")]);
}

#[test]
fn topics_name_one_client() {
    assert_eq!(batch_topic_client(&batch_topic("c1")), Some("c1"));
    assert_eq!(batch_topic_client("saltline/v1/batch/a/b"), None);
    assert_eq!(batch_topic_client(&receipt_topic("c1")), None);
}
