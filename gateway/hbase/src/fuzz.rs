//! The ways in for the targets in `fuzz/`.

use bytes::Bytes;
use futures_util::FutureExt;
use prost::Message;

use crate::cell::CellType;
use crate::frame::{self, Response};
use crate::{Cell, Row, proto};

pub fn response(mut input: &[u8]) {
    let Some(Ok(frame)) = frame::read(&mut input).now_or_never() else { return };
    let _ = Response::parse(frame.clone())
        .and_then(Response::decode::<proto::List<proto::RegionResult>>);
    if let Ok((page, mut cells)) =
        Response::parse(frame).and_then(Response::decode::<proto::ScanResponse>)
    {
        page.cells_per_result.iter().for_each(|&count| take_row(&mut cells, count));
    }
}

pub fn response_seeds() -> Vec<Vec<u8>> {
    let cells = cell_seeds().concat();
    let page = proto::ScanResponse { cells_per_result: vec![1, 2], ..Default::default() };
    let exception = proto::ExceptionResponse {
        class: "org.apache.hadoop.hbase.RegionMovedException".into(),
        stack_trace: "moved\n at".into(),
        ..Default::default()
    };
    let seed = |exception| {
        let cell_bytes = Some(cells.len() as u32);
        let header = proto::ResponseHeader { call_id: 7, exception, cell_bytes };
        let (header, page) =
            (header.encode_length_delimited_to_vec(), page.encode_length_delimited_to_vec());
        let frame = [header, page, cells.clone()].concat();
        [&(frame.len() as u32).to_be_bytes()[..], &frame].concat()
    };
    vec![seed(None), seed(Some(exception))]
}

pub fn cells(input: &[u8]) {
    let mut block = Bytes::copy_from_slice(input);
    (0..4).for_each(|count| take_row(&mut block, count));
}

pub fn cell_seeds() -> Vec<Vec<u8>> {
    let mut block = Vec::new();
    for value in [&b"21.5"[..], b"", b"true"] {
        let cell = Cell { row: b"row", family: b"d", qualifier: b"temp", timestamp: 1, value };
        cell.encode(CellType::Put, &mut block);
    }
    vec![block]
}

fn take_row(block: &mut Bytes, count: u32) {
    if let Ok(Some(row)) = Row::take(block, count) {
        assert_eq!(row.cells().count(), count as usize);
        let _ = (row.key(), row.value(b"temp"));
    }
}
