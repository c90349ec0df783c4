//! Reading and writing rows.

use bytes::Bytes;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct RegionSpecifier {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(bytes = "bytes", required, tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct NameBytesPair {
    #[prost(string, required, tag = "1")]
    pub name: String,
    #[prost(bytes = "bytes", required, tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Column {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub family: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub qualifiers: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Get {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub row: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub columns: Vec<Column>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Mutation {
    #[prost(int32, required, tag = "2")]
    pub kind: i32,
    #[prost(int32, required, tag = "6")]
    pub durability: i32,
    #[prost(int32, required, tag = "8")]
    pub cell_count: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Action {
    #[prost(uint32, required, tag = "1")]
    pub index: u32,
    #[prost(message, optional, tag = "2")]
    pub mutation: Option<Mutation>,
    #[prost(message, optional, tag = "3")]
    pub get: Option<Get>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegionAction {
    #[prost(message, required, tag = "1")]
    pub region: RegionSpecifier,
    #[prost(message, repeated, tag = "3")]
    pub actions: Vec<Action>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MultiRequest {
    #[prost(message, repeated, tag = "1")]
    pub regions: Vec<RegionAction>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RowResult {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub inline_cells: Vec<Bytes>,
    #[prost(uint32, required, tag = "2")]
    pub cell_count: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ActionResult {
    #[prost(uint32, optional, tag = "1")]
    pub index: Option<u32>,
    #[prost(message, optional, tag = "2")]
    pub result: Option<RowResult>,
    #[prost(message, optional, tag = "3")]
    pub exception: Option<NameBytesPair>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegionResult {
    #[prost(message, repeated, tag = "1")]
    pub actions: Vec<ActionResult>,
    #[prost(message, optional, tag = "2")]
    pub exception: Option<NameBytesPair>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MultiResponse {
    #[prost(message, repeated, tag = "1")]
    pub regions: Vec<RegionResult>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Scan {
    #[prost(message, repeated, tag = "1")]
    pub columns: Vec<Column>,
    #[prost(bytes = "bytes", required, tag = "3")]
    pub start_row: Bytes,
    #[prost(bytes = "bytes", required, tag = "4")]
    pub stop_row: Bytes,
    #[prost(bool, required, tag = "8")]
    pub cache_blocks: bool,
    #[prost(uint64, required, tag = "10")]
    pub max_result_size: u64,
    #[prost(bool, required, tag = "15")]
    pub reversed: bool,
    #[prost(bool, required, tag = "21")]
    pub include_start_row: bool,
    #[prost(bool, required, tag = "22")]
    pub include_stop_row: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ScanRequest {
    #[prost(message, optional, tag = "1")]
    pub region: Option<RegionSpecifier>,
    #[prost(message, optional, tag = "2")]
    pub scan: Option<Scan>,
    #[prost(uint64, optional, tag = "3")]
    pub scanner_id: Option<u64>,
    #[prost(uint32, required, tag = "4")]
    pub number_of_rows: u32,
    #[prost(bool, required, tag = "5")]
    pub close_scanner: bool,
    #[prost(uint64, optional, tag = "6")]
    pub next_call_seq: Option<u64>,
    #[prost(bool, required, tag = "7")]
    pub handles_partials: bool,
    #[prost(bool, required, tag = "8")]
    pub handles_heartbeats: bool,
    #[prost(uint32, optional, tag = "11")]
    pub limit_of_rows: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ScanResponse {
    #[prost(uint32, repeated, tag = "1")]
    pub cells_per_result: Vec<u32>,
    #[prost(uint64, optional, tag = "2")]
    pub scanner_id: Option<u64>,
    #[prost(bool, optional, tag = "3")]
    pub more_results: Option<bool>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub inline_results: Vec<Bytes>,
    #[prost(bool, repeated, tag = "7")]
    pub partial_per_result: Vec<bool>,
    #[prost(bool, optional, tag = "8")]
    pub more_results_in_region: Option<bool>,
}
