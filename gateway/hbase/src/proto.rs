//! The part of HBase's protobuf schema that this client uses.
//!
//! Only field numbers and types must match the server's. A field is `required` here when it is
//! always sent, or when its absence in an answer means the same as zero. A message that
//! holds only field 1 is declared as that field's type or as a [`List`], which encode the same.

use std::fmt::Debug;

use bytes::Bytes;
use prost::Message;

// Opening a connection, the headers of calls, and finding the cluster.

#[derive(Clone, PartialEq, Message)]
pub struct List<Item: Message + Default + Debug> {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Item>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConnectionHeader {
    #[prost(message, optional, tag = "1")]
    pub user: Option<UserInformation>,
    #[prost(string, required, tag = "2")]
    pub service: String,
    #[prost(string, required, tag = "3")]
    pub cell_codec: String,
    #[prost(message, required, tag = "5")]
    pub version: VersionInfo,
}

#[derive(Clone, PartialEq, Message)]
pub struct UserInformation {
    #[prost(string, required, tag = "1")]
    pub effective_user: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct VersionInfo {
    #[prost(string, required, tag = "1")]
    pub version: String,
    #[prost(string, required, tag = "2")]
    pub url: String,
    #[prost(string, required, tag = "3")]
    pub revision: String,
    #[prost(string, required, tag = "4")]
    pub user: String,
    #[prost(string, required, tag = "5")]
    pub date: String,
    #[prost(string, required, tag = "6")]
    pub checksum: String,
    #[prost(uint32, required, tag = "7")]
    pub major: u32,
    #[prost(uint32, required, tag = "8")]
    pub minor: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct RequestHeader {
    #[prost(uint32, required, tag = "1")]
    pub call_id: u32,
    #[prost(string, required, tag = "3")]
    pub method: String,
    #[prost(bool, required, tag = "4")]
    pub has_request: bool,
    #[prost(message, optional, tag = "5")]
    pub cell_bytes: Option<u32>,
    #[prost(uint32, required, tag = "7")]
    pub timeout_ms: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ResponseHeader {
    #[prost(uint32, required, tag = "1")]
    pub call_id: u32,
    #[prost(message, optional, tag = "2")]
    pub exception: Option<ExceptionResponse>,
    #[prost(message, optional, tag = "3")]
    pub cell_bytes: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ExceptionResponse {
    #[prost(string, required, tag = "1")]
    pub class: String,
    #[prost(string, required, tag = "2")]
    pub stack_trace: String,
    #[prost(bool, required, tag = "5")]
    pub do_not_retry: bool,
    #[prost(bool, required, tag = "6")]
    pub server_overloaded: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ServerName {
    #[prost(string, required, tag = "1")]
    pub host: String,
    #[prost(uint32, required, tag = "2")]
    pub port: u32,
    #[prost(uint64, optional, tag = "3")]
    pub start_code: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct TableName {
    #[prost(string, required, tag = "1")]
    pub namespace: String,
    #[prost(string, required, tag = "2")]
    pub qualifier: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegionInfo {
    #[prost(uint64, required, tag = "1")]
    pub id: u64,
    #[prost(message, required, tag = "2")]
    pub table: TableName,
    #[prost(bytes = "bytes", required, tag = "3")]
    pub start_key: Bytes,
    #[prost(bytes = "bytes", required, tag = "4")]
    pub end_key: Bytes,
    #[prost(bool, required, tag = "5")]
    pub offline: bool,
    #[prost(bool, required, tag = "6")]
    pub split: bool,
    #[prost(int32, required, tag = "7")]
    pub replica_id: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegionLocation {
    #[prost(message, required, tag = "1")]
    pub region: RegionInfo,
    #[prost(message, optional, tag = "2")]
    pub server: Option<ServerName>,
}

// Reading and writing rows.

#[derive(Clone, PartialEq, Message)]
pub struct RegionSpecifier {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(bytes = "bytes", required, tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct NameBytesPair {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub name: Bytes,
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
    #[prost(bool, optional, tag = "2")]
    pub atomic: Option<bool>,
    #[prost(message, optional, tag = "4")]
    pub condition: Option<Condition>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Condition {
    #[prost(bytes = "vec", required, tag = "1")]
    pub row: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "2")]
    pub family: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "3")]
    pub qualifier: Vec<u8>,
    #[prost(int32, required, tag = "4")]
    pub compare_type: i32,
    /// A class, and its own message.
    #[prost(message, required, tag = "5")]
    pub comparator: NameBytesPair,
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
pub struct Scan {
    #[prost(message, repeated, tag = "1")]
    pub columns: Vec<Column>,
    #[prost(bytes = "bytes", required, tag = "3")]
    pub start_row: Bytes,
    #[prost(bytes = "bytes", required, tag = "4")]
    pub stop_row: Bytes,
    /// The lowest timestamp.
    #[prost(message, optional, tag = "6")]
    pub time_range: Option<u64>,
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

// Administering tables and regions.

#[derive(Clone, PartialEq, Message)]
pub struct FamilySchema {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub name: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<NameBytesPair>,
    #[prost(message, repeated, tag = "3")]
    pub configuration: Vec<NameBytesPair>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ModifyFamilyRequest {
    #[prost(message, required, tag = "1")]
    pub table: TableName,
    #[prost(message, required, tag = "2")]
    pub family: FamilySchema,
    #[prost(uint64, required, tag = "3")]
    pub nonce_group: u64,
    #[prost(uint64, required, tag = "4")]
    pub nonce: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ServerInfo {
    /// Negative as an `i32` if there are no web pages.
    #[prost(uint32, required, tag = "2")]
    pub web_port: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableSchema {
    #[prost(message, required, tag = "1")]
    pub table: TableName,
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<NameBytesPair>,
    #[prost(message, repeated, tag = "3")]
    pub families: Vec<FamilySchema>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateTableRequest {
    #[prost(message, required, tag = "1")]
    pub schema: TableSchema,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub split_keys: Vec<Bytes>,
    #[prost(uint64, required, tag = "3")]
    pub nonce_group: u64,
    #[prost(uint64, required, tag = "4")]
    pub nonce: u64,
}

/// About a table, or about a namespace, which is a `String`.
#[derive(Clone, PartialEq, Message)]
pub struct Request<Subject: Message + Default + Debug> {
    #[prost(message, required, tag = "1")]
    pub subject: Subject,
    #[prost(uint64, optional, tag = "2")]
    pub nonce_group: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub nonce: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Procedure {
    #[prost(uint64, required, tag = "1")]
    pub id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProcedureResult {
    #[prost(int32, required, tag = "1")]
    pub state: i32,
    #[prost(message, optional, tag = "5")]
    pub exception: Option<ForeignException>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ForeignException {
    #[prost(message, required, tag = "2")]
    pub cause: GenericException,
}

#[derive(Clone, PartialEq, Message)]
pub struct GenericException {
    #[prost(string, required, tag = "1")]
    pub class: String,
    #[prost(string, required, tag = "2")]
    pub message: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SplitRegionRequest {
    #[prost(message, required, tag = "1")]
    pub region: RegionInfo,
    #[prost(bytes = "bytes", required, tag = "2")]
    pub split_row: Bytes,
    #[prost(uint64, required, tag = "3")]
    pub nonce_group: u64,
    #[prost(uint64, required, tag = "4")]
    pub nonce: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct MoveRegionRequest {
    #[prost(message, required, tag = "1")]
    pub region: RegionSpecifier,
    #[prost(message, required, tag = "2")]
    pub destination: ServerName,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegionRequest {
    #[prost(message, required, tag = "1")]
    pub region: RegionSpecifier,
    /// "Major" to `CompactRegion`, and "with the compaction state" to `GetRegionInfo`.
    #[prost(bool, optional, tag = "2")]
    pub flag: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegionStatus {
    #[prost(int32, required, tag = "2")]
    pub compaction_state: i32,
}
