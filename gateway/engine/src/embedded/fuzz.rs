//! The ways in for the targets in `fuzz/`: the stored formats, behind their checksums.

use bytes::Bytes;

use super::codec::{Block, DevicePage, DevicePageBuilder, Page, PageBuilder, row_key};
use super::memtable::latest;
use super::segment::Index;
use super::wal::{Change, record};
use crate::model::{CatalogChange, Cell, Cells, ChunkBuilder, Deletion, Row, Scan, Shape, Write};

const VALID: &str = "a seed is valid";

pub fn record(input: &[u8]) {
    let Ok((change, starts_group)) = record::decode(input) else { return };
    if let Change::Write(write) = &change {
        let rows = || write.points.iter().map(|(_, row)| row);
        drop((latest::values(rows()), latest::rows(rows())));
    }
    let encoded = |change: &Change| {
        let mut bytes = Vec::new();
        record::encode(change, starts_group, &mut bytes);
        bytes
    };
    let again = encoded(&change);
    assert_eq!(record::decode(&again).map(|(change, _)| encoded(&change)), Ok(again));
}

pub fn record_seeds() -> Vec<Vec<u8>> {
    let delete = Change::Delete(vec![Deletion { device: "a".into(), times: 3..9 }]);
    let seeds = [Change::Write(write()), delete, Change::Expire { before: 7 }].map(|change| {
        let mut seed = Vec::new();
        record::encode(&change, true, &mut seed);
        seed
    });
    seeds.into()
}

fn write() -> Write {
    let catalog = vec![CatalogChange::put(*b"k", *b"v"), CatalogChange::remove(*b"k")];
    let mut write = Write { catalog, arrival: 9, ..Write::default() };
    for kind in 0..KINDS {
        let mut cells = Cells::default();
        cells.push(cell(kind, 1).borrowed());
        let shape = Shape::new([format!("m{}", kind % 2)]).expect(VALID);
        write.points.push("a", Row::new(kind, &shape, &cells));
    }
    write
}

/// What a block decodes to, a merge can encode again.
pub fn page(input: &[u8]) {
    if let Ok(page) = DevicePage::decode(input) {
        let entries = (0..).map_while(|number| page.get(number));
        entries.for_each(|entry| drop((latest::rows(entry.rows()), page.position(entry.id, 0))));
    }
    let blocks = Page::decode(Bytes::copy_from_slice(input)).and_then(|page| page.blocks());
    for block in blocks.unwrap_or_default() {
        let scan = Scan::new(block.device.clone(), 0..i64::MAX);
        drop((block.summaries(&scan), block.weight(), row_key(&block.device, block.oldest)));
        if let Some(chunk) = block.decode(&scan).ok().filter(|chunk| !chunk.is_empty()) {
            let again = Block::encode(block.device, &chunk).expect("it encodes").decode(&scan);
            let again = again.expect("it decodes");
            assert_eq!((again.value_count(), again.times), (chunk.value_count(), chunk.times));
        }
    }
}

pub fn page_seeds() -> Vec<Vec<u8>> {
    let seed = |blocks: &[(i64, std::ops::Range<i64>)]| {
        let (mut page, mut seed) = (PageBuilder::default(), Vec::new());
        blocks.iter().for_each(|(points, kinds)| page.push(block(*points, kinds.clone())));
        page.encode(&mut seed);
        seed
    };
    // Each size has codecs of its own, and the largest has a summary.
    let points =
        [&[(1, 0..KINDS), (2, 0..2)][..], &[(20, 0..KINDS)], &[(130, 0..2)], &[(2048, 0..1)]];
    let mut devices = DevicePageBuilder::default();
    devices.push(b"a", 9, write().points.iter().map(|(_, row)| row));
    points.map(seed).into_iter().chain(devices.finish()).collect()
}

pub fn index(input: &[u8]) {
    let _ = Index::decode_trailer(input);
    let Ok(index) = Index::decode(input) else { return };
    for page in 0..index.len() {
        let key = index.key(page).to_vec();
        assert!(index.pages_for(&(key.clone()..=key)).end <= index.len());
        assert!(index.place(page).start <= index.place(page).end);
    }
    index.span();
}

pub fn index_seeds() -> Vec<Vec<u8>> {
    let (mut index, block) = (Index::default(), block(3, 0..1));
    index.cover(block.oldest..=block.newest);
    index.quantiles = vec![block.oldest, block.newest];
    index.add_page(16..300, &row_key(&block.device, block.oldest).expect(VALID));
    index.add_page(300..20_000, b"z");
    let (mut seed, mut trailer) = (Vec::new(), Vec::new());
    index.encode(&mut seed);
    Index::encode_trailer(20_000, &mut trailer);
    vec![seed, trailer]
}

const KINDS: i64 = 5;

fn cell(kind: i64, point: i64) -> Cell {
    match kind {
        0 => Cell::Decimal((point / 50 * 9 + point / 1000 * 100_000).into()),
        1 => Cell::Float((point % 3) as f64 * 1e300 + 1e299),
        2 => Cell::Bool(point % 3 == 0),
        3 => Cell::Text("the same words".into()),
        _ => Cell::UInt(u64::MAX),
    }
}

/// A column of each of `kinds`, of which the last ones are sparse.
fn block(points: i64, kinds: std::ops::Range<i64>) -> Block {
    let mut chunk = ChunkBuilder::default();
    for point in 0..points {
        for kind in kinds.clone().filter(|kind| *kind < 3 || point % 2 == 0) {
            let column = chunk.column(&format!("m{kind}").into());
            chunk.set(1000 + point * 10, column, cell(kind, point).borrowed());
        }
    }
    Block::encode("a".into(), &chunk.finish()).expect(VALID)
}
