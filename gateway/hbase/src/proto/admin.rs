//! Administering tables and regions.

use bytes::Bytes;
use prost::Message;

use super::{RegionInfo, RegionSpecifier, ServerName, TableName};

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", required, tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct FamilySchema {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub name: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableSchema {
    #[prost(message, required, tag = "1")]
    pub table: TableName,
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<Attribute>,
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

#[derive(Clone, PartialEq, Message)]
pub struct TableRequest {
    #[prost(message, required, tag = "1")]
    pub table: TableName,
    #[prost(uint64, optional, tag = "2")]
    pub nonce_group: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub nonce: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Namespace {
    #[prost(bytes = "bytes", required, tag = "1")]
    pub name: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateNamespaceRequest {
    #[prost(message, required, tag = "1")]
    pub namespace: Namespace,
    #[prost(uint64, required, tag = "2")]
    pub nonce_group: u64,
    #[prost(uint64, required, tag = "3")]
    pub nonce: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableSchemas {
    #[prost(message, repeated, tag = "1")]
    pub schemas: Vec<TableSchema>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableState {
    #[prost(int32, required, tag = "1")]
    pub state: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableStateResponse {
    #[prost(message, required, tag = "1")]
    pub table: TableState,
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
