//! The binary formats that have a public reader.

use std::fs;
use std::sync::LazyLock;

use saltline::Settings;
use saltline_log::{SegmentWriter, Syncer};
use saltline_sdk::Timestamp;
use saltline_sdk::wire::{self, BatchBuilder, Reading, Receipt, Refusal};

pub static DEFAULTS: LazyLock<Settings> = LazyLock::new(Settings::default);

/// The version and the nonce.
const BATCH_HEADER: [u8; 9] = [1; 9];

/// Reads `input` as a whole batch, and as the body inside one, which mutations of a zstd frame seldom reach.
pub fn batch(input: &[u8]) {
    let wrapped = [&BATCH_HEADER[..], &zstd::bulk::compress(input, 1).unwrap()].concat();
    let with_boot = [&[wire::VERSION; 9], &wrapped[1..]].concat();
    for payload in [input, &wrapped, &with_boot] {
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

/// The first byte is the length of a birth, and data follows that.
pub fn sparkplug(input: &[u8]) {
    let Some((&length, rest)) = input.split_first() else { return };
    let (birth, data) = rest.split_at(rest.len().min(length.into()));
    saltline::fuzz::sparkplug(&DEFAULTS, birth, data);
}

pub fn sparkplug_seeds() -> Vec<Vec<u8>> {
    let sized = |key: &[u8], bytes: &[u8]| [key, &[bytes.len() as u8], bytes].concat();
    let metric = |parts: &[&[u8]]| sized(b"\x12", &parts.concat());
    let member = metric(&[b"\x0a\x01r\x10\x01\x20\x01\x50\xe9\x01"]);
    let values: [(u8, &[u8]); 5] = [
        (9, b"\x65\x66\x66\xae\x41"),
        (3, b"\x4a\x0d\x0a\x07Quality\x12\x02\x18\x00\x50\x01"),
        (32, b"\x82\x01\x05\x02\0\0\0\x40"),
        (16, b"\x8a\x01\x0b\x12\x01n\x18\x01\x22\x04\x0a\x02\x08\x01"),
        (19, &sized(b"\x92\x01", &member)),
    ];
    let seed = |(datatype, value): (u8, &[u8])| {
        let birth = metric(&[b"\x0a\x01m\x10\x05\x20", &[datatype], value]);
        let time = b"\x08\x81\xd0\x95\xff\xbc\x31\x18\x01";
        [&sized(b"", &birth), &time[..], &metric(&[b"\x10\x05", value])].concat()
    };
    values.map(seed).into()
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
