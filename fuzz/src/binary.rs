//! The binary formats that have a public reader.

use std::fs;
use std::sync::LazyLock;

use saltline::Settings;
use saltline_log::{SegmentWriter, Syncer};
use saltline_sdk::Timestamp;
use saltline_sdk::wire::{self, BatchBuilder, Reading, Receipt, Refusal};

pub static DEFAULTS: LazyLock<Settings> = LazyLock::new(Settings::default);

/// The version and the nonce.
const BATCH_HEADER: [u8; 9] = [wire::VERSION; 9];

/// Reads `input` as a whole batch, and as the body inside one, which mutations of a zstd frame seldom reach.
pub fn batch(input: &[u8]) {
    let wrapped = [&BATCH_HEADER[..], &zstd::bulk::compress(input, 1).unwrap()].concat();
    for payload in [input, &wrapped] {
        saltline::fuzz::message(&DEFAULTS, &wire::batch_topic("c"), payload);
    }
}

pub fn batch_seeds() -> Vec<Vec<u8>> {
    let mut batch = BatchBuilder::new(false);
    let values = [Reading::Float(21.5), Reading::Text("é"), Reading::UInt(u64::MAX)];
    for (step, device) in (0..).zip(["a", "b", "a"]) {
        let time = Timestamp::from_nanos(1_700_000_000_000_000_000 + step);
        batch.push(device, time, &["temp", "mode", "count"], &values);
        batch.push(device, time, &["on", "temp"], &[Reading::Bool(true), Reading::Float(1e300)]);
    }
    let payload = batch.encode(1);
    vec![zstd::decode_all(&payload[BATCH_HEADER.len()..]).unwrap(), payload]
}

pub fn receipt(input: &[u8]) {
    if let Ok(receipt) = Receipt::decode(input) {
        assert_eq!(Receipt::decode(&receipt.encode()), Ok(receipt));
    }
}

pub fn receipt_seeds() -> Vec<Vec<u8>> {
    let refusal =
        |points, permanent| Refusal { points, permanent, code: "c".into(), reason: "why".into() };
    [vec![], vec![refusal(0..2, true), refusal(5..900, false)]]
        .map(|refusals| Receipt::new(b"batch", refusals).encode())
        .into()
}

/// Every byte after the header is in a record, or is reported.
pub fn log(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let mut explained = 0;
    let recovered = saltline_log::recover(file.path(), |record| {
        assert_eq!(saltline_log::read_record(file.path(), record.offset)?, record.payload);
        explained += saltline_log::RECORD_OVERHEAD_BYTES + record.payload.len() as u64;
        Ok::<_, saltline_log::Error>(())
    });
    if let Ok(recovery) = recovered {
        explained += recovery.torn_bytes + recovery.damage.iter().map(|one| one.bytes).sum::<u64>();
        assert!([0, saltline_log::HEADER_BYTES].contains(&(input.len() as u64 - explained)));
    }
}

pub fn log_seeds() -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("seed");
    let mut log = SegmentWriter::create_file(path.clone(), Syncer::default()).unwrap();
    for length in [5, 0, 40] {
        log.append(|out| out.extend(0..length)).unwrap();
    }
    log.sync().unwrap();
    vec![fs::read(path).unwrap()]
}
