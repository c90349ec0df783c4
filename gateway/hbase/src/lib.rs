//! A small async client for Apache HBase's native RPC.
